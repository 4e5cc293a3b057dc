"""The job's state machine, as pure functions.

Each is applied to the row as it stands and returns its argument when it does not apply, so any of them may be
repeated, or lose a race, without harm.
"""

from collections.abc import Sequence

from llmjobs.config import Target
from llmjobs.costs.prices import PROVIDER_BATCH
from llmjobs.jobs.schemas import Status
from llmjobs.jobs.state.attempt_log import close_attempt, count_job, note_reuse, note_unknown_cost, open_attempt
from llmjobs.jobs.state.model import LEASE_MARGIN, Job, RoundEnding
from llmjobs.jobs.state.phases import Ended, Held, Parked, Phase, Ready, Remote
from llmjobs.jobs.state.retry_policy import next_attempt
from llmjobs.jobs.state.rounds import Attempt, Reservation, Round
from llmjobs.jobs.state.story import note_late_start, note_wait, note_waits
from llmjobs.outcome import RATE_LIMITED, UNCERTAIN, WAY_REFUSED, Outcome, Verdict
from llmjobs.pacing.admission import Wait
from llmjobs.setbacks import INTERNAL_ERROR
from llmjobs.tally import UNKNOWN_CALL

# So that what one job adds to the totals always fits a transaction.
_ENDINGS_KEPT = 10

LAST_ERROR = " The last error was: "
WORKER_DIED = Outcome(
    verdict=Verdict.LOST, code="worker_died", message="The worker stopped during the call.", tally=UNKNOWN_CALL
)
_NOTHING_RESERVED = Reservation()
_CUT_STEP = "The answer was cut off at the token limit. Allow it more tokens, or give its step allow_cut."
_CUT_OFF = Outcome(verdict=Verdict.CANCELLED, tally=UNKNOWN_CALL)


# While it waits


def defer(job: Job, *, seq: int, wait: Wait, now: float) -> Job:
    if not isinstance(job.phase, Ready) or job.seq != seq:
        return job
    refusals = job.phase.refusals + wait.refused
    return _enter(job, _ready(wait.until, wait.reason).but(booking=wait.booking, refusals=refusals), now)


def hop(job: Job, *, seq: int) -> Job:
    """Go on waiting under a new message, as SQS delays one for 15 minutes at most."""
    return job.but(seq=seq + 1) if job.is_ready(seq) else job


def park(job: Job, *, seq: int, reason: str, cause: str, now: float) -> Job:
    if not job.is_ready(seq):
        return job
    return _enter(job, Parked(waiting_for=reason, cause=cause), now).but(due_at=None)


def unpark(job: Job, *, cause: str, now: float) -> Job:
    if job.parked_under == cause and isinstance(job.phase, Ready):
        # It was backing off from an outage, and that has changed.
        targets = {key: state.but(busy_until=0) for key, state in job.round.targets.items()}
        job = job.but(round=job.round.but(targets=targets, times_woken=job.round.times_woken + 1))
    return _enter(job, _ready(now, None), now) if job.parked_under == cause else job


def repark(job: Job, *, cause: str, to: str, now: float) -> Job:
    if not isinstance(job.phase, Parked) or job.phase.cause != cause:
        return job
    return _enter(job, job.phase.but(cause=to), now).but(due_at=None)


def rule_out(job: Job, *, seq: int, target: Target, way: str, note: str) -> Job:
    """Have it choose again, without a way that is known to be refused."""
    if not job.is_ready(seq):
        return job
    state = job.round.on(target).but(refused_ways=[*job.round.on(target).refused_ways, way])
    so_far = job.round.but(targets=job.round.targets | {target.key: state})
    return hop(job.but(round=so_far), seq=seq).with_notes([note])


# An attempt


def claim(
    job: Job,
    *,
    seq: int,
    owner: str,
    target: Target,
    start_at: float,
    reservation: Reservation = _NOTHING_RESERVED,
    note: str | None = None,
    booked_at: float | None = None,
    paced_by: str = RATE_LIMITED,
) -> Job:
    """From `booked_at` to `start_at`, the worker sleeps for the limit that `paced_by` names."""
    if not job.is_ready(seq):
        return job
    start_at = round(start_at, 3)
    lease = Held(owner=owner, lease_until=start_at + job.spec.timeout_seconds + LEASE_MARGIN)
    job = note_wait(note_waits(job, booked_at or start_at), paced_by, start_at).with_notes([note] if note else [])
    return open_attempt(job, target, start_at, reservation).but(phase=lease, recheck_at=0)


