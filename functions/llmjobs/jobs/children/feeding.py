"""One move of a batch or workflow over its children: follow those that it has, start more, and say when to look again.

New children are written in the same transaction as the cursor that passes them, so no crash, duplicate or cancel can
make one twice, or leave one that its parent does not know of.

A parent says what its children are through a `Items`, and keeps its own counts and cursor.
"""

import math
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from itertools import islice
from typing import Generic, NamedTuple, Protocol, TypeVar

from llmjobs import limits
from llmjobs.aws.table import Stale
from llmjobs.config import Target
from llmjobs.errors import RequestError
from llmjobs.jobs.children.parents import P, Parent, number_of
from llmjobs.jobs.children.spans import trace_under
from llmjobs.jobs.children.tracking import is_away, look_at_children, put_away, waiting_for
from llmjobs.jobs.children.window import Flow, room_for
from llmjobs.jobs.reuse.holds import Holds
from llmjobs.jobs.state import bodies, transitions
from llmjobs.jobs.state.log_lines import log_refused
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.state.phases import Parked
from llmjobs.jobs.state.spans import trace_job
from llmjobs.jobs.state.spec import Size, Spec
from llmjobs.jobs.state.store import apply
from llmjobs.jobs.state.ways import PROVIDER_BATCH, choose_way
from llmjobs.jobs.submit.drafts import Draft
from llmjobs.jobs.submit.staging import stage_for_parent
from llmjobs.jobs.submit.tenant_limits import commit_with_places, unfinished_jobs
from llmjobs.jobs.waiting.pools import POOLING, open_pool
from llmjobs.jobs.waiting.spending import COST_CAP_REACHED
from llmjobs.jobs.worker.reusing import first_key, other_buyer, with_question
from llmjobs.jsontext import load_request
from llmjobs.mover import send_moves
from llmjobs.protocols import Endpoint, format_of
from llmjobs.providers.registry import Providers
from llmjobs.service import Service
from llmjobs.tenants.store import settings_of

# Each takes two of a transaction's 100 rows.
JOBS_PER_TRANSACTION = 45
_MOVE_ITEMS = 1000
# Keeps the parent's row small, whatever its lines name.
_MOST_PINS = 100
_MOVE_BYTES = 4 * limits.MB
# Once every child is made, a child's end wakes its parent. That looks by itself only to keep its counts fresh, and in
# case the message is lost.
COUNTING_PAUSE = 2
_LONGEST_PAUSE = limits.MINUTE


class Item(Protocol):
    """What one child is made from."""

    @property
    def number(self) -> int: ...


T = TypeVar("T", bound=Item)


class Passed(NamedTuple):
    """What became of an item that the cursor has passed."""

    # The job that now stands for it, unless an earlier run left nothing to run.
    job: Job | None = None
    # Its job of an earlier run, if that is still kept.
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
        """Whether an earlier run made a job for it."""

    def draft(self, item: T, job_id: str) -> "Draft | RefusedItem": ...

    def moved(self, parent: P, item: T, passed: Passed) -> P:
        """With the cursor past the item. The usage of a job that runs again is counted anew when it ends."""


class RefusedItem(NamedTuple):
    """An item that can be no job, as when its file is gone. It gets one that has failed, so its error has a place."""

    error: RequestError
    endpoint: Endpoint
    model: str
    custom_id: str


