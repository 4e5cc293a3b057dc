"""The batch's row. What came of each line is in that line's job."""

from enum import StrEnum
from typing import Any, ClassVar

from llmjobs import limits
from llmjobs.aws.bucket import Multipart
from llmjobs.aws.records import Key, Stored
from llmjobs.batches.schemas import BatchStatus, LineFault, window_seconds
from llmjobs.jobs.children.parents import Parent
from llmjobs.jobs.schemas import Endpoint
from llmjobs.setbacks import INTERNAL_ERROR, PATIENCE
from llmjobs.tally import Tally

# A retry ends this long before the first round's jobs may go, which leaves time to write its files.
_WRITING_MARGIN = 6 * limits.HOUR


class Stage(StrEnum):
    """What the next move does."""

    VALIDATING = "validating"
    FEEDING = "feeding"
    WRITING = "writing"
    ENDED = "ended"


class Cursor(Stored):
    """Just after a line of the input, and after this many requests."""

    line: int = 0
    offset: int = 0
    requests: int = 0


class Counts(Stored):
    completed: int = 0
    failed: int = 0
    # Those of the failed that ran out of time, and those that were cancelled.
    expired: int = 0
    cancelled: int = 0
    usage: Tally = Tally()


class PartialFile(Stored):
    """A result file that is being written."""

    upload: Multipart | None = None
    parts: int = 0
    # The object that holds what comes after those parts.
    rest: str | None = None


class Writing(Stored):
    # The stretch that is next, and how many of its lines are written.
    stretch: int = 0
    lines: int = 0
    # The lines are counted anew, so that the counts match the files.
    counts: Counts = Counts()
    output: PartialFile = PartialFile()
    error: PartialFile = PartialFile()


class Batch(Parent):
    kind: ClassVar[str] = "batch"
    digits: ClassVar[int] = 6

    # What was asked for.
    input_file_id: str
    input_bytes: int
    endpoint: Endpoint
    completion_window: str
    metadata: dict[str, str] | None = None
    fallback_models: list[str] = []
    timeout_seconds: int
    max_attempts: int
    # Those of these two that the caller left to the service.
    defaulted: list[str] = []
    output_seconds: int
    # Made as Anthropic's are: a bad request fails alone, and the output file has every result, in that shape.
    of_messages: bool = False

    # What validation found. It lists the custom_ids in S3, a stretch of lines to an object.
    total: int = 0
    stretches: int = 0
    # Two are enough to tell whether there is only one.
    models: list[str] = []
    faults: list[LineFault] = []

    # The present round.
    stage: Stage = Stage.VALIDATING
    in_progress_at: float | None = None
    finalizing_at: float | None = None
    cursor: Cursor = Cursor()
    counts: Counts = Counts()

    # While feeding.
    pull_back_at: float | None = None
    # The last line that any round has made a job for.
    reached: int = 0
    # A late retry has kept its jobs until then.
    renewed_until: float = 0

    writing: Writing = Writing()

    output_file_id: str | None = None
    error_file_id: str | None = None

    @property
    def status(self) -> BatchStatus:
        if self.stage is Stage.ENDED:
            if self.faults and not (self.cancelling_at and self.was_given_up):
                return BatchStatus.FAILED
            if self.cancelling_at:
                return BatchStatus.CANCELLED
            return BatchStatus.EXPIRED if self.counts.expired else BatchStatus.COMPLETED
        if self.cancelling_at:
            return BatchStatus.CANCELLING
        if self.stage is Stage.VALIDATING:
            return BatchStatus.VALIDATING
        return BatchStatus.IN_PROGRESS if self.stage is Stage.FEEDING else BatchStatus.FINALIZING

    @property
    def was_given_up(self) -> bool:
        return any(each.code == INTERNAL_ERROR for each in self.faults)

    def gives_up_at(self, failing_since: float) -> float:
        """Its files may be written after its window has ended."""
        is_writing = self.stage is Stage.WRITING and not self.cancelling_at
        return failing_since + PATIENCE if is_writing else super().gives_up_at(failing_since)

    @property
    def jobs_kept_until(self) -> float:
        """Retention counts from the end of the window, so that an early result cannot go before the files exist."""
        first = self.created_at + window_seconds(self.completion_window) + self.retention_seconds
        return max(first, self.renewed_until)

    @property
    def last_retry_ends_at(self) -> float:
        return self.jobs_kept_until - _WRITING_MARGIN

    @property
    def kept_until(self) -> float | None:
        return self.ended_at + self.retention_seconds if self.ended_at else None

    def _as_ended(self) -> dict[str, Any]:
        return {"stage": Stage.ENDED, "writing": self.writing}

    @property
    def uploads(self) -> list[Multipart]:
        return [file.upload for file in (self.writing.output, self.writing.error) if file.upload]

    @property
    def is_open(self) -> bool:
        return self.stage is not Stage.ENDED

    @property
    def state(self) -> str:
        return self.status

    @property
    def usage(self) -> Tally:
        return self.counts.usage

    @property
    def error_code(self) -> str | None:
        if self.status is BatchStatus.FAILED:
            return self.faults[0].code
        return self.status if self.status is BatchStatus.EXPIRED else None

    @property
    def log_fields(self) -> dict[str, object]:
        return {"batch": self.id, "lines": self.total}

    @classmethod
    def fields_in(cls, document: dict[str, Any]) -> dict[str, Any]:
        """Formats 1 and 2 have another name for `near`. Files that they had begun to write are begun again."""
        kept = {name: value for name, value in document.items() if name not in ("open_lines", "written", "recount")}
        return super().fields_in({"near": document.get("open_lines", [])} | kept)

    @property
    def folder(self) -> str:
        return f"batches/{self.id}/"

    @property
    def input_key(self) -> str:
        return f"{self.folder}input.jsonl"


def batch_key(batch_id: str) -> Key:
    return Key(batch_id, Batch.kind)
