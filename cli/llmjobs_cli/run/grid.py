"""Rows as a grid of cells that any spreadsheet can hold."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from llmjobs_cli.run.rows import Row
from llmjobs_cli.run.schema import Shape, leaves
from llmjobs_cli.run.tables.cells import Typed
from llmjobs_cli.terminal import harmless

Cell = str | int | float | bool | Typed | None
# An input table's column by its index, one of our own by its name, or a field of the answer by its path. In a path,
# None stands for the fields that are not in the schema.
Column = int | str | tuple[str | None, ...]

_AFTER = ("error", "input_tokens", "output_tokens", "cost_usd", "notes")
# Excel's limit is 32,767 UTF-16 units, and a CSV cell may get one more character in front.
_CELL_UNITS = 32_000
# Excel keeps 15 digits.
_LARGEST_EXACT = 10**15
_NOT_XML = re.compile("[\ufffe\uffff]")


class Copied(str):
    """A text of the input table."""


def grid(rows: Callable[[], Iterable[Row]], given: Sequence[str] = ()) -> Iterator[list[Cell]]:
    """The headings, and then each row. A text too long for one cell goes on in further columns.

    `given` are the input table's headings. Its columns come first, in place of `name`.
    """
    widths = _measure(rows(), range(len(given)) or ["name"])
    yield list(_headings(widths, given))
    for row in rows():
        cells = _cells(row)
        line: list[Cell] = []
        for column, width in widths.items():
            pieces = cells.get(column, [])
            line += pieces + [None] * (width - len(pieces))
        yield line


def _measure(rows: Iterable[Row], first: Iterable[Column]) -> dict[Column, int]:
    """The columns in order, with the number of cells that each needs."""
    widths: dict[Column, int] = {}
    shapes_seen = set[int]()
    for row in rows:
        if id(row.shape) not in shapes_seen:
            shapes_seen.add(id(row.shape))
            for path in leaves(row.shape or {}):
                widths.setdefault(path, 1)
        for column, pieces in _cells(row).items():
            widths[column] = max(widths.get(column, 1), len(pieces))
    columns: list[Column] = [*first, "status", *(column for column in widths if isinstance(column, tuple)), *_AFTER]
    return {column: widths.get(column, 1) for column in columns}


def _headings(widths: dict[Column, int], given: Sequence[str]) -> Iterator[str]:
    """The input's names stay. Ours give way to them, and the answer's to both."""
    taken = {heading.strip().casefold() for heading in given}

    def free(name: str, prefix: str) -> str:
        while name.casefold() in taken:
            name = f"{prefix}.{name}"
        taken.add(name.casefold())
        return name

    ours = {column: free(column, "run") for column in widths if isinstance(column, str)}
    for column, width in widths.items():
        if isinstance(column, int):
            name: str = Copied(_text(given[column]))
        elif isinstance(column, str):
            name = ours[column]
        else:
            path = ".".join("other_fields" if step is None else step for step in column)
            name = free(_text(path or "answer")[:200], "answer")
        yield name
        yield from (f"{name} (continued {number})" for number in range(2, width + 1))


def _cells(row: Row) -> dict[Column, list[Cell]]:
    values: dict[Column, Any] = {"name": row.name, "status": row.status, "error": row.error}
    values.update(row.figures.items())
    values.update(_fields(row.answer, row.shape or {}, ()))
    values["notes"] = " ".join(row.notes) or None
    cells = {column: _pieces(_cell(value)) for column, value in values.items() if value is not None}
    for index, cell in enumerate(row.cells):
        cells[index] = [Copied(piece) for piece in _pieces(_text(cell))] if isinstance(cell, str) else [cell]
    return cells


def _fields(value: Any, shape: Shape, path: tuple[str, ...]) -> Iterator[tuple[Column, Any]]:
    if not shape or not isinstance(value, dict):
        yield path, value
        return
    for name, inner in shape.items():
        yield from _fields(value.get(name), inner, (*path, name))
    if others := {name: member for name, member in value.items() if name not in shape}:
        yield (*path, None), others


def _cell(value: Any) -> Cell:
    if isinstance(value, str):
        return _text(value)
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < _LARGEST_EXACT):
        return value
    if isinstance(value, list) and all(isinstance(each, str) and each and ";" not in each for each in value):
        return _text("; ".join(value))
    return _text(json.dumps(value, ensure_ascii=False))


def _text(text: str) -> str:
    """Characters that a workbook cannot hold are spelt out, as in \\x07."""
    return _NOT_XML.sub(lambda found: ascii(found[0])[1:-1], harmless(text.replace("\r\n", "\n")))


def _pieces(cell: Cell) -> list[Cell]:
    if not isinstance(cell, str):
        return [cell]
    # A character outside the basic plane takes two units.
    size = _CELL_UNITS if len(cell.encode("utf-16-le")) == 2 * len(cell) else _CELL_UNITS // 2
    return [cell[start : start + size] for start in range(0, len(cell), size)]
