"""The audit's checks of workflows: no step's job is made twice, and none is lost."""

from llmjobs.aws.records import Key
from llmjobs.jobs.children.parents import number_of
from llmjobs.jobs.schemas import Status
from llmjobs.tally import Tally
from llmjobs.webhooks.deliveries import Delivery
from llmjobs.workflows.model import Workflow
from llmjobs.workflows.schemas import StepStatus


def workflows_ended(evidence, jobs):
    events = {(each.source, each.sequence): each.type for each in evidence.rows(Delivery)}
    for workflow in evidence.rows(Workflow):
        own = [job for job in jobs.values() if job.parent == workflow.id]
        if workflow.deleted_at:
            rows = sum(Key.of(item).partition == workflow.id for item in evidence.items)
            has_objects = any(key.startswith(workflow.folder) for key in evidence.objects)
            if rows > 1 or has_objects or not all(job.deleted_at for job in own):
                yield f"{workflow.id} was deleted and is not erased"
        elif workflow.is_open:
            yield f"{workflow.id} never ended: it is {workflow.status}"
        else:
            if workflow.webhook_url and events.get((workflow.id, workflow.round)) != f"workflow.{workflow.status}":
                yield f"{workflow.id} has no fitting final event"
            for step in workflow.steps:
                yield from _step_adds_up(workflow, step, [job for job in own if number_of(job.id) in step.numbers])


def _step_adds_up(workflow, step, jobs):
    name = f"step {step.name} of {workflow.id}"
    completed = sum(job.status is Status.COMPLETED for job in jobs)
    if not step.calls_model:
        return
    expected = step.total if step.status is StepStatus.COMPLETED else step.reached
    if sorted(job.id for job in jobs) != [workflow.job_id(step.number(index)) for index in range(expected)]:
        yield f"{name} should have {expected} jobs, and has {len(jobs)}"
    if (step.open, step.completed, step.failed) != (0, completed, step.total - completed):
        yield f"the counts of {name} are not those of its jobs"
    # Under economy, a step may go through its items once more in each round.
    if any(job.round.number > workflow.round * (1 + bool(step.notes)) for job in jobs):
        yield f"a job of {name} was started twice in one run"
    # A call that a cancel cut off, or that was given up for lost, may tell its usage after its job was counted.
    if step.status is StepStatus.COMPLETED and step.usage.output > Tally.total(job.usage for job in jobs).output:
        yield f"{name} counts some usage twice"
    for needed in (each for each in workflow.steps if each.name in step.needs):
        if any(not needed.status.is_done or job.created_at < needed.ended_at for job in jobs):
            yield f"{name} made a job before {needed.name} had completed"
