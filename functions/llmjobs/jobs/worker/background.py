"""A call that the provider runs in the background. Its own row follows it, so it outlives any worker."""

from functools import partial
from typing import ClassVar

from llmjobs import limits
from llmjobs.aws.records import Key, Listing
from llmjobs.aws.table import Table
from llmjobs.jobs.state import transitions
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.state.store import BACKGROUND_CALL, JobStore, apply, load_job
from llmjobs.jobs.state.ways import AFTER_A_WINDOW, PULLED_BACK
from llmjobs.jobs.worker.start import Accepted
from llmjobs.mover import Scheduled, send_moves
from llmjobs.pacing.counters import Counters, Seat
from llmjobs.protocols.tiers import WINDOWS
from llmjobs.providers.account import ProviderAccount, SentTo
from llmjobs.providers.doubts import Doubt
from llmjobs.service import Service

FIRST_POLL = 5
OPEN = "open"


class BackgroundCall(Scheduled):
    kind: ClassVar[str] = BACKGROUND_CALL
    format: ClassVar[int] = 3
    # The provider may keep the answer for only ten minutes.
    leads_others: ClassVar[bool] = True

    id: str
    job_id: str
    attempt: int
    provider: str
    sent_to: SentTo | None = None
    response_id: str
    started_at: float
    # When it is cancelled: at its time-out, or in time for a live call to meet the job's deadline.
    deadline: float
    is_pulled_back: bool = False
    # Its places under `max_in_flight`.
    seats: list[Seat] = []
    # The provider has said that it does not have it.
    doubt: Doubt | None = None
    # The codes of the failed polls that the job's notes tell of.
    noted: list[str] = []
    ended_at: float | None = None

    @property
    def key(self) -> Key:
        return Key(self.id, self.kind)

    @property
    def is_open(self) -> bool:
        return self.ended_at is None

    @property
    def gone_at(self) -> float | None:
        return self.ended_at and self.ended_at + limits.HOUR

    def gives_up_at(self, failing_since: float) -> float:
        """It is paid for, so it is tried for as long as it may run."""
        return self.deadline if self.is_pulled_back else max(self.deadline, super().gives_up_at(failing_since))

    @property
    def listing(self) -> Listing | None:
        return Listing(self.id, self.tenant, OPEN, by_owner=False) if self.is_open else None


def call_id(job: Job, attempt: int) -> str:
    return f"call_{job.id.removeprefix('job_')}_{attempt}"


def longest_background_call(job: Job, way: str) -> float:
    return WINDOWS.get(way, 0) + (job.spec.background_seconds or job.spec.timeout_seconds)


def follow(service: Service, job: Job, account: ProviderAccount, accepted: Accepted, seats: list[Seat]) -> None:
    """Store the provider's id for the job's latest attempt. From the first write on, the call is never bought again."""
    attempt, now = job.attempts[-1], service.clock.now()
    times_out_at = attempt.started_at + longest_background_call(job, attempt.way)
    pull_back_at = job.expires_at - AFTER_A_WINDOW / 2 if attempt.way in WINDOWS else times_out_at
    call = BackgroundCall(
        id=call_id(job, attempt.number),
        tenant=job.tenant,
        job_id=job.id,
        attempt=attempt.number,
        provider=attempt.provider,
        sent_to=account.sent_to(attempt.model),
        response_id=accepted.response_id,
        started_at=attempt.started_at,
        deadline=min(times_out_at, pull_back_at),
        is_pulled_back=pull_back_at < times_out_at,
        seats=seats,
        next_at=now + FIRST_POLL,
    )
    send_moves(service, [service.table.get(BackgroundCall, call.key) or service.table.put(call)])
    hand_over(service, job, call, accepted.request_id)


def find_call(table: Table, job: Job, attempt: int) -> BackgroundCall | None:
    return table.get(BackgroundCall, Key(call_id(job, attempt), BackgroundCall.kind))


def hand_over(service: Service, job: Job, call: BackgroundCall, request_id: str | None = None) -> Job:
    pull_back_at = call.deadline if call.is_pulled_back else None
    to_call = partial(
        transitions.hand_over, number=call.attempt, to=call.id, pull_back_at=pull_back_at, request_id=request_id
    )
    return apply(service, job, to_call)


def give_up_call(service: Service, call: BackgroundCall, cause: str) -> None:
    """Its job fails, since another call would be paid for and lost in the same way. One in a window runs live."""
    now = service.clock.now()

    def fail(job: Job) -> Job:
        waits_for_it = job.waiting_for == BACKGROUND_CALL and job.attempts_made == call.attempt
        return transitions.give_up(job, cause, now) if waits_for_it and not call.is_pulled_back else job

    if job := load_job(service.table, call.job_id):
        left = PULLED_BACK.but(message=f"It left its background call. {cause}")
        service.shared(JobStore).record_outcome(apply(service, job, fail), call.attempt, left)
    for seat in call.seats:
        Counters(service.table).give_back(seat)
    service.table.commit(call.but(ended_at=now, sent_to=None))
