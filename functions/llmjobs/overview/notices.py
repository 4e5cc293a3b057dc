"""What holds calls up: what needs someone to act, and outages."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from llmjobs.aws.indexes import parked_keys
from llmjobs.costs.budgets import reason_to_hold
from llmjobs.jobs.waiting.causes import CAUSES, Cause
from llmjobs.jobs.waiting.outages import providers_down
from llmjobs.jobs.waiting.waking import KEY_CHECK
from llmjobs.outcome import KEY_REFUSED, UNAVAILABLE
from llmjobs.pacing.gates import Switch
from llmjobs.pacing.standing import shown_standing
from llmjobs.providers.registry import Providers
from llmjobs.service import Service
from llmjobs.shapes import Output
from llmjobs.tenants.store import Tenant, all_tenants, find_tenant


class Notice(Output):
    object: Literal["notice"] = "notice"
    reason: str = Field(description="As in a job's `waiting.reason`.")
    tenant: str | None = Field(None, description="Null if it is not about one tenant.")
    provider: str | None = None


def notices_for(service: Service, name: str | None) -> list[Notice]:
    """Those that concern one tenant, or any (None)."""
    providers = service.shared(Providers)
    if name is None:
        tenant, tenants, used = None, all_tenants(service.table), providers.names()
    elif (tenant := find_tenant(service.table, name)) and not tenant.erasure_id:
        tenants, used = [tenant], _providers_of(providers, tenant)
    else:
        return []
    reasons = {each.id: reason_to_hold(service, each, own_key=False) for each in filter(_was_held, tenants)}
    switches = service.table.get_many(Switch, [Switch(provider=each).key for each in used])
    return [
        *(Notice(reason=reason, tenant=each) for each, reason in reasons.items() if reason),
        *(Notice(reason="provider_paused", provider=each.provider) for each in switches if each.paused),
        *_refused_keys(service, tenant, used),
        *(Notice(reason=UNAVAILABLE, provider=each) for each in sorted(_failing_providers(service, name))),
    ]


def _was_held(tenant: Tenant) -> bool:
    """By its row alone. A new month would otherwise have one request review the budget of every tenant."""
    return not tenant.erasure_id and (tenant.paused or (tenant.budget is not None and tenant.budget.percent >= 100))


def _providers_of(providers: Providers, tenant: Tenant) -> list[str]:
    """Only those that it may use, since even a provider's name can tell of another tenant."""
    if tenant.allowed_models is None:
        return providers.names(tenant.id)
    return sorted({each.provider for model in tenant.allowed_models for each in providers.targets(tenant.id, model)})


def _refused_keys(service: Service, tenant: Tenant | None, used: list[str]) -> Iterator[Notice]:
    for check in service.table.query(Cause, CAUSES, f"{KEY_CHECK}#"):
        name, owner = check.subjects[0].partition("@")[0], check.tenant or None
        if name not in used or (tenant and owner != (tenant.id if name in tenant.provider_keys else None)):
            continue
        account = service.shared(Providers).find(owner, name)
        if account and account.tenant == owner and shown_standing(service.table, account).refusal:
            yield Notice(reason=KEY_REFUSED, tenant=owner, provider=name)


def _failing_providers(service: Service, tenant: str | None) -> set[str]:
    """Only those that are still down, and that a job still waits for."""
    failing: set[str] = set()
    for cause in service.table.query(Cause, CAUSES, f"{UNAVAILABLE}#"):
        new = providers_down(service, cause) - failing if tenant in (None, cause.tenant) else None
        if new and parked_keys(service.table, cause.id, 1):
            failing |= new
    return failing
