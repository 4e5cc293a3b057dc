"""A call of one token, which tells a fault of one request from one of the provider or of the key."""

from typing import NamedTuple

from llmjobs.clock import Clock
from llmjobs.costs.prices import priced
from llmjobs.outcome import CannotCall, Outcome, Verdict
from llmjobs.protocols.probes import probe_payloads
from llmjobs.providers.account import ProviderAccount
from llmjobs.tally import Tally

PROBE_SECONDS = 20


class ProbeResult(NamedTuple):
    # What came of the last call.
    outcome: Outcome
    calls: int
    tally: Tally

    @property
    def is_up(self) -> bool:
        """A provider that finds fault with the probe itself is up."""
        return self.outcome.verdict not in (Verdict.BUSY, Verdict.TRANSIENT)

    @property
    def was_answered(self) -> bool:
        """One token is often too little for a usable answer."""
        return self.outcome.verdict in (Verdict.COMPLETED, Verdict.INVALID)


def probe(
    clock: Clock, account: ProviderAccount, key: str | None, endpoint: str, model: str, deadline: float
) -> ProbeResult:
    outcomes: list[Outcome] = []
    for payload in probe_payloads(endpoint, model):
        try:
            reply, call = account.send(account.encode(endpoint, payload, model), key)
        except CannotCall as refusal:
            return ProbeResult(refusal.outcome, 0, Tally())
        while not call.done() and clock.now() < deadline:
            clock.wait([call], deadline - clock.now())
        if call.cancel():
            reply.broke = "timeout"
        outcomes.append(priced(account.read(reply, endpoint)[0], account.settings, model))
        if outcomes[-1].verdict is not Verdict.REJECTED:
            break
    return ProbeResult(outcomes[-1].without(key), len(outcomes), Tally.total(each.tally for each in outcomes))
