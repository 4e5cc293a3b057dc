"""From a job to OpenAI's response object."""

import json
from typing import Any

from llmjobs.jobs.state.bodies import Bodies
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.views import public_error, response_id_of, status_of
from llmjobs.jsontext import load_request
from llmjobs.outcome import DAILY_QUOTA, RATE_LIMITED, Outcome, Verdict
from llmjobs.protocols.openai.response_object import filled_in, incomplete_details, repeats_its_settings
from llmjobs.responses.schemas import ResponseView
from llmjobs.service import Service
from llmjobs.shapes import whole_seconds
from llmjobs.tally import Tally


def load_response(service: Service, job: Job) -> ResponseView:
    has_output = status_of(job) in ("completed", "incomplete")
    answer = json.loads((job.answer and has_output and service.shared(Bodies).read_answer(job.id, job.answer)) or "{}")
    request = {} if repeats_its_settings(answer) else load_request(service.shared(Bodies).read_request(job.id) or "{}")
    return response_view(job, request, answer)


def response_view(job: Job, request: dict[str, Any], answer: dict[str, Any]) -> ResponseView:
    status, answered = status_of(job), job.attempt(job.answer)
    outcome = answered.outcome if answered else None
    theirs = filled_in(
        answer,
        request,
        outcome.tally if outcome else Tally(),
        model=job.spec.models[0],
        name=job.id.removeprefix("job_"),
        wants_json=job.spec.wants_json,
    )
    ours = {
        "id": response_id_of(job.id),
        "object": "response",
        "job_id": job.id,
        "status": status,
        "background": not job.spec.ordinary,
        "priority": job.spec.priority,
        "reference": job.spec.reference,
        "tags": job.spec.tags,
        "created_at": int(job.created_at),
        "completed_at": whole_seconds(job.ended_at) if status == "completed" else None,
        "error": _error(job, job.error) if job.error and status == "failed" else None,
        "incomplete_details": incomplete_details(outcome.finish_reason) if outcome and status == "incomplete" else None,
        "metadata": job.spec.metadata,
        "previous_response_id": job.spec.previous_response_id,
    }
    return ResponseView.model_validate(theirs | ours)


def _error(job: Job, error: Outcome) -> dict[str, str]:
    """OpenAI's codes are a closed set, so ours leads the message."""
    last_code = job.attempts[-1].outcome.code if job.attempts else None
    if error.code == "insufficient_quota" or (error.code == "expired" and last_code in (RATE_LIMITED, DAILY_QUOTA)):
        code = "rate_limit_exceeded"
    elif error.code in ("context_length_exceeded", "exceeds_token_limit"):
        code = "invalid_prompt"
    else:
        code = "invalid_prompt" if error.verdict is Verdict.REJECTED and error.code != "expired" else "server_error"
    return {"code": code, "message": f"{error.code}: {public_error(job)}"}
