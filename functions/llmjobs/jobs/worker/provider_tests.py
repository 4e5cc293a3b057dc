"""An operator's test of a provider: one probe, from a worker, which alone has the key and a job's network."""

from contextlib import suppress

from llmjobs.aws.consumer import Ticket
from llmjobs.aws.queues import Message
from llmjobs.aws.table import Stale
from llmjobs.jobs.worker.attempt import note_answer
from llmjobs.jobs.worker.probe import PROBE_SECONDS, probe
from llmjobs.jobs.worker.refused_keys import RefusedKeys
from llmjobs.outcome import CannotCall, Outcome, Verdict
from llmjobs.pacing.provider_tests import ProviderTest
from llmjobs.protocols.refusals import refuses_key
from llmjobs.providers.registry import Providers
from llmjobs.service import Service


def take_test(service: Service, message: Message, ticket: Ticket) -> None:
    test = service.table.get(ProviderTest, message.key)
    if test and not test.outcome_at(service.clock.now()):
        with suppress(Stale):
            service.table.commit(test.but(outcome=_call(service, test)))


def _call(service: Service, test: ProviderTest) -> Outcome:
    """It goes past pauses, limits and holds. The provider or its key may have been put a moment ago."""
    now, use = service.clock.now(), test.use
    account = service.shared(Providers).find(test.tenant, test.provider, since=now)
    if account is None or account.is_own != test.own_key:
        return Outcome(verdict=Verdict.REJECTED, code="provider_changed", message="It has just changed. Test it again.")
    try:
        key = account.key.read(since=now)
    except CannotCall as error:
        return error.outcome
    finding = probe(service.clock, account, key, use.endpoint, use.model, now + PROBE_SECONDS)
    if finding.was_answered:
        service.shared(RefusedKeys).note_success(account, key, use, now)
        note_answer(service, account, use.model)
        return Outcome(verdict=Verdict.COMPLETED, status_code=finding.outcome.status_code)
    if refuses_key(finding.outcome):
        service.shared(RefusedKeys).note_refusal(account, key, finding.outcome, [use])
    return finding.outcome.but(provider_error={})
