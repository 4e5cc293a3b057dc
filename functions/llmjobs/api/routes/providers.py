"""Each provider's state, and the operator's pause."""

from llmjobs.api.router import Call, Router
from llmjobs.errors import NotFound
from llmjobs.pacing.gates import Gate, Switch, gates_of, is_paused
from llmjobs.pacing.schemas import ModelState, ProviderView
from llmjobs.service import Service
from llmjobs.shapes import Page, page_of

router = Router()


@router.get("/v1/providers", access="admin")
def list_providers(call: Call) -> Page[ProviderView]:
    """The providers, with the models that have had trouble in the last hour.

    `held_tenants` names those for whom a circuit is open; it is null when that is everyone, or no one.
    """
    return page_of([provider_view(call.service, name) for name in call.service.config.providers])


@router.post("/v1/providers/{provider}/pause", access="admin")
def pause_provider(call: Call, provider: str) -> ProviderView:
    """Start no more calls to a provider. Its jobs fall back, or wait."""
    return _switch(call.service, provider, paused=True)


@router.post("/v1/providers/{provider}/resume", access="admin")
def resume_provider(call: Call, provider: str) -> ProviderView:
    """Let calls start again. Waiting jobs notice within a minute."""
    return _switch(call.service, provider, paused=False)


def _switch(service: Service, name: str, *, paused: bool) -> ProviderView:
    if name not in service.config.providers:
        raise NotFound(f"There is no provider {name}.", param="provider")
    service.table.put(Switch(provider=name, paused=paused))
    return provider_view(service, name)


def provider_view(service: Service, name: str) -> ProviderView:
    provider = service.config.providers[name]
    models = [_model_state(gate, service.clock.now()) for gate in gates_of(service, name)]
    states = {model.state for model in models}
    worst = "circuit_open" if "circuit_open" in states else "rate_limited" if "rate_limited" in states else "ok"
    return ProviderView(
        id=name,
        state="paused" if is_paused(service, name) else worst,
        requests_per_minute=provider.requests_per_minute,
        tokens_per_minute=provider.tokens_per_minute,
        max_in_flight=provider.max_in_flight,
        models=models,
    )


def _model_state(gate: Gate, now: float) -> ModelState:
    circuit, learned = gate.circuit, gate.learned if gate.learned and gate.learned.is_fresh(now) else None
    held = [tenant for tenant in circuit.suspects if circuit.is_open_for(tenant)]
    since = circuit.opened_at or (learned and learned.cut_at)
    return ModelState(
        model=gate.model,
        state="circuit_open" if circuit.opened_at else "rate_limited" if learned else "ok",
        since=int(since) if since else None,
        held_tenants=held if held and not circuit.is_open_for_all else None,
        learned_requests_per_minute=learned.requests_per_minute if learned else None,
        learned_tokens_per_minute=learned.tokens_per_minute if learned else None,
    )
