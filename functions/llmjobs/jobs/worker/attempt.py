"""One attempt in a worker, from a claimed job to its outcome or its handover: prepare, start and conclude."""

from collections.abc import Mapping
from functools import partial

from llmjobs.aws.consumer import Ticket
from llmjobs.clock import Clock
from llmjobs.documents.reader import NotReadYet
from llmjobs.jobs.state import bodies, transitions
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.state.store import apply
from llmjobs.jobs.state.ways import LIVE, way_refused
from llmjobs.jobs.waiting.outages import watching
from llmjobs.jobs.waiting.waking import wake
from llmjobs.jobs.worker.background import follow
from llmjobs.jobs.worker.conclude import Concluder
from llmjobs.jobs.worker.document_load import read_again
from llmjobs.jobs.worker.prepare import Preparer, Request
from llmjobs.jobs.worker.probe import PROBE_SECONDS, probe
from llmjobs.jobs.worker.refused_keys import RefusedKeys
from llmjobs.jobs.worker.start import STORING_SECONDS, Accepted, Starter
from llmjobs.outcome import KEY_REFUSED, RATE_LIMITED, UNAVAILABLE, CannotCall, Outcome, Verdict
from llmjobs.pacing import feedback
from llmjobs.pacing.admission import Admission, Permit, PlannedCall, Wait, patience
from llmjobs.pacing.feedback import CircuitState
from llmjobs.pacing.gates import Gates
from llmjobs.pacing.standing import Use
from llmjobs.protocols.refusals import Trouble
from llmjobs.protocols.tiers import tier_trouble
from llmjobs.providers.account import ProviderAccount
from llmjobs.providers.transport import Transport
from llmjobs.service import Service
from llmjobs.telemetry import tolerated


def run_attempt(
    service: Service, job: Job, stored: bodies.Body | None, call: PlannedCall, permit: Permit, ticket: Ticket
) -> None:
    """`stored` is the row of the job's request, if that has been read already."""
    if (request := _prepared(service, job, stored, call, permit)) is None:
        return
    sent_at = service.clock.now()
    if (reply := service.shared(Starter.of).start(job, request)) is None:
        return
    if isinstance(reply, Accepted):
        # The seats go with the call, and so outlive this invocation.
        seats, permit.seats = permit.seats, []
        hand_over = partial(follow, service, job, permit.account, reply, seats)
        service.shared(Concluder.of).insist(job, hand_over)
        note_answer(service, permit.account, permit.target.model, call.tier)
        _note_success(service, job, permit, request.key)
        return
    if reply.status == 429:
        service.shared(Admission).note_refusal(call, permit)
    service.shared(Admission).release(permit, call_seconds=service.clock.now() - permit.start_at)
    # A refusal keeps its slot until it has been reported, or the next call would run into it too.
    if reply.status == 200:
        ticket.leave_slot()
    in_context = partial(_in_context, service, job, call, permit, request.key, reply.headers)
    job = service.shared(Concluder.of).conclude(
        job,
        job.attempts[-1],
        permit.account,
        reply,
        request=stored.text.encode() if stored and stored.text else None,
        needs_check=request.needs_check,
        reconsider=lambda outcome: in_context(outcome).but(sent_at=sent_at),
    )
    with tolerated("watch outage", job=job.id):
        apply(service, job, partial(watching, service))


def _prepared(
    service: Service, job: Job, stored: bodies.Body | None, call: PlannedCall, permit: Permit
) -> Request | None:
    """Returns when it is time to call. With None there is to be no call, and the claim has been dealt with."""
    clock, concluder = service.clock, service.shared(Concluder.of)
    try:
        request = service.shared(Preparer.of).prepare(
            job, permit.account, permit.target.model, stored, job.attempts[-1].way
        )
        apply(service, job, lambda job: job.with_notes(request.notes))
        # If the client cannot be made, the claim can still be undone here.
        permit.account.warm_up()
        clock.sleep_until(permit.start_at)
        service.shared(Admission).wait_for_turn(permit)
        service.shared(Transport).wait_for_turn()
        wait = service.shared(Admission).overtaken(call, permit)
        if not job.spec.ordinary and service.shared(RefusedKeys).holds(job, permit.account, permit.target.model):
            wait = Wait(KEY_REFUSED, clock.now())
        # If storage was so slow that the lease no longer covers the call, it would be paid for and then cut off.
        if not wait and job.lease_until - STORING_SECONDS - clock.now() >= job.spec.timeout_seconds / 2:
            return request
    except CannotCall as refusal:
        concluder.settle(job, job.attempts_made, refusal.outcome)
        return None
    except NotReadYet:
        apply(service, job, partial(read_again, owner=call.owner, now=clock.now()))
        return None
    except Exception:
        _withdraw(service, job, call, None)
        raise
    _withdraw(service, job, call, wait)
    return None


