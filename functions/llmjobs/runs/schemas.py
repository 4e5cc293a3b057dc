"""Runs as clients send and see them."""

from typing import Annotated, Any, Literal

from pydantic import Field

from llmjobs import limits
from llmjobs.jobs.schemas import JobError, Status
from llmjobs.shapes import Identifier, Input, MaxCost, Output, Priority, Reference, Url, Usage
from llmjobs.tags.shapes import Tags
from llmjobs.wording import worded
from llmjobs.workflows.schemas import StepCall, StepRequest

InputFormat = Literal["csv", "tsv", "jsonl", "parquet", "xlsx", "documents", "batch"]
OutputFormat = Literal["jsonl", "csv", "parquet"]
# A row is skipped if every cell that the request names is empty.
RowStatus = Literal["queued", "in_progress", "completed", "failed", "cancelled", "skipped"]
Unanswered = Literal["failed", "stopped", "skipped"]
_S3Address = Annotated[
    str,
    Field(pattern=r"^s3://", max_length=limits.URL_CHARS),
    worded(f"must start with s3://, and have {limits.URL_CHARS:,} characters at most"),
]
_Name = Annotated[str, Field(min_length=1, max_length=limits.RECORD_NAME_CHARS)]


class NamedFile(Input):
    file_id: Identifier
    name: _Name | None = Field(None, description="By default, the file's own.")


class RunInput(Input):
    """One of `file_id`, `s3` and `documents`."""

    file_id: Identifier | None = None
    s3: _S3Address | None = Field(None, description="An object, or a prefix that ends in `/`.")
    documents: Annotated[list[NamedFile], Field(min_length=1, max_length=limits.RUN_OBJECTS)] | None = None
    format: InputFormat | None = Field(
        None, description="By default, the names' endings tell. A `batch` file has a whole request on each line."
    )
    sheet: _Name | None = None
    encoding: _Name | None = None


class RunWorkflow(Input):
    """What each record's workflow is made from. The record is its `input.row`."""

    input: dict[str, Any] = {}
    steps: dict[str, StepRequest] | None = None
    preset: Literal["long_document"] | None = None
    output: str | None = Field(None, description="The step that gives each row's answer. By default, the last.")


class RunOutput(Input):
    s3: _S3Address = Field(description="A prefix, under which each run gets a folder that is named by its id.")
    format: OutputFormat = "jsonl"


class RunRequest(Input):
    input: RunInput
    request: StepCall | None = Field(None, description="A job's request, whose text may hold `{{ row.NAME }}`.")
    workflow: RunWorkflow | None = None
    output: RunOutput | None = None
    reuse: bool = Field(True, description="Take the answers that the tenant already has, at no cost.")
    sample: Annotated[int, Field(ge=1, le=limits.RUN_ROWS)] | None = Field(
        None, description="Run only this many rows, spread over the source. They are the same each time."
    )
    priority: Priority | None = Field(None, description="By default, the tenant's `default_priority`.")
    max_cost_usd: MaxCost | None = Field(None, description="Once it is spent, the rest ends as `cost_cap_reached`.")
    expires_in_seconds: Annotated[int, Field(ge=1, le=limits.EXPIRY_SECONDS)] = limits.DAY
    webhook_url: Url | None = None
    metadata: dict[str, Any] = {}
    reference: Reference | None = None
    tags: Tags = {}


class RunRetry(Input):
    max_cost_usd: MaxCost | None = Field(None, description="A new cap, for all of the run's rounds together.")
    only_capped: bool = Field(False, description="Run only the rows that a cap, a cancel or the deadline stopped.")


class RowCounts(Output):
    total: int = Field(description="It grows while the source is being read.")
    completed: int
    failed: int = Field(description="With those that were cancelled, or never started.")
    skipped: int
    reused: int = Field(description="Those of the completed that needed no call of their own.")


class OutputView(Output):
    s3: str = Field(description="The run's own folder.")
    format: OutputFormat
    manifest: str | None = Field(description="Null until every part has been written.")


class RunView(Output):
    id: str
    object: Literal["run"] = "run"
    status: Status
    tenant: str
    source: str = Field(description="The address in S3, the file's name, or how many documents were given.")
    columns: list[str] = Field(description="Of the source, in order.")
    model: str | None = Field(description="Null for a workflow, and for a batch file that names its own.")
    priority: Priority
    reuse: bool
    stage: str = Field(description="reading, matching, reusing, feeding or writing. Once it has ended, its last.")
    counts: RowCounts
    stopped_rows: int = Field(description="Those of `counts.failed` that a cap, a cancel or the deadline stopped.")
    retryable: bool = Field(description="It has ended, and a retry would find something to do.")
    usage: Usage
    saved_by_reuse_usd: float = Field(description="The part of `usage.saved_usd` that comes of reused rows.")
    max_cost_usd: float | None
    reserved_usd: float | None = Field(None, description="Under a cap, what running calls may yet cost. Not in lists.")
    output: OutputView | None
    error: JobError | None
    waiting_for: str | None
    notes: list[str]
    round: int = Field(description="1, and one more for each retry.")
    schedule_id: str | None
    webhook_url: str | None
    metadata: dict[str, Any]
    reference: str | None
    tags: dict[str, str] = {}
    created_at: int
    cancelling_at: int | None
    ended_at: int | None
    expires_at: int


class RunResult(Output):
    """One record, and what came of it."""

    index: int
    input: dict[str, Any] = Field(description="A row's cells, or the `name` and `file_id` of a document.")
    status: RowStatus
    stopped: bool = Field(False, description="A cap, a cancel or the deadline kept it from completing.")
    output_text: str | None = None
    output_json: Any = None
    output_omitted: bool = Field(False, description="The answer is too large for this page. The parts have it.")
    finish_reason: str | None = None
    response: dict[str, Any] | None = Field(None, description="The provider's body, if the list was asked for it.")
    model: str | None = None
    usage: Usage = Field(description="Of rows with equal prompts, the first has the call's usage.")
    error: JobError | None = None
    notes: list[str] = []
    reused: bool = False
    job_id: str | None = None
    workflow_id: str | None = None


class ResultPage(Output):
    object: Literal["list"] = "list"
    data: list[RunResult] = Field(description="In input order.")
    has_more: bool
    last_index: int | None = Field(None, description="Of the last row that was looked at. Pass it as `after` for more.")
