"""Deleting a tenant, a batch, a workflow, a run or many jobs, and /v1/erasures"""

from collections.abc import Sequence
from functools import cache, partial

from llmjobs.api.bulk import LeftToParent, act_on_slice
from llmjobs.api.router import IDEMPOTENCY_KEY, ApiCall, Router
from llmjobs.api.routes.jobs import BulkJobs
from llmjobs.aws.records import Key
from llmjobs.aws.table import Table
from llmjobs.batches.model import Batch
from llmjobs.erasure import actions
from llmjobs.erasure.model import Erasure
from llmjobs.erasure.schemas import Erasing, ErasureView
from llmjobs.errors import Conflict, RequestError
from llmjobs.jobs import actions as job_actions
from llmjobs.jobs.children.parents import Parent
from llmjobs.jobs.children.store import load_parent
from llmjobs.jobs.state.model import Job
from llmjobs.runs.model import Run, run_key
from llmjobs.shapes import BulkResult
from llmjobs.workflows.model import Workflow

router = Router()

_PARENTS: dict[str, type[Parent]] = {Batch.kind: Batch, Workflow.kind: Workflow, Run.kind: Run}


@router.delete("/v1/tenants/{tenant_id}", access="admin")
def delete_tenant(call: ApiCall, tenant_id: str) -> Erasing:
    """Stop a tenant's keys and work, and erase all that it has stored. Its usage totals stay."""
    return _erasing(actions.delete_tenant(call.service, call.caller, tenant_id))


@router.delete("/v1/batches/{batch_id}")
def delete_batch(call: ApiCall, batch_id: str) -> Erasing:
    """Stop a batch, and erase it with its jobs, events and result files. The file that it was made from stays."""
    return _erasing(actions.delete_parent(call.service, call.caller, Batch, batch_id))


@router.delete("/v1/workflows/{workflow_id}")
def delete_workflow(call: ApiCall, workflow_id: str) -> Erasing:
    """Stop a workflow, and erase it with its input, values, jobs and events. The files that it read stay."""
    table = call.service.table
    workflow = load_parent(table, Workflow, workflow_id)
    if workflow and workflow.run_id and call.caller.may_see(workflow.tenant):
        check_child_may_go(table, workflow.id, [run_key(workflow.run_id)])
    return _erasing(actions.delete_parent(call.service, call.caller, Workflow, workflow_id))


@router.delete("/v1/runs/{run_id}")
def delete_run(call: ApiCall, run_id: str) -> Erasing:
    """Stop a run, and erase it with its records, answers, jobs, workflows and events. Its output stays."""
    return _erasing(actions.delete_parent(call.service, call.caller, Run, run_id))


@router.get("/v1/erasures/{erasure_id}")
def get_erasure(call: ApiCall, erasure_id: str) -> ErasureView:
    """How far an erasure has come."""
    return actions.erasure_view(actions.find_erasure(call.service.table, call.caller, erasure_id))


@router.post("/v1/bulk/delete", parameters=[IDEMPOTENCY_KEY])
def delete_jobs(call: ApiCall, body: BulkJobs) -> BulkResult:
    """Erase the jobs that a filter selects, except those of a batch, workflow or run that has not ended."""
    if not body.dry_run and not body.model_dump(exclude={"dry_run", "after"}, exclude_none=True):
        message = "Give a filter. To erase every job, set created_before to the present time."
        raise RequestError(message, code="filter_required")
    index, now = body.index_query(call.service, call.scope(body.tenant)), call.service.clock.now()

    is_running = cache(partial(_is_running, call.service.table))

    def wanted(job: Job) -> bool:
        if not body.admits(job, now):
            return False
        if running := next(filter(is_running, reversed(job.parent_keys)), None):
            raise LeftToParent(running.partition)
        return True

    return act_on_slice(call, body, index, wanted, partial(job_actions.delete, call.service), named=body.named(call))


def check_child_may_go(table: Table, child: str, parents: Sequence[Key]) -> None:
    for parent_id, kind in reversed(parents):
        if _is_running(table, Key(parent_id, kind)):
            message = f"{child} belongs to {parent_id}, which may yet need its answer. Cancel the {kind} first."
            raise Conflict(message, code=f"{kind}_not_ended")


def _is_running(table: Table, key: Key) -> bool:
    parent = load_parent(table, _PARENTS[key.sort], key.partition)
    return parent is not None and parent.is_open


def _erasing(erasure: Erasure) -> Erasing:
    return Erasing(id=erasure.subject_id, object=erasure.subject, erasure=actions.erasure_view(erasure))
