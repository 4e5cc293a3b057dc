"""What the engine asks of a provider's batch API, however the lines and the results travel."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import NamedTuple

from llmjobs import limits
from llmjobs.jsontext import dump_repaired
from llmjobs.protocols.batch_format import BatchState, LineResult, Submission
from llmjobs.protocols.refusals import RemoteError
from llmjobs.protocols.request_ids import USUAL_HEADER
from llmjobs.providers.replies import Reply

# A line's id, and its body as it would be sent live.
Lines = Iterable[tuple[str, bytes]]
# Stores how far a submission has come.
Keep = Callable[[Submission], None]


class Cursor(NamedTuple):
    """A place in a batch's results."""

    file: int = 0
    offset: int = 0


class Result(NamedTuple):
    # Empty if the result cannot be read.
    line_id: str
    # As a live call would have got it, or None if the line has not run.
    reply: Reply | None
    # Where the next result starts.
    cursor: Cursor


class BatchApi(ABC):
    """Each verb says what the provider says now. Whether to believe it, and when to ask again, is for the caller.

    All but `clean_up` raise RemoteError, and all but `submit` can be repeated.
    """

    @abstractmethod
    def submit(self, submission: Submission, lines: Lines, keep: Keep) -> str:
        """Makes the batch, and returns its id. After UNKNOWN, `find` comes next.

        It calls `keep` before each request that makes something, having read `lines` to their end. If the submission
        has a file already, it goes on from there and leaves `lines` unread.
        """

    @abstractmethod
    def find(self, submission: Submission) -> str | None:
        """The batch that its create made, or None if none shows. It never guesses: it raises UNKNOWN instead."""

    @abstractmethod
    def poll(self, batch_id: str) -> BatchState: ...

    @abstractmethod
    def results(self, state: BatchState, cursor: Cursor | None = None) -> Generator[Result, None, None]:
        """The results of an ended batch, in any order. Close it if it is not read to its end."""

    @abstractmethod
    def cancel(self, batch_id: str) -> None:
        """It may take an hour to end. Cancelling one that has ended does nothing."""

    @abstractmethod
    def clean_up(self, submission: Submission, state: BatchState | None = None) -> dict[str, RemoteError]:
        """Deletes the prompts and answers of a submission, and of its ended batch if it made one.

        Returns the name of each thing that stays, with the reason. UNSUPPORTED means that it can never be deleted.
        """

    @abstractmethod
    def check(self) -> None:
        """Makes the requests that cost nothing, to see that the provider has them."""


def reply_of(result: LineResult) -> Reply | None:
    """As a live call would have got it, or None if the line has not run."""
    if not result.status:
        return None
    headers = {USUAL_HEADER: result.request_id} if result.request_id else {}
    return Reply(status=result.status, headers=headers, content=bytearray(dump_repaired(result.body)))


def lines_in(chunks: Iterable[bytes], most: int = limits.ANSWER_BYTES) -> Iterator[tuple[bytes, int]]:
    """Each line and its size. Of a line that is too large to be an answer, only the start is kept."""
    parts: list[bytes] = []
    size = 0
    for chunk in chunks:
        for part in chunk.splitlines(keepends=True):
            size += len(part)
            parts.append(part)
            if size > most:
                parts = [b"".join(parts[:2])[: limits.KB]]
            if part.endswith(b"\n"):
                line, parts = b"".join(parts), []
                yield line, size
                size = 0
    if size:
        yield b"".join(parts), size
