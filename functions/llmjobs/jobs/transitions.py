"""The job's state machine, as pure functions.

Each is applied to the row as it stands and returns its argument when it does not apply, so any of them may be
repeated, or lose a race, without harm.
"""

from collections.abc import Sequence
from typing import Any

from llmjobs.config import Target
from llmjobs.jobs.model import LEASE_MARGIN, Attempt, Ending, Job
from llmjobs.jobs.retry_policy import next_step
from llmjobs.jobs.schemas import Status
from llmjobs.outcome import Outcome, Verdict
from llmjobs.pacing.admission import Wait
from llmjobs.tally import UNKNOWN_CALL, Tally
from llmjobs.tenants.usage import Charge, day_of

_ATTEMPTS_KEPT = 50
# So that what one job adds to the totals always fits a transaction.
_ENDINGS_KEPT = 10
# An attempt in these states may yet turn out to have an answer.
UNCERTAIN = (Verdict.RUNNING, Verdict.LOST, Verdict.CANCELLED)
_NOT_WAITING: dict[str, Any] = {
    "not_before": None,
    "waiting_for": None,
    "booking": None,
    "refusals": 0,
    "recheck_at": 0,
}

WORKER_DIED = Outcome(
    verdict=Verdict.LOST, code="worker_died", message="The worker stopped during the call.", tally=UNKNOWN_CALL
)
_CUT_OFF = Outcome(verdict=Verdict.CANCELLED, tally=UNKNOWN_CALL)


def claim(job: Job, *, seq: int, owner: str, target: Target, start_at: float) -> Job:
    if job.status is not Status.QUEUED or job.seq != seq:
        return job
    start_at = round(start_at, 3)
    attempt = Attempt(number=job.attempts_made + 1, provider=target.provider, model=target.model, started_at=start_at)
    return job.but(
        **_NOT_WAITING,
        status=Status.IN_PROGRESS,
        owner=owner,
        lease_until=start_at + job.timeout_seconds + LEASE_MARGIN,
        started_at=job.started_at or start_at,
        attempts=[*job.attempts[1 - _ATTEMPTS_KEPT :], attempt],
        attempts_made=attempt.number,
    )


def defer(job: Job, *, seq: int, wait: Wait) -> Job:
    if job.status is not Status.QUEUED or job.seq != seq:
        return job
    return _requeue(job, wait.until, wait.reason).but(booking=wait.booking, refusals=job.refusals + wait.refused)


def hop(job: Job, *, seq: int) -> Job:
    """Go on waiting under a new message, as SQS delays one for 15 minutes at most."""
    return job.but(seq=seq + 1) if job.status is Status.QUEUED and job.seq == seq else job


def withdraw(job: Job, *, owner: str, wait: Wait) -> Job:
    """Undo a claim whose call was never made."""
    if job.owner != owner:
        return job
    job = job.but(attempts=job.attempts[:-1], started_at=job.started_at if job.attempts[:-1] else None)
    return _requeue(job, wait.until, wait.reason)


def announce_streaming(job: Job, *, owner: str) -> Job:
    return job.but(announced_streaming=True) if job.owner == owner and not job.announced_streaming else job


def settle(job: Job, number: int, outcome: Outcome, targets: Sequence[Target], *, now: float, jitter: float) -> Job:
    """Record what came of an attempt. A good answer ends the job even when its worker had been given up for dead."""
    attempt = job.attempt(number)
    if attempt is None:
        return job
    if attempt.outcome.verdict in UNCERTAIN and (attempt.ended_at is None or outcome.verdict not in UNCERTAIN):
        job = _close(job, attempt, outcome, now)
    if job.status.is_final:
        return job
    if outcome.verdict is Verdict.COMPLETED:
        return _end(job.but(answer=number), Status.COMPLETED, now)
    if attempt.ended_at is not None:
        return job
    retry = next_step(job, attempt.target, outcome, targets, now=now, jitter=jitter)
    if retry is None:
        return _end(job.but(answer=number if outcome.answer_bytes else None), Status.FAILED, now, outcome)
    return _requeue(job, retry.at, retry.reason).but(
        standings=job.standings | {attempt.target.key: retry.standing},
        deaths=job.deaths + (outcome.verdict is Verdict.LOST),
        invalid_answers=job.invalid_answers + (outcome.verdict is Verdict.INVALID),
    )


def fail(job: Job, *, seq: int, code: str, message: str, now: float) -> Job:
    """End a job that is not running."""
    if job.status is not Status.QUEUED or job.seq != seq:
        return job
    return _end(job, Status.FAILED, now, Outcome(verdict=Verdict.REJECTED, code=code, message=message))


