"""What is known of a table once its headings are found, and its rows as a run sees them."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from llmjobs.errors import RequestError
from llmjobs.tables.cells import ErrorValue, SourceCell, Value, is_blank, json_of, text_of
from llmjobs.tables.headings import folded

Format = Literal["csv", "tsv", "jsonl", "parquet", "xlsx"]
# The type of a column in Parquet.
Kind = Literal["text", "integer", "number", "boolean", "date", "moment", "local moment", "texts"]
FORMATS: dict[str, Format] = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
}
_OTHER_TABLES = (".xls", ".xlsb", ".ods", ".numbers")


class UnreadableTable(RequestError):
    default_code = "unreadable_table"


class Cursor(NamedTuple):
    """Where reading goes on: after the row `number`, which lies at or beyond `offset`."""

    number: int = 0
    offset: int = 0
    # In a workbook, the number of the last row before `offset`.
    before: int = 0


class TableRecord(NamedTuple):
    # As the user's program shows it.
    number: int
    # At least one for each heading.
    cells: tuple[SourceCell, ...]
    # Just after this row.
    cursor: Cursor
    # Why this row alone cannot be read.
    fault: str | None = None
    # In JSON Lines, the fields that the first lines did not have.
    others: Mapping[str, Any] = {}


class Layout(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    format: Format
    # The file, and the sheet if it has any.
    place: str
    # As they are written, so some may be empty or repeated.
    headings: list[str]
    # The columns that the request names, as it spells them.
    columns: list[str] = []
    start: Cursor = Cursor()
    separator: str = ""
    encoding: str = ""
    sheet: str = ""
    kinds: list[Kind] = []
    # What the user should know of how it is read.
    notes: list[str] = []

    @cached_property
    def names(self) -> list[str]:
        """One of its own for each heading."""
        names: dict[str, None] = {}
        for index, heading in enumerate(self.headings):
            name = heading if heading.strip() else _unnamed(index)
            while name in names or (name != heading and name in self.headings):
                name += "_"
            names[name] = None
        return list(names)

    @cached_property
    def indexes(self) -> dict[str, int]:
        return {column: self.index_of(column) for column in self.columns}

    def index_of(self, column: str) -> int:
        alike = [index for index, heading in enumerate(self.headings) if folded(heading) == folded(column)]
        exact = [index for index in alike if self.headings[index].strip() == column]
        if len(found := exact or alike) > 1:
            raise UnreadableTable(f"{self.place} has {len(found)} columns named {column!r}. Rename all but one.")
        return found[0]

    def row(self, record: TableRecord) -> dict[str, Any]:
        """The cells as they are, for a result's `input`. One without a heading is left out if it is empty."""
        row, width = {}, len(self.headings)
        for index, cell in enumerate(record.cells):
            if (index < width and self.headings[index].strip()) or not is_blank(cell):
                row[self.names[index] if index < width else _unnamed(index)] = json_of(cell)
        return row | dict(record.others)

    def values(self, record: TableRecord) -> dict[str, Any]:
        """The named cells as a model gets them, under the request's own spelling. Null is empty text."""
        cells = ((column, record.cells[index]) for column, index in self.indexes.items())
        return {
            column: cell.json if isinstance(cell, Value) and cell.json is not None else text_of(cell).strip()
            for column, cell in cells
        }

    def fault(self, record: TableRecord) -> str | None:
        """Why the row fails, at no cost."""
        for index in self.indexes.values():
            if isinstance(cell := record.cells[index], ErrorValue):
                return f"The cell under {self.headings[index]!r} holds the error {cell}."
        return record.fault

    def is_empty(self, record: TableRecord) -> bool:
        """Whether the row has nothing to ask about."""
        cells = [record.cells[index] for index in self.indexes.values()]
        return bool(cells) and not record.fault and all(map(is_blank, cells))


def _unnamed(index: int) -> str:
    return f"column {index + 1}"


def format_of(name: str) -> Format | None:
    """By a file's name. None if it is no table."""
    if (suffix := PurePosixPath(name).suffix.lower()) in _OTHER_TABLES:
        raise UnreadableTable(f"A {suffix} file cannot be read. Save it as .xlsx or as CSV in UTF-8.")
    return FORMATS.get(suffix)


def listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))


def padded(cells: Sequence[SourceCell], width: int) -> tuple[SourceCell, ...]:
    return (*cells, *[""] * (width - len(cells)))
