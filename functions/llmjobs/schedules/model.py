"""The schedule's row. Between its turns it lies in the `due` index with no message, and the sweeper wakes it."""

from itertools import islice
from typing import Any, ClassVar

from llmjobs.aws.records import Key, Listing, Stored
from llmjobs.ids import digest, id_floor
from llmjobs.jobs.schemas import JobError
from llmjobs.mover import Scheduled
from llmjobs.runs.model import Run
from llmjobs.runs.schemas import RunRequest
from llmjobs.schedules.schemas import ScheduleView, TurnStatus, TurnView
from llmjobs.schedules.times import dated, times_after
from llmjobs.shapes import validate, whole_seconds

# Every schedule is in this one state, since only a state lists rows across tenants.
ALL = "any"
_TURNS_KEPT = 10
_TIMES_SHOWN = 5


class ScheduleTurn(Stored):
    """What came of one of its times."""

    at: float
    status: TurnStatus
    code: str | None = None
    message: str = ""


class Schedule(Scheduled):
    kind: ClassVar[str] = "schedule"
    format: ClassVar[int] = 3
    leads_others: ClassVar[bool] = True

    id: str
    created_at: float
    cron: str
    time_zone: str
    run: dict[str, Any]
    # Whose prefixes and fields its runs may use.
    by_admin: bool = False
    # The keys that made it or changed its times or its run. It outlasts them, so that a key can be rotated.
    key_ids: list[str] = []
    paused: bool = False

    # The time of its next turn, if it has one.
    turn_at: float | None
    # The sweeper has found that time past, and sent the message for the turn.
    is_awake: bool = False
    # Newest first.
    turns: list[ScheduleTurn] = []
    last_run_id: str | None = None
    events: int = 0

    @property
    def key(self) -> Key:
        return schedule_key(self.id)

    @property
    def is_open(self) -> bool:
        return self.is_awake

    @property
    def overdue_at(self) -> float | None:
        return super().overdue_at if self.is_awake else self.turn_at

    @property
    def listing(self) -> Listing:
        return Listing(self.id, self.tenant, ALL, by_owner=False)

    def run_id(self, moment: float) -> str:
        """A turn that is taken twice makes one run."""
        return id_floor(Run.kind, moment) + digest(self.id, str(int(moment)))[:16]

    def after(self, turn: ScheduleTurn) -> "Schedule":
        return self.but(turns=[turn, *self.turns][:_TURNS_KEPT])

    def request(self, moment: float) -> RunRequest:
        """Its runs can be listed by its id, unless they have a reference of their own."""
        run: dict[str, Any] = self.run | {"reference": self.run.get("reference") or self.id}
        for name in ("input", "output"):
            if address := (run.get(name) or {}).get("s3"):
                run[name] = run[name] | {"s3": dated(address, f"{name}.s3", moment, self.time_zone)}
        return validate(RunRequest, run)

    def view(self, *, whole: bool = False) -> ScheduleView:
        given, turns = self.run["input"], [*map(self._turn_view, self.turns)]
        return ScheduleView(
            id=self.id,
            tenant=self.tenant,
            cron=self.cron,
            time_zone=self.time_zone,
            paused=self.paused,
            source=given.get("s3") or given.get("file_id") or f"{len(given['documents']):,} documents",
            run=self.run if whole else None,
            next_run_at=None if self.paused else whole_seconds(self.turn_at),
            last_turn=turns[0] if turns else None,
            next_runs_at=self._next_times() if whole else [],
            turns=turns if whole else [],
            last_run_id=self.last_run_id,
            created_at=int(self.created_at),
        )

    def _turn_view(self, turn: ScheduleTurn) -> TurnView:
        error = JobError(code=turn.code, message=turn.message) if turn.code else None
        run_id = self.run_id(turn.at) if turn.status == "started" else None
        return TurnView(scheduled_for=int(turn.at), status=turn.status, error=error, run_id=run_id)

    def _next_times(self) -> list[int]:
        if self.paused or self.turn_at is None:
            return []
        later = islice(times_after(self.cron, self.time_zone, self.turn_at), _TIMES_SHOWN - 1)
        return [int(each) for each in (self.turn_at, *later)]


def schedule_key(schedule_id: str) -> Key:
    return Key(schedule_id, Schedule.kind)
