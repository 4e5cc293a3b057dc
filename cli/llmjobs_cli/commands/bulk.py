"""`llmjobs bulk`"""

import time
from collections import Counter
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Exit, Option

from llmjobs_cli.commands.erasures import Yes, ask_first
from llmjobs_cli.commands.options import AsJson, BatchOption, Since, TenantOption, Until, WithStatus, connect, group
from llmjobs_cli.commands.webhooks import DeliveryStatus
from llmjobs_cli.errors import CommandError, ExitCode
from llmjobs_cli.terminal import note, say, say_json

if TYPE_CHECKING:
    from llmjobs.shapes import BulkResult
    from llmjobs_cli.client.bulk import Affected, BulkJobs, Progress

app = group("Act on all that a filter selects. With an admin key and no --tenant, that covers every tenant.")

DryRun = Annotated[bool, Option("--dry-run", help="Only show what would be affected.")]
Everything = Annotated[bool, Option("--all", help="Needed when there is no filter.")]
Model = Annotated[str | None, Option(help="Only jobs that asked for this model or route.")]
ErrorCode = Annotated[str | None, Option(help="Only jobs that failed with this code.")]


@app.command()
def cancel(
    status: Annotated[Literal["queued", "in_progress"] | None, Option(help="By default both.")] = None,
    model: Model = None,
    batch: BatchOption = None,
    tenant: TenantOption = None,
    since: Since = None,
    until: Until = None,
    everything: Everything = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Cancel unfinished jobs."""
    selection = _jobs(status, model, None, batch, tenant, since, until, everything, dry_run)
    with connect() as client:
        goes_on = batch and not client.batches.get(batch).status.is_final
        _sum_up(client.bulk.cancel(_printer(as_json), **selection), "cancelled", dry_run)
    if goes_on:
        note(f"Lines that are not jobs yet will still run. To stop them too: llmjobs batches cancel {batch}")


@app.command()
def retry(
    status: Annotated[Literal["failed", "cancelled"] | None, Option(help="By default failed.")] = None,
    model: Model = None,
    error_code: ErrorCode = None,
    batch: Annotated[str | None, Option(hidden=True)] = None,
    tenant: TenantOption = None,
    since: Since = None,
    until: Until = None,
    everything: Everything = False,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Run failed or cancelled jobs again. For a batch's lines, use `llmjobs batches retry`."""
    if batch is not None:
        # The service passes over a batch's lines here, so the filter would match nothing.
        raise CommandError(f"A batch's lines are retried together, to renew its files: llmjobs batches retry {batch}")
    selection = _jobs(status, model, error_code, None, tenant, since, until, everything, dry_run)
    with connect() as client:
        ids = client.bulk.retry(_printer(as_json), **selection)
    _sum_up(ids, "retried", dry_run)


@app.command()
def delete(
    status: WithStatus = None,
    model: Model = None,
    error_code: ErrorCode = None,
    batch: BatchOption = None,
    tenant: TenantOption = None,
    since: Since = None,
    until: Until = None,
    everything: Everything = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Erase jobs with their requests and answers. Those of a running batch or workflow are left out."""
    selection = _jobs(status, model, error_code, batch, tenant, since, until, everything, dry_run)
    if until is None:
        # Jobs that are submitted while the question waits for its answer were not counted in it.
        selection["created_before"] = int(time.time()) + 1
    with connect() as client:
        if not (yes or dry_run):
            if not (found := client.bulk.delete(None, **(selection | {"dry_run": True}))):
                _sum_up(found, "erased", dry_run)
                return
            whose = tenant or ("any tenant" if (key := client.keys.own()).role == "admin" else key.tenant)
            ask_first(f"This erases {len(found):,} of the jobs of {whose}.")
        _sum_up(client.bulk.delete(_printer(as_json), **selection), "erased", dry_run)


@app.command()
def redeliver(
    status: DeliveryStatus = None,
    tenant: TenantOption = None,
    since: Since = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Send again, now, the events that have not reached their receiver."""
    with connect() as client:
        ids = client.bulk.redeliver(
            _printer(as_json), status=status, tenant=tenant, created_after=since, dry_run=dry_run
        )
    _sum_up(ids, "sent again", dry_run)


@app.command()
def dismiss(tenant: TenantOption = None, dry_run: DryRun = False, as_json: AsJson = False) -> None:
    """Stop listing the events whose endpoint has been removed."""
    with connect() as client:
        _sum_up(client.bulk.dismiss(_printer(as_json), tenant=tenant, dry_run=dry_run), "dismissed", dry_run)


def _jobs(
    status: str | None,
    model: str | None,
    error_code: str | None,
    batch: str | None,
    tenant: str | None,
    since: int | None,
    until: int | None,
    everything: bool,
    dry_run: bool,
) -> "BulkJobs":
    selection: BulkJobs = {
        "status": status,
        "model": model,
        "error_code": error_code,
        "batch_id": batch,
        "tenant": tenant,
        "created_after": since,
        "created_before": until,
    }
    if not (everything or dry_run) and all(value is None for value in selection.values()):
        raise CommandError("Give a filter, or --all to act on every job. --dry-run shows which those are.")
    return {**selection, "dry_run": dry_run}


def _printer(as_json: bool) -> "Progress":
    """Ids are printed as they come, so an interrupted run shows how far it got."""

    def show(done: "BulkResult") -> None:
        for each in done.ids:
            if as_json:
                say_json({"id": each, "dry_run": done.dry_run})
            else:
                say(each)

    return show


def _sum_up(ids: "Affected", verb: str, dry_run: bool) -> None:
    note(f"{len(ids)} would be {verb}." if dry_run else f"{len(ids)} {verb}.")
    for parent, count in ids.left_to_parents.items():
        way = "retry" if verb == "retried" else "cancel"
        note(
            f"{count} left alone, as they belong to {parent}. To {way} that: llmjobs {_group_of(parent)} {way} {parent}"
        )
    for reason, count in Counter(each.message for each in ids.skipped).items():
        note(f"{count} skipped: {reason}")
    if ids.skipped:
        raise Exit(ExitCode.REFUSED)


def _group_of(parent_id: str) -> str:
    return {"batch": "batches", "wf": "workflows", "run": "runs"}[parent_id.partition("_")[0]]
