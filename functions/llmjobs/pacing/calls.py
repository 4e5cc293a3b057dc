"""What the engine asks of pacing, and the two answers that it can get."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from llmjobs.aws.records import Stored
from llmjobs.config import Target
from llmjobs.outcome import RATE_LIMITED
from llmjobs.pacing.counters import Seat, Turn
from llmjobs.pacing.rates import Learned
from llmjobs.pacing.tenant_rates import TENANT_RATE_LIMIT, TenantRate, head_start
from llmjobs.providers.account import ProviderAccount
from llmjobs.shapes import Priority

# The seconds that a call of so many tokens takes on a limit's timeline.
Price = Callable[[int], float]


class Booking(Stored):
    """What a job holds while it waits on the queue: a start that is too far off to sleep for, or a place in line."""

    # Empty for a place in line, which only says when to ask again.
    target: str
    at: float
    tokens: int = 0
    turns: list[Turn] = []
    # A hash of the configured limits that it was made under, and how often the job looks whether they still hold.
    terms: str | None = None
    look_every: int | None = None


@dataclass(frozen=True)
class PlannedCall:
    """What pacing needs to know of a call in order to admit it."""

    job_id: str
    owner: str
    tenant: str
    lane: str
    # The prompt's tokens plus `max_tokens`.
    tokens: int
    longest_call: float
    tenant_seats: int | None
    waited: float
    refusals: int
    has_failed: bool
    booking: Booking | None
    max_tokens: int = 0
    priority: Priority = "normal"
    # A service tier other than the standard one. Its refusals say nothing about the others.
    tier: str | None = None
    tenant_rate: TenantRate | None = None

    def is_tenants(self, limit: str) -> bool:
        return self.tenant_rate is not None and limit == self.tenant_rate.name

    def reason_at(self, limit: str) -> str:
        """What its job is said to wait for, when that limit is full."""
        return TENANT_RATE_LIMIT if self.is_tenants(limit) else RATE_LIMITED

    def reason_for(self, turns: list[Turn]) -> str:
        """The same, for the limit whose turn comes last."""
        return self.reason_at(max(turns, key=self.start_of).limit if turns else "")

    def head_start_at(self, limit: str, seconds: float) -> float:
        return head_start(seconds) if self.is_tenants(limit) else 0

    def start_of(self, turn: Turn) -> float:
        return turn.start - self.head_start_at(turn.limit, turn.seconds)


class Pace(NamedTuple):
    """How a learned rate stood when a call was booked."""

    share: float = 1
    cut_at: float = 0

    def is_far_above(self, learned: Learned) -> bool:
        """After a small cut, booking the waiting calls again would waste more of the limit than their refusals."""
        return 0 < self.cut_at < learned.cut_at and learned.share < 0.75 * self.share


@dataclass(eq=False)
class Permit:
    target: Target
    account: ProviderAccount
    booked_at: float
    start_at: float
    shared_pace: Pace = field(default_factory=Pace)
    own_pace: Pace = field(default_factory=Pace)
    seats: list[Seat] = field(default_factory=list)
    # What was booked, and by the name of each limit, its price.
    tokens: int = 0
    turns: list[Turn] = field(default_factory=list)
    prices: dict[str, Price] = field(default_factory=dict)

    @property
    def scope(self) -> str:
        return self.account.scope(self.target.model)


@dataclass(frozen=True)
class Wait:
    reason: str
    until: float
    booking: Booking | None = None
    refused: bool = False


def patience(waited: float, longest: float) -> float:
    """How long to leave a job that cannot know when it may go: the longer it has waited, the less often it asks."""
    return min(longest, max(2, waited / 4)) * random.uniform(0.75, 1)
