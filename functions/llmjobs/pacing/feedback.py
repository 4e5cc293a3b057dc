"""What a finished call teaches all workers about its provider."""

from collections.abc import Callable
from enum import Enum, auto

from llmjobs.outcome import RATE_LIMITED, Outcome, Verdict
from llmjobs.pacing import rates
from llmjobs.pacing.admission import Admission
from llmjobs.pacing.calls import Permit, PlannedCall
from llmjobs.pacing.gates import Gate, Gates
from llmjobs.pacing.refusals import Refusal, after_refusal
from llmjobs.protocols.interface import RateHeaders
from llmjobs.providers.account import ProviderAccount
from llmjobs.service import Service
from llmjobs.telemetry import log, tolerated


class CircuitState(Enum):
    """For the tenant of the call that was reported."""

    CLOSED = auto()
    # This call ended an outage.
    BACK_BY_THIS_CALL = auto()
    OPEN = auto()
    # This call opened it, or was let through to test it. If the request may be at fault, a probe can tell.
    OPEN_BY_THIS_CALL = auto()


def report(service: Service, call: PlannedCall, permit: Permit, outcome: Outcome, headers: RateHeaders) -> CircuitState:
    now = service.clock.now()
    configured = any(rates.seconds_per_call(each, 1) for each in permit.account.limits(permit.target.model).values())

    def update(gate: Gate) -> Gate:
        if outcome.verdict in (Verdict.COMPLETED, Verdict.INVALID):
            learned = gate.learned if configured else rates.after_success(gate.learned, headers, now)
            return gate.but(circuit=gate.circuit.after_success(), learned=learned)
        if outcome.code == RATE_LIMITED:
            return after_refusal(gate, Refusal(call, permit, headers, outcome.retry_after or 0, configured, now))
        if outcome.verdict in (Verdict.BUSY, Verdict.TRANSIENT):
            circuit = gate.circuit.after_failure(call.tenant, call.job_id, call.owner, now)
            if circuit is not gate.circuit:
                return gate.but(circuit=circuit.but(code=outcome.code, status_code=outcome.status_code))
        return gate

    before, after = _change(service.shared(Gates), permit.account, permit.target.model, call.tier, update)
    with tolerated("settle booking", job=call.job_id):
        service.shared(Admission).settle(call, permit, outcome)
    if not after.circuit.is_open_for(call.tenant):
        return _closed(before, after)
    return CircuitState.OPEN_BY_THIS_CALL if before.circuit.is_tested_by(call.tenant, call.owner) else CircuitState.OPEN


def report_answer(gates: Gates, account: ProviderAccount, model: str, tier: str | None) -> CircuitState:
    return _closed(*_change(gates, account, model, tier, lambda gate: gate.but(circuit=gate.circuit.after_success())))


def _closed(before: Gate, after: Gate) -> CircuitState:
    is_back = before.circuit.is_outage and not after.circuit.suspects and not after.tier
    return CircuitState.BACK_BY_THIS_CALL if is_back else CircuitState.CLOSED


def _change(
    gates: Gates, account: ProviderAccount, model: str, tier: str | None, update: Callable[[Gate], Gate]
) -> tuple[Gate, Gate]:
    before, after = gates.change(account, model, update, tier)
    if bool(after.circuit.opened_at) != bool(before.circuit.opened_at) and not tier:
        opened = bool(after.circuit.opened_at)
        log("circuit.opened" if opened else "circuit.closed", {"CircuitOpen": int(opened)}, provider=after.provider)
    return before, after
