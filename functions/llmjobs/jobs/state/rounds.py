"""A job's rounds, and the attempts and waits in them."""

from typing import NamedTuple

from llmjobs.aws.records import Stored
from llmjobs.clock import in_ms
from llmjobs.config import Target
from llmjobs.costs.ledger import FundHold
from llmjobs.costs.prices import LIVE
from llmjobs.outcome import UNCERTAIN, Outcome, Verdict


class TargetState(Stored):
    """How this round has fared on one target."""

    # Attempts spent, and refusals that spent none.
    spent: int = 0
    refused: int = 0
    busy_until: float = 0
    given_up: bool = False
    # It has given one invalid answer, and has had its one more try.
    was_invalid: bool = False
    has_timed_out: bool = False
    # The cheaper ways that it has refused, or that proved too slow.
    refused_ways: list[str] = []
    # What its requests now go without. See `Outcome.refused_feature`.
    refused_features: list[str] = []


class Round(Stored):
    """From the submit, or a retry, to the next end."""

    number: int = 1
    retried_at: float | None = None
    started_at: float | None = None
    targets: dict[str, TargetState] = {}
    deaths: int = 0
    # How often its backoff from an outage was cut short.
    times_woken: int = 0
    # Its caller is sent the provider's events as they come.
    is_relayed: bool = False
    # The caller may have some, and cannot be told to forget them. So no other attempt starts.
    has_streamed: bool = False

    def on(self, target: Target) -> TargetState:
        return self.targets.get(target.key) or TargetState()


class Attempt(Stored):
    number: int
    provider: str
    model: str
    started_at: float
    ended_at: float | None = None
    outcome: Outcome = Outcome(verdict=Verdict.RUNNING)
    # Above 1 when a busy provider's refusals are folded into one entry.
    calls: int = 1
    # How long those calls took together. Rows of formats 1 and 2 lack it.
    folded_ms: int | None = None
    # See `ways.py`.
    way: str = LIVE
    # Under a budget or a cap, its reservation. It is kept until the attempt's cost is certain.
    hold: FundHold | None = None
    # While it is open: the nanodollars to count if it never tells its usage.
    if_lost: int = 0
    # The limit on its answer's tokens that the service set, to reserve less. See `jobs/waiting/allowances.py`.
    limit: int | None = None
    # The tenant's own key pays for it.
    own_key: bool = False
    # The id of the provider batch or background call that follows it. Only that closes it.
    remote: str | None = None

    @property
    def is_uncertain(self) -> bool:
        return self.outcome.verdict in UNCERTAIN

    @property
    def started_ms(self) -> int:
        """An attempt can be closed before the start that was booked for it."""
        return in_ms(min(self.started_at, self.ended_at or self.started_at))

    @property
    def ended_ms(self) -> int | None:
        return None if self.ended_at is None else in_ms(self.ended_at)

    @property
    def duration_ms(self) -> int | None:
        if self.calls > 1:
            return self.folded_ms
        return None if self.ended_ms is None else self.ended_ms - self.started_ms

    @property
    def target(self) -> Target:
        return Target(provider=self.provider, model=self.model)


class Waited(NamedTuple):
    """Time that a job spent outside its attempts. See `story.py`."""

    reason: str
    started_ms: int
    ended_ms: int
    # Less than the time from its start to its end if it stands for several waits.
    duration_ms: int
    times: int = 1

    def merged(self, other: "Waited") -> "Waited":
        start, end = min(self.started_ms, other.started_ms), max(self.ended_ms, other.ended_ms)
        return Waited(self.reason, start, end, self.duration_ms + other.duration_ms, self.times + other.times)


class Reservation(NamedTuple):
    """The fields about money with which an attempt is opened."""

    way: str = LIVE
    hold: FundHold | None = None
    if_lost: int = 0
    limit: int | None = None
    own_key: bool = False
