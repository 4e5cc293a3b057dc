"""A table as people save it, read into headings and rows."""

from collections.abc import Iterator, Sequence
from typing import IO

from llmjobs import limits
from llmjobs.tables import delimited, json_lines
from llmjobs.tables.cells import is_blank
from llmjobs.tables.layout import Cursor, Format, Layout, TableRecord, UnreadableTable


def find_table(
    file: IO[bytes],
    name: str,
    kind: Format,
    columns: Sequence[str],
    *,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Layout:
    """The table that has all of `columns`, and at least one row. `name` is the file's, for messages."""
    if sheet is not None and kind != "xlsx":
        raise UnreadableTable(f"A sheet is named, but {name} is not a workbook.")
    if encoding is not None and kind in ("xlsx", "parquet"):
        raise UnreadableTable(f"An encoding is named, but {name} is not a text file.")
    if kind == "xlsx":
        from llmjobs.tables import workbook

        layout = workbook.find(file, name, columns, sheet)
    elif kind == "parquet":
        from llmjobs.tables import parquet

        layout = parquet.find(file, name, columns)
    elif kind == "jsonl":
        layout = json_lines.find(file, name, columns, encoding)
    else:
        layout = delimited.find(file, name, kind, columns, encoding)
    if sum(map(len, layout.headings)) + 4 * len(layout.headings) > limits.HEADINGS_CHARS:
        raise UnreadableTable(f"The headings of {layout.place} come to over {limits.HEADINGS_CHARS:,} characters.")
    layout = layout.model_copy(update={"columns": list(dict.fromkeys(columns))})
    _ = layout.indexes  # This refuses a column that is there twice.
    if not next(records(file, layout), None):
        where = f" under its headings, which are in row {layout.start.number}" * bool(layout.start.number)
        raise UnreadableTable(f"{layout.place} has no rows{where}.", code="empty_table")
    return layout


def records(file: IO[bytes], layout: Layout, cursor: Cursor | None = None) -> Iterator[TableRecord]:
    """The rows after `cursor` that are not empty. Raises UnreadableTable where the rest would be misread.

    Text goes on at once from any cursor. Parquet and workbooks first pass over what is before it, so take many rows of
    those at a time.
    """
    if layout.format == "xlsx":
        from llmjobs.tables.workbook import records as read
    elif layout.format == "parquet":
        from llmjobs.tables.parquet import records as read
    else:
        read = json_lines.records if layout.format == "jsonl" else delimited.records
    for record in read(file, layout, cursor or layout.start):
        if record.fault or record.others or not all(map(is_blank, record.cells)):
            yield record
