"""A key that its provider refuses: confirm it, hold its jobs, say so, and notice when it has been mended."""

import random
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from llmjobs import limits
from llmjobs.aws.consumer import Ticket
from llmjobs.aws.kms import hint_of
from llmjobs.aws.queues import Message
from llmjobs.aws.records import Record
from llmjobs.cache import Cache
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.waiting.causes import drop_if_idle, keep_cause
from llmjobs.jobs.waiting.waking import key_check, wake
from llmjobs.jobs.worker.probe import PROBE_SECONDS, ProbeResult, probe
from llmjobs.mover import send_moves
from llmjobs.outcome import KEY_REFUSED, CannotCall, Outcome, Verdict
from llmjobs.pacing.gates import Gates
from llmjobs.pacing.schemas import KeyRefusedEvent
from llmjobs.pacing.standing import KeyRefusal, Standing, Use, likely_uses, standing_of
from llmjobs.protocols.refusals import blames_key, refuses_key
from llmjobs.providers.account import ProviderAccount
from llmjobs.providers.keys import fingerprint
from llmjobs.providers.registry import Providers
from llmjobs.service import Service
from llmjobs.tally import Tally
from llmjobs.telemetry import log, tolerated
from llmjobs.tenants.store import retention_seconds, settings_of
from llmjobs.webhooks.deliveries import Delivery, Event, plan_deliveries

# So that a batch for a forbidden model does not send a probe for each of its lines.
_CLEARED_SECONDS = 10
# Longer than any pause between two polls.
_LAPSE_SECONDS = 10 * limits.MINUTE
# The tenant whose webhook endpoints get the events about the operator's keys.
_OPERATOR = "default"


