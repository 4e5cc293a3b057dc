"""What a job has waited for. With its attempts, the waits account for each millisecond of its life.

A wait is noted by the transition that ends it, so it costs no write. Pure, like those transitions.
"""

from llmjobs.clock import in_ms
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.state.phases import Ended, Parked, Ready
from llmjobs.jobs.state.rounds import Attempt, Waited
from llmjobs.outcome import Verdict
from llmjobs.setbacks import INTERNAL_ERROR

# It was free to start, and no worker had taken it yet.
QUEUE = "queue"
UNTIL_RETRIED = "until_retried"
EARLIER_ATTEMPTS = "earlier_attempts"
UNKNOWN = "unknown"

_WAITS_KEPT = 16
# SQS delays a message by whole seconds, so this much lateness says nothing about the queue.
_ON_TIME_MS = 2000
# Every call takes a moment to prepare, which is not worth a wait of its own.
_PROMPT_MS = 100


def waits_of(job: Job) -> list[Waited]:
    """The waits that are over, in the order of their starts."""
    return _unknown_waits(job, job.ended_ms or 0) if job.waits is None else job.waits


def present_wait(job: Job) -> tuple[str, int] | None:
    """The reason and the start of the wait that an unfinished job is in."""
    if not isinstance(job.phase, Ready | Parked) or _is_calling(job):
        return None
    return UNKNOWN if job.waits is None else job.waiting_for or QUEUE, _told_until(job)


def note_waits(job: Job, now: float) -> Job:
    """For a job that is about to leave its phase."""
    if job.waits is None:
        return job.but(waits=_unknown_waits(job, in_ms(now)))
    job = _cut_short(job, in_ms(now))
    if isinstance(job.phase, Ended):
        return note_wait(job, UNTIL_RETRIED, now)
    if isinstance(job.phase, Parked):
        return note_wait(job, job.phase.waiting_for, now)
    if not isinstance(job.phase, Ready):
        return job
    if (reason := job.phase.waiting_for) and (until := job.phase.not_before):
        job = note_wait(job, reason, until if in_ms(now - until) > _ON_TIME_MS else now)
    if job.setback and job.setback.error:
        return note_wait(note_wait(job, QUEUE, job.setback.since), INTERNAL_ERROR, now)
    return note_wait(job, QUEUE, now)


def note_wait(job: Job, reason: str, until: float) -> Job:
    """Put down to `reason` all the time before `until` that is not yet accounted for."""
    start, end = _told_until(job), in_ms(until)
    if end <= start or _is_calling(job):
        return job
    waits, wait = list(waits_of(job)), Waited(reason, start, end, end - start)
    if waits and waits[-1].reason == reason:
        goes_on = waits[-1].ended_ms == start
        # A busy provider's refusals are folded into one attempt, and so are the waits between them.
        if goes_on or (job.attempts and job.attempts[-1].outcome.verdict is Verdict.BUSY):
            wait = waits.pop().merged(wait._replace(times=0 if goes_on else 1))
    return job.but(waits=_bounded([*waits, wait]))


def note_late_start(job: Job, number: int, sent_at: float) -> Job:
    """A worker may hold a call back after its claim, as in a burst. That time is not the provider's."""
    *earlier, last = job.attempts
    if last.number != number or last.ended_at is not None or in_ms(sent_at) - last.started_ms <= _PROMPT_MS:
        return job
    job = note_wait(job.but(attempts=earlier), QUEUE, sent_at)
    return job.but(attempts=[*earlier, last.but(started_at=in_ms(sent_at) / 1000)])


def note_dropped(job: Job, attempt: Attempt) -> Job:
    """Keep the time of an attempt that leaves the job's list."""
    if not attempt.duration_ms or attempt.ended_ms is None:
        return job
    dropped = Waited(EARLIER_ATTEMPTS, attempt.started_ms, attempt.ended_ms, attempt.duration_ms, attempt.calls)
    others = [each for each in waits_of(job) if each.reason != EARLIER_ATTEMPTS]
    dropped = next((each.merged(dropped) for each in waits_of(job) if each.reason == EARLIER_ATTEMPTS), dropped)
    return job.but(waits=_bounded(sorted([*others, dropped], key=lambda each: each.started_ms)))


def _cut_short(job: Job, now_ms: int) -> Job:
    """A claim notes the wait for its booked start in advance, and may be undone or closed before that start."""
    if not job.waits:
        return job
    last = max(job.waits, key=lambda each: each.ended_ms)
    early = min(last.duration_ms, last.ended_ms - max([now_ms, *(each.ended_ms or 0 for each in job.attempts)]))
    if early <= 0:
        return job
    shorter = last._replace(ended_ms=last.ended_ms - early, duration_ms=last.duration_ms - early)
    return job.but(waits=[shorter if each is last else each for each in job.waits])


def _is_calling(job: Job) -> bool:
    return bool(job.attempts) and job.attempts[-1].ended_at is None


def _told_until(job: Job) -> int:
    return max([job.created_ms, *(each.ended_ms or 0 for each in (*(job.waits or ()), *job.attempts))])


def _bounded(waits: list[Waited]) -> list[Waited]:
    """Merge the two closest waits that have one reason. Reasons are never mixed, and there are few of them."""
    if len(waits) <= _WAITS_KEPT:
        return waits
    pairs = [(one, other) for at, one in enumerate(waits) for other in waits[at + 1 :] if one.reason == other.reason]
    if not pairs:
        return waits
    one, other = min(pairs, key=lambda pair: pair[1].ended_ms - pair[0].started_ms)
    return [one.merged(other) if each is one else each for each in waits if each is not other]


def _unknown_waits(job: Job, until_ms: int) -> list[Waited]:
    """For a row of format 1 or 2, which shows only that the job was not in a call."""
    waits, start = list[Waited](), job.created_ms
    calls = [(each.started_ms, each.ended_ms) for each in job.attempts if each.calls == 1 or each.ended_at is None]
    for end, next_start in (*calls, (until_ms, None)):
        if end > start:
            waits = _bounded([*waits, Waited(UNKNOWN, start, end, end - start)])
        if next_start is None:
            break
        start = max(start, next_start)
    return waits
