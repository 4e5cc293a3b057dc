"""Applying a transition: one conditional write, with its events, and then the messages that it calls for."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from llmjobs.aws import layout
from llmjobs.aws.increments import Increment
from llmjobs.aws.queues import Message, Outgoing
from llmjobs.aws.records import Key, Record
from llmjobs.aws.references import pointers
from llmjobs.aws.table import ROWS_PER_TRANSACTION, Stale, Table
from llmjobs.costs.ledger import Ledger
from llmjobs.errors import NotFound
from llmjobs.idempotency import prolonged
from llmjobs.jobs.reuse.holds import Holds
from llmjobs.jobs.schemas import Status
from llmjobs.jobs.state import places, transitions
from llmjobs.jobs.state.attempt_log import movements
from llmjobs.jobs.state.bodies import REQUEST, ROW_BYTES, Bodies
from llmjobs.jobs.state.log_lines import log_transition
from llmjobs.jobs.state.model import Job, job_key
from llmjobs.jobs.state.phases import Ready
from llmjobs.jobs.state.spans import trace_job
from llmjobs.jobs.views import response_id_of, status_of, summary
from llmjobs.mover import WAKE, advance, feeder_lane, send_moves
from llmjobs.outcome import Outcome
from llmjobs.pacing.admission import Admission
from llmjobs.providers.registry import Providers
from llmjobs.service import Service
from llmjobs.telemetry import tolerated
from llmjobs.tenants.keys import ApiKey
from llmjobs.webhooks.deliveries import Delivery, Event, plan_deliveries
from llmjobs.webhooks.schemas import ResponseEvent

Transition = Callable[[Job], Job]
# A transaction takes 4 MB, and a job's row may have 16 KB of metadata and as much of attempts.
JOBS_PER_TRANSACTION = 50
BACKGROUND_CALL = "background_call"


def load_job(table: Table, job_id: str) -> Job | None:
    """The row, even if it is a tombstone or past its retention."""
    return table.get(Job, job_key(job_id))


def find_job(table: Table, caller: ApiKey, job_id: str) -> Job:
    job = load_job(table, job_id)
    if not job or not caller.may_see(job.tenant) or not job.is_visible(table.clock.now()):
        raise NotFound(f"There is no job {job_id}. It may have been deleted, or passed its retention.", param="job_id")
    return job


def apply(service: Service, job: Job, transition: Transition, *, also: Sequence[Record] = ()) -> Job:
    """Returns the job as it now stands. `also` is written in the same transaction, if the transition applies.

    Raises NoRoom if it opens an attempt whose reservation no longer fits.
    """
    ledger, booked = service.shared(Ledger), list[Increment]()

    def increments(was: Job, now: Job) -> list[Increment]:
        booked[:] = ledger.increments(movements(was, now))
        return [*booked, *place_increments(service, was, now)]

    before, after = advance(
        service, job, transition, lambda was, now: [*_companions(service, was, now), *also], increments
    )
    if after is not before:
        ledger.note(booked)
        log_transition(service.shared(Providers), before, after)
        trace_job(service, before, after)
        _let_go(service, before, after)
        wake_parents(service, [] if before.status.is_final else [after])
    return after


def _companions(service: Service, before: Job, after: Job) -> list[Record]:
    return [*deliveries_for(service, before, after), *_kept_longer(service, before, after)]


def _kept_longer(service: Service, before: Job, after: Job) -> list[Record]:
    """What was written at submit allowed only for an end near the deadline, and must last as long as the job."""
    is_late = after.status.is_final and not before.status.is_final and after.keep_until > before.keep_until
    if not is_late or after.parent or after.deleted_at:
        return []
    until, request = after.keep_until, service.shared(Bodies).find_body(after.id, REQUEST)
    return [
        *([request.but(keep_until=max(until, request.keep_until))] if request else []),
        *pointers(after, after.spec.reference, until),
        *prolonged(service.table, request.key_hash if request else None, after.id, until),
    ]


def place_increments(service: Service, before: Job | None, after: Job) -> list[Increment]:
    return places.increments(after.tenant, before.held_place if before else None, after.held_place, service.clock.now())


def apply_to_all(service: Service, jobs: Sequence[Job], transition: Transition) -> list[Job]:
    """Like `apply` for each, in a fraction of the requests. A job whose row has gone is left out."""
    result: list[Job] = []
    for some in _in_transactions(jobs):
        pairs = [(job, transition(job)) for job in some]
        if not any(_companions(service, before, after) for before, after in pairs):
            with suppress(Stale):
                result += commit_together(service, pairs)
                continue
        for job in some:
            with suppress(Stale):
                result.append(apply(service, job, transition))
    return result


def _in_transactions(jobs: Sequence[Job]) -> Iterator[list[Job]]:
    """Ending a job also writes the rows of its reservations and of its place, and each job may have its own."""
    some, rows = list[Job](), set[tuple[str, int]]()
    for job in jobs:
        its_rows = {row for each in job.attempts if each.hold for row in each.hold.rows.items()}
        its_rows |= {(job.tenant, job.place.row)} if job.place else set()
        if len(some) == JOBS_PER_TRANSACTION or (some and len(some) + len(rows | its_rows) >= ROWS_PER_TRANSACTION):
            yield some
            some, rows = [], set()
        some.append(job)
        rows |= its_rows
    if some:
        yield some


def commit_together(service: Service, pairs: Sequence[tuple[Job, Job]], *others: Record) -> list[Job]:
    """Write jobs, each given before and after a transition that has no event, and `others`: all or none.

    Raises Stale if any has changed since it was read, and NoRoom as `apply` does. Returns the jobs as they now stand.
    """
    changed = [(before, after) for before, after in pairs if after is not before]
    records = [*(after for _, after in changed), *others]
    ledger = service.shared(Ledger)
    booked = ledger.increments(each for before, after in changed for each in movements(before, after))
    added = [*booked, *(each for before, after in changed for each in place_increments(service, before, after))]
    written = {each.id: each for each in service.table.commit_all(records, increments=added) if isinstance(each, Job)}
    ledger.note(booked)
    for before, after in changed:
        log_transition(service.shared(Providers), before, after)
        trace_job(service, before, after)
        _let_go(service, before, after)
    send_moves(service, [after for before, after in changed if after.seq != before.seq])
    wake_parents(service, [after for before, after in changed if not before.status.is_final])
    return [written.get(job.id, job) for job, _ in pairs]


class JobStore:
    """The writes of an attempt, for the objects that run one."""

    def __init__(self, service: Service) -> None:
        self._service = service

    def apply(self, job: Job, transition: Transition) -> Job:
        return apply(self._service, job, transition)

    def record_outcome(self, job: Job, attempt: int, outcome: Outcome) -> Job:
        if job.question and (made := job.attempt(attempt)):
            self._service.shared(Holds).keep_for_job(job, made.but(outcome=outcome))
        return self.apply(job, settling(self._service, attempt, outcome))


def settling(service: Service, attempt: int, outcome: Outcome) -> Transition:
    def settle(job: Job) -> Job:
        targets = job.targets(service.shared(Providers))
        settled = transitions.settle(job, attempt, outcome, targets, now=service.clock.now(), jitter=random.random())
        in_bucket = (outcome.answer_bytes or 0) > ROW_BYTES
        return settled.but(has_objects=True) if in_bucket and settled is not job else settled

    return settle


def wake_parents(service: Service, jobs: Sequence[Job]) -> None:
    """For jobs that have just been written. If a send fails, the parent still looks by itself."""
    for job in jobs:
        if job.status.is_final and job.parent and (kind := job.spec.wakes):
            with tolerated("wake parent", job=job.id):
                message = Message(kind=kind, key=Key(job.parent, kind), seq=WAKE)
                service.queue(layout.JOBS).send(Outgoing(message, feeder_lane(job.tenant)))


def _let_go(service: Service, before: Job, after: Job) -> None:
    if isinstance(before.phase, Ready) and before.phase.booking and after.status.is_final:
        service.shared(Admission).give_up(before.phase.booking)
    if before.waiting_for == BACKGROUND_CALL and after.status is Status.CANCELLED:
        # Otherwise the provider would go on until the call's next poll.
        message = Message(kind=BACKGROUND_CALL, key=Key(before.attempts[-1].remote or "", BACKGROUND_CALL), seq=WAKE)
        with tolerated("send cancel", job=after.id):
            service.queue(layout.JOBS).send(Outgoing(message, after.lane))


def deliveries_for(service: Service, before: Job, after: Job) -> list[Delivery]:
    if after.deleted_at or after.parent:
        return []
    if after.status.is_final and not before.status.is_final:
        kind, sequence = f"job.{after.status}", after.final_sequence
    elif after.announced_streaming and not before.announced_streaming:
        kind, sequence = "job.streaming", after.final_sequence - 1
    else:
        return []
    event = Event(
        type=kind,
        source=after.id,
        sequence=sequence,
        tenant=after.tenant,
        keep_until=after.keep_until,
        # The job as it is now: a retry may change it before the event is delivered.
        data=lambda: summary(after).model_dump(mode="json"),
        answer=after.answer_ref,
    )
    deliveries = plan_deliveries(service, event, after.spec.webhook_url, since=after.round_started_at)
    if after.spec.is_response and after.status.is_final:
        status = status_of(after)
        data = ResponseEvent(id=response_id_of(after.id), status=status, metadata=after.spec.metadata)
        event = replace(event, type=f"response.{status}", data=data.model_dump, answer=None)
        deliveries += plan_deliveries(service, event, None, since=after.round_started_at)
    return deliveries
