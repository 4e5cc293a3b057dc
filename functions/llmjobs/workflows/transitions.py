"""How a workflow and its steps move, as pure functions."""

from collections.abc import Iterable

from llmjobs.jobs.children.parents import number_of
from llmjobs.jobs.schemas import Status
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.views import public_error
from llmjobs.jobs.waiting.spending import CAP_MESSAGE, COST_CAP_REACHED
from llmjobs.setbacks import INTERNAL_ERROR
from llmjobs.workflows.model import Fault, StepState, Workflow, fault, index_of
from llmjobs.workflows.schemas import StepStatus

EXPIRED, DEPENDENCY_FAILED = "expired", "dependency_failed"
CANCELLED = fault("cancelled", "The workflow was cancelled before this had completed.")
GONE = fault("job_gone", "Its job is no longer kept.")
_RAN_OUT = {
    EXPIRED: fault(EXPIRED, "The workflow's time ran out before this had completed."),
    COST_CAP_REACHED: fault(COST_CAP_REACHED, CAP_MESSAGE),
}


def reason_to_stop(workflow: Workflow, now: float) -> Fault | None:
    """Why no more may be started."""
    if workflow.cancelling_at:
        return CANCELLED
    if workflow.reached_cap:
        return _RAN_OUT[COST_CAP_REACHED]
    return _RAN_OUT[EXPIRED] if now >= workflow.expires_at else None


def count(workflow: Workflow, ended: Iterable[Job], missing: Iterable[int]) -> Workflow:
    """Move jobs that have ended into their steps' counts."""
    for job in ended:
        number = number_of(job.id)
        step = workflow.step_of(number)
        step = step.but(open=step.open - 1, usage=step.usage + job.usage)
        if job.status is Status.COMPLETED:
            size = job.answer_ref.size if job.answer_ref else 0
            step = step.but(completed=step.completed + 1, answer_bytes=step.answer_bytes + size)
        else:
            why = fault(job.error.code or "failed", public_error(job)) if job.error else None
            step = with_failure(step, number, why or fault("cancelled", "Its job was cancelled."))
            step = step.but(cancelled=step.cancelled + (job.status is Status.CANCELLED))
        workflow = workflow.with_step(step)
    for number in missing:
        step = workflow.step_of(number)
        workflow = workflow.with_step(with_failure(step.but(open=step.open - 1), number, GONE))
    return workflow


def with_failure(step: StepState, number: int, why: Fault) -> StepState:
    which = f"Item {index_of(number)}: " if step.type == "map" else ""
    return step.but(
        failed=step.failed + 1,
        error=step.error or fault(why.code, which + why.message),
        ran_out=why.code if why.code in _RAN_OUT and step.ran_out != COST_CAP_REACHED else step.ran_out,
    )


def start(workflow: Workflow, step: StepState, now: float) -> StepState:
    """A queued step, once those that it needs have ended: in progress, or ended without running."""
    needed = [each for each in workflow.steps if each.name in step.needs]
    if not all(each.status.is_final for each in needed):
        return step
    stop = reason_to_stop(workflow, now)
    if broken := next((each for each in needed if not each.status.is_done), None):
        if stop is None or (broken.error and broken.error.code != stop.code and stop is not CANCELLED):
            why = fault(DEPENDENCY_FAILED, f"It needs {broken.name}, which did not complete.")
            return step.ended(StepStatus.CANCELLED, now, why)
    elif not step.has_condition and any(each.status is StepStatus.SKIPPED for each in needed):
        return step.ended(StepStatus.SKIPPED, now)
    if stop:
        return _stopped(step, stop, now)
    share = (workflow.expires_at - now) / max(1, step.calls_ahead)
    return step.but(
        status=StepStatus.IN_PROGRESS,
        started_at=now,
        deadline=now + share if step.is_economy and step.calls_ahead > 1 else None,
    )


def conclude(workflow: Workflow, step: StepState, now: float) -> StepState:
    """A step in progress ends once it has no open job, and will make no more."""
    if step.open:
        return step
    stop = reason_to_stop(workflow, now)
    if step.plan is None or step.cursor < step.total:
        return _stopped(step, stop, now) if stop else step
    if not step.failed:
        return step.ended(StepStatus.COMPLETED, now)
    if stop is CANCELLED:
        return _stopped(step, stop, now)
    if step.ran_out == EXPIRED and step.deadline and not stop:
        # Only its share of the time is over. What is left of it runs at normal priority, in the workflow's time.
        note = "Its share of the deadline ran out, so the rest ran at normal priority."
        return step.from_the_start().but(is_economy=False, notes=[note])
    if step.ran_out:
        return _stopped(step, _RAN_OUT[step.ran_out] if step.type == "map" else step.error or GONE, now)
    first = step.error or GONE
    if step.type == "map":
        first = fault(first.code, f"{step.failed:,} of {step.total:,} items failed. {first.message}")
    if step.allow_failures and step.completed:
        return step.but(notes=[*step.notes, first.message]).ended(StepStatus.COMPLETED, now)
    return step.ended(StepStatus.FAILED, now, first)


def _stopped(step: StepState, why: Fault, now: float) -> StepState:
    failed = step.total - step.completed
    if why is not CANCELLED:
        return step.but(failed=failed).ended(StepStatus.FAILED, now, why)
    cancelled = step.cancelled + failed - step.failed
    return step.but(failed=failed, cancelled=cancelled).ended(StepStatus.CANCELLED, now, why)


def end(workflow: Workflow) -> Workflow:
    """Once every step has."""
    if all(step.status.is_done for step in workflow.steps):
        return workflow.but(status=Status.COMPLETED)
    if workflow.cancelling_at:
        return workflow.but(status=Status.CANCELLED)
    first = next(step for step in workflow.steps if step.status is StepStatus.FAILED)
    why = first.error or GONE
    message = why.message if why.message.startswith("steps.") else f"steps.{first.name}: {why.message}"
    return workflow.but(status=Status.FAILED, error=fault(why.code, message))


def give_up(workflow: Workflow, *, cause: str, now: float) -> Workflow:
    why = CANCELLED if workflow.cancelling_at else fault(INTERNAL_ERROR, cause)
    steps = [step if step.status.is_final else _stopped(step, why, now) for step in workflow.steps]
    if why is CANCELLED:
        return workflow.but(steps=steps, status=Status.CANCELLED)
    return workflow.but(steps=steps, status=Status.FAILED, error=why)


def cancel(workflow: Workflow, now: float) -> Workflow:
    return workflow.but(cancelling_at=now).then(now) if workflow.is_open and not workflow.cancelling_at else workflow


def retry(workflow: Workflow, *, number: int, max_cost_usd: float | None, expires_at: float, now: float) -> Workflow:
    if workflow.round != number or workflow.status not in (Status.FAILED, Status.CANCELLED) or workflow.deleted_at:
        return workflow
    steps = [step if step.status.is_done else _queued(step) for step in workflow.steps]
    workflow = workflow.in_next_round(max_cost_usd, expires_at, now)
    return workflow.but(status=Status.IN_PROGRESS, steps=steps, error=None, renewal=None)


def _queued(step: StepState) -> StepState:
    return step.from_the_start().but(status=StepStatus.QUEUED, started_at=None, files_read=0)
