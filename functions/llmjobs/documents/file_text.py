"""The text that a model would get of a file.

The API reads the file itself if that is quick. Otherwise it leaves a row for a worker, which has the time.
"""

from contextlib import suppress
from typing import ClassVar

from llmjobs import limits
from llmjobs.aws.records import Key
from llmjobs.aws.table import Stale
from llmjobs.documents.reader import NotReadYet, Reader, stored_file
from llmjobs.documents.reading import Reading
from llmjobs.documents.unreadable import NO_TEXT
from llmjobs.errors import NotFound, RequestError, TooLarge
from llmjobs.files.schemas import FileText
from llmjobs.files.store import File, find_file
from llmjobs.mover import Kind, Scheduled, advance, scheduled_move, send_moves
from llmjobs.outcome import CannotCall
from llmjobs.service import Service
from llmjobs.setbacks import INTERNAL_ERROR

_API_SECONDS = 12
_TURN_SECONDS = 5
# Someone is waiting for the text, so a reading that fails is given up soon. It may be asked for again as soon.
_PATIENCE = 5 * limits.MINUTE


class TextRequest(Scheduled):
    kind: ClassVar[str] = "text_request"

    file_id: str
    expires_at: float
    done: bool = False
    # Why it was given up, at `next_at`.
    fault: str | None = None

    @property
    def key(self) -> Key:
        return Key(self.file_id, self.kind)

    @property
    def is_open(self) -> bool:
        return not self.done

    def gives_up_at(self, failing_since: float) -> float:
        return failing_since + _PATIENCE

    @property
    def gone_at(self) -> float:
        return self.expires_at


def file_text(service: Service, file: File, offset: int, limit: int) -> FileText:
    if file.bytes > limits.ATTACHED_BYTES:
        raise TooLarge(f"The file has {file.bytes:,} bytes; a job's files may have {limits.ATTACHED_BYTES:,} in all.")
    if (reading := _reading(service, file)) is None:
        return FileText(file_id=file.id, status="reading")
    if reading.text is None:
        fault = reading.fault or "is an image, which a model gets as it is."
        raise RequestError(
            stored_file(service.bucket, file).describe(fault), param="file_id", code=reading.code or NO_TEXT
        )
    end = offset + limit
    return FileText(
        file_id=file.id,
        status="completed",
        text=reading.text[offset:end],
        notes=reading.notes,
        characters=len(reading.text),
        next_offset=end if end < len(reading.text) else None,
    )


def _reading(service: Service, file: File) -> Reading | None:
    reader, source = service.shared(Reader), stored_file(service.bucket, file)
    if kept := reader.kept(source, "text"):
        return kept
    asked = service.table.get(TextRequest, Key(file.id, TextRequest.kind))
    if asked and asked.is_open:
        return None
    if asked and asked.fault and service.clock.now() < asked.next_at + _PATIENCE:
        raise RequestError(f"The file could not be read. {asked.fault}", param="file_id", code=INTERNAL_ERROR)
    try:
        return reader.read(source, "text", start_by=service.clock.now() + _TURN_SECONDS, seconds=_API_SECONDS)
    except CannotCall as gone:
        raise NotFound(f"The file {file.id} has been deleted.", param="file_id") from gone
    except NotReadYet:
        _ask_a_worker(service, file, asked)
        return None


def _ask_a_worker(service: Service, file: File, earlier: TextRequest | None) -> None:
    now = service.clock.now()
    if earlier:
        advance(service, earlier, lambda row: row if row.is_open else row.then(now).but(done=False, fault=None))
        return
    with suppress(Stale):  # Another request has just asked.
        row = TextRequest(file_id=file.id, tenant=file.tenant, next_at=now, expires_at=file.expires_at)
        send_moves(service, [service.table.commit(row)])


def _read_as_asked(service: Service, request: TextRequest) -> None:
    try:
        source = stored_file(service.bucket, find_file(service.table, request.tenant, request.file_id))
        service.shared(Reader).read(source, "text", start_by=service.clock.now() + _TURN_SECONDS)
    except NotReadYet:
        advance(service, request, lambda row: row.then(service.clock.now() + _TURN_SECONDS))
        return
    except (NotFound, CannotCall):
        pass  # The file has been deleted.
    advance(service, request, lambda row: row.but(done=True))


def _give_up(service: Service, request: TextRequest, cause: str) -> None:
    service.table.commit(request.but(done=True, fault=cause, next_at=service.clock.now()))


KIND = Kind(TextRequest, move=scheduled_move(TextRequest, _read_as_asked), give_up=_give_up)
