"""What a worker does with a job's message: drop it, make the job wait, or claim the job and call."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from llmjobs import limits
from llmjobs.aws.consumer import Ticket
from llmjobs.aws.queues import Message
from llmjobs.config import Target
from llmjobs.ids import new_token
from llmjobs.jobs import transitions
from llmjobs.jobs.attempt import Attempting, too_many_tokens
from llmjobs.jobs.bodies import Body, job_with_request
from llmjobs.jobs.model import LEASE_MARGIN, Job
from llmjobs.jobs.preparation import read_documents
from llmjobs.jobs.recovery import is_held, record_outcome, recover
from llmjobs.jobs.schemas import Status
from llmjobs.jobs.store import apply, load_job
from llmjobs.pacing.admission import Admission, CallRequest, Permit, Wait, configured_limits, patience
from llmjobs.service import Service
from llmjobs.tenants.store import Tenant, settings_of
from llmjobs.tenants.usage import reason_to_hold

# Longer than any worker of an earlier deployment lives on.
_DEPLOY_SECONDS = 30 * limits.MINUTE


class ByteBudget:
    """Bounds the requests and answers that a worker holds in memory at once."""

    def __init__(self, service: Service) -> None:
        self._total = service.config.workers.memory_mb * limits.MB // 8
        self._held = 0
        self._lock = threading.Lock()

    def has_room(self) -> bool:
        return self._held < self._total * 0.9

    @contextmanager
    def hold(self, size: int) -> Iterator[bool]:
        with self._lock:
            fits = self._held == 0 or self._held + size <= self._total
            self._held += size * fits
        try:
            yield fits
        finally:
            with self._lock:
                self._held -= size * fits


def run_job(service: Service, return_by: float, message: Message, ticket: Ticket) -> None:
    job_id = message.key.partition
    # A job that has had to wait may well have to again, and then its request would be read for nothing.
    job, request = (load_job(service, job_id), None) if message.seq else job_with_request(service, job_id)
    if job is None or job.status.is_final or job.seq != message.seq:
        return
    if is_held(job, service.clock.now()):
        # A duplicate cannot be told from the original, which must come again if the worker dies.
        ticket.give_back(job.lease_until)
        return
    job = recover(service, job)
    if job.status is not Status.QUEUED or job.seq != message.seq:
        return
    if job.ready_at > service.clock.now() + 1:
        apply(service, job, partial(transitions.hop, seq=job.seq))
        return
    service.clock.sleep_until(job.ready_at)
    if job.has_documents and job.document_bytes is None:
        with service.shared(ByteBudget).hold(job.request_bytes) as fits:
            job = read_documents(service, job) if fits else _wait_for_room(service, job)
        if job.status is not Status.QUEUED or job.seq != message.seq:
            return
    if service.clock.now() + job.timeout_seconds + 10 > return_by:
        ticket.give_back(service.clock.now())
        return
    with service.shared(ByteBudget).hold(
        job.request_bytes + (job.document_bytes or 0) + job.expected_answer_bytes
    ) as fits:
        if not fits:
            _wait_for_room(service, job)
        elif wait := _start(service, job, request, ticket):
            apply(service, job, partial(transitions.defer, seq=job.seq, wait=wait))


def _wait_for_room(service: Service, job: Job) -> Job:
    wait = Wait("capacity", service.clock.now() + patience(0, 2))
    return apply(service, job, partial(transitions.defer, seq=job.seq, wait=wait))


def _start(service: Service, job: Job, request: Body | None, ticket: Ticket) -> Wait | None:
    now, tenant = service.clock.now(), settings_of(service, job.tenant)
    demand = _demand(job, tenant, now)
    later = now + patience(demand.waited, limits.MINUTE)
    if reason := reason_to_hold(service, tenant):
        return Wait(reason, later)
    targets = [target for target in job.targets(service.config) if not job.standing(target).given_up]
    if not targets or any(route not in service.config.routes for route in job.routes):
        if demand.waited < _DEPLOY_SECONDS:
            return Wait("unknown_route", later)
        message = "The job's model or route is no longer in the configuration."
        apply(service, job, partial(transitions.fail, seq=job.seq, code="model_not_found", message=message, now=now))
        return None
    for target in targets:
        if limit := _outgrown_limit(service, job, target):
            if claimed := _claim(service, job, ticket, demand.owner, target, now):
                record_outcome(service, claimed, claimed.attempts_made, too_many_tokens(job, limit))
            return None
    busy_until = [until for target in targets if (until := job.standing(target).busy_until) > now]
    free = [target for target in targets if job.standing(target).busy_until <= now]
    if not free:
        return Wait(job.waiting_for or "rate_limit", min(busy_until))
    # However late this message is, the target that has refused the job most is not the first to be asked again.
    free.sort(key=lambda target: job.standing(target).refused)
    admission = service.shared(Admission)
    permit = admission.admit(demand, free)
    if not isinstance(permit, Permit):
        return Wait(permit.reason, min([permit.until, *busy_until]), permit.booking, permit.refused)
    try:
        if claimed := _claim(service, job, ticket, demand.owner, permit.target, permit.start_at):
            Attempting(service, claimed, demand, permit).run(request)
    finally:
        admission.release(permit)
    return None


def _claim(service: Service, job: Job, ticket: Ticket, owner: str, target: Target, start_at: float) -> Job | None:
    # Before the claim, so that there is no moment at which a death leaves the message hidden for longer than the lease.
    ticket.hide_until(start_at + job.timeout_seconds + LEASE_MARGIN)
    seq = job.seq
    job = apply(service, job, partial(transitions.claim, seq=seq, owner=owner, target=target, start_at=start_at))
    if job.owner == owner:
        return job
    if job.owner and job.seq == seq:
        ticket.give_back(job.lease_until)  # The winner may hold another copy of this very message.
    return None


def _outgrown_limit(service: Service, job: Job, target: Target) -> int | None:
    caps = (limit.tokens_per_minute for limit in configured_limits(service, target).values())
    return next((cap for cap in caps if cap and job.least_tokens > cap), None)


def _demand(job: Job, tenant: Tenant, now: float) -> CallRequest:
    return CallRequest(
        job_id=job.id,
        owner=new_token(),
        tenant=job.tenant,
        lane=job.lane,
        tokens=job.tokens,
        longest_call=job.timeout_seconds + LEASE_MARGIN,
        tenant_seats=tenant.max_in_flight,
        waited=now - job.run_started_at,
        refusals=job.refusals,
        has_failed=bool(job.standings),
        booking=job.booking,
    )
