"""Changing a batch: one conditional write, with its event, and then the message for its next step."""

from collections.abc import Callable

from llmjobs.batches.model import Batch, batch_key
from llmjobs.batches.views import batch_view
from llmjobs.errors import Conflict, NotFound
from llmjobs.service import Service
from llmjobs.stepper import advance
from llmjobs.telemetry import log
from llmjobs.tenants.keys import ApiKey
from llmjobs.webhooks.deliveries import Delivery, Event, plan_deliveries


def load_batch(service: Service, batch_id: str) -> Batch | None:
    batch = service.table.get(Batch, batch_key(batch_id))
    return batch if batch and batch.is_visible(service.clock.now()) else None


def check_line_may_go(service: Service, batch_id: str, job_id: str) -> None:
    if (batch := load_batch(service, batch_id)) and not batch.ended_at:
        message = f"Job {job_id} is a line of {batch.id}, which has yet to write its files. Cancel the batch first."
        raise Conflict(message, code="batch_not_ended")


def find_batch(service: Service, caller: ApiKey, batch_id: str) -> Batch:
    batch = load_batch(service, batch_id)
    if not batch or not caller.may_see(batch.tenant):
        raise NotFound(f"There is no batch {batch_id}. It may have passed its retention.", param="batch_id")
    return batch


def change_batch(service: Service, batch: Batch, transition: Callable[[Batch], Batch]) -> Batch:
    def events(before: Batch, after: Batch) -> list[Delivery]:
        return _final_event(service, after) if after.ended_at and not before.ended_at else []

    before, after = advance(service, batch, transition, events)
    if after.status is not before.status:
        log(f"batch.{after.status}", batch=after.id, tenant=after.tenant, run=after.run, lines=after.total)
    return after


def finish_step(service: Service, batch: Batch, at: float, change: Callable[[Batch], Batch] = lambda row: row) -> Batch:
    """Record a step, and have the next taken at `at`, unless a duplicate or a cancel has moved the batch on."""
    return change_batch(service, batch, lambda row: change(row).then(at) if row.seq == batch.seq else row)


def _final_event(service: Service, batch: Batch) -> list[Delivery]:
    assert batch.gone_at
    event = Event(
        type=f"batch.{batch.status}",
        source=batch.id,
        sequence=batch.run,
        tenant=batch.tenant,
        keep_until=batch.gone_at,
        data=lambda: batch_view(batch).model_dump(mode="json"),
    )
    return plan_deliveries(service, event, batch.webhook_url, since=service.clock.now())
