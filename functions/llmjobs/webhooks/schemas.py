"""Deliveries as clients see them."""

from typing import Annotated, Any, Literal

from pydantic import Field

from llmjobs.shapes import VISIBLE, Input, Output, Url


class TryView(Output):
    object: Literal["webhook_try"] = "webhook_try"
    event_id: str
    event_type: str
    url: str
    created_at: int
    duration_ms: int
    status_code: int | None
    success: bool
    reply: Annotated[str, Field(description="The start of the receiver's reply.")]
    error: str | None


class DeliveryView(Output):
    id: str
    object: Literal["delivery"] = "delivery"
    tenant: str
    source_id: Annotated[str, Field(description="The job or batch that the event is about.")]
    event_id: str
    event_type: str
    url: str
    status: Literal["pending", "retrying", "delivered", "undelivered"]
    created_at: int
    next_try_at: int | None
    tries: int
    last_try: TryView | None
    endpoint_removed: Annotated[bool, Field(description="If so, it cannot be sent again.")] = False


class WebhookSecret(Output):
    object: Literal["webhook_secret"] = "webhook_secret"
    secret: str


class ResponseEvent(Output):
    id: str
    status: str
    metadata: dict[str, Any]


class BudgetEvent(Output):
    object: Literal["budget"] = "budget"
    tenant: str
    month: str
    percent: int
    monthly_budget_usd: float
    spent_usd: float


EventType = Literal[
    "job.completed",
    "job.failed",
    "job.cancelled",
    "job.streaming",
    "response.completed",
    "response.failed",
    "response.cancelled",
    "response.incomplete",
    "batch.completed",
    "batch.failed",
    "batch.expired",
    "batch.cancelled",
    "workflow.completed",
    "workflow.failed",
    "workflow.cancelled",
    "run.completed",
    "run.failed",
    "run.cancelled",
    "schedule.skipped",
    "schedule.failed",
    "budget.warning",
    "budget.reached",
    "provider.key_refused",
]
_Name = Annotated[str, Field(min_length=1, max_length=256), VISIBLE]
_EventTypes = Annotated[list[EventType], Field(min_length=1, max_length=50)]


class NewEndpoint(Input):
    name: _Name
    url: Url
    event_types: _EventTypes


class EndpointChange(Input):
    name: _Name | None = None
    url: Url | None = None
    event_types: _EventTypes | None = None


class EndpointView(Output):
    id: str
    object: Literal["webhook_endpoint"] = "webhook_endpoint"
    name: str
    url: str
    event_types: list[str]
    created_at: int
    signing_secret_hint: str


class EndpointWithSecret(EndpointView):
    signing_secret: str


class EndpointTest(Output):
    object: Literal["webhook_endpoint.test"] = "webhook_endpoint.test"
    webhook_endpoint_id: str
    event_type: str
    status_code: int
    success: Annotated[Literal[True], Field(description="The receiver answered; `status_code` says how.")] = True
