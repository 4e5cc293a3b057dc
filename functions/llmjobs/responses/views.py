"""From a job to OpenAI's response object, with the fields that the SDK requires and other providers leave out."""

import json
from typing import Any

from llmjobs.jobs import bodies
from llmjobs.jobs.as_response import response_id_of, status_of
from llmjobs.jobs.model import Job
from llmjobs.jsontext import dig, objects
from llmjobs.outcome import RATE_LIMITED, Outcome, Verdict
from llmjobs.protocols.answers import unfenced
from llmjobs.responses.schemas import ResponseView
from llmjobs.service import Service
from llmjobs.shapes import whole_seconds
from llmjobs.tally import Tally

_SETTINGS: dict[str, Any] = {
    "instructions": None,
    "max_output_tokens": None,
    "parallel_tool_calls": True,
    "reasoning": None,
    "temperature": None,
    "text": {"format": {"type": "text"}},
    "tool_choice": "auto",
    "tools": [],
    "top_p": None,
}


def load_response(service: Service, job: Job) -> ResponseView:
    has_output = status_of(job) in ("completed", "incomplete")
    answer = json.loads((job.answer and has_output and bodies.read_answer(service, job.id, job.answer)) or "{}")
    request = {} if answer.keys() >= _SETTINGS.keys() else json.loads(bodies.read_request(service, job.id) or "{}")
    return response_view(job, request, answer)


def response_view(job: Job, request: dict[str, Any], answer: dict[str, Any]) -> ResponseView:
    status, answered = status_of(job), job.attempt(job.answer)
    settings = {name: _first_given(answer.get(name), request.get(name), usual) for name, usual in _SETTINGS.items()}
    reason = (
        "content_filter" if answered and answered.outcome.finish_reason == "content_filter" else "max_output_tokens"
    )
    ours = {
        "id": response_id_of(job.id),
        "object": "response",
        "job_id": job.id,
        "status": status,
        "background": True,
        "model": str(answer.get("model") or job.spec.models[0]),
        "created_at": int(job.created_at),
        "completed_at": whole_seconds(job.ended_at) if status == "completed" else None,
        "output": [_item(job, index, item) for index, item in enumerate(objects(answer.get("output")))],
        "error": _error(job, job.error) if job.error and status == "failed" else None,
        "incomplete_details": {"reason": reason} if status == "incomplete" else None,
        "usage": _usage(answer, answered.outcome.tally) if answer and answered else None,
        "metadata": job.spec.metadata,
        "previous_response_id": job.spec.previous_response_id,
    }
    return ResponseView.model_validate(answer | settings | ours)


def _first_given(*values: Any) -> Any:
    return next((value for value in values if value is not None), None)


def _item(job: Job, index: int, item: dict[str, Any]) -> dict[str, Any]:
    item = item | {"id": item.get("id") or f"item_{job.id.removeprefix('job_')}_{index}"}
    if item.get("type") != "message":
        return item
    parts = [_part(job, part) for part in objects(item.get("content"))]
    return item | {"role": "assistant", "status": item.get("status") or "completed", "content": parts}


def _part(job: Job, part: dict[str, Any]) -> dict[str, Any]:
    if part.get("type") != "output_text":
        return part
    text = str(part.get("text") or "")
    lists = {name: part.get(name) or [] for name in ("annotations", "logprobs")}
    # The SDK parses this text itself, and would trip over a code fence.
    return part | lists | {"text": unfenced(text) if job.spec.wants_json else text}


def _error(job: Job, error: Outcome) -> dict[str, str]:
    """OpenAI's codes are a closed set, so ours leads the message."""
    last_code = job.attempts[-1].outcome.code if job.attempts else None
    if error.code == "insufficient_quota" or (error.code == "expired" and last_code == RATE_LIMITED):
        code = "rate_limit_exceeded"
    elif error.code in ("context_length_exceeded", "exceeds_token_limit"):
        code = "invalid_prompt"
    else:
        code = "invalid_prompt" if error.verdict is Verdict.REJECTED and error.code != "expired" else "server_error"
    return {"code": code, "message": f"{error.code}: {error.message}"}


def _usage(answer: dict[str, Any], tally: Tally) -> dict[str, Any] | None:
    if not tally.metered:
        return None
    written = dig(answer, "usage", "input_tokens_details", "cache_write_tokens") or 0
    return {
        "input_tokens": tally.input,
        "input_tokens_details": {"cached_tokens": tally.cached, "cache_write_tokens": written},
        "output_tokens": tally.output,
        "output_tokens_details": {"reasoning_tokens": tally.reasoning},
        "total_tokens": tally.input + tally.output,
    }
