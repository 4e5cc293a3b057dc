"""`llmjobs workflows`"""

import json
from pathlib import Path
from time import sleep
from typing import TYPE_CHECKING, Annotated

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
    WithStatus,
    connect,
    group,
    with_tags,
)
from llmjobs_cli.commands.waiting import waiting_for
from llmjobs_cli.errors import CommandError, ExitCode
from llmjobs_cli.terminal import moment, note, say, say_json, say_records, say_table, status_with_cause

if TYPE_CHECKING:
    from llmjobs.workflows.schemas import ItemCounts, WorkflowView
    from llmjobs_cli.client import Client

app = group("Steps that depend on one another. `llmjobs run --workflow` runs them on a folder.")

WorkflowId = Annotated[str, Argument(help="The workflow's id.")]
Wait = Annotated[bool, Option("--wait", "-w", help="Wait for the workflow to end, showing its progress.")]
MaxCost = Annotated[float | None, Option(metavar="USD", help="The most to spend, over all rounds of the workflow.")]


@app.command()
def submit(
    file: Annotated[Path, Argument(help="The request, in JSON or YAML.")],
    given: Annotated[
        list[str] | None, Option("--input", metavar="NAME=TEXT", help="Sets a field of the input. May be repeated.")
    ] = None,
    input_file: Annotated[Path | None, Option(help="Fields of the input, in JSON or YAML.")] = None,
    model: Annotated[str | None, Option("--model", "-m", help="Replaces each step's own.")] = None,
    priority: PriorityOption = None,
    max_cost: MaxCost = None,
    reuse: ReuseOption = None,
    reference: ReferenceOption = None,
    tags: TagsOption = None,
    webhook_url: Annotated[str | None, Option(help="Gets a signed event when the workflow ends.")] = None,
    wait: Wait = False,
    as_json: AsJson = False,
) -> None:
    """Start a workflow, and print its id."""
    from llmjobs_cli.client import transport
    from llmjobs_cli.run.workflows.definition import read_object, read_workflow

    if odd := [each for each in given or () if "=" not in each]:
        raise CommandError(f"--input takes NAME=TEXT, not {odd[0]}. For a file, use --input-file.")
    body = with_tags(read_workflow(file, model), tags)
    texts = dict(each.split("=", 1) for each in given or ())
    body["input"] = body.get("input", {}) | (read_object(input_file) if input_file else {}) | texts
    body |= transport.given(
        priority=priority, reuse=reuse, max_cost_usd=max_cost, reference=reference, webhook_url=webhook_url
    )
    with connect() as client:
        workflow = client.workflows.submit(**body)
        if wait or as_json:
            _show(client, workflow, wait=wait, as_json=as_json)
        else:
            say(workflow.id)


@app.command()
def get(workflow_id: WorkflowId, wait: Wait = False, as_json: AsJson = False) -> None:
    """Show a workflow's steps, and the answers of its last ones."""
    with connect() as client:
        _show(client, client.workflows.get(workflow_id), wait=wait, as_json=as_json)


@app.command("list")
def list_workflows(
    status: WithStatus = None,
    reference: WithReference = None,
    tenant: TenantOption = None,
    limit: Limit = 20,
    as_json: AsJson = False,
) -> None:
    """List workflows, newest first."""
    with connect() as client:
        found = client.workflows.list(status=status, reference=reference, tenant=tenant, limit=limit or None)
        say_records(found, as_json, _row)


@app.command()
def items(workflow_id: WorkflowId, step: Annotated[str, Argument(help="The step's name.")], limit: Limit = 0) -> None:
    """Print a step's items and their answers, in input order, as JSON Lines."""
    with connect() as client:
        for item in client.workflows.items(workflow_id, step, limit=limit or None):
            say_json(item)


@app.command()
def cancel(workflow_id: WorkflowId, as_json: AsJson = False) -> None:
    """Stop a workflow. Finished answers are kept."""
    with connect() as client:
        say_records([client.workflows.cancel(workflow_id)], as_json, _row)


@app.command()
def retry(workflow_id: WorkflowId, max_cost: MaxCost = None, wait: Wait = False, as_json: AsJson = False) -> None:
    """Run again only what did not complete."""
    with connect() as client:
        _show(client, client.workflows.retry(workflow_id, max_cost_usd=max_cost), wait=wait, as_json=as_json)


@app.command()
def delete(
    workflow_id: WorkflowId, yes: erasures.Yes = False, wait: erasures.Wait = False, as_json: AsJson = False
) -> None:
    """Stop a workflow, and erase it with its input and its jobs. The files that it read stay."""
    with connect() as client:
        workflow = client.workflows.get(workflow_id)
        if not yes:
            erasures.ask_first(f"This erases {workflow.id} of {workflow.tenant}, which is {workflow.status}.")
        erasures.show_erasure(client, client.workflows.delete(workflow_id), wait=wait, as_json=as_json)


def _show(client: "Client", workflow: "WorkflowView", *, wait: bool, as_json: bool) -> None:
    if wait:
        from llmjobs_cli.run.workflows.progress import StepBars

        note(workflow.id)
        with waiting_for(workflow.id, "llmjobs workflows"), StepBars(workflow.steps) as bars:
            while not workflow.status.is_final:
                bars.show([workflow])
                sleep(1)
                workflow = client.workflows.get(workflow.id)
            bars.show([workflow])
    say_records([workflow], as_json, _row)
    if not as_json:
        _show_steps(workflow)
    if wait and workflow.status != "completed":
        raise Exit(ExitCode.JOB_NOT_COMPLETED)


def _counts(counts: "ItemCounts") -> list[int]:
    return [counts.total, counts.completed, counts.failed - counts.cancelled, counts.cancelled]


def _show_steps(workflow: "WorkflowView") -> None:
    say()
    say_table(
        ["step", "status", "needs", "total", "completed", "failed", "cancelled", "cost_usd"],
        [
            [name, step.status, ", ".join(step.needs) or None, *_counts(step.counts), step.usage.cost_usd]
            for name, step in workflow.steps.items()
        ],
    )
    needed = {name for step in workflow.steps.values() for name in step.needs}
    for name, step in workflow.steps.items():
        lines = [*step.notes, *([f"{step.error.code}: {step.error.message}"] if step.error else [])]
        is_shown = name == workflow.output if workflow.output else name not in needed
        if is_shown and step.counts.completed:
            answer = step.output_text if step.output_json is None else json.dumps(step.output_json, ensure_ascii=False)
            lines.append(answer or f"llmjobs workflows items {workflow.id} {name}")
        if lines:
            say("\n".join([f"\n{name}:", *lines]))


def _row(workflow: "WorkflowView") -> dict[str, object]:
    status = status_with_cause(workflow.status, workflow.waiting_for)
    done = sum(step.status.is_done for step in workflow.steps.values())
    return {
        "id": workflow.id,
        "status": status,
        "tenant": workflow.tenant,
        "steps": f"{done} of {len(workflow.steps)}",
        "cost_usd": workflow.usage.cost_usd,
        "created": moment(workflow.created_at),
    }
