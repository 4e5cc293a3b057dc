"""Jobs, calls, tokens and cost, as sums that add up exactly."""

from collections.abc import Iterable
from operator import sub

from pydantic import model_serializer, model_validator

from llmjobs.aws.records import Stored

NANOS_PER_DOLLAR = 10**9


class Tally(Stored):
    """Stored as a list in the order of these fields, so add new ones last.

    A finished job's row holds three tallies. With their names it would pass 1 KB, and cost twice as much to write.
    """

    # A job counts once, when it first ends.
    jobs: int = 0
    # Calls that may have been billed, and how many of them told their tokens and had a price.
    calls: int = 0
    metered: int = 0
    priced: int = 0
    input: int = 0
    output: int = 0
    cached: int = 0
    reasoning: int = 0
    nanos: int = 0

    @model_serializer
    def numbers(self) -> list[int]:
        return list(vars(self).values())

    @model_validator(mode="before")
    @classmethod
    def _named(cls, given: object) -> object:
        return dict(zip(cls.model_fields, given, strict=False)) if isinstance(given, list) else given

    def __add__(self, other: "Tally") -> "Tally":
        return Tally.total([self, other])

    def __sub__(self, other: "Tally") -> "Tally":
        return Tally.model_validate(list(map(sub, self.numbers(), other.numbers())))

    @classmethod
    def total(cls, tallies: Iterable["Tally"]) -> "Tally":
        return cls.model_validate(list(map(sum, zip(*map(cls.numbers, tallies), strict=True))))

    def figures(self) -> dict[str, int | float | bool | None]:
        """As users see it: what is unknown is null, never 0."""
        tokens = {"input": self.input, "output": self.output, "cached": self.cached, "reasoning": self.reasoning}
        return {
            **{f"{name}_tokens": count if self.metered else None for name, count in tokens.items()},
            "cost_usd": self.nanos / NANOS_PER_DOLLAR if self.priced else None,
            "incomplete": self.priced < self.calls,
        }


UNKNOWN_CALL = Tally(calls=1)
