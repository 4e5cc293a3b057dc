"""Where provider batches meet budgets and caps."""

from datetime import UTC, datetime
from functools import partial

from llmjobs.aws import layout
from llmjobs.config import Target
from llmjobs.costs.ledger import Fund, FundHold, Ledger
from llmjobs.jobs.state import transitions
from llmjobs.jobs.state.store import apply, apply_to_all, settling
from llmjobs.jobs.state.ways import NOT_RUN, PROVIDER_BATCH
from llmjobs.jobs.waiting import spending
from llmjobs.limits import HOUR, MINUTE
from llmjobs.provider_batches import collecting
from llmjobs.tenants.store import find_tenant
from tests.support.batches import Batches, lines
from tests.support.economy import priced_simulator, provider_batches, submit_all, until_sent, wait, ways

TARGET = Target(provider="main", model="m")


def test_a_worker_that_has_never_read_a_full_budget_does_not_send_a_job_to_the_pool(world):
    priced_simulator(world)
    world.api.post("/v1/tenants/default", json={"monthly_budget_usd": 1})
    first, second = submit_all(world, 2)
    elsewhere, job = world.service(), world.row(first)
    calls = [(job, spending.Allowance(10**10))]
    [reservation] = spending.reserve(elsewhere, find_tenant(elsewhere.table, "default"), calls, TARGET, PROVIDER_BATCH)
    apply(elsewhere, job, lambda job: transitions.claim_for_batch(job, "pb", TARGET, reservation, 0, job.created_at))

    world.drain()

    assert world.get(second)["waiting"]["reason"] == "monthly_budget"


def test_members_with_a_cap_each_and_a_budget_are_released_within_the_limit_of_a_transaction(world):
    service, now = world.service(), world.clock.now()
    model, budget, jobs = world.row(world.submit()), Fund("budget#default", 1000), []
    world.lose_messages(layout.JOBS)
    for number in range(50):
        cap = Fund(f"cap#wf_{number}", 1000)
        hold = FundHold(nanos=1, rows={cap.id: 0, budget.id: 0}, funds=(cap, budget))
        reservation = spending.Reservation(PROVIDER_BATCH, hold)
        send = partial(transitions.claim_for_batch, batch_id="pb", target=TARGET, reservation=reservation, now=now)
        job = model.but(id=f"job_{number}", revision="")
        jobs.append(apply(service, job, partial(send, pull_back_at=now + HOUR)))

    released = apply_to_all(service, jobs, settling(service, 1, NOT_RUN))

    assert [job.status for job in released] == ["queued"] * 50
    assert service.shared(Ledger).balance(budget, fresh=True).used == 0


def test_a_job_that_is_cancelled_at_a_provider_has_its_cost_marked_until_that_is_known(world):
    simulator = priced_simulator(world)
    simulator.tell(batch_seconds=MINUTE)
    cancelled, _ = submit_all(world, 2)
    until_sent(world, simulator)

    assert world.api.post(f"/v1/jobs/{cancelled}/cancel").json()["usage"]["incomplete"]

    world.sweep()
    world.settle()
    world.sweep()
    [total] = world.api.get("/v1/usage").json()["data"]
    assert (total["calls"], total["incomplete"], world.get(cancelled)["usage"]["incomplete"]) == (2, False, False)


def test_provider_batches_leave_part_of_a_budget_to_live_calls(world):
    simulator = priced_simulator(world)
    simulator.tell(batch_seconds=4 * MINUTE, words=5)
    world.api.post("/v1/tenants/default", json={"monthly_budget_usd": 1})
    payload = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 200}
    ids = [world.submit(payload=payload, priority="economy") for _ in range(4)]
    until_sent(world, simulator)
    wait(world, MINUTE)

    urgent = world.submit(payload=payload, priority="urgent")
    world.drain()

    assert (world.get(urgent)["status"], len(provider_batches(world))) == ("completed", 1)
    world.settle()
    assert [ways(world.get(each)) for each in ids] == [[("provider_batch", "completed")]] * 4


