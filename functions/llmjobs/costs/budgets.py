"""A tenant's monthly budget: how much of it is gone, and the events that say so."""

from typing import ClassVar

from llmjobs import limits
from llmjobs.aws.records import Key, Record
from llmjobs.costs.ledger import Account
from llmjobs.service import Service
from llmjobs.stepper import Kind, send_steps
from llmjobs.tally import NANOS_PER_DOLLAR, to_nanos
from llmjobs.telemetry import log
from llmjobs.tenants.store import BudgetState, Tenant, find_tenant, remember_tenant, retention_seconds
from llmjobs.tenants.usage import month_of, usage_between
from llmjobs.webhooks.deliveries import Delivery, Event, plan_deliveries

MONTHLY_BUDGET = "monthly_budget"
_ACCOUNT_PREFIX = "budget#"
_EVENTS = {80: "budget.warning", 100: "budget.reached"}


class BudgetCheck(Record):
    """Written with the usage of a tenant that has a budget, so that a crash cannot lose what follows from it."""

    kind: ClassVar[str] = "budget_check"

    tenant: str
    shard: int = 0
    asked_at: float
    is_done: bool = False

    @property
    def key(self) -> Key:
        return Key(f"{self.kind}#{self.tenant}", str(self.shard))

    @property
    def next_duty(self) -> float | None:
        return None if self.is_done else self.asked_at

    @property
    def gone_at(self) -> float:
        return self.asked_at + limits.DAY


def budget_account(service: Service, tenant: Tenant) -> Account | None:
    if (state := _present_state(service, tenant)) is None:
        return None
    return Account(f"{_ACCOUNT_PREFIX}{tenant.id}#{state.month}", to_nanos(state.usd) - state.unbooked)


def is_budget_account(account_id: str) -> bool:
    return account_id.startswith(_ACCOUNT_PREFIX)


def is_over_budget(service: Service, tenant: Tenant) -> bool:
    """By the usage totals, which trail the calls by about a minute."""
    state = _present_state(service, tenant)
    return state is not None and state.percent >= 100


def reason_to_hold(service: Service, tenant: Tenant) -> str | None:
    """Why none of this tenant's calls may start now, if that is so."""
    if tenant.paused:
        return "tenant_paused"
    return MONTHLY_BUDGET if is_over_budget(service, tenant) else None


def event_source(tenant_name: str) -> str:
    """The partition of a tenant's budget events."""
    return f"budget_{tenant_name}"


def review_budget(service: Service, tenant: Tenant) -> Tenant:
    """Hold the month's totals against the budget, and announce each threshold that they have newly reached."""
    if tenant.monthly_budget_usd is None:
        return tenant
    now, month, spent = service.clock.now(), month_of(service.clock.now()), 0
    deliveries: list[Delivery] = []

    def reviewed(tenant: Tenant) -> Tenant:
        nonlocal spent
        if (usd := tenant.monthly_budget_usd) is None:
            return tenant
        # Read anew at each try, so that a review which lost a race cannot put older totals back.
        rows = list(usage_between(service, tenant.id, month, month))
        spent = sum(row.tally.nanos for row in rows)
        before = tenant.budget or BudgetState(month=month, usd=usd)
        percent = max((each for each in _EVENTS if spent * 100 >= to_nanos(usd) * each), default=0)
        reached = [each for each in _EVENTS if (before.percent if before.month == month else 0) < each <= percent]
        state = before.but(
            month=month,
            usd=usd,
            unbooked=spent - sum(row.booked for row in rows),
            percent=percent,
            events=before.events + len(reached),
            unalarmed=[*before.unalarmed, *reached][-len(_EVENTS) :],
        )
        return tenant if state == tenant.budget else tenant.but(budget=state)

    def companions(before: Tenant, after: Tenant) -> list[Record]:
        deliveries[:] = _deliveries(service, after, before.budget.events if before.budget else 0, spent)
        needs_alarm = after.budget and after.budget.unalarmed
        return [*deliveries, BudgetCheck(tenant=after.id, asked_at=now)] if needs_alarm else []

    before, after = service.table.change(tenant, reviewed, companions)
    if after is not before:
        send_steps(service, deliveries)
    return remember_tenant(service, after)


def _present_state(service: Service, tenant: Tenant) -> BudgetState | None:
    if tenant.monthly_budget_usd is None:
        return None
    state = tenant.budget
    if state is None or (state.month, state.usd) != (month_of(service.clock.now()), tenant.monthly_budget_usd):
        tenant = review_budget(service, tenant)
    return None if tenant.monthly_budget_usd is None else tenant.budget


def _deliveries(service: Service, tenant: Tenant, events_before: int, spent: int) -> list[Delivery]:
    state, now, deliveries = tenant.budget, service.clock.now(), []
    assert state
    for sequence in range(events_before + 1, state.events + 1):
        percent = state.unalarmed[sequence - state.events - 1]
        data = {
            "object": "budget",
            "tenant": tenant.id,
            "month": state.month,
            "percent": percent,
            "monthly_budget_usd": state.usd,
            "spent_usd": spent / NANOS_PER_DOLLAR,
        }
        keep_until = now + retention_seconds(service, tenant)
        event = Event(_EVENTS[percent], event_source(tenant.id), sequence, tenant.id, keep_until, data.copy)
        deliveries += plan_deliveries(service, event, None, since=now)
    return deliveries


def run_check(service: Service, check: BudgetCheck) -> None:
    if tenant := find_tenant(service, check.tenant):
        tenant = review_budget(service, tenant)
        if tenant.budget and tenant.budget.unalarmed:
            _alarm(service, tenant, tenant.budget)
    # If the row was written again meanwhile, it is due again.
    service.table.change(check, lambda row: row.but(is_done=True) if row.revision == check.revision else row)


def _alarm(service: Service, tenant: Tenant, state: BudgetState) -> None:
    for percent in state.unalarmed:
        subject = f"Tenant {tenant.id} has spent {percent}% of its budget"
        then = (
            "Its jobs wait until the budget is raised or the month ends." if percent >= 100 else "Its jobs still run."
        )
        service.notify_operator(subject, f"{subject} of ${state.usd:,.2f} for {state.month}. {then}")
        log(_EVENTS[percent], tenant=tenant.id)

    def alarmed(tenant: Tenant) -> Tenant:
        if tenant.budget is None or tenant.budget.events != state.events:
            return tenant
        return tenant.but(budget=tenant.budget.but(unalarmed=[]))

    service.table.change(tenant, alarmed)


KIND = Kind(BudgetCheck, tend=run_check)
