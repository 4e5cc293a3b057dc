"""A provider's own endpoints, and where their redirects lead."""

from typing import Any

from llmjobs import jsontext
from llmjobs.api import ordinary
from llmjobs.api.ordinary import HopQuery
from llmjobs.api.router import ApiCall, Raw, Router
from llmjobs.jobs.state.store import find_job
from llmjobs.jobs.submit.targets import usable_models
from llmjobs.ordinary.calls import CallRequest
from llmjobs.protocols import CHAT, EMBEDDINGS, MESSAGES
from llmjobs.protocols.serving import EVENT_STREAM, fields_in_headers, model_list
from llmjobs.providers.registry import Providers
from llmjobs.tenants.store import settings_of

router = Router()

_AN_OBJECT = {"application/json": {"schema": {"type": "object"}}}
_REPLIES: dict[str, Any] = {
    "200": {"description": "The answer, in the provider's shape.", "content": _AN_OBJECT | {EVENT_STREAM: {}}},
    "303": {"description": "Go on waiting, or fetch a large answer."},
}


@router.post(CHAT, responses=_REPLIES)
def create_chat_completion(call: ApiCall, body: CallRequest) -> Raw:
    """OpenAI's chat completions. The call is an urgent job, named in the header `x-llmjobs-job-id`."""
    return ordinary.begin(call, body.as_job(CHAT, {}))


@router.post(EMBEDDINGS, responses=_REPLIES)
def create_embeddings(call: ApiCall, body: CallRequest) -> Raw:
    """OpenAI's embeddings, as an urgent job."""
    return ordinary.begin(call, body.as_job(EMBEDDINGS, {}))


@router.post(MESSAGES, responses=_REPLIES)
def create_message(call: ApiCall, body: CallRequest) -> Raw:
    """Anthropic's messages, as an urgent job."""
    return ordinary.begin(call, body.model_copy(update=fields_in_headers(call.headers)).as_job(MESSAGES, {}))


@router.get("/v1/calls/{job_id}", responses=_REPLIES)
def wait_for_call(call: ApiCall, job_id: str, query: HopQuery) -> Raw:
    """Go on waiting for an ordinary call. Clients come here by a redirect."""
    return ordinary.go_on(call, find_job(call.service.table, call.caller, job_id), query)


@router.get("/v1/calls/{job_id}/answer", responses=_REPLIES)
def get_large_answer(call: ApiCall, job_id: str, query: HopQuery) -> Raw:
    """An ordinary call's stream or response, when it is large. Clients come here by a redirect."""
    return ordinary.large_answer(call, find_job(call.service.table, call.caller, job_id), query)


@router.get("/v1/models", responses={"200": {"description": "The list.", "content": _AN_OBJECT}})
def list_models(call: ApiCall) -> Raw:
    """The routes and models that this key may use, of those that the settings name."""
    tenant = settings_of(call.service, call.caller.tenant)
    return Raw(jsontext.dump(model_list(usable_models(call.service.shared(Providers), tenant))))
