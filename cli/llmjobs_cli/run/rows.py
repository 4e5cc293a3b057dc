"""One input's outcome, as a row."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from llmjobs.batches.schemas import LineResult
from llmjobs.protocols import read_answer
from llmjobs.shapes import Usage
from llmjobs_cli.run.inputs import Input
from llmjobs_cli.run.journal import CANCELLED
from llmjobs_cli.run.schema import Shape
from llmjobs_cli.run.tables.cells import SourceCell

_STATUS_BY_CODE = dict.fromkeys(CANCELLED, "cancelled") | {"batch_expired": "expired"}
_CUT_SHORT = {
    "length": "The answer was cut off at the token limit.",
    "content_filter": "The provider's content filter cut the answer short.",
}


@dataclass(frozen=True)
class Row:
    name: str
    shape: Shape | None
    status: str
    answer: Any = None
    error: str | None = None
    usage: Usage | None = None
    notes: list[str] = field(default_factory=list)
    # The provider's whole body.
    response: dict[str, Any] | None = None
    cells: Sequence[SourceCell] = ()

    def as_repeat(self) -> Self:
        """Without the figures, so that a column's sum is what was paid."""
        return replace(self, usage=None, notes=[*self.notes, "An earlier row has the same prompt, and paid for it."])

    @property
    def figures(self) -> dict[str, Any]:
        return {name: getattr(self.usage, name, None) for name in ("input_tokens", "output_tokens", "cost_usd")}


def unsent_row(item: Input, stopped: str | None) -> Row:
    row = Row(item.name, item.shape, "failed", error=item.fault, cells=item.cells)
    if item.is_empty:
        return replace(row, status="skipped", notes=["The cells that the prompt names are empty."])
    return row if item.fault else replace(row, status="not_run", error=stopped)


def row_of(item: Input, endpoint: str, result: LineResult | None) -> Row:
    if result is None:
        return Row(item.name, item.shape, "failed", error="The service no longer had this result.", cells=item.cells)
    body = result.response.body if result.response else None
    row = Row(item.name, item.shape, "completed", None, None, result.usage, result.notes, body, item.cells)
    if result.error:
        return replace(row, status=_STATUS_BY_CODE.get(result.error.code, "failed"), error=result.error.message)
    answer, notes = read_answer(endpoint, body, wants_json=item.shape is not None), list(result.notes)
    if cut_short := _CUT_SHORT.get(answer.finish_reason or ""):
        notes.append(cut_short)
    if answer.choices > 1:
        notes.append(f"This is the first of {answer.choices} choices. A .jsonl output has them all.")
    return replace(row, answer=answer.value, notes=notes)


@dataclass
class Summary:
    completed: int = 0
    failed: int = 0
    skipped: int = 0
    tokens: int = 0
    cost_usd: float | None = None
    cost_is_partial: bool = False
    why_skipped: str = " as empty"

    @classmethod
    def of(cls, rows: Iterable[Row]) -> Self:
        summary = cls()
        for row in rows:
            summary.completed += row.status == "completed"
            summary.failed += row.status not in ("completed", "skipped")
            summary.skipped += row.status == "skipped"
            if usage := row.usage:
                summary.tokens += (usage.input_tokens or 0) + (usage.output_tokens or 0)
                summary.cost_is_partial |= usage.incomplete
                if usage.cost_usd is not None:
                    summary.cost_usd = (summary.cost_usd or 0) + usage.cost_usd
        return summary

    def __str__(self) -> str:
        rows = f"{self.completed:,} of {self.completed + self.failed:,} rows completed"
        if self.skipped:
            rows += f", and {self.skipped:,} skipped{self.why_skipped}"
        if self.cost_usd is None:
            return f"{rows}; {self.tokens:,} tokens, at an unknown price."
        places = 6 if 0 < self.cost_usd < 0.0001 else 4
        bound = "at least" if self.cost_is_partial else "about"
        return f"{rows}; {self.tokens:,} tokens, {bound} ${self.cost_usd:.{places}f}."
