"""What a parent gives its feeder, and the job that each of those items becomes."""

import math
from collections.abc import Iterator
from typing import NamedTuple, Protocol, TypeVar

from llmjobs.config import Target
from llmjobs.errors import RequestError
from llmjobs.jobs.children.parents import P, Parent
from llmjobs.jobs.children.spans import trace_under
from llmjobs.jobs.reuse.holds import Holds
from llmjobs.jobs.state import transitions
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.state.phases import Parked
from llmjobs.jobs.state.spec import Size, Spec
from llmjobs.jobs.state.ways import PROVIDER_BATCH, choose_way
from llmjobs.jobs.submit.drafts import Draft
from llmjobs.jobs.waiting.pools import POOLING, open_pool
from llmjobs.jobs.worker.reusing import first_key, other_buyer, with_question
from llmjobs.jsontext import load_request
from llmjobs.protocols import Endpoint, format_of
from llmjobs.providers.registry import Providers
from llmjobs.service import Service

# Keeps the parent's row small, whatever its lines name.
_MOST_PINS = 100


class Item(Protocol):
    """What one child is made from."""

    @property
    def number(self) -> int: ...


T = TypeVar("T", bound=Item)


class Passed(NamedTuple):
    """What became of an item that the cursor has passed."""

    # The job that now stands for it, unless an earlier round left nothing to run.
    job: Job | None = None
    # Its job of an earlier round, if that is still kept.
    before: Job | None = None


class Items(Protocol[P, T]):
    """A parent's items, from its cursor on."""

    @property
    def total(self) -> int:
        """With those before the cursor."""

    @property
    def left(self) -> int: ...

    @property
    def deadline(self) -> float:
        """When their jobs expire."""

    def items(self, likely: int) -> Iterator[T]:
        """About `likely` of them will be taken."""

    def was_reached(self, item: T) -> bool:
        """Whether an earlier round made a job for it."""

    def draft(self, item: T, job_id: str) -> "Draft | RefusedItem": ...

    def moved(self, parent: P, item: T, passed: Passed) -> P:
        """With the cursor past the item. The usage of a job that runs again is counted anew when it ends."""


class RefusedItem(NamedTuple):
    """An item that can be no job, as when its file is gone. It gets one that has failed, so its error has a place."""

    error: RequestError
    endpoint: Endpoint
    model: str
    custom_id: str


def job_for(
    service: Service, parent: P, source: Items[P, T], item: T, before: Job | None, *, wakes: bool
) -> tuple[Job, bytes]:
    job_id, now = parent.job_id(item.number), service.clock.now()
    draft = source.draft(item, job_id)
    if isinstance(draft, RefusedItem):
        spec = Spec(endpoint=draft.endpoint, models=[draft.model], custom_id=draft.custom_id)
        size = Size(request_bytes=0, tokens=0, least_tokens=0)
        job = Job(id=job_id, tenant=parent.tenant, created_at=now, spec=spec, size=size)
    else:
        job = draft.job
    spec = job.spec.but(
        expires_in_seconds=max(1, math.ceil(source.deadline - job.created_at)),
        retention_seconds=math.ceil(parent.jobs_kept_until - job.created_at),
        siblings=source.total if job.spec.priority == "economy" else 0,
        reuse=parent.reuse,
        tags=parent.tags,
        wakes=parent.kind if wakes else None,
        pinned=_pinned_target(service, parent, job),
    )
    job = _after_earlier_round(before, job.but(parent=parent.id, spec=spec))
    job = job.but(trace=trace_under(service.config, parent, item.number))
    if isinstance(draft, RefusedItem):
        return transitions.fail(job, seq=job.seq, code=draft.error.code, message=draft.error.message, now=now), b""
    return _pooled_if_economy(service, job, draft.payload), draft.payload


def _pinned_target(service: Service, parent: Parent, job: Job) -> Target | None:
    if format_of(job.spec.endpoint).models_can_differ:
        return None
    return parent.pinned.get(job.spec.models[0]) or next(iter(job.targets(service.shared(Providers))), None)


def with_pin(parent: P, spec: Spec) -> P:
    if spec.pinned is None or spec.models[0] in parent.pinned or len(parent.pinned) == _MOST_PINS:
        return parent
    return parent.but(pinned=parent.pinned | {spec.models[0]: spec.pinned})


def _after_earlier_round(before: Job | None, job: Job) -> Job:
    """One that has run before keeps its attempts and usage."""
    if before is None:
        return job
    again = transitions.retry(before, number=before.round.number, now=job.created_at)
    has_objects = job.has_objects or again.has_objects
    return again.but(spec=job.spec, size=job.size, notes=job.notes, has_objects=has_objects)


def _pooled_if_economy(service: Service, job: Job, payload: bytes) -> Job:
    """A new job that is bound for a provider batch can be written straight into its pool, and needs no message."""
    if job.spec.priority != "economy" or job.move_at is None or job.attempts or job.has_documents:
        return job
    target, now = next(iter(job.targets(service.shared(Providers))), None), service.clock.now()
    if target is None:
        return job
    provider = service.shared(Providers).resolve(job.tenant, target.provider).settings
    if choose_way(job, target, provider, load_request(payload), now) != PROVIDER_BATCH:
        return job
    if job.spec.reuse in ("on", "fresh"):
        job = with_question(service, job, payload) if job.question is None else job
        if (key := first_key(service, job)) and (service.shared(Holds).find([key]) or other_buyer(service, job, key)):
            return job
    pool = open_pool(service, job, target)
    if pool.unsupported_until > now:
        return job
    return job.but(phase=Parked(waiting_for=POOLING, cause=pool.cause.id), due_at=None)
