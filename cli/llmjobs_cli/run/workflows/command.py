"""What `llmjobs run --workflow` says, and how it exits."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter, ValidationError
from typer import Exit

from llmjobs.batches.schemas import CompletionWindow, window_seconds
from llmjobs_cli.client.transport import given
from llmjobs_cli.commands.options import connect
from llmjobs_cli.errors import CommandError, ExitCode
from llmjobs_cli.run.journal import Journal
from llmjobs_cli.run.workflows.definition import Body
from llmjobs_cli.run.workflows.runs import WorkflowRun
from llmjobs_cli.run.workflows.tasks import Tasks
from llmjobs_cli.terminal import note, say

_RESUME = "What was submitted keeps running. The same command picks it up, and pays for nothing twice."
_SHOWN = 5


def options_of(window: str | None, priority: str | None, reference: str | None) -> Body:
    if window is None:
        return given(priority=priority, reference=reference)
    try:
        seconds = window_seconds(TypeAdapter(CompletionWindow).validate_python(window))
    except ValidationError:
        raise CommandError("--window takes minutes, hours or days, such as 30m or 24h, up to 7d.") from None
    return given(priority=priority, reference=reference, expires_in_seconds=seconds)


def run_workflows(
    tasks: Tasks,
    out: Path,
    options: Body,
    *,
    max_cost: float | None,
    steps: Sequence[str],
    retry_failed: bool,
    fresh: bool,
) -> None:
    with connect() as client, Journal(out) as journal:
        run = WorkflowRun(client, journal, tasks, options, max_cost=max_cost, steps=steps)
        try:
            summary = run.to(out, retry_failed=retry_failed, fresh=fresh)
        except KeyboardInterrupt:
            note(f"\nStopped. {_RESUME}")
            for workflow_id in run.unfinished[:_SHOWN]:
                note(f"To stop paying for it: llmjobs workflows cancel {workflow_id}")
            if len(run.unfinished) > _SHOWN:
                note("For the others, see: llmjobs workflows list --status in_progress --limit 0")
            raise Exit(ExitCode.INTERRUPTED) from None
        except CommandError:
            if run.unfinished:
                note(_RESUME)
            raise
    say(f"{out}: {summary}")
    if run.stopped:
        note(f"Stopped. {run.stopped} The rows so far are written, and the same command runs the rest later.")
    elif summary.failed or run.errors:
        for name, error in list(run.errors.items())[:_SHOWN]:
            note(f"{name}: {error.message}")
        note("The error column says why. To run again only what did not complete, add --retry-failed.")
    else:
        return
    raise Exit(ExitCode.JOB_NOT_COMPLETED)
