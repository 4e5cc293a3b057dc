"""Deleting a tenant, a batch, and jobs in bulk."""

import pytest

from llmjobs import limits
from llmjobs.aws import layout
from llmjobs.erasure import parts
from llmjobs.jobs.state import bodies, transitions
from llmjobs.jobs.state.bodies import Bodies
from llmjobs.providers.registry import Providers
from tests.support.batches import CHAT, line
from tests.support.erasure import LARGE, erased, fill, kinds_of, made, start_batch, traces
from tests.support.servers import chat, error


def delete(client, path):
    return client.delete(path).raise_for_status().json()["erasure"]["id"]


def usage(world, tenant):
    rows = world.api.get("/v1/usage").json()["data"]
    return [(row["jobs"], row["input_tokens"]) for row in rows if row["tenant"] == tenant]


def test_nothing_of_an_erased_tenant_is_left_and_all_of_another_is(world, monkeypatch):
    monkeypatch.setattr(parts, "_SLICE", 2)
    fill(world, "kept", "mark-kept")
    leaver = fill(world, "gone", "mark-gone")
    kept, billed = traces(world, "mark-kept"), usage(world, "gone")
    places = {place.split()[0] for place in traces(world, "mark-gone")}
    assert places >= {"job", "body", "chunk", "delivery", "batch", "file", "upload", "endpoint", "key", "tenant"}
    assert places >= {"jobs", "batches", "files", "uploads"}
    assert {"receipt", "activity"} <= kinds_of(world, "gone")
    [_, others_letter] = world.api.get("/v1/dead_letters").json()["data"]

    erasure_id = delete(world.api, "/v1/tenants/gone")

    assert leaver.get("/v1/jobs").status_code == 401
    assert world.api.get("/v1/tenants/gone").json()["erasure_id"] == erasure_id
    erasure = erased(world, erasure_id)
    assert traces(world, "mark-gone") == {}
    assert traces(world, "mark-kept") == kept
    tombstones = {"tenant", "key", "job", "batch", "workflow", "file", "upload"}
    assert kinds_of(world, "gone") <= {"usage", "erasure", "audit", *tombstones}
    assert world.api.get("/v1/dead_letters").json()["data"] == [others_letter]
    assert {"jobs": 7, "batches": 1, "workflows": 1, "files": 4, "keys": 2}.items() <= erasure["erased"].items()
    assert usage(world, "gone") == billed != []
    assert world.api.get("/v1/tenants/gone").status_code == world.api.delete("/v1/tenants/gone").status_code == 404
    assert [each["id"] for each in world.api.get("/v1/tenants").json()["data"]] == ["default", "kept"]


def test_no_call_starts_after_the_deletion_and_an_answer_on_its_way_is_billed_but_not_kept(world):
    world.configure(workers={"refill": False})
    leaver, erasures = world.member("gone"), []
    for _ in range(3):
        world.submit("mark-gone", client=leaver)

    def answer(request):
        erasures.append(delete(world.api, "/v1/tenants/gone"))
        world.clock.advance(2.5)
        return chat("mark-gone" + LARGE)

    world.provider.default = answer
    world.deliver(layout.JOBS, 1)
    erased(world, *erasures)

    assert len(world.provider.requests) == 1
    assert traces(world, "mark-gone") == {}
    assert usage(world, "gone") == [(3, 100)]


def test_it_outwaits_a_worker_that_stores_an_answer_late_and_dies(world):
    job_id = world.submit("mark-gone", client=world.member("gone"), timeout_seconds=600)
    job = world.row(job_id)
    claim = {"owner": "w", "target": job.targets(world.service().shared(Providers))[0], "start_at": world.clock.now()}
    job = world.service().table.commit(transitions.claim(job, seq=job.seq, **claim))
    erasure_id = delete(world.api, "/v1/tenants/gone")
    world.run(590)
    assert world.api.get(f"/v1/erasures/{erasure_id}").json()["waiting_for"] == ["jobs"]

    answer = bodies.StoredAnswer(f"mark-gone{LARGE}".encode(), job.attempts[0].outcome, False)
    world.service().shared(Bodies).store_answer(job, 1, answer)
    erased(world, erasure_id)

    assert traces(world, "mark-gone") == {}


def test_a_job_accepted_by_a_process_that_had_not_yet_heard_is_erased_too(world):
    leaver = world.member("gone")
    unaware = world.services.pop("api")
    erasure_id = delete(world.api, "/v1/tenants/gone")
    world.drain()
    world.services["api"] = unaware
    world.submit("mark-gone", client=leaver)

    world.clock.advance(2)
    assert leaver.get("/v1/jobs").status_code == 401
    assert erased(world, erasure_id)["erased"]["jobs"] == 1
    assert (traces(world, "mark-gone"), world.provider.requests) == ({}, [])


