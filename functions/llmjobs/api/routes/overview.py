"""/v1/overview"""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

from pydantic import Field

from llmjobs.api.on_behalf import existing_scope
from llmjobs.api.router import ApiCall, Router
from llmjobs.aws.table import Table
from llmjobs.limits import HOUR, MINUTE
from llmjobs.overview.activity import EVERYONE, Activity, Figures, activity_partition
from llmjobs.overview.backlog import MOST_JOBS, Backlog, backlog_partition
from llmjobs.overview.causes import backlog_causes, failure_causes
from llmjobs.overview.periods import start_of
from llmjobs.overview.schemas import Overview, Stretch, Window
from llmjobs.providers.registry import Providers
from llmjobs.shapes import Query, TenantName
from llmjobs.tenants.store import settings_of
from llmjobs.upkeep.pulse import oldest_job_seconds

router = Router()


class Scale(NamedTuple):
    points: int
    step: int
    stored_step: int


_SCALES = {"hour": Scale(60, MINUTE, MINUTE), "day": Scale(24, HOUR, HOUR), "week": Scale(42, 4 * HOUR, HOUR)}


class OverviewQuery(Query):
    window: Window = "day"
    tenant: Annotated[TenantName | None, Field(description="For admins, who otherwise see every tenant.")] = None


@router.get("/v1/overview")
def get_overview(call: ApiCall, query: OverviewQuery) -> Overview:
    """Backlog, outcomes, waiting time and spend over time. The figures trail the jobs by about a minute."""
    service, tenant, scale = call.service, existing_scope(call, query.tenant), _SCALES[query.window]
    now = int(service.clock.now())
    starts = range(start_of(now, scale.step) - (scale.points - 1) * scale.step, now + 1, scale.step)
    span = str(starts[0]), str(now)
    figures = dict.fromkeys(starts, Figures())
    for row in service.table.query(Activity, activity_partition(tenant or EVERYONE, scale.stored_step), *span):
        figures[start_of(row.start, scale.step)] += row.figures
    since = settings_of(service, tenant).has_name_since if tenant else 0
    samples: dict[int, list[int | None]] = {start: [] for start in starts}
    for sample in service.table.query(Backlog, backlog_partition(scale.stored_step), *span):
        if sample.start >= since:
            samples[start_of(sample.start, scale.step)].append(sample.jobs_of(tenant))
    points = [_stretch(start, figures[start], samples[start]) for start in starts]
    total = sum(figures.values(), Figures())
    failures, more_still_failed = failure_causes(service.table, tenant, total.failures, starts[0])
    return Overview(
        window=query.window,
        step_seconds=scale.step,
        backlog=_latest_backlog(service.table, tenant, now),
        backlog_limit=MOST_JOBS,
        backlog_causes=backlog_causes(service.table, service.shared(Providers), tenant),
        oldest_job_seconds=oldest_job_seconds(service.table, tenant),
        total=_stretch(starts[0], total, [point.backlog for point in points]),
        points=points,
        failures=failures,
        more_still_failed=more_still_failed,
    )


def _latest_backlog(table: Table, tenant: str | None, now: int) -> int | None:
    recent = list(table.query(Backlog, backlog_partition(MINUTE), str(now - 3 * MINUTE), str(now)))
    return recent[-1].jobs_of(tenant) if recent else None


def _stretch(start: int, figures: Figures, backlogs: Sequence[int | None]) -> Stretch:
    spent = figures.tally.figures()
    return Stretch(
        start=start,
        backlog=max((each for each in backlogs if each is not None), default=None),
        completed=figures.endings.get("completed", 0),
        failed=figures.endings.get("failed", 0),
        cancelled=figures.endings.get("cancelled", 0),
        wait_p50_seconds=figures.wait_percentile(50),
        wait_p95_seconds=figures.wait_percentile(95),
        cost_usd=spent["cost_usd"],
        saved_usd=spent["saved_usd"],
        incomplete=bool(spent["incomplete"]),
    )
