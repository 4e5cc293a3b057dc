"""An ordinary call over HTTP: held requests, joined by redirects.

The HTTP API cuts a request at 30 s. The streaming address cuts one only after minutes of silence.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from pydantic import Field

from llmjobs import limits
from llmjobs.api.relaying import relayed
from llmjobs.api.retries import Tried, Try, try_of
from llmjobs.api.router import ApiCall, Raw
from llmjobs.aws import layout
from llmjobs.errors import RequestError, TooManyWaiting
from llmjobs.held import RequestSeat
from llmjobs.jobs import actions
from llmjobs.jobs.schemas import JobRequest, Status
from llmjobs.jobs.state import bodies
from llmjobs.jobs.state.model import Job
from llmjobs.ordinary.answers import CallFailed, answer_of, check_size, failure_of, has_answer, is_sent_as_stored
from llmjobs.ordinary.calls import Lookout, note_presence
from llmjobs.ordinary.rates import TooFast, check_rate
from llmjobs.protocols.serving import wants_usage_event
from llmjobs.shapes import Query
from llmjobs.telemetry import tolerated


class HopQuery(Query):
    hop: Annotated[int, Field(ge=0, lt=1000, description="Counts the redirects of one wait.")] = 0
    seat: Annotated[str | None, Field(pattern=RequestSeat.PATTERN, description="Keeps the call's place.")] = None
    usage: Annotated[bool, Field(description="End a chat stream with its usage.")] = False


@contextmanager
def fields_at_top_level() -> Iterator[None]:
    """For callers whose whole body is the payload."""
    try:
        yield
    except RequestError as error:
        error.message = error.message.removeprefix("payload.")
        error.param = error.param and error.param.removeprefix("payload.")
        raise


def begin(call: ApiCall, request: JobRequest) -> Raw:
    this_try = try_of(call, dict(request))
    if job := this_try and this_try.earlier_job():
        _take_up(call, job)
        job = _come_back(call, job, None)
    else:
        job = _submit(call, request, this_try)
        _take_up(call, job)
    return _wait(call, job, HopQuery(usage=wants_usage_event(request.payload or {})))


def go_on(call: ApiCall, job: Job, query: HopQuery) -> Raw:
    _take_up(call, job)
    return _wait(call, _come_back(call, job, query.seat), query)


def large_answer(call: ApiCall, job: Job, query: HopQuery) -> Raw:
    _take_up(call, job)
    if not job.status.is_final:
        return _redirect(call, job, call.link_to(f"/v1/calls/{job.id}", usage=query.usage))
    return _ended(call, job, query, largest=limits.ANSWER_BYTES)


def take_seat_again(call: ApiCall, job: Job, seat: str | None) -> None:
    """An ended job's seat is taken over too, so that it is given back now rather than left to lapse."""
    if (seat or not job.status.is_final) and not call.take_seat(seat) and not job.status.is_final:
        raise TooManyWaiting(job.id)


def _submit(call: ApiCall, request: JobRequest, this_try: Try | None) -> Job:
    def let_in(job: Job) -> list[Tried]:
        check_rate(call.service, job)
        return [this_try.row(job)] if this_try else []

    try:
        if not call.take_seat():
            raise TooManyWaiting
        with fields_at_top_level():
            job = actions.submit(
                call.service,
                call.caller.tenant,
                request,
                call.header("idempotency-key"),
                ordinary=True,
                relayed=call.can_stream,
                by_admin=call.caller.is_admin,
                also=let_in,
            )
    except RequestError as error:
        if isinstance(error, TooFast):
            call.reply_headers["retry-after"] = str(error.retry_after)
        if this_try and error.status == 429:
            call.service.table.put(this_try.row(None))
        raise
    # An idempotency key may have led to a job from a while ago.
    return job if job.expires_at > call.service.clock.now() + layout.API_TIMEOUT else note_presence(call.service, job)


