"""/v1/tenants and /v1/keys"""

from itertools import islice
from typing import Any

from pydantic import Field

from llmjobs.api.router import IDEMPOTENCY_KEY, ApiCall, Router
from llmjobs.costs.budgets import budget_fund, review_budget
from llmjobs.costs.ledger import Ledger
from llmjobs.errors import Conflict, InvalidField, NotFound
from llmjobs.ids import digest
from llmjobs.jobs.submit.recount import count_anew
from llmjobs.jobs.waiting.waking import wake
from llmjobs.schedules.actions import schedules_of
from llmjobs.service import Service
from llmjobs.shapes import Page, PageQuery, TenantName, Usage, page_of
from llmjobs.tally import NANOS_PER_DOLLAR, Tally
from llmjobs.tenants import keys
from llmjobs.tenants.schemas import (
    CreatedKey,
    KeyRequest,
    KeyView,
    NewTenant,
    RevokedKey,
    TenantSettings,
    TenantView,
)
from llmjobs.tenants.store import Tenant, all_tenants, change_tenant, find_tenant
from llmjobs.tenants.usage import month_of, usage_between

router = Router()


class KeyQuery(PageQuery):
    tenant: TenantName | None = None


class TenantQuery(PageQuery):
    after: TenantName | None = None
    with_own_keys: bool = Field(False, description="Only those that have a provider key of their own.")


@router.get("/v1/me")
def get_own_key(call: ApiCall) -> KeyView:
    """The key that this request was made with, with the tenant and role that it acts in."""
    return keys.key_view(call.caller)


@router.post("/v1/keys", access="admin", parameters=[IDEMPOTENCY_KEY])
def create_key(call: ApiCall, body: KeyRequest) -> CreatedKey:
    """Make an API key. An admin key sees and controls every tenant."""
    tenant = body.tenant or call.caller.tenant
    if receipt := call.receipt(tenant):
        own_key = keys.key_given(call.header("authorization"), call.header("x-api-key"))
        made = keys.create_key_once(
            call.service, tenant, body, receipt, digest(own_key, call.header("idempotency-key") or "")
        )
    else:
        made = keys.create_key(call.service, tenant=tenant, **body.model_dump(exclude={"tenant"}))
    return keys.created_key(call.service.table, made)


@router.get("/v1/keys", access="admin")
def list_keys(call: ApiCall, query: KeyQuery) -> Page[KeyView]:
    """Keys, newest first, expired and revoked ones included."""
    after = keys.find_key(call.service.table, query.after) if query.after else None
    found = list(islice(keys.newest_first(call.service.table, query.tenant, after), query.limit + 1))
    return page_of([keys.key_view(key) for key in found[: query.limit]], has_more=len(found) > query.limit)


@router.delete("/v1/keys/{key_id}", access="admin")
def revoke_key(call: ApiCall, key_id: str) -> RevokedKey:
    """Revoke a key. It and its stream links stop working within 30 s. Its schedules go on, and the reply names them."""
    key = keys.revoke_key(call.service, key_id)
    return RevokedKey(**keys.key_view(key).model_dump(), schedules=schedules_of(call.service.table, key))


@router.post("/v1/tenants", access="admin")
def create_tenant(call: ApiCall, body: NewTenant) -> TenantView:
    """Make a tenant."""
    if (found := find_tenant(call.service.table, body.id)) and not found.erasure_id:
        raise Conflict(f"Tenant {body.id} exists already.", param="id", code="tenant_exists")
    return _change(call.service, body.id, body.model_dump(exclude_unset=True))


@router.get("/v1/tenants")
def list_tenants(call: ApiCall, query: TenantQuery) -> Page[TenantView]:
    """Tenants by name. A member sees only its own."""
    tenants = [
        each
        for each in all_tenants(call.service.table)
        if call.caller.may_see(each.id) and not each.erased_at and each.id > (query.after or "")
        if each.provider_keys or not query.with_own_keys
    ]
    views = [_tenant_view(call.service, tenant) for tenant in tenants[: query.limit]]
    return page_of(views, has_more=len(tenants) > query.limit)


@router.get("/v1/tenants/{tenant_id}")
def get_tenant(call: ApiCall, tenant_id: str) -> TenantView:
    """A tenant's settings and this month's spend."""
    return _tenant_view(call.service, visible_tenant(call, tenant_id))


@router.post("/v1/tenants/{tenant_id}", access="admin")
def update_tenant(call: ApiCall, tenant_id: str, body: TenantSettings) -> TenantView:
    """Change a tenant's settings."""
    return _change(call.service, visible_tenant(call, tenant_id).id, body.model_dump(exclude_unset=True))


@router.post("/v1/tenants/{tenant_id}/pause", access="admin")
def pause_tenant(call: ApiCall, tenant_id: str) -> TenantView:
    """Start no more of this tenant's calls. Its jobs are still accepted, and wait."""
    return _change(call.service, visible_tenant(call, tenant_id).id, {"paused": True})


@router.post("/v1/tenants/{tenant_id}/resume", access="admin")
def resume_tenant(call: ApiCall, tenant_id: str) -> TenantView:
    """Let this tenant's calls start again. Waiting jobs start within seconds."""
    return _change(call.service, visible_tenant(call, tenant_id).id, {"paused": False})


def visible_tenant(call: ApiCall, name: str) -> Tenant:
    if call.caller.may_see(name) and (tenant := find_tenant(call.service.table, name)) and not tenant.erased_at:
        return tenant
    raise NotFound(f"There is no tenant {name}.", param="tenant_id")


def _change(service: Service, name: str, settings: dict[str, Any]) -> TenantView:
    days, longest = settings.get("retention_days"), service.config.jobs.retention_days
    if isinstance(days, int) and days > longest:
        raise InvalidField("retention_days", f"may be {longest} at most, the deployment's jobs.retention_days")
    tenant = change_tenant(service, name, lambda tenant: tenant.but(**settings))
    if settings.get("max_unfinished_jobs"):
        count_anew(service, name)
    if "monthly_budget_usd" in settings:
        tenant = review_budget(service, tenant)
    if "paused" in settings or "monthly_budget_usd" in settings:
        wake(service, name)
    return _tenant_view(service, tenant)


def _tenant_view(service: Service, tenant: Tenant) -> TenantView:
    month, budget = month_of(service.clock.now()), budget_fund(service, tenant)
    used = Tally.total(row.tally for row in usage_between(service.table, tenant.id, tenant.generation, month, month))
    return TenantView(
        **tenant.model_dump() | {"created_at": int(tenant.created_at)},
        own_keys=sorted(tenant.provider_keys),
        spent_this_month_usd=used.operator_nanos / NANOS_PER_DOLLAR,
        usage_this_month=Usage.model_validate(used.figures()),
        reserved_usd=service.shared(Ledger).balance(budget, fresh=True).held / NANOS_PER_DOLLAR if budget else None,
    )
