"""The second part of an attempt: make the call, and stay with it until it ends or is no longer wanted."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Self

from llmjobs.aws.table import Table
from llmjobs.clock import Clock
from llmjobs.config import Provider
from llmjobs.costs.bounds import likely_cost
from llmjobs.jobs.state.attempt_log import raise_estimate
from llmjobs.jobs.state.chunks import FLUSH_SECONDS
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.state.store import JobStore
from llmjobs.jobs.state.ways import via_of
from llmjobs.jobs.worker.prepare import Request
from llmjobs.jobs.worker.publishing import Publisher, Stream
from llmjobs.protocols.request_ids import request_id_in
from llmjobs.providers.background import pending
from llmjobs.providers.replies import Reply
from llmjobs.service import Service
from llmjobs.telemetry import log_error, tolerated
from llmjobs.tokens import BYTES_PER_TOKEN

# The part of the lease that is kept for storing what came of the call.
STORING_SECONDS = 15
_WATCH_SECONDS = 3


class Watch:
    """Notices that a running call is no longer wanted. One read covers all of a worker's calls."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._watched: dict[str | None, Job] = {}
        self._unwanted: set[str | None] = set()
        self._looking = threading.Lock()
        self._next_look = 0.0

    @contextmanager
    def over(self, job: Job) -> Iterator[None]:
        if not self._watched:
            self._next_look = self._service.clock.now() + _WATCH_SECONDS
        self._watched[job.owner] = job
        try:
            yield
        finally:
            del self._watched[job.owner]
            self._unwanted.discard(job.owner)

    def is_unwanted(self, job: Job) -> bool:
        if self._service.clock.now() >= self._next_look and self._looking.acquire(blocking=False):
            try:
                self._next_look = self._service.clock.now() + _WATCH_SECONDS
                self._look()
            finally:
                self._looking.release()
        return job.owner in self._unwanted

    def _look(self) -> None:
        with tolerated("watch for cancels"):
            # A read at half the price may show a row from before its claim, so it alone cuts off no call.
            doubtful = self._no_longer_held(list(self._watched.values()), consistent=False)
            for job in self._no_longer_held(doubtful, consistent=True):
                if job.owner in self._watched:
                    self._unwanted.add(job.owner)

    def _no_longer_held(self, jobs: list[Job], *, consistent: bool) -> list[Job]:
        table = self._service.table
        items = table.get_items((job.key for job in jobs), consistent=consistent)

        def is_held(job: Job) -> bool:
            # Most rows are as their claim left them, and need not be parsed.
            if (item := items.get(job.key)) and item["revision"]["S"] == job.revision:
                return True
            return (row := table.load(Job, item)) is not None and row.owner == job.owner

        return [job for job in jobs if not is_held(job)]


@dataclass(frozen=True)
class Accepted:
    """The provider runs the call in the background, under this id."""

    response_id: str
    request_id: str | None


@dataclass(frozen=True)
class Starter:
    clock: Clock
    table: Table
    jobs: JobStore
    watch: Watch
    publisher: Publisher

    @classmethod
    def of(cls, service: Service) -> Self:
        jobs = service.shared(JobStore)
        return cls(service.clock, service.table, jobs, service.shared(Watch), Publisher(jobs))

    def start(self, job: Job, request: Request) -> Reply | Accepted | None:
        """None if the job was cancelled, deleted or taken over meanwhile."""
        # Cutting off a create would lose the id by which the call can be cancelled.
        in_background = via_of(request.way) == "background"
        deadline = min(self.clock.now() + job.spec.timeout_seconds, job.lease_until - STORING_SECONDS)
        is_read = job.spec.stream and (job.round.is_relayed or not job.spec.ordinary)
        with self.watch.over(job):
            reply, call = request.account.send(request.wire, request.key)
            stream = Stream(self.table, job, reply)
            # The first token is written at once, and the rest at each tick.
            awaited = [call, reply.began] if is_read else [call]
            try:
                while self._still_running(awaited, deadline, is_stream=is_read):
                    awaited = [call] if reply.began.done() else awaited
                    if self.clock.now() >= deadline:
                        reply.broke = "timeout"
                        break
                    if not in_background and self.watch.is_unwanted(job):
                        call.cancel()
                        self._charge_for_what_arrived(job, request.account.settings, reply)
                        return None
                    if is_read:
                        self.publisher.tick(stream)
            finally:
                self.publisher.forget(stream)
                call.cancel()
        if not call.cancelled() and (error := call.exception()):
            log_error("call provider", error, job=job.id)
            reply.broke = "cut"
        if in_background and (response_id := pending(reply)):
            return Accepted(response_id, request_id_in(reply.headers))
        return reply

    def _charge_for_what_arrived(self, job: Job, provider: Provider, reply: Reply) -> None:
        """Whoever cut the call off could only assume an answer of the usual length."""
        attempt, streamed = job.attempts[-1], reply.stream.size // BYTES_PER_TOKEN if reply.stream else 0
        nanos = likely_cost(job.size.prompt, provider, attempt.model, attempt.way, streamed)
        if nanos > attempt.if_lost:
            with tolerated("charge for stream", job=job.id):
                self.jobs.apply(job, partial(raise_estimate, number=attempt.number, nanos=nanos))

    def _still_running(self, awaited: list[Future[None]], deadline: float, *, is_stream: bool) -> bool:
        self.clock.wait(awaited, min(FLUSH_SECONDS if is_stream else 1, deadline - self.clock.now()))
        return not awaited[0].done()
