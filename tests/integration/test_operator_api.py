"""What an operator's tools need of the API: exact bulk actions, filters, and figures that say what is unknown."""

import pytest

from llmjobs.overview import causes
from tests.support.batches import Batches, line, lines
from tests.support.servers import Reply, chat, error
from tests.support.workflows import Workflows, ask


def failed_job(world, **fields):
    world.provider.play(error(400))
    world.clock.advance(1)
    return world.finish(**fields)["id"]


def ids_in(reply):
    return [each["id"] for each in reply.json()["data"]]


@pytest.mark.parametrize(
    ("setting", "code"),
    [({"monthly_budget_usd": 0}, "monthly_budget_usd"), ({"allowed_models": []}, "model_not_allowed")],
)
def test_a_bulk_retry_goes_past_a_tenant_that_is_refused_and_says_why(world, setting, code):
    first, theirs, last = failed_job(world), failed_job(world, client=world.member("acme")), failed_job(world)
    world.api.post("/v1/tenants/acme", json=setting)

    done = world.api.post("/v1/bulk/retry", json={}).json()

    assert done["ids"] == [last, first]
    assert [(each["id"], each["tenant"], each["code"]) for each in done["skipped"]] == [(theirs, "acme", code)]


def test_a_bulk_action_keeps_to_the_ids_it_is_given_and_to_the_keys_tenant(world):
    acme = world.member("acme")
    first, _, other, last = (failed_job(world, client=each) for each in (acme, acme, world.api, acme))

    assert acme.post("/v1/bulk/retry", json={"ids": [first, other, last]}).json()["ids"] == [last, first]
    assert acme.post("/v1/bulk/retry", json={"ids": []}).status_code == 400


def test_jobs_are_found_by_model_error_and_custom_id_in_bounded_reads(world, monkeypatch):
    Batches(world).finish(line("wanted") + line("other"))
    failed, odd = failed_job(world), world.finish(model="odd")["id"]
    code = world.get(failed)["error"]["code"]

    assert ids_in(world.api.get("/v1/jobs", params={"model": "odd"})) == [odd]
    assert ids_in(world.api.get("/v1/jobs", params={"error_code": code})) == [failed]
    assert ids_in(world.member("acme").get("/v1/jobs", params={"custom_id": "wanted"})) == []
    monkeypatch.setattr("llmjobs.aws.indexes.ROWS_PER_SEARCH", 3)
    short = world.api.get("/v1/jobs", params={"custom_id": "wanted"}).json()
    rest = world.api.get("/v1/jobs", params={"custom_id": "wanted", "after": short["last_id"]}).json()
    assert (short["data"], short["has_more"]) == ([], True)
    assert [job["custom_id"] for job in rest["data"]] == ["wanted"]


def test_each_delivery_of_a_job_is_listed_and_can_be_sent_again_alone(world):
    world.api.post(
        "/v1/webhook_endpoints", json={"name": "n", "url": f"{world.hook}/all", "event_types": ["job.completed"]}
    )
    world.receiver.default = lambda request: Reply(b"", 410 if request.path.endswith("/all") else 200)
    job_id = world.finish(webhook_url=world.hook)["id"]

    listed = {each["status"]: each for each in world.api.get(f"/v1/deliveries?source_id={job_id}").json()["data"]}
    world.api.post(f"/v1/jobs/{job_id}/redeliver", json={"ids": [listed["delivered"]["id"]]})
    world.settle()

    assert (listed["delivered"]["url"], listed["undelivered"]["url"]) == (world.hook, f"{world.hook}/all")
    assert [request.path for request in world.receiver.requests[2:]] == ["/hook"]
    assert ids_in(world.member("acme").get(f"/v1/deliveries?source_id={job_id}")) == []


