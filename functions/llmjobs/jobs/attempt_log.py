"""A job's list of attempts, and the usage that follows from it. Pure, like the transitions that use it."""

from llmjobs.config import Target
from llmjobs.jobs.model import Attempt, Job
from llmjobs.outcome import Outcome, Verdict
from llmjobs.tally import Tally
from llmjobs.tenants.usage import Charge, day_of

_ATTEMPTS_KEPT = 50
# An attempt in these states may yet turn out to have an answer.
UNCERTAIN = (Verdict.RUNNING, Verdict.LOST, Verdict.CANCELLED)


def open_attempt(job: Job, target: Target, start_at: float) -> Job:
    attempt = Attempt(number=job.attempts_made + 1, provider=target.provider, model=target.model, started_at=start_at)
    return job.but(
        run=job.run.but(started_at=job.run.started_at or start_at),
        attempts=[*job.attempts[1 - _ATTEMPTS_KEPT :], attempt],
        attempts_made=attempt.number,
    )


def close_attempt(job: Job, attempt: Attempt, outcome: Outcome, now: float) -> Job:
    message = None if job.deleted_at else outcome.message and outcome.message[:300]
    closed = attempt.but(outcome=outcome.but(message=message, provider_error={}), ended_at=attempt.ended_at or now)
    attempts = [closed if each.number == attempt.number else each for each in job.attempts]
    job = job.but(attempts=_fold_busy(attempts) if outcome.verdict is Verdict.BUSY else attempts)
    # A call is counted on the day it began, so that a late answer corrects the same total.
    return charge(job, attempt.model, outcome.tally - attempt.outcome.tally, attempt.started_at)


def _fold_busy(attempts: list[Attempt]) -> list[Attempt]:
    """Hours of refusals take one entry for each target, which keeps the row small."""
    *earlier, last = attempts
    for index in reversed(range(len(earlier))):
        before = earlier[index]
        if not (before.outcome.verdict is last.outcome.verdict is Verdict.BUSY):
            break
        if before.target == last.target:
            tally, probes = before.outcome.tally + last.outcome.tally, before.outcome.probes + last.outcome.probes
            outcome = last.outcome.but(tally=tally, probes=probes)
            folded = last.but(calls=before.calls + 1, started_at=before.started_at, outcome=outcome)
            return [*earlier[:index], *earlier[index + 1 :], folded]
    return attempts


def charge(job: Job, model: str, tally: Tally, moment: float) -> Job:
    if tally == Tally():
        return job
    day = day_of(moment)
    others = [each for each in job.uncounted if (each.day, each.model) != (day, model)]
    pending = sum((each.tally for each in job.uncounted if each not in others), tally)
    return job.but(usage=job.usage + tally, uncounted=[*others, Charge(day=day, model=model, tally=pending)])
