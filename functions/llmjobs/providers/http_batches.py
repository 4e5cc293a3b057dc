"""The batch APIs of OpenAI, of those that follow it, and of Anthropic. A `BatchFormat` has their differences."""

import re
import tempfile
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from typing import IO, Any

from llmjobs import jsontext, limits
from llmjobs.clock import Clock
from llmjobs.config import Provider
from llmjobs.jsontext import Json
from llmjobs.protocols import protocol_of
from llmjobs.protocols.batch_format import (
    CLOCK_SKEW,
    BatchState,
    HttpCall,
    Submission,
    delete_file,
    file_name,
    file_path,
)
from llmjobs.protocols.refusals import RemoteError, Trouble, trouble_in_submitting
from llmjobs.protocols.registry import batch_format
from llmjobs.providers.batches import BatchApi, Cursor, Keep, Lines, Result, lines_in, reply_of
from llmjobs.providers.connection import Connection, unreadable
from llmjobs.providers.replies import Reply

# Anthropic allows 64 characters, and a mark of the submission takes some.
_ID = re.compile(r"[A-Za-z0-9_-]{1,51}")
_MOST_PAGES = 100
# A create that carries the lines makes its batch only once they have all gone up.
_CREATE_SECONDS = 5 * limits.MINUTE


class HttpBatches(BatchApi):
    def __init__(self, settings: Provider, connection: Connection, clock: Clock) -> None:
        self._clock = clock
        self._settings = settings
        self._format = batch_format(self._settings)
        self._connection = connection

    def submit(self, submission: Submission, lines: Lines, keep: Keep) -> str:
        sent_as = protocol_of(self._settings).sent_as(submission.endpoint, self._settings)
        submission = replace(submission, endpoint=sent_as)
        if not submission.file_id:
            # Written out first, so that the connection never waits for the lines and their length is known.
            with tempfile.TemporaryFile() as file:
                self._write(file, submission, lines)
                if not self._format.uses_files:
                    keep(replace(submission, create_sent_at=self._clock.now()))
                    return self._id_of(self._send(submission, file))
                keep(submission := replace(submission, upload_sent_at=self._clock.now()))
                file_id = self._id_of(self._send(submission, file))
            submission = replace(submission, file_id=file_id)
        keep(replace(submission, create_sent_at=self._clock.now()))
        return self._create(submission)

    def find(self, submission: Submission) -> str | None:
        sent_at, is_undecided = submission.create_sent_at or 0, False
        for batch in self._listed(self._format.path, sent_at):
            if not self._format.may_be(batch, submission):
                continue
            if self._format.uses_files:
                return self._id_of(batch)
            if self._format.created_at(batch) > sent_at + _CREATE_SECONDS + CLOCK_SKEW:
                continue
            state = self._state(batch)
            is_undecided |= not state.ended
            if state.ended and self._holds_lines_of(state, submission):
                return state.id
        if is_undecided:
            raise RemoteError.unknown("not_found_yet", "A batch that may be this one cannot be told until it ends.")
        return None

    def poll(self, batch_id: str) -> BatchState:
        return self._state(self._connection.json(HttpCall("GET", self._format.batch_path(batch_id))))

    def results(self, state: BatchState, cursor: Cursor | None = None) -> Generator[Result, None, None]:
        first, start = cursor or Cursor()
        for file, path in enumerate(state.results[first:], first):
            offset = start if file == first else 0
            with closing(self._connection.download(path, offset)) as chunks:
                for text, size in lines_in(chunks):
                    offset += size
                    if text.strip():
                        yield Result(*self._result(text, size) or ("", None), Cursor(file, offset))

    def cancel(self, batch_id: str) -> None:
        try:
            self._connection.read(HttpCall("POST", self._format.cancel_path(batch_id)))
        except RemoteError as error:
            # These say that it has ended, or is being cancelled already.
            if error.outcome.status_code not in (400, 409):
                raise

    def clean_up(self, submission: Submission, state: BatchState | None = None) -> dict[str, RemoteError]:
        deletions, left = self._format.deletions(state) if state else {}, dict[str, RemoteError]()
        try:
            deletions |= {file_id: delete_file(file_id) for file_id in self._uploads_of(submission)}
        except RemoteError as error:
            left[file_name(submission)] = error
        for name, call in deletions.items():
            try:
                self._connection.read(call)
            except RemoteError as error:
                left[name] = error
        return {name: error for name, error in left.items() if error.trouble is not Trouble.GONE}

    def check(self) -> None:
        for path in [self._format.path, *["/files"] * self._format.uses_files]:
            self._page(path, self._format.first_page(path))

    def _write(self, file: IO[bytes], submission: Submission, lines: Lines) -> None:
        envelope = self._format.envelope(submission)
        batch_model = self._format.lines_name_model and self._batch_model(submission)
        file.write(envelope.head)
        for position, (line_id, body) in enumerate(lines):
            if not _ID.fullmatch(line_id):
                raise ValueError(f"a line's id must match {_ID.pattern}")
            if batch_model:
                body = jsontext.dump(jsontext.parse_lenient(body) | {"model": batch_model})
            file.write(envelope.separator if position else b"")
            # JSON has line breaks only between its values.
            file.write(self._format.line(submission, line_id, body.replace(b"\n", b" ").replace(b"\r", b" ")))
        file.write(envelope.tail)

    def _batch_model(self, submission: Submission) -> str | None:
        settings = self._settings.models.get(submission.model)
        return settings.batch_model if settings else None

    def _send(self, submission: Submission, file: IO[bytes]) -> Any:
        return self._connection.send_file(self._format.envelope(submission), file, trouble_in_submitting)

    def _id_of(self, body: Any) -> str:
        if not isinstance(found := self._format.id_of(body), str) or not found:
            raise unreadable()
        return found

    def _create(self, submission: Submission) -> str:
        assert submission.file_id
        model = self._batch_model(submission) or submission.model
        call = self._format.create(replace(submission, model=model), submission.file_id)
        assert call
        try:
            return self._id_of(self._connection.json(call, trouble_in_submitting))
        except RemoteError as error:
            # The refusal has no code of its own, so the file is asked.
            if error.trouble is Trouble.REFUSED and self._is_being_processed(submission.file_id):
                raise RemoteError(Trouble.TRANSIENT, error.outcome) from None
            raise

    def _is_being_processed(self, file_id: str) -> bool:
        with suppress(RemoteError):
            return self._format.is_being_processed(self._connection.json(HttpCall("GET", file_path(file_id))))
        return False

    def _uploads_of(self, submission: Submission) -> list[str]:
        """An upload whose reply was lost is known by its name."""
        if submission.file_id:
            return [submission.file_id]
        if submission.upload_sent_at is None or not self._format.uses_files:
            return []
        files = self._listed("/files", submission.upload_sent_at)
        return [self._id_of(file) for file in files if file.get("filename") == file_name(submission)]

    def _state(self, batch: Any) -> BatchState:
        self._id_of(batch)
        return self._format.state(batch)

    def _page(self, path: str, query: dict[str, str]) -> Any:
        body = self._connection.json(HttpCall("GET", path, query))
        if not self._format.is_page(body):
            raise unreadable()
        return body

    def _listed(self, path: str, since: float) -> Iterator[Json]:
        query, since = self._format.first_page(path), since - CLOCK_SKEW
        for _ in range(_MOST_PAGES):
            page = self._format.page(self._page(path, query), query)
            times = [self._format.created_at(item) for item in page.items]
            yield from (item for item, at in zip(page.items, times, strict=True) if at >= since)
            # A list that runs from old to new has to be read to its end.
            if not (query := page.following) or (times and times[-1] < min(since, times[0])):
                return
        raise RemoteError.unknown("list_too_long", "The provider's list is too long to search.")

    def _holds_lines_of(self, state: BatchState, submission: Submission) -> bool:
        """Results that are missing or unreadable prove nothing. If their owner deletes them, they leave the list."""
        with closing(self._connection.download(state.results[0], 0)) as chunks:
            found = self._format.line_key.search(next(lines_in(chunks), (b"", 0))[0])
        if not found:
            raise unreadable()
        return self._format.owns(submission, found[1].decode())

    def _result(self, text: bytes, size: int) -> tuple[str, Reply | None] | None:
        if size > limits.ANSWER_BYTES:
            found = self._format.line_key.search(text)
            return found and (self._format.line_id(found[1].decode()), Reply(status=200, broke="too_large"))
        try:
            line = jsontext.parse_lenient(text)
        except ValueError:
            return None
        if not isinstance(line, dict):
            return None
        result = self._format.result(line)
        return result.line_id, reply_of(result)