def test_it_outwaits_an_upload_link(world):
    leaver = world.member("gone")
    upload_id = made(leaver, "/v1/uploads", {"filename": "mark-gone", "purpose": "batch", "bytes": 9})
    url = leaver.post(f"/v1/uploads/{upload_id}/link").json()["url"]
    erasure_id = delete(world.api, "/v1/tenants/gone")
    world.run(14 * limits.MINUTE, sweep_every=300)

    world.client().put(url, content=b"mark-gone").raise_for_status()

    assert world.api.get(f"/v1/erasures/{erasure_id}").json()["waiting_for"] == ["uploads"]
    erased(world, erasure_id)
    assert traces(world, "mark-gone") == {}


def test_what_has_expired_but_is_still_in_the_table_is_erased(world):
    world.finish("mark-gone", client=world.member("gone"), metadata={"note": "mark-gone"})
    world.sweep()
    expiries = {item["sk"]["S"]: int(item["ttl"]["N"]) for item in world.aws.items() if "mark-gone" in str(item)}
    assert expiries["job"] >= expiries["request"]
    world.clock.advance(40 * limits.DAY)

    erased(world, delete(world.api, "/v1/tenants/gone"))

    assert traces(world, "mark-gone") == {}


@pytest.mark.parametrize("by", ["sweeper", "erasure"])
def test_a_large_request_whose_job_was_never_made_is_erased(world, monkeypatch, by):
    world.expect_errors("ZeroDivisionError")
    leaver, stored = world.member("gone"), world.submit("mark-kept" + LARGE)
    with monkeypatch.context() as patch:
        patch.setattr(world.service("api").table, "commit", lambda *_, **__: 1 / 0)
        assert leaver.post("/v1/jobs", json={"model": "m", "prompt": "mark-gone" + LARGE}).status_code == 500
    assert traces(world, "mark-gone")

    if by == "erasure":
        erased(world, delete(world.api, "/v1/tenants/gone"))
    else:
        world.run(limits.HOUR, sweep_every=1800)

    assert traces(world, "mark-gone") == {}
    assert "mark-kept" in world.api.get(f"/v1/jobs/{stored}/request").text


def test_a_stopped_batchs_large_line_goes_with_its_retention(world, monkeypatch):
    def stop_after_storing(self, job, content):
        row = stage(self, job, content)
        world.api.post(f"/v1/batches/{batch_id}/cancel").raise_for_status()
        return row

    stage, batch_id = bodies.Bodies.stage_request, start_batch(world, world.api, "mark")
    monkeypatch.setattr(bodies.Bodies, "stage_request", stop_after_storing)
    world.settle()
    assert world.api.get("/v1/jobs").json()["data"] == []
    assert any(key.startswith("jobs/") for key in world.aws.objects())

    world.clock.advance(40 * limits.DAY)
    world.sweep()

    assert not any(key.startswith("jobs/") for key in world.aws.objects())


def test_a_new_tenant_of_an_erased_ones_name_starts_empty_and_the_old_bill_stays(world):
    world.configure(main={"models": {"m": {"prices": {"input": 1000, "output": 5000}}}})
    budget = {"id": "acme", "monthly_budget_usd": 0.001}
    world.api.post("/v1/tenants", json=budget).raise_for_status()
    job_id = world.submit(client=world.member("acme"))
    world.sweep()
    world.run(60)
    cost = world.get(job_id)["usage"]["cost_usd"]
    erased(world, delete(world.api, "/v1/tenants/acme"))

    tenant, new = world.api.post("/v1/tenants", json=budget).json(), world.member("acme")

    assert (cost > 0.001, tenant["spent_this_month_usd"], new.get("/v1/usage").json()["data"]) == (True, 0, [])
    assert not new.get("/v1/overview", params={"window": "hour"}).json()["total"]["backlog"]
    assert world.finish(client=new)["status"] == "completed"
    world.run(60)
    assert [each["cost_usd"] for each in new.get("/v1/usage").json()["data"]] == [cost]
    bills = world.api.get("/v1/usage", params={"tenant": "acme"}).json()["data"]
    assert sorted((bool(each["tenant_erased_at"]), each["cost_usd"]) for each in bills) == [(False, cost), (True, cost)]
    assert new.post("/v1/jobs", json={"model": "m", "prompt": "Hi"}).status_code == 429


def test_the_name_is_free_once_the_erasure_has_completed_and_not_before(world):
    old = world.member("acme")
    world.api.post("/v1/tenants/acme", json={"max_in_flight": 1})
    world.finish(client=old, idempotency_key="k")
    erasure_id = delete(world.api, "/v1/tenants/acme")
    asked = {"tenants": {"id": "acme"}, "keys": {"tenant": "acme"}, "tenants/acme/resume": {}}
    refusals = {world.api.post(f"/v1/{path}", json=body).json()["error"]["code"] for path, body in asked.items()}
    assert refusals == {"tenant_deleted"}
    assert delete(world.api, "/v1/tenants/acme") == erasure_id
    erased(world, erasure_id)

    tenant = world.api.post("/v1/tenants", json={"id": "acme"}).json()
    new = world.member("acme")
    job = world.finish("Another.", client=new, idempotency_key="k")
    world.run(limits.HOUR, sweep_every=900)

    assert (tenant["paused"], tenant["max_in_flight"], tenant["erasure_id"]) == (False, None, None)
    assert [(each["id"], each["status"]) for each in new.get("/v1/jobs").json()["data"]] == [(job["id"], "completed")]
    assert old.get("/v1/jobs").status_code == 401
    assert new.get(f"/v1/erasures/{erasure_id}").status_code == 404
    assert len(world.api.get("/v1/keys", params={"tenant": "acme"}).json()["data"]) == 1


