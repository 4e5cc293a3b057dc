"""Sharing what is left of a budget or a cap among the lines of a provider batch."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from llmjobs.aws.table import Table
from llmjobs.config import Target
from llmjobs.costs.bounds import bound_of
from llmjobs.costs.budgets import is_budget_fund
from llmjobs.costs.ledger import Fund, Ledger
from llmjobs.costs.prices import PROVIDER_BATCH
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.waiting import allowances
from llmjobs.jobs.waiting.allowances import Allowance, Precedent
from llmjobs.jobs.waiting.spending import cap_fund, funds_of
from llmjobs.providers.registry import Providers
from llmjobs.service import Service
from llmjobs.tenants.store import Tenant

# Of what is left of a budget, the part that provider batches may reserve.
_BATCH_SHARE = 0.8


class _Money(NamedTuple):
    """What a fund has for provider batches."""

    fund: Fund
    # `left` is not yet spent, and `room` is the part of it that is not reserved either.
    left: int
    room: int


class Allotment(NamedTuple):
    lines: list[tuple[Job, Allowance]]
    # The fund that has no room for the other jobs, and whether all of it is spent.
    short: Fund | None = None
    is_spent: bool = False


def allot(
    service: Service, tenant: Tenant, jobs: Sequence[Job], target: Target, *, pooled: int = 0, taken: int = 0
) -> Allotment:
    """Which of a pool's jobs, all under one cap or none, a provider batch has money for. It has `taken` some already.

    The money is shared with the `pooled` jobs, and with those that their parents have yet to make.
    """
    if not (money := _money_for_batches(service, tenant, jobs[0], target)):
        return Allotment([(job, Allowance(0)) for job in jobs])
    if spent := next((each for each in money if each.left <= 0), None):
        return Allotment([], spent.fund, is_spent=True)
    provider = service.shared(Providers).resolve(tenant.id, target.provider).settings
    expected = max(len(jobs), *(job.spec.siblings - taken for job in jobs if job.round.number == 1), 0)
    share = min(each.room // max(expected, pooled if is_budget_fund(each.fund.id) else 0) for each in money)
    whole = {job.id: Allowance(bound_of(job.size.prompt, provider, target.model, PROVIDER_BATCH).most) for job in jobs}
    precedents = _precedents(service.table, [job for job in jobs if whole[job.id].nanos > share], target)
    tightest, left = min(money, key=lambda each: each.room), min(each.left for each in money)
    overrun = max(service.shared(Ledger).least_reservation(each.fund.id) for each in money)
    # Jobs whose answers were cut go last, and share all that the others leave.
    cut = [job for job in jobs if allowances.was_cut(job, target)]
    queue = [job for job in jobs if not allowances.was_cut(job, target)] + cut
    # One call may pass a cap, which helps if it was cut or has no rival. A budget keeps room for live calls.
    last_may_pass = (cut or expected == 1) and not any(is_budget_fund(each.fund.id) for each in money)
    lines, room = list[tuple[Job, Allowance]](), tightest.room
    for index, job in enumerate(queue):
        behind, allowance = len(queue) - index, whole[job.id]
        if (precedent := precedents.get(allowances.likeness(job))) is not None:
            its_share = room // behind if behind <= len(cut) else share
            allowance = allowances.for_line(job, provider, target, precedent, share=its_share, left=left)
        fits = max(overrun, allowance.nanos) <= room
        is_alone = not lines and all(each.room == each.left for each in money)
        if (last_may_pass and behind == 1 and room > 0) or (is_alone and not fits):
            lines.append((job, whole[job.id]))
            break
        if not fits:
            break
        lines.append((job, allowance))
        room -= max(overrun, allowance.nanos)
    return Allotment(lines, tightest.fund if len(lines) < len(jobs) else None)


def _money_for_batches(service: Service, tenant: Tenant, job: Job, target: Target) -> list[_Money]:
    """Their reservations last for hours, so they leave part of a budget to live calls."""
    money = []
    for fund in funds_of(service, tenant, job, target):
        balance = service.shared(Ledger).balance(fund, fresh=True)
        left = math.ceil((fund.limit - balance.spent) * (_BATCH_SHARE if is_budget_fund(fund.id) else 1))
        money.append(_Money(fund, left, left - balance.held))
    return money


def _precedents(table: Table, jobs: Sequence[Job], target: Target) -> dict[object, Precedent]:
    alike = defaultdict[object, list[Job]](list)
    for job in jobs:
        alike[allowances.likeness(job)].append(job)
    return {likeness: allowances.precedent_for(table, some, target) for likeness, some in alike.items()}


def cap_balance(service: Service, job: Job) -> tuple[int, int]:
    """Of its parent's cap: what is neither spent nor reserved, and what is reserved."""
    fund = cap_fund(job.cap_owner, job.spec.cap or 0)
    balance = service.shared(Ledger).balance(fund, fresh=True)
    return fund.limit - balance.used, balance.held
