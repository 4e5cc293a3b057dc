"""A job's answer in its own protocol's events, sent as they come. However it ends, the last event says so."""

import json
from collections.abc import Callable, Iterator
from functools import partial

from llmjobs import limits, telemetry
from llmjobs.api.following import Looks
from llmjobs.api.router import ApiCall, Raw, detail_of
from llmjobs.aws.table import is_outage
from llmjobs.errors import NotFound, RequestError
from llmjobs.jobs.state.chunks import EventReader
from llmjobs.jobs.state.model import Job
from llmjobs.jsontext import Json
from llmjobs.ordinary.answers import CallFailed, body_of, check_size, failure_of, has_answer, too_large
from llmjobs.ordinary.calls import Lookout
from llmjobs.protocols import RESPONSES
from llmjobs.protocols.serving import EVENT_STREAM
from llmjobs.protocols.serving.relay import Relay
from llmjobs.responses.views import load_response
from llmjobs.service import Service

# Several of a worker's pulses, and time for it to check and store an answer.
_LOST_SECONDS = 60


def relayed(call: ApiCall, job: Job, *, with_usage: bool) -> Raw:
    """For a call whose first token has been stored."""
    service, endpoint = call.service, job.spec.endpoint
    relay = Relay(endpoint, with_usage=with_usage, response=_view(service, job) if endpoint == RESPONSES else None)
    events = _events(call, job, relay, EventReader(service.table, job), partial(_answer, service))
    return Raw(content_type=EVENT_STREAM, rest=events)


def followed(call: ApiCall, job: Job, starting_after: int) -> Raw:
    """For a background response. Any of its attempts may be followed by another, so its output comes at its end."""
    relay = Relay(RESPONSES, starting_after=starting_after)
    opening = relay.finish(_view(call.service, job) | {"status": "in_progress"}) or relay.keep_alive()
    return Raw(opening, EVENT_STREAM, rest=_events(call, job, relay, None, partial(_view, call.service)))


def _events(
    call: ApiCall, job: Job, relay: Relay, reader: EventReader | None, ending: Callable[[Job], Json]
) -> Iterator[bytes]:
    lookout, looks = call.service.shared(Lookout), Looks(call, call.answer_by)
    message = f"A stream lasts 15 minutes at most. The answer is still being written: get it from /v1/jobs/{job.id}."
    failure: RequestError = CallFailed(504, message, code="still_running")
    for _ in looks:
        try:
            if events := reader and reader.read():
                looks.note_news()
                yield relay.forward(events)
            elif (seen := lookout.look(job)).status.is_final or seen.round.number > job.round.number:
                _check_ending(job, seen)
                yield relay.finish(ending(seen))
                return
            if reader:
                _check_reader(job, reader, call.service.clock.now())
        except RequestError as error:
            failure = error
            break
        except Exception as error:
            telemetry.log_error("relay stream", error, job=job.id)
            if not is_outage(error):
                failure = CallFailed(500, f"The service failed. See /v1/jobs/{job.id}.", code="internal_error")
                break
            if reader:
                reader.heard_at = call.service.clock.now()  # The worker cannot write in an outage either.
        if looks.needs_keep_alive():
            yield relay.keep_alive()
    yield relay.fail(failure.status, detail_of(failure), telemetry.request_id.get() or "")


def _check_reader(job: Job, reader: EventReader, now: float) -> None:
    """Keep-alives hold off the caller's own time-out, so it must not be left to wait for a dead worker's lease."""
    if now > reader.heard_at + _LOST_SECONDS:
        message = f"The worker has been silent for {_LOST_SECONDS} s. See /v1/jobs/{job.id} for how the job ends."
        raise CallFailed(502, message, code="worker_silent")
    # The relay keeps what it has sent, and events take more room than their answer.
    if reader.chars_read > 2 * limits.RELAYED_ANSWER_BYTES:
        raise too_large(job)


def _check_ending(job: Job, seen: Job) -> None:
    if seen.deleted_at:
        raise NotFound(f"Job {job.id} has been deleted.")
    if seen.round.number > job.round.number:
        raise CallFailed(409, f"Job {job.id} ended without an answer, and someone has retried it.", code="retried")
    check_size(seen)


def _answer(service: Service, job: Job) -> Json:
    if not has_answer(job):
        raise failure_of(job)
    answer: Json = json.loads(body_of(service, job))
    return answer


def _view(service: Service, job: Job) -> Json:
    return load_response(service, job).model_dump(mode="json")
