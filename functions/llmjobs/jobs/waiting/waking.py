"""Sending parked jobs back to the workers once their cause has ended, a growing number at a time."""

from collections.abc import Callable
from functools import partial

from llmjobs.aws.consumer import Ticket
from llmjobs.aws.indexes import parked_keys
from llmjobs.aws.layout import JOBS
from llmjobs.aws.queues import Message, Outgoing
from llmjobs.aws.records import Key
from llmjobs.aws.table import Table
from llmjobs.costs.budgets import MONTHLY_BUDGET, is_over_budget
from llmjobs.costs.ledger import FundHold, Ledger
from llmjobs.jobs.state import transitions
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.state.store import apply_to_all
from llmjobs.jobs.waiting import outages, spending
from llmjobs.jobs.waiting.causes import CAUSES, ROUTES, Cause, all_causes, drop_if_idle, routes_subject
from llmjobs.jobs.waiting.pools import POOLING, is_gathering
from llmjobs.jobs.waiting.spending import COST_CAP
from llmjobs.mover import Kind, feeder_lane
from llmjobs.outcome import KEY_REFUSED, UNAVAILABLE
from llmjobs.pacing.gates import is_paused
from llmjobs.pacing.standing import standing_of
from llmjobs.providers.keys import KEY_MISSING
from llmjobs.providers.registry import Providers
from llmjobs.service import Service
from llmjobs.telemetry import log, tolerated
from llmjobs.tenants.store import Tenant, find_tenant

KEY_CHECK = "key_check"
_EVERYTHING = "*"
# Waking starts small and doubles, since a raised budget may have room for only a few of the jobs.
_FIRST_WAKE = 20
_LARGEST_WAKE = 500
# A worker may park a job on settings that it read just before they changed, so a change is looked at several times.
_LOOKS_AFTER_A_CHANGE = 6


def key_subject(provider: str, tenant: str) -> str:
    """What a job that has no key waits for. Either the tenant or the operator may give one."""
    return f"{provider}@{tenant}"


def key_check(provider: str, owner: str | None) -> Cause:
    """No job is parked under it. While it lasts, each look has a worker check a refused key."""
    return Cause(reason=KEY_CHECK, subjects=[key_subject(provider, owner) if owner else provider], tenant=owner or "")


def _tenant(table: Table, name: str) -> Tenant:
    return find_tenant(table, name) or Tenant(id=name)


def _lacks_key(service: Service, subject: str) -> bool:
    """Whether it is missing or refused. `subject` is as `key_subject` gives it."""
    name, _, tenant = subject.partition("@")
    service.shared(Providers).catch_up()
    account = service.shared(Providers).find(tenant or None, name)
    if account is None or account.key.is_missing():
        return account is not None
    return bool((refusal := standing_of(service.table, account).refusal) and refusal.uses)


def _lacks_budget(service: Service, subject: str) -> bool:
    tenant = _tenant(service.table, subject.partition("@")[0])
    return subject == spending.budget_subject(tenant) and is_over_budget(service, tenant)


# For each reason to wait, the test of whether it still holds for a subject.
HOLDS: dict[str, Callable[[Service, str], bool]] = {
    "tenant_paused": lambda service, name: _tenant(service.table, name).paused,
    MONTHLY_BUDGET: _lacks_budget,
    # Only the jobs know their cap, so `_with_room` decides.
    COST_CAP: lambda service, parent: False,
    POOLING: is_gathering,
    "provider_paused": lambda service, name: (
        name in service.shared(Providers).names() and is_paused(service.table, name)
    ),
    KEY_MISSING: _lacks_key,
    KEY_REFUSED: _lacks_key,
    UNAVAILABLE: outages.is_unchanged,
}


def _holds(service: Service, reason: str, subject: str) -> bool:
    if not subject.startswith(ROUTES):
        return HOLDS[reason](service, subject)
    service.shared(Providers).catch_up()
    return subject == routes_subject(service.shared(Providers))


def pass_room_on(service: Service, tenant: Tenant, job: Job, hold: FundHold | None) -> None:
    """After an attempt, wake the jobs that waited for its reservation. The sweeper would take up to a minute."""
    tight = [each for each in hold.funds if service.shared(Ledger).is_tight(each, hold)] if hold else []
    with tolerated("wake jobs", job=job.id):
        keys = [
            Cause(reason=reason, subjects=[subject]).key
            for reason, subject in map(partial(spending.cause_of, tenant, job), tight)
        ]
        for cause in service.table.get_many(Cause, keys):
            if _wake_some(service, cause, _FIRST_WAKE) == _FIRST_WAKE:
                wake(service, *cause.subjects)


def wake(service: Service, subject: str = _EVERYTHING) -> None:
    """Have a worker look at the causes about a tenant or provider. If this send fails, the sweeper has it look."""
    with tolerated("send wake"):
        _send(service, subject, 0)


def _send(service: Service, subject: str, look: int) -> None:
    message = Message(kind=Cause.kind, key=Key(CAUSES, subject), seq=look)
    service.queue(JOBS).send(Outgoing(message, lane=CAUSES, delay=min(1, look)))


def _look(service: Service, return_by: float, message: Message, ticket: Ticket) -> None:
    """Needs no state of its own: each job is woken by a conditional write, so looking twice does no harm."""
    subject, look, woken = message.key.sort, message.seq, 0
    for cause in all_causes(service.table):
        about = [part for each in cause.subjects for part in (each, *each.split("@"))]
        if subject not in (_EVERYTHING, *about):
            continue
        if cause.reason == KEY_CHECK and not look:
            # Under a message of its own, since it waits for a provider.
            with tolerated("send key check"):
                check = Message(kind=KEY_CHECK, key=Key(CAUSES, cause.subjects[0]), seq=0)
                service.queue(JOBS).send(Outgoing(check, lane=feeder_lane(cause.tenant)))
        elif cause.reason in HOLDS:
            with tolerated("wake jobs", id=cause.id):
                woken += _wake_some(service, cause, min(_LARGEST_WAKE, _FIRST_WAKE * 2 ** min(10, look)))
    if woken or (subject != _EVERYTHING and look < _LOOKS_AFTER_A_CHANGE):
        _send(service, subject, look + 1)


def _wake_some(service: Service, cause: Cause, most: int) -> int:
    if all(_holds(service, cause.reason, subject) for subject in cause.subjects):
        return 0
    if not (jobs := service.table.get_many(Job, parked_keys(service.table, cause.id, most))):
        drop_if_idle(service.table, cause)
    if jobs := _with_room(service, cause, [job for job in jobs if job.parked_under == cause.id]):
        apply_to_all(service, jobs, partial(transitions.unpark, cause=cause.id, now=service.clock.now()))
        log("jobs.woken", reason=cause.reason, jobs=len(jobs))
    return len(jobs)


def _with_room(service: Service, cause: Cause, jobs: list[Job]) -> list[Job]:
    """Of jobs that wait for money, only those that will fit. The others would be written twice for nothing."""
    if jobs and cause.reason in (MONTHLY_BUDGET, COST_CAP):
        tenant = _tenant(service.table, jobs[0].tenant)
        for fund in spending.funds_of(service, tenant, jobs[0]):
            if spending.cause_of(tenant, jobs[0], fund) == (cause.reason, cause.subjects[0]):
                return jobs[: spending.how_many_to_wake(service, tenant, fund, jobs)]
    return jobs


KIND = Kind(Cause, move=_look)