class Feeder(Generic[P]):
    """Making one reads the parent's open children, and stops them if it is cancelled or out of time.

    Count `children.ended` into `parent`, `release` what may start, and then `finish`. A write raises Stale if another
    writer came between.
    """

    def __init__(self, service: Service, parent: P) -> None:
        self._service, self._began_at = service, service.clock.now()
        self.children = children = look_at_children(service, parent)
        self._flow = Flow.of(list(children.near.values()), ended=len(children.ended))
        self._idle_for = self._began_at - parent.progress_at
        self._made: list[Job] = []
        # Made, and to be written with the parent's next write.
        self._unwritten: list[Job] = []
        self._requests: list[bodies.Body] = []
        self._limited_by: str | None = None
        self._tenant = settings_of(service, parent.tenant)
        found_cap_spent = any(job.error and job.error.code == COST_CAP_REACHED for job in children.ended)
        self.parent = parent.but(
            near=list(children.near),
            away=children.away,
            busy=self._flow.busy,
            reached_cap=parent.reached_cap or found_cap_spent,
        )

    def claim_room(self, parent: P, left: int) -> tuple[P, int]:
        """How many of the `left` items that share the window may start. Call it at each move, to give back room too."""
        # A cancel may have cut short the move that took its first place.
        if not (left or parent.has_place or parent.cancelling_at):
            return parent, 0
        room = room_for(self._service, parent, self._flow, left)
        self._limited_by = room.limited_by if left else None
        return parent.but(has_place=room.has_place), room.lines

    def release(self, parent: P, source: Items[P, T], room: int) -> P:
        """Up to `room` jobs, besides those that go straight to a provider batch's pool and so take no worker's slot."""
        service, left, size = self._service, source.left, 0
        if room > 0 and (limit := self._tenant.max_unfinished_jobs):
            room = min(room, limit - unfinished_jobs(service, self._tenant) - len(self._unwritten))
            self._limited_by = self._limited_by if room > 0 else "max_unfinished_jobs"
        likely = _MOVE_ITEMS if parent.priority == "economy" else room + JOBS_PER_TRANSACTION
        items = islice(source.items(likely), _MOVE_ITEMS)
        while room > 0 and size < _MOVE_BYTES and (some := list(islice(items, JOBS_PER_TRANSACTION))):
            # On a retry, most items have a job already, and most of those are done with.
            keys = [parent.job_key(item.number) for item in some if source.was_reached(item)]
            earlier = {number_of(job.id): job for job in service.table.get_many(Job, keys)}
            for item in some:
                if room <= 0 or size >= _MOVE_BYTES:
                    break
                left, before = left - 1, earlier.get(item.number)
                if source.was_reached(item) and not _runs_again(parent, before):
                    parent = source.moved(parent, item, Passed(before=before))
                    continue
                if len(self._unwritten) == JOBS_PER_TRANSACTION:
                    parent = self._write(parent)
                job, payload = _job_for(service, parent, source, item, before, wakes=not left)
                room -= bool(self._tenant.max_unfinished_jobs) or not is_away(job)
                size += len(payload)
                self._made.append(job)
                self._unwritten.append(job)
                self._requests += [stage_for_parent(service, job, payload, parent.jobs_kept_until)] if payload else []
                parent = source.moved(_with_pin(parent, job.spec), item, Passed(job, before))
        return parent

    def pause(
        self, *, has_moved: bool, has_more: bool, numbers: Container[int] | None = None, usual: float = COUNTING_PAUSE
    ) -> float:
        """Until the children of one source, which have these `numbers`, need another look."""

        def its_own(jobs: list[Job]) -> list[Job]:
            return [job for job in jobs if numbers is None or number_of(job.id) in numbers]

        made, older = its_own(self._made), its_own(self.children.unfinished)
        if has_more:
            pause = self._flow.pause(self._idle_for)
            is_near = self.children.near or any(job.move_at is not None for job in made)
            return pause if not has_moved else min(1, pause) if is_near else 0
        if not self._will_be_woken(older, made):
            return 0
        return usual if has_moved or self._flow.ended else min(_LONGEST_PAUSE, max(usual, self._idle_for / 8))

    def _will_be_woken(self, older: list[Job], made: list[Job]) -> bool:
        """One open child is enough to wake the parent, which cannot go on before that ends.

        If others outlast it, the next is chosen then. So any number of children cost only a few such messages.
        """
        unfinished = [job for job in (*older, *made) if not job.status.is_final]
        if any(job.spec.wakes for job in unfinished):
            return True
        if made or not older:
            return False
        if not unfinished:
            return True  # They were cancelled, and only the provider's last word is missing. That wakes nobody.
        with suppress(Stale):
            return not apply(self._service, unfinished[-1], _waking(self.parent.kind)).status.is_final
        return False

    def finish(self, parent: P, pause: float, *, has_moved: bool) -> P:
        """Write the parent with its last new children, and have its next move made after `pause`."""
        now, children = self._began_at, self.children
        waits = (self._flow.usual_wait, *map(waiting_for, (*children.sample, *self._made)), self._limited_by)
        is_busy = self._flow.busy or any(job.move_at is not None for job in self._made)
        if children.is_behind:
            pause = 0
        elif parent.cancelling_at and not all(job.status.is_final for job in children.unfinished):
            pause = min(pause, 1)
        elif now < parent.expires_at:
            pause = min(pause, parent.expires_at - now)
        parent = parent.but(
            waiting_for=None if is_busy else next(filter(None, waits), None),
            progress_at=now if has_moved or children.ended else parent.progress_at,
        )
        return self._write(parent.then(now + pause), with_move=True)

    def _write(self, parent: P, *, with_move: bool = False) -> P:
        jobs, queued = self._unwritten, [job for job in self._unwritten if job.move_at is not None]
        parent = parent.but(
            near=[*parent.near, *(number_of(job.id) for job in jobs if not is_away(job))],
            away=put_away(parent.away, (number_of(job.id) for job in jobs if is_away(job))),
            busy=parent.busy + len(queued),
        )
        if jobs:
            parent = commit_with_places(self._service, self._tenant, parent, jobs, self._requests)
        else:
            parent = self._service.table.commit(parent)
        self._unwritten, self._requests = [], []
        for job in jobs:
            if job.status.is_final:
                log_refused(self._service.config, job)
                trace_job(self._service, None, job)
        send_moves(self._service, [*queued, parent] if with_move else queued)
        return parent


def _runs_again(parent: Parent, job: Job | None) -> bool:
    return bool(job and not job.deleted_at and parent.runs_again(job.status, job.error.code if job.error else None))


def _waking(kind: str) -> Callable[[Job], Job]:
    return lambda job: job if job.status.is_final else job.but(spec=job.spec.but(wakes=kind))


def _job_for(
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


def _with_pin(parent: P, spec: Spec) -> P:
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