def claim_for_batch(
    job: Job, batch_id: str, target: Target, reservation: Reservation, pull_back_at: float, now: float
) -> Job:
    job = open_attempt(note_waits(job, now), target, now, reservation)
    return _to_remote(job, batch_id, pull_back_at)


def hand_over(job: Job, *, number: int, to: str, pull_back_at: float | None, request_id: str | None) -> Job:
    """The provider has taken the call, so the worker gives up its lease."""
    if not isinstance(job.phase, Held) or job.attempts_made != number:
        return job
    *earlier, last = job.attempts
    last = last.but(outcome=last.outcome.but(request_id=request_id))
    return _to_remote(job.but(attempts=[*earlier, last]), to, pull_back_at)


def withdraw(job: Job, *, owner: str, wait: Wait, now: float) -> Job:
    """Undo a claim whose call was never made."""
    if job.owner != owner:
        return job
    so_far = job.round if job.attempts[:-1] else job.round.but(started_at=None)
    job = job.but(attempts=job.attempts[:-1], round=so_far)
    return _enter(job, _ready(wait.until, wait.reason), now)


def announce_streaming(job: Job, *, owner: str) -> Job:
    return job.but(announced_streaming=True) if job.owner == owner and not job.announced_streaming else job


def begin_relay(job: Job, *, owner: str) -> Job:
    """Only after this are the attempt's events read."""
    is_due = job.owner == owner and not job.round.has_streamed
    return job.but(round=job.round.but(has_streamed=True)) if is_due else job


def leave_for_checking(job: Job, *, owner: str | None, now: float) -> Job:
    """The lease ran out on a stored answer with no verdict. The attempt stays open, for the next worker to judge."""
    if not isinstance(job.phase, Held) or job.phase.owner != owner:
        return job
    return _enter(job.but(round=job.round.but(deaths=job.round.deaths + 1)), _ready(now, None), now)


def settle(job: Job, number: int, outcome: Outcome, targets: Sequence[Target], *, now: float, jitter: float) -> Job:
    """Record what came of an attempt. A good answer ends the job even when its worker had been given up for dead."""
    if outcome.sent_at and job.attempts:
        job = note_late_start(job, number, outcome.sent_at)
    attempt = job.attempt(number)
    if attempt is None:
        return job
    if job.spec.fails_if_cut and outcome.verdict is Verdict.COMPLETED and outcome.finish_reason == "length":
        outcome = outcome.but(verdict=Verdict.INVALID, code="invalid_output", message=_CUT_STEP, repeatable=True)
    if attempt.outcome.verdict in UNCERTAIN and (attempt.ended_at is None or outcome.verdict not in UNCERTAIN):
        job = close_attempt(job, attempt, outcome, now)
    if job.status.is_final:
        return job
    if outcome.verdict is Verdict.COMPLETED:
        return _end(job, Ended(status=Status.COMPLETED, ended_at=now, answer=number))
    if attempt.ended_at is not None:
        return job
    retry = next_attempt(job, attempt, outcome, targets, now=now, jitter=jitter)
    if retry is None:
        answer = number if outcome.answer_bytes else None
        return _end(job, Ended(status=Status.FAILED, ended_at=now, answer=answer, error=outcome))
    so_far = job.round.but(
        targets=job.round.targets | {attempt.target.key: retry.state},
        deaths=job.round.deaths + (outcome.verdict is Verdict.LOST),
    )
    notes = [outcome.message] if outcome.code == WAY_REFUSED and outcome.message else []
    return _enter(job.but(round=so_far).with_notes(notes), _ready(retry.at, retry.reason), now)


# Its end


def reuse(job: Job, *, seq: int, question: str | None, bought: Attempt, now: float) -> Job:
    if not job.is_ready(seq):
        return job
    job = note_reuse(job.but(question=question), bought, now)
    return _end(job, Ended(status=Status.COMPLETED, ended_at=now, answer=bought.number))


def fail(job: Job, *, seq: int, code: str, message: str, now: float) -> Job:
    """End a job that is not running."""
    if job.status is not Status.QUEUED or job.seq != seq:
        return job
    error = Outcome(verdict=Verdict.REJECTED, code=code, message=message)
    return _end(job, Ended(status=Status.FAILED, ended_at=now, error=error))


