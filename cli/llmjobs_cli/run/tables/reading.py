"""A table as people save it, read into headings and rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from llmjobs import limits
from llmjobs_cli.errors import CommandError
from llmjobs_cli.run.tables.cells import Line, is_blank, text_of
from llmjobs_cli.run.tables.delimited import SEPARATORS, Malformed, lines_of
from llmjobs_cli.run.tables.headings import filled, folded, headings_in, likeliest, missing_from, top_of
from llmjobs_cli.run.tables.workbook import Workbook
from llmjobs_cli.terminal import note

WORKBOOKS = (".xlsx", ".xlsm")
TABLES = (".csv", ".tsv", *WORKBOOKS)
OTHER_TABLES = (".xls", ".xlsb", ".ods", ".numbers")


@dataclass(frozen=True)
class Table:
    # The file, and the sheet if it has any.
    place: str
    headings: Sequence[str]
    # Each has a cell for each heading. Empty rows, and columns without a heading or a value, are left out.
    rows: Sequence[Line]

    def index_of(self, column: str) -> int:
        alike = [index for index, heading in enumerate(self.headings) if folded(heading) == folded(column)]
        exact = [index for index in alike if self.headings[index].strip() == column]
        if len(found := exact or alike) > 1:
            raise CommandError(f"{self.place} has {len(found)} columns named {column!r}. Rename all but one.")
        return found[0]


def read_table(path: Path, columns: Sequence[str], sheet: str | None = None) -> Table:
    """The table in `path` that has all of `columns`."""
    try:
        return _from_workbook(path, columns, sheet) if path.suffix.lower() in WORKBOOKS else _from_text(path, columns)
    except OSError as error:
        raise CommandError(f"{path} cannot be read: {error.strerror}.") from None


def _from_workbook(path: Path, columns: Sequence[str], chosen: str | None) -> Table:
    with Workbook(path) as book:
        names = every = book.sheet_names(hidden_too=chosen is not None)
        if chosen is not None and not (names := [name for name in every if folded(name) == folded(chosen)]):
            raise CommandError(f"{path} has no sheet {chosen!r}. Its sheets are {_listed(every)}.")
        # Merged headings are whole only in `lines`, so those decide. A sheet without the names is passed over.
        tops = {name: top_of(book.first_lines(name)) for name in names}
        tops |= {name: top_of(book.lines(name)) for name, top in tops.items() if _mentions(top, columns)}
        found = {name: line for name, top in tops.items() if (line := headings_in(top, columns))}
        if not found or not columns:
            raise _no_such_columns(path, {f"{path}, sheet {name}": top for name, top in tops.items()}, columns)
        if len(found) > 1:
            raise CommandError(f"The sheets {_listed(found)} of {path} all have these columns. Name one with --sheet.")
        [(name, headings)] = found.items()
        if len(names) > 1:
            note(f"Reading the sheet {name!r}, the only one with these columns.")
        return _table(f"{path}, sheet {name}", headings, book.lines(name))


def _mentions(top: Sequence[Line], columns: Sequence[str]) -> bool:
    return not missing_from((0, tuple(cell for _, cells in top for cell in cells)), columns)


def _from_text(path: Path, columns: Sequence[str]) -> Table:
    """The separator is the one that gives the most headings. In a table of one column, it is one that no row has."""
    tops: dict[str, list[Line]] = {}
    faults: dict[str, Malformed] = {}
    for separator in sorted(SEPARATORS, key=lambda each: (each == "\t") != (path.suffix.lower() == ".tsv")):
        tops[separator] = top_of(_until_fault(path, separator, faults))
    found = {separator: line for separator, top in tops.items() if (line := headings_in(top, columns))}
    if not found or not columns:
        separator = max(tops, key=lambda each: filled(likeliest(tops[each], columns)[1]) if tops[each] else 0)
        raise faults.get(separator) or _no_such_columns(path, {str(path): tops[separator]}, columns)
    widest = max(len(cells) for _, cells in found.values())
    errors = []
    for separator in (each for each, (_, cells) in found.items() if len(cells) == widest):
        try:
            return _table(str(path), found[separator], _within(path, found[separator], lines_of(path, separator)))
        except Malformed as error:
            errors.append(error)
    raise errors[0]


def _until_fault(path: Path, separator: str, faults: dict[str, Malformed]) -> Iterable[Line]:
    try:
        yield from lines_of(path, separator)
    except Malformed as error:
        faults[separator] = error


def _within(path: Path, headings: Line, lines: Iterable[Line]) -> Iterable[Line]:
    width = len(headings[1])
    for number, cells in lines:
        if number > headings[0] and filled(cells[width:]):
            raise Malformed(
                f"{path}, row {number}, has {len(cells)} cells under {width} headings. "
                "A cell that holds the separator must be in quotation marks."
            )
        yield number, cells


def _table(place: str, headings: Line, lines: Iterable[Line]) -> Table:
    rows: list[Line] = []
    used = {index for index, cell in enumerate(headings[1]) if not is_blank(cell)}
    above, width = 0, max(used) + 1
    for number, cells in lines:
        if number < headings[0]:
            above += bool(filled(cells))
        elif number > headings[0] and (values := [index for index, cell in enumerate(cells) if not is_blank(cell)]):
            if len(rows) == limits.BATCH_REQUESTS:
                raise CommandError(f"{place} has over {limits.BATCH_REQUESTS:,} rows, which is the limit. Split it.")
            used.update(values)
            # A workbook can have thousands of formatted, empty cells in each row.
            rows.append((number, cells[: max(values[-1] + 1, width)]))
    if not rows:
        raise CommandError(f"{place} has no rows under its headings, which are in row {headings[0]}.")
    if above:
        note(f"The headings are in row {headings[0]}. What stands above them is left out.")
    order = sorted(used)

    def squared(line: Line) -> Line:
        return line[0], tuple(line[1][index] if index < len(line[1]) else "" for index in order)

    for index, row in enumerate(rows):
        rows[index] = squared(row)
    return Table(place, [text_of(cell) for cell in squared(headings)[1]], rows)


def _no_such_columns(path: Path, tops: Mapping[str, Sequence[Line]], columns: Sequence[str]) -> CommandError:
    faults = [] if columns else ["The prompt names no column. Write one as {{ Column name }}."]
    for place, top in tops.items():
        if top:
            line = likeliest(top, columns)
            missing = missing_from(line, columns)
            names = _listed(text_of(cell)[:80] for cell in line[1] if not is_blank(cell))
            lacks = f" has no column {_listed(missing)}." if missing else ":"
            faults.append(f"{place}{lacks} Its columns, in row {line[0]}, are {names}.")
    return CommandError("\n".join(faults) if any(tops.values()) else f"{path} is empty.")


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))
