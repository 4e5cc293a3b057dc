"""A job in a trace: a span for each round, and under that one for each wait and attempt.

Only an attempt's span has a model and usage under `gen_ai.`, since backends add those up over a trace. Every span has
an operation there, as Datadog drops any other.
"""

import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from llmjobs.clock import in_ms
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.state.rounds import Attempt
from llmjobs.jobs.state.story import EARLIER_ATTEMPTS, UNTIL_RETRIED, waits_of
from llmjobs.jobs.state.ways import via_of
from llmjobs.outcome import Verdict
from llmjobs.protocols import EMBEDDINGS
from llmjobs.providers.registry import Providers
from llmjobs.service import Service
from llmjobs.tally import NANOS_PER_DOLLAR, Tally
from llmjobs.traces.context import SpanIds, ids_of
from llmjobs.traces.spans import Attributes, Span, owner_attributes, record, usage_attributes

# The conventions' names for those of `vendors.py`.
_PROVIDER_NAMES = {
    "openai": "openai",
    "anthropic": "anthropic",
    "azure": "azure.ai.openai",
    "groq": "groq",
    "mistral": "mistral_ai",
    "gemini": "gcp.gemini",
}
_MODEL_NAME = re.compile(r"[\w.:/@+-]+", re.ASCII)


def trace_job(service: Service, before: Job | None, after: Job) -> None:
    """Record what a write has ended. Only one writer makes that write, so no span is made twice."""
    record(service, lambda: _spans(service.shared(Providers), before, after))


def _spans(providers: Providers, before: Job | None, job: Job) -> Iterator[Span]:
    closed = list(_closed_attempts(before, job)) if before else []
    has_ended = job.status.is_final and not (before and before.status.is_final)
    if not (closed or has_ended) or not (ids := ids_of(job.id, job.round.number, job.trace)):
        return
    shared = {"llmjobs.id": job.id, **owner_attributes(job.tenant, job.spec.tags)}
    for attempt in closed:
        yield _attempt_span(ids, job, attempt, {**shared, **_provider_attributes(providers, attempt.provider)})
    if has_ended:
        yield from _wait_spans(ids, job)
        yield _job_span(ids, job, shared)


def _closed_attempts(before: Job, after: Job) -> Iterator[Attempt]:
    """Each as one call. One that was lost or cancelled comes again if its answer does."""
    for attempt in after.attempts:
        was = before.attempt(attempt.number)
        if attempt.ended_at is None or (was and was.ended_at and was.is_uncertain == attempt.is_uncertain):
            continue
        if was and attempt.calls > was.calls:
            # Earlier refusals have been folded into it, and those have their spans.
            outcome = attempt.outcome.but(tally=after.usage - before.usage)
            yield attempt.but(started_at=was.started_at, outcome=outcome)
        else:
            yield attempt


def _job_span(ids: SpanIds, job: Job, shared: Attributes) -> Span:
    attributes = {
        "gen_ai.operation.name": job.kind,
        "llmjobs.status": job.status,
        "llmjobs.round": job.round.number,
        "llmjobs.requested_model": (model := _as_model(job.spec.models[0])),
        "llmjobs.priority": job.spec.priority,
        "llmjobs.reused": job.reused is not None,
        **usage_attributes(job.usage),
        **shared,
    }
    error = (job.error.code or job.error.verdict) if job.error else None
    return Span(ids, _name(job.kind, model), job.round_started_at, job.ended_at or 0, attributes, error)


def _wait_spans(ids: SpanIds, job: Job) -> Iterator[Span]:
    since = in_ms(job.round_started_at)
    for place, wait in enumerate(waits_of(job)):
        if wait.ended_ms > since and wait.reason not in (UNTIL_RETRIED, EARLIER_ATTEMPTS):
            attributes: Attributes = {
                "gen_ai.operation.name": "wait",
                "llmjobs.wait.reason": wait.reason,
                "llmjobs.wait.count": wait.times,
                "llmjobs.wait.duration_ms": wait.duration_ms,
            }
            start, end = max(since, wait.started_ms) / 1000, wait.ended_ms / 1000
            yield Span(ids.child("wait", str(place)), f"wait {wait.reason}", start, end, attributes)


def _attempt_span(ids: SpanIds, job: Job, attempt: Attempt, shared: Attributes) -> Span:
    outcome, operation = attempt.outcome, "embeddings" if job.spec.endpoint == EMBEDDINGS else "chat"
    attributes = {
        "gen_ai.operation.name": operation,
        "gen_ai.request.model": (model := _as_model(attempt.model)),
        "gen_ai.request.stream": job.spec.stream or None,
        "gen_ai.response.finish_reasons": [outcome.finish_reason] if outcome.finish_reason else None,
        "http.response.status_code": outcome.status_code,
        "llmjobs.attempt": attempt.number,
        "llmjobs.outcome": outcome.verdict,
        "llmjobs.via": via_of(attempt.way),
        "llmjobs.request_id": outcome.request_id,
        # Its cost is a guess that its answer may yet replace, and a backend cannot take a span back.
        **(usage_attributes(outcome.tally) if attempt.is_uncertain else _counted_usage(outcome.tally)),
        **shared,
    }
    error = None if outcome.verdict in (Verdict.COMPLETED, Verdict.CANCELLED) else outcome.code or outcome.verdict
    own = ids.child("attempt", str(attempt.number), outcome.verdict)
    name, start = _name(operation, model), attempt.started_ms / 1000
    return Span(own, name, start, attempt.ended_at or start, attributes, error, is_call=True)


def _as_model(text: str) -> str | None:
    """A caller may put anything in the place of a model, even its prompt."""
    return text if _MODEL_NAME.fullmatch(text) else None


def _name(operation: str, model: str | None) -> str:
    return f"{operation} {model}" if model else operation


def _counted_usage(tally: Tally) -> Attributes:
    return {
        "gen_ai.usage.input_tokens": tally.input if tally.metered else None,
        "gen_ai.usage.output_tokens": tally.output if tally.metered else None,
        "gen_ai.usage.cache_read.input_tokens": tally.cached or None,
        "gen_ai.usage.reasoning.output_tokens": tally.reasoning or None,
        # The conventions have no cost. This is Langfuse's name for it.
        "gen_ai.usage.cost": tally.nanos / NANOS_PER_DOLLAR if tally.priced or tally.nanos else None,
        "llmjobs.usage.incomplete": tally.priced < tally.calls or None,
    }


def _provider_attributes(providers: Providers, name: str) -> Attributes:
    attributes = {"gen_ai.provider.name": name, "llmjobs.provider": name}
    if account := providers.find(None, name):
        settings = account.settings
        known = "aws.bedrock" if settings.bedrock_region else _PROVIDER_NAMES.get(settings.vendor or "", name)
        return {**attributes, "gen_ai.provider.name": known, "server.address": urlsplit(settings.address).hostname}
    return attributes