def test_embeddings_are_shared_out_so_that_no_provider_batch_has_too_many_inputs(world, monkeypatch):
    priced_simulator(world)
    monkeypatch.setattr(collecting, "MOST_INPUTS", 25)
    for _ in range(3):
        world.submit(payload={"model": "m", "input": ["a"] * 10}, endpoint="/v1/embeddings", priority="economy")

    world.settle()

    assert sorted(each.lines for each in provider_batches(world)) == [1, 2]


def test_a_line_that_is_no_longer_waited_for_counts_in_full_until_its_bill_comes(world):
    simulator = priced_simulator(world)
    simulator.tell(stall_at=0, cancel_seconds=5 * HOUR)
    world.api.post("/v1/tenants/default", json={"monthly_budget_usd": 1000})
    payload = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 10_000}
    job_id = world.submit(payload=payload, priority="economy", expires_in_seconds=2 * HOUR + 5 * MINUTE)

    world.run(2 * HOUR, sweep_every=3 * HOUR)

    assert world.get(job_id)["attempts"][0]["usage"]["cost_usd"] >= 10
    simulator.tell(cancel_seconds=0)
    world.settle()
    assert world.get(job_id)["usage"]["cost_usd"] < 1


def test_lines_that_a_lagging_index_shows_late_and_then_for_too_long_make_one_provider_batch(world, monkeypatch):
    simulator = priced_simulator(world)
    monkeypatch.setattr(collecting, "MOVE_MEMBERS", 10)
    world.aws.rough(conflicts=0)
    Batches(world).start(lines(50), extra_body={"priority": "economy"})

    until_sent(world, simulator)

    assert [each.lines for each in provider_batches(world)] == [50]


def test_a_call_that_began_in_june_and_ends_in_july_brings_junes_budget_events(world):
    world.clock.sleep_until(datetime(2026, 6, 30, 23, 50, tzinfo=UTC).timestamp())
    priced_simulator(world).tell(background_seconds=20 * MINUTE, words=400)
    endpoint = {"name": "budget", "url": world.hook, "event_types": ["budget.warning", "budget.reached"]}
    world.api.post("/v1/webhook_endpoints", json=endpoint).raise_for_status()
    world.api.post("/v1/tenants/default", json={"monthly_budget_usd": 1})
    late = world.submit(payload={"model": "m", "input": "Hi"}, endpoint="/v1/responses", timeout_seconds=HOUR)
    world.run(11 * MINUTE, sweep_every=5 * MINUTE)

    # July's first call comes before June's bill, and its second after.
    for _ in range(2):
        world.finish(payload={"model": "m", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 5})
        world.sweep()
        world.settle()

    assert ways(world.get(late)) == [("background", "completed")]
    events = sorted((event["sequence"], event["type"], event["data"]["month"]) for event in world.events)
    assert events == [(1, "budget.warning", "2026-06"), (2, "budget.reached", "2026-06")]
    assert world.finish()["status"] == "completed"


def test_a_deleted_job_gives_back_its_reservation_although_nothing_ran_for_days(world):
    simulator = priced_simulator(world)
    simulator.tell(batch_seconds=HOUR)
    world.api.post("/v1/tenants/default", json={"monthly_budget_usd": 100})
    [job_id] = submit_all(world, 1)
    until_sent(world, simulator)
    world.api.delete(f"/v1/jobs/{job_id}")
    world.clock.advance(HOUR / 10)
    world.sweep()

    def reserved():
        return sum(int(item["held"]["N"]) for item in world.aws.items() if item["sk"] == {"S": "ledger"})

    assert reserved()
    world.lose_messages(layout.JOBS)
    world.clock.advance(8 * 24 * HOUR)
    world.sweep()

    assert reserved() == 0
