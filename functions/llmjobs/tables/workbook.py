"""XLSX. Import this only where it is needed, since openpyxl is large.

openpyxl can only read a sheet from its top, and holds every text of the workbook in memory. So we cut the sheet's XML
into runs of rows and hand it those, and keep the texts on disk.
"""

import re
import warnings
from array import array
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from tempfile import TemporaryFile
from typing import IO, Any
from xml.etree.ElementTree import Element, fromstring

from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import BUILTIN_FORMATS, BUILTIN_FORMATS_MAX_SIZE
from openpyxl.styles.stylesheet import apply_stylesheet
from openpyxl.utils import column_index_from_string, get_column_letter
from openpyxl.worksheet._reader import WorkSheetParser
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from llmjobs import limits
from llmjobs.tables.cells import ErrorValue, Line, SourceCell, Typed, is_blank
from llmjobs.tables.finding import headed, no_such_columns
from llmjobs.tables.headings import folded, headings_in, top_of
from llmjobs.tables.layout import Cursor, Layout, TableRecord, UnreadableTable, listed, padded
from llmjobs.tables.stored import damage_as

_PIECE_BYTES = 256 * limits.KB
# Styles and the like are parsed whole, at some twenty times their size.
_SMALL_PART_BYTES = 10 * limits.MB
_MERGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+)(\d+):[A-Z]+(\d+)["']""")
_ESCAPED = re.compile(r"_x(00[01][0-9A-Fa-f]|005[Ff])_")
_FORMULA, _TEXT, _RUN = (f"{{{SHEET_MAIN_NS}}}{tag}" for tag in ("f", "t", "r"))

# It warns of features that it would lose on saving, which we never do.
warnings.filterwarnings("ignore", module="openpyxl")


def find(file: IO[bytes], name: str, columns: Sequence[str], chosen: str | None) -> Layout:
    with _opened(file, name) as book:
        sheets = every = book.sheets(hidden_too=chosen is not None)
        if chosen is not None and not (sheets := [each for each in every if folded(each) == folded(chosen)]):
            raise UnreadableTable(f"{name} has no sheet {chosen!r}. Its sheets are {listed(every)}.")
        tops = {sheet: top_of(book.first_lines(sheet)) for sheet in sheets}
    found = {sheet: line for sheet, top in tops.items() if (line := headings_in(top, columns))}
    if not found:
        raise no_such_columns(name, {f"{name}, sheet {sheet}": top for sheet, top in tops.items()}, columns)
    if len(found) > 1:
        advice = "Name one with --sheet, or as input.sheet."
        raise UnreadableTable(f"The sheets {listed(found)} of {name} all have these columns. {advice}")
    [(sheet, headings)] = found.items()
    notes = [f"Reading the sheet {sheet!r}, the only one with these columns."] * (len(sheets) > 1)
    place, start = f"{name}, sheet {sheet}", Cursor(headings[0])
    return headed(
        Layout(format="xlsx", place=place, headings=[], start=start, sheet=sheet, notes=notes), tops[sheet], headings
    )


def records(file: IO[bytes], layout: Layout, cursor: Cursor) -> Iterator[TableRecord]:
    with _opened(file, layout.place) as book:
        for record in book.rows(layout.sheet, cursor):
            if record.fault:
                raise UnreadableTable(f"{layout.place}: {record.fault}")
            yield record._replace(cells=padded(record.cells, len(layout.headings)))


@contextmanager
def _opened(file: IO[bytes], name: str) -> Iterator["_Workbook"]:
    advice = "Open it, and save it again as .xlsx without a password."
    message = f"{name} is damaged, has a password, or is not an .xlsx workbook. {advice}"
    with damage_as(message, file), ExitStack() as cleanup:
        yield _Workbook(file, name, cleanup)


