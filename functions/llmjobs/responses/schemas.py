"""Responses as the OpenAI SDK sends and sees them. Fields that are not named here pass through."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from llmjobs import limits
from llmjobs.held import RequestSeat
from llmjobs.jobs.views import ResponseStatus
from llmjobs.shapes import Input, ModelName, Output, PageQuery, Priority, Query, Reference, TenantName, Url
from llmjobs.tags.shapes import Tags

# Ours, given in the SDK's `extra_body`. They are not sent to the provider.
JOB_OPTIONS = (
    "priority",
    "reference",
    "tags",
    "webhook_url",
    "fallback_models",
    "timeout_seconds",
    "max_attempts",
    "expires_in_seconds",
)


class ResponseRequest(Input):
    model_config = ConfigDict(extra="allow")

    model: ModelName
    background: Annotated[bool | None, Field(description="True returns an id at once.")] = None
    input: Any = None
    stream: bool | None = None
    metadata: dict[str, str] | None = None
    previous_response_id: Annotated[str, Field(max_length=200)] | None = None
    priority: Priority | None = None
    reference: Reference | None = None
    tags: Tags = {}
    webhook_url: Url | None = None
    fallback_models: Annotated[list[ModelName], Field(max_length=limits.FALLBACK_MODELS)] = []
    # Background calls tend to be long, and one that is cut off may be billed all the same.
    timeout_seconds: Annotated[int, Field(ge=1, le=limits.BACKGROUND_SECONDS)] = limits.TIMEOUT_SECONDS
    max_attempts: Annotated[int, Field(ge=1, le=limits.ATTEMPTS)] = 6
    expires_in_seconds: Annotated[int, Field(ge=1, le=limits.EXPIRY_SECONDS)] = limits.DAY


class ResponseQuery(Query):
    # The SDK may also send `include[]` and `include_obfuscation`, which change nothing here.
    model_config = ConfigDict(extra="ignore")

    stream: bool = False
    starting_after: Annotated[int, Field(ge=-1, lt=2**53)] = -1
    hop: Annotated[int, Field(ge=0, lt=1000, description="Counts the redirects of one wait.")] = 0
    seat: Annotated[str | None, Field(pattern=RequestSeat.PATTERN, description="Keeps the wait's place.")] = None


class ReferenceQuery(PageQuery):
    reference: Reference
    tenant: Annotated[TenantName | None, Field(description="For admins, who otherwise see every tenant.")] = None


class ResponseView(Output):
    model_config = ConfigDict(extra="allow")

    id: str
    object: Literal["response"] = "response"
    job_id: str
    status: ResponseStatus
    background: bool
    priority: Priority
    reference: str | None
    tags: dict[str, str] = {}
    model: str
    created_at: int
    completed_at: int | None
    output: list[dict[str, Any]]
    error: dict[str, str] | None
    incomplete_details: dict[str, Any] | None
    usage: dict[str, Any] | None
    metadata: dict[str, Any]
    previous_response_id: str | None
