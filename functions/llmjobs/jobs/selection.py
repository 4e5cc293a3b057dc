"""Choosing jobs by a filter, to list them or to act on many at once."""

from typing import Annotated

from pydantic import BaseModel, Field

from llmjobs import limits
from llmjobs.aws.indexes import IndexQuery
from llmjobs.aws.references import ByReference
from llmjobs.ids import id_floor
from llmjobs.jobs.schemas import Status
from llmjobs.jobs.state.model import STATES, UNFINISHED, Job, state_of
from llmjobs.service import Service
from llmjobs.shapes import Identifier, ModelName, Reference, TenantName, Timestamp


class JobFilter(BaseModel, defer_build=True):
    status: Annotated[Status | None, Field(strict=False)] = None
    tenant: Annotated[TenantName | None, Field(description="For admins, who otherwise see every tenant.")] = None
    batch_id: Identifier | None = None
    workflow_id: Identifier | None = None
    run_id: Identifier | None = None
    reference: Reference | None = None
    created_after: Timestamp | None = None
    created_before: Timestamp | None = None
    # No index holds these, so they are checked on the rows that the others select.
    model: ModelName | None = None
    error_code: Annotated[str, Field(max_length=100)] | None = None
    custom_id: Annotated[str, Field(max_length=limits.CUSTOM_ID_CHARS)] | None = None
    waiting_for: Annotated[Identifier | None, Field(description="A `waiting.reason`, `starting` or `running`.")] = None
    step: Annotated[Identifier | None, Field(description="The name of a step of a workflow.")] = None

    def index_query(self, service: Service, owner: str | None, states: tuple[str, ...] = ()) -> IndexQuery[Job]:
        """The narrowest range of an index that holds all that the filter selects."""
        states = states or ((Status.FAILED,) if self.error_code else (UNFINISHED,) if self.waiting_for else ())
        states = (state_of(self.status),) if self.status else states or (() if owner else STATES)
        if parent := self.batch_id or self.workflow_id or self.run_id:
            first = line_prefix(parent)
            return ByReference(service.table, Job, owner, states, first, first + "~", reference=self.reference)
        return ByReference(service.table, Job, owner, states, *self._id_range, reference=self.reference)

    @property
    def _id_range(self) -> tuple[str, str]:
        """By id, so a batch's line counts as created with its batch, however late it was fed in."""
        last = "~" if self.created_before is None else id_floor("job", self.created_before)
        return id_floor("job", self.created_after or 0), last

    def admits(self, job: Job, now: float) -> bool:
        first, last = self._id_range
        return (
            job.is_visible(now)
            and first <= job.id < last
            and self.status in (None, job.status)
            and self.model in (None, job.spec.models[0])
            and self.error_code in (None, job.error and job.error.code)
            and self.waiting_for in (None, cause_of(job))
            and self.admits_custom_id(job.spec.custom_id)
            and self.reference in (None, job.spec.reference)
            and self.batch_id in (None, job.batch_id)
            and self.workflow_id in (None, job.workflow_id)
            and self.run_id in (None, job.run_id)
            and self.step in (None, job.workflow_id and (job.spec.custom_id or "").partition("[")[0])
        )

    def admits_custom_id(self, custom_id: str | None) -> bool:
        return self.custom_id in (None, custom_id)


def cause_of(job: Job) -> str | None:
    """What an unfinished job is doing, or waiting for."""
    if job.status.is_final:
        return None
    return job.waiting_for or ("running" if job.status is Status.IN_PROGRESS else "starting")


def is_same_text(asked: str, stored: str | None) -> bool:
    """For finding things. Nobody can see a space at either end."""
    return stored is not None and asked.strip() == stored.strip()


def line_prefix(parent_id: str) -> str:
    """How the ids of a parent's jobs begin. A run's covers the jobs of its workflows too."""
    return f"job_{parent_id.partition('_')[2]}_"
