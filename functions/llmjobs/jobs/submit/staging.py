"""A large request, a batch's input or a workflow's definition is in the bucket before its row is written.

A note that is written before the object lets the sweeper find it if the row never is.
"""

from typing import Any, ClassVar

from llmjobs import limits
from llmjobs.aws.records import Key, Listing, Record
from llmjobs.aws.table import Table
from llmjobs.jobs.state import bodies
from llmjobs.jobs.state.bodies import Bodies
from llmjobs.jobs.state.model import Job
from llmjobs.mover import Kind, Movable
from llmjobs.service import Service

# Longer than any function that could still write the row may run.
_CHECK_AFTER = 20 * limits.MINUTE
# Formats 1 and 2 have only the owner's id, under one of these names. They give its kind and where its folder is.
_OLD_OWNERS = {
    "job_id": ("job", "jobs"),
    "batch_id": ("batch", "batches"),
    "workflow_id": ("workflow", "workflows"),
}


class Staged(Record):
    kind: ClassVar[str] = "staged_request"
    format: ClassVar[int] = 3

    # The row that is to own the folder.
    owner: Key
    folder: str
    tenant: str | None = None
    check_at: float

    @property
    def key(self) -> Key:
        owner_id = self.owner.partition
        return Key(f"staged#{owner_id}" if self.kind == Staged.kind else owner_id, self.kind)

    @property
    def overdue_at(self) -> float:
        return self.check_at

    @property
    def listing(self) -> Listing | None:
        return Listing(self.owner.partition, self.tenant) if self.tenant else None

    @classmethod
    def fields_in(cls, document: dict[str, Any]) -> dict[str, Any]:
        for name, (kind, prefix) in _OLD_OWNERS.items():
            if owner_id := document.pop(name, None):
                document |= {"owner": (owner_id, kind), "folder": f"{prefix}/{owner_id}/"}
        return document


class OldBatchInput(Staged):
    kind: ClassVar[str] = "batch_input"


class OldDefinition(Staged):
    kind: ClassVar[str] = "workflow_definition"


def note_staging(table: Table, owner: Movable, folder: str, check_at: float | None = None) -> None:
    """Call before the object is written."""
    check_at = check_at or table.clock.now() + _CHECK_AFTER
    table.put(Staged(owner=owner.key, folder=folder, tenant=owner.tenant, check_at=check_at))


def note_scratch(table: Table, tenant: str, name: str, folder: str) -> None:
    """For objects that no row will own, and that are needed for minutes only."""
    table.put(
        Staged(owner=Key(name, "nobody"), folder=folder, tenant=tenant, check_at=table.clock.now() + _CHECK_AFTER)
    )


def stage_for_parent(service: Service, job: Job, content: bytes, jobs_kept_until: float) -> bodies.Body:
    """A later move or a retry may store the same object again, so it is checked only once neither can come."""
    if len(content) > bodies.ROW_BYTES:
        note_staging(service.table, job, bodies.folder_of(job.id), jobs_kept_until)
    return service.shared(Bodies).stage_request(job, content)


def tend_staged(service: Service, staged: Staged) -> None:
    """A row that owns objects erases them itself in the end."""
    if staged.owner.sort == Job.kind:
        job = service.table.get(Job, staged.owner)
        is_owned = job is not None and job.has_objects
    else:
        is_owned = bool(service.table.get_items([staged.owner]))
    if not is_owned:
        service.bucket.erase(staged.folder)
    service.table.delete([staged.key])


KINDS = [Kind(record, tend=tend_staged) for record in (Staged, OldBatchInput, OldDefinition)]
