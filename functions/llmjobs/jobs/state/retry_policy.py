"""What a failed attempt leads to. Pure: the caller draws `jitter` from [0, 1)."""

from collections.abc import Sequence
from dataclasses import dataclass

from llmjobs.config import Target
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.state.rounds import Attempt, TargetState
from llmjobs.jobs.state.ways import FLEX
from llmjobs.outcome import (
    LIMIT_REACHED,
    LIMIT_REFUSED,
    NOT_RUN_CODE,
    RATE_LIMITED,
    TIMED_OUT,
    WAY_REFUSED,
    Outcome,
    Verdict,
)

_LONGEST_BACKOFF = 600
_LONGEST_BUSY_BACKOFF = 60


@dataclass(frozen=True)
class Retry:
    state: TargetState
    at: float
    reason: str | None


def backoff(spent: int, jitter: float) -> float:
    """2, 8, 32, 128 and 512 s, less up to a fifth: about ten minutes over six attempts."""
    return min(_LONGEST_BACKOFF, 2 * 4.0 ** (spent - 1)) * (1 - jitter / 5)


def next_attempt(
    job: Job, attempt: Attempt, outcome: Outcome, targets: Sequence[Target], *, now: float, jitter: float
) -> Retry | None:
    """None means that the job fails with this outcome."""
    if job.round.has_streamed:
        return None
    target = attempt.target
    state, verdict, asked = job.round.on(target), outcome.verdict, outcome.retry_after or 0
    if outcome.code == WAY_REFUSED or (outcome.code == TIMED_OUT and attempt.way == FLEX):
        state = state.but(refused_ways=[*state.refused_ways, attempt.way])
    # None of these says anything about the model, so they neither spend an attempt nor lead to a fallback.
    if outcome.code in (WAY_REFUSED, NOT_RUN_CODE, LIMIT_REACHED, LIMIT_REFUSED) or verdict is Verdict.CANCELLED:
        return Retry(state, now, None)
    if outcome.refused_feature and outcome.refused_feature not in state.refused_features:
        return Retry(state.but(refused_features=[*state.refused_features, outcome.refused_feature]), now, None)
    spent = state.but(spent=state.spent + 1, has_timed_out=state.has_timed_out or outcome.code == TIMED_OUT)
    # Each call that times out is paid for, and the next is likely to time out too.
    is_hopeless = outcome.code == TIMED_OUT and state.has_timed_out and not job.spec.repeats_timeouts
    has_more = spent.spent < job.spec.max_attempts and not is_hopeless
    if verdict is Verdict.INVALID and has_more and not outcome.repeatable and not state.was_invalid:
        return Retry(spent.but(was_invalid=True), now, None)
    # The request was written for its first target. That a fallback cannot do it says nothing about the others.
    if verdict in (Verdict.REJECTED, Verdict.INVALID) and target not in targets[1:]:
        return None
    if verdict is Verdict.LOST:
        # A death in company may be a neighbour's doing. With one attempt, though, the caller wants no second call.
        if has_more or (not job.runs_alone and job.spec.max_attempts > 1):
            return Retry(spent, now, None)
    elif verdict is Verdict.TRANSIENT and has_more:
        return Retry(spent, now + max(asked, backoff(spent.spent, jitter)), "retry_backoff")

    if verdict is Verdict.BUSY:
        pause = max(asked, min(_LONGEST_BUSY_BACKOFF, 2.0 ** min(state.refused, 6)) * (1 - jitter / 2))
        state = state.but(refused=state.refused + 1, busy_until=round(now + pause, 3))
    else:
        state = spent.but(given_up=True)
    states = {each: state if each == target else job.round.on(each) for each in targets}
    if not (left := {each: its.busy_until for each, its in states.items() if not its.given_up}):
        return None
    soonest = min(left, key=left.__getitem__)
    return Retry(state, max(now, left[soonest]), last_refusal(job, soonest) if left[soonest] > now else None)


def last_refusal(job: Job, target: Target) -> str:
    """Why a target is not free yet."""
    codes = (each.outcome.code for each in reversed(job.attempts) if each.target == target)
    return next(filter(None, codes), RATE_LIMITED)
