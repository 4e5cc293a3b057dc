"""`previous_response_id` with our ids. The earlier turns are copied in, so no provider needs to remember them."""

import json
from typing import Any

from llmjobs import jsontext, limits
from llmjobs.errors import InvalidField
from llmjobs.jobs import bodies
from llmjobs.jobs.as_response import job_id_of, status_of
from llmjobs.jobs.store import load_job
from llmjobs.jsontext import objects
from llmjobs.service import Service

_PARAM = "payload.previous_response_id"
_CALLERS_ITEMS = ("message", "function_call", "custom_tool_call")


def with_earlier_turns(service: Service, tenant: str, payload: dict[str, Any]) -> tuple[dict[str, Any], int]:
    """The payload, and how many items were copied to the start of its input.

    An id that is not one of this tenant's is left in place, as a reference to something at the provider.
    """
    previous_id = payload.get("previous_response_id")
    if not isinstance(previous_id, str) or not 0 < len(previous_id) <= 100:
        return payload, 0
    job = load_job(service, job_id_of(previous_id))
    if (
        not job
        or job.tenant != tenant
        or job.spec.endpoint != "/v1/responses"
        or not job.is_visible(service.clock.now())
    ):
        return payload, 0
    has_answer = status_of(job) in ("completed", "incomplete")
    request = bodies.read_request(service, job.id)
    answer = bodies.read_answer(service, job.id, job.answer) if job.answer and has_answer else None
    if request is None or answer is None:
        raise InvalidField(_PARAM, f"names a response that is {status_of(job)}, and has no answer to go on from")
    earlier = json.loads(request)
    copied = [*_as_items(earlier.get("input")), *_output_as_input(json.loads(answer))]
    turns = [*copied, *_as_items(payload.get("input"))]
    if len(jsontext.dump(turns)) > limits.CONVERSATION_BYTES:
        raise InvalidField(_PARAM, f"leads to a conversation of more than {limits.CONVERSATION_BYTES:,} bytes")
    # If the conversation began at the provider, it still does.
    beginning = {name: earlier[name] for name in ("previous_response_id",) if earlier.get(name)}
    rest = {name: value for name, value in payload.items() if name != "previous_response_id"}
    return rest | beginning | {"input": turns}, len(copied)


def _as_items(given: Any) -> list[Any]:
    if isinstance(given, list):
        return given
    return [{"role": "user", "content": given}] if given else []


def _output_as_input(answer: dict[str, Any]) -> list[dict[str, Any]]:
    items = objects(answer.get("output"))
    if answer.get("store") is True or all(
        each.get("encrypted_content") for each in items if each.get("type") == "reasoning"
    ):
        return items
    # The provider kept nothing, so it would refuse the ids of its reasoning and of what followed from that.
    return [{name: each[name] for name in each if name != "id"} for each in items if each.get("type") in _CALLERS_ITEMS]
