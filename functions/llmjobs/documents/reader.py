"""A function's reading of documents: one at a time, and each only once, since what was found is kept beside it."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from llmjobs import limits
from llmjobs.aws.bucket import Bucket
from llmjobs.documents.parts import FilePart
from llmjobs.documents.reading import GAVE_OUT, Mode, Reading, read_document
from llmjobs.errors import NotFound
from llmjobs.files.store import File, find_file, read_content
from llmjobs.outcome import CannotCall, Verdict
from llmjobs.service import Service

# Part of each stored reading's name. Raise it when documents are read differently.
_FORMAT = 2
# The worker may only have been busy. Until then, the other jobs that name the file are spared the same long try.
_GAVE_OUT_SECONDS = 10 * limits.MINUTE
_NAME_CHARS = 100
# A quick try is the API's, whose memory does not grow with the workers'.
_QUICK_MEMORY_BYTES = 160 * limits.MB


class Owner(Protocol):
    """The job whose documents these are."""

    @property
    def id(self) -> str: ...
    @property
    def tenant(self) -> str: ...
    @property
    def has_documents(self) -> bool: ...


class NotReadYet(Exception):
    """There was no turn to read a document in time. Those of this job that were read by now stay read."""


class _Kept(Reading, frozen=True):
    at: float


@dataclass(frozen=True)
class StoredDocument:
    name: str
    # How the keys of its readings begin. They are erased with the file, or with the job that holds it inline.
    stem: str
    size: int
    content: Callable[[], bytes]

    def describe(self, words: str) -> str:
        return f"{self.name[:_NAME_CHARS]} {words}"

    def notes(self, reading: Reading) -> list[str]:
        how = "was sent whole" if reading.text is None else "was read as text"
        return [self.describe(f"{how}: {note}") for note in reading.notes]


@dataclass(frozen=True)
class Document(StoredDocument):
    """A file as a part of a job's payload."""

    part: FilePart


def stored_file(bucket: Bucket, file: File) -> StoredDocument:
    return StoredDocument(file.filename, file.folder, file.bytes, partial(_content, bucket, file))


def locate(service: Service, job: Owner, number: int, part: FilePart) -> Document:
    if part.file_id is None:
        stem, size = f"jobs/{job.id}/document-{number}-", len(part.inline_content())
        return Document(part.filename or f"document-{number}", stem, size, part.inline_content, part)
    try:
        source = stored_file(service.bucket, find_file(service.table, job.tenant, part.file_id))
    except NotFound:
        raise _gone(part.file_id) from None
    return Document(part.filename or source.name, source.stem, source.size, source.content, part)


def _content(bucket: Bucket, file: File) -> bytes:
    try:
        return read_content(bucket, file)
    except NotFound:
        raise _gone(file.id) from None


def _gone(file_id: str) -> CannotCall:
    message = f"The file {file_id} was deleted, or expired, before the job could run. Upload it and submit again."
    return CannotCall(Verdict.REJECTED, "file_not_found", message)


class Reader:
    def __init__(self, service: Service) -> None:
        self._service = service
        # The rest is the worker's own: its libraries, and the requests that its byte budget allows.
        self._memory_bytes = service.config.workers.memory_mb * limits.MB * 3 // 8
        self.turn = threading.Lock()
        # A text's size is not in the byte budget until it has been fetched once.
        self._fetching = threading.Semaphore(3)

    def read(self, source: StoredDocument, mode: Mode, *, start_by: float, seconds: float | None = None) -> Reading:
        """With fewer `seconds` than usual, a parser that gives out proves nothing, so that raises NotReadYet too."""
        clock = self._service.clock
        if kept := self.kept(source, mode):
            return kept
        if clock.now() > start_by or not self.turn.acquire(timeout=max(0, start_by - clock.now())):
            raise NotReadYet
        try:
            if kept := self.kept(source, mode):  # The job whose turn it was may have had the same file.
                return kept
            # Fetched only now, so that those who wait hold no file in memory.
            memory = min(self._memory_bytes, _QUICK_MEMORY_BYTES) if seconds else self._memory_bytes
            found = read_document(source.content(), source.name, mode, memory_bytes=memory, seconds=seconds)
            if seconds and found.code == GAVE_OUT:
                raise NotReadYet
            self._service.bucket.put(
                _key(source, mode), _Kept(**dict(found), at=clock.now()).model_dump_json().encode()
            )
            return found
        finally:
            self.turn.release()

    def kept(self, source: StoredDocument, mode: Mode) -> Reading | None:
        with self._fetching:
            if (content := self._service.bucket.get(_key(source, mode))) is None:
                return None
            kept = _Kept.model_validate_json(content)
        return None if kept.code == GAVE_OUT and self._service.clock.now() > kept.at + _GAVE_OUT_SECONDS else kept


def _key(source: StoredDocument, mode: Mode) -> str:
    return f"{source.stem}reading-{_FORMAT}-{mode}.json"
