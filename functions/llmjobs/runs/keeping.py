"""Renewing all that a run shows, when a late retry has made it end after its first deadline."""

from collections.abc import Sequence
from itertools import islice

from llmjobs import limits
from llmjobs.aws.references import pointers
from llmjobs.aws.table import Table
from llmjobs.files.store import File, file_key
from llmjobs.idempotency import prolonged
from llmjobs.jobs.children.keeping import renew
from llmjobs.jobs.reuse.holds import Holds
from llmjobs.jobs.state.model import Job
from llmjobs.mover import send_moves
from llmjobs.runs.model import Run
from llmjobs.runs.pieces import read_index, rows_at, within_reach
from llmjobs.runs.workflows import read_workflows
from llmjobs.service import Service
from llmjobs.workflows.keeping import renew_jobs
from llmjobs.workflows.model import Renewal, Workflow

_MOVE_ROWS = 500
_MOVE_SECONDS = 20


def renew_rows(service: Service, run: Run) -> None:
    """The renewal's `number` is the place of the next row. Raises Stale if another writer came between."""
    assert run.renewal
    table, holds, index, until = service.table, service.shared(Holds), read_index(service, run), run.renewal.until
    firsts = (place for place in range(run.renewal.number, run.reading.rows) if index.links[place] > 0)
    places = list(within_reach(index, islice(firsts, _MOVE_ROWS)))
    if not places:
        receipts, found_by = prolonged(table, run.key_hash, run.id, until), pointers(run, run.reference, until)
        run = run.but(renewal=None, renewed_until=until).then(service.clock.now())
        send_moves(service, [table.commit(run, *receipts, overwrite=found_by)])
        return
    numbers, following = [number for number in map(index.child_of, places) if number is not None], places[-1] + 1
    if run.has_documents:
        _renew_documents(table, run, places, until)
    if run.has_workflows:
        if (unfinished := _renew_workflows(table, holds, read_workflows(table, run, numbers), until)) is not None:
            following = index.bought[unfinished]
    else:
        renew(table, holds, table.get_many(Job, [*map(run.job_key, numbers)]), until)
        reused = rows_at(service.bucket, run, index, (place for place in places if index.child_of(place) is None))
        holds.prolong(run, (row.key for _, row in reused if row.key), until=until)
    run = run.but(renewal=Renewal(until=until, number=following))
    send_moves(service, [table.commit(run.then(service.clock.now()))])


def _renew_workflows(table: Table, holds: Holds, workflows: dict[int, Workflow], until: float) -> int | None:
    """Returns the number of the first that there was no time to finish."""
    stop_at = table.clock.now() + _MOVE_SECONDS
    for number, workflow in sorted(workflows.items()):
        if workflow.jobs_kept_until >= until:
            continue
        if table.clock.now() >= stop_at:
            return number
        if not workflow.renewal or workflow.renewal.until != until:
            workflow = workflow.but(renewal=Renewal(until=until))
        if (workflow := renew_jobs(table, holds, workflow)).renewal:
            table.commit(workflow)
            return number
    return None


def _renew_documents(table: Table, run: Run, places: Sequence[int], until: float) -> None:
    until = min(until, run.created_at + limits.RETENTION_DAYS * limits.DAY)
    for file in table.get_many(File, [file_key(run.file_id(place)) for place in places]):
        if file.is_visible(table.clock.now()) and file.expires_at < until:
            table.commit(file.but(expires_at=until))
