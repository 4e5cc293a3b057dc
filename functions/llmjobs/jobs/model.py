"""The job's row."""

from typing import Any, ClassVar

from llmjobs import limits
from llmjobs.aws import layout
from llmjobs.aws.queues import MESSAGE_GRACE, Message, Outgoing
from llmjobs.aws.records import Key, Listing, Record, Stored
from llmjobs.config import Config, Target
from llmjobs.jobs.schemas import Endpoint, Status
from llmjobs.outcome import AnswerRef, Outcome, Verdict
from llmjobs.pacing.admission import Booking
from llmjobs.tally import Tally
from llmjobs.tenants.usage import Charge

LEASE_MARGIN = 30
# Queued and running jobs share one place in the indexes, which saves four index writes a job.
UNFINISHED = "unfinished"
STATES = (UNFINISHED, Status.COMPLETED, Status.FAILED, Status.CANCELLED)


class Attempt(Stored):
    number: int
    provider: str
    model: str
    started_at: float
    ended_at: float | None = None
    outcome: Outcome = Outcome(verdict=Verdict.RUNNING)
    calls: int = 1

    @property
    def target(self) -> Target:
        return Target(provider=self.provider, model=self.model)


class Standing(Stored):
    """How this run has fared on one target."""

    spent: int = 0
    refused: int = 0
    busy_until: float = 0
    given_up: bool = False


class Ending(Stored):
    """How a run ended, for the overview. A retry may clear the job's own fields before the sweeper comes."""

    at: int
    status: Status
    code: str | None = None
    waited: float = 0


class Job(Record):
    kind: ClassVar[str] = "job"

    id: str
    tenant: str
    created_at: float

    # What was asked for.
    endpoint: Endpoint = "/v1/chat/completions"
    models: list[str]
    # The models that were routes at submit. A worker from an older deployment may not know them yet.
    routes: list[str] = []
    stream: bool = False
    streaming_webhook: bool = False
    wants_json: bool = False
    webhook_url: str | None = None
    metadata: dict[str, Any] = {}
    batch_id: str | None = None
    # Made through /v1/responses, so it has response events too.
    is_response: bool = False
    previous_response_id: str | None = None
    custom_id: str | None = None
    timeout_seconds: int = 300
    max_attempts: int = 6
    expires_in_seconds: int = limits.DAY
    retention_seconds: int = 30 * limits.DAY
    request_bytes: int
    expected_answer_bytes: int = 0
    tokens: int
    least_tokens: int
    has_documents: bool = False
    # What its documents add to the request. None until a worker has read them and added their tokens.
    document_bytes: int | None = None

    # The present run. `retry` starts another.
    status: Status = Status.QUEUED
    run: int = 1
    retried_at: float | None = None
    started_at: float | None = None
    ended_at: float | None = None
    standings: dict[str, Standing] = {}
    deaths: int = 0
    invalid_answers: int = 0

    # While queued.
    seq: int = 0
    not_before: float | None = None
    waiting_for: str | None = None
    refusals: int = 0
    booking: Booking | None = None
    recheck_at: float = 0

    # While a worker holds it.
    owner: str | None = None
    lease_until: float = 0

    # What came of it.
    attempts: list[Attempt] = []
    attempts_made: int = 0
    answer: int | None = None
    error: Outcome | None = None
    notes: list[str] = []
    announced_streaming: bool = False
    usage: Tally = Tally()
    uncounted: list[Charge] = []
    uncounted_endings: list[Ending] = []
    has_objects: bool = False
    deleted_at: float | None = None
    # When what was stored beside a deleted job must be erased once more.
    erase_at: float | None = None

    @property
    def key(self) -> Key:
        return job_key(self.id)

    @property
    def run_started_at(self) -> float:
        return self.retried_at or self.created_at

    @property
    def expires_at(self) -> float:
        return self.run_started_at + self.expires_in_seconds

    @property
    def ready_at(self) -> float:
        return self.not_before or self.run_started_at

    @property
    def keep_until(self) -> float:
        """For an unfinished job, the latest that this can turn out to be, but for a late sweeper."""
        if self.ended_at:
            return self.ended_at + self.retention_seconds
        return self.expires_at + limits.HOUR + self.retention_seconds

    @property
    def gone_at(self) -> float:
        return self.deleted_at + limits.DAY if self.deleted_at else self.keep_until

    def is_visible(self, now: float) -> bool:
        return not self.deleted_at and not (self.status.is_final and self.keep_until <= now)

    @property
    def runs_alone(self) -> bool:
        return self.deaths >= 2

    @property
    def lane(self) -> str:
        return f"{self.tenant}/batches" if self.batch_id else self.tenant

    @property
    def queue(self) -> layout.QueueSpec:
        return layout.SOLO_JOBS if self.runs_alone else layout.JOBS

    def outgoing(self, now: float) -> Outgoing:
        return Outgoing(Message(kind=self.kind, key=self.key, seq=self.seq), self.lane, self.ready_at - now)

    @property
    def overdue_at(self) -> float | None:
        """When the sweeper must step in, if nothing else has."""
        if self.status is Status.QUEUED:
            return min(self.expires_at, max(self.ready_at + MESSAGE_GRACE, self.recheck_at))
        if self.status is Status.IN_PROGRESS:
            return self.lease_until
        if self.deleted_at:
            return self.erase_at
        return self.keep_until if self.has_objects else None

    @property
    def needs_counting(self) -> bool:
        return bool(self.uncounted or self.uncounted_endings)

    @property
    def next_duty(self) -> float | None:
        return self.created_at if self.needs_counting else self.overdue_at

    @property
    def listing(self) -> Listing | None:
        return None if self.deleted_at else Listing(self.id, self.tenant, state_of(self.status))

    @property
    def final_sequence(self) -> int:
        """The place of this run's final event among the job's events."""
        return 2 * self.run

    @property
    def answer_ref(self) -> AnswerRef | None:
        attempt = self.attempt(self.answer)
        if attempt is None:
            return None
        has_json = self.wants_json and self.status is Status.COMPLETED
        size = attempt.outcome.answer_bytes or 0
        return AnswerRef(job_id=self.id, attempt=attempt.number, size=size, endpoint=self.endpoint, has_json=has_json)

    def attempt(self, number: int | None) -> Attempt | None:
        return next((attempt for attempt in self.attempts if attempt.number == number), None)

    def targets(self, config: Config) -> list[Target]:
        return list(dict.fromkeys(target for model in self.models for target in config.targets(model)))

    def standing(self, target: Target) -> Standing:
        return self.standings.get(target.key) or Standing()


def job_key(job_id: str) -> Key:
    return Key(job_id, Job.kind)


def state_of(status: Status) -> str:
    return status if status.is_final else UNFINISHED
