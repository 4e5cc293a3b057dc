"""The workflow's row. Its input and its steps' items are in the bucket, and each answer is in its job."""

from typing import Any, ClassVar

from llmjobs import limits
from llmjobs.aws.records import Key, Stored
from llmjobs.ids import run_id_in
from llmjobs.jobs.children.parents import Parent, StepSummary
from llmjobs.jobs.schemas import Status
from llmjobs.tally import Tally
from llmjobs.workflows.schemas import StepStatus, StepType

# A job's number within its workflow is its step's position and then five digits of its index.
_STEP_NUMBERS = 100_000
_MESSAGE_CHARS = 600


class Fault(Stored):
    code: str
    message: str


def fault(code: str, message: str) -> Fault:
    return Fault(code=code, message=message[:_MESSAGE_CHARS])


class Plan(Stored):
    """Where a step's items, and what goes into its templates, are stored. It never changes once the row names it."""

    folder: str
    total: int
    # The items to an object.
    chunk: int
    item_bytes: int


class StepState(Stored):
    name: str
    position: int
    type: StepType
    needs: list[str] = []
    has_condition: bool = False
    allow_failures: bool = False
    allow_cut: bool = False
    is_economy: bool = False
    # How many steps must still call a model, one after another, once this one starts.
    calls_ahead: int = 1

    status: StepStatus = StepStatus.QUEUED
    started_at: float | None = None
    ended_at: float | None = None
    # While it runs, that of the first item to fail.
    error: Fault | None = None
    notes: list[str] = []
    # How far a split has come, before it has a plan.
    files_read: int = 0
    plan: Plan | None = None

    # Under economy, the end of its share of the workflow's time.
    deadline: float | None = None
    # A job ran out of time, or of money.
    ran_out: str | None = None
    # The items that this round has passed, and those that any round has made a job for.
    cursor: int = 0
    reached: int = 0
    # Its jobs that are not yet in the counts.
    open: int = 0
    completed: int = 0
    failed: int = 0
    # Those of the failed that were cancelled.
    cancelled: int = 0
    answer_bytes: int = 0
    usage: Tally = Tally()

    @property
    def total(self) -> int:
        return self.plan.total if self.plan else 0

    @property
    def calls_model(self) -> bool:
        return self.type in ("call", "map")

    @property
    def has_more(self) -> bool:
        """Whether it has jobs to make now."""
        return self.status is StepStatus.IN_PROGRESS and self.calls_model and self.cursor < self.total

    @property
    def summary(self) -> StepSummary:
        error = self.error.code if self.error and self.status is StepStatus.FAILED else None
        return StepSummary(self.name, self.status, self.started_at, self.ended_at, self.usage, error)

    def number(self, index: int) -> int:
        return self.position * _STEP_NUMBERS + index

    @property
    def numbers(self) -> range:
        return range(self.number(0), self.number(self.total))

    def ended(self, status: StepStatus, now: float, error: Fault | None = None) -> "StepState":
        return self.but(status=status, ended_at=now, error=error)

    def from_the_start(self) -> "StepState":
        """To go through its items again, passing over those that completed."""
        return self.but(cursor=0, failed=0, cancelled=0, error=None, ran_out=None, deadline=None, ended_at=None)


class Renewal(Stored):
    """See keeping.py."""

    until: float
    # The number of the next job to renew.
    number: int = 0


class JobLikeParent(Parent):
    """A workflow or a run. Unlike a batch, it has a job's statuses, and one deadline from which it is kept."""

    digits: ClassVar[int] = 7

    # The hash of its idempotency key, which must be kept for as long as it is.
    key_hash: str | None = None
    metadata: dict[str, Any] = {}
    expires_in_seconds: int

    status: Status = Status.QUEUED
    error: Fault | None = None
    renewal: Renewal | None = None
    renewed_until: float = 0

    @property
    def jobs_kept_until(self) -> float:
        """From the deadline, so that an early answer cannot go before it has ended. A last call may run late."""
        return max(self.renewed_until, self.created_at + self.expires_in_seconds + limits.HOUR + self.retention_seconds)

    @property
    def kept_until(self) -> float | None:
        return min(self.ended_at + self.retention_seconds, self.jobs_kept_until) if self.ended_at else None

    def _as_ended(self) -> dict[str, Any]:
        return {"status": Status.CANCELLED}

    @property
    def is_open(self) -> bool:
        return not self.status.is_final

    @property
    def state(self) -> str:
        return self.status

    @property
    def error_code(self) -> str | None:
        return self.error.code if self.error and self.status is Status.FAILED else None


class Workflow(JobLikeParent):
    kind: ClassVar[str] = "workflow"

    # What was asked for.
    definition_bytes: int
    # The name of the step whose answer it shows.
    output: str | None = None
    # If it is part of a run, how many workflows the run has.
    peers: int = 1

    # Each comes after those that it needs.
    steps: list[StepState] = []

    def step(self, name: str) -> StepState | None:
        return next((step for step in self.steps if step.name == name), None)

    def step_of(self, number: int) -> StepState:
        return self.steps[number // _STEP_NUMBERS]

    def step_name(self, number: int) -> str:
        return self.step_of(number).name

    @property
    def step_summaries(self) -> list[StepSummary]:
        return [step.summary for step in self.steps]

    def with_step(self, step: StepState) -> "Workflow":
        return self.but(steps=[step if each.position == step.position else each for each in self.steps])

    @property
    def usage(self) -> Tally:
        return Tally.total(step.usage for step in self.steps)

    @property
    def folder(self) -> str:
        return f"runs/{self.run_id}/{self.id}/" if self.run_id else f"workflows/{self.id}/"

    @property
    def run_id(self) -> str | None:
        return run_id_in(self.id)

    @property
    def has_events(self) -> bool:
        return not self.run_id

    @property
    def kept_until(self) -> float | None:
        """Its run may end long after it."""
        return self.jobs_kept_until if self.ended_at and self.run_id else super().kept_until


def workflow_key(workflow_id: str) -> Key:
    return Key(workflow_id, Workflow.kind)


def index_of(number: int) -> int:
    return number % _STEP_NUMBERS
