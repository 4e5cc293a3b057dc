"""/v1/workflows"""

from functools import partial
from typing import Annotated

from pydantic import Field

from llmjobs import limits
from llmjobs.api.parents import ParentQuery, parent_page, reserved_usd
from llmjobs.api.retries import create_once
from llmjobs.api.router import ApiCall, Raw, Router
from llmjobs.api.routes.jobs import SUBMIT_HEADERS, WaitQuery
from llmjobs.errors import NotFound
from llmjobs.jobs.children.store import ObjectMissing, await_parent, find_parent, load_parent, no_such_parent
from llmjobs.jobs.schemas import Status
from llmjobs.runs.model import Run
from llmjobs.shapes import Page, Query
from llmjobs.telemetry import tolerated
from llmjobs.workflows import actions, objects, views
from llmjobs.workflows.model import Workflow
from llmjobs.workflows.schemas import StepPage, WorkflowRequest, WorkflowRetry, WorkflowView

router = Router()


class WorkflowQuery(ParentQuery):
    status: Status | None = None


class ItemQuery(Query):
    after: Annotated[int, Field(ge=-1, lt=10**9, description="An item's `index`.")] = -1
    limit: Annotated[int, Field(ge=1, le=limits.ITEM_PAGE_ITEMS)] = limits.PAGE_ITEMS


@router.post("/v1/workflows", status=202, parameters=SUBMIT_HEADERS)
def submit_workflow(call: ApiCall, query: WaitQuery, body: WorkflowRequest) -> WorkflowView:
    """Run steps that depend on one another, each as one job or as a job for each item of a list."""
    submit = partial(actions.submit, call.service, call.caller.tenant, body, by_admin=call.caller.is_admin)
    workflow = create_once(
        call, submit, is_cancelled=lambda made: made.cancelling_at, has_key=bool(body.idempotency_key)
    )
    call.reply_headers["location"] = f"/v1/workflows/{workflow.id}"
    # The workflow is accepted, so nothing that fails from here may turn the reply into an error.
    with tolerated("wait for workflow", id=workflow.id):
        return _awaited(call, workflow, query)
    return views.summary(workflow)


@router.get("/v1/workflows")
def list_workflows(call: ApiCall, query: WorkflowQuery) -> Page[WorkflowView]:
    """Workflows, newest first, without their answers."""
    return parent_page(call, query, Workflow, views.summary, query.status, Status)


@router.get("/v1/workflows/{workflow_id}")
def get_workflow(call: ApiCall, workflow_id: str, query: WaitQuery) -> WorkflowView:
    """A workflow, with each step's state, usage and answer. `wait` holds the reply until the workflow ends."""
    workflow = _find(call, workflow_id)
    return _awaited(call, workflow, query).model_copy(update={"reserved_usd": reserved_usd(call.service, workflow)})


def _awaited(call: ApiCall, workflow: Workflow, query: WaitQuery) -> WorkflowView:
    if workflow.is_open:
        workflow = await_parent(call.service.table, workflow, query.seconds(call))
    return views.full_view(call.service, workflow)


@router.get(
    "/v1/workflows/{workflow_id}/request",
    responses={
        "200": {"description": "`input` and `steps`.", "content": {"application/json": {"schema": {"type": "object"}}}}
    },
)
def get_workflow_request(call: ApiCall, workflow_id: str) -> Raw:
    """The input and the steps that a workflow runs. For a preset, these are the steps that it stood for."""
    workflow = _find(call, workflow_id)
    if (content := call.service.bucket.get(objects.definition_key(workflow))) is None:
        raise no_such_parent(Workflow, workflow_id)
    return Raw(content)


@router.get("/v1/workflows/{workflow_id}/steps/{step_name}")
def get_workflow_step(call: ApiCall, workflow_id: str, step_name: str, query: ItemQuery) -> StepPage:
    """A step, with a page of its items and their answers."""
    workflow = _find(call, workflow_id)
    if (step := workflow.step(step_name)) is None:
        names = ", ".join(each.name for each in workflow.steps)
        raise NotFound(f"{workflow.id} has no step {step_name}. Its steps are {names}.", param="step_name")
    try:
        return views.step_page(call.service, workflow, step, query.after + 1, query.limit)
    except ObjectMissing:
        raise no_such_parent(Workflow, workflow_id) from None


@router.post("/v1/workflows/{workflow_id}/cancel")
def cancel_workflow(call: ApiCall, workflow_id: str) -> WorkflowView:
    """Stop a workflow. Finished answers are kept, and it ends once its running calls have."""
    workflow = _find(call, workflow_id)
    return views.full_view(call.service, actions.cancel(call.service, workflow))


@router.post("/v1/workflows/{workflow_id}/retry")
def retry_workflow(call: ApiCall, workflow_id: str, body: WorkflowRetry) -> WorkflowView:
    """Run again only the steps and items that did not complete."""
    workflow = _find(call, workflow_id)
    return views.summary(actions.retry(call.service, workflow, body.max_cost_usd))


def _find(call: ApiCall, workflow_id: str) -> Workflow:
    workflow = find_parent(call.service.table, call.caller, Workflow, workflow_id)
    # Its objects lie in its run's folder, and go with that.
    if workflow.run_id and not load_parent(call.service.table, Run, workflow.run_id):
        raise no_such_parent(Workflow, workflow_id)
    return workflow
