"""What a client can do to a workflow."""

from functools import partial

from llmjobs import jsontext, limits
from llmjobs.aws.references import pointers
from llmjobs.errors import Conflict, InvalidField
from llmjobs.guard import check_at_submit
from llmjobs.idempotency import Receipt, blank_receipt, filled, once
from llmjobs.ids import new_id
from llmjobs.jobs.children.store import load_parent, log_state
from llmjobs.jobs.schemas import Status
from llmjobs.jobs.submit.staging import note_staging
from llmjobs.jobs.submit.tenant_limits import check_limits
from llmjobs.mover import advance, send_moves
from llmjobs.service import Service
from llmjobs.shapes import Priority
from llmjobs.telemetry import tolerated
from llmjobs.tenants.store import Tenant, retention_seconds, settings_of
from llmjobs.traces.context import callers_trace
from llmjobs.workflows import checks, graph, objects, presets, transitions
from llmjobs.workflows.model import StepState, Workflow
from llmjobs.workflows.moves import make_move
from llmjobs.workflows.schemas import StepRequest, WorkflowRequest

# With no more open jobs than this, a cancel ends the workflow before it answers.
_CANCELLED_AT_ONCE = 50


def submit(
    service: Service, tenant_name: str, request: WorkflowRequest, header_key: str | None, *, by_admin: bool = False
) -> Workflow:
    if header_key is not None and request.idempotency_key not in (None, header_key):
        raise InvalidField("idempotency_key", "differs from the Idempotency-Key header")

    def make(receipt: Receipt | None) -> Workflow:
        tenant, requests = settings_of(service, tenant_name), steps_of(request)
        definition = objects.dump_definition(request.input, requests)
        workflow = _draft(service, tenant, request, graph.in_order(requests), len(definition), by_admin=by_admin)
        check_limits(service, tenant)
        note_staging(service.table, workflow, workflow.folder)
        service.bucket.put(objects.definition_key(workflow), definition)
        receipts = filled(receipt, workflow.id, workflow.jobs_kept_until)
        found_by = pointers(workflow, workflow.reference, workflow.jobs_kept_until)
        workflow = workflow.but(key_hash=receipt.key_hash if receipt else None)
        workflow = service.table.commit(workflow, *receipts, overwrite=found_by)
        log_state(workflow)
        send_moves(service, [workflow])
        return workflow

    key = request.idempotency_key if header_key is None else header_key
    body = request.model_dump(exclude_defaults=True, exclude={"idempotency_key"})
    receipt = blank_receipt(f"{tenant_name}/workflows", key, body)
    return once(service.table, receipt, make=make, find=partial(load_parent, service.table, Workflow))


def steps_of(request: WorkflowRequest) -> dict[str, StepRequest]:
    if request.preset and request.steps is not None:
        raise InvalidField("preset", "cannot be given beside steps")
    if request.preset:
        return presets.long_document(request.input)
    if request.steps is None:
        raise InvalidField("steps", "is required, unless preset is given")
    return request.steps


def step_states(steps: dict[str, graph.Step], priority: Priority) -> list[StepState]:
    ahead = graph.calls_ahead(steps)
    return [
        StepState(
            name=name,
            position=position,
            type=step.request.type,
            needs=[other for other in steps if other in step.needs],
            has_condition=step.request.condition is not None,
            allow_failures=step.request.allow_failures,
            allow_cut=step.request.allow_cut,
            is_economy=(step.request.priority or priority) == "economy",
            calls_ahead=ahead[name],
        )
        for position, (name, step) in enumerate(steps.items())
    ]


def _draft(
    service: Service,
    tenant: Tenant,
    request: WorkflowRequest,
    steps: dict[str, graph.Step],
    definition_bytes: int,
    *,
    by_admin: bool,
) -> Workflow:
    now, priority = service.clock.now(), request.priority or tenant.default_priority
    workflow = Workflow(
        **request.model_dump(include={"metadata", "reference", "webhook_url", "max_cost_usd", "expires_in_seconds"}),
        id=new_id("wf", now),
        tenant=tenant.id,
        trace=callers_trace(),
        created_at=now,
        priority=priority,
        output=request.output,
        tags=request.tags,
        reuse="on" if request.reuse else "off",
        definition_bytes=definition_bytes,
        by_member=not by_admin,
        retention_seconds=retention_seconds(service.config, tenant),
        steps=step_states(steps, priority),
        expires_at=now + request.expires_in_seconds,
        progress_at=now,
        next_at=now,
    )
    if len(jsontext.dump(request.metadata)) > limits.METADATA_BYTES:
        raise InvalidField("metadata", f"may hold {limits.METADATA_BYTES:,} bytes at most")
    graph.check_output(steps, request.output)
    checks.check_requests(service, tenant, steps, by_admin=by_admin, cap=workflow.cap)
    checks.check_input(steps, request.input)
    if request.webhook_url:
        check_at_submit(service, request.webhook_url, "webhook_url")
    return workflow


def cancel(service: Service, workflow: Workflow) -> Workflow:
    """One that has ended is returned as it is."""
    _, workflow = advance(service, workflow, partial(transitions.cancel, now=service.clock.now()))
    if workflow.is_open and sum(step.open for step in workflow.steps) <= _CANCELLED_AT_ONCE:
        with tolerated("cancel workflow", id=workflow.id):  # Its message is on its way, and would do the same.
            return make_move(service, workflow)
    return workflow


def retry(service: Service, workflow: Workflow, max_cost_usd: float | None) -> Workflow:
    """Run only what did not complete."""
    now, last_end = service.clock.now(), workflow.jobs_kept_until - 2 * limits.HOUR
    if workflow.run_id:
        raise Conflict(f"{workflow.id} belongs to {workflow.run_id}. Retry the run.", code="not_retryable")
    if workflow.status not in (Status.FAILED, Status.CANCELLED):
        message = f"{workflow.id} is {workflow.status}. Only a failed or cancelled workflow can be retried."
        raise Conflict(message, code="not_retryable")
    if now >= last_end:
        raise Conflict(f"{workflow.id} is too near the end of its retention. Submit it again.", code="not_retryable")
    workflow.check_cap(max_cost_usd)
    check_limits(service, settings_of(service, workflow.tenant))
    expires_at = min(now + workflow.expires_in_seconds, last_end)
    again = partial(transitions.retry, number=workflow.round, max_cost_usd=max_cost_usd, expires_at=expires_at, now=now)
    return advance(service, workflow, again)[1]
