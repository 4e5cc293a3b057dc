"""What the unfinished jobs are doing or waiting for, and what the failed ones failed of."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from llmjobs.aws.indexes import IndexQuery
from llmjobs.aws.table import Table
from llmjobs.jobs.schemas import Status
from llmjobs.jobs.selection import cause_of
from llmjobs.jobs.state.model import UNFINISHED, Job
from llmjobs.outcome import UNAVAILABLE
from llmjobs.overview.activity import OTHER_CODES
from llmjobs.overview.schemas import BacklogCauses, CauseCount, FailureCount
from llmjobs.providers.registry import Providers

# From each end of the backlog, so that neither an old pause nor a new burst hides the other.
_JOBS_READ = 200


def backlog_causes(table: Table, providers: Providers, tenant: str | None) -> BacklogCauses:
    index = IndexQuery(table, Job, tenant, [UNFINISHED], oldest_first=True)
    jobs, has_more = index.page(None, _JOBS_READ)
    if has_more:
        newest, has_more = replace(index, first=f"{jobs[-1].id}0", oldest_first=False).page(None, _JOBS_READ)
        jobs += newest
    causes = [CauseCount(reason=reason, count=count) for reason, count in Counter(map(cause_of, jobs)).most_common()]
    failing = {target.key for job in filter(_is_held_by_failures, jobs) for target in job.targets(providers)}
    return BacklogCauses(data=causes, is_sample=has_more, failing_targets=sorted(failing))


def failure_causes(
    table: Table, tenant: str | None, counted: Mapping[str, int], since: float
) -> tuple[list[FailureCount], bool]:
    """The failures that were `counted`, each with how many of its jobs are still failed; and whether more may be."""
    if not counted:
        return [], False
    jobs, has_more = IndexQuery(table, Job, tenant, [Status.FAILED]).page(None, 2 * _JOBS_READ)
    recent = [job for job in jobs if (job.ended_at or 0) >= since and job.is_visible(table.clock.now())]
    codes = ((job.error and job.error.code) or OTHER_CODES for job in recent)
    still = Counter(OTHER_CODES if code not in counted and OTHER_CODES in counted else code for code in codes)
    # The rows are ahead of the sweeper's counts.
    counts = (Counter(counted) | still).most_common()
    failures = [FailureCount(code=code, count=count, still_failed=still[code]) for code, count in counts]
    return failures, has_more and recent[-1:] == jobs[-1:]


def _is_held_by_failures(job: Job) -> bool:
    """Also while it has its next try."""
    return job.waiting_for in (UNAVAILABLE, "retry_backoff") or bool(job.round.targets and not job.waiting_for)
