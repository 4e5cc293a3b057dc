"""How an admin reaches what each tenant otherwise manages with its own key."""

from typing import Annotated

from pydantic import Field

from llmjobs.api.router import ApiCall
from llmjobs.errors import Forbidden, NotFound
from llmjobs.shapes import TENANT_HEADER, Query, TenantName, validate
from llmjobs.tenants.keys import ApiKey
from llmjobs.tenants.store import find_tenant, remember_tenant, settings_of


class OnBehalf(Query):
    tenant: Annotated[TenantName | None, Field(description="For admins. By default the key's own.")] = None

    def tenant_for(self, call: ApiCall) -> str:
        return existing_scope(call, self.tenant) or call.caller.tenant


class _Acting(Query):
    name: Annotated[TenantName, Field(alias=TENANT_HEADER)]


def as_named_tenant(call: ApiCall, key: ApiKey) -> ApiKey:
    """An admin key that names a tenant in the header is, for this request, a member of that tenant and no more."""
    if (given := call.header(TENANT_HEADER)) is None:
        return key
    # An empty name is refused, since a backend that has lost its customer's id must not act as an admin.
    name = validate(_Acting, {TENANT_HEADER: given.strip()}).name
    if not key.is_admin:
        if name != key.tenant:
            raise Forbidden("Only an admin key may name another tenant.", param=TENANT_HEADER)
        return key
    # What this process remembers may be from just before the tenant was made.
    if not (known := settings_of(call.service, name)).revision or known.erasure_id:
        _require_tenant(call, name, TENANT_HEADER)
    return key.but(tenant=name, role="member", own_tenant=key.tenant)


def existing_scope(call: ApiCall, name: str | None) -> str | None:
    """As `Call.scope`, where a mistyped name must not pass for a tenant that has nothing."""
    scope = call.scope(name)
    if scope and scope != call.caller.tenant:
        _require_tenant(call, scope, "tenant")
    return scope


def _require_tenant(call: ApiCall, name: str, param: str) -> None:
    tenant = find_tenant(call.service.table, name)
    if tenant is None or tenant.erasure_id:
        raise NotFound(f"There is no tenant {name}.", param=param)
    remember_tenant(call.service, tenant)