def test_each_try_shows_the_url_that_was_called(world):
    settings = {"name": "n", "url": f"{world.hook}/old", "event_types": ["job.completed"]}
    endpoint = world.api.post("/v1/webhook_endpoints", json=settings).json()
    world.receiver.default = Reply(b"", 410)
    job_id = world.finish()["id"]

    world.api.post(f"/v1/webhook_endpoints/{endpoint['id']}", json={"url": f"{world.hook}/new"})
    world.clock.advance(1)
    world.api.post(f"/v1/jobs/{job_id}/redeliver", json={})
    world.settle()

    def urls(path):
        return [each["url"].removeprefix(world.hook) for each in world.api.get(path).json()["data"]]

    assert (urls(f"/v1/jobs/{job_id}/deliveries"), urls("/v1/deliveries")) == (["/old", "/new"], ["/new"])


def test_an_admin_manages_the_endpoints_of_a_tenant_that_exists(world):
    acme, endpoint = world.member("acme"), {"name": "n", "url": world.hook, "event_types": ["job.failed"]}

    made = world.api.post("/v1/webhook_endpoints?tenant=acme", json=endpoint).json()

    assert ids_in(acme.get("/v1/webhook_endpoints")) == [made["id"]]
    assert ids_in(world.api.get("/v1/webhook_endpoints")) == []
    assert world.api.get("/v1/webhook_secret?tenant=acme").json() == acme.get("/v1/webhook_secret").json()
    assert world.api.post("/v1/webhook_endpoints?tenant=amce", json=endpoint).status_code == 404
    assert world.api.get("/v1/overview?tenant=amce").status_code == 404


def test_the_backlog_is_split_by_cause_from_both_its_ends(world, monkeypatch):
    acme = world.member("acme")
    world.api.post("/v1/tenants/acme/pause")
    for _ in range(3):
        world.submit(client=acme)
    world.drain()
    world.clock.advance(1)
    world.submit()

    def split(client):
        found = client.get("/v1/overview").json()["backlog_causes"]
        return {each["reason"]: each["count"] for each in found["data"]}, found["is_sample"]

    assert split(acme) == ({"tenant_paused": 3}, False)
    monkeypatch.setattr(causes, "_JOBS_READ", 2)
    assert split(world.api) == ({"tenant_paused": 3, "starting": 1}, False)
    monkeypatch.setattr(causes, "_JOBS_READ", 1)
    assert split(world.api) == ({"tenant_paused": 1, "starting": 1}, True)


def test_the_overview_counts_the_failures_that_are_still_failed(world, monkeypatch):
    acme = world.member("acme")
    retried, *_ = [failed_job(world) for _ in range(3)]
    failed_job(world, client=acme)
    world.api.post(f"/v1/jobs/{retried}/retry")
    world.settle()
    world.sweep()

    def counts(client):
        seen = client.get("/v1/overview").json()
        return [(each["count"], each["still_failed"]) for each in seen["failures"]], seen["more_still_failed"]

    assert (counts(world.api), counts(acme)) == (([(4, 3)], False), ([(1, 1)], False))
    monkeypatch.setattr(causes, "_JOBS_READ", 1)
    assert counts(world.api) == ([(4, 2)], True)


def test_a_batch_counts_its_cancelled_lines_beside_the_failed(world):
    world.configure(batches={"window": 1}, workers={"refill": False})
    batches = Batches(world)
    world.provider.play(error(400))
    batch = batches.start(lines(5))
    batches.run_until_calls(2)
    batches.sdk.batches.cancel(batch.id)
    world.settle()

    ended = batches.get(batch)
    assert (ended.request_counts.completed, ended.request_counts.failed, ended.cancelled_requests) == (1, 4, 3)
    assert batches.retry(batch).cancelled_requests == 0


@pytest.mark.parametrize("collection", ["batches", "workflows"])
def test_what_a_running_call_holds_of_a_cap_is_shown_until_it_ends(world, collection):
    world.configure(main={"models": {"m": {"prices": {"input": 1, "output": 1}}}}, workers={"refill": False})
    if collection == "batches":
        parent = Batches(world).start(lines(1), extra_body={"max_cost_usd": 5}).id
    else:
        parent = Workflows(world).start({"only": ask("Hello")}, max_cost_usd=5)
    seen = []

    def look(request=None):
        seen.append(world.api.get(f"/v1/{collection}/{parent}").json()["reserved_usd"])
        return chat()

    world.provider.play(look)
    world.settle(most=1)
    look()

    assert 0 < seen[0] < 5
    assert seen[1:] == [None]
