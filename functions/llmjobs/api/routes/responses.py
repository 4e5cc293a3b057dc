"""/v1/responses"""

from typing import Any

from llmjobs import limits
from llmjobs.api import ordinary
from llmjobs.api.relaying import followed
from llmjobs.api.router import ApiCall, Raw, Router, detail_of
from llmjobs.api.routes.jobs import submit_once
from llmjobs.aws.references import ByReference
from llmjobs.errors import InvalidField, NotFound
from llmjobs.jobs import actions
from llmjobs.jobs.schemas import JobRequest
from llmjobs.jobs.state import bodies
from llmjobs.jobs.state.model import STATES, Job
from llmjobs.jobs.state.phases import Ready
from llmjobs.jobs.state.store import find_job
from llmjobs.jobs.views import job_id_of, response_id_of
from llmjobs.ordinary.answers import CallFailed, check_size
from llmjobs.ordinary.calls import CallRequest
from llmjobs.protocols import RESPONSES
from llmjobs.protocols.serving import EVENT_STREAM
from llmjobs.protocols.serving.relay import Relay
from llmjobs.responses.schemas import JOB_OPTIONS, ReferenceQuery, ResponseQuery, ResponseRequest, ResponseView
from llmjobs.responses.views import load_response, response_view
from llmjobs.shapes import Deleted, Page, page_of, validate
from llmjobs.telemetry import tolerated

router = Router()

# The SDKs follow 20 redirects, and the last may be needed for a large response.
_WAITING_HOPS = 18
_REPLIES: dict[str, Any] = {
    "200": {"content": {EVENT_STREAM: {}}},
    "303": {"description": "Go on waiting for the stream, or fetch a response of over 4 MB."},
}


@router.post("/v1/responses", responses=_REPLIES)
def create_response(call: ApiCall, body: ResponseRequest) -> ResponseView | Raw:
    """Start a background response; or without `background`, wait for one as an ordinary call.

    With `background` and `stream`, only the streaming address waits for the end. Elsewhere the reply holds the events
    of the first 25 s, and retrieving the response gives the rest.
    """
    if not body.background:
        return _as_ordinary_call(call, body)
    options = {name: getattr(body, name) for name in JOB_OPTIONS}
    payload = body.model_dump(exclude_unset=True, exclude={"background", *JOB_OPTIONS})
    request = JobRequest(endpoint=RESPONSES, payload=payload, metadata=body.metadata or {}, **options)
    request = request.defaulted(set(JOB_OPTIONS) - body.model_fields_set)
    with ordinary.fields_at_top_level():
        job = submit_once(call, request, as_response=True)
    starting_after = -1 if body.stream else None
    if body.stream or job.status.is_final:
        # The job is accepted, so nothing that fails here may turn the reply into an error, which the SDK would repeat.
        with tolerated("wait for response", job=job.id):
            if not job.status.is_final and call.take_seat():
                if call.can_stream:
                    return followed(call, job, -1)
                job = actions.await_end(call.service.table, job, call.longest_wait)
            if job.answer_ref and job.answer_ref.size > limits.INLINE_ANSWER_BYTES:
                # The function behind this route has little memory.
                path = f"/v1/responses/{response_id_of(job.id)}"
                call.reply_headers["location"] = call.link_to(path, stream=body.stream)
                return Raw(status=303)
            return _reply(call, job, starting_after)
    return _encoded(call, response_view(job.but(phase=Ready()), payload, {}), starting_after)


def _as_ordinary_call(call: ApiCall, body: ResponseRequest) -> Raw:
    if "expires_in_seconds" in body.model_fields_set:
        raise InvalidField("expires_in_seconds", "needs background: an ordinary call lasts as long as its caller waits")
    given = body.model_dump(exclude_unset=True, exclude={"background"})
    return ordinary.begin(call, validate(CallRequest, given).as_job(RESPONSES, body.metadata or {}))


@router.get("/v1/responses")
def list_responses(call: ApiCall, query: ReferenceQuery) -> Page[ResponseView]:
    """The responses with a reference, newest first, without their output and settings."""
    owner, now = call.scope(query.tenant), call.service.clock.now()
    index = ByReference(call.service.table, Job, owner, STATES, reference=query.reference)
    jobs, has_more = index.page(
        query.after and job_id_of(query.after),
        query.limit,
        lambda job: job.is_visible(now) and job.spec.endpoint == RESPONSES,
    )
    return page_of([response_view(job, {}, {}) for job in jobs], has_more=has_more)


@router.get("/v1/responses/{response_id}", responses=_REPLIES)
def get_response(call: ApiCall, response_id: str, query: ResponseQuery) -> ResponseView | Raw:
    """A response, or with `stream` its events after `starting_after`.

    The HTTP API cuts a request at 30 s, so there a stream waits by redirecting to itself, for about 8 minutes.
    """
    job = _find(call, response_id)
    if not query.stream:
        return _reply(call, job)
    ordinary.take_seat_again(call, job, query.seat)
    if call.can_stream and not job.status.is_final:
        return followed(call, job, query.starting_after)
    job = actions.await_end(call.service.table, job, call.longest_wait)
    if not job.status.is_final and query.hop < _WAITING_HOPS:
        call.reply_headers["location"] = (
            f"{response_id}?stream=true&starting_after={query.starting_after}&hop={query.hop + 1}"
            f"&seat={call.pass_seat_on()}"
        )
        return Raw(status=303)
    return _reply(call, job, query.starting_after)


@router.post("/v1/responses/{response_id}/cancel", responses=_REPLIES)
def cancel_response(call: ApiCall, response_id: str) -> ResponseView | Raw:
    """Cancel a response. One that has ended is returned as it is."""
    return _reply(call, actions.cancel(call.service, _find(call, response_id)))


@router.delete("/v1/responses/{response_id}")
def delete_response(call: ApiCall, response_id: str) -> Deleted:
    """Erase a response and its job."""
    job = _find(call, response_id)
    actions.delete(call.service, job)
    return Deleted(id=response_id_of(job.id), object="response")


def _find(call: ApiCall, response_id: str) -> Job:
    missing = NotFound(f"There is no response {response_id}.", param="response_id")
    try:
        job = find_job(call.service.table, call.caller, job_id_of(response_id))
    except NotFound:
        raise missing from None
    if job.spec.endpoint != RESPONSES or job.parent:
        raise missing
    return job


def _encoded(call: ApiCall, view: ResponseView, starting_after: int | None) -> Raw:
    if starting_after is None:
        return Raw(view.model_dump_json().encode())
    relay = Relay(RESPONSES, starting_after=starting_after)
    events = relay.finish(view.model_dump(mode="json"))
    if call.can_stream and view.status in ("queued", "in_progress"):
        message = f"The response was accepted, but this request cannot wait for it. Retrieve {view.id}."
        events += relay.fail(503, detail_of(CallFailed(503, message, code="still_running")))
    return Raw(events, EVENT_STREAM)


def _reply(call: ApiCall, job: Job, starting_after: int | None = None) -> Raw:
    if call.can_stream:
        check_size(job)
    reply = _encoded(call, load_response(call.service, job), starting_after)
    if len(reply.body) <= limits.REQUEST_BYTES:
        return reply
    key = bodies.object_key(job.id, f"response-{job.round.number}-{job.status}-{starting_after}")
    call.service.bucket.put(key, reply.body, reply.content_type)
    call.reply_headers["location"] = call.service.bucket.link(key)
    return Raw(status=303)
