"""How a run ends."""

from llmjobs.aws.records import Record
from llmjobs.jobs.children.keeping import renewal_for
from llmjobs.jobs.children.store import end_parent
from llmjobs.jobs.schemas import Status
from llmjobs.mover import send_moves
from llmjobs.runs.model import CANCELLED, Run, Stage
from llmjobs.runs.views import run_view
from llmjobs.service import Service
from llmjobs.tags.usage import Tagged, rows_with_tags
from llmjobs.tally import Tally
from llmjobs.tenants.store import settings_of
from llmjobs.tenants.usage import DailyUsage, day_of
from llmjobs.workflows.model import Fault, Renewal

# No sweeper writes the totals of this shard.
SAVINGS_SHARD = -1


def stop_feeding(service: Service, run: Run) -> None:
    """Once no child is open, and no more will be made. Raises Stale if another writer came between."""
    now, counts = service.clock.now(), run.counts
    # A cancel, or the end of the time, that came after the last row has stopped nothing.
    is_whole = counts.completed + counts.skipped + counts.refused == counts.total
    stop = None if is_whole else run.reason_to_stop(now)
    run = run.but(stopped_by=stop, counts=counts.as_final(), busy=0, waiting_for=None)
    totals, run = _with_savings(service, run), run.but(counts=run.counts.but(uncounted=Tally()))
    # A first round ends within moments of its deadline, which is not worth writing every job again for.
    if run.round > 1 and (until := renewal_for(run, now)):
        run = run.but(renewal=Renewal(until=until))
    if run.output or run.renewal:
        send_moves(service, [service.table.commit(run.but(stage=Stage.WRITING).then(now), *totals)])
    else:
        end_run(service, service.table.commit(run, *totals) if totals else run, stop)


def _with_savings(service: Service, run: Run) -> list[Record]:
    if not run.counts.uncounted.reused:
        return []
    tenant = settings_of(service, run.tenant)
    added = DailyUsage(
        tenant=run.tenant,
        generation=tenant.generation,
        day=day_of(service.clock.now()),
        model=run.model or Run.kind,
        shard=SAVINGS_SHARD,
        tally=run.counts.uncounted,
    )
    stored = service.table.get(DailyUsage, added.key)
    total = stored + added if stored else added
    if not run.tags or tenant.erasure_id:
        return [total]
    return list(rows_with_tags(service.table, [Tagged(total, run.tags, added.tally)]).values())


def end_run(service: Service, run: Run, why: Fault | None) -> None:
    end_parent(service, run, lambda row: ended(run, why), run_view)


def ended(run: Run, why: Fault | None) -> Run:
    status = Status.COMPLETED if why is None else Status.CANCELLED if why.code == CANCELLED.code else Status.FAILED
    return run.but(status=status, error=why, counts=run.counts.as_final())
