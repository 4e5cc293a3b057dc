"""Deleting a workflow, and its parts in an erasure. As with a batch, the write that hides it also makes its erasure."""

from llmjobs.erasure.model import Erasure, erasure_key, new_erasure
from llmjobs.erasure.parts import Fate, Part, Slice
from llmjobs.jobs.selection import line_prefix
from llmjobs.service import Service
from llmjobs.stepper import advance
from llmjobs.telemetry import log
from llmjobs.tenants.keys import ApiKey
from llmjobs.workflows.model import StagedDefinition, Workflow, workflow_key
from llmjobs.workflows.store import no_such_workflow
from llmjobs.workflows.upkeep import erase_remains, tend_staged_definition


def delete_workflow(service: Service, caller: ApiKey, workflow_id: str) -> Erasure:
    """While its erasure runs, asking again returns that one."""
    workflow, now = service.table.get(Workflow, workflow_key(workflow_id)), service.clock.now()
    if not workflow or not caller.may_see(workflow.tenant):
        raise no_such_workflow(workflow_id)
    erasure = new_erasure(workflow.tenant, Workflow.kind, workflow.id, now).but(job_prefix=line_prefix(workflow.id))
    _, workflow = advance(service, workflow, lambda row: row.deleted(erasure.id, now), lambda before, after: [erasure])
    if workflow.erasure_id == erasure.id:
        log("erasure.started", id=erasure.id, tenant=workflow.tenant)
        return erasure
    earlier = service.table.get(Erasure, erasure_key(workflow.erasure_id or ""))
    if not earlier or not earlier.is_open:
        raise no_such_workflow(workflow_id)
    return earlier


def erase_workflow(service: Service, erasure: Erasure, workflow: Workflow) -> Fate:
    before, workflow = service.table.change(workflow, lambda row: row.deleted(erasure.id, service.clock.now()))
    erase_remains(service, workflow)
    return Fate.PASSED if before.deleted_at else Fate.ERASED


def erase_staged_definition(service: Service, erasure: Erasure, staged: StagedDefinition) -> Fate:
    if erasure.has_settled:
        tend_staged_definition(service, staged)
    return Fate.PASSED


def _erase_deleted_workflow(service: Service, erasure: Erasure, after: str | None) -> Slice:
    if workflow := service.table.get(Workflow, workflow_key(erasure.subject_id)):
        erase_remains(service, workflow)
    return Slice()


DELETED_WORKFLOW = Part("workflows", _erase_deleted_workflow)
