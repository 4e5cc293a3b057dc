"""/v1/providers: their settings and state, and the operator's pause."""

from llmjobs.api.router import ApiCall, Router
from llmjobs.errors import NotFound
from llmjobs.jobs.waiting.causes import CAUSES, Cause
from llmjobs.jobs.waiting.waking import KEY_CHECK, key_check, wake
from llmjobs.pacing.gates import Switch, gates_of, hasten_probes, is_paused
from llmjobs.pacing.schemas import ProviderView
from llmjobs.pacing.standing import Standing, shown_standing
from llmjobs.pacing.states import describe_provider, with_keys
from llmjobs.providers import editing
from llmjobs.providers.registry import Providers
from llmjobs.providers.schemas import ProviderRequest
from llmjobs.service import Service
from llmjobs.shapes import Deleted, Page, page_of

router = Router()


@router.get("/v1/providers", access="admin")
def list_providers(call: ApiCall) -> Page[ProviderView]:
    """The providers, with the models that have had trouble in the last hour.

    `failing` means that every call has failed since `since`, but too few to open the circuit, or that the
    operator's key is refused. `refused_keys` has that one, and those of tenants.
    `held_tenants` names those for whom a circuit is open; it is null when that is everyone, or no one.
    """
    names = call.service.shared(Providers).present_names()
    return page_of([provider_view(call.service, name) for name in names])


@router.put("/v1/providers/{provider}", access="admin")
def put_provider(call: ApiCall, provider: str, body: ProviderRequest) -> ProviderView:
    """Make or replace a provider, or rotate its key. It is in force everywhere within 30 s.

    It overrides the settings file's entry of that name. Work that the provider already has is finished.
    """
    editing.put_provider(call.service, provider, body)
    wake(call.service, provider)
    return provider_view(call.service, provider)


@router.delete("/v1/providers/{provider}", access="admin")
def delete_provider(call: ApiCall, provider: str) -> Deleted:
    """Delete a stored provider. If the settings file has one of this name, that is in force again."""
    editing.delete_provider(call.service, provider)
    wake(call.service, provider)
    return Deleted(id=provider, object="provider")


@router.post("/v1/providers/{provider}/pause", access="admin")
def pause_provider(call: ApiCall, provider: str) -> ProviderView:
    """Start no more calls to a provider. Its jobs fall back, or wait."""
    return _switch(call.service, provider, paused=True)


@router.post("/v1/providers/{provider}/resume", access="admin")
def resume_provider(call: ApiCall, provider: str) -> ProviderView:
    """Let calls start again. Waiting jobs start within seconds."""
    return _switch(call.service, provider, paused=False)


def _switch(service: Service, name: str, *, paused: bool) -> ProviderView:
    if name not in service.shared(Providers).present_names():
        raise NotFound(f"There is no provider {name}.", param="provider")
    service.table.put(Switch(provider=name, paused=paused))
    if not paused:
        hasten_probes(service, service.shared(Providers).resolve(None, name))
    wake(service, name)
    return provider_view(service, name)


def provider_view(service: Service, name: str) -> ProviderView:
    account = service.shared(Providers).resolve(None, name)
    provider, gates = account.settings, gates_of(service.table, account)
    view = describe_provider(name, provider, gates, paused=is_paused(service.table, name), now=service.clock.now())
    view = with_keys(view, _standings(service, name))
    catalog, key = service.shared(Providers).catalog(), account.key.sealed
    setup = {
        "source": catalog.provider_source(name),
        "settings": catalog.settings_given(name),
        "problem": catalog.provider_problem(name) if name in catalog.providers else None,
    }
    return view.model_copy(update=setup | ({"key_hint": key.hint, "key_set_at": int(key.set_at)} if key else {}))


def _standings(service: Service, name: str) -> dict[str | None, Standing]:
    """How the operator's key stands, and each tenant's key that is being checked after a refusal."""
    checks = service.table.query(Cause, CAUSES, f"{KEY_CHECK}#")
    owners = sorted(each.tenant for each in checks if each.tenant and each.id == key_check(name, each.tenant).id)
    accounts = (service.shared(Providers).resolve(owner, name) for owner in (None, *owners))
    return {account.tenant: shown_standing(service.table, account) for account in accounts}
