"""`llmjobs batches`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from llmjobs_cli.commands import erasures
from llmjobs_cli.commands.options import (
    AsJson,
    Limit,
    PriorityOption,
    ReferenceOption,
    ReuseOption,
    TagsOption,
    TenantOption,
    WithReference,
    connect,
    group,
    tags_in,
)
from llmjobs_cli.commands.waiting import waiting_for
from llmjobs_cli.errors import ExitCode
from llmjobs_cli.terminal import moment, note, say, say_json, say_records, status_with_cause

if TYPE_CHECKING:
    from llmjobs.batches.schemas import BatchView
    from llmjobs_cli.client import Client

app = group("Files of requests. `llmjobs run` does it all in one command.")

BatchId = Annotated[str, Argument(help="The batch's id.")]
Wait = Annotated[bool, Option("--wait", "-w", help="Wait for the batch to end, showing its progress.")]
Window = Annotated[str | None, Option(help="Time for all lines to finish: 30m, 24h (the default), 7d at most.")]
CallTimeout = Annotated[int | None, Option(help="Seconds allowed for each call to the provider.")]
MaxCost = Annotated[float | None, Option(metavar="USD", help="The most to spend, over all rounds of the batch.")]
Status = Literal["validating", "failed", "in_progress", "finalizing", "completed", "expired", "cancelling", "cancelled"]


@app.command()
def create(
    file: Annotated[Path, Argument(help="JSON Lines, in OpenAI's batch format.")],
    priority: PriorityOption = None,
    reuse: ReuseOption = None,
    reference: ReferenceOption = None,
    tags: TagsOption = None,
    window: Window = None,
    call_timeout: CallTimeout = None,
    max_cost: MaxCost = None,
    webhook_url: Annotated[str | None, Option(help="Gets a signed event when the batch ends.")] = None,
    wait: Wait = False,
    as_json: AsJson = False,
) -> None:
    """Upload a file, start a batch of it, and print the batch's id."""
    from llmjobs_cli.run.batch_file import BatchFile

    endpoint, checked_tags = BatchFile(file).endpoint, tags_in(tags)
    with connect() as client:
        batch = client.batches.create(
            client.files.upload(file, purpose="batch").id,
            endpoint=endpoint,
            priority=priority,
            reuse=reuse,
            reference=reference,
            tags=checked_tags,
            completion_window=window,
            max_cost_usd=max_cost,
            timeout_seconds=call_timeout,
            webhook_url=webhook_url,
        )
        if wait or as_json:
            _show(client, batch, wait=wait, as_json=as_json)
        else:
            say(batch.id)


@app.command()
def get(batch_id: BatchId, wait: Wait = False, as_json: AsJson = False) -> None:
    """Show a batch, with its files or the faults in its input."""
    with connect() as client:
        _show(client, client.batches.get(batch_id), wait=wait, as_json=as_json)


@app.command("list")
def list_batches(
    status: Annotated[Status | None, Option()] = None,
    reference: WithReference = None,
    tenant: TenantOption = None,
    limit: Limit = 20,
    as_json: AsJson = False,
) -> None:
    """List batches, newest first."""
    with connect() as client:
        say_records(
            client.batches.list(status=status, reference=reference, tenant=tenant, limit=limit or None), as_json, _row
        )


@app.command()
def results(batch_id: BatchId, limit: Limit = 0) -> None:
    """Print the lines that have ended so far, in input order, as JSON Lines."""
    with connect() as client:
        for result in client.batches.results(batch_id, limit=limit or None):
            say_json(result.model_dump(mode="json", exclude={"body_url", "preview"}))


@app.command()
def cancel(batch_id: BatchId, as_json: AsJson = False) -> None:
    """Stop a batch. Finished results are kept."""
    with connect() as client:
        say_records([client.batches.cancel(batch_id)], as_json, _row)


@app.command()
def retry(batch_id: BatchId, max_cost: MaxCost = None, wait: Wait = False, as_json: AsJson = False) -> None:
    """Run again only the lines that did not complete."""
    with connect() as client:
        _show(client, client.batches.retry(batch_id, max_cost_usd=max_cost), wait=wait, as_json=as_json)


@app.command()
def delete(batch_id: BatchId, yes: erasures.Yes = False, wait: erasures.Wait = False, as_json: AsJson = False) -> None:
    """Stop a batch, and erase it with its jobs and result files. The file that it was made from stays."""
    with connect() as client:
        batch = client.batches.get(batch_id)
        if not yes:
            erasures.ask_first(f"This erases {batch.id} of {batch.tenant}, which is {batch.status}, with its results.")
        erasures.show_erasure(client, client.batches.delete(batch_id), wait=wait, as_json=as_json)
    note(f"To erase the file that it was made from too: llmjobs files delete {batch.input_file_id}")


def _show(client: "Client", batch: "BatchView", *, wait: bool, as_json: bool) -> None:
    if wait:
        from llmjobs_cli.run.progress import follow_batch

        note(batch.id)
        with waiting_for(batch.id, "llmjobs batches"):
            batch = follow_batch(client, batch.id)
    say_records([batch], as_json, _row)
    if not as_json:
        for name, file_id in (("Output", batch.output_file_id), ("Errors", batch.error_file_id)):
            if file_id:
                say(f"{name}: llmjobs files download {file_id}")
        for fault in batch.errors.data if batch.errors else ():
            say(f"Line {fault.line}: {fault.message}" if fault.line else fault.message)
    if wait and (batch.errors or batch.request_counts.failed):
        raise Exit(ExitCode.JOB_NOT_COMPLETED)


def _row(batch: "BatchView") -> dict[str, object]:
    status = status_with_cause(batch.status, "cost_cap_reached" if batch.stopped_by_cap else batch.waiting_for)
    cost = {"cost_usd": batch.usage.cost_usd if batch.usage else None, "created": moment(batch.created_at)}
    return {"id": batch.id, "status": status, "tenant": batch.tenant, **batch.request_counts.model_dump(), **cost}
