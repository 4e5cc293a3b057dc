"""A tenant's monthly budget: how much of it is gone, and the events that say so."""

from typing import Any, ClassVar

from llmjobs import limits
from llmjobs.aws.records import Key, Record
from llmjobs.costs.ledger import Fund
from llmjobs.mover import Kind, send_moves
from llmjobs.service import Service
from llmjobs.setbacks import PATIENCE
from llmjobs.tally import NANOS_PER_DOLLAR, to_nanos
from llmjobs.telemetry import log
from llmjobs.tenants.store import BudgetState, Tenant, billed_name, find_tenant, remember_tenant, retention_seconds
from llmjobs.tenants.usage import month_of, usage_between
from llmjobs.webhooks.deliveries import Delivery, Event, plan_deliveries
from llmjobs.webhooks.schemas import BudgetEvent

MONTHLY_BUDGET = "monthly_budget"
_FUND_PREFIX = "budget#"
_EVENTS = {80: "budget.warning", 100: "budget.reached"}
# Time for whoever wrote an alarm to send it, before another of the sweeper's threads would send it too.
_ALARM_GRACE = 30
# By then every call that a provider had at the end of a month has been billed.
_LATE_BILL_SECONDS = 7 * limits.DAY


class _Duty(Record):
    """Something for the sweeper to do once, written with its cause so that a crash cannot lose it."""

    tenant: str
    asked_at: float
    is_done: bool = False
    # Why it was given up, if it was.
    fault: str | None = None

    @property
    def overdue_at(self) -> float | None:
        return None if self.is_done else self.asked_at

    @property
    def gone_at(self) -> float:
        return self.asked_at + limits.DAY

    def gives_up_at(self, failing_since: float) -> float:
        return failing_since + PATIENCE


class BudgetCheck(_Duty):
    """Usage has been counted for a tenant that has a budget."""

    kind: ClassVar[str] = "budget_check"

    shard: int

    @property
    def key(self) -> Key:
        return Key(f"{BudgetCheck.kind}#{self.tenant}", str(self.shard))


class BudgetAlarm(_Duty):
    """A message for the operator's alarm topic."""

    kind: ClassVar[str] = "budget_alarm"

    state: BudgetState

    @property
    def key(self) -> Key:
        return Key(f"{BudgetCheck.kind}#{self.tenant}", f"alarm#{self.state.events}")


def budget_fund(service: Service, tenant: Tenant) -> Fund | None:
    if (state := _present_state(service, tenant)) is None:
        return None
    name = billed_name(tenant.id, tenant.generation)
    return Fund(f"{_FUND_PREFIX}{name}#{state.month}", to_nanos(state.usd) - state.unbooked)


def is_budget_fund(fund_id: str) -> bool:
    return fund_id.startswith(_FUND_PREFIX)


def is_over_budget(service: Service, tenant: Tenant) -> bool:
    """By the usage totals, which trail the calls by about a minute."""
    state = _present_state(service, tenant)
    return state is not None and state.percent >= 100


def reason_to_hold(service: Service, tenant: Tenant, *, own_key: bool) -> str | None:
    """Why none of this tenant's calls may start now, if that is so. No budget holds those that its own key may pay."""
    if tenant.paused:
        return "tenant_paused"
    return MONTHLY_BUDGET if not own_key and is_over_budget(service, tenant) else None


def event_source(tenant_name: str) -> str:
    """The partition of a tenant's budget events."""
    return f"budget_{tenant_name}"


