"""A tenant's own keys for providers."""

from llmjobs.api.router import ApiCall, Router
from llmjobs.api.routes.tenants import visible_tenant
from llmjobs.jobs.waiting.waking import wake
from llmjobs.pacing.standing import Standing, shown_standing
from llmjobs.providers import editing
from llmjobs.providers.registry import Providers, own_key_problem
from llmjobs.providers.schemas import ProviderKeyRequest, ProviderKeyView
from llmjobs.service import Service
from llmjobs.shapes import Deleted, Page, page_of, whole_seconds
from llmjobs.tenants.store import Tenant, remember_tenant

router = Router()


@router.get("/v1/tenants/{tenant_id}/provider_keys")
def list_provider_keys(call: ApiCall, tenant_id: str) -> Page[ProviderKeyView]:
    """The providers at which a tenant has a key of its own. No reply ever holds a key."""
    tenant = visible_tenant(call, tenant_id)
    call.service.shared(Providers).catch_up()
    remember_tenant(call.service, tenant)
    return page_of([_view(call.service, tenant, name) for name in sorted(tenant.provider_keys)])


@router.put("/v1/tenants/{tenant_id}/provider_keys/{provider}")
def put_provider_key(call: ApiCall, tenant_id: str, provider: str, body: ProviderKeyRequest) -> ProviderKeyView:
    """Set or rotate a tenant's own key. All its calls to that provider then use it, and never the operator's."""
    name = visible_tenant(call, tenant_id).id
    tenant = editing.put_own_key(call.service, name, provider, body.api_key, by_admin=call.caller.is_admin)
    wake(call.service, tenant.id)
    return _view(call.service, tenant, provider)


@router.delete("/v1/tenants/{tenant_id}/provider_keys/{provider}", access="admin")
def delete_provider_key(call: ApiCall, tenant_id: str, provider: str) -> Deleted:
    """Delete a tenant's own key, so that the operator's pays again. Work that the provider already has is finished."""
    editing.delete_own_key(call.service, visible_tenant(call, tenant_id).id, provider)
    wake(call.service, tenant_id)
    return Deleted(id=provider, object="provider_key")


def _view(service: Service, tenant: Tenant, name: str) -> ProviderKeyView:
    key, account = tenant.provider_keys[name], service.shared(Providers).find(tenant.id, name)
    standing = shown_standing(service.table, account) if account and account.is_own else Standing(account="")
    refused = f"The provider refuses the key: {standing.refusal.message}" if standing.refusal else None
    return ProviderKeyView(
        id=name,
        tenant=tenant.id,
        key_hint=key.hint,
        key_set_at=int(key.set_at),
        key_worked_at=whole_seconds(standing.worked_at),
        problem=own_key_problem(key, name, account.settings if account else None) or refused,
    )
