"""A provider's batch in our own terms, and what differs among the batch APIs whose lines go over HTTP."""

import math
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import quote

from llmjobs import limits
from llmjobs.aws.records import Stored
from llmjobs.jsontext import Json, dig, objects, repair
from llmjobs.protocols.refusals import Trouble

# The most that a line's envelope adds to its body.
LINE_OVERHEAD_BYTES = 160
# OpenAI's limit, over all the lines of an embeddings batch.
MOST_INPUTS = 50_000
# The provider's clock may differ from ours by this much.
CLOCK_SKEW = 5 * limits.MINUTE
_MESSAGE_CHARS = 300


@dataclass(frozen=True)
class Submission:
    """One try at making a batch. No two tries may share an `id`, since it is how a batch is recognised."""

    id: str
    endpoint: str
    model: str
    lines: int = 0
    # How far it has come. Each time is stored before its request is sent.
    upload_sent_at: float | None = None
    file_id: str | None = None
    create_sent_at: float | None = None


class HttpCall(NamedTuple):
    method: str
    # After the provider's base URL.
    path: str
    query: dict[str, str] | None = None
    body: Json | None = None


@dataclass(frozen=True)
class Envelope:
    """How a batch's lines travel: in one POST, between `head` and `tail`."""

    path: str
    head: bytes
    separator: bytes
    tail: bytes
    # If they go as a file in a form, its name and the other fields. Otherwise they are the body, which is JSON.
    file_name: str | None = None
    form: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Page:
    """Part of a list, newest first."""

    items: list[Json]
    # The query for the next page, if there is one.
    following: dict[str, str] = field(default_factory=dict)


class BatchState(Stored):
    id: str
    ended: bool = False
    # If it runs on much past this time, the provider throws away the answers that it has.
    cancel_by: float | None = None
    # Why the provider refused the whole batch after it had taken it. It has then ended, and no line has run.
    refusal: Trouble | None = None
    message: str | None = None
    # The provider's words about each line that it refused, by the line's position, from 0.
    invalid_lines: dict[int, str] = {}
    # The lines that the provider counts as answered. It settles no line, but shows whether results are missing.
    answered: int = 0
    # Where the results are. Any ended batch may have some.
    results: list[str] = []
    # The files that hold its prompts and answers.
    files: list[str] = []


class LineResult(NamedTuple):
    line_id: str
    # None if the line has not run.
    status: int | None = None
    body: Any = None
    request_id: str | None = None


class BatchFormat(ABC):
    # Whether the lines go up as a file first, or else in the create itself.
    uses_files: bool
    # The batches' own path.
    path: str
    # Otherwise only the create names it.
    lines_name_model = True
    # Finds a result's id in the start of its line.
    line_key = re.compile(rb'"custom_id"\s*:\s*"([A-Za-z0-9_-]+)"')

    @abstractmethod
    def takes(self, endpoint: str, body: Json) -> bool:
        """Whether this request, as it would be sent live, can be a line."""

    @abstractmethod
    def envelope(self, submission: Submission) -> Envelope: ...

    @abstractmethod
    def line(self, submission: Submission, line_id: str, body: bytes) -> bytes: ...

    def create(self, submission: Submission, file_id: str) -> HttpCall | None:
        """None if sending the lines is itself the create."""
        return None

    @abstractmethod
    def state(self, batch: Json) -> BatchState:
        """Raises RemoteError if it cannot tell whether the batch has ended."""

    @abstractmethod
    def result(self, line: Json) -> LineResult: ...

    @abstractmethod
    def line_id(self, custom_id: str) -> str: ...

    @abstractmethod
    def first_page(self, path: str) -> dict[str, str]:
        """The query for the first page of the list at `path`."""

    @abstractmethod
    def page(self, body: Any, query: dict[str, str]) -> Page: ...

    @abstractmethod
    def created_at(self, item: Json) -> float: ...

    @abstractmethod
    def may_be(self, batch: Json, submission: Submission) -> bool:
        """Whether a listed batch is this one. Without files it is a guess, which `owns` must confirm."""

    def owns(self, submission: Submission, custom_id: str) -> bool:
        return True

    def deletions(self, state: BatchState) -> dict[str, HttpCall]:
        """The calls that clean up after a batch, by the id of what each deletes."""
        return {file_id: delete_file(file_id) for file_id in state.files}

    def id_of(self, body: Any) -> Any:
        """The id in the provider's description of a batch or a file."""
        return dig(body, "id")

    def is_page(self, body: Any) -> bool:
        return isinstance(dig(body, "data"), list)

    def is_being_processed(self, file: Any) -> bool:
        """Whether the provider is still checking an upload, and makes no batch of it yet."""
        return False

    def cancel_path(self, batch_id: str) -> str:
        return f"{self.batch_path(batch_id)}/cancel"

    def batch_path(self, batch_id: str) -> str:
        return f"{self.path}/{quote(batch_id, safe='')}"


def page_after(body: Any, query: dict[str, str], cursor: str) -> Page:
    """For a list whose next page is asked for by the id of its last item, in the parameter `cursor`."""
    items = objects(dig(body, "data"))
    return Page(items, query | {cursor: str(items[-1].get("id"))} if items and dig(body, "has_more") else {})


def time_of(value: Any) -> float:
    """From ISO 8601. One that cannot be read counts as the newest, so that a search does not pass over its batch."""
    try:
        return datetime.fromisoformat(str(value)).timestamp()
    except ValueError:
        return math.inf


def reason_of(said: Any) -> str:
    """The provider's words for a refusal, cut to a length that can be stored."""
    return repair(str(said or "No reason given.")[:_MESSAGE_CHARS])


def count_of(value: Any) -> int:
    return value if isinstance(value, int) else 0


def file_path(file_id: str) -> str:
    return f"/files/{quote(file_id, safe='')}"


def delete_file(file_id: str) -> HttpCall:
    return HttpCall("DELETE", file_path(file_id))


def file_name(submission: Submission) -> str:
    return f"llmjobs-{submission.id}.jsonl"