def review_budget(service: Service, tenant: Tenant, *, alarm_now: bool = False) -> Tenant:
    """Hold the month's totals against the budget, and announce each threshold that they have newly reached.

    Only the sweeper can reach the alarm topic, so others leave that part to it.
    """
    now, news = service.clock.now(), list[Record]()
    month, late_month = month_of(now), month_of(now - _LATE_BILL_SECONDS)

    def looked_at(tenant: Tenant, state: BudgetState) -> BudgetState:
        # Read anew at each try, so that a review which lost a race cannot put older totals back.
        rows = list(usage_between(service.table, tenant.id, tenant.generation, state.month, state.month))
        spent = sum(row.tally.operator_nanos for row in rows)
        percent = max((each for each in _EVENTS if spent * 100 >= to_nanos(state.usd) * each), default=0)
        for threshold in [each for each in _EVENTS if state.percent < each <= percent]:
            state = state.but(percent=threshold, events=state.events + 1)
            news.extend(_announcements(service, tenant, state, spent))
        return state.but(unbooked=spent - sum(row.booked for row in rows), percent=percent)

    def reviewed(tenant: Tenant) -> Tenant:
        news.clear()
        if (usd := tenant.monthly_budget_usd) is None:
            return tenant
        state = tenant.budget or BudgetState(month=month, usd=usd)
        last = state.last_month if state.month == month else state.but(last_month=None)
        if state.month != month:
            state = BudgetState(month=month, usd=usd, events=state.events)
        last = looked_at(tenant, last.but(events=state.events)) if last and last.month == late_month else None
        state = looked_at(tenant, state.but(usd=usd, events=(last or state).events, last_month=None))
        state = state.but(last_month=last)
        return tenant if state == tenant.budget else tenant.but(budget=state)

    before, after = service.table.change(tenant, reviewed, lambda before, after: news)
    if after is not before:
        send_moves(service, [each for each in news if isinstance(each, Delivery)])
        for alarm in news:
            if alarm_now and isinstance(alarm, BudgetAlarm):
                _sound(service, alarm)
    return remember_tenant(service, after)


def _present_state(service: Service, tenant: Tenant) -> BudgetState | None:
    if tenant.monthly_budget_usd is None:
        return None
    state = tenant.budget
    if state is None or (state.month, state.usd) != (month_of(service.clock.now()), tenant.monthly_budget_usd):
        tenant = review_budget(service, tenant)
    return None if tenant.monthly_budget_usd is None else tenant.budget


def _announcements(service: Service, tenant: Tenant, state: BudgetState, spent: int) -> list[Record]:
    now = service.clock.now()
    data = BudgetEvent(
        tenant=tenant.id,
        month=state.month,
        percent=state.percent,
        monthly_budget_usd=state.usd,
        spent_usd=spent / NANOS_PER_DOLLAR,
    )
    keep_until = now + retention_seconds(service.config, tenant)
    event = Event(_EVENTS[state.percent], event_source(tenant.id), state.events, tenant.id, keep_until, data.model_dump)
    alarm = BudgetAlarm(tenant=tenant.id, state=state, asked_at=now + _ALARM_GRACE)
    return [*plan_deliveries(service, event, None, since=now), alarm]


def run_check(service: Service, check: BudgetCheck) -> None:
    if tenant := find_tenant(service.table, check.tenant):
        review_budget(service, tenant, alarm_now=True)
    # If the row was written again meanwhile, it is due again.
    service.table.change(check, lambda row: row.but(is_done=True) if row.revision == check.revision else row)


def _sound(service: Service, alarm: BudgetAlarm) -> None:
    state = alarm.state
    subject = f"Tenant {alarm.tenant} has spent {state.percent}% of its budget"
    then = "Its jobs wait until the budget is raised or the month ends." if state.percent >= 100 else "Its jobs go on."
    if state.month != month_of(alarm.asked_at):
        then = "That month is over."
    service.notify_operator(subject, f"{subject} of ${state.usd:,.2f} for {state.month}. {then}")
    log(_EVENTS[state.percent], tenant=alarm.tenant)
    service.table.put(alarm.but(is_done=True))


def _give_up(service: Service, duty: _Duty, cause: str) -> None:
    """The ledger holds the budget all the same, and the next usage that is counted asks for another check."""
    service.table.commit(duty.but(is_done=True, fault=cause))


KINDS: list[Kind[Any]] = [
    Kind(BudgetCheck, tend=run_check, give_up=_give_up),
    Kind(BudgetAlarm, tend=_sound, give_up=_give_up),
]
