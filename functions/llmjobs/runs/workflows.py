"""Feeding a run whose children are workflows. They spend from the run's cap, and send no events."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import islice

from llmjobs import limits
from llmjobs.aws.bucket import in_order
from llmjobs.aws.table import Stale, Table
from llmjobs.jobs.children.parents import number_of
from llmjobs.jobs.children.spans import trace_under
from llmjobs.jobs.children.tracking import numbers_away, put_away
from llmjobs.jobs.children.window import window_after
from llmjobs.jobs.schemas import Status
from llmjobs.mover import advance, send_moves
from llmjobs.portions import in_portions
from llmjobs.runs.ending import stop_feeding
from llmjobs.runs.model import CAP_REACHED, EXPIRED, Run, was_stopped
from llmjobs.runs.pieces import Index, Row, read_index, rows_of_children
from llmjobs.runs.recipes import WorkflowRecipe, read_recipe
from llmjobs.service import Service
from llmjobs.tally import Tally
from llmjobs.workflows import objects, transitions
from llmjobs.workflows.actions import step_states
from llmjobs.workflows.model import Workflow, workflow_key

# They take no slot while their jobs are with a provider, and the more they are, the fewer provider batches it takes.
_OPEN_IN_ECONOMY = 10_000
_MOVE_WORKFLOWS = 500
_PER_TRANSACTION = 40
_AT_ONCE = 8


def feed_workflows(service: Service, run: Run) -> None:
    """Raises Stale if another writer came between."""
    now, index, numbers = service.clock.now(), read_index(service, run), numbers_away(run.open_workflows)
    # Each move reads a stretch of the open ones, and the next goes on from there.
    start = bisect_left(numbers, run.next_look) if len(numbers) > _MOVE_WORKFLOWS else 0
    looked_at = numbers[start : start + _MOVE_WORKFLOWS]
    found = read_workflows(service.table, run, looked_at)
    unfinished = {number: each for number, each in found.items() if each.is_open}
    if run.cancelling_at:
        _cancel(service, list(unfinished.values()))
    ended = set(looked_at) - unfinished.keys()
    # A round that was given up has left these open. Only once they have ended can the cursor take them up again.
    is_early = bool(numbers) and numbers[-1] >= run.cursor
    for number in sorted(ended):
        counted = _count(run, found.get(number), index.weight_of(number))
        # Why one of that round ended says nothing of this one.
        is_old = number >= run.cursor
        as_before = counted.counts.but(failed=run.counts.failed, stopped=run.counts.stopped)
        run = run.but(counts=as_before) if is_old else counted
    numbers, goes_on = [number for number in numbers if number not in ended], start + _MOVE_WORKFLOWS < len(numbers)
    waits = [each.waiting_for for each in unfinished.values()]
    run = run.but(
        open_workflows=put_away({}, numbers),
        next_look=looked_at[-1] + 1 if goes_on else 0,
        waiting_for=waits[0] if waits and all(waits) else None,
    )
    left, cursor = 0 if run.is_stopping(now) else run.children - run.cursor, run.cursor
    if not (left or numbers):
        stop_feeding(service, run)
        return
    most = _OPEN_IN_ECONOMY if run.priority == "economy" else window_after(service.config, now - run.created_at) // 2
    if (room := min(left, _MOVE_WORKFLOWS, max(1, most) - len(numbers))) > 0 and not is_early:
        run = _start(service, run, index, room)
    has_moved, has_more = bool(ended) or run.cursor != cursor, left and run.cursor < run.children
    if (goes_on and (ended or run.cancelling_at)) or (has_more and room == _MOVE_WORKFLOWS):
        pause = 0.0
    else:
        pause = 1 if has_moved else min(limits.MINUTE, max(1, (now - run.progress_at) / 8))
    run = run.but(progress_at=now if has_moved else run.progress_at)
    send_moves(service, [service.table.commit(run.then(now + pause))])


def read_workflows(table: Table, run: Run, numbers: Sequence[int]) -> dict[int, Workflow]:
    found = table.get_many(Workflow, [workflow_key(run.workflow_id(number)) for number in numbers])
    return {number_of(each.id): each for each in found if not each.deleted_at}


def stop_workflows(service: Service, run: Run) -> Run:
    """For a run that is given up. Those that have ended are counted, and the others stay on its list for a retry."""
    index, found = read_index(service, run), read_workflows(service.table, run, numbers_away(run.open_workflows))
    unfinished = {number: each for number, each in found.items() if each.is_open}
    _cancel(service, list(unfinished.values()))
    for number in found.keys() - unfinished.keys():
        run = _count(run, found[number], index.weight_of(number))
    return run.but(open_workflows=put_away({}, unfinished))


def _cancel(service: Service, workflows: Sequence[Workflow]) -> None:
    def cancel(workflow: Workflow) -> None:
        with suppress(Stale):
            advance(service, workflow, partial(transitions.cancel, now=service.clock.now()))

    list(in_order((partial(cancel, each) for each in workflows), _AT_ONCE))


def _count(run: Run, workflow: Workflow | None, rows: int) -> Run:
    counts = run.counts.but(usage=run.usage + workflow.usage) if workflow else run.counts
    if workflow and workflow.status is Status.COMPLETED:
        usage = workflow.usage
        counts = counts.with_completed(rows, reused=rows - 1, price=usage.nanos + usage.saved)
        return run.but(counts=counts.with_reused(1, saved=usage.saved) if was_reused(workflow) else counts)
    code = workflow.error.code if workflow and workflow.error else None
    return run.but(
        counts=counts.with_failed(rows, stopped=workflow is not None and was_stopped(workflow.status, code)),
        reached_cap=run.reached_cap or code == CAP_REACHED.code,
        ran_out=run.ran_out or code == EXPIRED.code,
    )


def was_reused(workflow: Workflow) -> bool:
    return workflow.status is Status.COMPLETED and workflow.usage.reused > 0 and not workflow.usage.calls


def _start(service: Service, run: Run, index: Index, room: int) -> Run:
    """Each is written in the same transaction as the cursor that passes it."""
    recipe = read_recipe(service.bucket, run)
    assert isinstance(recipe, WorkflowRecipe)
    for some in in_portions(islice(rows_of_children(service.bucket, run, index), room), _PER_TRANSACTION):
        earlier = read_workflows(service.table, run, [number for number, _, _ in some if number < run.reached])
        ended = (each for each in earlier.values() if not each.is_open)
        again = [each for each in ended if run.runs_again(each.status, each.error.code if each.error else None)]
        new = (partial(_draft, service, run, recipe, number, row) for number, _, row in some if number >= run.reached)
        workflows = [*(_retried(service, run, each) for each in again), *in_order(new, _AT_ONCE)]
        usage = run.usage - Tally.total(each.usage for each in again)
        open_workflows = put_away(run.open_workflows, (number_of(each.id) for each in workflows))
        run = run.past(some[-1][0]).but(counts=run.counts.but(usage=usage), open_workflows=open_workflows)
        run = service.table.commit(run, *workflows)
        send_moves(service, workflows)
    return run


def _draft(service: Service, run: Run, recipe: WorkflowRecipe, number: int, row: Row) -> Workflow:
    """Its folder lies within the run's, so nothing is left behind if its row is never written."""
    now = service.clock.now()
    definition = objects.dump_definition(recipe.input_for(recipe.record_of(row)), recipe.requests)
    workflow = Workflow(
        id=run.workflow_id(number),
        tenant=run.tenant,
        trace=trace_under(service.config, run, number),
        created_at=now,
        priority=run.priority,
        reuse=run.reuse,
        tags=run.tags,
        by_member=run.by_member,
        max_cost_usd=run.max_cost_usd,
        spent_uncapped=run.spent_uncapped,
        retention_seconds=run.retention_seconds,
        renewed_until=run.jobs_kept_until,
        pinned=run.pinned,
        definition_bytes=len(definition),
        steps=step_states(recipe.steps, run.priority),
        output=recipe.output,
        peers=run.children,
        expires_in_seconds=max(1, math.ceil(run.expires_at - now)),
        expires_at=run.expires_at,
        progress_at=now,
        next_at=now,
    )
    service.bucket.put(objects.definition_key(workflow), definition)
    return workflow


def _retried(service: Service, run: Run, workflow: Workflow) -> Workflow:
    now = service.clock.now()
    again = transitions.retry(workflow, number=workflow.round, max_cost_usd=None, expires_at=run.expires_at, now=now)
    trace = trace_under(service.config, run, number_of(workflow.id))
    return again.but(max_cost_usd=run.max_cost_usd, spent_uncapped=run.spent_uncapped, trace=trace)
