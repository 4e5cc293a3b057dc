"""Providers as clients see them."""

from typing import Annotated, Any, Literal

from pydantic import Field

from llmjobs.protocols import Endpoint
from llmjobs.providers.schemas import Problem, Source
from llmjobs.shapes import Input, ModelName, Output, TenantName

Health = Literal["ok", "rate_limited", "failing", "circuit_open"]


class LastFailure(Output):
    at: int
    code: str | None
    status_code: int | None


class ModelState(Output):
    model: str
    tier: str | None = None
    state: Health
    since: int | None
    last_failure: LastFailure | None = None
    held_tenants: list[str] | None = None
    learned_requests_per_minute: int | None
    learned_tokens_per_minute: int | None


class KeyRefusalView(Output):
    tenant: Annotated[str | None, Field(description="Whose own key it is. Null for the operator's.")]
    since: int
    status_code: int | None
    message: Annotated[str, Field(description="The provider's words, with the key blanked.")]


class KeyRefusedEvent(Output):
    # The provider's name.
    id: str
    object: Literal["key_refusal"] = "key_refusal"
    tenant: str | None
    since: int
    status_code: int | None


class ProviderTestRequest(Input):
    tenant: Annotated[TenantName | None, Field(description="Use the key that this tenant's calls use.")] = None
    model: Annotated[ModelName | None, Field(description="The provider's own name. By default one that is in use.")] = (
        None
    )
    endpoint: Endpoint | None = None


class ProviderTestView(Output):
    id: str
    object: Literal["provider_test"] = "provider_test"
    status: Literal["queued", "completed", "failed"]
    provider: str
    tenant: str | None
    own_key: Annotated[bool, Field(description="Whether the key is the tenant's own.")]
    model: str
    endpoint: str
    status_code: int | None
    code: str | None
    message: Annotated[str | None, Field(description="What is wrong, in the provider's words, with the key blanked.")]


class ProviderView(Output):
    id: str
    object: Literal["provider"] = "provider"
    state: Literal["ok", "rate_limited", "failing", "circuit_open", "paused"]
    since: int | None = None
    requests_per_minute: int | None
    tokens_per_minute: int | None
    max_in_flight: int | None
    models: list[ModelState]
    source: Source = "file"
    settings: Annotated[dict[str, Any], Field(description="As a PUT takes them.")] = {}
    problem: Problem = None
    key_hint: Annotated[str | None, Field(description="The key's last four characters.")] = None
    key_set_at: Annotated[int | None, Field(description="For a key that was put at run time.")] = None
    key_worked_at: Annotated[int | None, Field(description="Of the operator's key. It trails by up to an hour.")] = None
    refused_keys: list[KeyRefusalView] = []
