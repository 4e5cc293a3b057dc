"""One attempt, from a claimed job to its recorded outcome."""

import json
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from botocore.exceptions import BotoCoreError, ClientError

from llmjobs import limits
from llmjobs.aws.table import Contended
from llmjobs.documents.attaching import Attachments
from llmjobs.documents.reader import NotReadYet
from llmjobs.jobs import bodies, transitions
from llmjobs.jobs.chunks import ChunkWriter
from llmjobs.jobs.model import Job
from llmjobs.jobs.preparation import read_again
from llmjobs.jobs.recovery import record_outcome
from llmjobs.jobs.store import apply
from llmjobs.jobs.watch import Watch
from llmjobs.outcome import RATE_LIMITED, UNAVAILABLE, CannotCall, Outcome, Verdict
from llmjobs.pacing import feedback, rates
from llmjobs.pacing.admission import Admission, CallRequest, Permit, Wait, patience
from llmjobs.protocols.payloads import WantedJson, request_body, wanted_json
from llmjobs.providers.judge import judge
from llmjobs.providers.keys import provider_key
from llmjobs.providers.prices import priced
from llmjobs.providers.transport import Reply, Transport
from llmjobs.service import Service
from llmjobs.telemetry import log_error, tolerated

Result = TypeVar("Result")
_STORAGE_TRIES = 8
# The part of the lease that is kept for storing what came of the call.
_STORING_SECONDS = 15
_FLUSH_SECONDS = 0.3
_FLUSHES_PER_SECOND = 40
# Parsed, an answer takes several times its size.
_judging_a_large_answer = threading.Lock()


@dataclass(frozen=True)
class _Request:
    key: str | None
    body: bytes
    wanted: WantedJson | None


