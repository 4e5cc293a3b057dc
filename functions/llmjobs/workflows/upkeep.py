"""What the sweeper does for a definition whose workflow may never have been made."""

from llmjobs.service import Service
from llmjobs.workflows.model import StagedDefinition, folder_of
from llmjobs.workflows.store import load_workflow


def tend_staged_definition(service: Service, staged: StagedDefinition) -> None:
    if load_workflow(service, staged.workflow_id) is None:
        service.bucket.erase(folder_of(staged.workflow_id))
    service.table.delete([staged.key])
