"""What a failed attempt leads to. Pure: the caller draws `jitter` from [0, 1)."""

from collections.abc import Sequence
from dataclasses import dataclass

from llmjobs.config import Target
from llmjobs.jobs.model import Job, Standing
from llmjobs.outcome import Outcome, Verdict

_LONGEST_BACKOFF = 600
_LONGEST_BUSY_BACKOFF = 60


@dataclass(frozen=True)
class Retry:
    standing: Standing
    at: float
    reason: str | None


def backoff(spent: int, jitter: float) -> float:
    """2, 8, 32, 128 and 512 s, less up to a fifth: about ten minutes over six attempts."""
    return min(_LONGEST_BACKOFF, 2 * 4.0 ** (spent - 1)) * (1 - jitter / 5)


def next_step(
    job: Job, target: Target, outcome: Outcome, targets: Sequence[Target], *, now: float, jitter: float
) -> Retry | None:
    """None means that the job fails with this outcome."""
    standing, verdict, asked = job.standing(target), outcome.verdict, outcome.retry_after or 0
    spent = standing.but(spent=standing.spent + 1)
    has_more = spent.spent < job.max_attempts
    if verdict is Verdict.REJECTED:
        return None
    if verdict is Verdict.INVALID:
        return Retry(spent, now, None) if has_more and not outcome.repeatable and not job.invalid_answers else None
    if verdict is Verdict.LOST:
        # A death in company may be a neighbour's doing. With one attempt, though, the caller wants no second call.
        if has_more or (not job.runs_alone and job.max_attempts > 1):
            return Retry(spent, now, None)
    elif verdict is Verdict.TRANSIENT and has_more:
        return Retry(spent, now + max(asked, backoff(spent.spent, jitter)), "retry_backoff")

    if verdict is Verdict.BUSY:
        pause = max(asked, min(_LONGEST_BUSY_BACKOFF, 2.0 ** min(standing.refused, 6)) * (1 - jitter / 2))
        standing = standing.but(refused=standing.refused + 1, busy_until=round(now + pause, 3))
    else:
        standing = spent.but(given_up=True)
    standings = (standing if each == target else job.standing(each) for each in targets)
    free_at = min((each.busy_until for each in standings if not each.given_up), default=None)
    if free_at is None:
        return None
    return Retry(standing, max(now, free_at), outcome.code if free_at > now else None)
