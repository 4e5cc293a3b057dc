"""JSON Lines: an object on each line, whose fields are the columns."""

from collections.abc import Iterator, Sequence
from typing import IO, Any

from llmjobs import jsontext, limits
from llmjobs.errors import RequestError
from llmjobs.tables.cells import cell_of
from llmjobs.tables.finding import require
from llmjobs.tables.layout import Cursor, Layout, TableRecord, UnreadableTable
from llmjobs.tables.text import FENCE, encoding_of, is_text, lines_from

_LINES_SEARCHED = 1000
_MOST_HEADINGS = 500


def find(file: IO[bytes], name: str, columns: Sequence[str], stated_encoding: str | None) -> Layout:
    encoding, offset = encoding_of(file, stated_encoding)
    layout = Layout(format="jsonl", place=name, headings=[], start=Cursor(offset=offset), encoding=encoding)
    headings: dict[str, None] = {}
    fault = None
    for count, record in enumerate(records(file, layout, layout.start), 1):
        headings |= dict.fromkeys(record.others)
        fault = fault or record.fault
        if count == _LINES_SEARCHED or record.cursor.offset > limits.ROW_CHARS or len(headings) > _MOST_HEADINGS:
            break
    if fault and not headings:
        raise UnreadableTable(f"{name} is not JSON Lines. {fault}")
    require(name, list(headings), columns)
    return layout.model_copy(update={"headings": list(headings)})


def records(file: IO[bytes], layout: Layout, cursor: Cursor) -> Iterator[TableRecord]:
    lines = lines_from(file, layout.place, layout.encoding, cursor.offset)
    for number, (line, offset) in enumerate(lines, cursor.number + 1):
        # Files that were joined end to end have a byte order mark each.
        if (line := line.lstrip("\ufeff").strip()) and not FENCE.fullmatch(line):
            try:
                fields, fault = _fields(line, f"Line {number}"), None
            except RequestError as error:
                fields, fault = {}, error.message.replace(": line 1 column ", " at column ")
            cells = tuple(cell_of(fields.pop(heading, None)) for heading in layout.headings)
            yield TableRecord(number, cells, Cursor(number, offset), fault, fields)


def _fields(line: str, place: str) -> dict[str, Any]:
    if not is_text(line):
        raise RequestError(f"{place} is not Unicode text. Save the file as UTF-8.")
    if not isinstance(fields := jsontext.parse_strict(line, place), dict):
        raise RequestError(f"{place} must hold one whole JSON object, with no array around.")
    return fields
