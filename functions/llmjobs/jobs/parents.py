"""What batches and workflows have in common: a row that makes jobs, a few at a time."""

import math
from dataclasses import replace
from typing import ClassVar

from llmjobs.aws.queues import Outgoing
from llmjobs.errors import RequestError
from llmjobs.jobs import transitions
from llmjobs.jobs.model import Job, Size, Spec
from llmjobs.protocols import Endpoint
from llmjobs.shapes import Priority
from llmjobs.stepper import Scheduled

# Each takes two of a transaction's 100 rows.
JOBS_PER_TRANSACTION = 45


class Parent(Scheduled):
    leads_others: ClassVar[bool] = True
    # The state that it is listed under while it shares the window.
    feeding_state: ClassVar[str]

    id: str
    created_at: float
    priority: Priority = "normal"
    # How many of its jobs may hold a worker's slot, and if none does, what they wait for.
    busy: int = 0
    waiting_for: str | None = None

    def outgoing(self, now: float) -> Outgoing:
        """SQS delays by whole seconds, and the step sleeps the rest."""
        return replace(super().outgoing(now), delay=math.floor(self.next_at - now))


def blank_job(job_id: str, tenant: str, endpoint: Endpoint, model: str, now: float) -> Job:
    """Stands for a request that could not be made a job, so that its error has a place."""
    size = Size(request_bytes=0, tokens=0, least_tokens=0)
    return Job(id=job_id, tenant=tenant, created_at=now, spec=Spec(endpoint=endpoint, models=[model]), size=size)


def refused(job: Job, error: RequestError) -> Job:
    return transitions.fail(job, seq=job.seq, code=error.code, message=error.message, now=job.run_started_at)


def after_earlier_run(before: Job | None, job: Job) -> Job:
    """One that has run before keeps its attempts and usage."""
    if before is None:
        return job
    again = transitions.retry(before, run=before.run.number, now=job.created_at)
    has_objects = job.has_objects or again.has_objects
    return again.but(spec=job.spec, size=job.size, notes=job.notes, has_objects=has_objects)
