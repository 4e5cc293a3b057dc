"""The job: what was asked for, where it stands, and what has come of it."""

import math
from dataclasses import replace
from typing import Any, ClassVar

from llmjobs import limits
from llmjobs.aws import layout
from llmjobs.aws.queues import Outgoing
from llmjobs.aws.records import ERASING, Key, Listing, Stored
from llmjobs.clock import in_ms
from llmjobs.config import Target
from llmjobs.ids import run_id_in
from llmjobs.jobs.schemas import Status
from llmjobs.jobs.state import flat_row
from llmjobs.jobs.state.phases import Ended, Held, Parked, Phase, Ready, Remote
from llmjobs.jobs.state.places import Place
from llmjobs.jobs.state.rounds import Attempt, Round, Waited
from llmjobs.jobs.state.spec import Size, Spec
from llmjobs.mover import Movable
from llmjobs.outcome import AnswerRef, Outcome
from llmjobs.pacing.lines import lane_of
from llmjobs.protocols import can_stand_in
from llmjobs.providers.registry import Providers
from llmjobs.setbacks import PATIENCE
from llmjobs.tally import Tally
from llmjobs.tenants.usage import Charge

LEASE_MARGIN = 30
_REMOTE_SECONDS = 3 * limits.DAY
# Queued and running jobs share one place in the indexes, which saves four index writes a job.
UNFINISHED = "unfinished"
STATES = (UNFINISHED, Status.COMPLETED, Status.FAILED, Status.CANCELLED)


class RoundEnding(Stored):
    """How a round ended, for the overview. A retry may start another before the sweeper comes."""

    at: int
    status: Status
    code: str | None = None
    waited: float = 0


