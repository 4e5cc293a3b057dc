"""A provider's state as an admin sees it."""

from collections.abc import Mapping, Sequence

from llmjobs.config import Provider
from llmjobs.pacing.gates import Gate
from llmjobs.pacing.schemas import Health, KeyRefusalView, LastFailure, ModelState, ProviderView
from llmjobs.pacing.standing import Standing
from llmjobs.shapes import whole_seconds

_WORST_FIRST: tuple[Health, ...] = ("circuit_open", "failing", "rate_limited", "ok")


def describe_provider(
    name: str, provider: Provider, gates: Sequence[Gate], *, paused: bool, now: float
) -> ProviderView:
    models = [_model_state(gate, now) for gate in gates]
    # A cheaper tier is often short of capacity while the provider is well.
    standard = [model for model in models if model.tier is None]
    worst = min((model.state for model in standard), key=_WORST_FIRST.index, default="ok")
    since = min((model.since for model in standard if model.state == worst and model.since), default=None)
    return ProviderView(
        id=name,
        state="paused" if paused else worst,
        since=None if paused else since,
        requests_per_minute=provider.requests_per_minute,
        tokens_per_minute=provider.tokens_per_minute,
        max_in_flight=provider.max_in_flight,
        models=models,
    )


def _model_state(gate: Gate, now: float) -> ModelState:
    circuit = gate.circuit
    rates = [gate.shared_rate(now), *(gate.own_rate(tenant, now) for tenant in gate.tenants)]
    learned = next((rate for rate in rates if rate), None)
    state: Health = "rate_limited" if learned else "ok"
    since = learned.cut_at if learned else None
    last, held = None, []
    # An open circuit that no job has tried for a while says nothing about the present.
    if circuit.is_failing(now):
        state = "circuit_open" if circuit.opened_at else "failing"
        since = circuit.failing_since or circuit.opened_at or circuit.failed_at
        last = LastFailure(at=int(circuit.failed_at), code=circuit.code, status_code=circuit.status_code)
        held = [tenant for tenant in circuit.suspects if circuit.is_open_for(tenant)]
    return ModelState(
        model=gate.model,
        tier=gate.tier,
        state=state,
        since=int(since) if since else None,
        last_failure=last,
        held_tenants=held if held and not circuit.is_open_for_all else None,
        learned_requests_per_minute=learned.requests_per_minute if learned else None,
        learned_tokens_per_minute=learned.tokens_per_minute if learned else None,
    )


def with_keys(view: ProviderView, standings: Mapping[str | None, Standing]) -> ProviderView:
    """`standings` are by owner, with the operator's under None. The client of 0.2 would refuse a new state."""
    refused = [
        KeyRefusalView(tenant=owner, since=int(refusal.since), status_code=refusal.status_code, message=refusal.message)
        for owner, standing in standings.items()
        if (refusal := standing.refusal)
    ]
    changes: dict[str, object] = {"refused_keys": refused, "key_worked_at": whole_seconds(standings[None].worked_at)}
    changes["key_hint"] = standings[None].key_hint or None
    if (refusal := standings[None].refusal) and view.state != "paused":
        changes |= {"state": "failing", "since": int(refusal.since)}
    return view.model_copy(update=changes)
