"""The audit's check that usage by tag is that of the jobs, and never more than the totals."""

from collections import defaultdict

from llmjobs.runs.ending import SAVINGS_SHARD
from llmjobs.tags.usage import TagUsage
from llmjobs.tally import Tally
from llmjobs.tenants.store import Tenant
from llmjobs.tenants.usage import DailyUsage


def tags_add_up(evidence, jobs):
    """No story passes the limits on names and values."""
    totals = {(row.tenant, row.key.sort): row for row in evidence.rows(DailyUsage)}
    erased = {tenant.id for tenant in evidence.rows(Tenant) if tenant.erased_at}
    of_jobs, counted = defaultdict(Tally), defaultdict(Tally)
    for row in evidence.rows(TagUsage):
        total = totals.get((row.tenant, row.place))
        if row.tenant in erased:
            yield f"{row.tenant} was erased and still has usage by the tag {row.name}"
        elif total is None or _exceeds(Tally.total(row.values.values()), total.tally):
            yield f"the usage by the tag {row.name} at {row.place} is more than its total"
        elif total.shard != SAVINGS_SHARD:
            for value, tally in row.values.items():
                counted[row.tenant, row.name, value] += tally
    for job in jobs.values():
        for name, value in job.spec.tags.items():
            of_jobs[job.tenant, name, value] += job.usage
    # A tombstone no longer says which tags its usage had.
    with_tombstones = {job.tenant for job in jobs.values() if job.deleted_at}
    for tag in {*of_jobs, *counted}:
        if _exceeds(of_jobs[tag], counted[tag]) if tag[0] in with_tombstones else of_jobs[tag] != counted[tag]:
            yield f"the usage by the tag {tag} is {counted[tag]}, and its jobs add up to {of_jobs[tag]}"


def _exceeds(part, whole):
    return any(number < 0 for number in (whole - part).numbers())
