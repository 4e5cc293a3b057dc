"""From a job's row to what clients see. A response is a job under another id and in OpenAI's words."""

import json
import math
from typing import Any, Literal

from llmjobs import jsontext, limits
from llmjobs.aws.table import Table
from llmjobs.jobs.schemas import AttemptView, JobError, JobView, Status, Waiting, WaitView, WebhookState
from llmjobs.jobs.state import bodies
from llmjobs.jobs.state.bodies import Bodies
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.state.rounds import Attempt
from llmjobs.jobs.state.story import present_wait, waits_of
from llmjobs.jobs.state.transitions import LAST_ERROR
from llmjobs.jobs.state.ways import via_of
from llmjobs.outcome import AnswerRef, Outcome
from llmjobs.protocols import Answer, read_answer
from llmjobs.protocols.disclosure import public_message
from llmjobs.protocols.openai.response_object import is_incomplete
from llmjobs.service import Service
from llmjobs.shapes import Usage, whole_seconds
from llmjobs.webhooks.deliveries import Delivery, delivery_key
from llmjobs.webhooks.endpoints import OWN_URL

# What Lambda's 6 MB reply holds once it is base64, less room for the rest of the job.
_REPLY_BYTES = 4200 * limits.KB
_IN_PARTS = (
    " To read the document in parts, use the ready workflow long_document: `llmjobs run --workflow long_document`,"
    " or that `preset` in POST /v1/workflows."
)


def summary(job: Job, delivery: Delivery | None = None, *, for_admin: bool = False) -> JobView:
    """The job without its answer."""
    answered = job.attempt(job.answer)
    waiting = (
        Waiting(reason=job.waiting_for, until=math.ceil(job.move_at or job.pull_back_at or job.expires_at))
        if job.waiting_for
        else None
    )
    webhook = job.spec.webhook_url and WebhookState(
        status=delivery.status if delivery else "pending", url=job.spec.webhook_url
    )
    return JobView(
        id=job.id,
        status=job.status,
        tenant=job.tenant,
        endpoint=job.spec.endpoint,
        model=job.spec.models[0],
        priority=job.spec.priority,
        batch_id=job.batch_id,
        workflow_id=job.workflow_id,
        run_id=job.run_id,
        custom_id=job.spec.custom_id,
        finish_reason=answered.outcome.finish_reason if answered else None,
        error=_job_error(job, for_admin),
        reused=job.reused is not None,
        attempts=[_attempt(attempt, for_admin) for attempt in job.attempts],
        waits=_waits(job),
        waiting=waiting,
        pull_back_at=whole_seconds(job.pull_back_at),
        usage=Usage.model_validate(job.usage.figures()),
        webhook=webhook or None,
        metadata=job.spec.metadata,
        reference=job.spec.reference,
        tags=job.spec.tags,
        notes=job.notes,
        created_at=int(job.created_at),
        started_at=whole_seconds(job.round.started_at),
        ended_at=whole_seconds(job.ended_at),
        expires_at=int(job.expires_at),
        created_at_ms=job.created_ms,
        ended_at_ms=job.ended_ms,
    )


def summaries(table: Table, jobs: list[Job], *, for_admin: bool = False) -> list[JobView]:
    keys = [delivery_key(job.id, job.final_sequence, OWN_URL) for job in jobs if job.spec.webhook_url and job.ended_at]
    deliveries = {delivery.source: delivery for delivery in table.get_many(Delivery, keys)}
    return [summary(job, deliveries.get(job.id), for_admin=for_admin) for job in jobs]


def full_view(service: Service, job: Job, *, for_admin: bool = False) -> JobView:
    [view] = summaries(service.table, [job], for_admin=for_admin)
    if not (answer := job.answer_ref):
        return view
    if answer.size <= limits.INLINE_ANSWER_BYTES:
        fields = answer_fields(service, answer)
        # The answer appears up to three times: as the result, its text and its JSON.
        if answer.size < _REPLY_BYTES / 4 or len(jsontext.dump(fields)) <= _REPLY_BYTES:
            return view.model_copy(update=fields)
    link = service.bucket.link(bodies.object_key(job.id, bodies.answer_name(answer.attempt)))
    return view.model_copy(update={"result_url": link})