def expire(job: Job, now: float) -> Job:
    """A call that is already running may finish."""
    if now < job.expires_at:
        return job
    cause = f" It was waiting for: {job.waiting_for}." if job.waiting_for else ""
    if job.attempts and (last := job.attempts[-1].outcome.message):
        cause += f" The last error was: {last}"
    return fail(job, seq=job.seq, code="expired", message=f"The job did not finish in time.{cause}", now=now)


def cancel(job: Job, now: float) -> Job:
    return job if job.status.is_final else _end(job, Status.CANCELLED, now)


def retry(job: Job, *, run: int, now: float) -> Job:
    if job.status not in (Status.FAILED, Status.CANCELLED) or job.run != run or job.deleted_at:
        return job
    fresh: dict[str, Any] = {
        "started_at": None,
        "ended_at": None,
        "standings": {},
        "deaths": 0,
        "invalid_answers": 0,
    }
    return _requeue(job, now, None).but(**fresh, run=run + 1, retried_at=now, answer=None, error=None)


def delete(job: Job, now: float) -> Job:
    """Leave a tombstone: nothing of the caller's, but what is needed to count usage and to finish erasing."""
    if job.deleted_at:
        return job
    job = cancel(job, now)
    return job.but(
        deleted_at=now,
        # A worker may still be on its way to store an answer.
        erase_at=max(now + LEASE_MARGIN, job.lease_until),
        metadata={},
        custom_id=None,
        webhook_url=None,
        error=None,
        notes=[],
        attempts=[each.but(outcome=each.outcome.but(message=None, provider_error={})) for each in job.attempts],
    )


def _requeue(job: Job, at: float, reason: str | None) -> Job:
    return job.but(
        status=Status.QUEUED,
        seq=job.seq + 1,
        not_before=round(at, 3),
        waiting_for=reason,
        recheck_at=0,
        owner=None,
        lease_until=0,
    )


def _end(job: Job, status: Status, now: float, error: Outcome | None = None) -> Job:
    running = job.attempts[-1] if job.attempts and job.attempts[-1].ended_at is None else None
    # The lease stays on the row only while a worker that was cut off may still be at it.
    job = _close(job, running, _CUT_OFF, now) if running else job.but(lease_until=0)
    if not job.usage.jobs:
        job = _charge(job, job.attempts[-1].model if job.attempts else job.models[0], Tally(jobs=1), now)
    waited = round((job.started_at or now) - job.run_started_at, 2)
    ending = Ending(at=int(now), status=status, code=error.code if error else None, waited=waited)
    job = job.but(uncounted_endings=[*job.uncounted_endings[1 - _ENDINGS_KEPT :], ending])
    return job.but(**_NOT_WAITING, status=status, ended_at=now, error=error, owner=None, standings={})


def _close(job: Job, attempt: Attempt, outcome: Outcome, now: float) -> Job:
    message = None if job.deleted_at else outcome.message and outcome.message[:300]
    closed = attempt.but(outcome=outcome.but(message=message, provider_error={}), ended_at=attempt.ended_at or now)
    attempts = [closed if each.number == attempt.number else each for each in job.attempts]
    job = job.but(attempts=_fold_busy(attempts) if outcome.verdict is Verdict.BUSY else attempts)
    # A call is counted on the day it began, so that a late answer corrects the same total.
    return _charge(job, attempt.model, outcome.tally - attempt.outcome.tally, attempt.started_at)


def _fold_busy(attempts: list[Attempt]) -> list[Attempt]:
    """Hours of refusals take one entry for each target, which keeps the row small."""
    *earlier, last = attempts
    for index in reversed(range(len(earlier))):
        before = earlier[index]
        if not (before.outcome.verdict is last.outcome.verdict is Verdict.BUSY):
            break
        if before.target == last.target:
            folded = last.but(calls=before.calls + 1, started_at=before.started_at)
            return [*earlier[:index], *earlier[index + 1 :], folded]
    return attempts


def _charge(job: Job, model: str, tally: Tally, moment: float) -> Job:
    if tally == Tally():
        return job
    day = day_of(moment)
    others = [charge for charge in job.uncounted if (charge.day, charge.model) != (day, model)]
    pending = sum((charge.tally for charge in job.uncounted if charge not in others), tally)
    return job.but(usage=job.usage + tally, uncounted=[*others, Charge(day=day, model=model, tally=pending)])
