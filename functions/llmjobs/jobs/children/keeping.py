"""Keeping a parent's jobs for longer.

Their retention is set when they are made, from the parent's deadline. A parent that ends after that, as a late retry
does, would outlive the answers that it shows. So before it ends it renews its jobs, some at each move.
"""

import math
from collections.abc import Iterable

from llmjobs import limits
from llmjobs.aws.records import Key
from llmjobs.aws.table import Table
from llmjobs.jobs.children.parents import Parent
from llmjobs.jobs.reuse.holds import Holds
from llmjobs.jobs.state import bodies
from llmjobs.jobs.state.model import Job
from llmjobs.portions import in_portions

# Each takes three of a transaction's 100 rows.
_JOBS_PER_TRANSACTION = 30
_RENEWING_SECONDS = limits.HOUR


def renewal_for(parent: Parent, ends_at: float) -> float | None:
    """Until when its jobs must be kept if it ends then, unless they are already."""
    # The bucket's lifecycle may then remove its first objects, however often it is retried.
    latest = parent.created_at + limits.BODY_DAYS * limits.DAY
    until = min(ends_at + parent.retention_seconds + _RENEWING_SECONDS, latest)
    return until if until - _RENEWING_SECONDS > parent.jobs_kept_until else None


def renew(table: Table, holds: Holds, jobs: Iterable[Job], until: float) -> None:
    for some in in_portions(jobs, _JOBS_PER_TRANSACTION):
        _renew(table, holds, some, until)


def _renew(table: Table, holds: Holds, jobs: list[Job], until: float) -> None:
    """With their requests and last answers. The jobs' rows guard the write, so nothing that is erased comes back."""
    renewed = [
        job.but(spec=job.spec.but(retention_seconds=math.ceil(until - job.ended_at)))
        for job in jobs
        if job.ended_at and job.is_visible(table.clock.now()) and job.keep_until < until
    ]
    keys = [bodies.request_key(job.id) for job in renewed]
    for job in renewed:
        holds.keep_for_job(job, job.attempt(job.answer))
        answered = [attempt.number for attempt in job.attempts if attempt.outcome.answer_bytes]
        # An answer that was reused belongs to no attempt.
        keys += [Key(job.id, bodies.answer_name(job.answer or answered[-1]))] if job.answer or answered else []
    table.commit_all(renewed, overwrite=[row.but(keep_until=until) for row in table.get_many(bodies.Body, keys)])