class Attempting:
    def __init__(self, service: Service, job: Job, demand: CallRequest, permit: Permit) -> None:
        self._service = service
        self._clock = service.clock
        self._job = job
        self._number = job.attempts_made
        self._demand = demand
        self._permit = permit
        self._provider = service.config.providers[permit.target.provider]

    def run(self, stored: bodies.Body | None) -> None:
        """`stored` is the job's request, if that has been read already."""
        service, admission = self._service, self._service.shared(Admission)
        try:
            request = self._prepare(stored)
            self._clock.sleep_until(self._permit.start_at)
            service.shared(Transport).wait_for_turn()
            wait = admission.overtaken(self._demand, self._permit)
        except CannotCall as refusal:
            self._record(refusal.outcome)
            return
        except NotReadYet:
            apply(service, self._job, partial(read_again, owner=self._demand.owner, now=self._clock.now()))
            return
        except Exception as error:
            log_error("prepare call", error, job=self._job.id)
            wait = Wait("storage", self._clock.now() + patience(self._demand.waited, 60))
        if not wait and self._job.lease_until - _STORING_SECONDS - self._clock.now() < self._job.timeout_seconds / 2:
            # Storage was so slow that the lease no longer covers the call, which would be paid for and then cut off.
            wait = Wait("storage", self._clock.now() + patience(self._demand.waited, 60))
        if wait:
            withdraw = partial(transitions.withdraw, owner=self._demand.owner, wait=wait)
            self._insist(lambda: apply(service, self._job, withdraw))
            return
        if (reply := self._call(request)) is None:
            return
        admission.release(self._permit, call_seconds=self._clock.now() - self._permit.start_at)
        with _judging_a_large_answer if len(reply.content) > limits.MB else nullcontext():
            outcome, answer = judge(reply, self._job.endpoint, request.wanted, self._clock.now())
            reply.content.clear()
        with tolerated("price call", job=self._job.id):
            outcome = outcome.but(tally=priced(outcome.tally, self._provider, self._permit.target.model))
        if answer is not None:
            self._insist(partial(bodies.store_answer, service, self._job, self._number, outcome, answer))
        self._record(self._in_context(outcome, reply, request))

    def _prepare(self, stored: bodies.Body | None) -> _Request:
        job, target = self._job, self._permit.target
        content = bodies.content_of(self._service, stored) or bodies.read_request(self._service, job.id)
        if content is None:
            raise CannotCall(Verdict.REJECTED, "request_missing", "The job's request is no longer stored.")
        payload = json.loads(content)
        attachments = Attachments(self._service, job, payload, self._provider.documents)
        body = attachments.filled_in(
            request_body(job.endpoint, payload, self._provider, target.model, stream=job.stream)
        )
        return _Request(provider_key(self._service, target.provider), body, wanted_json(job.endpoint, payload))

    def _call(self, request: _Request) -> Reply | None:
        """None if the job was cancelled, deleted or taken over meanwhile."""
        job, watch = self._job, self._service.shared(Watch)
        deadline = min(self._clock.now() + job.timeout_seconds, job.lease_until - _STORING_SECONDS)
        transport, chunks = self._service.shared(Transport), ChunkWriter(self._service, job)
        with watch.over(job):
            reply, call = transport.start(self._permit.target.provider, request.key, job.endpoint, request.body)
            try:
                while self._still_running(call, deadline, watch):
                    if self._clock.now() >= deadline:
                        reply.broke = "timeout"
                        break
                    if watch.is_unwanted(job):
                        return None
                    if reply.stream:
                        self._publish(chunks, reply.stream.pieces)
            finally:
                call.cancel()
        if not call.cancelled() and (error := call.exception()):
            log_error("call provider", error, job=job.id)
            reply.broke = "cut"
        return reply

    def _still_running(self, call: Future[None], deadline: float, watch: Watch) -> bool:
        # Many streams at once each write less often, so that together they leave the worker's CPU to the calls.
        tick = max(_FLUSH_SECONDS, watch.streams / _FLUSHES_PER_SECOND) if self._job.stream else 1
        self._clock.wait([call], min(tick, deadline - self._clock.now()))
        return not call.done()

    def _publish(self, chunks: ChunkWriter, pieces: list[str]) -> None:
        with tolerated("write chunk", job=self._job.id):
            if chunks.flush(pieces) and self._job.streaming_webhook and not self._job.announced_streaming:
                owner = self._demand.owner
                self._job = apply(self._service, self._job, partial(transitions.announce_streaming, owner=owner))

    def _in_context(self, outcome: Outcome, reply: Reply, request: _Request) -> Outcome:
        """The verdict once the key, the limits and the other workers' experience are taken into account."""
        if request.key and outcome.message:
            outcome = outcome.but(message=outcome.message.replace(request.key, "[key]"))
        token_limit = rates.token_limit_in(reply.headers)
        if outcome.code == RATE_LIMITED and token_limit and self._job.least_tokens > token_limit:
            return too_many_tokens(self._job, token_limit).but(status_code=outcome.status_code)
        with tolerated("report to gate", job=self._job.id):
            circuit_is_open = feedback.report(self._service, self._demand, self._permit, outcome, reply.headers)
            if circuit_is_open and outcome.verdict is Verdict.TRANSIENT and (reply.status or 0) >= 500:
                return outcome.but(verdict=Verdict.BUSY, code=UNAVAILABLE)
        if outcome.code in ("provider_refused_key", "insufficient_quota") and request.key:
            with tolerated("read rotated key", job=self._job.id):
                if provider_key(self._service, self._permit.target.provider, since=self._clock.now()) != request.key:
                    return outcome.but(verdict=Verdict.BUSY, code="key_rotated")
        return outcome

    def _record(self, outcome: Outcome) -> None:
        job = self._insist(lambda: record_outcome(self._service, self._job, self._number, outcome))
        if job.deleted_at:
            bodies.erase_all_but_the_row(self._service, job.id)

    def _insist(self, write: Callable[[], Result]) -> Result:
        """What the provider said exists only in this process, so keep trying for as long as the job is ours."""
        tries = 0
        while True:
            try:
                return write()
            except (BotoCoreError, ClientError, Contended) as error:
                if (tries := tries + 1) >= _STORAGE_TRIES and self._clock.now() >= self._job.lease_until:
                    raise
                log_error("record attempt", error, job=self._job.id)
                self._clock.sleep(min(2, tries / 4))


def too_many_tokens(job: Job, limit: int) -> Outcome:
    message = f"This job needs about {job.tokens:,} tokens, and could never fit the limit of {limit:,} a minute."
    return Outcome(verdict=Verdict.UNUSABLE, code="exceeds_token_limit", message=message)
