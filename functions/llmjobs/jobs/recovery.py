"""Picking up after a worker: finding the answers it stored, and ending what can no longer run."""

import random
from functools import partial

from llmjobs.jobs import bodies, transitions
from llmjobs.jobs.model import Job
from llmjobs.jobs.schemas import Status
from llmjobs.jobs.store import apply
from llmjobs.outcome import Outcome, Verdict
from llmjobs.service import Service


def record_outcome(service: Service, job: Job, attempt: int, outcome: Outcome) -> Job:
    def settle(job: Job) -> Job:
        settled = transitions.settle(
            job, attempt, outcome, job.targets(service.config), now=service.clock.now(), jitter=random.random()
        )
        in_bucket = (outcome.answer_bytes or 0) > bodies.ROW_BYTES
        return settled.but(has_objects=True) if in_bucket and settled is not job else settled

    return apply(service, job, settle)


def recover(service: Service, job: Job, *, death: Outcome = transitions.WORKER_DIED) -> Job:
    """For a job that no live worker holds. Afterwards it is queued, or has ended."""
    for attempt in job.attempts:
        verdict = attempt.outcome.verdict
        if job.status.is_final or verdict not in (*transitions.UNCERTAIN, Verdict.COMPLETED):
            continue
        answer = bodies.find_body(service, job.id, bodies.answer_name(attempt.number))
        content = bodies.content_of(service, answer)
        if answer and answer.outcome and content:
            if answer.keep_until < job.keep_until:
                bodies.store_answer(service, job, attempt.number, answer.outcome, content)  # It is from an earlier run.
            job = record_outcome(service, job, attempt.number, answer.outcome)
        elif verdict is Verdict.RUNNING:
            job = record_outcome(service, job, attempt.number, death)
    return apply(service, job, partial(transitions.expire, now=service.clock.now()))


def is_held(job: Job, now: float) -> bool:
    return job.status is Status.IN_PROGRESS and job.lease_until > now
