"""A table on this computer as a run's source. It is read here too, so that the output can keep its cells' formats."""

import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from llmjobs import jsontext, limits
from llmjobs.errors import RequestError
from llmjobs.tables.cells import cell_of, is_blank
from llmjobs.tables.layout import Format, TableRecord, padded
from llmjobs.tables.reading import find_table, records
from llmjobs_cli import extras
from llmjobs_cli.client import Client
from llmjobs_cli.client.transport import given
from llmjobs_cli.errors import CommandError
from llmjobs_cli.run.items import Body, Item, Source, fingerprint, upload_copy
from llmjobs_cli.run.journal import Journal
from llmjobs_cli.terminal import note


class Table(Source):
    """It works on a copy in `scratch`, so that an edit during the run cannot pair rows with other rows' answers.

    With `whole_rows`, the columns that are not named count as a row's content too.
    """

    def __init__(
        self, path: Path, kind: Format, columns: Sequence[str], reading: Body, scratch: Path, *, whole_rows: bool
    ) -> None:
        if kind == "parquet":
            extras.require_parquet()
        self._copy, self._reading, self._whole_rows = scratch / path.name, reading, whole_rows
        self._file_id: str | None = None
        with _faults_of(path):
            if path.stat().st_size > limits.FILE_BYTES:
                raise CommandError(f"{path} is over {limits.FILE_BYTES // limits.MB} MB. Put it in S3, or split it.")
            shutil.copyfile(path, self._copy)
            with self._copy.open("rb") as file:
                self._layout = layout = find_table(file, str(path), kind, columns, **reading)
            used = {index for index, heading in enumerate(layout.headings) if heading.strip()}
            others: dict[str, None] = {}
            for record in self._records():
                used.update(
                    index for index, cell in enumerate(record.cells) if index not in used and not is_blank(cell)
                )
                others |= dict.fromkeys(record.others)
        self._used, self._others = sorted(used), list(others)
        self.headings = [*(str(padded(layout.headings, max(used) + 1)[index]) for index in self._used), *others]
        self.kinds = [layout.kinds[index] for index in self._used if index < len(layout.kinds)]
        for text in layout.notes:
            note(text)

    def items(self) -> Iterator[Item]:
        layout = self._layout
        for record in self._records():
            cells, values, fault = padded(record.cells, self._used[-1] + 1), layout.values(record), layout.fault(record)
            shown = [
                *(cells[index] for index in self._used),
                *(cell_of(record.others.get(name)) for name in self._others),
            ]
            content = fingerprint(layout.row(record) if self._whole_rows else values, fault)
            yield Item(f"row {record.number}", content, shown, fault, layout.is_empty(record), values)

    def left_out(self, answered: Collection[int]) -> Collection[int]:
        return super().left_out(answered) if answered else ()

    def upload(self, client: Client, journal: Journal, left_out: Collection[int]) -> Body:
        if not left_out:
            self._file_id = self._file_id or upload_copy(client, self._copy)
            return given(file_id=self._file_id, format=self._layout.format, **self._reading)
        rest = self._copy.with_name(f"{self._copy.name}.jsonl")
        with rest.open("wb") as file:
            for position, item in enumerate(self.items()):
                file.write(b"" if position in left_out else jsontext.dump(item.values) + b"\n")
        return {"file_id": upload_copy(client, rest), "format": "jsonl"}

    def _records(self) -> Iterator[TableRecord]:
        with self._copy.open("rb") as file:
            yield from records(file, self._layout)


@contextmanager
def _faults_of(path: Path) -> Iterator[None]:
    try:
        yield
    except RequestError as error:
        raise CommandError(error.message) from None
    except OSError as error:
        raise CommandError(f"{path} cannot be read: {error.strerror}.") from None
