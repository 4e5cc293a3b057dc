"""A provider batch's row, and the list of the jobs in it."""

import math
from enum import StrEnum
from typing import ClassVar, Literal, NamedTuple, Self

from llmjobs import limits
from llmjobs.aws.records import Key, Listing, Record, Stored
from llmjobs.config import Target
from llmjobs.jobs.waiting.pools import pool_key
from llmjobs.jobs.worker.background import OPEN as OPEN
from llmjobs.mover import Scheduled
from llmjobs.outcome import Outcome
from llmjobs.protocols.batch_format import BatchState, Submission
from llmjobs.providers.account import SentTo
from llmjobs.providers.doubts import Doubt

ENDED = "ended"
# It has ended, and something of it stays at the provider.
LEFT = "left"
_KEPT_SECONDS = 7 * limits.DAY
# Longer than providers keep a batch's files, so that a later erasure can name them.
_LEFT_SECONDS = 45 * limits.DAY
_ERRORS_KEPT = 8
_MESSAGE_CHARS = 500
# Providers end a batch after a day. One that has not ended after two is given up, with whatever it holds.
_ABANDON_SECONDS = 2 * limits.DAY


class Stage(StrEnum):
    """What the next move does."""

    COLLECTING = "collecting"
    SUBMITTING = "submitting"
    POLLING = "polling"
    IMPORTING = "importing"
    # The members that got no result go back to the workers, and our files at the provider are deleted.
    CLOSING = "closing"
    ENDED = "ended"


class Member(NamedTuple):
    # It counts from 0, and is also the line's id at the provider.
    position: int
    job_id: str
    attempt: int


During = Literal["submit", "find", "poll", "results", "line", "cancel", "clean_up"]


class ProviderError(Stored):
    during: During
    at: float
    code: str | None = None
    status_code: int | None = None
    message: str | None = None
    # The words about a line may quote it. So they are kept in its job's attempt, and are erased with that.
    member: Member | None = None


class ProviderBatch(Scheduled):
    """For one tenant, provider, model and endpoint. Its members have no messages: it moves them on itself."""

    kind: ClassVar[str] = "provider_batch"
    format: ClassVar[int] = 3
    leads_others: ClassVar[bool] = True

    id: str
    created_at: float
    provider: str
    model: str
    endpoint: str
    # Set if it comes from the pool of one cap.
    cap: str | None = None
    # Its members were claimed for the tenant's own key.
    own_key: bool = False
    stage: Stage = Stage.COLLECTING

    # While collecting: how many more jobs it may look at, and what its members add up to.
    room: int
    lines: int = 0
    size: int = 0
    tokens: int = 0
    inputs: int = 0
    # The lowest and the highest id of a member, which narrow the search for them once their pages have gone.
    job_range: tuple[str, str] | None = None
    # The first member's expiry. The batch is cancelled at `pull_back_at`, and no longer waited for at `give_up_at`.
    deadline: float = 0
    pull_back_at: float = 0
    give_up_at: float = 0

    # While submitting. Each intent is written before the request that it is about.
    tries: int = 0
    sent_to: SentTo | None = None
    upload_sent_at: float | None = None
    file_id: str | None = None
    create_sent_at: float | None = None
    # The positions of the members that were not sent, as they had been cancelled or could not be prepared.
    left_out: list[int] = []

    # What the provider last said of it.
    remote: BatchState | None = None
    # When its count of answers last grew.
    progress_at: float | None = None
    # The latest error of each kind.
    errors: list[ProviderError] = []
    doubt: Doubt | None = None
    cancelled_at: float | None = None
    # No member before this position is wanted any more.
    first_wanted: int = 0
    # The members before this position were sent on to live calls without waiting for the batch's end.
    given_up: int = 0

    # While importing and closing: the place in the results, the results and answers so far, the members dealt with.
    cursor: tuple[int, int] = (0, 0)
    imported: int = 0
    answered: int = 0
    closed: int = 0
    # Some results could not be had, so any member that has none may have been billed.
    is_lost: bool = False
    # Why its moves were given up, if they were.
    fault: str | None = None
    # What could not be deleted at the provider.
    left: list[str] = []
    ended_at: float | None = None

    @property
    def key(self) -> Key:
        return Key(self.id, self.kind)

    @property
    def is_open(self) -> bool:
        return self.stage is not Stage.ENDED

    @property
    def gone_at(self) -> float | None:
        return self.ended_at and self.ended_at + (_LEFT_SECONDS if self.left else _KEPT_SECONDS)

    @property
    def abandon_at(self) -> float:
        return self.created_at + _ABANDON_SECONDS

    @property
    def may_have_results(self) -> bool:
        """Whether the provider may have it, and we have yet to read what came of it."""
        is_sent = self.stage is Stage.SUBMITTING and self.create_sent_at is not None
        return is_sent or self.stage in (Stage.POLLING, Stage.IMPORTING)

    def gives_up_at(self, failing_since: float) -> float:
        """What may have been paid for is tried for as long as a slow provider would be waited for."""
        if self.may_have_results:
            return min(self.give_up_at, self.abandon_at) if self.given_up < self.lines else self.abandon_at
        has_members = max(self.given_up, self.closed) < self.lines
        return min(super().gives_up_at(failing_since), self.pull_back_at if has_members else math.inf)

    def may_have_died(self, receives: int) -> bool:
        """A submit writes its next move before it sends anything, so its death leaves no message late."""
        return super().may_have_died(receives) or (self.stage is Stage.SUBMITTING and self.tries > 0)

    @property
    def listing(self) -> Listing | None:
        state = OPEN if self.is_open else LEFT if self.left else ENDED
        return Listing(self.id, self.tenant, state, by_owner=False) if self.lines else None

    @property
    def target(self) -> Target:
        return Target(provider=self.provider, model=self.model)

    @property
    def pool_key(self) -> Key:
        return pool_key(self.tenant, self.target, self.endpoint, self.cap)

    @property
    def submission(self) -> Submission:
        progress = self.model_dump(include={"upload_sent_at", "file_id", "create_sent_at"})
        lines = self.lines - len(self.left_out)
        return Submission(f"{self.id}-{self.tries}", self.endpoint, self.model, lines, **progress)

    @property
    def at_provider(self) -> list[str]:
        """The ids of all that is known to hold its prompts and answers there."""
        made = self.remote.files or [self.remote.id] if self.remote else []
        return [name for name in (self.file_id, *made) if name]

    def with_error(self, during: During, said: Outcome, now: float, member: Member | None = None) -> Self:
        kind, message = (during, said.code, said.status_code), None if member else (said.message or "")[:_MESSAGE_CHARS]
        error = ProviderError(
            during=during, at=now, code=said.code, status_code=said.status_code, message=message, member=member
        )
        others = [each for each in self.errors if (each.during, each.code, each.status_code) != kind]
        return self.but(errors=[*others, error][-_ERRORS_KEPT:])


class MemberPage(Record):
    """Written in the transaction that claims these jobs."""

    kind: ClassVar[str] = "members"
    format: ClassVar[int] = 2

    batch_id: str
    members: list[Member]
    # Set if it outlives the batch's end, so that an erasure can tell whose lines were left at the provider.
    keep_until: float | None = None

    @property
    def gone_at(self) -> float | None:
        return self.keep_until

    @property
    def key(self) -> Key:
        return Key(self.batch_id, page_name(self.members[-1].position))


def page_name(position: int) -> str:
    """A page is named for its last member, so a query from any position starts at the page that holds it."""
    return f"members#{position:06d}"
