"""The events that a transition gives rise to."""

from dataclasses import replace

from llmjobs.jobs.as_response import response_id_of, status_of
from llmjobs.jobs.model import Job
from llmjobs.jobs.views import summary
from llmjobs.service import Service
from llmjobs.webhooks.deliveries import Delivery, Event, plan_deliveries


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
    deliveries = plan_deliveries(service, event, after.spec.webhook_url, since=after.run_started_at)
    if after.spec.is_response and after.status.is_final:
        status = status_of(after)
        data = {"id": response_id_of(after.id), "status": status, "metadata": after.spec.metadata}
        event = replace(event, type=f"response.{status}", data=lambda: data, answer=None)
        deliveries += plan_deliveries(service, event, None, since=after.run_started_at)
    return deliveries
