"""Workflows as clients send and see them."""

from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import Field

from llmjobs import limits
from llmjobs.jobs.schemas import JobError, Status
from llmjobs.protocols import CHAT, Endpoint
from llmjobs.shapes import Input, MaxCost, ModelName, Output, Priority, Reference, Reuse, Url, Usage
from llmjobs.tags.shapes import Tags

StepType = Literal["call", "map", "split", "value"]
PartTokens = Annotated[int, Field(ge=50, le=1_000_000)]
_Seconds = Annotated[int, Field(ge=1, le=limits.EXPIRY_SECONDS)]


class StepStatus(StrEnum):
    QUEUED = "queued"
    IN_PROGRESS = "in_progress"
    COMPLETED = "completed"
    # Its `if` was false, or it needs a step that was skipped.
    SKIPPED = "skipped"
    FAILED = "failed"
    # The workflow was cancelled, or a step that it needs did not complete.
    CANCELLED = "cancelled"

    @property
    def is_final(self) -> bool:
        return self not in (StepStatus.QUEUED, StepStatus.IN_PROGRESS)

    @property
    def is_done(self) -> bool:
        """It has a value, which no retry will change."""
        return self in (StepStatus.COMPLETED, StepStatus.SKIPPED)


class StepCall(Input):
    """The fields of a job that a step may have."""

    payload: dict[str, Any] | None = None
    model: ModelName | None = None
    prompt: Annotated[str, Field(min_length=1)] | None = None
    endpoint: Endpoint = CHAT
    metadata: dict[str, Any] = {}
    priority: Priority | None = Field(None, description="By default, the workflow's.")
    stream: bool = False
    fallback_models: Annotated[list[ModelName], Field(max_length=limits.FALLBACK_MODELS)] = []
    timeout_seconds: Annotated[int, Field(ge=1, le=limits.BACKGROUND_SECONDS)] = 300
    max_attempts: Annotated[int, Field(ge=1, le=limits.ATTEMPTS)] = 6


class StepRequest(StepCall):
    """A job's request, whose message text may hold `{{ expression }}`; or else a `split` or a `value`."""

    for_each: str | None = Field(None, description="An expression that gives a list. Each item gets a job.")
    group_by: str | None = Field(None, description="An expression over `item`. Items with equal values share a job.")
    condition: str | None = Field(None, alias="if", description="The step is skipped if this expression is false.")
    allow_failures: bool = Field(False, description="A map or a split completes without the items that failed.")
    allow_cut: bool = Field(False, description="An answer that was cut off at the token limit counts as complete.")
    max_items: Annotated[int, Field(ge=1, le=limits.STEP_ITEMS)] = limits.STEP_ITEMS
    split: str | None = Field(None, description="An expression that gives files, to be cut into parts.")
    max_tokens: PartTokens = Field(8000, description="Of each part of a `split`.")
    value: Any = Field(None, description="Any JSON, whose texts may hold `{{ expression }}`. It calls no model.")

    @property
    def calls_model(self) -> bool:
        return self.type in ("call", "map")

    @property
    def type(self) -> StepType:
        if self.value is not None:
            return "value"
        return "split" if self.split is not None else "call" if self.for_each is None else "map"

    @property
    def call(self) -> dict[str, Any]:
        return self.model_dump(include=set(StepCall.model_fields), exclude_unset=True)


class WorkflowRequest(Input):
    input: dict[str, Any] = {}
    steps: dict[str, StepRequest] | None = None
    preset: Literal["long_document"] | None = Field(None, description="Ready-made steps, in the place of `steps`.")
    output: str | None = Field(None, description="The step whose answer the workflow shows as its own.")
    webhook_url: Url | None = None
    idempotency_key: Annotated[str, Field(min_length=1, max_length=limits.IDEMPOTENCY_KEY_CHARS)] | None = None
    metadata: dict[str, Any] = {}
    reference: Reference | None = None
    priority: Priority | None = Field(None, description="By default, the tenant's `default_priority`.")
    reuse: Reuse = False
    tags: Tags = {}
    max_cost_usd: MaxCost | None = Field(None, description="Once it is spent, the rest ends as `cost_cap_reached`.")
    expires_in_seconds: _Seconds = Field(limits.DAY, description="For all steps together.")


class WorkflowRetry(Input):
    max_cost_usd: MaxCost | None = Field(None, description="A new cap, for all of the workflow's rounds together.")


class ItemCounts(Output):
    total: int
    completed: int
    failed: int = Field(description="With those that were cancelled.")
    cancelled: int = 0


class StepView(Output):
    # The client of release 0.2 refuses any other type.
    type: Literal["call", "map", "split"]
    is_value: bool = Field(False, description="It is a `value`. That shows as a call, with `output_json` and no job.")
    status: StepStatus
    needs: list[str] = Field(description="The steps that it names, and so waits for.")
    counts: ItemCounts = Field(description="Of its jobs; or of a split's parts, and the files that it left out.")
    usage: Usage
    error: JobError | None
    notes: list[str]
    reused: int = Field(0, description="How many of its jobs reused an answer.")
    job_id: str | None = Field(description="Of a step that is one call.")
    output_text: str | None = None
    output_json: Any = None
    output_omitted: bool = Field(False, description="The answer is too large to show here. Its job has it.")
    started_at: int | None
    ended_at: int | None


class ItemView(Output):
    index: int
    item: Any = Field(description="What `for_each` gave, or a split's part.")
    status: Status
    job_id: str | None = None
    error: JobError | None = None
    usage: Usage | None = None
    output_text: str | None = None
    output_json: Any = None
    output_omitted: bool = Field(False, description="The answer is too large to show here. Its job has it.")
    item_omitted: bool = Field(False, description="The item is too large to show here.")


class StepPage(StepView):
    object: Literal["workflow_step"] = "workflow_step"
    name: str
    items: list[ItemView] = Field(description="In input order. Pass the last `index` as `after` for more.")
    has_more: bool


class WorkflowView(Output):
    id: str
    object: Literal["workflow"] = "workflow"
    status: Status
    tenant: str
    run_id: str | None = None
    priority: Priority
    reference: str | None
    tags: dict[str, str] = {}
    max_cost_usd: float | None
    reserved_usd: float | None = Field(None, description="Under a cap, what running calls may yet cost. Not in lists.")
    steps: dict[str, StepView] = Field(description="Each after those that it needs. Lists leave out the answers.")
    output: str | None = Field(None, description="The step that gives `output_text` and `output_json`.")
    output_text: str | None = None
    output_json: Any = None
    output_omitted: bool = Field(False, description="The answer is too large to show here. Its step has it.")
    error: JobError | None
    waiting_for: str | None
    usage: Usage
    webhook_url: str | None
    metadata: dict[str, Any]
    created_at: int
    cancelling_at: int | None
    ended_at: int | None
    expires_at: int
