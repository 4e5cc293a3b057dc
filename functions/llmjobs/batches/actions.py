"""What a client can do to a batch."""

from llmjobs import limits
from llmjobs.aws.references import pointers
from llmjobs.aws.table import Table
from llmjobs.batches.model import Batch, Counts, Cursor, Stage
from llmjobs.batches.schemas import BatchRequest, BatchStatus, window_seconds
from llmjobs.errors import Conflict, InvalidField, TooLarge
from llmjobs.files.store import File, find_file
from llmjobs.guard import check_at_submit
from llmjobs.idempotency import Receipt, blank_receipt, filled, once
from llmjobs.ids import digest, new_id
from llmjobs.jobs.children.store import change_parent, load_parent, log_state
from llmjobs.jobs.submit.staging import note_staging
from llmjobs.jobs.submit.tenant_limits import check_budget
from llmjobs.mover import send_moves
from llmjobs.service import Service
from llmjobs.tenants.store import retention_seconds, settings_of
from llmjobs.traces.context import callers_trace


def create(
    service: Service,
    tenant_name: str,
    request: BatchRequest,
    idempotency_key: str | None,
    *,
    by_admin: bool = False,
    messages: bytes = b"",
) -> Batch:
    """`messages` are the lines of a message batch, which has no file."""

    def make(receipt: Receipt | None) -> Batch:
        tenant, now = settings_of(service, tenant_name), service.clock.now()
        file = None if messages else input_file(service.table, tenant_name, request.input_file_id)
        retention = retention_seconds(service.config, tenant)
        if request.webhook_url:
            check_at_submit(service, request.webhook_url, "webhook_url")
        check_budget(service, tenant)
        expiry = request.output_expires_after
        batch = Batch(
            **request.model_dump(exclude={"output_expires_after", "priority", "reuse"}),
            reuse="on" if request.reuse else "off",
            priority=request.priority or tenant.default_priority,
            id=new_id("batch", now),
            tenant=tenant_name,
            by_member=not by_admin,
            defaulted=sorted({"timeout_seconds", "max_attempts"} - request.model_fields_set),
            trace=callers_trace(),
            created_at=now,
            input_bytes=file.bytes if file else len(messages),
            of_messages=not file,
            total=messages.count(b"\n"),
            retention_seconds=retention,
            output_seconds=min(retention, expiry.seconds) if expiry else retention,
            expires_at=now + window_seconds(request.completion_window),
            next_at=now,
        )
        note_staging(service.table, batch, batch.folder)
        if file:
            # So that the file may be deleted or expire from this moment on.
            service.bucket.copy(file.object_key, batch.input_key)
        else:
            service.bucket.put(batch.input_key, messages)
        # A retry can end as late as `jobs_kept_until`, and the batch is then kept anew.
        latest = batch.jobs_kept_until + retention
        pointer = pointers(batch, batch.reference, latest)
        batch = service.table.commit(batch, *filled(receipt, batch.id, latest), overwrite=pointer)
        log_state(batch)
        send_moves(service, [batch])
        return batch

    given = request.model_dump(exclude_defaults=True) | ({"lines": digest(messages.decode())} if messages else {})
    receipt = blank_receipt(f"{tenant_name}/batches", idempotency_key, given)
    return once(service.table, receipt, make=make, find=lambda batch_id: load_parent(service.table, Batch, batch_id))


def input_file(table: Table, tenant: str, file_id: str) -> File:
    file = find_file(table, tenant, file_id, "input_file_id")
    if file.purpose != "batch":
        raise InvalidField("input_file_id", f"has the purpose {file.purpose}. Upload it with the purpose batch")
    if file.bytes > limits.BATCH_BYTES:
        message = f"The file is {file.bytes:,} bytes; a batch holds {limits.BATCH_BYTES:,} at most. Split it."
        raise TooLarge(message, param="input_file_id")
    return file


def cancel(service: Service, batch: Batch) -> Batch:
    """A batch with nothing left to run is returned as it is. Validation goes on, as the error file lists every line."""
    now = service.clock.now()

    def transition(batch: Batch) -> Batch:
        can_stop = batch.status in (BatchStatus.VALIDATING, BatchStatus.IN_PROGRESS)
        can_stop |= batch.status is BatchStatus.FINALIZING and batch.setback is not None
        return batch.but(cancelling_at=now).then(now) if can_stop else batch

    return change_parent(service, batch, transition)


def retry(service: Service, batch: Batch, max_cost_usd: float | None = None) -> Batch:
    """Feed the file again, passing over the lines that completed."""
    now, number = service.clock.now(), batch.round
    last_chance = min(batch.last_retry_ends_at, batch.created_at + batch.retention_seconds)
    if batch.was_given_up and not batch.in_progress_at:
        raise Conflict(f"{batch.id} ended before its file had been read. Make a new batch.", code="not_retryable")
    if batch.status is BatchStatus.FAILED and not batch.was_given_up:
        raise Conflict(f"The file of {batch.id} was refused. Correct it and make a new batch.", code="not_retryable")
    if not batch.status.is_final:
        raise Conflict(f"{batch.id} is {batch.status}. Only one that has ended can be retried.", code="not_retryable")
    if not (batch.counts.failed or batch.was_given_up):
        raise Conflict(f"Every line of {batch.id} has completed.", code="not_retryable")
    if now >= last_chance:
        message = f"{batch.id} is too near the end of its retention. Put the failed lines into a new batch."
        raise Conflict(message, code="not_retryable")
    batch.check_cap(max_cost_usd)
    check_budget(service, settings_of(service, batch.tenant))
    expires_at = min(now + window_seconds(batch.completion_window), batch.last_retry_ends_at)

    def transition(row: Batch) -> Batch:
        if row.round != number or row.deleted_at:
            return row
        return row.in_next_round(max_cost_usd, expires_at, now).but(
            stage=Stage.FEEDING,
            in_progress_at=now,
            finalizing_at=None,
            cursor=Cursor(),
            counts=Counts(completed=row.counts.completed, usage=row.usage),
            faults=[],
            output_file_id=None,
            error_file_id=None,
        )

    return change_parent(service, batch, transition)
