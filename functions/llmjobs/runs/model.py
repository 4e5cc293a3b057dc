"""The run's row. Its records are in the bucket, and each answer is in a job, a workflow or the reuse index."""

from enum import StrEnum
from typing import ClassVar

from llmjobs.aws.records import Key, Stored
from llmjobs.jobs.schemas import Status
from llmjobs.jobs.waiting.spending import CAP_MESSAGE, COST_CAP_REACHED
from llmjobs.runs.schemas import OutputFormat
from llmjobs.setbacks import INTERNAL_ERROR, PATIENCE
from llmjobs.tables.layout import Cursor, Layout
from llmjobs.tally import Tally
from llmjobs.workflows.model import Fault, JobLikeParent, fault

MANIFEST = "manifest.json"
CANCELLED = fault("cancelled", "The run was cancelled before this row had completed.")
CAP_REACHED = fault(COST_CAP_REACHED, CAP_MESSAGE)
EXPIRED = fault("expired", "The run's time ran out before every row had completed.")
OVER_BUDGET = fault("monthly_budget_usd", "The tenant has spent its monthly_budget_usd, so no answer was bought.")


def was_stopped(status: str, code: str | None) -> bool:
    """Of a child that did not complete: whether that was none of its own doing."""
    return status == Status.CANCELLED or code in (CAP_REACHED.code, EXPIRED.code)


class Stage(StrEnum):
    """What the next move does."""

    READING = "reading"
    MATCHING = "matching"
    REUSING = "reusing"
    FEEDING = "feeding"
    WRITING = "writing"


class Position(Stored):
    """Where reading goes on: in which of the source's files, and where in it, if it has been begun."""

    file: int = 0
    layout: Layout | None = None
    cursor: Cursor | None = None


class Reading(Stored):
    """How far the source has been copied into pieces."""

    position: Position = Position()
    rows: int = 0
    pieces: int = 0
    # By the first piece of each move, the folder that it wrote to. A duplicate of the move wrote to another.
    folders: dict[int, str] = {}


class Counts(Stored):
    """Of rows. One child stands for all the rows that equal its own."""

    total: int = 0
    skipped: int = 0
    # Those that can be no request, and so fail in every round.
    refused: int = 0
    completed: int = 0
    reused: int = 0
    failed: int = 0
    # Those of the failed that were stopped, or never started.
    stopped: int = 0
    usage: Tally = Tally()
    # What its reused rows have saved that is not yet in the tenant's totals. They have no job to carry it there.
    uncounted: Tally = Tally()
    # The part of its saving that comes of reused rows, in nanodollars.
    saved_by_reuse: int = 0

    def with_completed(self, rows: int, *, reused: int, price: int) -> "Counts":
        """`price` is what each of the reused would have cost, in nanodollars."""
        counts = self.but(completed=self.completed + rows).with_reused(reused, saved=reused * price)
        if not reused:
            return counts
        saving = Tally(reused=reused, saved=reused * price)
        return counts.but(usage=self.usage + saving, uncounted=self.uncounted + saving)

    def with_reused(self, rows: int, *, saved: int) -> "Counts":
        return self.but(reused=self.reused + rows, saved_by_reuse=self.saved_by_reuse + saved)

    def with_failed(self, rows: int, *, stopped: bool = False) -> "Counts":
        return self.but(failed=self.failed + rows, stopped=self.stopped + rows * stopped)

    def as_final(self) -> "Counts":
        return self.with_failed(self.total - self.completed - self.skipped - self.failed, stopped=True)


class Destination(Stored):
    # The run's own folder.
    s3: str
    format: OutputFormat
    # The row that is next, and how many rows each part has got in this round.
    row: int = 0
    parts: list[int] = []
    # The most parts that any round has written.
    most_parts: int = 0
    is_complete: bool = False

    def from_the_start(self) -> "Destination":
        return self.but(row=0, parts=[], most_parts=max(self.most_parts, len(self.parts)), is_complete=False)