class Job(Movable):
    kind: ClassVar[str] = "job"
    format: ClassVar[int] = 3

    id: str
    created_at: float
    # The id of the batch, workflow or run that made it, which has the events in its place.
    parent: str | None = None
    # The span above it, if there is one. See `traces/context.py`.
    trace: str | None = None
    spec: Spec
    size: Size
    round: Round = Round()
    phase: Phase = Ready()
    # Under a `max_unfinished_jobs`, where this round is counted until it ends.
    place: Place | None = None

    # The latest attempts, over all rounds.
    attempts: list[Attempt] = []
    attempts_made: int = 0
    # Over all rounds. None in a row of format 1 or 2, so read them with `story.waits_of`.
    waits: list[Waited] | None = []
    notes: list[str] = []
    announced_streaming: bool = False
    # Under reuse, a hash of what it asks, once a worker has read that. Empty if no answer to it may be reused.
    question: str | None = None
    # The call that bought the answer that it reused. It is not among its attempts.
    reused: Attempt | None = None

    usage: Tally = Tally()
    # What the sweeper has yet to move into the totals.
    uncounted: list[Charge] = []
    uncounted_endings: list[RoundEnding] = []

    has_objects: bool = False
    deleted_at: float | None = None
    # When what was stored beside a deleted job must be erased once more.
    erase_at: float | None = None

    # Where it stands

    @property
    def status(self) -> Status:
        if isinstance(self.phase, Ended):
            return self.phase.status
        return Status.QUEUED if isinstance(self.phase, Ready | Parked) else Status.IN_PROGRESS

    def is_ready(self, seq: int) -> bool:
        """Whether the message numbered `seq` may start it."""
        return isinstance(self.phase, Ready) and self.seq == seq

    def is_held(self, now: float) -> bool:
        return isinstance(self.phase, Held) and self.phase.lease_until > now

    @property
    def owner(self) -> str | None:
        return self.phase.owner if isinstance(self.phase, Held) else None

    @property
    def lease_until(self) -> float:
        return self.phase.lease_until if isinstance(self.phase, Held | Ended) else 0

    @property
    def held_place(self) -> Place | None:
        return None if self.status.is_final else self.place

    @property
    def waiting_for(self) -> str | None:
        if isinstance(self.phase, Remote):
            return self.phase.remote_kind
        return self.phase.waiting_for if isinstance(self.phase, Ready | Parked) else None

    @property
    def pull_back_at(self) -> float | None:
        return self.phase.pull_back_at if isinstance(self.phase, Remote) else None

    @property
    def _remote_attempt(self) -> Attempt | None:
        """The latest one to which a provider may still give an answer, even if it has been closed as lost."""
        return next((each for each in reversed(self.attempts) if each.remote and each.is_uncertain), None)

    @property
    def remote_until(self) -> float | None:
        """The time by which whatever follows that attempt has long since closed it."""
        return attempt.started_at + _REMOTE_SECONDS if (attempt := self._remote_attempt) else None

    @property
    def open_remote_attempt(self) -> Attempt | None:
        return attempt if (attempt := self._remote_attempt) and attempt.ended_at is None else None

    def is_followed(self, now: float) -> bool:
        """Whether a provider batch or a background call can still be trusted to close its remote attempt."""
        return now < (self.remote_until or 0)

    @property
    def batch_id(self) -> str | None:
        return self.parent if self.parent and self.parent.startswith("batch_") else None

    @property
    def workflow_id(self) -> str | None:
        return self.parent if self.parent and self.parent.startswith("wf_") else None

    @property
    def run_id(self) -> str | None:
        return run_id_in(self.parent) if self.parent else None

    @property
    def cap_owner(self) -> str:
        """The id of the parent whose cap it would spend from. A run's workflows have none of their own."""
        return self.run_id or self.parent or ""

    @property
    def parent_keys(self) -> list[Key]:
        parents = {"batch": self.batch_id, "workflow": self.workflow_id, "run": self.run_id}
        return [Key(parent_id, kind) for kind, parent_id in parents.items() if parent_id]

    @property
    def has_documents(self) -> bool:
        return self.size.has_documents

    def targets(self, providers: Providers) -> list[Target]:
        named = list(
            dict.fromkeys(target for model in self.spec.models for target in providers.targets(self.tenant, model))
        )
        pinned = self.spec.pinned
        fitting = [each for each in named if can_stand_in(self.spec.endpoint, (pinned or named[0]).model, each.model)]
        if fitting or not pinned or not (account := providers.find(None, pinned.provider)):
            return fitting
        return [pinned] if account.settings.serves(self.tenant) else []

    def with_notes(self, notes: list[str]) -> "Job":
        new = [note for note in dict.fromkeys(notes) if note not in self.notes]
        return self.but(notes=[*self.notes, *new]) if new and not self.deleted_at else self

    # What came of it

    @property
    def ended_at(self) -> float | None:
        return self.phase.ended_at if isinstance(self.phase, Ended) else None

    @property
    def error(self) -> Outcome | None:
        return self.phase.error if isinstance(self.phase, Ended) else None

    @property
    def answer(self) -> int | None:
        return self.phase.answer if isinstance(self.phase, Ended) else None

    @property
    def answer_ref(self) -> AnswerRef | None:
        if (attempt := self.attempt(self.answer)) is None:
            return None
        return AnswerRef(
            job_id=self.id,
            attempt=attempt.number,
            size=attempt.outcome.answer_bytes or 0,
            endpoint=self.spec.endpoint,
            has_json=self.spec.wants_json and self.status is Status.COMPLETED,
        )

    def attempt(self, number: int | None) -> Attempt | None:
        return next((each for each in (*self.attempts, self.reused) if each and each.number == number), None)

    @property
    def final_sequence(self) -> int:
        """The place of this round's final event among the job's events."""
        return 2 * self.round.number

    @property
    def needs_counting(self) -> bool:
        return bool(self.uncounted or self.uncounted_endings)

    # Its times

    @property
    def created_ms(self) -> int:
        return in_ms(self.created_at)

    @property
    def ended_ms(self) -> int | None:
        return None if self.ended_at is None else in_ms(self.ended_at)

    @property
    def round_started_at(self) -> float:
        return self.round.retried_at or self.created_at

    @property
    def expires_at(self) -> float:
        return self.round_started_at + self.spec.expires_in_seconds

    @property
    def keep_until(self) -> float:
        """For an unfinished job, the latest that this can turn out to be, unless it ends late."""
        return (self.ended_at or self.expires_at + limits.HOUR) + self.spec.retention_seconds

    def bodies_kept_until(self, written_at: float) -> float:
        """After an outage, an answer may come long past the deadline."""
        return max(self.expires_at, written_at) + limits.HOUR + self.spec.retention_seconds

    @property
    def gone_at(self) -> float:
        # Its bodies were written before it ended, with the latest time possible. Erasure finds them only by this row.
        bodies_go_at = self.bodies_kept_until(self.ended_at or 0)
        return max(self.deleted_at + limits.DAY if self.deleted_at else bodies_go_at, self.remote_until or 0)

    def is_visible(self, now: float) -> bool:
        return not self.deleted_at and not (self.status.is_final and self.keep_until <= now)

    # For the mover and the sweeper

    @property
    def move_at(self) -> float | None:
        return (self.phase.not_before or self.round_started_at) if isinstance(self.phase, Ready) else None

    @property
    def runs_alone(self) -> bool:
        return self.round.deaths >= 2

    @property
    def lane(self) -> str:
        return lane_of(self.tenant, self.spec.priority, in_batch=bool(self.parent))

    @property
    def queue(self) -> layout.QueueSpec:
        if self.spec.timeout_seconds > limits.TIMEOUT_SECONDS:
            return layout.LONG_JOBS
        return layout.SOLO_JOBS if self.runs_alone else super().queue

    @property
    def overdue_at(self) -> float | None:
        if isinstance(self.phase, Held):
            return self.phase.lease_until
        if isinstance(self.phase, Remote):
            return self.remote_until
        if not isinstance(self.phase, Ended):
            return min(self.expires_at, super().overdue_at or self.expires_at)
        erase_at = self.erase_at if self.deleted_at else self.keep_until if self.has_objects else None
        # The row must not expire while it is all that knows of a reservation.
        close_at = self.remote_until if self.open_remote_attempt else None
        return min(filter(None, (erase_at, close_at)), default=None)

    @property
    def next_duty(self) -> float | None:
        return self.created_at if self.needs_counting else self.overdue_at

    def gives_up_at(self, failing_since: float) -> float:
        if isinstance(self.phase, Ready | Parked):
            # Before it would expire, as that would hide the cause.
            return min(failing_since + PATIENCE, self.expires_at - limits.MINUTE)
        return math.inf if self.status.is_final else max(failing_since, self.overdue_at or 0) + PATIENCE

    def outgoing(self, now: float) -> Outgoing:
        outgoing, booking = super().outgoing(now), self.phase.booking if isinstance(self.phase, Ready) else None
        return replace(outgoing, delay=min(outgoing.delay, (booking and booking.look_every) or math.inf))

    def may_have_died(self, receives: int) -> bool:
        """Its attempts count the deaths during a call, and under a backlog its message is often late or given back."""
        return receives > 3

    @property
    def parked_under(self) -> str | None:
        if isinstance(self.phase, Ready):
            return self.phase.watches
        return self.phase.cause if isinstance(self.phase, Parked) else None

    # As a row

    @property
    def key(self) -> Key:
        return job_key(self.id)

    @property
    def listing(self) -> Listing | None:
        if self.deleted_at:
            return Listing(self.id, self.tenant, ERASING, by_owner=False) if self.erase_at else None
        return Listing(self.id, self.tenant, state_of(self.status))

    def document(self) -> str:
        fields = self.model_dump(exclude_defaults=True)
        # A tombstone has its tags only while there may be usage to count under them.
        if self.deleted_at and not (self.erase_at or self.needs_counting or self.open_remote_attempt):
            fields["spec"].pop("tags", None)
        return flat_row.flatten(fields, self.status)

    @classmethod
    def fields_in(cls, document: dict[str, Any]) -> dict[str, Any]:
        return flat_row.group(document, _GROUPS)


_GROUPS = {"spec": tuple(Spec.model_fields), "size": tuple(Size.model_fields), "round": tuple(Round.model_fields)}


def job_key(job_id: str) -> Key:
    return Key(job_id, Job.kind)


def state_of(status: Status) -> str:
    return status if status.is_final else UNFINISHED
