"""Feeding a run whose children are jobs."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from llmjobs.errors import RequestError
from llmjobs.jobs.children.feeding import Feeder
from llmjobs.jobs.children.items import Passed, RefusedItem
from llmjobs.jobs.children.parents import number_of
from llmjobs.jobs.children.tracking import Children
from llmjobs.jobs.reuse.keys import split_key
from llmjobs.jobs.reuse.model import Facts
from llmjobs.jobs.schemas import JobRequest, Status
from llmjobs.jobs.submit.drafts import Draft, draft_job
from llmjobs.runs.ending import stop_feeding
from llmjobs.runs.model import EXPIRED, Run, was_stopped
from llmjobs.runs.pieces import Index, Row, read_index, rows_of_children
from llmjobs.runs.recipes import CallRecipe, read_recipe
from llmjobs.service import Service
from llmjobs.shapes import validate
from llmjobs.tally import Tally
from llmjobs.tenants.store import settings_of

# Of a thousand jobs each. The row has a bit for each job that is away, and a move reads some of each stretch.
_STRETCHES_AWAY = 100


def feed_calls(service: Service, run: Run) -> None:
    """Raises Stale if another writer came between."""
    now, feeder, index = service.clock.now(), Feeder(service, run), read_index(service, run)
    run, cursor = count_calls(index, feeder.parent, feeder.children), run.cursor
    left = 0 if run.is_stopping(now) or run.over_budget else run.children - cursor
    run, room = feeder.claim_room(run, left if len(run.away) < _STRETCHES_AWAY else 0)
    if not (left or run.near or run.away):
        stop_feeding(service, run)
        return
    if room > 0:
        run = feeder.release(run, _Calls(service, run, index), room)
    has_moved, has_more = run.cursor != cursor, bool(left) and run.cursor < run.children
    feeder.finish(run, feeder.pause(has_moved=has_moved, has_more=has_more), has_moved=has_moved)


def count_calls(index: Index, run: Run, jobs: Children) -> Run:
    counts = run.counts.but(usage=Tally.total([run.usage, *(job.usage for job in jobs.ended)]))
    counts = counts.with_failed(sum(map(index.weight_of, jobs.missing)))
    for job in jobs.ended:
        rows = index.weight_of(number_of(job.id))
        if job.status is Status.COMPLETED and (attempt := job.attempt(job.answer)):
            counts = counts.with_completed(rows, reused=rows - 1, price=Facts.of(attempt).price)
            counts = counts.with_reused(1, saved=job.usage.saved) if job.reused else counts
        else:
            counts = counts.with_failed(rows, stopped=was_stopped(job.status, job.error.code if job.error else None))
    ran_out = any(job.error and job.error.code == EXPIRED.code for job in jobs.ended)
    return run.but(counts=counts, ran_out=run.ran_out or ran_out)


def draft_call(service: Service, run: Run, request: dict[str, Any], job_id: str) -> Draft:
    asked, tenant = validate(JobRequest, request | {"priority": run.priority}), settings_of(service, run.tenant)
    return draft_job(service, tenant, asked, job_id, by_admin=not run.by_member, cap=run.cap)


class _Call(NamedTuple):
    number: int
    place: int
    row: Row


class _Calls:
    """The run's `Source`."""

    def __init__(self, service: Service, run: Run, index: Index) -> None:
        recipe = read_recipe(service.bucket, run)
        assert isinstance(recipe, CallRecipe)
        self._service, self._run, self._index, self._recipe = service, run, index, recipe
        self.total, self.left, self.deadline = run.children, run.children - run.cursor, run.expires_at

    def items(self, likely: int) -> Iterator[_Call]:
        return (_Call(*each) for each in rows_of_children(self._service.bucket, self._run, self._index))

    def was_reached(self, call: _Call) -> bool:
        return call.number < self._run.reached

    def draft(self, call: _Call, job_id: str) -> Draft | RefusedItem:
        request = self._recipe.request_for(self._recipe.record_of(call.row))
        try:
            draft = draft_call(self._service, self._run, request, job_id)
        except RequestError as error:
            return RefusedItem(error, request["endpoint"], request["payload"]["model"], str(call.place))
        job = draft.job.but(question=split_key(call.row.key)[1] if call.row.key else None)
        return Draft(job, draft.payload).with_spec(job.spec.but(custom_id=str(call.place)))

    def moved(self, run: Run, call: _Call, passed: Passed) -> Run:
        if passed.job and passed.before:
            run = run.but(counts=run.counts.but(usage=run.usage - passed.before.usage))
        elif not passed.job and not (passed.before and passed.before.status is Status.COMPLETED):
            run = run.but(counts=run.counts.with_failed(self._index.weight_of(call.number)))
        return run.past(call.number)
