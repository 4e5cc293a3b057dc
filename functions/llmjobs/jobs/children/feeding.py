"""One move of a parent over its children: follow those that it has, start more, and say when to look again.

New children are written in the same transaction as the cursor that passes them, so no crash, duplicate or cancel can
make one twice, or leave one that its parent does not know of.

A parent says what its children are through its `Items`, and keeps its own counts and cursor.
"""

from collections.abc import Callable, Container
from contextlib import suppress
from itertools import islice
from typing import Generic

from llmjobs import limits
from llmjobs.aws.table import Stale
from llmjobs.jobs.children.items import Items, Passed, T, job_for, with_pin
from llmjobs.jobs.children.parents import P, Parent, number_of
from llmjobs.jobs.children.tracking import is_away, look_at_children, put_away, waiting_for
from llmjobs.jobs.children.window import Flow, room_for
from llmjobs.jobs.state import bodies
from llmjobs.jobs.state.log_lines import log_refused
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.state.spans import trace_job
from llmjobs.jobs.state.store import apply
from llmjobs.jobs.submit.staging import stage_for_parent
from llmjobs.jobs.submit.tenant_limits import commit_with_places, unfinished_jobs
from llmjobs.jobs.waiting.spending import COST_CAP_REACHED
from llmjobs.mover import send_moves
from llmjobs.providers.registry import Providers
from llmjobs.service import Service
from llmjobs.tenants.store import settings_of

# Each takes two of a transaction's 100 rows.
JOBS_PER_TRANSACTION = 45
_MOVE_ITEMS = 1000
_MOVE_BYTES = 4 * limits.MB
# Once every child is made, a child's end wakes its parent. That looks by itself only to keep its counts fresh, and in
# case the message is lost.
COUNTING_PAUSE = 2
_LONGEST_PAUSE = limits.MINUTE


class Feeder(Generic[P]):
    """Making one reads the parent's open children, and stops them if it is cancelled or out of time.

    Count `children.ended` into `parent`, `release` what may start, and then `finish`. A write raises Stale if another
    writer came between.
    """

    def __init__(self, service: Service, parent: P) -> None:
        self._service, self._began_at = service, service.clock.now()
        self.children = children = look_at_children(service, parent)
        self._flow = Flow.of(list(children.near.values()), children.ended)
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
                job, payload = job_for(service, parent, source, item, before, wakes=not left)
                room -= bool(self._tenant.max_unfinished_jobs) or not is_away(job)
                size += len(payload)
                self._made.append(job)
                self._unwritten.append(job)
                self._requests += [stage_for_parent(service, job, payload, parent.jobs_kept_until)] if payload else []
                parent = source.moved(with_pin(parent, job.spec), item, Passed(job, before))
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
                log_refused(self._service.shared(Providers), job)
                trace_job(self._service, None, job)
        send_moves(self._service, [*queued, parent] if with_move else queued)
        return parent


def _runs_again(parent: Parent, job: Job | None) -> bool:
    return bool(job and not job.deleted_at and parent.runs_again(job.status, job.error.code if job.error else None))


def _waking(kind: str) -> Callable[[Job], Job]:
    return lambda job: job if job.status.is_final else job.but(spec=job.spec.but(wakes=kind))
