"""From a workflow's row to what clients see."""

from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from typing import Any

from llmjobs import jsontext, limits
from llmjobs.jobs.schemas import JobError, Status
from llmjobs.jobs.views import public_error
from llmjobs.service import Service
from llmjobs.shapes import Usage, whole_seconds
from llmjobs.workflows.model import Fault, StepState, Workflow
from llmjobs.workflows.objects import read_items
from llmjobs.workflows.schemas import ItemCounts, ItemView, StepPage, StepStatus, StepView, WorkflowView
from llmjobs.workflows.values import Result, answer_of, output_of, results_of

# What Lambda's 6 MB reply holds once it is base64, less room for the rest.
_REPLY_BYTES = 3500 * limits.KB


def summary(workflow: Workflow) -> WorkflowView:
    """The workflow without its answers."""
    return WorkflowView(
        id=workflow.id,
        status=workflow.status,
        tenant=workflow.tenant,
        run_id=workflow.run_id,
        priority=workflow.priority,
        reference=workflow.reference,
        tags=workflow.tags,
        max_cost_usd=workflow.max_cost_usd,
        steps={step.name: _step_view(workflow, step) for step in workflow.steps},
        output=workflow.output,
        error=_error(workflow.error),
        waiting_for=workflow.waiting_for,
        usage=Usage.model_validate(workflow.usage.figures()),
        webhook_url=workflow.webhook_url,
        metadata=workflow.metadata,
        created_at=int(workflow.created_at),
        cancelling_at=whole_seconds(workflow.cancelling_at),
        ended_at=whole_seconds(workflow.ended_at),
        expires_at=int(workflow.expires_at),
    )


def full_view(service: Service, workflow: Workflow, room: int = _REPLY_BYTES) -> WorkflowView:
    """With the answers that fit into `room` bytes: its own first, and then those of the last steps."""

    def shown(result: Result) -> dict[str, Any]:
        nonlocal room
        output = _output(result, room)
        room -= 0 if output["output_omitted"] else len(jsontext.dump(output))
        return output

    view = summary(workflow)
    own = shown(output_of(service, workflow, limits.INLINE_ANSWER_BYTES)) if workflow.output else {}
    singles = [step for step in reversed(workflow.steps) if step.type in ("call", "value") and step.completed]
    calls = [step.number(0) for step in singles if step.type == "call"]
    results, steps = results_of(service, workflow, calls, limits.INLINE_ANSWER_BYTES), dict(view.steps)
    for step in singles:
        result = next(results) if step.type == "call" else answer_of(service, workflow, step, room)
        steps[step.name] = steps[step.name].model_copy(update=shown(result))
    return view.model_copy(update={"steps": steps, **own})


def step_page(service: Service, workflow: Workflow, step: StepState, first: int, limit: int) -> StepPage:
    items, room = list[ItemView](), _REPLY_BYTES
    # A step that is one call shows its answer twice.
    largest = _REPLY_BYTES // 2
    for item in _items(service, workflow, step, range(first, min(step.total, first + limit)), largest):
        if (room := room - len(item.model_dump_json().encode())) < 0 and items:
            break
        items.append(item)
    fields = dict(_step_view(workflow, step))
    if step.type in ("call", "value") and items:
        fields |= {name: getattr(items[0], name) for name in ("output_text", "output_json", "output_omitted")}
    return StepPage(**fields, name=step.name, items=items, has_more=first + len(items) < step.total)


def _items(service: Service, workflow: Workflow, step: StepState, indexes: range, largest: int) -> Iterator[ItemView]:
    if step.plan is None or not indexes:
        return
    if step.type == "value":
        value = answer_of(service, workflow, step, largest)
        yield ItemView(index=0, item=None, status=Status.COMPLETED, **_output(value, largest))
        return
    given: Iterable[Any] = repeat(None)
    if step.type != "call":
        given = read_items(service.bucket, step.plan, indexes.start, indexes.stop)
    made = [step.number(index) for index in indexes if index < step.reached]
    results = chain(results_of(service, workflow, made, limits.INLINE_ANSWER_BYTES), repeat(Result(None)))
    for index, item, result in zip(indexes, given, results, strict=False):
        fits = len(jsontext.dump(item)) <= largest
        yield ItemView(
            index=index,
            item=item if fits else None,
            item_omitted=not fits,
            **_standing(step, result),
            **_output(result, largest),
        )


def _standing(step: StepState, result: Result) -> dict[str, Any]:
    if (job := result.job) is None:
        status = Status.QUEUED if not step.status.is_final else Status(step.status.value)
        return {"status": status, "error": _error(step.error) if step.status.is_final else None}
    return {
        "status": job.status,
        "job_id": job.id,
        "error": JobError(code=job.error.code or "failed", message=public_error(job)) if job.error else None,
        "usage": Usage.model_validate(job.usage.figures()),
    }


def _output(result: Result, room: int) -> dict[str, Any]:
    output = {"output_text": result.text, "output_json": result.json, "output_omitted": False}
    has_value = result.text is not None or result.json is not None
    is_too_large = result.omitted or (has_value and len(jsontext.dump(output)) > room)
    return {"output_omitted": True} if is_too_large else output


def _step_view(workflow: Workflow, step: StepState) -> StepView:
    left_out = step.failed if step.type == "split" else 0
    return StepView(
        type="call" if step.type == "value" else step.type,
        is_value=step.type == "value",
        status=step.status,
        needs=step.needs,
        counts=ItemCounts(
            total=step.total + left_out, completed=step.completed, failed=step.failed, cancelled=step.cancelled
        ),
        usage=Usage.model_validate(step.usage.figures()),
        error=None if step.status is StepStatus.IN_PROGRESS else _error(step.error),
        notes=step.notes,
        reused=step.usage.reused,
        job_id=workflow.job_id(step.number(0)) if step.type == "call" and step.reached else None,
        started_at=whole_seconds(step.started_at),
        ended_at=whole_seconds(step.ended_at),
    )


def _error(why: Fault | None) -> JobError | None:
    return JobError(code=why.code, message=why.message) if why else None
