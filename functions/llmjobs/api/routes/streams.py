"""A job's text as server-sent events: with a key, or by a link."""

import math
import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from llmjobs import limits
from llmjobs.api.following import Looks
from llmjobs.api.router import ApiCall, Raw, Router
from llmjobs.aws.table import is_outage
from llmjobs.errors import InvalidField, RequestError, TooManyWaiting
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.state.store import find_job, load_job
from llmjobs.protocols.serving import EVENT_STREAM
from llmjobs.shapes import Query
from llmjobs.streams.events import DONE, TextEvents, come_back_in, server_sent_event
from llmjobs.streams.links import create_link, open_link
from llmjobs.streams.schemas import LinkRequest, LinkView
from llmjobs.telemetry import log_error, tolerated

router = Router()

_LAST_ID = "last-event-id"
_EVENTS: dict[str, Any] = {
    "responses": {"200": {"description": "The events.", "content": {EVENT_STREAM: {}}}},
    "parameters": [{"name": "Last-Event-ID", "in": "header", "schema": {"type": "string"}}],
}
# The token is the only credential, so no origin gains anything that it does not hold already.
_ANY_ORIGIN = {"access-control-allow-origin": "*"}
_SOON_SECONDS = 0.3
_LATER_SECONDS = 2


class StreamEnded(RequestError):
    status = 410
    default_code = "stream_ended"


class EventsQuery(Query):
    after: Annotated[int, Field(ge=0, lt=10**17, description="An event's id. Last-Event-ID takes its place.")] = 0
    wait: Annotated[int | None, Field(ge=0, lt=10**9, description="Seconds after which the reply ends.")] = None


class LinkQuery(EventsQuery):
    token: Annotated[str, Field(max_length=100)]


@router.get("/v1/jobs/{job_id}/events", **_EVENTS)
def get_job_events(call: ApiCall, job_id: str, query: EventsQuery) -> Raw:
    """The answer's text as the events `text`, `reset` and `done`. If the reply ends before `done`, connect again."""
    return _reply(call, find_job(call.service.table, call.caller, job_id), query, math.inf)


@router.post("/v1/jobs/{job_id}/stream_link")
def create_stream_link(call: ApiCall, job_id: str, body: LinkRequest) -> LinkView:
    """A link to this job's events that needs no key, for a browser."""
    job = find_job(call.service.table, call.caller, job_id)
    link, token = create_link(call.service.table, job, call.caller, body.expires_in_seconds)
    address = call.service.streaming_url or f"{call.header('x-forwarded-proto') or 'https'}://{call.header('host')}"
    return LinkView(url=f"{address}/v1/streams/{job.id}?token={token}", expires_at=link.expires_at)


@router.get("/v1/streams/{job_id}", access="public", **_EVENTS)
def open_stream_link(call: ApiCall, job_id: str, query: LinkQuery) -> Raw:
    """Where a stream link leads: the job's events, for any origin."""
    call.reply_headers |= _ANY_ORIGIN
    try:
        link, job = open_link(call.service, job_id, query.token)
        call.caller = call.caller.but(tenant=job.tenant)
        return _reply(call, job, query, link.expires_at)
    except Exception as error:
        if not is_outage(error):
            raise
        # At any other status a browser gives up for good.
        log_error("request", error)
        return Raw(come_back_in(_LATER_SECONDS), EVENT_STREAM)


@router.route("OPTIONS", "/v1/streams/{job_id}", access="public", responses={"200": {"description": "Allowed."}})
def allow_other_origins(call: ApiCall, job_id: str) -> Raw:
    """A browser asks this before it lets a script send Last-Event-ID."""
    allowed = {"access-control-allow-headers": f"{_LAST_ID}, cache-control", "access-control-max-age": str(limits.DAY)}
    call.reply_headers |= _ANY_ORIGIN | allowed
    return Raw(b"{}")


@router.get("/v1/stream_check", responses=_EVENTS["responses"])
def check_streaming(call: ApiCall) -> Raw:
    """Two events, a second apart. If they arrive together, something between you and the service buffers."""

    def events() -> Iterator[bytes]:
        yield server_sent_event("text", {"text": "A second from now, this ends."})
        call.service.clock.sleep(1)
        yield server_sent_event(DONE, {})

    if not call.take_seat():
        raise TooManyWaiting
    return Raw(content_type=EVENT_STREAM, rest=events())


def _reply(call: ApiCall, job: Job, query: EventsQuery, until: float) -> Raw:
    if (last := call.header(_LAST_ID)) == DONE:
        raise StreamEnded("This stream has ended. Close it at the event `done`.")
    if last and not re.fullmatch(r"[0-9]{1,17}", last):
        raise InvalidField("Last-Event-ID", "must be the id of one of this job's events")
    now = call.service.clock.now()
    if query.wait is not None:
        until = min(until, now + query.wait)
    # A reader who is not held still gets what there is.
    is_held = job.status.is_final or not (_waits_long(job, now) or not call.take_seat())
    events = _events(call, job, int(last or query.after), until if is_held else now)
    pause = _SOON_SECONDS if is_held else max(_LATER_SECONDS, min(30, (now - job.round_started_at) / 10))
    return Raw(come_back_in(pause), EVENT_STREAM, rest=events)


def _events(call: ApiCall, job: Job, after: int, until: float) -> Iterator[bytes]:
    """A reader who has gone may go unnoticed, so a silence ends the reply too. One who is there comes back."""
    service, looks, reader = call.service, Looks(call, until), TextEvents(call.service, after)
    with tolerated("read chunks", job=job.id):
        was_quiet = False
        for _ in looks:
            # While text keeps coming, the job is still running.
            job = (load_job(service.table, job.id) if was_quiet else None) or job
            events = reader.read(job)
            was_quiet = not events
            if events:
                looks.note_news()
                yield events
            is_idle = looks.silence >= limits.WAIT_SECONDS or _waits_long(job, service.clock.now())
            if reader.is_done or is_idle or (events and not call.can_stream):
                return


def _waits_long(job: Job, now: float) -> bool:
    """No function should run while a job waits for money, a provider batch or the end of an outage."""
    return bool(job.waiting_for) and (job.move_at or math.inf) > now + limits.WAIT_SECONDS
