"""Batches as clients send and see them."""

from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from llmjobs import limits
from llmjobs.jobs.schemas import Endpoint, JobError
from llmjobs.shapes import Identifier, Input, MaxCost, ModelName, Output, Priority, Reference, Reuse, Url, Usage
from llmjobs.tags.shapes import Tags
from llmjobs.wording import worded

_UNIT_SECONDS = {"m": limits.MINUTE, "h": limits.HOUR, "d": limits.DAY}


class BatchStatus(StrEnum):
    VALIDATING = "validating"
    # The file was refused, and no call was made.
    FAILED = "failed"
    IN_PROGRESS = "in_progress"
    FINALIZING = "finalizing"
    # Every line has ended, though not every one need have succeeded.
    COMPLETED = "completed"
    EXPIRED = "expired"
    CANCELLING = "cancelling"
    CANCELLED = "cancelled"

    @property
    def is_final(self) -> bool:
        return self in (BatchStatus.FAILED, BatchStatus.COMPLETED, BatchStatus.EXPIRED, BatchStatus.CANCELLED)


def window_seconds(window: str) -> int:
    return int(window[:-1]) * _UNIT_SECONDS[window[-1]]


def _within_limit(window: str) -> str:
    if window_seconds(window) > limits.EXPIRY_SECONDS:
        raise ValueError(f"may be {limits.EXPIRY_SECONDS // limits.DAY}d at most")
    return window


CompletionWindow = Annotated[
    str,
    Field(pattern=r"^[1-9][0-9]{0,4}[mhd]$", description="Minutes, hours or days: 30m, 24h, 7d."),
    worded("must be minutes, hours or days, such as 30m, 24h or 7d"),
    AfterValidator(_within_limit),
]
Metadata = Annotated[
    dict[Annotated[str, Field(max_length=64)], Annotated[str, Field(max_length=512)]], Field(max_length=16)
]


class OutputExpiry(Input):
    anchor: Literal["created_at"] = "created_at"
    seconds: Annotated[int, Field(ge=limits.HOUR, le=30 * limits.DAY)]


class BatchRetry(Input):
    max_cost_usd: MaxCost | None = Field(None, description="A new cap, for all of the batch's runs together.")


class BatchRequest(Input):
    input_file_id: Identifier
    endpoint: Endpoint
    completion_window: CompletionWindow = "24h"
    metadata: Metadata | None = None
    reference: Reference | None = None
    output_expires_after: OutputExpiry | None = None
    webhook_url: Url | None = None
    priority: Priority | None = Field(None, description="By default, the tenant's `default_priority`.")
    reuse: Reuse = False
    tags: Tags = {}
    fallback_models: Annotated[list[ModelName], Field(max_length=limits.FALLBACK_MODELS)] = []
    timeout_seconds: Annotated[int, Field(ge=1, le=limits.BACKGROUND_SECONDS)] = 300
    max_attempts: Annotated[int, Field(ge=1, le=limits.ATTEMPTS)] = 6
    max_cost_usd: MaxCost | None = Field(None, description="Once it is spent, lines end as `cost_cap_reached`.")


class LineFault(Output):
    code: str
    line: int | None = Field(description="As an editor counts it, blank lines included.")
    message: str
    param: str | None


class LineFaults(Output):
    object: Literal["list"] = "list"
    data: list[LineFault]


class RequestCounts(Output):
    total: int
    completed: int
    failed: int


class InputDetails(Output):
    cached_tokens: int


class OutputDetails(Output):
    reasoning_tokens: int


class BatchUsage(Output):
    """`incomplete` says that some call's tokens or cost are missing, or are an estimate."""

    input_tokens: int
    input_tokens_details: InputDetails
    output_tokens: int
    output_tokens_details: OutputDetails
    total_tokens: int
    cost_usd: float | None
    saved_usd: float | None = Field(None, description="Against a live call for each answer.")
    incomplete: bool


class BatchView(Output):
    id: str
    object: Literal["batch"] = "batch"
    status: BatchStatus
    tenant: str
    endpoint: Endpoint
    model: str | None = Field(description="Null until the file is checked, and when its lines name several.")
    priority: Priority = "normal"
    max_cost_usd: float | None = None
    reserved_usd: float | None = Field(None, description="Under a cap, what running calls may yet cost. Not in lists.")
    stopped_by_cap: bool = Field(False, description="The cap was spent before every line had run.")
    input_file_id: str
    output_file_id: str | None
    error_file_id: str | None
    errors: LineFaults | None
    request_counts: RequestCounts
    cancelled_requests: int = Field(0, description="How many of `request_counts.failed` were cancelled.")
    reused_requests: int = Field(0, description="How many of `request_counts.completed` reused an answer.")
    usage: BatchUsage | None = Field(description="Of the lines that have ended. Null while no tokens are known.")
    waiting_for: str | None = Field(description="Why no line is running, if none is.")
    pull_back_at: int | None = Field(None, description="When lines leave their provider batch, to run live in time.")
    run: int = Field(description="1, and one more for each retry.")
    completion_window: str
    metadata: dict[str, str] | None
    reference: str | None = None
    tags: dict[str, str] = {}
    created_at: int
    in_progress_at: int | None
    finalizing_at: int | None
    completed_at: int | None
    failed_at: int | None
    expires_at: int
    expired_at: int | None
    cancelling_at: int | None
    cancelled_at: int | None


class LineResponse(Output):
    status_code: int
    request_id: str
    body: dict[str, Any] | None


class LineResult(Output):
    """A line of the output file or the error file."""

    id: str = Field(description="The line's job.")
    custom_id: str
    line: int
    response: LineResponse | None
    error: JobError | None
    reused: bool = False
    usage: Usage
    notes: list[str]


class ListedResult(LineResult):
    started: bool = Field(True, description="If false, the batch ended before this line became a job.")
    preview: str | None = Field(None, description="The first 500 characters of the answer's text.")
    body_url: str | None = Field(None, description="A short-lived link that stands in for a body over 2 MB.")
