"""When a provider batch must be cancelled, so that what it has not done can still run live in time."""

from collections.abc import Iterable
from typing import NamedTuple

from llmjobs import limits
from llmjobs.config import RateLimits
from llmjobs.pacing import rates

# Providers give no bound, and 25 minutes have been seen.
SLOW_CANCEL = limits.HOUR + 5 * limits.MINUTE
# Where no limit is known.
_USUAL_SECONDS_PER_CALL = 0.1
_USUAL_CALL_SECONDS = 30
# For retries, and for other work that shares the limit.
_SLACK = 1.25
_MARGIN = 5 * limits.MINUTE


class Deadlines(NamedTuple):
    pull_back_at: float
    give_up_at: float


def seconds_per_call(known: Iterable[RateLimits | rates.Learned], seats: Iterable[int | None], tokens: int) -> float:
    by_seats = (_USUAL_CALL_SECONDS / count for count in seats if count)
    return max([_USUAL_SECONDS_PER_CALL, *by_seats, *(rates.seconds_per_call(each, tokens) for each in known)])


def deadlines_for(deadline: float, *, calls: int, spacing: float, longest_call: float, now: float) -> Deadlines:
    """If live calls would take nearly all the time that there is, the batch still gets a quarter of it."""
    live = calls * spacing * _SLACK + longest_call + _MARGIN
    give_up_at = deadline - min(live, (deadline - now - SLOW_CANCEL) * 3 / 4)
    return Deadlines(round(give_up_at - SLOW_CANCEL), round(give_up_at))
