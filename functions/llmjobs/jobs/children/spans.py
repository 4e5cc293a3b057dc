"""A batch, workflow or run in a trace: a span for each round, with its steps or its children under it."""

from collections.abc import Iterator

from llmjobs.config import Config
from llmjobs.jobs.children.parents import Parent
from llmjobs.service import Service
from llmjobs.traces.context import UNSAMPLED, ids_of
from llmjobs.traces.spans import Span, owner_attributes, record, usage_attributes

_DELETED = "deleted"


def trace_under(config: Config, parent: Parent, number: int) -> str | None:
    """The `trace` of a child that the parent's present round makes, or takes up again."""
    if not config.traces:
        return None
    if not (ids := ids_of(parent.id, parent.round, parent.trace)):
        return UNSAMPLED
    return (ids.child("step", step) if (step := parent.step_name(number)) else ids).stored


def trace_parent(service: Service, before: Parent, after: Parent) -> None:
    """Record a round that a write has ended."""
    if before.is_open and not after.is_open:
        # A tombstone has forgotten its trace, in which its children still need it.
        parent, status = (before, _DELETED) if after.deleted_at else (after, after.state)
        record(service, lambda: _spans(parent, status, after.ended_at or service.clock.now()))


def _spans(parent: Parent, status: str, ended_at: float) -> Iterator[Span]:
    if not (ids := ids_of(parent.id, parent.round, parent.trace)):
        return
    started_at = parent.retried_at or parent.created_at
    shared = {"llmjobs.id": parent.id, **owner_attributes(parent.tenant, parent.tags)}
    for step in parent.step_summaries:
        # One that completed in an earlier round has its span there.
        if (end := step.ended_at or ended_at) >= started_at:
            own = {"gen_ai.operation.name": "step", "llmjobs.status": step.status if step.ended_at else status}
            attributes = {**own, **usage_attributes(step.usage), **shared}
            yield Span(
                ids.child("step", step.name), f"step {step.name}", step.started_at or end, end, attributes, step.error
            )
    attributes = {
        "gen_ai.operation.name": parent.kind,
        "llmjobs.status": status,
        "llmjobs.round": parent.round,
        **usage_attributes(parent.usage),
        **shared,
    }
    yield Span(ids, parent.kind, started_at, ended_at, attributes, parent.error_code)
