"""Moving usage from jobs into the totals. One transaction does both sides, so nothing is counted twice."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from llmjobs.aws.records import Key, Record
from llmjobs.aws.table import Stale
from llmjobs.jobs.model import Job
from llmjobs.overview.activity import Activity, uncounted_activity
from llmjobs.service import Service
from llmjobs.tally import Tally
from llmjobs.tenants.usage import DailyUsage

_JOBS_PER_TRANSACTION = 50
_ROWS_PER_TRANSACTION = 100


def count_usage(service: Service, jobs: Sequence[Job], shard: int) -> None:
    left = [job for job in jobs if job.needs_counting]
    while left:
        some, left = left[:_JOBS_PER_TRANSACTION], left[_JOBS_PER_TRANSACTION:]
        additions = _additions(some, shard)
        while len(some) > 1 and len(some) + len({each.key for each in additions}) > _ROWS_PER_TRANSACTION:
            some, left = some[: len(some) // 2], some[len(some) // 2 :] + left
            additions = _additions(some, shard)
        try:
            _count(service, some, additions)
        except Stale as stale:
            # A job that moved on is counted next time. If a total moved, another sweeper is at work.
            if len(others := [job for job in some if job.key != stale.key]) < len(some):
                left += others


def _additions(jobs: Sequence[Job], shard: int) -> list[DailyUsage | Activity]:
    tallies = defaultdict[tuple[str, str, str], list[Tally]](list)
    for job in jobs:
        for charge in job.uncounted:
            tallies[job.tenant, charge.day, charge.model].append(charge.tally)
    charges = [
        DailyUsage(tenant=tenant, day=day, model=model, shard=shard, tally=Tally.total(parts))
        for (tenant, day, model), parts in tallies.items()
    ]
    return [*charges, *uncounted_activity(jobs, shard)]


def _count(service: Service, jobs: list[Job], additions: list[DailyUsage | Activity]) -> None:
    stored = service.table.get_items(each.key for each in additions)
    totals: dict[Key, Record] = {}
    for each in additions:
        total: Any = totals.get(each.key) or service.table.load(type(each), stored.get(each.key))
        totals[each.key] = total + each if total else each
    # A job that is on its way will soon be written again, so its place in the `due` index is left as it is.
    counted = [
        job.but(uncounted=[], uncounted_endings=[], due_at=None if job.ended_at or job.parked_under else job.due_at)
        for job in jobs
    ]
    service.table.commit(*counted, *totals.values())
