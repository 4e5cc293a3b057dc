"""A large request is in the bucket before its job's row is written. This finds it if the job is never made."""

from typing import ClassVar

from llmjobs import limits
from llmjobs.aws.records import Key, Listing, Record
from llmjobs.jobs import bodies
from llmjobs.jobs.model import Job, job_key
from llmjobs.service import Service
from llmjobs.stepper import Kind


class StagedRequest(Record):
    kind: ClassVar[str] = "staged_request"

    job_id: str
    tenant: str
    check_at: float

    @property
    def key(self) -> Key:
        return Key(f"staged#{self.job_id}", self.kind)

    @property
    def overdue_at(self) -> float:
        return self.check_at

    @property
    def listing(self) -> Listing:
        return Listing(self.job_id, self.tenant)


def note_staging(service: Service, job: Job) -> None:
    """Call before the object is written."""
    service.table.put(StagedRequest(job_id=job.id, tenant=job.tenant, check_at=job.created_at + 20 * limits.MINUTE))


def tend_staged_request(service: Service, staged: StagedRequest) -> None:
    if service.table.get(Job, job_key(staged.job_id)) is None:
        bodies.erase_objects(service, staged.job_id)
    service.table.delete([staged.key])


KIND = Kind(StagedRequest, tend=tend_staged_request)
