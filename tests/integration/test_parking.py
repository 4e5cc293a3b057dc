"""A job that waits for a resume or a budget costs nothing meanwhile, and starts promptly afterwards."""

import re

import pytest

from llmjobs.aws import layout
from llmjobs.jobs.waiting.causes import Cause, keep_cause
from llmjobs.limits import HOUR, MINUTE
from llmjobs.upkeep import sweeper
from tests.support.story import waited

WRITES = ("PutItem", "UpdateItem", "TransactWriteItems", "BatchWriteItem")


def pause_tenant(world):
    world.api.post("/v1/tenants/acme/pause")
    return lambda: world.api.post("/v1/tenants/acme/resume")


def pause_provider(world):
    world.api.post("/v1/providers/main/pause")
    return lambda: world.api.post("/v1/providers/main/resume")


def spend_budget(world):
    world.api.post("/v1/tenants/acme", json={"monthly_budget_usd": 0})
    return lambda: world.api.post("/v1/tenants/acme", json={"monthly_budget_usd": 100})


def parked(world, hold, count, **fields):
    world.configure(main={"models": {"m": {"prices": {"input": 1, "output": 1}}}})
    acme = world.member("acme")
    ids = [world.submit(client=acme, **fields) for _ in range(count)]
    release = hold(world)
    world.drain()
    return ids, release


def calls_about(world, ids):
    return [call for call in world.aws.calls if any(each.encode() in (call.request.body or b"") for each in ids)]


@pytest.mark.parametrize("hold", [pause_tenant, pause_provider, spend_budget])
def test_a_parked_job_costs_nothing_and_starts_within_ten_seconds_of_its_release(world, hold, monkeypatch):
    ids, release = parked(world, hold, 3)
    world.settle()
    reason = world.get(ids[0])["waiting"]["reason"]
    # These sample a fixed number of jobs, however many are parked.
    monkeypatch.setattr(sweeper, "take_pulse", lambda *_: None)
    monkeypatch.setattr(sweeper, "oldest_job_seconds", lambda *_: 0)
    world.aws.calls.clear()

    world.run(HOUR, sweep_every=10 * MINUTE)

    assert calls_about(world, ids) == []
    assert not [call for call in world.aws.calls if call.operation in WRITES and b"cause" in call.request.body]
    release()
    world.run(10)
    assert [world.get(each)["status"] for each in ids] == ["completed"] * 3
    assert waited(world.get(ids[0]))[reason] >= HOUR * 1000


def test_a_resume_wakes_many_jobs_and_none_of_another_tenants(world):
    other = world.submit(client=world.member("other"))
    world.api.post("/v1/tenants/other/pause")
    ids, release = parked(world, pause_tenant, 45)

    release()
    world.run(10)

    assert {world.row(each).status for each in ids} == {"completed"}
    assert world.get(other)["waiting"]["reason"] == "tenant_paused"


def test_the_sweeper_wakes_jobs_whose_wake_was_lost(world):
    [job_id], release = parked(world, pause_tenant, 1)
    release()
    world.lose_messages(layout.JOBS)

    world.run(MINUTE + 5)

    assert world.get(job_id)["status"] == "completed"


def test_one_tenants_many_causes_do_not_keep_the_sweeper_from_anothers(world):
    [job_id], _ = parked(world, pause_tenant, 1, expires_in_seconds=100)
    service, perform = world.service(), world.aws.intercept
    for number in range(40):
        keep_cause(service, Cause(reason="cost_cap", subjects=[f"wf_{number}"], tenant="busy"))

    in_its_shard = re.compile(rb"cost_cap#\w+#%d" % world.row(job_id).key.shard)

    def slowly(call, send):
        world.clock.advance(2 * bool(in_its_shard.search(call.request.body or b"")))
        return perform(call, send)

    world.clock.advance(101)
    world.aws.intercept = slowly
    world.sweep()

    assert world.get(job_id)["error"]["code"] == "expired"


def test_a_job_parked_just_after_the_resume_is_woken_too(world):
    _, release = parked(world, pause_tenant, 1)
    release()
    late = world.submit(client=world.member("acme"))
    world.drain()
    assert world.get(late)["waiting"]["reason"] == "tenant_paused", "the worker still remembers the pause"

    world.run(10)

    assert world.get(late)["status"] == "completed"


def test_a_parked_job_expires_on_time_and_says_why(world):
    [job_id], _ = parked(world, pause_provider, 1, expires_in_seconds=600)

    world.run(11 * MINUTE)

    error = world.get(job_id)["error"]
    assert error["code"] == "expired"
    assert "provider_paused" in error["message"]


def test_a_page_of_the_index_that_is_empty_is_not_taken_for_the_end_of_the_parked_jobs(world):
    world.api.post("/v1/tenants/default/pause")
    job_id = world.submit()
    world.drain()
    # By now a cause that seems to have no jobs is dropped.
    world.clock.advance(2 * HOUR)
    rough = world.aws.rough(lag=(0, 0), conflicts=0, empty_pages=0.9, short_pages=0, unprocessed=0, stale_reads=0)

    world.api.post("/v1/tenants/default/resume")
    world.drain()

    assert (world.get(job_id)["status"], bool(rough.met)) == ("completed", True)
