"""One provider account's allowance, kept as token buckets."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime

from llmjobs_cli.simulator.behaviour import Behaviour


class Bucket:
    def __init__(self, per_minute: int, window_seconds: int, now: float) -> None:
        self.per_minute = per_minute
        self._rate = per_minute / 60
        self._size = self._level = max(1.0, self._rate * window_seconds)
        self._filled_at = now

    def wait_for(self, amount: int, now: float) -> float:
        self._level = min(self._size, self._level + (now - self._filled_at) * self._rate)
        self._filled_at = now
        # A call larger than one window's share passes when the bucket is full, and leaves it in debt.
        return max(0.0, (min(amount, self._size) - self._level) / self._rate)

    def take(self, amount: int) -> None:
        self._level -= amount

    def headers(self, unit: str, *, anthropic: bool) -> dict[str, str]:
        full_in = (self._size - self._level) / self._rate
        facts = {"limit": str(self.per_minute), "remaining": str(max(0, int(self._level)))}
        if anthropic:
            facts["reset"] = f"{datetime.fromtimestamp(math.ceil(self._filled_at + full_in), UTC):%Y-%m-%dT%H:%M:%SZ}"
            return {f"anthropic-ratelimit-{unit}-{name}": value for name, value in facts.items()}
        facts["reset"] = f"{math.ceil(full_in * 1000)}ms"
        return {f"x-ratelimit-{name}-{unit}": value for name, value in facts.items()}


@dataclass(frozen=True)
class Verdict:
    headers: dict[str, str]
    refusal: str | None = None


class RateLimit:
    def __init__(self, behaviour: Behaviour, now: float) -> None:
        self._behaviour = behaviour
        window = 1 if behaviour.enforce == "second" else 60
        limits = {"requests": behaviour.requests_per_minute, "tokens": behaviour.tokens_per_minute}
        self._buckets = {unit: Bucket(limit, window, now) for unit, limit in limits.items() if limit}

    def admit(self, tokens: int, now: float, *, anthropic: bool = False) -> Verdict:
        if 0 < (limit := self._behaviour.tokens_per_minute) < tokens:
            return Verdict({}, f"Request too large on tokens per min (TPM): Limit {limit}, Requested {tokens}.")
        amounts = {"requests": 1, "tokens": tokens}
        waits = [(bucket.wait_for(amounts[unit], now), unit) for unit, bucket in self._buckets.items()]
        wait, scarce = max(waits, default=(0.0, ""))
        headers: dict[str, str] = {}
        for unit, bucket in self._buckets.items():
            if not wait:
                bucket.take(amounts[unit])
            if self._behaviour.limit_headers:
                headers |= bucket.headers(unit, anthropic=anthropic)
        if not wait:
            return Verdict(headers)
        if self._behaviour.retry_after:
            headers["retry-after"] = str(math.ceil(wait))
        return Verdict(headers, f"Rate limit reached on {scarce} per min.")
