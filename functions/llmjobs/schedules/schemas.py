"""Schedules as clients send and see them."""

from typing import Annotated, Any, Literal

from pydantic import Field

from llmjobs.jobs.schemas import JobError
from llmjobs.runs.schemas import RunRequest
from llmjobs.shapes import Input, Output

_Cron = Annotated[str, Field(max_length=200, description="Minute, hour, day of the month, month and day of the week.")]
_TimeZone = Annotated[str, Field(max_length=64, description="Its name in the IANA database, such as Europe/Berlin.")]
TurnStatus = Literal["started", "skipped", "failed"]


class ScheduleRequest(Input):
    cron: _Cron
    time_zone: _TimeZone = "UTC"
    run: RunRequest = Field(description="Its addresses in S3 may hold `{{ date }}`.")
    paused: bool = False


class ScheduleChange(Input):
    cron: _Cron | None = None
    time_zone: _TimeZone | None = None
    run: RunRequest | None = Field(None, description="It replaces the whole run.")
    paused: bool | None = None


class TurnView(Output):
    scheduled_for: int
    status: TurnStatus
    error: JobError | None = Field(description="Why no run was started.")
    run_id: str | None = None


class ScheduleView(Output):
    id: str
    object: Literal["schedule"] = "schedule"
    tenant: str
    cron: str
    time_zone: str
    paused: bool
    source: str = Field(description="The address in S3 or the file's id, or how many documents were given.")
    run: dict[str, Any] | None = Field(None, description="As it was given. Lists and events leave it out.")
    next_run_at: int | None = Field(description="Null while it is paused.")
    last_turn: TurnView | None = Field(description="What happened when it was last due.")
    next_runs_at: list[int] = Field([], description="Its next five times. Lists and events leave them out.")
    turns: list[TurnView] = Field([], description="Its last ten, newest first. Lists and events leave them out.")
    last_run_id: str | None
    created_at: int
