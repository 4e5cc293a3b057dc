"""What the sweeper does for a workflow that is due."""

from llmjobs.jobs.selection import line_prefix
from llmjobs.service import Service
from llmjobs.workflows.model import StagedDefinition, Workflow, folder_of
from llmjobs.workflows.store import load_workflow


def tend_workflow(service: Service, workflow: Workflow) -> Workflow | None:
    if workflow.is_open:
        return workflow
    if workflow.deleted_at:
        erase_remains(service, workflow)
    else:
        service.bucket.erase(workflow.folder)
    service.table.commit(workflow.but(has_objects=False))
    return None


def erase_remains(service: Service, workflow: Workflow) -> None:
    """A deleted workflow's events and objects. A step that was cut short may have stored requests for no job."""
    service.table.empty_partition(keep=workflow.key)
    service.bucket.erase(workflow.folder)
    service.bucket.erase(f"jobs/{line_prefix(workflow.id)}")


def tend_staged_definition(service: Service, staged: StagedDefinition) -> None:
    if load_workflow(service, staged.workflow_id) is None:
        service.bucket.erase(folder_of(staged.workflow_id))
    service.table.delete([staged.key])
