"""What a finished call teaches all workers about its provider."""

from collections.abc import Mapping

from llmjobs import limits
from llmjobs.outcome import RATE_LIMITED, Outcome, Verdict
from llmjobs.pacing import rates
from llmjobs.pacing.admission import CallRequest, Permit, configured_limits
from llmjobs.pacing.gates import Gate, Gates
from llmjobs.service import Service
from llmjobs.telemetry import log

# Pacing deals with shorter waits; stopping everyone for each would waste much of the limit.
_SHARED_WAIT_SECONDS = (2, limits.MINUTE)


def report(service: Service, demand: CallRequest, permit: Permit, outcome: Outcome, headers: Mapping[str, str]) -> bool:
    """Returns whether the circuit is now open for this tenant."""
    now = service.clock.now()
    configured = any(rates.seconds_per_call(each, 1) for each in configured_limits(service, permit.target).values())

    def update(gate: Gate) -> Gate:
        if outcome.verdict in (Verdict.COMPLETED, Verdict.INVALID):
            learned = gate.learned if configured else rates.after_success(gate.learned, headers, now)
            return gate.but(circuit=gate.circuit.after_success(), learned=learned)
        if outcome.code == RATE_LIMITED:
            learned = rates.after_refusal(
                gate.learned,
                headers,
                configured=configured,
                share=permit.share,
                known_cut=permit.known_cut,
                booked_at=permit.booked_at,
                now=now,
            )
            shortest, longest = _SHARED_WAIT_SECONDS
            asked = min(longest, outcome.retry_after or 0)
            blocks = asked > shortest and now + asked > gate.blocked_until + 1
            return gate.but(learned=learned, blocked_until=now + asked if blocks else gate.blocked_until)
        if outcome.verdict in (Verdict.BUSY, Verdict.TRANSIENT):
            return gate.but(circuit=gate.circuit.after_failure(demand.tenant, demand.job_id, demand.owner, now))
        return gate

    before, after = service.shared(Gates).change(permit.target, update)
    if bool(after.circuit.opened_at) != bool(before.circuit.opened_at):
        opened = bool(after.circuit.opened_at)
        log("circuit.opened" if opened else "circuit.closed", {"CircuitOpen": int(opened)}, provider=after.provider)
    return after.circuit.is_open_for(demand.tenant)