class _Workbook:
    def __init__(self, file: IO[bytes], name: str, cleanup: ExitStack) -> None:
        self._reader: Any = ExcelReader(file, read_only=True, data_only=True, keep_links=False)
        self._archive, self._cleanup = cleanup.enter_context(self._reader.archive), cleanup
        sizes = {each.filename: each.file_size for each in self._archive.infolist()}
        small = ("styles.xml", "workbook.xml", "workbook.xml.rels", "[Content_Types].xml")
        if sum(size for part, size in sizes.items() if part.endswith(".xml")) > limits.WORKBOOK_XML_BYTES:
            raise UnreadableTable(f"{name} holds over {limits.WORKBOOK_XML_BYTES // limits.MB} MB of data. Split it.")
        if any(size > _SMALL_PART_BYTES for part, size in sizes.items() if part.endswith(small)):
            raise UnreadableTable(f"{name} has too many styles or names. Copy its table into a new workbook.")
        self._reader.read_manifest()
        self._reader.read_workbook()
        apply_stylesheet(self._archive, self._reader.wb)
        self._sheets = {
            sheet.name: (part.target, sheet.state)
            for sheet, part in self._reader.parser.find_sheets()
            if part.target in sizes and "chartsheet" not in part.Type
        }
        # Libraries that write formulas without computing them set this, and store 0 as each one's value.
        self._is_uncomputed = b'fullCalcOnLoad="1"' in self._archive.read(self._reader.parser.workbook_part_name)

    def sheets(self, *, hidden_too: bool) -> list[str]:
        return [name for name, (_, state) in self._sheets.items() if hidden_too or state == "visible"]

    def first_lines(self, sheet: str) -> Iterator[Line]:
        return (record[:2] for record in self.rows(sheet, Cursor()))

    def rows(self, sheet: str, cursor: Cursor) -> Iterator[TableRecord]:
        """A cell that is merged downwards counts in each of its rows, so the cursor stays before its first."""
        book, (part, _) = self._reader.wb, self._sheets[sheet]
        formats = {"date_formats": book._date_formats, "timedelta_formats": book._timedelta_formats}
        parser: Any = WorkSheetParser(None, self._texts, True, book.epoch, **formats)  # type: ignore[arg-type]
        parser.row_counter, merges, resume = cursor.before, self._merges(part), cursor
        spanning: dict[int, tuple[int, SourceCell]] = {}
        with self._archive.open(part) as xml:
            for offset, elements in _runs_of(xml, b"sheetData", b"row", cursor.offset):
                if all(last <= parser.row_counter for last, _ in spanning.values()):
                    resume = Cursor(0, offset, parser.row_counter)
                parser.row_dimensions.clear()
                for element in elements:
                    number, cells, fault = self._row(parser, element)
                    spanning = {column: span for column, span in spanning.items() if span[0] >= number}
                    spanning |= {at: (last, cells[at]) for at, last in merges.get(number, ()) if at < len(cells)}
                    for column, (_, cell) in spanning.items():
                        cells += [""] * (column + 1 - len(cells))
                        cells[column] = cell
                    if number > cursor.number:
                        yield TableRecord(number, tuple(cells), resume._replace(number=number), fault)

    def _row(self, parser: Any, element: Element) -> tuple[int, list[SourceCell], str | None]:
        """Up to its last value, since a row can have thousands of formatted, empty cells."""
        (number, parsed), cells, fault = parser.parse_row(element), list[SourceCell](), None
        for written, each in zip(element, parsed, strict=True):
            value, column = each["value"], each["column"]
            lacks_value = each["data_type"] == "n" and (value is None or (self._is_uncomputed and value == 0))
            if lacks_value and not fault and written.find(_FORMULA) is not None:
                fault = (
                    f"the formula in {get_column_letter(column)}{number} has never been computed. "
                    "Open the workbook in a spreadsheet program and save it."
                )
            if value is not None and not is_blank(cell := self._cell(each)):
                cells += [""] * (column - len(cells))
                cells[column - 1] = cell
        return number, cells, fault

    def _cell(self, parsed: dict[str, Any]) -> SourceCell:
        value, book = parsed["value"], self._reader.wb
        if parsed["data_type"] == "e":
            return ErrorValue(value)
        if isinstance(value, str):
            return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), value).replace("\r\n", "\n")
        code = book._cell_styles[parsed["style_id"] or 0].numFmtId
        own = code - BUILTIN_FORMATS_MAX_SIZE
        return Typed(value, BUILTIN_FORMATS.get(code, "General") if own < 0 else book._number_formats[own])

    def _merges(self, part: str) -> dict[int, set[tuple[int, int]]]:
        """By their first row, the column and the last row of merged cells. They are listed after all the rows."""
        merges, tail = dict[int, set[tuple[int, int]]](), b""
        with self._archive.open(part) as xml:
            for piece in iter(partial(xml.read, limits.MB), b""):
                for column, first, last in _MERGE.findall(tail + piece):
                    if first != last:
                        span = (column_index_from_string(column.decode()) - 1, int(last))
                        merges.setdefault(int(first), set()).add(span)
                tail = piece[-100:]
        return merges

    @cached_property
    def _texts(self) -> "_SharedTexts":
        texts = _SharedTexts(self._cleanup.enter_context(TemporaryFile()))  # noqa: SIM115
        if part := self._reader.package.find(SHARED_STRINGS):
            with self._archive.open(part.PartName[1:]) as xml:
                for _, elements in _runs_of(xml, b"sst", b"si", 0):
                    texts.extend(elements)
        return texts


class _SharedTexts:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._ends = file, array("q", [0])

    def extend(self, items: Element) -> None:
        for item in items:
            # Formatted text comes in runs. A phonetic reading beside them is not part of it.
            runs = (
                each.text if each.tag == _TEXT else each.findtext(_TEXT) for each in item if each.tag in (_TEXT, _RUN)
            )
            self._ends.append(self._ends[-1] + self._file.write("".join(filter(None, runs)).encode()))

    def __getitem__(self, index: int) -> str:
        self._file.seek(self._ends[index])
        return self._file.read(self._ends[index + 1] - self._ends[index]).decode()


def _runs_of(xml: IO[bytes], parent: bytes, child: bytes, offset: int) -> Iterator[tuple[int, Element]]:
    """From `offset` on, `parent` with a few of its children at a time, and the offset of the first of them."""
    pending = xml.read(_PIECE_BYTES)
    while not (opening := re.search(rb"<(\w+:|)%s(?:\s[^>]*?)?(/?)>" % parent, pending)):
        if len(pending) > _SMALL_PART_BYTES or not (more := xml.read(_PIECE_BYTES)):
            raise ValueError("no data")
        pending += more
    head, prefix = pending[: opening.end()], opening[1]
    if b"<!DOCTYPE" in head:
        raise ValueError("entities could stand for gigabytes")
    if opening[2]:
        return
    closing, child_end = b"</%s%s>" % (prefix, parent), b"</%s%s>" % (prefix, child)
    tail = closing if parent == b"sst" else closing + b"</%sworksheet>" % prefix
    offset, pending = max(offset, len(head)), b""
    xml.seek(offset)
    while True:
        pending += (more := xml.read(_PIECE_BYTES))
        is_last = (end := pending.find(closing)) >= 0
        if not is_last and (end := pending.rfind(child_end)) >= 0:
            end += len(child_end)
        if end >= 0:
            root = fromstring(head + pending[:end] + tail)
            yield offset, root if parent == b"sst" else root[-1]
            offset, pending = offset + end, pending[end:]
        if is_last:
            return
        if not more or len(pending) > limits.ROW_CHARS:
            raise ValueError("a row has no end")
