"""How a parent follows its unfinished children, each known by a number, and stops them.

Those that the workers have in hand are few, and are read at each move. Those that are away at a provider may be tens
of thousands, for hours. They are kept as bits, by stretch, and a few of each stretch are read to see when it is worth
reading the rest.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from llmjobs.jobs.children.parents import Parent
from llmjobs.jobs.schemas import Status
from llmjobs.jobs.state import transitions
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.state.phases import Remote
from llmjobs.jobs.state.store import BACKGROUND_CALL, apply_to_all
from llmjobs.jobs.state.ways import PROVIDER_BATCH
from llmjobs.jobs.waiting.pools import POOLING
from llmjobs.jobs.worker.reusing import EQUAL_JOB
from llmjobs.outcome import Verdict
from llmjobs.service import Service

# Time for the calls that a cancel finds running, and that are paid for already, to end by themselves.
CANCEL_GRACE = 10
# By the index of a stretch, a hexadecimal number with a bit for each of its jobs.
Away = Mapping[int, str]
_STRETCH = 1000
_STRETCHES_PER_MOVE = 2
# Over all stretches, besides the last job of each.
_SAMPLES = 8


@dataclass(frozen=True)
class Children:
    ended: list[Job]
    # The numbers of those whose rows have gone.
    missing: list[int]
    # In the workers' hands, by number.
    near: dict[int, Job]
    away: dict[int, str]
    # Some of those that are away, to tell what they wait for.
    sample: list[Job]
    # More stretches were worth reading than a move reads.
    is_behind: bool

    @property
    def unfinished(self) -> list[Job]:
        """Those that were read."""
        return [*self.sample, *self.near.values()]


def look_at_children(service: Service, parent: Parent) -> Children:
    """If the parent is cancelled or out of time, this also ends those that it can."""
    now = service.clock.now()

    def read(numbers: Iterable[int]) -> dict[int, Job | None]:
        keys = {number: parent.job_key(number) for number in numbers}
        jobs = {job.key: job for job in service.table.get_many(Job, list(keys.values()))}
        return {number: jobs.get(key) for number, key in keys.items()}

    def stopped(job: Job) -> Job:
        return _stopped(parent, job, now)

    def is_over(job: Job) -> bool:
        # The parent waits for what a provider may still answer and bill, but not past its own deadline.
        return job.status.is_final and not (job.open_remote_attempt and now < parent.expires_at)

    def has_moved(job: Job | None) -> bool:
        return job is None or is_over(job) or stopped(job) is not job

    stretches = {index: _numbers(index, bits) for index, bits in parent.away.items()}
    samples = {index: _sample(numbers, len(stretches), parent.seq) for index, numbers in stretches.items()}
    seen = read([*parent.near, *(number for numbers in samples.values() for number in numbers)])
    moved = [index for index, numbers in samples.items() if any(has_moved(seen[each]) for each in numbers)]
    whole = [number for index in moved[:_STRETCHES_PER_MOVE] for number in stretches.pop(index)]
    seen |= read(number for number in whole if number not in seen)
    followed = (*parent.near, *whole)
    stopping = [job for number in followed if (job := seen[number]) and stopped(job) is not job]
    changed = {job.id: job for job in apply_to_all(service, stopping, stopped)}
    jobs = {number: changed.get(job.id, job) for number, job in sorted(seen.items()) if job}
    unfinished = {number: job for number, job in jobs.items() if not is_over(job)}
    # One that has been away stays on that list, as a pulled-back stretch would be far more than a move can read.
    near = {number: job for number in parent.near if (job := unfinished.get(number)) and not is_away(job)}
    away = (number for number in followed if number in unfinished and number not in near)
    return Children(
        ended=[jobs[number] for number in followed if number in jobs and number not in unfinished],
        missing=[number for number in followed if number not in jobs],
        near=near,
        away=put_away({index: parent.away[index] for index in stretches}, away),
        sample=[job for number, job in unfinished.items() if number not in near],
        is_behind=len(moved) > _STRETCHES_PER_MOVE,
    )


def _sample(numbers: list[int], stretches: int, turn: int) -> list[int]:
    """Jobs end in any order, so each move takes other ones, until all have had their turn."""
    gap = math.ceil(len(numbers) / math.ceil(_SAMPLES / stretches))
    return [*numbers[turn % gap :: gap], numbers[-1]]


def _stopped(parent: Parent, job: Job, now: float) -> Job:
    if not parent.cancelling_at:
        return transitions.expire(job, now) if now >= parent.expires_at else job
    is_running = job.status is Status.IN_PROGRESS and job.waiting_for != PROVIDER_BATCH
    if is_running and now < parent.cancelling_at + CANCEL_GRACE:
        return job
    return _with_late_answer(job, now) if job.status is Status.CANCELLED else transitions.cancel(job, now)


def _with_late_answer(job: Job, now: float) -> Job:
    """A cancelled job that the provider answered all the same has been paid for. It completes, as a retry would."""
    last = job.attempts[-1] if job.attempts else None
    if job.deleted_at or not (last and last.remote and last.outcome.verdict is Verdict.COMPLETED):
        return job
    again = transitions.retry(job, number=job.round.number, now=now)
    return transitions.settle(again, last.number, last.outcome, (), now=now, jitter=0)


def is_away(job: Job) -> bool:
    return isinstance(job.phase, Remote) or job.waiting_for in (POOLING, EQUAL_JOB) or bool(job.open_remote_attempt)


def waiting_for(job: Job) -> str | None:
    if job.status.is_final and job.open_remote_attempt:
        return PROVIDER_BATCH if job.attempts[-1].way == PROVIDER_BATCH else BACKGROUND_CALL
    return job.waiting_for


def put_away(away: Away, numbers: Iterable[int]) -> dict[int, str]:
    bits = {index: int(text, 16) for index, text in away.items()}
    for number in numbers:
        index, bit = divmod(number, _STRETCH)
        bits[index] = bits.get(index, 0) | 1 << bit
    return {index: f"{number:x}" for index, number in sorted(bits.items())}


def numbers_away(away: Away) -> list[int]:
    return [number for index, bits in sorted(away.items()) for number in _numbers(index, bits)]


def _numbers(index: int, text: str) -> list[int]:
    bits = int(text, 16)
    return [index * _STRETCH + bit for bit in range(bits.bit_length()) if bits >> bit & 1]
