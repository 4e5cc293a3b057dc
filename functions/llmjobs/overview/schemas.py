"""The overview as clients see it."""

from typing import Literal

from pydantic import Field

from llmjobs.shapes import Output

Window = Literal["hour", "day", "week"]


class Stretch(Output):
    """Jobs count when they end, and a job that is retried ends again."""

    start: int
    backlog: int | None = Field(description="The most unfinished jobs in any sample. Null if none was taken.")
    completed: int
    failed: int
    cancelled: int
    wait_p50_seconds: float | None = Field(description="From submit to the first call, within 10%.")
    wait_p95_seconds: float | None
    cost_usd: float | None = Field(description="Null if no call had a price.")
    saved_usd: float | None = Field(description="Against the price of the same calls made live.")
    incomplete: bool = Field(description="Some call's tokens or price are missing from the cost.")


class FailureCount(Output):
    code: str = Field(description="Past 20 different codes, the rest are `other`.")
    count: int
    still_failed: int = Field(default=0, description="Those that have not been retried or deleted since.")


class CauseCount(Output):
    reason: str = Field(description="A job's `waiting.reason`, or else `running` or `starting`.")
    count: int


class BacklogCauses(Output):
    data: list[CauseCount] = Field(description="Commonest first.")
    is_sample: bool = Field(description="Only the 200 oldest and the 200 newest jobs were read.")
    failing_targets: list[str] = Field(
        default=[], description="The `provider/model` of the jobs that failures hold up."
    )


class Overview(Output):
    object: Literal["overview"] = "overview"
    window: Window
    step_seconds: int
    backlog: int | None = Field(description="At the latest sample. Null if the sweeper has been silent for 3 minutes.")
    backlog_limit: int = Field(description="Counting stops here.")
    backlog_causes: BacklogCauses = Field(description="As the jobs stand now.")
    oldest_job_seconds: float = Field(description="Of the oldest unfinished job that is to run live, or 0.")
    total: Stretch
    points: list[Stretch] = Field(description="Oldest first. The last is still filling.")
    failures: list[FailureCount] = Field(description="Commonest first.")
    more_still_failed: bool = Field(default=False, description="`still_failed` counts only the 400 newest jobs.")