def _withdraw(service: Service, job: Job, call: PlannedCall, wait: Wait | None) -> None:
    wait = wait or Wait("storage", service.clock.now() + patience(call.waited, 60))
    undo = partial(transitions.withdraw, owner=call.owner, wait=wait, now=service.clock.now())
    service.shared(Concluder.of).insist(job, partial(apply, service, job, lambda row: watching(service, undo(row))))


def _in_context(
    service: Service,
    job: Job,
    call: PlannedCall,
    permit: Permit,
    key: str | None,
    headers: Mapping[str, str],
    outcome: Outcome,
) -> Outcome:
    """The verdict once the key, the limits and the other workers' experience are taken into account."""
    outcome = outcome.without(key)
    if (way := job.attempts[-1].way) != LIVE and (trouble := tier_trouble(outcome)):
        if trouble is Trouble.UNSUPPORTED:
            return way_refused(f"The provider refused to run it as {way}.")
        outcome = outcome.but(verdict=Verdict.BUSY, code=RATE_LIMITED)
    told = permit.account.protocol.rate_limits(headers)
    limit = told.tokens or outcome.token_limit
    if outcome.code == RATE_LIMITED and limit and job.size.least_tokens > limit:
        return too_many_tokens(job, limit)
    with tolerated("report to gate", job=job.id):
        circuit = feedback.report(service, call, permit, outcome, told)
        if circuit is CircuitState.BACK_BY_THIS_CALL:
            wake(service, permit.account.name)
        is_server_error = outcome.verdict is Verdict.TRANSIENT and (outcome.status_code or 0) >= 500
        if is_server_error and circuit is CircuitState.OPEN_BY_THIS_CALL:
            return _after_probe(service, job, call, permit, key, outcome)
        if is_server_error and circuit is CircuitState.OPEN:
            return _as_outage(outcome)
    if outcome.code in (KEY_REFUSED, "insufficient_quota") and key:
        with tolerated("read rotated key", job=job.id):
            if permit.account.key.read(since=service.clock.now()) != key:
                return outcome.but(verdict=Verdict.BUSY, code="key_rotated")
    if outcome.code == KEY_REFUSED:
        with tolerated("confirm refused key", job=job.id):
            return service.shared(RefusedKeys).after_call(
                job, permit.account, key, outcome, _probe_deadline(service.clock, job)
            )
        # Whose fault it is could not be told, so the job asks again.
        return outcome if job.spec.ordinary else outcome.but(verdict=Verdict.BUSY)
    if outcome.verdict in (Verdict.COMPLETED, Verdict.INVALID):
        _note_success(service, job, permit, key)
    return outcome


def _note_success(service: Service, job: Job, permit: Permit, key: str | None) -> None:
    use = Use(endpoint=job.spec.endpoint, model=permit.target.model)
    service.shared(RefusedKeys).note_success(permit.account, key, use, permit.start_at)


def _probe_deadline(clock: Clock, job: Job) -> float:
    return min(clock.now() + PROBE_SECONDS, job.lease_until - STORING_SECONDS)


def _after_probe(
    service: Service, job: Job, call: PlannedCall, permit: Permit, key: str | None, outcome: Outcome
) -> Outcome:
    """If the provider answers a probe, the failure is this request's own, and spends an attempt."""
    if (deadline := _probe_deadline(service.clock, job)) <= service.clock.now():
        return _as_outage(outcome)
    finding = probe(service.clock, permit.account, key, job.spec.endpoint, permit.target.model, deadline)
    outcome = outcome.but(probes=finding.calls, tally=outcome.tally + finding.tally)
    if not finding.is_up:
        return _as_outage(outcome)
    note_answer(service, permit.account, permit.target.model, call.tier)
    return outcome


def note_answer(service: Service, account: ProviderAccount, model: str, tier: str | None = None) -> None:
    """For a sign of life that is not a job's own answer."""
    with tolerated("report to gate", provider=account.name):
        if feedback.report_answer(service.shared(Gates), account, model, tier) is CircuitState.BACK_BY_THIS_CALL:
            wake(service, account.name)


def _as_outage(outcome: Outcome) -> Outcome:
    return outcome.but(verdict=Verdict.BUSY, code=UNAVAILABLE)


def too_many_tokens(job: Job, limit: int) -> Outcome:
    message = f"This job needs about {job.size.tokens:,} tokens, and could never fit the limit of {limit:,} a minute."
    return Outcome(verdict=Verdict.UNUSABLE, code="exceeds_token_limit", message=message)
