"""What the unfinished jobs are doing, or waiting for."""

from collections import Counter
from dataclasses import replace

from llmjobs.aws.indexes import IndexQuery
from llmjobs.aws.table import Table
from llmjobs.jobs.selection import cause_of
from llmjobs.jobs.state.model import UNFINISHED, Job
from llmjobs.overview.schemas import BacklogCauses, CauseCount

# From each end of the backlog, so that neither an old pause nor a new burst hides the other.
_JOBS_READ = 200


def backlog_causes(table: Table, tenant: str | None) -> BacklogCauses:
    index = IndexQuery(table, Job, tenant, [UNFINISHED], oldest_first=True)
    jobs, has_more = index.page(None, _JOBS_READ)
    if has_more:
        newest, has_more = replace(index, first=f"{jobs[-1].id}0", oldest_first=False).page(None, _JOBS_READ)
        jobs += newest
    causes = [CauseCount(reason=reason, count=count) for reason, count in Counter(map(cause_of, jobs)).most_common()]
    return BacklogCauses(data=causes, is_sample=has_more)