def test_an_admin_cannot_delete_the_tenant_of_its_own_key(world):
    assert world.api.delete("/v1/tenants/default").json()["error"]["code"] == "own_tenant"
    assert world.api.delete("/v1/tenants/nobody").status_code == 404


def test_a_batch_goes_with_its_jobs_events_and_the_files_of_every_run(world):
    member = world.member("acme")
    world.provider.default = lambda request: (
        error(400, "No.") if b"bad" in request.body else chat(request.body.decode())
    )
    start_batch(world, member, "mark-kept")
    batch_id = start_batch(world, member, "mark-gone")
    world.settle()
    member.post(f"/v1/batches/{batch_id}/retry").raise_for_status()
    world.settle()
    world.sweep()
    member.delete(f"/v1/files/{member.get(f'/v1/batches/{batch_id}').json()['input_file_id']}").raise_for_status()
    kept, billed = traces(world, "mark-kept"), usage(world, "acme")

    erasure_id = delete(member, f"/v1/batches/{batch_id}")

    assert member.get(f"/v1/batches/{batch_id}").status_code == 404
    assert member.post(f"/v1/batches/{batch_id}/retry").status_code == 404
    assert len(member.get("/v1/batches").json()["data"]) == 1
    assert delete(member, f"/v1/batches/{batch_id}") == erasure_id
    assert erased(world, erasure_id)["erased"] == {"jobs": 3, "files": 4}
    assert traces(world, "mark-gone") == {}
    assert (traces(world, "mark-kept"), usage(world, "acme")) == (kept, billed)
    assert member.delete(f"/v1/batches/{batch_id}").status_code == 404


@pytest.mark.parametrize("messages", range(9))
def test_a_batch_can_be_deleted_at_any_stage(world, messages):
    world.configure(workers={"refill": False})
    batch_id = start_batch(world, world.api, "mark-gone")
    input_id = world.api.get(f"/v1/batches/{batch_id}").json()["input_file_id"]
    for _ in range(messages):
        while not world.deliver(layout.JOBS, 1) and world.aws.messages(layout.JOBS):
            world.clock.advance(1)

    erased(world, delete(world.api, f"/v1/batches/{batch_id}"))

    assert set(traces(world, "mark-gone")) == {f"file {input_id} file", f"files {input_id} content"}


def test_jobs_are_deleted_by_filter_after_a_dry_run(world):
    member = world.member("acme")
    world.provider.play(error(400, "mark-gone"))
    failed = world.finish("mark-gone" + LARGE, client=member)["id"]
    completed = world.finish(client=member)["id"]
    world.provider.play(error(400, "No."))
    others = world.finish()["id"]

    def selected(**body):
        return member.post("/v1/bulk/delete", json=body).json()["ids"]

    assert selected(status="failed", dry_run=True) == [failed]
    assert traces(world, "mark-gone")
    assert selected(status="failed") == [failed]
    assert traces(world, "mark-gone") == {}
    assert {each["id"] for each in world.api.get("/v1/jobs").json()["data"]} == {completed, others}
    assert world.api.post("/v1/bulk/delete", json={}).json()["error"]["code"] == "filter_required"
    assert selected(ids=[completed, others]) == [completed]


def test_bulk_deletion_leaves_the_lines_of_a_batch_that_has_not_ended(world):
    world.configure(workers={"refill": False})
    file_id = made(world.api, "/v1/files", files={"file": ("in", line("a"))}, data={"purpose": "batch"})
    batch_id = made(world.api, "/v1/batches", {"input_file_id": file_id, "endpoint": CHAT})
    while not world.provider.requests:
        assert world.deliver(layout.JOBS, 1)

    assert world.api.post("/v1/bulk/delete", json={"batch_id": batch_id}).json()["ids"] == []
    world.settle()
    assert len(world.api.post("/v1/bulk/delete", json={"batch_id": batch_id}).json()["ids"]) == 1


def test_lowering_the_retention_leaves_a_batch_the_time_that_it_was_promised(world):
    world.provider.play(error(400, "No."))
    batch_id = start_batch(world, world.api, "mark")
    world.settle()
    world.configure(jobs={"retention_days": 1})
    world.clock.advance(20 * limits.DAY)
    world.sweep()

    world.api.post(f"/v1/batches/{batch_id}/retry").raise_for_status()
    world.settle()

    assert world.api.get(f"/v1/batches/{batch_id}").json()["request_counts"]["completed"] == 3
