"""The first stage: copy the source into pieces. So a fault anywhere in it, or a change, comes before any call."""

import re
from functools import partial

from llmjobs import limits
from llmjobs.aws.bucket import Bucket
from llmjobs.errors import RequestError, TooLarge
from llmjobs.files.actions import BINARY
from llmjobs.files.store import File, publish, reserve
from llmjobs.ids import new_token
from llmjobs.jobs.children.store import finish_move
from llmjobs.jobs.schemas import Status
from llmjobs.runs.calls import draft_call
from llmjobs.runs.matching import save_marks
from llmjobs.runs.model import Position, Reading, Run, Stage
from llmjobs.runs.pieces import SKIPPED, dump_row, read_object, save_piece
from llmjobs.runs.recipes import LinesRecipe, read_recipe
from llmjobs.runs.records import Read, Records, filename_of
from llmjobs.runs.sources import Entry, Source
from llmjobs.service import Service
from llmjobs.tables.layout import Layout

DOCUMENT_PURPOSE = "run_input"
_PIECE_ROWS = 1000
_PIECE_BYTES = limits.MB
# Parquet and workbooks are slow to take up in the middle, so a move goes far.
_MOVE_PIECES = 200
_MOVE_SECONDS = 20
_NOTES = 10


def save_source(bucket: Bucket, run: Run, source: Source) -> None:
    bucket.put(f"{run.folder}source.json", source.model_dump_json(exclude_defaults=True).encode())


def read_layout(bucket: Bucket, run: Run) -> Layout | None:
    """That of the source's first table."""
    content = bucket.get(f"{run.folder}layout.json")
    return Layout.model_validate_json(content) if content else None


def read_source(service: Service, run: Run) -> None:
    """Raises a RequestError if the source cannot be read."""
    bucket, start = service.bucket, run.reading.position
    source = Source.model_validate_json(read_object(bucket, f"{run.folder}source.json"))
    recipe = read_recipe(bucket, run)
    records = Records(service, run.tenant, source, recipe, by_admin=not run.by_member)
    copy, position, until = _Copy(bucket, run), None, service.clock.now() + _MOVE_SECONDS
    for read in records.after(start, partial(_keep_document, service, run)):
        if isinstance(recipe, LinesRecipe):
            _check_line(service, run, recipe, read, source.entries[read.file].name)
        copy.add(read)
        if copy.is_full or service.clock.now() >= until:
            position = read.after
            break
    reading = copy.close(position or Position())
    if not reading.rows and not position:
        raise RequestError(f"{source.name} has no rows.", code="empty_table")
    counts = run.counts.but(total=reading.rows, skipped=copy.skipped, refused=copy.refused, failed=copy.refused)

    def change(row: Run) -> Run:
        row = row.but(status=Status.IN_PROGRESS, stage=Stage.READING if position else Stage.MATCHING)
        return row.but(reading=reading, counts=counts, columns=copy.columns, notes=copy.notes)

    finish_move(service, run, service.clock.now(), change)


def _check_line(service: Service, run: Run, recipe: LinesRecipe, read: Read, name: str) -> None:
    """A program wrote a batch file, so one bad request is a mistake to mend before the others are paid for."""
    assert read.cursor
    try:
        draft_call(service, run, recipe.request_for(recipe.record_of(read.row)), run.job_id(0))
    except RequestError as error:
        # What a job calls its payload, a line calls its body.
        message = re.sub(r"^payload\b", "body", error.message)
        raise RequestError(f"{name}, line {read.cursor.number}: {message}", code=error.code) from None


class _Copy:
    """What one move adds to the run's pieces."""

    def __init__(self, bucket: Bucket, run: Run) -> None:
        self._bucket, self._run, self._folder = bucket, run, f"rows-{new_token()}"
        self.skipped, self.refused = run.counts.skipped, run.counts.refused
        self.columns, self.notes = run.columns, run.notes
        self._rows, self._layout = run.reading.rows, run.reading.position.layout
        self._starts: list[int] = []
        self._marks = bytearray()
        self._piece: list[bytes] = []
        self._piece_bytes = 0

    @property
    def is_full(self) -> bool:
        return len(self._starts) == _MOVE_PIECES

    def add(self, read: Read) -> None:
        if self._rows == limits.RUN_ROWS:
            raise TooLarge(f"The source has over {limits.RUN_ROWS:,} rows, the most for a run. Split it.")
        if read.layout and read.layout is not self._layout:
            self._begin_table(read.layout)
        elif not self._rows and not read.layout:
            self.columns = list(read.row.input)
        if fault := read.row.fault:
            self.skipped, self.refused = self.skipped + (fault[0] == SKIPPED), self.refused + (fault[0] != SKIPPED)
        self._piece.append(line := dump_row(read.row))
        self._marks += read.mark
        self._rows, self._piece_bytes = self._rows + 1, self._piece_bytes + len(line)
        if len(self._piece) == _PIECE_ROWS or self._piece_bytes >= _PIECE_BYTES:
            self._end_piece()

    def _begin_table(self, layout: Layout) -> None:
        self._layout, self.notes = layout, list(dict.fromkeys([*self.notes, *layout.notes]))[:_NOTES]
        if not self._rows:
            self.columns = columns_of(layout)
            self._bucket.put(f"{self._run.folder}layout.json", layout.model_dump_json().encode())

    def _end_piece(self) -> None:
        save_piece(self._bucket, self._run, self._folder, self._run.reading.pieces + len(self._starts), self._piece)
        self._starts.append(self._rows - len(self._piece))
        self._piece, self._piece_bytes = [], 0

    def close(self, position: Position) -> Reading:
        if self._piece:
            self._end_piece()
        before = self._run.reading
        if not self._starts:
            return before.but(position=position)
        save_marks(self._bucket, self._run, self._folder, self._starts, self._marks)
        pieces, folders = before.pieces + len(self._starts), before.folders | {before.pieces: self._folder}
        return Reading(position=position, rows=self._rows, pieces=pieces, folders=folders)


def columns_of(layout: Layout) -> list[str]:
    return [name for name, heading in zip(layout.names, layout.headings, strict=True) if heading.strip()]


def _keep_document(service: Service, run: Run, place: int, entry: Entry, content: bytes) -> str:
    """As a file of the tenant's, which is how jobs take documents. It lasts as long as they do."""
    file = File(
        id=run.file_id(place),
        tenant=run.tenant,
        filename=filename_of(entry),
        bytes=len(content),
        purpose=DOCUMENT_PURPOSE,
        created_at=run.created_at,
        expires_at=min(run.jobs_kept_until, run.created_at + limits.RETENTION_DAYS * limits.DAY),
    )
    if reserve(service.table, file).state == "reserved":
        service.bucket.put(file.object_key, content, BINARY)
        publish(service.table, file)
    return file.id
