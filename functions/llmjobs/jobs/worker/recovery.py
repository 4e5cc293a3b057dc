"""Picking up after a worker: finding the answers it stored, and ending what can no longer run."""

from collections.abc import Callable
from functools import partial

from llmjobs import limits
from llmjobs.jobs.state import transitions
from llmjobs.jobs.state.bodies import Bodies
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.state.store import JobStore, apply
from llmjobs.jobs.state.ways import via_of
from llmjobs.jobs.worker.background import find_call, hand_over
from llmjobs.outcome import UNCERTAIN, Outcome, Verdict
from llmjobs.service import Service
from llmjobs.setbacks import INTERNAL_ERROR

# How long past its expiry a job waits for a worker to judge the answer that it has paid for.
_CHECKING_GRACE = limits.HOUR


def recover(
    service: Service,
    job: Job,
    *,
    check: Callable[[Job, int, Outcome], Outcome] | None = None,
    death: Outcome = transitions.WORKER_DIED,
) -> Job:
    """For a job that no live worker holds. Afterwards it is queued, is with its provider, or has ended.

    Only workers pass `check`, since a tenant's schema can make it slow. Others leave an unjudged answer to them.
    """
    if job.setback and job.setback.error:
        death = death.but(code=INTERNAL_ERROR, message=f"The service failed during the call, with {job.setback.error}.")
    for attempt in job.attempts:
        verdict, now = attempt.outcome.verdict, service.clock.now()
        if job.status.is_final or verdict not in (*UNCERTAIN, Verdict.COMPLETED):
            continue
        if (answer := service.shared(Bodies).recover_answer(job, attempt.number)) is None:
            if verdict is not Verdict.RUNNING or (attempt.remote and job.is_followed(now)):
                continue
            if (
                not attempt.remote
                and via_of(attempt.way) == "background"
                and (call := find_call(service.table, job, attempt.number))
            ):
                return hand_over(service, job, call)
            job = service.shared(JobStore).record_outcome(job, attempt.number, death)
        elif verdict is Verdict.COMPLETED or not answer.unchecked:
            job = service.shared(JobStore).record_outcome(job, attempt.number, answer.outcome)
        elif check:
            job = service.shared(JobStore).record_outcome(
                job, attempt.number, check(job, attempt.number, answer.outcome)
            )
        elif now < job.expires_at + _CHECKING_GRACE:
            return apply(service, job, partial(transitions.leave_for_checking, owner=job.owner, now=now))
        else:
            job = service.shared(JobStore).record_outcome(job, attempt.number, death.but(tally=answer.outcome.tally))
    return apply(service, job, partial(transitions.expire, now=service.clock.now()))
