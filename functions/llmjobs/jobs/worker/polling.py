"""The moves of a background call: poll it, cancel it when it is no longer wanted, and conclude it."""

from contextlib import suppress
from functools import partial

from llmjobs import limits
from llmjobs.aws.table import Stale
from llmjobs.jobs.state import transitions
from llmjobs.jobs.state.bodies import Bodies
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.state.store import apply, load_job
from llmjobs.jobs.state.ways import PULLED_BACK
from llmjobs.jobs.worker.background import FIRST_POLL, BackgroundCall
from llmjobs.jobs.worker.conclude import Concluder
from llmjobs.jobs.worker.refused_keys import RefusedKeys
from llmjobs.mover import advance
from llmjobs.outcome import KEY_REFUSED, TIMED_OUT, Outcome, Verdict
from llmjobs.pacing.counters import Counters
from llmjobs.protocols.openai.background import LONGEST_POLL_GAP
from llmjobs.protocols.refusals import RemoteError, Trouble
from llmjobs.providers.account import ProviderAccount
from llmjobs.providers.doubts import doubted
from llmjobs.providers.keys import KEY_MISSING
from llmjobs.providers.registry import Providers
from llmjobs.service import Service
from llmjobs.tally import UNKNOWN_CALL
from llmjobs.telemetry import log, tolerated

# How long after its deadline a call that cannot be cancelled is still followed.
_CANCEL_GRACE = 15 * limits.MINUTE
# How long one is followed while its key is refused.
_KEY_SECONDS = 2 * limits.DAY + 12 * limits.HOUR
_PASSING = ("provider_error", "connection_cut")
_TOO_SLOW = Outcome(
    verdict=Verdict.TRANSIENT,
    code=TIMED_OUT,
    message="The provider did not finish within timeout_seconds.",
    tally=UNKNOWN_CALL,
)
_VANISHED = _TOO_SLOW.but(code="background_call_lost", message="The provider no longer has the background call.")
_CANCELLED = Outcome(verdict=Verdict.CANCELLED, tally=UNKNOWN_CALL)
_WINDOW_MISSED = PULLED_BACK.but(message="Its background window was too slow for the deadline, so it left it.")


def move_call(service: Service, call: BackgroundCall) -> None:
    """A failed poll spends no attempt."""
    polled, now = _poll(service, call), service.clock.now()
    for seat in () if polled.is_open else call.seats:
        with tolerated("give back seat"):
            Counters(service.table).give_back(seat)
    at = now + min(LONGEST_POLL_GAP / 2, max(FIRST_POLL, (now - call.started_at) / 8))

    def moved(row: BackgroundCall) -> BackgroundCall:
        if not polled.is_open:
            return row.but(ended_at=now, sent_to=None)
        if row.seq != call.seq:
            return row
        return row.but(doubt=polled.doubt, noted=polled.noted, sent_to=polled.sent_to).then(
            min(at, call.deadline) if call.deadline > now else at
        )

    with suppress(Stale):
        advance(service, call, moved)


def _poll(service: Service, call: BackgroundCall) -> BackgroundCall:
    """Returns the call as ended if its attempt has been concluded."""
    job, now, concluder = load_job(service.table, call.job_id), service.clock.now(), service.shared(Concluder.of)
    attempt = job and job.attempt(call.attempt)
    if attempt and not attempt.is_uncertain:
        return call.but(ended_at=now)
    stop = _reason_to_stop(job, call, now)
    reply, outcome = None, stop if now >= call.deadline + _CANCEL_GRACE else None
    providers = service.shared(Providers)
    if not call.sent_to:
        model = attempt.model if attempt else ""
        call = call.but(sent_to=providers.trace(call.tenant, call.provider, model, partial(_has_it, call)))
    account = providers.follow(call.tenant, call.provider, call.sent_to)
    api = account.background
    try:
        reply = api.cancel(call.response_id) if stop else api.get(call.response_id)
        call = call.but(doubt=None)
    except RemoteError as error:
        call = _tell_of(service, call, job, error)
        service.shared(RefusedKeys).note_remote_error(account, error.outcome)
        if job and outcome and _waits_for_key(job, call, error.outcome, now):
            outcome = None
            apply(service, job, partial(transitions.stop_waiting, number=call.attempt, error=error.outcome, now=now))
        if error.trouble is Trouble.GONE:
            call = call.but(doubt=(doubt := doubted(call.doubt, "poll", now)))
            if doubt.is_settled(now):
                outcome = _VANISHED
                log("background_call.lost", {"Errors": 1}, job=call.job_id, provider=call.provider)
    if job and attempt and reply:
        concluder.conclude(job, attempt, account, reply, reconsider=lambda found: _as_stopped(found, stop))
    elif job and attempt and outcome:
        # An earlier move may have stored the answer, and died before it could end the job.
        if stored := service.shared(Bodies).recover_answer(job, call.attempt):
            outcome = concluder.check(job, call.attempt, stored.outcome) if stored.unchecked else stored.outcome
        concluder.settle(job, call.attempt, outcome)
    return call.but(ended_at=now) if reply or outcome else call


def _waits_for_key(job: Job, call: BackgroundCall, said: Outcome, now: float) -> bool:
    """A call that we may not ask about has not timed out. Its answer is most likely there, and paid for."""
    is_wanted = not (job.deleted_at or call.is_pulled_back)
    return is_wanted and said.code in (KEY_REFUSED, KEY_MISSING) and now < call.started_at + _KEY_SECONDS


def _has_it(call: BackgroundCall, account: ProviderAccount) -> bool:
    """Raises RemoteError if it has never heard of the call."""
    if account.settings.background:
        account.background.get(call.response_id)
    return account.settings.background


def _tell_of(service: Service, call: BackgroundCall, job: Job | None, error: RemoteError) -> BackgroundCall:
    """Logs hold no provider's words, so they go into the job's notes. An outage or a rate limit needs none."""
    said = error.outcome
    log("background_call.poll_failed", job=call.job_id, provider=call.provider, code=said.code, status=said.status_code)
    if not job or said.verdict is Verdict.BUSY or said.code in _PASSING or said.code in call.noted:
        return call
    apply(service, job, partial(Job.with_notes, notes=[f"A poll of its background call failed: {said.message:.300}"]))
    return call.but(noted=[*call.noted, said.code or ""])


def _reason_to_stop(job: Job | None, call: BackgroundCall, now: float) -> Outcome | None:
    attempt = job and job.attempt(call.attempt)
    if not (job and attempt) or job.status.is_final or attempt.ended_at is not None:
        return _CANCELLED
    return None if now < call.deadline else _WINDOW_MISSED if call.is_pulled_back else _TOO_SLOW


def _as_stopped(found: Outcome, stop: Outcome | None) -> Outcome:
    """An answer counts even if it came just before our cancel. Otherwise we know why there is none."""
    return found if stop is None or found.answer_bytes else stop.but(tally=found.tally)
