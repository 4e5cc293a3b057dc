"""What a client can do to a job."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from llmjobs.aws.records import Record
from llmjobs.aws.references import pointers
from llmjobs.aws.table import Stale, Table
from llmjobs.clock import Clock
from llmjobs.costs.budgets import is_over_budget
from llmjobs.errors import Conflict, InvalidField, NotFound
from llmjobs.files.store import find_file, sha256_of
from llmjobs.guard import check_at_submit
from llmjobs.idempotency import Receipt, blank_receipt, filled, hash_of, once, prolonged
from llmjobs.ids import new_id
from llmjobs.jobs.schemas import JobRequest
from llmjobs.jobs.state import bodies, transitions
from llmjobs.jobs.state.bodies import Bodies
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.state.places import Place
from llmjobs.jobs.state.store import apply, load_job, place_increments
from llmjobs.jobs.submit.drafts import Draft, draft_job
from llmjobs.jobs.submit.staging import note_staging
from llmjobs.jobs.submit.targets import check_models
from llmjobs.jobs.submit.tenant_limits import admit
from llmjobs.jobs.worker.reusing import is_answered
from llmjobs.jsontext import load_request
from llmjobs.mover import send_moves
from llmjobs.providers.registry import Providers
from llmjobs.service import Service
from llmjobs.telemetry import log, tolerated
from llmjobs.tenants.store import settings_of
from llmjobs.traces.context import callers_trace

Seen = TypeVar("Seen")


def submit(
    service: Service,
    tenant_name: str,
    request: JobRequest,
    header_key: str | None,
    *,
    as_response: bool = False,
    ordinary: bool = False,
    relayed: bool = False,
    by_admin: bool = False,
    also: Callable[[Job], Sequence[Record]] = lambda job: (),
) -> Job:
    """`also` gives rows to write in one transaction with the job."""
    if header_key is not None and request.idempotency_key not in (None, header_key):
        raise InvalidField("idempotency_key", "differs from the Idempotency-Key header")
    body = request.model_dump(exclude_defaults=True, exclude={"idempotency_key"})

    def content_hash() -> str:
        """A client deletes its payload file once the job is made, so a repeat names another with the same content."""
        if not request.payload_file_id:
            return ""
        file = find_file(service.table, tenant_name, request.payload_file_id, "payload_file_id")
        return hash_of(body | {"payload_file_id": sha256_of(service.bucket, file)})

    def make(receipt: Receipt | None) -> Job:
        tenant = settings_of(service, tenant_name)
        draft = draft_job(
            service, tenant, request, new_id("job", service.clock.now()), by_admin=by_admin, in_background=as_response
        )
        if draft.job.spec.webhook_url:
            check_at_submit(
                service, draft.job.spec.webhook_url, "webhook_url" if request.webhook_url else "callback_url"
            )
        draft = draft.with_spec(draft.job.spec.but(is_response=as_response, ordinary=ordinary))
        if relayed and draft.job.spec.stream:
            draft = replace(draft, job=draft.job.but(round=draft.job.round.but(is_relayed=True)))
        if request.reuse and is_over_budget(service, tenant) and is_answered(service, draft.job, draft.payload):
            # It needs none of the budget. Should the answer go meanwhile, it waits as any accepted job does.
            tenant = tenant.but(monthly_budget_usd=None)
        receipt = receipt.but(content_hash=content_hash()) if receipt else None
        job = admit(
            service, tenant, draft.job, lambda place: _write_job(service, draft, place, receipt, also(draft.job))
        )
        # From here the answer is 202 whatever happens, because a client would repeat the request after a 5xx.
        send_moves(service, [job])
        return job

    def find(job_id: str) -> Job | None:
        job = load_job(service.table, job_id)
        return job if job and job.is_visible(service.clock.now()) else None

    key = request.idempotency_key if header_key is None else header_key
    return once(service.table, blank_receipt(tenant_name, key, body), make=make, find=find, content_hash=content_hash)


def _write_job(
    service: Service, draft: Draft, place: Place | None, receipt: Receipt | None, also: Sequence[Record]
) -> Job:
    """Raises Stale if the job, or the receipt, exists already, and NoRoom if the place has been taken."""
    job = draft.job.but(place=place, trace=callers_trace())
    if job.has_objects:
        note_staging(service.table, job, bodies.folder_of(job.id))
    request = (
        service.shared(Bodies).stage_request(job, draft.payload).but(key_hash=receipt.key_hash if receipt else None)
    )
    try:
        job = service.table.commit(
            job,
            *filled(receipt, job.id, job.keep_until),
            overwrite=[request, *pointers(job, job.spec.reference, job.keep_until), *also],
            increments=place_increments(service, None, job),
        )
    except Stale as stale:
        if job.has_objects and stale.key != job.key:
            service.shared(Bodies).erase_objects(job.id)
        raise
    log("job.queued", job=job.id, tenant=job.tenant, run=job.round.number)
    return job


def poll(clock: Clock, seconds: float, first: Seen, look: Callable[[], Seen], enough: Callable[[Seen], bool]) -> Seen:
    """Look again until there is enough to see or the time is up, often at first and then less so."""
    clock, seen = clock, first
    started = clock.now()
    while not enough(seen) and (now := clock.now()) < started + seconds:
        clock.sleep_until(min(started + seconds, now + min(0.5, max(0.05, (now - started) / 10))))
        seen = look()
    return seen


def await_end(table: Table, job: Job, seconds: float) -> Job:
    def look() -> Job:
        with tolerated("wait for job", job=job.id):
            return load_job(table, job.id) or job
        return job

    latest = poll(table.clock, seconds, job, look, lambda seen: seen.status.is_final)
    if latest.deleted_at:
        raise NotFound(f"Job {job.id} has been deleted.", param="job_id")
    return latest


def cancel(service: Service, job: Job) -> Job:
    """A job that has ended is returned as it is."""
    return apply(service, job, lambda job: transitions.cancel(job, service.clock.now()))


def retry(service: Service, job: Job) -> Job:
    if job.batch_id:
        raise Conflict(f"Job {job.id} is a line of {job.batch_id}. Retry the batch.", code="not_retryable")
    if job.run_id:
        raise Conflict(f"Job {job.id} belongs to {job.run_id}. Retry the run.", code="not_retryable")
    if job.workflow_id:
        raise Conflict(f"Job {job.id} belongs to {job.workflow_id}. Retry the workflow.", code="not_retryable")
    now, number, tenant = service.clock.now(), job.round.number, settings_of(service, job.tenant)
    again = transitions.retry(job, number=number, now=now)
    if again is job:
        raise Conflict(
            f"Job {job.id} is {job.status}. Only a failed or cancelled job can be retried.", code="not_retryable"
        )
    old = service.shared(Bodies).find_body(job.id, bodies.REQUEST)
    if old is None or (payload := service.shared(Bodies).content_of(old)) is None:
        raise NotFound(f"The request of job {job.id} is no longer kept. Submit it again.", param="job_id")
    check_models(service.shared(Providers), tenant, job.spec.models, load_request(payload))

    def write(place: Place | None) -> Job:
        def retried(row: Job) -> Job:
            return row if (new := transitions.retry(row, number=number, now=now)) is row else new.but(place=place)

        # Written again, since the new round's result will be kept for longer than these would be.
        also = [
            service.shared(Bodies).stage_request(again, payload).but(key_hash=old.key_hash),
            *pointers(again, again.spec.reference, again.keep_until),
            *prolonged(service.table, old.key_hash, job.id, again.keep_until),
        ]
        return apply(service, job, retried, also=also)

    return admit(service, tenant, job, write)


def delete(service: Service, job: Job) -> None:
    apply(service, job, lambda job: transitions.delete(job, service.clock.now()))
    # The tombstone is due, so the sweeper erases whatever this misses.
    with tolerated("erase job", job=job.id):
        service.shared(Bodies).erase_all_but_the_row(job.id)
