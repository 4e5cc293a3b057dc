"""The lines of a CSV or TSV file."""

import csv
import json
from collections.abc import Iterator
from pathlib import Path

from llmjobs import limits
from llmjobs_cli.errors import CommandError
from llmjobs_cli.run.tables.cells import Line

SEPARATORS = ",;\t|"


class Malformed(CommandError):
    """With another separator, the file may be in order."""


def lines_of(path: Path, separator: str) -> Iterator[Line]:
    """A line's number is that of its row in a spreadsheet, where a line break in a cell does not count."""
    with path.open("rb") as start:
        encoding = json.detect_encoding(start.read(4))
    csv.field_size_limit(limits.REQUEST_BYTES)
    number = 0
    with path.open(encoding=encoding) as file:
        try:
            for number, cells in enumerate(csv.reader(file, delimiter=separator, strict=True), 1):
                yield number, tuple(cells)
        except UnicodeError:
            raise CommandError(f'{path} is not Unicode text. Save it as "CSV UTF-8", or as .xlsx.') from None
        except csv.Error as error:
            raise Malformed(
                f"{path}, row {number + 1}, cannot be read ({error}). A cell that begins with a quotation mark must "
                "end with one, and those within it must be doubled."
            ) from None