class Run(JobLikeParent):
    kind: ClassVar[str] = "run"

    # What was asked for. The request itself is in the bucket.
    source: str = ""
    model: str | None = None
    has_workflows: bool = False
    has_documents: bool = False
    reuses: bool = True
    sample: int | None = None
    output: Destination | None = None
    schedule_id: str | None = None

    stage: Stage = Stage.READING
    # Why some rows were never started. It differs from `error` if the output could not be written.
    stopped_by: Fault | None = None
    reading: Reading = Reading()
    columns: list[str] = []
    notes: list[str] = []
    counts: Counts = Counts()

    # The rows before this one have been looked up. The object that `bought` names says which of them need a child.
    looked_up: int = 0
    bought: str | None = None
    children: int = 0
    # The children that this round has passed, and those that any round has made.
    cursor: int = 0
    reached: int = 0
    # This round leaves alone the children that failed by themselves.
    only_capped: bool = False
    # The tenant's budget was spent when this round began, so it takes the answers that cost nothing and buys none.
    over_budget: bool = False
    # A child ran out of time.
    ran_out: bool = False
    # The workflows that are not yet in the counts, in the form of `away`, and the number to look at next.
    open_workflows: dict[int, str] = {}
    next_look: int = 0

    def reason_to_stop(self, now: float) -> Fault | None:
        """Why no more may be started."""
        if self.cancelling_at:
            return CANCELLED
        if self.over_budget and self.stage is Stage.FEEDING:
            return OVER_BUDGET
        return CAP_REACHED if self.reached_cap else EXPIRED if self.ran_out or now >= self.expires_at else None

    def gives_up_at(self, failing_since: float) -> float:
        """Its parts may be written after its deadline."""
        is_writing = self.stage is Stage.WRITING and not self.cancelling_at
        if is_writing:
            return failing_since + PATIENCE
        # Its own row does not show which of its workflows have jobs with a provider.
        may_be_away = self.open_workflows and self.priority == "economy" and self.is_open
        return (self.cancelling_at or self.expires_at) if may_be_away else super().gives_up_at(failing_since)

    def runs_again(self, status: Status, code: str | None) -> bool:
        return super().runs_again(status, code) and (was_stopped(status, code) or not self.only_capped)

    @property
    def retry_refusal(self) -> str | None:
        """Why a retry would find nothing to do."""
        if self.is_open:
            return f"{self.id} is {self.status}. Only one that has ended can be retried."
        was_interrupted = not self.error or self.error.code in (CANCELLED.code, EXPIRED.code, INTERNAL_ERROR)
        if self.stage is Stage.READING and not was_interrupted:
            return f"The source of {self.id} could not be read. Start a new run."
        if self.status is Status.COMPLETED and self.counts.failed == self.counts.refused:
            return f"Every row of {self.id} that can be a request has completed."
        return None

    def past(self, child: int) -> "Run":
        return self.but(cursor=child + 1, reached=max(self.reached, child + 1))

    def workflow_id(self, number: int) -> str:
        return f"{workflow_prefix(self.id)}{number:0{self.digits}d}"

    def file_id(self, place: int) -> str:
        """That of its copy of a document."""
        return f"{file_prefix(self.id)}{place:06x}"

    @property
    def usage(self) -> Tally:
        return self.counts.usage

    @property
    def folder(self) -> str:
        return f"runs/{self.id}/"

    @property
    def log_fields(self) -> dict[str, object]:
        return {"id": self.id, "rows": self.counts.total}


def run_key(run_id: str) -> Key:
    return Key(run_id, Run.kind)


def workflow_prefix(run_id: str) -> str:
    """How the ids of a run's workflows begin."""
    return f"wf_{run_id.partition('_')[2]}_"


def file_prefix(run_id: str) -> str:
    """How the ids begin of the files that a run makes of its documents. Six more digits make a whole id."""
    return f"file_{run_id.partition('_')[2][:22]}"