def expire(job: Job, now: float) -> Job:
    """A call that is already running may finish."""
    if now < job.expires_at:
        return job
    cause = f" It was waiting for: {job.waiting_for}." if job.waiting_for else ""
    if job.attempts and (last := job.attempts[-1].outcome.message):
        cause += LAST_ERROR + last
    return fail(job, seq=job.seq, code="expired", message=f"The job did not finish in time.{cause}", now=now)


def give_up(job: Job, cause: str, now: float) -> Job:
    """Ends the job, in any phase. An answer that it has stored stays, for a retry to find."""
    if job.status.is_final:
        return job
    if isinstance(job.phase, Remote):
        job = close_attempt(job, job.attempts[-1], WORKER_DIED.but(code=INTERNAL_ERROR, message=cause), now)
    error = Outcome(verdict=Verdict.REJECTED, code=INTERNAL_ERROR, message=cause)
    return _end(job, Ended(status=Status.FAILED, ended_at=now, error=error))


def stop_waiting(job: Job, *, number: int, error: Outcome, now: float) -> Job:
    """End it while its attempt stays open at the provider, so that a retry gets that answer."""
    if not isinstance(job.phase, Remote) or job.attempts_made != number or now < job.expires_at:
        return job
    return _end(job, Ended(status=Status.FAILED, ended_at=now, error=error))


def cancel(job: Job, now: float) -> Job:
    return job if job.status.is_final else _end(job, Ended(status=Status.CANCELLED, ended_at=now))


def retry(job: Job, *, number: int, now: float) -> Job:
    if job.status not in (Status.FAILED, Status.CANCELLED) or job.round.number != number or job.deleted_at:
        return job
    job = job.but(round=Round(number=number + 1, retried_at=now))
    if (last := job.open_remote_attempt) and last.remote:
        # The provider is still at it, and will bill it, so this round waits for that answer.
        return _to_remote(job.but(round=job.round.but(started_at=now)), last.remote, None)
    return _enter(job, _ready(now, None), now)


def delete(job: Job, now: float) -> Job:
    """Leave a tombstone: nothing of the caller's, but what is needed to count usage and to finish erasing."""
    if job.deleted_at:
        return job
    job = cancel(job, now)
    assert isinstance(job.phase, Ended)
    return job.but(
        deleted_at=now,
        # A worker may still be on its way to store an answer.
        erase_at=max(now + LEASE_MARGIN, job.lease_until),
        spec=job.spec.but(metadata={}, reference=None, custom_id=None, webhook_url=None),
        phase=job.phase.but(error=None),
        notes=[],
        question=None,
        attempts=[each.but(outcome=each.outcome.but(message=None, provider_error={})) for each in job.attempts],
    )


def _ready(at: float, reason: str | None) -> Ready:
    return Ready(not_before=round(at, 3), waiting_for=reason)


def _to_remote(job: Job, remote: str, pull_back_at: float | None) -> Job:
    *earlier, last = job.attempts
    kind = "provider_batch" if last.way == PROVIDER_BATCH else "background_call"
    job = job.but(attempts=[*earlier, last.but(remote=remote)], due_at=None)
    return _enter(job, Remote(remote_kind=kind, pull_back_at=pull_back_at), last.started_at)


def _enter(job: Job, phase: Phase, now: float) -> Job:
    """Any earlier message is dropped when it comes."""
    return note_waits(job, now).but(phase=phase, seq=job.seq + 1, recheck_at=0)


def _end(job: Job, ended: Ended) -> Job:
    now = ended.ended_at
    job = note_waits(job, now)
    if job.attempts and (last := job.attempts[-1]).ended_at is None:
        if last.remote:
            job = note_unknown_cost(job, last)
        else:
            job, ended = close_attempt(job, last, _CUT_OFF, now), ended.but(lease_until=job.lease_until)
    if not job.usage.jobs:
        job = count_job(job, now)
    waited = round((job.round.started_at or now) - job.round_started_at, 2)
    ending = RoundEnding(
        at=int(now), status=ended.status, code=ended.error.code if ended.error else None, waited=waited
    )
    return job.but(
        phase=ended,
        round=job.round.but(targets={}),
        uncounted_endings=[*job.uncounted_endings[1 - _ENDINGS_KEPT :], ending],
        recheck_at=0,
        setback=None,
    )
