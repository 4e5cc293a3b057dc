"""Tenants, keys and usage as clients send and see them."""

from typing import Annotated, Literal

from pydantic import Field

from llmjobs import limits
from llmjobs.shapes import VISIBLE, Input, ModelName, Output, Priority, TenantName, Usage

TOO_MANY_ROWS = "too_many_rows"


class TenantSettings(Input):
    """A setting that is left out stays as it is; null removes its limit."""

    allowed_models: Annotated[list[ModelName], Field(max_length=200)] | None = None
    max_unfinished_jobs: Annotated[int, Field(ge=1, le=100_000)] | None = None
    max_in_flight: Annotated[int, Field(ge=1, le=limits.CALLS_IN_FLIGHT)] | None = None
    requests_per_minute: Annotated[int, Field(ge=1, le=10**6)] | None = None
    tokens_per_minute: Annotated[int, Field(ge=1, le=10**10)] | None = None
    monthly_budget_usd: Annotated[float, Field(ge=0, le=10**9)] | None = None
    retention_days: Annotated[int, Field(ge=1, le=limits.RETENTION_DAYS)] | None = None
    default_priority: Priority = "normal"


class NewTenant(TenantSettings):
    id: TenantName


class TenantView(Output):
    id: str
    object: Literal["tenant"] = "tenant"
    created_at: int
    paused: bool
    allowed_models: list[str] | None
    max_unfinished_jobs: int | None
    max_in_flight: int | None
    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None
    monthly_budget_usd: float | None
    retention_days: int | None
    default_priority: Priority = "normal"
    own_keys: Annotated[list[str], Field(description="The providers at which it has a key of its own.")] = []
    erasure_id: Annotated[str | None, Field(description="Set while a deleted tenant is being erased.")] = None
    spent_this_month_usd: Annotated[
        float, Field(description="What counts against the budget: all that the operator's keys paid.")
    ]
    usage_this_month: Annotated[Usage | None, Field(description="It says whether any cost is unknown.")] = None
    reserved_usd: Annotated[float | None, Field(description="Under a budget, what running calls may yet cost.")] = None


class KeyRequest(Input):
    tenant: Annotated[TenantName | None, Field(description="The caller's by default. A new name makes a tenant.")] = (
        None
    )
    role: Literal["member", "admin"] = "member"
    name: Annotated[str, Field(max_length=100), VISIBLE] | None = None
    expires_in_seconds: Annotated[int, Field(ge=1, le=3650 * limits.DAY)] | None = None


class KeyView(Output):
    id: str
    object: Literal["key"] = "key"
    tenant: str
    role: Literal["member", "admin"]
    name: str | None
    hint: Annotated[str, Field(description="The key's last characters.")]
    created_at: int
    expires_at: int | None = None
    revoked_at: int | None


class CreatedKey(KeyView):
    key: Annotated[str, Field(description="Shown only here.")]


class RevokedKey(KeyView):
    schedules: Annotated[list[str], Field(description="Those that it made or changed. They are not stopped.")] = []


class UsageRow(Usage):
    day: str
    tenant: str
    tenant_erased_at: Annotated[
        int | None,
        Field(description="For admins: the row is of an earlier tenant of this name, which was erased then."),
    ] = None
    provider: Annotated[str | None, Field(description="With `by_provider`, where it is known.")] = None
    model: str
    tag: Annotated[
        str | None,
        Field(description="With `by_tag`: its value, null for work without it, or `(other)` for what passed a limit."),
    ] = None
    jobs: int
    calls: int
    own_key_cost_usd: Annotated[
        float | None, Field(description="The part of `cost_usd` that the tenant's own keys paid.")
    ] = None


class UsedTag(Output):
    name: str
