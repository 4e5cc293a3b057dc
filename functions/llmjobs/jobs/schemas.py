"""Jobs as clients send and see them."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from llmjobs import limits
from llmjobs.protocols import CHAT
from llmjobs.protocols import Endpoint as Endpoint
from llmjobs.shapes import Identifier, Input, ModelName, Output, Priority, Reference, Reuse, Url, Usage
from llmjobs.tags.shapes import Tags

Via = Literal["live", "background", "provider_batch"]


class Status(StrEnum):
    QUEUED = "queued"
    IN_PROGRESS = "in_progress"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def is_final(self) -> bool:
        return self not in (Status.QUEUED, Status.IN_PROGRESS)


class JobRequest(Input):
    payload: dict[str, Any] | None = Field(None, description="The provider's request body, sent on as given.")
    payload_file_id: Identifier | None = Field(None, description="An uploaded file that holds `payload`.")
    model: ModelName | None = Field(None, description="With `prompt`, a short form of `payload`.")
    prompt: Annotated[str, Field(min_length=1)] | None = None
    endpoint: Endpoint = CHAT
    webhook_url: Url | None = None
    callback_url: Url | None = Field(None, description="Another name for `webhook_url`.")
    idempotency_key: Annotated[str, Field(min_length=1, max_length=limits.IDEMPOTENCY_KEY_CHARS)] | None = None
    metadata: dict[str, Any] = {}
    reference: Reference | None = None
    priority: Priority | None = Field(None, description="By default, the tenant's `default_priority`.")
    reuse: Reuse = False
    tags: Tags = {}
    stream: bool = False
    streaming_webhook: bool = Field(False, description="Send one `job.streaming` event when the first text is ready.")
    fallback_models: Annotated[list[ModelName], Field(max_length=limits.FALLBACK_MODELS)] = []
    timeout_seconds: Annotated[int, Field(ge=1, le=limits.BACKGROUND_SECONDS)] = 300
    max_attempts: Annotated[int, Field(ge=1, le=limits.ATTEMPTS)] = 6
    expires_in_seconds: Annotated[int, Field(ge=1, le=limits.EXPIRY_SECONDS)] = limits.DAY

    def defaulted(self, names: Iterable[str]) -> Self:
        """The same, but with these fields counted as left to the service, although they have values."""
        copy = self.model_copy()
        copy.model_fields_set.difference_update(names)
        return copy


class JobError(Output):
    code: str
    message: str


class AttemptView(Output):
    number: int
    provider: str
    model: str
    via: Via = "live"
    own_key: bool = Field(default=False, description="It was made with the tenant's own key.")
    outcome: str = Field(
        description="running, completed, invalid_output, busy, transient, unusable, rejected, lost or cancelled"
    )
    status_code: int | None
    request_id: str | None = Field(default=None, description="The provider's id for the request, if it gave one.")
    error: JobError | None
    calls: int = Field(description="Above 1 when a busy provider's refusals are folded into one entry.")
    usage: Usage | None
    started_at: int
    ended_at: int | None
    started_at_ms: int | None = None
    ended_at_ms: int | None = None
    duration_ms: int | None = Field(None, description="Of its calls alone, without the waits between folded refusals.")


class WaitView(Output):
    reason: str
    started_at_ms: int
    ended_at_ms: int | None = Field(description="Null for the wait that the job is in now.")
    duration_ms: int | None
    count: int = Field(description="Above 1 when waits are merged. Its start and end then span them all.")


class Waiting(Output):
    reason: str
    until: int


class WebhookState(Output):
    status: Literal["pending", "retrying", "delivered", "undelivered"]
    url: str


class JobView(Output):
    id: str
    object: Literal["job"] = "job"
    status: Status
    tenant: str
    endpoint: Endpoint
    model: str
    priority: Priority = "normal"
    batch_id: str | None
    workflow_id: str | None = None
    run_id: str | None = None
    custom_id: str | None = Field(None, description="Which line of its batch, step of its workflow or row of its run.")
    result: dict[str, Any] | None = Field(
        None, description="The provider's body, in the endpoint's format. Lists leave it out."
    )
    result_url: str | None = Field(None, description="A short-lived link that stands in for a result over 2 MB.")
    output_text: str | None = None
    output_json: Any = None
    finish_reason: str | None
    error: JobError | None
    reused: bool = Field(False, description="Its answer had been paid for already, so it made no attempt.")
    attempts: list[AttemptView]
    waits: list[WaitView] = Field([], description="With the attempts, they add up to the job's life.")
    waiting: Waiting | None
    pull_back_at: int | None = Field(None, description="When it leaves the cheaper way, to run live in time.")
    usage: Usage
    webhook: WebhookState | None
    metadata: dict[str, Any]
    reference: str | None = None
    tags: dict[str, str] = {}
    notes: list[str]
    created_at: int
    started_at: int | None
    ended_at: int | None
    expires_at: int
    created_at_ms: int | None = None
    ended_at_ms: int | None = None


class Chunk(Output):
    sequence: int = Field(description="Rises, with gaps. Pass the last one as `after`.")
    attempt: int
    text: str


class ChunkPage(Output):
    object: Literal["list"] = "list"
    data: list[Chunk]
    reset: bool = Field(description="The text read so far came from an attempt that failed: discard it.")
    done: bool
    status: Status