def _take_up(call: ApiCall, job: Job) -> None:
    call.endpoint = job.spec.endpoint
    call.reply_headers["x-llmjobs-job-id"] = job.id


def _come_back(call: ApiCall, job: Job, seat: str | None) -> Job:
    take_seat_again(call, job, seat)
    with tolerated("note caller", job=job.id):
        return note_presence(call.service, job)
    return job


def _hold(call: ApiCall, job: Job) -> Job:
    """Until the job ends or has its first token, or the request has been silent for long enough."""
    lookout = call.service.shared(Lookout)
    if not call.can_stream:
        return lookout.await_end(job, call.longest_wait)

    def is_enough(job: Job) -> bool:
        return job.round.has_streamed or call.has_gone()

    for number in range(limits.SILENT_SECONDS // limits.WAIT_SECONDS):
        if number:
            call.keep_seat()
            with tolerated("note caller", job=job.id):
                job = note_presence(call.service, job)
        job = lookout.await_end(job, call.longest_wait, is_enough)
        if job.status.is_final or is_enough(job):
            break
    return job


def _wait(call: ApiCall, job: Job, query: HopQuery) -> Raw:
    job = _hold(call, job)
    if call.has_gone():
        return Raw()
    if job.status.is_final:
        return _ended(call, job, query, largest=limits.INLINE_ANSWER_BYTES)
    if call.can_stream and job.round.has_streamed:
        return relayed(call, job, with_usage=query.usage)
    redirects = limits.STREAMING_REDIRECTS if call.can_stream else limits.CALL_REDIRECTS
    if query.hop < redirects or not job.spec.ordinary:
        seat = call.pass_seat_on()
        return _redirect(
            call, job, call.link_to(f"/v1/calls/{job.id}", hop=query.hop + 1, seat=seat, usage=query.usage)
        )
    seconds = (redirects + 1) * (limits.SILENT_SECONDS if call.can_stream else limits.WAIT_SECONDS)
    longest = f"An ordinary call waits {seconds} s at most"
    if job.status is Status.IN_PROGRESS:
        message = f"{longest}. Its answer is still being written: get it from /v1/jobs/{job.id}."
        raise CallFailed(504, message, code="still_running")
    actions.cancel(call.service, job)
    call.reply_headers["x-should-retry"] = "false"
    message = f"{longest}, so {job.id} was cancelled. It was waiting for: {job.waiting_for or 'a worker'}."
    raise CallFailed(504, message, code="expired")


def _ended(call: ApiCall, job: Job, query: HopQuery, *, largest: int) -> Raw:
    """An answer above `largest` is left to the api function, which has the memory to rework it."""
    bucket, stored = call.service.bucket, job.answer_ref
    if stored is None or not has_answer(job):
        # The job has had its own retries.
        call.reply_headers["x-should-retry"] = "false"
        raise failure_of(job)
    if is_sent_as_stored(job):
        if stored.size > limits.REQUEST_BYTES:
            return _redirect(call, job, bucket.link(bodies.object_key(job.id, bodies.answer_name(stored.attempt))))
    elif call.can_stream:
        check_size(job)
    elif stored.size > largest:
        return _redirect(call, job, call.link_to(f"/v1/calls/{job.id}/answer", usage=query.usage))
    content, content_type = answer_of(call.service, job, with_usage=query.usage)
    if len(content) <= limits.REQUEST_BYTES:
        return Raw(content, content_type)
    key = bodies.object_key(job.id, f"reply-{stored.attempt}-{query.usage}")
    bucket.put(key, content, content_type)
    return _redirect(call, job, bucket.link(key))


def _redirect(call: ApiCall, job: Job, location: str) -> Raw:
    """Its body is an error, for the client that does not follow it."""
    call.reply_headers["location"] = location
    message = (
        f"The call goes on at this reply's Location, but the client did not follow the redirect. Turn redirects on, "
        f"or get the answer from /v1/jobs/{job.id}."
    )
    return call.error(CallFailed(303, message, code="redirect_not_followed"))
