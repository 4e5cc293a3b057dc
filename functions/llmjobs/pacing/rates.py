"""How much of a rate limit one call takes, and how a limit is learned from headers and refusals."""

import math

from llmjobs import limits
from llmjobs.aws.records import Stored
from llmjobs.config import RateLimits
from llmjobs.protocols.interface import RateHeaders

# Calls reach the provider with some jitter, so pacing at the very limit would draw refusals.
_HEADROOM = 0.96
_FIRST_GUESS_SECONDS = 0.2
_SLOWEST_GUESS_SECONDS = 5
_MEMORY_SECONDS = 10 * limits.MINUTE


class Learned(Stored):
    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None
    # The fraction of the known or guessed rate that was safe at `cut_at`. It grows back with time.
    share: float = 1
    cut_at: float
    # No refusal has yet shown where a guessed limit lies.
    searching: bool = False
    # The last cut followed hard on the one before it.
    falling: bool = False

    def is_fresh(self, now: float) -> bool:
        return now - self.cut_at < _MEMORY_SECONDS


def seconds_per_call(rate: RateLimits | Learned | None, tokens: int) -> float:
    if rate is None:
        return 0
    by_requests = 60 / rate.requests_per_minute if rate.requests_per_minute else 0
    # No call takes more than a minute's tokens, so an estimate above that must not hold up the calls behind it.
    by_tokens = 60 * min(1, tokens / rate.tokens_per_minute) if rate.tokens_per_minute else 0
    return max(by_requests, by_tokens) / _HEADROOM


def share_now(learned: Learned, known_seconds: float, now: float) -> float:
    """Creeps up near the rate that was last refused, and ever faster the longer nothing is."""
    base = known_seconds or _FIRST_GUESS_SECONDS
    rounds = max(0, now - learned.cut_at) / min(_SLOWEST_GUESS_SECONDS, max(1, base / learned.share))
    growth = 0.18 * rounds if learned.searching else 0.015 * rounds + (rounds / 25) ** 3
    share = max(learned.share, min(1, base / _SLOWEST_GUESS_SECONDS)) * math.exp(min(growth, 12))
    return min(1, share) if known_seconds else share


def learned_seconds(known_seconds: float, share: float) -> float:
    return (known_seconds or _FIRST_GUESS_SECONDS) / share


def after_refusal(
    learned: Learned | None,
    headers: RateHeaders,
    *,
    configured: bool,
    share: float,
    known_cut: float,
    booked_at: float,
    now: float,
) -> Learned:
    """`share`, `known_cut` and `booked_at` are those of the refused call."""
    told = _limits_in(headers)
    if learned is None or not learned.is_fresh(now):
        return Learned(**told, share=0.92 if configured else 1, cut_at=now, searching=not told and not configured)
    if known_cut < learned.cut_at:
        return learned  # It was booked at a rate that has been cut since.
    # One quick refusal may only mean that the earlier calls left no allowance. A second means far too fast.
    quick = booked_at - learned.cut_at < 1
    if quick and learned.falling:
        cut = 0.8 if configured or told else 0.6 if learned.searching else 0.72
    else:
        # By the time that a search has used up even one second's allowance, it runs at about 1.7 times the limit.
        # Slow workers start fewer calls than they book, so for them it has gone further.
        cut = 0.52 if learned.searching and not quick else 0.9
    return learned.but(**told, share=share * cut, cut_at=now, searching=learned.searching and quick, falling=quick)


def after_success(learned: Learned | None, headers: RateHeaders, now: float) -> Learned | None:
    """Bursts are left alone until the provider says that a limit is nearly used up."""
    if learned and learned.is_fresh(now):
        return learned
    for limit, left in ((headers.requests, headers.requests_left), (headers.tokens, headers.tokens_left)):
        if limit and left is not None and left < limit / 10:
            return Learned(**_limits_in(headers), cut_at=now)
    return learned


def _limits_in(headers: RateHeaders) -> dict[str, int]:
    told = {"requests_per_minute": headers.requests, "tokens_per_minute": headers.tokens}
    return {name: limit for name, limit in told.items() if limit}
