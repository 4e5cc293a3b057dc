"""The index of reusable answers. It has hashes, ids and numbers, and nothing that a caller or a model wrote."""

import math
from collections.abc import Iterable
from typing import ClassVar, NamedTuple

from llmjobs import limits
from llmjobs.aws.records import Key, Listing, Record, Stored
from llmjobs.jobs.reuse.keys import key_of, split_key
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.state.rounds import Attempt
from llmjobs.outcome import Outcome, Verdict
from llmjobs.protocols.openai.response_object import is_incomplete
from llmjobs.tally import Tally

# So many keep an entry under 1 KB.
_LEADING = 2


class Facts(Stored):
    """What is known of an answer, besides its text."""

    provider: str
    model: str
    finish_reason: str | None = None
    bought_at: float
    # In nanodollars, what a live call would cost.
    price: int = 0

    @classmethod
    def of(cls, attempt: Attempt) -> "Facts":
        outcome = attempt.outcome
        return cls(
            provider=attempt.provider,
            model=attempt.model,
            finish_reason=outcome.finish_reason,
            bought_at=attempt.started_at,
            price=outcome.tally.nanos + outcome.tally.saved,
        )

    @property
    def tally(self) -> Tally:
        """Of reusing it once."""
        return Tally(reused=1, saved=self.price)


class Kept(NamedTuple):
    key: str
    facts: Facts
    # The provider's body.
    content: bytes

    def as_attempt(self, number: int) -> Attempt:
        """The call that bought it, for a job that reuses it."""
        facts = self.facts
        outcome = Outcome(
            verdict=Verdict.COMPLETED,
            finish_reason=facts.finish_reason,
            answer_bytes=len(self.content),
            tally=facts.tally,
            origin=split_key(self.key)[0],
        )
        return Attempt(
            number=number, provider=facts.provider, model=facts.model, started_at=facts.bought_at, outcome=outcome
        )


class Hold(Stored):
    """Where one holder has its copy. Only the holder's own row says whether it still does."""

    holder: str
    kind: str = Job.kind
    facts: Facts
    size: int
    # The holder will be gone by then.
    until: float
    # A job has it as the answer of this number, and a run in this object, among others.
    number: int = 0
    pack: str | None = None
    offset: int = 0

    @property
    def holder_key(self) -> Key:
        return Key(self.holder, self.kind)

    @property
    def rank(self) -> tuple[float, float]:
        """The answer that was bought last is the one to reuse."""
        return self.facts.bought_at, self.until


class HoldRow(Record):
    kind: ClassVar[str] = "hold"
    format: ClassVar[int] = 3

    answer: str
    hold: Hold

    @property
    def key(self) -> Key:
        return hold_key(self.answer, self.hold.holder)

    @property
    def gone_at(self) -> float:
        return self.hold.until


class Entry(Record):
    """The leading holds of one key, so that many keys can be looked up in one request."""

    kind: ClassVar[str] = "reuse"
    format: ClassVar[int] = 3

    answer: str
    tenant: str
    leading: list[Hold] = []
    # Until then, there may be other holds, which only their own rows show.
    others_until: float = 0
    # The job that has set out to buy an answer for a run, and when it expires.
    buyer: str | None = None
    buyer_until: float = 0

    @property
    def key(self) -> Key:
        return entry_key(self.answer)

    @property
    def gone_at(self) -> float:
        return max([self.others_until, self.buyer_until, *(hold.until for hold in self.leading)])

    @property
    def listing(self) -> Listing:
        return Listing(self.answer, self.tenant)

    def led_by(self, holds: Iterable[Hold]) -> "Entry":
        ranked = sorted(holds, key=lambda hold: hold.rank, reverse=True)
        others_until = max([self.others_until, *(hold.until for hold in ranked[_LEADING:])])
        return self.but(leading=ranked[:_LEADING], others_until=others_until)


def entry_key(answer: str) -> Key:
    return Key(f"reuse#{answer}", Entry.kind)


def hold_key(answer: str, holder: str) -> Key:
    return Key(f"reuse#{answer}", f"{HoldRow.kind}#{holder}")


def end_of_day(moment: float) -> float:
    """Holds that end together rank alike, so a thousand jobs with one prompt seldom write its entry."""
    return math.ceil(moment / limits.DAY) * limits.DAY


def reusable_key(attempt: Attempt, question: str | None) -> str | None:
    """Under the target that answered, if it finished its answer."""
    outcome = attempt.outcome
    is_whole = outcome.verdict is Verdict.COMPLETED and not is_incomplete(outcome.finish_reason)
    return key_of(outcome.origin, question) if is_whole else None
