"""What a worker does with a workflow's message: count the jobs that have ended, start what can start, and go on."""

import math
from functools import partial

from llmjobs import limits
from llmjobs.jobs.children.feeding import COUNTING_PAUSE, Feeder
from llmjobs.jobs.children.store import end_parent, give_up_parent, unless_overtaken
from llmjobs.jobs.reuse.holds import Holds
from llmjobs.jobs.schemas import Status
from llmjobs.jobs.worker.byte_budget import ByteBudget
from llmjobs.service import Service
from llmjobs.workflows import transitions
from llmjobs.workflows.feeding import StepItems
from llmjobs.workflows.keeping import renew_jobs
from llmjobs.workflows.model import StepState, Workflow
from llmjobs.workflows.planning import plan_step
from llmjobs.workflows.schemas import StepStatus
from llmjobs.workflows.views import full_view, summary

# About the most that making jobs holds at once.
_RELEASE_BYTES = 8 * limits.MB
# No other step is planned after this long, so that the row is written before its message seems lost.
_PLANNING_SECONDS = 10
# A step that is one call has no counts to keep fresh.
_CALL_PAUSE = 30


def make_move(service: Service, workflow: Workflow) -> Workflow:
    """Raises Stale if another writer came between."""
    with unless_overtaken(service.table, workflow):
        return _make_move(service, workflow)


def _make_move(service: Service, workflow: Workflow) -> Workflow:
    feeder = Feeder(service, workflow)
    jobs = feeder.children
    before = transitions.count(feeder.parent, jobs.ended, jobs.missing).but(status=Status.IN_PROGRESS)
    workflow = _advance_steps(service, before)
    if all(step.status.is_final for step in workflow.steps):
        if (workflow := renew_jobs(service.table, service.shared(Holds), workflow)).renewal:
            return feeder.finish(workflow, 0, has_moved=True)
        view = partial(full_view, service, room=limits.EVENT_ANSWER_BYTES)
        return end_parent(service, workflow, lambda row: transitions.end(workflow), view)
    workflow = _make_jobs(service, feeder, workflow)
    pause = min(
        _pause(feeder, before.steps[step.position], step, is_stopping=workflow.is_stopping(service.clock.now()))
        for step in workflow.steps
        if step.status is StepStatus.IN_PROGRESS
    )
    return feeder.finish(workflow, pause, has_moved=workflow.steps != before.steps)


def give_up(service: Service, workflow: Workflow, cause: str) -> bool:
    return give_up_parent(
        service,
        workflow,
        lambda row, jobs: transitions.count(row, jobs.ended, jobs.missing),
        partial(transitions.give_up, cause=cause, now=service.clock.now()),
        summary,
    )


def _advance_steps(service: Service, workflow: Workflow) -> Workflow:
    """Each step comes after those that it needs, so one pass carries an end through to all that waited for it."""
    plan_until = service.clock.now() + _PLANNING_SECONDS
    for step in workflow.steps:
        now = service.clock.now()
        if step.status is StepStatus.QUEUED:
            step = transitions.start(workflow, step, now)
        needs_plan = step.status is StepStatus.IN_PROGRESS and step.plan is None
        if needs_plan and now < plan_until and not transitions.reason_to_stop(workflow, now):
            step = plan_step(service, workflow, step)
        if step.status is StepStatus.IN_PROGRESS:
            step = transitions.conclude(workflow, step, now)
        workflow = workflow.with_step(step)
    return workflow


def _make_jobs(service: Service, feeder: Feeder[Workflow], workflow: Workflow) -> Workflow:
    """Maps share the batches' window. A step that is one call does not wait for it, any more than a single job."""
    steps = [] if workflow.is_stopping(service.clock.now()) else [step for step in workflow.steps if step.has_more]
    maps = [step for step in steps if step.type == "map"]
    workflow, room = feeder.claim_room(workflow, sum(step.total - step.cursor for step in maps))
    if not steps:
        return workflow
    with service.shared(ByteBudget).hold(_RELEASE_BYTES) as fits:
        for step in steps if fits else ():
            items = StepItems(service, workflow, step)
            if step.type == "map":
                workflow = feeder.release(workflow, items, math.ceil(room / len(maps[maps.index(step) :])))
                room -= workflow.steps[step.position].open - step.open
            else:
                workflow = feeder.release(workflow, items, 1)
    return workflow


def _pause(feeder: Feeder[Workflow], before: StepState, step: StepState, *, is_stopping: bool) -> float:
    """Until this step needs another look."""
    if step.plan is None:
        return 1
    return feeder.pause(
        has_moved=step.cursor != before.cursor,
        has_more=step.has_more and not is_stopping,
        numbers=step.numbers,
        usual=_CALL_PAUSE if step.type == "call" else COUNTING_PAUSE,
    )
