"""Moving usage from jobs into the totals. One transaction does both sides, so nothing is counted twice."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from typing import Any

from llmjobs import limits
from llmjobs.aws.records import Key, Record
from llmjobs.aws.table import ROWS_PER_TRANSACTION, Stale
from llmjobs.costs.budgets import BudgetCheck, run_check
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.state.store import JOBS_PER_TRANSACTION
from llmjobs.overview.activity import Activity, uncounted_activity
from llmjobs.service import Service
from llmjobs.tags.usage import Tagged, rows_with_tags
from llmjobs.tally import Tally
from llmjobs.telemetry import tolerated
from llmjobs.tenants.store import Tenant, tenant_key
from llmjobs.tenants.usage import Charge, DailyUsage

# A row of usage by tag can reach 80 KB, and a transaction holds 4 MB with its jobs.
_TAG_ROWS = 24


def count_usage(service: Service, jobs: Sequence[Job], shard: int) -> None:
    """Jobs with tags go apart, so that the others need no more transactions than they would alone."""
    jobs = [job for job in jobs if job.needs_counting]
    _count_in_portions(service, [job for job in jobs if not job.spec.tags], shard)
    tagged = sorted((job for job in jobs if job.spec.tags), key=lambda job: (job.tenant, job.spec.models))
    _count_in_portions(service, tagged, shard)


def _count_in_portions(service: Service, left: list[Job], shard: int) -> None:
    while left:
        some, left = left[:JOBS_PER_TRANSACTION], left[JOBS_PER_TRANSACTION:]
        additions = _additions(some, shard)
        while len(some) > 1 and not _fits(some, additions):
            some, left = some[: len(some) // 2], some[len(some) // 2 :] + left
            additions = _additions(some, shard)
        try:
            _count(service, some, additions, shard)
        except Stale as stale:
            # A job that moved on is counted next time. If a total moved, another sweeper is at work.
            if len(others := [job for job in some if job.key != stale.key]) < len(some):
                left += others


def _charges_of(job: Job) -> list[Charge]:
    """Those that fit into one transaction with their tags. The next sweep takes the rest."""
    return job.uncounted[: _TAG_ROWS // limits.TAGS] if job.spec.tags else job.uncounted


def _fits(jobs: Sequence[Job], additions: Sequence[Record]) -> bool:
    """With a check of each tenant's budget."""
    by_tag = {
        (job.tenant, charge.day, charge.provider, charge.model, name)
        for job in jobs
        for charge in _charges_of(job)
        for name in job.spec.tags
    }
    rows = len(jobs) + len({each.key for each in additions}) + len({job.tenant for job in jobs}) + len(by_tag)
    return rows <= ROWS_PER_TRANSACTION and len(by_tag) <= _TAG_ROWS


def _additions(jobs: Sequence[Job], shard: int) -> list[DailyUsage | Activity]:
    charges = defaultdict[tuple[str, str, str | None, str], list[Charge]](list)
    for job in jobs:
        for charge in _charges_of(job):
            charges[job.tenant, charge.day, charge.provider, charge.model].append(charge)
    usage = [
        DailyUsage(
            tenant=tenant,
            day=day,
            provider=provider,
            model=model,
            shard=shard,
            tally=Tally.total(part.tally for part in parts),
            booked=sum(part.tally.nanos for part in parts if part.booked),
        )
        for (tenant, day, provider, model), parts in charges.items()
    ]
    return [*usage, *uncounted_activity((job.but(uncounted=_charges_of(job)) for job in jobs), shard)]


def _tagged(jobs: Sequence[Job], totals: Iterable[Record], erased: Container[str]) -> list[Tagged]:
    """An erased tenant's last usage is counted without its tags."""
    total_of = {(row.tenant, row.day, row.provider, row.model): row for row in totals if isinstance(row, DailyUsage)}
    return [
        Tagged(total_of[job.tenant, charge.day, charge.provider, charge.model], job.spec.tags, charge.tally)
        for job in jobs
        if job.spec.tags and job.tenant not in erased
        for charge in _charges_of(job)
    ]


def _count(service: Service, jobs: list[Job], additions: list[DailyUsage | Activity], shard: int) -> None:
    spenders = {each.tenant for each in additions if isinstance(each, DailyUsage) and each.tally.nanos}
    tenant_keys = {tenant_key(job.tenant) for job in jobs}
    stored = service.table.get_items([*(each.key for each in additions), *tenant_keys])
    tenants = {row.id: row for key in tenant_keys if (row := service.table.load(Tenant, stored.get(key)))}
    # Few tenants have the name of an earlier one, so only their totals take a second read.
    if later := {name: tenant.generation for name, tenant in tenants.items() if tenant.generation}:
        additions = [
            each.but(generation=later.get(each.tenant, 0)) if isinstance(each, DailyUsage) else each
            for each in additions
        ]
        stored = service.table.get_items(each.key for each in additions)
    totals: dict[Key, Record] = {}
    for each in additions:
        total: Any = totals.get(each.key) or service.table.load(type(each), stored.get(each.key))
        totals[each.key] = total + each if total else each
    if tagged := _tagged(jobs, totals.values(), {name for name, tenant in tenants.items() if tenant.erasure_id}):
        totals |= rows_with_tags(service.table, tagged)
    counted = [
        job.but(
            uncounted=job.uncounted[len(_charges_of(job)) :],
            uncounted_endings=[],
            due_at=None if job.status.is_final else job.due_at,
        )
        for job in jobs
    ]
    checks = [
        BudgetCheck(tenant=name, shard=shard, asked_at=service.clock.now())
        for name in spenders
        if (tenant := tenants.get(name)) and tenant.monthly_budget_usd is not None
    ]
    service.table.commit(*counted, *totals.values(), overwrite=checks)
    for check in checks:
        # If this fails, the row is due at the next sweep.
        with tolerated("check budget", tenant=check.tenant):
            if written := service.table.get(BudgetCheck, check.key):
                run_check(service, written)
