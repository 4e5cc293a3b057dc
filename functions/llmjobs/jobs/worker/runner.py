"""What a worker does with a job's message: drop it, make the job wait, or claim the job and call."""

from dataclasses import replace
from functools import partial

from llmjobs.aws.consumer import Ticket
from llmjobs.aws.increments import NoRoom
from llmjobs.aws.queues import Message
from llmjobs.aws.records import Item, Key
from llmjobs.aws.table import Table
from llmjobs.config import Target
from llmjobs.ids import new_token
from llmjobs.jobs.state import transitions
from llmjobs.jobs.state.bodies import Body, request_key
from llmjobs.jobs.state.model import LEASE_MARGIN, Job, job_key
from llmjobs.jobs.state.phases import Ready
from llmjobs.jobs.state.retry_policy import last_refusal
from llmjobs.jobs.state.store import JobStore, apply
from llmjobs.jobs.state.ways import PROVIDER_BATCH
from llmjobs.jobs.waiting import spending
from llmjobs.jobs.waiting.outages import watching
from llmjobs.jobs.waiting.parking import hold_back
from llmjobs.jobs.waiting.waking import pass_room_on
from llmjobs.jobs.worker.attempt import run_attempt, too_many_tokens
from llmjobs.jobs.worker.byte_budget import ByteBudget, request_weight
from llmjobs.jobs.worker.choosing import call_by_way, choose, join_pool, screen
from llmjobs.jobs.worker.conclude import Concluder
from llmjobs.jobs.worker.document_load import read_documents
from llmjobs.jobs.worker.recovery import recover
from llmjobs.jobs.worker.reusing import try_to_reuse
from llmjobs.mover import try_move
from llmjobs.outcome import RATE_LIMITED
from llmjobs.pacing.admission import Admission, Permit, PlannedCall, Wait, patience
from llmjobs.pacing.gates import Gates
from llmjobs.pacing.tenant_rates import TenantRate
from llmjobs.providers.registry import Providers
from llmjobs.service import Service
from llmjobs.tenants.store import Tenant

_RESERVING_TRIES = 4


def run_job(service: Service, return_by: float, message: Message, ticket: Ticket) -> None:
    rows = ticket.arrival.once(Job.kind, partial(_read_rows, service.table))
    job = service.table.load(Job, rows.get(job_key(message.key.partition)))
    request = service.table.load(Body, rows.get(request_key(message.key.partition)))
    if job is None or job.status.is_final or job.seq != message.seq:
        return
    if job.is_held(service.clock.now()):
        # A duplicate cannot be told from the original, which must come again if the worker dies.
        ticket.give_back(job.lease_until)
        return
    try_move(service, job, ticket, partial(_make_move, service, return_by, request, ticket))


def _make_move(service: Service, return_by: float, request: Body | None, ticket: Ticket, job: Job) -> None:
    seq, clock, memory = job.seq, service.clock, service.shared(ByteBudget)
    job = recover(service, job, check=service.shared(Concluder.of).check)
    if job.move_at is None or job.seq != seq:
        return
    if job.move_at > clock.now() + 1:
        _go_on_waiting(service, job)
        return
    clock.sleep_until(job.move_at)
    weight = request_weight(job.size.request_bytes)
    if job.spec.reuse in ("on", "fresh"):
        with memory.hold(weight + job.size.expected_answer_bytes) as fits:
            job = try_to_reuse(service, job, request) if fits else _wait_for_room(service, job)
        if not job.is_ready(seq):
            return
    if job.size.has_unread_documents:
        with memory.hold(weight) as fits:
            job = read_documents(service, job) if fits else _wait_for_room(service, job)
        if not job.is_ready(seq):
            return
    if clock.now() + job.spec.timeout_seconds + 10 > return_by:
        ticket.give_back(clock.now())
        return
    with memory.hold(weight + (job.size.document_bytes or 0) + job.size.expected_answer_bytes) as fits:
        if not fits:
            _wait_for_room(service, job)
        elif wait := _try_to_call(service, job, request, ticket):
            _defer(service, job, wait)


def _read_rows(table: Table, messages: list[Message]) -> dict[Key, Item]:
    """Like any read, it may be out of date by the time it is used. Each write that follows from it is conditional."""
    jobs = [(each.key.partition, each.seq) for each in messages if each.kind == Job.kind]
    # A job that has had to wait may well have to again, and then its request would be read for nothing.
    requests = [request_key(job_id) for job_id, seq in jobs if not seq]
    return table.get_items([*(job_key(job_id) for job_id, _ in jobs), *requests])


def _go_on_waiting(service: Service, job: Job) -> None:
    """Unless it has a place in the line of a rate limit that has been changed. Then it asks again at once."""
    assert isinstance(job.phase, Ready)
    booking, targets = job.phase.booking, job.targets(service.shared(Providers))
    if booking and service.shared(Admission).is_outdated(booking, job.tenant, targets):
        _defer(service, job, Wait(RATE_LIMITED, service.clock.now()))
    else:
        apply(service, job, partial(transitions.hop, seq=job.seq))


def _wait_for_room(service: Service, job: Job) -> Job:
    return _defer(service, job, Wait("capacity", service.clock.now() + patience(0, 2)))


