import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmjobs import limits
from llmjobs.aws.records import DUE_SHARDS
from llmjobs.jobs.state.model import RoundEnding
from llmjobs.overview.activity import Figures
from llmjobs.upkeep import pulse
from tests.support.servers import error

PRICED = {"models": {"m": {"prices": {"input": 1000, "output": 5000}}}}


def overview(client, **query):
    reply = client.get("/v1/overview", params=query)
    assert reply.status_code == 200, reply.text
    return reply.json()


def outcomes(stretch):
    return stretch["completed"], stretch["failed"], stretch["cancelled"]


@pytest.mark.parametrize(("window", "points"), [("hour", 60), ("day", 24), ("week", 42)])
def test_outcomes_causes_and_spend_are_counted_once(world, window, points):
    world.configure(main=PRICED)
    world.provider.play(error(400))
    failed = world.finish()
    world.finish()
    world.api.post(f"/v1/jobs/{world.submit()}/cancel")
    world.run(180)

    seen = overview(world.api, window=window)

    assert (outcomes(seen["total"]), len(seen["points"])) == ((1, 1, 1), points)
    assert seen["failures"] == [{"code": failed["error"]["code"], "count": 1, "still_failed": 1}]
    assert (seen["total"]["cost_usd"], seen["total"]["incomplete"]) == (0.2, False)


def test_a_job_counts_in_the_minute_it_ended_however_late_the_sweeper_is(world):
    ended_at = world.finish()["ended_at"]
    world.clock.advance(20 * limits.MINUTE)
    world.sweep()

    points = overview(world.api, window="hour")["points"]

    assert [point["start"] for point in points if point["completed"]] == [ended_at // 60 * 60]
    assert [point["backlog"] for point in points[-2:]] == [None, 0]


def test_a_failure_that_is_retried_before_the_sweeper_comes_still_shows(world):
    world.provider.play(error(400))
    world.api.post(f"/v1/jobs/{world.finish()['id']}/retry")
    world.run(60)

    assert outcomes(overview(world.api)["total"]) == (1, 1, 0)


def test_an_unknown_price_is_null_and_marks_the_spend(world):
    world.finish()
    world.sweep()

    total = overview(world.api)["total"]

    assert (total["cost_usd"], total["incomplete"]) == (None, True)


def test_waiting_time_runs_from_submit_to_the_first_call(world):
    world.submit()
    world.clock.advance(40)
    world.run(60)

    assert overview(world.api)["total"]["wait_p50_seconds"] == pytest.approx(40, rel=0.1)


@pytest.mark.parametrize("few_jobs", [100, 1])
def test_a_member_sees_only_its_own_figures(world, monkeypatch, few_jobs):
    monkeypatch.setattr(pulse, "_FEW_JOBS", few_jobs)
    acme, idle = world.member("acme"), world.member("idle")
    world.provider.play(error(400))
    world.finish()
    world.finish(client=acme)
    for client in (acme, world.api, world.api):
        world.submit(client=client)
    world.clock.advance(5)
    world.sweep()

    everyone, own, nothing = overview(world.api), overview(acme), overview(idle)

    assert (everyone["backlog"], outcomes(everyone["total"])) == (3, (1, 1, 0))
    assert (own["backlog"], outcomes(own["total"]), own["failures"]) == (1, (1, 0, 0), [])
    assert (nothing["backlog"], nothing["total"]["backlog"], nothing["oldest_job_seconds"]) == (0, 0, 0)
    assert overview(world.api, tenant="acme") == own
    assert acme.get("/v1/overview?tenant=default").status_code == 403


def test_a_tenant_that_the_sample_left_out_is_unknown_rather_than_idle(world, monkeypatch):
    monkeypatch.setattr(pulse, "_FEW_JOBS", 1)
    monkeypatch.setattr(pulse, "MOST_TENANTS", 1)
    world.submit(client=world.member("acme"))
    world.submit()
    world.sweep()

    assert [overview(world.api, tenant=name)["backlog"] for name in ("acme", "default")] == [1, None]


def test_an_hour_keeps_its_peak_and_a_silent_sweeper_leaves_the_backlog_unknown(world):
    world.submit()
    world.sweep()
    world.run(120)
    drained = overview(world.api)
    world.clock.advance(5 * limits.MINUTE)

    assert (drained["backlog"], drained["points"][-1]["backlog"]) == (0, 1)
    assert overview(world.api)["backlog"] is None


def test_endings_spread_over_many_tenants_and_minutes_fit_their_transactions(world):
    for number in range(80):
        world.api.post(f"/v1/jobs/{world.submit(client=world.member(f't{number}'))}/cancel")
        world.clock.advance(61)

    world.sweep()

    assert outcomes(overview(world.api)["total"]) == (0, 0, 80)


def test_the_rows_read_do_not_grow_with_the_jobs_stored(world):
    def rows_read_after(jobs):
        for _ in range(jobs):
            world.api.post(f"/v1/jobs/{world.submit()}/cancel")
        world.sweep()
        replies = []
        world.aws.intercept = lambda call, perform: replies.append((call.operation, reply := perform())) or reply
        overview(world.api)
        world.aws.intercept = lambda call, perform: perform()
        assert {operation for operation, _ in replies} == {"Query"}
        return sum(json.loads(reply.content)["Count"] for _, reply in replies)

    # One row for each of the sweeper's shards, and two samples of the backlog.
    assert max(rows_read_after(5), rows_read_after(40)) <= DUE_SHARDS + 2


@given(st.lists(st.floats(0.01, limits.EXPIRY_SECONDS), min_size=1, max_size=30))
def test_a_percentile_is_within_a_tenth_of_the_true_one(waits):
    figures = sum((Figures.of(RoundEnding(at=0, status="completed", waited=wait)) for wait in waits), Figures())

    assert figures.wait_percentile(50) == pytest.approx(sorted(waits)[(len(waits) - 1) // 2], rel=0.1, abs=0.002)


def test_rare_codes_are_folded_so_that_a_row_stays_small():
    figures = sum((Figures.of(RoundEnding(at=0, status="failed", code=f"c{n}")) for n in range(50)), Figures())

    assert (len(figures.failures), figures.failures["other"]) == (21, 30)
