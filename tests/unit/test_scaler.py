import math
import random
from statistics import mean
from types import SimpleNamespace

import botocore.session
import pytest
from botocore.stub import Stubber
from hypothesis import given
from hypothesis import strategies as st

from llmjobs.aws.layout import JOBS, LONG_JOBS, WEBHOOKS
from llmjobs.config import Config
from llmjobs.upkeep.scaler import SCALED_QUEUES, SOLO_CONCURRENCY, Load, ceilings, mapping_variable, reconcile

UUIDS = {queue: str(number) * 36 for number, queue in enumerate(SCALED_QUEUES)}
VARIABLES = {mapping_variable(queue): uuid for queue, uuid in UUIDS.items()}
FLOOD = Load(20, 1000, 100_000)
DAY = range(24 * 60)


def workers(load):
    return ceilings(Config(), 1000, {JOBS: load}).workers


def follow(minutes, ceiling=6):
    """The ceiling after each minute's (running, waiting)."""
    return [ceiling := workers(Load(ceiling, running, waiting)) for running, waiting in minutes]


def need(messages):
    return max(6, math.ceil(2 * messages / 50))


@pytest.mark.parametrize("one_minute_in", [10, 3, 1])
def test_a_few_waiting_messages_never_ratchet_the_ceiling(one_minute_in):
    rng = random.Random(1)

    seen = follow((400, rng.randint(1, 8) * (minute % one_minute_in == 0)) for minute in DAY)

    assert need(400) <= min(seen) <= max(seen) <= 1.5 * need(400)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("usual", [30, 400, 2000])
def test_over_a_day_with_noise_and_bursts_the_bill_is_within_half_again_of_the_need(usual, seed):
    rng, ceiling, waiting, paid, needed, longest_wait, waited = random.Random(seed), 6, 0, [], [], 0, 0
    for minute in DAY:
        # In calls of a minute each. The load follows the sun, and about each hour a burst lands on top.
        waiting += round(usual * (1 + 0.5 * math.sin(minute / 229)) * rng.gauss(1, 0.1))
        waiting += rng.randint(usual, 8 * usual) * (rng.random() < 1 / 60)
        running = min(waiting, ceiling * 50)
        waiting -= running
        stray = rng.randint(1, 12) * (rng.random() < 0.1)
        ceiling = workers(Load(ceiling, running, waiting + stray))
        paid.append(ceiling)
        needed.append(min(200, need(running + waiting)))
        waited = waited + 1 if waiting and ceiling < 200 else 0
        longest_wait = max(longest_wait, waited)

    assert all(have >= want for have, want in zip(paid, needed, strict=True))
    assert mean(paid) <= 1.5 * mean(needed)
    assert longest_wait <= 2


def test_on_a_small_quota_workers_leave_room_for_the_tracer():
    busy, traced = {JOBS: Load(waiting=10_000)}, Config(traces={"otlp_endpoint": "https://example.com"})

    assert ceilings(traced, 100, busy).workers == ceilings(Config(), 100, busy).workers - 2


def test_a_backlog_gets_its_workers_at_once_and_gives_them_back_in_minutes():
    assert follow([(300, 20_000), *[(0, 0)] * 8]) == [200, 103, 54, 30, 18, 12, 9, 7, 7]


@pytest.mark.parametrize(("busy", "minutes"), [(6, 1), (40, 3)])
def test_a_job_gets_past_invocations_that_are_each_seeing_out_one_long_call(busy, minutes):
    assert follow([(busy, 1)] * minutes)[-1] == busy + 1


def test_webhook_senders_and_long_workers_follow_their_own_queues():
    found = ceilings(Config(), 1000, {WEBHOOKS: Load(20, 500, 1000), LONG_JOBS: Load(6, 6, 1)})

    assert (found.workers, found.long_workers, found.webhooks) == (6, 7, 60)
    assert ceilings(Config(webhooks={"peak_concurrency": 5}), 1000, {WEBHOOKS: FLOOD}).webhooks == 5


@pytest.mark.parametrize(
    ("quota", "most"), [(0, (2, 2, 1)), (10, (2, 2, 2)), (50, (21, 5, 12)), (1000, (200, 100, 250))]
)
def test_the_quota_bounds_every_consumer(quota, most):
    found = ceilings(Config(), quota, {JOBS: FLOOD, WEBHOOKS: FLOOD})

    assert (found.workers, found.webhooks, found.held) == most


LOADS = st.builds(Load, st.integers(0, 1000), st.integers(0, 50_000), st.integers(0, 50_000))


@given(st.integers(2, 1000), st.integers(10, 20_000), LOADS, LOADS, LOADS)
def test_the_consumers_never_shut_the_api_out(peak, quota, jobs, long_jobs, events):
    config = Config(workers={"resting_concurrency": min(20, peak), "peak_concurrency": peak})

    found = ceilings(config, quota, {JOBS: jobs, LONG_JOBS: long_jobs, WEBHOOKS: events})

    long_in_use = min(found.long_workers, long_jobs.running + long_jobs.waiting)
    assert 2 <= found.workers <= peak
    assert found.workers + long_in_use + found.webhooks + SOLO_CONCURRENCY <= quota - 2
    assert found.workers + long_in_use + found.webhooks + SOLO_CONCURRENCY + found.held < quota


def account(loads):
    """A service whose Lambda client fails on any call that the test does not add to the returned stubber."""
    loads = {JOBS: Load(6), LONG_JOBS: Load(6), WEBHOOKS: Load(20)} | loads
    client = botocore.session.get_session().create_client("lambda")
    lambdas = Stubber(client)
    for queue, uuid in UUIDS.items():
        mapping = {"ScalingConfig": {"MaximumConcurrency": loads[queue].ceiling}}
        lambdas.add_response("get_event_source_mapping", mapping, {"UUID": uuid})
    lambdas.add_response("get_account_settings", {"AccountLimit": {"UnreservedConcurrentExecutions": 1000}})
    lambdas.activate()

    def queue(spec):
        return SimpleNamespace(depth=lambda: {"ready": loads[spec].waiting, "running": loads[spec].running})

    rows = []
    table = SimpleNamespace(get=lambda kind, key: rows[-1] if rows else None, put=rows.append, rows=rows)
    return lambdas, SimpleNamespace(client=lambda _: client, config=Config(), queue=queue, table=table)


@pytest.mark.parametrize(("queue", "wanted"), [(JOBS, 200), (LONG_JOBS, 100), (WEBHOOKS, 100)], ids=str)
def test_reconcile_moves_just_the_mapping_that_needs_it(queue, wanted):
    lambdas, service = account({queue: FLOOD})
    change = {"UUID": UUIDS[queue], "ScalingConfig": {"MaximumConcurrency": wanted}}
    lambdas.add_response("update_event_source_mapping", {}, change)

    reconcile(service, VARIABLES)

    lambdas.assert_no_pending_responses()
    assert [row.seats for row in service.table.rows] == [250]


@pytest.mark.parametrize("code", ["ResourceInUseException", "ResourceConflictException"])
def test_a_mapping_that_is_being_updated_waits_for_the_next_run(code):
    lambdas, service = account({JOBS: FLOOD})
    lambdas.add_client_error("update_event_source_mapping", code)

    reconcile(service, VARIABLES)

    lambdas.assert_no_pending_responses()
