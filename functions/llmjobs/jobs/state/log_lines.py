"""What the log says of a job. Each line is billed, so a live call has none for its start: its end tells of that."""

from collections import Counter

from llmjobs.costs.price_lists import listed
from llmjobs.jobs.schemas import Status
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.state.phases import Held
from llmjobs.jobs.state.rounds import Attempt
from llmjobs.jobs.state.story import EARLIER_ATTEMPTS, UNTIL_RETRIED, waits_of
from llmjobs.jobs.state.ways import via_of
from llmjobs.outcome import RATE_LIMITED
from llmjobs.providers.registry import Providers
from llmjobs.telemetry import log


def log_transition(providers: Providers, before: Job, after: Job) -> None:
    is_same = (before.status, before.seq, before.deleted_at) == (after.status, after.seq, after.deleted_at)
    if is_same or isinstance(after.phase, Held):
        return
    metrics: dict[str, float] = {}
    fields: dict[str, object] = {"waiting_for": after.waiting_for}
    if (started_at := after.round.started_at) and _tells_of_first_call(before):
        metrics["QueueSeconds"] = round(started_at - after.round_started_at, 3)
    if before.status is Status.IN_PROGRESS and (attempt := after.attempt(before.attempts_made)) and attempt.ended_at:
        outcome = attempt.outcome
        fields |= {"provider": attempt.provider, "outcome": outcome.verdict, "status_code": outcome.status_code}
        if outcome.code == RATE_LIMITED:
            metrics["RateLimited"] = 1
        if outcome.tally.calls:
            metrics["RunSeconds"] = max(0, round(attempt.ended_at - attempt.started_at, 3))
        if outcome.tally.metered:
            metrics |= {"InputTokens": outcome.tally.input, "OutputTokens": outcome.tally.output}
    if after.status.is_final and not before.status.is_final:
        fields |= _ending(providers, after)
        metrics[f"Jobs{after.status.title()}"] = 1
        if after.status is Status.COMPLETED:
            metrics["JobsFailed"] = 0  # Makes that metric's average the failure rate, which an alarm watches.
    _log(after, metrics, fields)


def log_refused(providers: Providers, job: Job) -> None:
    """For a child that was written as failed. Bad input is no failure of the service's, so no metric counts it."""
    _log(job, {}, _ending(providers, job))


def _log(job: Job, metrics: dict[str, float], fields: dict[str, object]) -> None:
    fields |= {"code": job.error and job.error.code}
    known = {name: value for name, value in fields.items() if value is not None}
    event = "job.deleted" if job.deleted_at else f"job.{job.status}"
    log(event, metrics, job=job.id, tenant=job.tenant, run=job.round.number, **known)


def _tells_of_first_call(before: Job) -> bool:
    if isinstance(before.phase, Held):
        return before.attempts[-1].started_at == before.round.started_at
    return not before.round.started_at


def _ending(providers: Providers, job: Job) -> dict[str, object]:
    """Over all its rounds, as its usage is."""
    call, usage = job.attempt(job.answer) or job.attempt(job.attempts_made), job.usage.figures()
    model, waited = call.model if call else job.spec.models[0], Counter[str]()
    for wait in waits_of(job):
        waited[wait.reason] += 0 if wait.reason == EARLIER_ATTEMPTS else wait.duration_ms
    call_ms = (job.ended_ms or 0) - job.created_ms - waited.total()
    del waited[UNTIL_RETRIED]
    return {
        **({"provider": call.provider} if call else {}),
        "model": _known_name(providers, model, call),
        "via": via_of(call.way) if call and call is not job.reused else None,
        **{name: usage[name] for name in ("input_tokens", "output_tokens", "cost_usd")},
        "call_ms": call_ms,
        "wait_ms": waited.total(),
        "waited_for": max(waited, key=waited.__getitem__, default=None),
    }


def _known_name(providers: Providers, model: str, call: Attempt | None) -> str | None:
    """A caller may put any text in the place of a model, and some servers answer to any."""
    if providers.is_in_settings(model):
        return model
    entry = listed(providers.last_settings(call.provider), model) if call and call.outcome.answer_bytes else None
    return entry.model.id if entry else None
