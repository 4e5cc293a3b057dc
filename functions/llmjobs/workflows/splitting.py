"""The `split` step: files to parts. It calls no model."""

from dataclasses import dataclass, field
from typing import Any

from llmjobs import limits
from llmjobs.documents.reader import NotReadYet, Reader, stored_file
from llmjobs.documents.splitting import split_text, table_headings
from llmjobs.documents.unreadable import NO_TEXT
from llmjobs.errors import NotFound, RequestError
from llmjobs.files.store import find_file
from llmjobs.outcome import CannotCall
from llmjobs.service import Service
from llmjobs.workflows.rendering import TOO_LARGE, TOO_MANY_ITEMS
from llmjobs.workflows.schemas import StepRequest

# No file is begun after this long. What has been read is kept beside the file, so the next move goes on from there.
_READING_SECONDS = 10


class StillReading(Exception):
    def __init__(self, files_read: int) -> None:
        super().__init__()
        self.files_read = files_read


@dataclass
class Split:
    parts: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    left_out: list[RequestError] = field(default_factory=list)


def split_files(service: Service, tenant: str, file_ids: list[str], request: StepRequest, files_read: int) -> Split:
    """Raises StillReading, or a RequestError that says why there are no parts."""
    stop_at = service.clock.now() + _READING_SECONDS
    for position in range(files_read, len(file_ids) - 1):
        try:
            _text_of(service, tenant, file_ids[position], stop_at)
        except NotReadYet:
            raise StillReading(position) from None
        except RequestError:
            if not request.allow_failures:
                raise
        if service.clock.now() > stop_at:
            raise StillReading(position + 1)
    try:
        return _cut(service, tenant, file_ids, request)
    except NotReadYet:
        raise StillReading(max(0, len(file_ids) - 1)) from None


def _cut(service: Service, tenant: str, file_ids: list[str], request: StepRequest) -> Split:
    split, size = Split(), 0
    for file_id in file_ids:
        try:
            name, text, notes = _text_of(service, tenant, file_id, service.clock.now() + _READING_SECONDS)
        except RequestError as error:
            if not request.allow_failures:
                raise
            split.left_out.append(error)
            continue
        if (size := size + len(text.encode())) > limits.STEP_VALUE_BYTES:
            raise RequestError(f"the files have more than {limits.STEP_VALUE_BYTES:,} bytes of text", code=TOO_LARGE)
        texts = split_text(text, request.max_tokens)
        split.notes += notes
        split.parts += [
            {"file_id": file_id, "name": name, "part": number, "parts": len(texts), "text": part, "headings": headings}
            for number, (part, headings) in enumerate(zip(texts, table_headings(texts, name), strict=True), 1)
        ]
        if len(split.parts) > request.max_items:
            message = f"the files make more than {request.max_items:,} parts. Raise max_tokens"
            raise RequestError(message, code=TOO_MANY_ITEMS)
    if split.left_out and not split.parts:
        raise split.left_out[0]
    return split


def _text_of(service: Service, tenant: str, file_id: str, start_by: float) -> tuple[str, str, list[str]]:
    """The file's name, its text, and the notes on reading it."""
    try:
        file = find_file(service.table, tenant, file_id)
        source = stored_file(service.bucket, file)
        if file.bytes > limits.ATTACHED_BYTES:
            words = f"has {file.bytes:,} bytes; the limit is {limits.ATTACHED_BYTES:,}."
            raise RequestError(source.describe(words), code=TOO_LARGE)
        reading = service.shared(Reader).read(source, "text", start_by=start_by)
    except (NotFound, CannotCall):
        message = f"There is no file {file_id}. It may have been deleted, or have expired."
        raise RequestError(message, code="file_not_found") from None
    if reading.text is None:
        words = reading.fault or "is an image, which has no text to split."
        raise RequestError(source.describe(words), code=reading.code or NO_TEXT)
    return file.filename, reading.text, source.notes(reading)
