"""In words: what a run would cost, and the line that it ends with."""

from collections.abc import Iterable
from dataclasses import dataclass

from llmjobs.estimates.schemas import Estimate
from llmjobs.shapes import Usage
from llmjobs.tables.grid import Row


@dataclass
class Summary:
    completed: int = 0
    failed: int = 0
    skipped: int = 0
    reused: int = 0
    tokens: int = 0
    cost_usd: float | None = None
    saved_usd: float = 0
    cost_is_partial: bool = False
    why_skipped: str = " as empty"

    def count(self, rows: Iterable[Row]) -> None:
        for row in rows:
            self.completed += row.status == "completed"
            self.failed += row.status not in ("completed", "skipped")
            self.skipped += row.status == "skipped"

    def add(self, usage: Usage) -> None:
        self.tokens += (usage.input_tokens or 0) + (usage.output_tokens or 0)
        self.cost_is_partial |= usage.incomplete
        self.saved_usd += usage.saved_usd or 0
        if usage.cost_usd is not None:
            self.cost_usd = (self.cost_usd or 0) + usage.cost_usd

    def __str__(self) -> str:
        rows = f"{self.completed:,} of {self.completed + self.failed:,} rows completed"
        if self.skipped:
            rows += f", and {self.skipped:,} skipped{self.why_skipped}"
        bound = "at least" if self.cost_is_partial else "about"
        price = "at an unknown price" if self.cost_usd is None else f"{bound} {dollars(self.cost_usd)}"
        sentences = [
            f"{rows}; {self.tokens:,} tokens, {price}.",
            self.reused and f"{self.reused:,} reused an answer.",
            self.saved_usd and f"Saved {dollars(self.saved_usd)} against the list price.",
        ]
        return " ".join(str(each) for each in sentences if each)


def dollars(amount: float) -> str:
    return f"${amount:.{6 if 0 < amount < 0.0001 else 4}f}"


def describe(estimate: Estimate | None) -> str:
    if not estimate or not estimate.requests:
        return "Every row has its answer already, so a run would cost nothing."
    pictures = f", {estimate.picture_tokens:,} for pictures" * bool(estimate.picture_tokens)
    mark = " (incomplete)" * estimate.incomplete
    lines = [
        f"Requests: {estimate.requests:,}"
        + f", and {estimate.reused:,} more with an answer to reuse" * bool(estimate.reused),
        f"Tokens:   about {estimate.input_tokens:,} in{pictures}, {estimate.output_tokens:,} out",
        f"Normal:   {_roughly(estimate.cost_usd.normal)}{mark}",
        f"Economy:  {_roughly(estimate.cost_usd.economy)}{mark}",
        "",
        "No model was called. This assumes:",
        *(f"- {sentence}" for sentence in estimate.assumptions),
    ]
    return "\n".join(lines)


def _roughly(cost: float | None) -> str:
    return "unknown" if cost is None else f"about ${cost:,.{2 if cost >= 1 else 4 if cost >= 0.001 else 6}f}"