def _defer(service: Service, job: Job, wait: Wait) -> Job:
    defer = partial(transitions.defer, seq=job.seq, wait=wait, now=service.clock.now())
    return apply(service, job, lambda row: watching(service, defer(row)))


def _try_to_call(service: Service, job: Job, request: Body | None, ticket: Ticket) -> Wait | None:
    now, tenant = service.clock.now(), service.shared(Gates).tenant(job.tenant)
    if not isinstance(targets := screen(service, tenant, job), list):
        return targets
    call = _planned_call(job, tenant, now)
    for target in targets:
        if limit := _outgrown_limit(service, job, target):
            if claimed := _claim(service, job, ticket, call.owner, now, partial(transitions.claim, target=target)):
                service.shared(JobStore).record_outcome(claimed, claimed.attempts_made, too_many_tokens(job, limit))
            return None
    busy_until = [until for target in targets if (until := job.round.on(target).busy_until) > now]
    free = [target for target in targets if job.round.on(target).busy_until <= now]
    if not free:
        soonest = min(targets, key=lambda target: job.round.on(target).busy_until)
        return Wait(last_refusal(job, soonest), min(busy_until))
    # However late this message is, the target that has refused the job most is not the first to be asked again.
    free.sort(key=lambda target: job.round.on(target).refused)
    way, chosen, note = choose(service, job, request, call, free)
    if way == PROVIDER_BATCH:
        # Joining reserves nothing, so no refused write would tell this worker that the pool has no money for the job.
        spending.refresh(service, tenant, job, chosen[0], older_than=service.config.batches.gather_seconds / 6)
        if not hold_back(service, tenant, job, chosen[0]):
            join_pool(service, job, chosen[0])
        return None
    admission, call = service.shared(Admission), call_by_way(job, call, way)
    allowance = spending.live_allowance(service, tenant, job, chosen[0], way)
    if allowance.limit:
        # Some providers count it against their token limit, as they would the caller's own.
        call = replace(call, tokens=call.tokens - call.max_tokens + allowance.limit, max_tokens=allowance.limit)
    permit = admission.admit(call, chosen)
    if not isinstance(permit, Permit):
        return Wait(permit.reason, min([permit.until, *busy_until]), permit.booking, permit.refused)
    try:
        if permit.account.is_own != tenant.has_key_for([permit.target]):
            return Wait("capacity", now)  # Its key has just been put or deleted.
        if permit.target != chosen[0]:
            allowance = spending.live_allowance(service, tenant, job, permit.target, way)
        for _ in range(_RESERVING_TRIES):
            for reservation in spending.reserve(service, tenant, [(job, allowance)], permit.target, way):
                claim = partial(
                    transitions.claim,
                    target=permit.target,
                    reservation=reservation,
                    note=note,
                    booked_at=permit.booked_at,
                    paced_by=call.reason_for(permit.turns),
                )
                try:
                    claimed = _claim(service, job, ticket, call.owner, permit.start_at, claim)
                except NoRoom:
                    spending.refresh(service, tenant, job, permit.target)
                    continue
                if claimed:
                    run_attempt(service, claimed, request, call, permit, ticket)
                    pass_room_on(service, tenant, job, reservation.hold)
                return None
            if tenant.has_key_for(targets) and not permit.account.is_own:
                break  # Its own key may still pay, at another target.
            if hold_back(service, tenant, job, permit.target):
                return None
    finally:
        admission.release(permit)
    return Wait("capacity", now + patience(0, 2))


def _claim(service: Service, job: Job, ticket: Ticket, owner: str, start_at: float, claim: partial[Job]) -> Job | None:
    # Before the claim, so that there is no moment at which a death leaves the message hidden for longer than the lease.
    ticket.hide_until(start_at + job.spec.timeout_seconds + LEASE_MARGIN)
    seq = job.seq
    job = apply(service, job, partial(claim, seq=seq, owner=owner, start_at=start_at))
    if job.owner == owner:
        return job
    if job.owner and job.seq == seq:
        ticket.give_back(job.lease_until)  # The winner may hold another copy of this very message.
    return None


def _outgrown_limit(service: Service, job: Job, target: Target) -> int | None:
    account = service.shared(Providers).resolve(job.tenant, target.provider)
    caps = (limit.tokens_per_minute for limit in account.limits(target.model).values())
    return next((cap for cap in caps if cap and job.size.least_tokens > cap), None)


def _planned_call(job: Job, tenant: Tenant, now: float) -> PlannedCall:
    assert isinstance(job.phase, Ready)
    return PlannedCall(
        job_id=job.id,
        owner=new_token(),
        tenant=job.tenant,
        lane=job.lane,
        tokens=job.size.tokens,
        max_tokens=job.size.answer_cap or 0,
        priority=job.spec.priority,
        longest_call=job.spec.timeout_seconds + LEASE_MARGIN,
        tenant_seats=tenant.max_in_flight,
        tenant_rate=TenantRate.of(tenant),
        waited=now - job.round_started_at,
        refusals=job.phase.refusals,
        has_failed=bool(job.round.targets),
        booking=job.phase.booking,
    )
