"""The ledger under several workers, each with its own, often outdated, idea of the balance."""

import random
from functools import partial

import pytest
from botocore.exceptions import ClientError

from llmjobs.aws.increments import NoRoom
from llmjobs.config import Target
from llmjobs.costs.ledger import Fund, FundHold, Ledger, Movement
from llmjobs.jobs.state import transitions
from llmjobs.jobs.state.store import commit_together
from llmjobs.jobs.waiting import spending
from llmjobs.jobs.waiting.allowances import Allowance
from llmjobs.tenants.store import Tenant, find_tenant
from tests.support.clock import Turns

LIMIT, RESERVED = 1000, 10


@pytest.mark.parametrize("seed", range(2))
def test_no_mix_of_loans_recalls_and_settlements_passes_the_limit_or_strands_any_of_it(world, seed):
    random.seed(seed)
    table, fund = world.service().table, Fund("budget#test", LIMIT)
    workers, running, spent, row = [Ledger(world.service()) for _ in range(3)], [], 0, Tenant(id="guard")

    def write(ledger, movements):
        increments = ledger.increments(movements)
        [written] = table.commit_all([row], increments=increments)
        ledger.note(increments)
        return written

    has_lent = False
    for _ in range(1000):
        ledger = random.choice(workers)
        if running and random.random() < 0.4:
            ending = [(hold, random.choice([0, RESERVED, RESERVED])) for hold in running.pop(0)]
            row = write(ledger, [Movement(hold, cost - RESERVED, -RESERVED, opens=False) for hold, cost in ending])
            spent += sum(cost for _, cost in ending)
        elif holds := ledger.plan([fund], [RESERVED] * random.choice([1, 1, 1, 12])):
            try:
                row = write(ledger, [Movement(hold, RESERVED, RESERVED, opens=True) for hold in holds])
            except NoRoom:
                ledger.balance(fund, fresh=True)
            else:
                running.append(holds)
                has_lent |= holds[0].rows[fund.id] != 0
        assert spent + RESERVED * sum(map(len, running)) <= LIMIT
        if spent == LIMIT:
            break

    balance = workers[0].balance(fund, fresh=True)
    assert (has_lent, spent, balance.spent, balance.held) == (True, LIMIT, LIMIT, 0)


def test_many_jobs_are_reserved_in_one_write_and_a_plan_that_lost_a_race_writes_nothing(world):
    world.configure({"models": {"m": {"prices": {"input": 0, "output": 1000}}}})
    world.api.post("/v1/tenants/default", json={"monthly_budget_usd": 0.045})
    payload = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 20}
    jobs = [world.row(world.submit(payload=payload)) for _ in range(8)]
    service, target = world.service(), Target(provider="main", model="m")
    claim = partial(transitions.claim, seq=0, owner="worker", target=target, start_at=world.clock.now())

    def plan(some):
        calls = [(job, Allowance(10**7)) for job in some]
        reservations = spending.reserve(service, find_tenant(service.table, "default"), calls, target, "provider_batch")
        return [(job, claim(job, reservation=each)) for job, each in zip(some, reservations, strict=False)]

    winner, loser = plan(jobs[:6]), plan(jobs[6:])
    world.aws.calls.clear()
    commit_together(service, winner)

    assert (len(winner), [call.operation for call in world.aws.calls]) == (5, ["TransactWriteItems"])
    with pytest.raises(NoRoom):
        commit_together(service, loser)
    assert (world.row(jobs[6].id).attempts, plan(jobs[5:])) == ([], [])


def test_a_plan_for_many_calls_can_be_written_while_every_side_row_has_a_loan(world):
    table, fund, ledger = world.service().table, Fund("budget#test", 100_000), Ledger(world.service())
    row = Tenant(id="guard")

    def reserve(holds):
        increments = ledger.increments(Movement(hold, hold.nanos, hold.nanos, opens=True) for hold in holds)
        [written] = table.commit_all([row], increments=increments)
        ledger.note(increments)
        return written

    for side in range(1, 33):
        row = reserve([FundHold(nanos=1, rows={fund.id: side}, funds=(fund,))])

    for _ in range(2):
        row = reserve(ledger.plan([fund], [2000] * 50))

    assert 100_000 <= ledger.balance(fund, fresh=True).used < 102_000


def test_a_budget_that_is_lowered_below_its_loans_can_still_be_used(world):
    table, ledger = world.service().table, Ledger(world.service())

    for number, limit in enumerate((100_000, 100)):
        fund = Fund("budget#test", limit)
        ledger.balance(fund)
        [hold] = ledger.plan([fund], [RESERVED])
        increments = ledger.increments([Movement(hold, RESERVED, RESERVED, opens=True)])
        table.commit_all([Tenant(id=f"guard{number}")], increments=increments)

    assert ledger.balance(fund, fresh=True).used_by_row == [2 * RESERVED] + [0] * 32


@pytest.mark.parametrize("room", [40, 100, 250, 100_000])
def test_a_burst_of_claims_under_a_new_cap_takes_under_two_tries_for_each(world, monkeypatch, room):
    """300 claims in half a second, on six workers. A transaction locks its rows for 10 ms, which is a model."""
    random.seed(0)
    table, fund = world.service().table, Fund("cap#test", room * RESERVED)
    workers, turns = [Ledger(world.service()) for _ in range(6)], Turns(world.clock, monkeypatch)
    tries, locked, claimed = [], set(), []
    transact = table.client.transact_write_items

    def locking(TransactItems):
        rows = [str(each["Update"]["Key"]) if "Update" in each else None for each in TransactItems]
        tries.append(rows)
        if locked.intersection(rows):
            reasons = [{"Code": "TransactionConflict" if row in locked else "None"} for row in rows]
            raise ClientError({"Error": {}, "CancellationReasons": reasons}, "TransactWriteItems")
        locked.update(filter(None, rows))
        world.clock.sleep(0.01)
        locked.difference_update(rows)
        return transact(TransactItems=TransactItems)

    def claim(number):
        ledger = workers[number % len(workers)]
        world.clock.sleep(number / 600)
        while holds := ledger.plan([fund], [RESERVED]):
            increments = ledger.increments([Movement(holds[0], RESERVED, RESERVED, opens=True)])
            try:
                table.commit_all([Tenant(id=f"guard{number}")], increments=increments)
            except NoRoom:
                ledger.catch_up(fund, 0)
            else:
                ledger.note(increments)
                claimed.append(number)
                break

    monkeypatch.setattr(table.client, "transact_write_items", locking)
    turns.run([partial(claim, number) for number in range(300)])

    assert (len(claimed), workers[0].balance(fund, fresh=True).held) == (min(300, room), min(300, room) * RESERVED)
    assert len(tries) < 2 * 300
