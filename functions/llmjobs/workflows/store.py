"""Finding a workflow, and writing its end together with its event."""

from functools import cache

from llmjobs import limits
from llmjobs.errors import Conflict, NotFound
from llmjobs.service import Service
from llmjobs.stepper import send_steps
from llmjobs.telemetry import log
from llmjobs.tenants.keys import ApiKey
from llmjobs.webhooks.deliveries import Event, plan_deliveries
from llmjobs.workflows.model import Workflow, workflow_key
from llmjobs.workflows.views import full_view


def load_workflow(service: Service, workflow_id: str) -> Workflow | None:
    workflow = service.table.get(Workflow, workflow_key(workflow_id))
    return workflow if workflow and workflow.is_visible(service.clock.now()) else None


def find_workflow(service: Service, caller: ApiKey, workflow_id: str) -> Workflow:
    workflow = load_workflow(service, workflow_id)
    if not workflow or not caller.may_see(workflow.tenant):
        raise no_such_workflow(workflow_id)
    return workflow


def check_job_may_go(service: Service, workflow_id: str, job_id: str) -> None:
    if (workflow := load_workflow(service, workflow_id)) and workflow.is_open:
        message = f"Job {job_id} belongs to {workflow_id}, which may yet need its answer. Cancel the workflow first."
        raise Conflict(message, code="workflow_not_ended")


def no_such_workflow(workflow_id: str) -> NotFound:
    message = f"There is no workflow {workflow_id}. It may have been deleted, or passed its retention."
    return NotFound(message, param="workflow_id")


def commit_end(service: Service, workflow: Workflow) -> Workflow:
    """Raises Stale if another writer came between."""
    assert workflow.gone_at
    event = Event(
        type=f"workflow.{workflow.status}",
        source=workflow.id,
        sequence=workflow.run,
        tenant=workflow.tenant,
        keep_until=workflow.gone_at,
        data=cache(lambda: full_view(service, workflow, limits.EVENT_ANSWER_BYTES).model_dump(mode="json")),
    )
    deliveries = plan_deliveries(service, event, workflow.webhook_url, since=service.clock.now())
    written = service.table.commit(workflow, overwrite=deliveries)
    send_steps(service, deliveries)
    log(f"workflow.{workflow.status}", id=workflow.id, tenant=workflow.tenant, run=workflow.run)
    return written
