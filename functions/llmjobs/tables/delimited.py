"""CSV and TSV."""

import csv
from collections.abc import Iterator, Sequence
from typing import IO

from llmjobs import limits
from llmjobs.tables.cells import Line
from llmjobs.tables.finding import headed, no_such_columns
from llmjobs.tables.headings import filled, headings_in, likeliest, top_of
from llmjobs.tables.layout import Cursor, Format, Layout, TableRecord, UnreadableTable, padded
from llmjobs.tables.text import FENCE, encoding_of, is_text, lines_from, not_text, too_long

_SEPARATORS = ",;\t|"
# For a table of one column, whose cells may hold any of the others.
_NO_SEPARATOR = "\x1f"


class Malformed(UnreadableTable):
    """With another separator, the file may be in order."""


def find(file: IO[bytes], name: str, kind: Format, columns: Sequence[str], stated_encoding: str | None) -> Layout:
    """The separator is the one that gives the most headings."""
    encoding, offset = encoding_of(file, stated_encoding)
    faults: dict[str, Malformed] = {}
    ends: dict[tuple[str, int], Cursor] = {}

    def until_fault(separator: str) -> Iterator[Line]:
        try:
            for number, cells, cursor, *_ in _rows(file, name, encoding, separator, Cursor(offset=offset)):
                if filled(cells):
                    ends[separator, number] = cursor
                    yield number, cells
        except Malformed as error:
            faults[separator] = error

    separators = sorted(_SEPARATORS, key=lambda each: (each == "\t") != (kind == "tsv"))
    tops = {separator: top_of(until_fault(separator)) for separator in separators}
    found = {separator: line for separator, top in tops.items() if (line := headings_in(top, columns))}
    if not found:
        separator = max(tops, key=lambda each: filled(likeliest(tops[each], columns)[1]) if tops[each] else 0)
        raise faults.get(separator) or no_such_columns(name, {name: tops[separator]}, columns)
    separator = max(found, key=lambda each: len(found[each][1]))
    number, cells = found[separator]
    layout = Layout(
        format=kind,
        place=name,
        headings=[],
        start=ends[separator, number],
        separator=separator if len(cells) > 1 else _NO_SEPARATOR,
        encoding=encoding,
    )
    return headed(layout, tops[separator], found[separator])


def records(file: IO[bytes], layout: Layout, cursor: Cursor) -> Iterator[TableRecord]:
    width = len(layout.headings)
    for record in _rows(file, layout.place, layout.encoding, layout.separator, cursor):
        if len(record.cells) != width:
            if filled(record.cells[width:]):
                raise Malformed(
                    f"{layout.place}, row {record.number}, has {len(record.cells)} cells under {width} headings. "
                    "A cell that holds the separator must be in quotation marks."
                )
            record = record._replace(cells=padded(record.cells[:width], width))
        yield record


def _rows(file: IO[bytes], place: str, encoding: str, separator: str, cursor: Cursor) -> Iterator[TableRecord]:
    """A row's number is the one that a spreadsheet shows, where a line break in a cell does not count."""
    number, offset, length = cursor.number, cursor.offset, 0

    def lines() -> Iterator[str]:
        nonlocal offset, length
        for line, end in lines_from(file, place, encoding, offset):
            offset, length = end, length + len(line)
            if not is_text(line):
                raise not_text(f"{place}, row {number + 1},")
            if length > limits.ROW_CHARS:
                raise Malformed(f"{too_long(place).message} Is a quotation mark in row {number + 1} not closed?")
            yield line

    csv.field_size_limit(limits.ROW_CHARS)
    try:
        for cells in csv.reader(lines(), delimiter=separator, strict=True):
            number, length = number + 1, 0
            if len(cells) != 1 or not FENCE.fullmatch(cells[0]):
                yield TableRecord(number, tuple(cells), Cursor(number, offset))
    except csv.Error as error:
        raise Malformed(
            f"{place}, row {number + 1}, cannot be read ({error}). A cell that begins with a quotation mark must "
            "end with one, and those within it must be doubled."
        ) from None
