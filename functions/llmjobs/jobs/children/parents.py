"""What batches, workflows and runs have in common: a row that makes jobs, a few at a time."""

import math
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

from llmjobs import limits
from llmjobs.aws.bucket import Multipart
from llmjobs.aws.layout import WORKER_TIMEOUT
from llmjobs.aws.queues import Outgoing
from llmjobs.aws.records import ERASING, Key, Listing
from llmjobs.config import Target
from llmjobs.errors import Conflict
from llmjobs.jobs.schemas import Status
from llmjobs.jobs.selection import line_prefix
from llmjobs.jobs.state.model import job_key
from llmjobs.jobs.state.spec import ReuseMode
from llmjobs.mover import Scheduled
from llmjobs.shapes import Priority
from llmjobs.tally import NANOS_PER_DOLLAR, Tally, to_nanos


class StepSummary(NamedTuple):
    name: str
    status: str
    started_at: float | None
    ended_at: float | None
    usage: Tally
    # The code of its error, if it failed.
    error: str | None


class Parent(Scheduled):
    leads_others: ClassVar[bool] = True
    format: ClassVar[int] = 3
    # Those of a child's number, with which its id ends.
    digits: ClassVar[int]

    id: str
    created_at: float
    priority: Priority = "normal"
    reuse: ReuseMode = "off"
    reference: str | None = None
    tags: dict[str, str] = {}
    # The span above it, if there is one. See `traces/context.py`.
    trace: str | None = None
    webhook_url: str | None = None
    # Its payloads may have only the fields that members may send.
    by_member: bool = False
    retention_seconds: int
    max_cost_usd: float | None = None
    # The nanodollars that it spent before a retry first gave it a cap.
    spent_uncapped: int = 0
    # By the name of each embeddings model, where it led at first. Vectors of two models could not be compared.
    pinned: dict[str, Target] = {}

    # `retry` starts another round.
    round: int = 1
    retried_at: float | None = None
    expires_at: float
    cancelling_at: float | None = None
    # A child has found the cap spent, so no more are started.
    reached_cap: bool = False
    ended_at: float | None = None

    # The numbers of the children that are not yet in its counts. See tracking.py.
    near: list[int] = []
    away: dict[int, str] = {}
    # How many of them may hold a worker's slot, and if none does, what they wait for.
    busy: int = 0
    waiting_for: str | None = None
    # When a child last started or ended.
    progress_at: float = 0
    # Whether it may have a place in the window. See shares.py.
    has_place: bool = False

    has_objects: bool = True
    deleted_at: float | None = None
    erasure_id: str | None = None

    @property
    def folder(self) -> str:
        raise NotImplementedError

    @property
    def state(self) -> str:
        """Its status, as clients see it."""
        raise NotImplementedError

    @property
    def usage(self) -> Tally:
        """Of the children that it has counted."""
        raise NotImplementedError

    @property
    def jobs_kept_until(self) -> float:
        raise NotImplementedError

    @property
    def kept_until(self) -> float | None:
        """Known once it has ended."""
        raise NotImplementedError

    def _as_ended(self) -> dict[str, Any]:
        """The fields that close its tombstone."""
        raise NotImplementedError

    @classmethod
    def fields_in(cls, document: dict[str, Any]) -> dict[str, Any]:
        """Formats 1 and 2 call a round a run."""
        return {"round" if name == "run" else name: value for name, value in document.items()}

    @property
    def key(self) -> Key:
        return Key(self.id, self.kind)

    @property
    def uploads(self) -> list[Multipart]:
        """Those that it has left open, which erasing its folder would miss."""
        return []

    @property
    def has_events(self) -> bool:
        return True

    @property
    def log_fields(self) -> dict[str, object]:
        return {"id": self.id}

    @property
    def error_code(self) -> str | None:
        """Why it failed, if it did."""
        raise NotImplementedError

    @property
    def step_summaries(self) -> list[StepSummary]:
        """For its trace. Only a workflow has steps between it and its children."""
        return []

    def step_name(self, number: int) -> str | None:
        return None

    def job_id(self, number: int) -> str:
        return f"{line_prefix(self.id)}{number:0{self.digits}d}"

    def job_key(self, number: int) -> Key:
        return job_key(self.job_id(number))

    def is_stopping(self, now: float) -> bool:
        """Whether it may start no more children."""
        return bool(self.cancelling_at) or self.reached_cap or now >= self.expires_at

    def runs_again(self, status: Status, code: str | None) -> bool:
        """Whether a retry takes up a child that has ended so."""
        return status is not Status.COMPLETED

    def check_cap(self, max_cost_usd: float | None) -> None:
        """For a retry, which keeps the cap unless it gives another."""
        cap, spent = max_cost_usd or self.max_cost_usd, self.usage.nanos
        if cap is not None and to_nanos(cap) <= spent:
            message = f"{self.id} has spent ${spent / NANOS_PER_DOLLAR:g}. Give a max_cost_usd above that."
            raise Conflict(message, param="max_cost_usd", code="cost_cap_reached")

    def in_next_round(self, max_cost_usd: float | None, expires_at: float, now: float) -> Self:
        is_first_cap = max_cost_usd is not None and self.max_cost_usd is None
        return self.but(
            round=self.round + 1,
            retried_at=now,
            max_cost_usd=max_cost_usd or self.max_cost_usd,
            spent_uncapped=self.usage.nanos if is_first_cap else self.spent_uncapped,
            reached_cap=False,
            expires_at=expires_at,
            cancelling_at=None,
            progress_at=now,
            ended_at=None,
            setback=None,
        ).then(now)

    @property
    def cap(self) -> int | None:
        return None if self.max_cost_usd is None else to_nanos(self.max_cost_usd) - self.spent_uncapped

    @property
    def gone_at(self) -> float | None:
        return self.deleted_at + limits.DAY if self.deleted_at else self.kept_until

    def is_visible(self, now: float) -> bool:
        return not self.deleted_at and (self.gone_at is None or now < self.gone_at)

    def deleted(self, erasure_id: str, now: float) -> Self:
        """A tombstone. It is made anew, so that a field that is added later is not left on it by oversight."""
        if self.deleted_at:
            return self
        kept = {name: getattr(self, name) for name, field in type(self).model_fields.items() if field.is_required()}
        blank = type(self)(**kept, **self._as_ended(), revision=self.revision, seq=self.seq + 1, round=self.round)
        return blank.but(ended_at=self.ended_at or now, deleted_at=now, erasure_id=erasure_id)

    @property
    def overdue_at(self) -> float | None:
        if self.deleted_at:
            # Once no move that began before can still be writing.
            return self.deleted_at + WORKER_TIMEOUT if self.has_objects else None
        return super().overdue_at or (self.gone_at if self.has_objects else None)

    def gives_up_at(self, failing_since: float) -> float:
        """Giving up cancels its children, so it is put off for as long as a provider may be working on some."""
        deadline = (self.cancelling_at or self.expires_at) if self.is_open else math.inf
        return deadline if self.away else min(deadline, super().gives_up_at(failing_since))

    @property
    def listing(self) -> Listing | None:
        if self.deleted_at:
            return Listing(self.id, self.tenant, ERASING, by_owner=False) if self.has_objects else None
        return Listing(self.id, self.tenant, self.state)

    def outgoing(self, now: float) -> Outgoing:
        """SQS delays by whole seconds, and the move sleeps the rest."""
        return replace(super().outgoing(now), delay=math.floor(self.next_at - now))


P = TypeVar("P", bound=Parent)


def number_of(job_id: str) -> int:
    return int(job_id.rpartition("_")[2])