def answer_fields(service: Service, answer: AnswerRef) -> dict[str, Any]:
    result, read = load_answer(service, answer)
    return {} if result is None else {"result": result, "output_text": read.text, "output_json": read.json}


def load_answer(service: Service, answer: AnswerRef) -> tuple[Any, Answer]:
    """The provider's body, which is None once it has been erased, and what it says."""
    result = json.loads(service.shared(Bodies).read_answer(answer.job_id, answer.attempt) or "null")
    return result, read_answer(answer.endpoint, result, wants_json=answer.has_json)


def public_error(job: Job) -> str:
    """Why the job failed, without what the provider said about its account."""
    if job.error is None:
        return ""
    ours, quotes, _ = public_message(job.error).partition(LAST_ERROR)
    return f"{ours}{quotes}{public_message(job.attempts[-1].outcome) if quotes and job.attempts else ''}{_advice(job)}"


def _job_error(job: Job, for_admin: bool) -> JobError | None:
    error = _error(job.error, for_admin)
    if error is None:
        return None
    return JobError(code=error.code, message=error.message + _advice(job) if for_admin else public_error(job))


def _advice(job: Job) -> str:
    is_too_long = job.error and job.error.code in ("context_length_exceeded", "exceeds_token_limit")
    return _IN_PARTS if is_too_long and job.has_documents else ""


def _error(outcome: Outcome | None, for_admin: bool) -> JobError | None:
    if outcome is None or not outcome.code:
        return None
    return JobError(code=outcome.code, message=outcome.message or "" if for_admin else public_message(outcome))


def _attempt(attempt: Attempt, for_admin: bool) -> AttemptView:
    outcome = attempt.outcome
    return AttemptView(
        number=attempt.number,
        provider=attempt.provider,
        model=attempt.model,
        via=via_of(attempt.way),
        own_key=attempt.own_key,
        outcome=outcome.verdict,
        status_code=outcome.status_code,
        request_id=outcome.request_id,
        error=_error(outcome, for_admin),
        calls=attempt.calls,
        usage=Usage.model_validate(outcome.tally.figures()) if outcome.tally.calls else None,
        started_at=int(attempt.started_at),
        ended_at=whole_seconds(attempt.ended_at),
        started_at_ms=attempt.started_ms,
        ended_at_ms=attempt.ended_ms,
        duration_ms=attempt.duration_ms,
    )


def _waits(job: Job) -> list[WaitView]:
    waits: list[tuple[str, int, int | None, int | None, int]] = [*waits_of(job)]
    if present := present_wait(job):
        waits.append((*present, None, None, 1))
    return [
        WaitView(reason=reason, started_at_ms=start, ended_at_ms=end, duration_ms=duration, count=times)
        for reason, start, end, duration, times in waits
    ]


ResponseStatus = Literal["queued", "in_progress", "completed", "incomplete", "failed", "cancelled"]


def response_id_of(job_id: str) -> str:
    return "resp_" + job_id.removeprefix("job_")


def job_id_of(response_id: str) -> str:
    return "job_" + response_id.removeprefix("resp_").removeprefix("job_")


def status_of(job: Job) -> ResponseStatus:
    if answered := job.attempt(job.answer):
        if is_incomplete(answered.outcome.finish_reason):
            return "incomplete"
        # A refusal fails a job, but to OpenAI it is a completed response with a refusal part.
        if answered.outcome.repeatable:
            return "completed"
    if job.status is Status.QUEUED and job.round.started_at:
        return "in_progress"  # Between attempts. A response never goes back to queued.
    return job.status.value
