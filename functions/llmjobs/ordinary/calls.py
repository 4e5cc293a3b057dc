"""The job behind an ordinary call, which may start only while its caller still waits."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from llmjobs import limits
from llmjobs.errors import NotFound
from llmjobs.jobs.schemas import JobRequest
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.state.store import apply
from llmjobs.protocols import Endpoint
from llmjobs.service import Service
from llmjobs.shapes import Input, ModelName, Reference, Url
from llmjobs.tags.shapes import Tags
from llmjobs.telemetry import tolerated

# One held request, and time for the next to come. The gateway never says that a client has hung up.
_PRESENT_SECONDS = limits.WAIT_SECONDS + 15
LOOK_SECONDS = 0.1
# A process of `llmjobs dev` holds many requests. Together they leave the emulator time for the workers.
_LOOKS_PER_SECOND = 100


class CallRequest(Input):
    """The provider's own request body. The fields named here, but for `model`, are ours, and are not sent on."""

    model_config = ConfigDict(extra="allow")

    model: ModelName
    reference: Reference | None = None
    tags: Tags = {}
    # An economy job may take hours.
    priority: Literal["urgent", "normal"] = "urgent"
    webhook_url: Url | None = None
    fallback_models: Annotated[list[ModelName], Field(max_length=limits.FALLBACK_MODELS)] = []
    # These two defaults are the SDKs' own.
    timeout_seconds: Annotated[int, Field(ge=1, le=limits.TIMEOUT_SECONDS)] = 600
    max_attempts: Annotated[int, Field(ge=1, le=limits.ATTEMPTS)] = 3

    def as_job(self, endpoint: Endpoint, metadata: dict[str, Any]) -> JobRequest:
        options = {name: getattr(self, name) for name in CallRequest.model_fields if name != "model"}
        payload = {"model": self.model} | (self.model_extra or {})
        request = JobRequest(
            endpoint=endpoint, payload=payload, metadata=metadata, expires_in_seconds=_PRESENT_SECONDS, **options
        )
        return request.defaulted({"max_attempts"} - self.model_fields_set)


def note_presence(service: Service, job: Job) -> Job:
    """Put off the job's expiry, since its caller has come back to wait."""

    def put_off(job: Job) -> Job:
        seconds = math.ceil(service.clock.now() - job.round_started_at) + _PRESENT_SECONDS
        seconds = min(seconds, limits.LATEST_CALL_START_SECONDS)
        if job.status.is_final or not job.spec.ordinary or seconds <= job.spec.expires_in_seconds:
            return job
        return job.but(spec=job.spec.but(expires_in_seconds=seconds))

    return apply(service, job, put_off)


class Lookout:
    """Looks often, as a person may be waiting, and so with the reads that cost half."""

    def __init__(self, service: Service) -> None:
        self._table, self._clock = service.table, service.clock
        self._waiting: list[None] = []

    def await_end(self, job: Job, seconds: float, is_enough: Callable[[Job], bool] = lambda job: False) -> Job:
        until = round(self._clock.now() + seconds, 3)
        with self.counted():
            while not (job.status.is_final or is_enough(job)) and self._clock.now() < until:
                self.rest(LOOK_SECONDS, until)
                with tolerated("wait for job", job=job.id):
                    job = self.look(job)
        if job.deleted_at:
            raise NotFound(f"Job {job.id} has been deleted.")
        return job

    def look(self, job: Job) -> Job:
        seen = self._table.get(Job, job.key, consistent=False)
        return seen if seen and seen.round.number >= job.round.number else job

    def rest(self, seconds: float, until: float) -> None:
        pause = max(seconds, LOOK_SECONDS, len(self._waiting) / _LOOKS_PER_SECOND)
        self._clock.sleep_until(min(until, self._clock.now() + pause))

    @contextmanager
    def counted(self) -> Iterator[None]:
        self._waiting.append(None)
        try:
            yield
        finally:
            self._waiting.pop()
