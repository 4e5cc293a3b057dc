"""The lines of a workbook's sheets, read with openpyxl a row at a time."""

import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any, Self
from zipfile import ZipFile

from llmjobs import limits
from llmjobs_cli.errors import CommandError
from llmjobs_cli.run.tables.cells import ErrorValue, Line, SourceCell, Typed

XML_BYTES = 500 * limits.MB
# Row by row, openpyxl tells neither of these.
_FORMULA_OR_MERGE = re.compile(rb"""<(?:\w+:)?(?:f[ >/]|mergeCell\s+ref=["']([A-Z]+)(\d+):[A-Z]+(\d+)["'])""")
_ESCAPED = re.compile(r"_x(00[01][0-9A-Fa-f]|005[Ff])_")


class Workbook:
    """Whatever openpyxl raises within `with` is reported as a damaged file."""

    def __init__(self, path: Path) -> None:
        self._path, self._cleanup = path, ExitStack()

    def __enter__(self) -> Self:
        # It warns of features that it would lose on saving, which we never do.
        self._cleanup.enter_context(warnings.catch_warnings(action="ignore"))
        try:
            with ZipFile(self._path) as archive:
                if sum(each.file_size for each in archive.infolist() if each.filename.endswith(".xml")) > XML_BYTES:
                    raise CommandError(f"{self._path} holds over {XML_BYTES // limits.MB} MB of data. Split it.")
                main = b"".join(archive.read(name) for name in archive.namelist() if name.endswith("workbook.xml"))
            # Libraries that write formulas without computing them set this, and store 0 as each one's value.
            self._is_uncomputed = b'fullCalcOnLoad="1"' in main
            self._values = self._load(data_only=True)
        except Exception as error:
            self.__exit__(None, error, None)
            raise
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._cleanup.close()
        if isinstance(error, Exception) and not isinstance(error, CommandError | PermissionError):
            raise CommandError(
                f"{self._path} is damaged, has a password, or is not an .xlsx workbook. "
                "Open it, and save it again as .xlsx without a password."
            ) from error

    def sheet_names(self, *, hidden_too: bool) -> list[str]:
        return [sheet.title for sheet in self._values.worksheets if hidden_too or sheet.sheet_state == "visible"]

    def first_lines(self, name: str) -> Iterator[Line]:
        """Quick, since it neither checks formulas nor fills merged cells."""
        return ((number, tuple(map(_cell, row))) for number, row in enumerate(_rows(self._values[name]), 1))

    def lines(self, name: str) -> Iterator[Line]:
        """A cell that is merged downwards counts in each of its rows."""
        has_formulas, merges = self._scan(name)
        formulas = _rows(self._load(data_only=False)[name]) if has_formulas else repeat(())
        spanning: dict[int, tuple[int, SourceCell]] = {}
        for number, (row, written) in enumerate(zip(_rows(self._values[name]), formulas, strict=False), 1):
            for stored, formula in zip(row, written, strict=False):
                if formula.data_type == "f" and self._lacks_value(stored):
                    raise CommandError(
                        f"{self._path}, sheet {name}: the formula in {formula.coordinate} has never been computed. "
                        "Open the workbook in a spreadsheet program and save it."
                    )
            cells = list(map(_cell, row))
            spanning = {column: span for column, span in spanning.items() if span[0] >= number}
            spanning |= {column: (last, cells[column]) for column, last in merges.get(number, ()) if column < len(row)}
            for column, (_, cell) in spanning.items():
                cells += [""] * (column + 1 - len(cells))
                cells[column] = cell
            yield number, tuple(cells)

    def _lacks_value(self, cell: Any) -> bool:
        return cell.data_type == "n" and (cell.value is None or (self._is_uncomputed and cell.value == 0))

    def _load(self, *, data_only: bool) -> Any:
        from openpyxl import load_workbook  # Slow to import.

        book = load_workbook(self._path, read_only=True, data_only=data_only, keep_links=False)
        return self._cleanup.enter_context(closing(book))

    def _scan(self, name: str) -> tuple[bool, dict[int, set[tuple[int, int]]]]:
        """Whether the sheet has formulas; and by their first row, the column and the last row of merged cells."""
        from openpyxl.utils import column_index_from_string

        has_formulas, merges, tail = False, dict[int, set[tuple[int, int]]](), b""
        with self._values[name]._get_source() as xml:
            for piece in iter(partial(xml.read, limits.MB), b""):
                for column, first, last in _FORMULA_OR_MERGE.findall(tail + piece):
                    has_formulas |= not column
                    if first != last:
                        span = (column_index_from_string(column.decode()) - 1, int(last))
                        merges.setdefault(int(first), set()).add(span)
                tail = piece[-100:]
        return has_formulas, merges


def _rows(sheet: Any) -> Any:
    # Some programs state a size that is too small, which would drop rows.
    sheet.reset_dimensions()
    return sheet.iter_rows()


def _cell(cell: Any) -> SourceCell:
    if cell.value is None:
        return ""
    if cell.data_type == "e":
        return ErrorValue(cell.value)
    if isinstance(cell.value, str):
        return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), cell.value).replace("\r\n", "\n")
    return Typed(cell.value, cell.number_format)