class RefusedKeys:
    def __init__(self, service: Service) -> None:
        self._service, self._clock = service, service.clock
        self._standings = service.shared(Gates).standings
        self._verdicts: Cache[bool] = Cache(service.clock, _CLEARED_SECONDS)
        self._writing = threading.Lock()

    def holds(self, job: Job, account: ProviderAccount, model: str) -> bool:
        """Whether the job's call would be refused. It makes no request for a key that was last seen in order."""
        if not ((seen := self._standings.peek(account.id)) and seen.refusal):
            return False
        standing, use = (
            self._standing(account, since=self._clock.now() - 1),
            Use(endpoint=job.spec.endpoint, model=model),
        )
        with suppress(CannotCall):
            if standing.holds(use, _fingerprint(account.key.read())):
                keep_cause(self._service, key_check(account.name, account.tenant))
                return True
        return False

    def after_call(
        self, job: Job, account: ProviderAccount, key: str | None, outcome: Outcome, deadline: float
    ) -> Outcome:
        """A refusal that proves to be the key's makes the job wait, unless its caller is waiting too."""
        attempt = job.attempts[-1]
        use, findings = Use(endpoint=job.spec.endpoint, model=attempt.model), list[ProbeResult]()

        def is_refused(use: Use) -> bool:
            findings.append(probe(self._clock, account, key, use.endpoint, use.model, deadline))
            return findings[-1].outcome.code == KEY_REFUSED

        def is_refused_for_others() -> bool:
            if worked_for := self._standing(account).worked_for:
                return worked_for == use or is_refused(worked_for)
            if refuses_key(findings[0].outcome):
                return True
            likely = likely_uses(self._service.table, self._service.shared(Providers), account)
            other = next((each for each in likely if each.model != use.model), None)
            return is_refused(other) if other else blames_key(findings[0].outcome)

        def confirm() -> bool:
            # The first probe clears the request of blame, and the second the model.
            if not (is_refused(use) and is_refused_for_others()):
                log("provider.call_refused", job=job.id, provider=account.name, status=outcome.status_code)
                return False
            self.note_refusal(account, key, findings[0].outcome, [use])
            return True

        asked = (account.id, _fingerprint(key), job.tenant, use.endpoint, use.model, outcome.status_code)
        is_the_key = self._standing(account).holds(use, _fingerprint(key)) or self._verdicts.get(asked, confirm)
        tally = Tally.total([outcome.tally, *(each.tally for each in findings)])
        outcome = outcome.but(probes=sum(each.calls for each in findings), tally=tally)
        return outcome.but(verdict=Verdict.BUSY) if is_the_key and not job.spec.ordinary else outcome

    def note_success(self, account: ProviderAccount, key: str | None, use: Use, started_at: float) -> None:
        now = self._clock.now()
        with tolerated("note that a key worked"):
            self._change(
                account, key, lambda row: row.after_success(use, _fingerprint(key), started_at=started_at, now=now)
            )

    def note_remote_error(self, account: ProviderAccount, said: Outcome) -> None:
        """A request about a provider batch or background call holds nothing of a tenant's, so it needs no probe."""
        if refuses_key(said) and not account.is_retired:
            with suppress(CannotCall):
                self.note_refusal(account, account.key.read(), said)

    def note_refusal(self, account: ProviderAccount, key: str | None, said: Outcome, uses: Sequence[Use] = ()) -> None:
        now = self._clock.now()
        refusal = KeyRefusal(
            fingerprint=_fingerprint(key),
            since=now,
            last_at=now,
            status_code=said.status_code,
            message=(said.message or "")[:300],
            uses=list(uses),
        )
        with tolerated("note refused key"):
            # First, since it is what gets the key looked at again.
            keep_cause(self._service, key_check(account.name, account.tenant))
            self._change(account, key, lambda row: row.after_refusal(refusal))

    def check(self, name: str, tenant: str | None) -> None:
        """Looks whether a refused key has been mended. It runs each minute, whether or not any job waits for it."""
        service, now, cause = self._service, self._clock.now(), key_check(name, tenant)
        account = service.shared(Providers).find(tenant, name, since=now)
        if not (account and account.tenant == tenant and (refusal := self._standing(account, since=now).refusal)):
            if stored := service.table.get(type(cause), cause.key):
                drop_if_idle(service.table, stored)
            return
        keep_cause(service, cause)
        with suppress(CannotCall):
            key = account.key.read(since=now)
            is_over = _fingerprint(key) != refusal.fingerprint or (
                not refusal.uses and now > refusal.last_at + _LAPSE_SECONDS
            )
            if refusal.uses and not is_over:
                use = random.choice(refusal.uses)
                finding = probe(self._clock, account, key, use.endpoint, use.model, now + PROBE_SECONDS)
                is_over = finding.is_up and finding.outcome.code != KEY_REFUSED
            if is_over:
                self._change(account, key, lambda row: row.but(refusal=None) if row.refusal == refusal else row)
                return
        _report(account, refusal)

    def _standing(self, account: ProviderAccount, since: float = 0) -> Standing:
        return self._standings.get(account.id, partial(standing_of, self._service.table, account), since=since)

    def _change(self, account: ProviderAccount, key: str | None, update: Callable[[Standing], Standing]) -> None:
        events: list[Delivery] = []

        def changed(row: Standing) -> Standing:
            if (new := update(row)) is row:
                return row
            worked_at = new.worked_at if new.worked_with == _fingerprint(key) else None
            return new.but(key_hint=hint_of(key or ""), worked_at=worked_at)

        def announce(before: Standing, after: Standing) -> Sequence[Record]:
            events[:] = self._events(account, after) if after.announced != before.announced else []
            return events

        if update(seen := self._standing(account)) is seen:
            return
        with self._writing:
            before, after = self._service.table.change(self._standing(account), changed, announce)
            self._standings.put(account.id, after)
        if after is before:
            return
        send_moves(self._service, events)
        if after.refusal and not before.refusal:
            _report(account, after.refusal)
        elif before.refusal and not after.refusal:
            log("provider.key_refusal_ended", provider=account.name, tenant=account.tenant)
            wake(self._service, *key_check(account.name, account.tenant).subjects)

    def _events(self, account: ProviderAccount, standing: Standing) -> list[Delivery]:
        assert standing.refusal
        tenant, since = settings_of(self._service, account.tenant or _OPERATOR), standing.refusal.since
        data = KeyRefusedEvent(
            id=account.name, tenant=account.tenant, status_code=standing.refusal.status_code, since=int(since)
        )
        keep_until = since + retention_seconds(self._service.config, tenant)
        event = Event(
            "provider.key_refused", standing.key.partition, int(since), tenant.id, keep_until, data.model_dump
        )
        return plan_deliveries(self._service, event, None, since=since)


def take_check(service: Service, message: Message, ticket: Ticket) -> None:
    """If it fails, the next sweep asks for another."""
    name, _, tenant = message.key.sort.partition("@")
    with tolerated("check refused key", provider=name):
        service.shared(RefusedKeys).check(name, tenant or None)


def _fingerprint(key: str | None) -> str:
    return fingerprint(key) if key else ""


def _report(account: ProviderAccount, refusal: KeyRefusal) -> None:
    """A tenant's own key is not the operator's to mend, so it raises no alarm."""
    metrics = None if account.is_own else {"KeysRefused": 1}
    log("provider.key_refused", metrics, provider=account.name, tenant=account.tenant, status=refusal.status_code)
