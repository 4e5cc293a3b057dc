"""What a bulk action selects."""

from functools import partial

import pytest

from llmjobs.aws.indexes import IndexQuery
from llmjobs.jobs import actions
from llmjobs.jobs.schemas import JobRequest
from tests.support.servers import Reply, error


@pytest.fixture
def blind_index(monkeypatch):
    monkeypatch.setattr(IndexQuery, "keys", lambda *_: iter(()))


def bulk(client, action, **body):
    return client.post(f"/v1/bulk/{action}", json=body).raise_for_status().json()


@pytest.mark.parametrize("action", ["cancel", "retry", "delete"])
def test_a_named_job_is_acted_on_before_the_index_shows_it_and_only_by_its_tenant(world, blind_index, action):
    acme, world.provider.default = world.member("acme"), error(400)
    ours, theirs = [world.submit(client=acme, reference="r") for _ in range(2)], world.submit()
    if action == "retry":
        world.drain()
    ids, untouched = [*ours, theirs, "job_none"], world.row(theirs)

    assert bulk(acme, action, ids=ids, reference="another")["ids"] == []
    assert bulk(acme, action, ids=ids, after=max(ours), dry_run=True)["ids"] == [min(ours)]
    assert bulk(acme, action, ids=ids)["ids"] == sorted(ours, reverse=True)
    assert world.row(theirs) == untouched
    assert world.row(ours[0]).status == ("queued" if action == "retry" else "cancelled")


def test_the_events_of_a_named_job_are_sent_again_before_the_index_shows_them(world, blind_index):
    world.receiver.play(Reply(b"", 410))
    job_id = world.finish(webhook_url=world.hook)["id"]

    assert bulk(world.member("acme"), "redeliver", source_id=job_id)["ids"] == []
    assert len(bulk(world.api, "redeliver", source_id=job_id)["ids"]) == 1
    world.settle()
    assert len(world.events) == 2


def test_an_ordinary_call_is_retried_only_if_it_is_named(world):
    world.provider.play(error(400), error(400))
    call = actions.submit(world.service(), "default", JobRequest(model="m", prompt="Hi"), None, ordinary=True).id
    job = world.finish()["id"]

    for dry_run in (True, False):
        done = bulk(world.api, "retry", dry_run=dry_run)
        assert (done["ids"], [(each["id"], each["code"]) for each in done["skipped"]]) == (
            [job],
            [(call, "caller_gone")],
        )
    world.settle()

    assert len(world.provider.requests) == 3
    assert bulk(world.api, "retry", ids=[call])["ids"] == [call]


def test_a_repeat_with_its_idempotency_key_gets_the_first_result_and_runs_nothing_again(world):
    acme, world.provider.default = world.member("acme"), error(400)
    job_id = world.finish(client=acme)["id"]

    def retry(client, key):
        done = client.post("/v1/bulk/retry", json={}, headers={"idempotency-key": key}).json()
        world.drain()
        return done["ids"], len(world.provider.requests)

    assert [retry(acme, "k"), retry(acme, "k"), retry(acme, "another")] == [([job_id], 2), ([job_id], 2), ([job_id], 3)]
    assert retry(world.member("globex"), "k") == ([], 3)


def test_the_repeat_of_a_slice_that_broke_off_reports_its_part_and_leads_on(world, monkeypatch):
    second, first = sorted(world.submit() for _ in range(2))
    send = partial(world.api.post, "/v1/bulk/cancel", headers={"idempotency-key": "k"})
    cancel = actions.cancel
    world.expect_errors("ZeroDivisionError")
    with monkeypatch.context() as patch:
        patch.setattr(actions, "cancel", lambda service, job: cancel(service, job) if job.id == first else 1 / 0)
        assert send(json={}).status_code == 500

    again = send(json={}).json()

    assert (again["ids"], again["has_more"]) == ([first], True)
    assert send(json={"after": again["last_id"]}).json()["ids"] == [second]


def test_a_repeat_does_not_act_beside_a_try_that_is_still_at_work(world, monkeypatch):
    job_id, cancel, repeats = world.submit(), actions.cancel, []
    send = partial(world.api.post, "/v1/bulk/cancel", json={}, headers={"idempotency-key": "k"})
    monkeypatch.setattr(actions, "cancel", lambda *arguments: repeats.append(send()) or cancel(*arguments))

    assert (send().json()["ids"], [each.status_code for each in repeats]) == ([job_id], [503])


def test_a_job_that_ends_just_before_its_cancel_is_not_counted_as_cancelled(world, monkeypatch):
    job_id, cancel = world.submit(), actions.cancel
    monkeypatch.setattr(actions, "cancel", lambda *arguments: (world.drain(), cancel(*arguments))[1])

    assert (bulk(world.api, "cancel")["ids"], world.get(job_id)["status"]) == ([], "completed")
