"""`llmjobs run`"""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from llmjobs_cli.commands.batches import CallTimeout, Window
from llmjobs_cli.commands.options import PriorityOption, ReferenceOption, connect
from llmjobs_cli.commands.submit import read_text
from llmjobs_cli.errors import CommandError, ExitCode
from llmjobs_cli.terminal import note, say

_RESUME = "What was submitted keeps running. The same command picks it up, and pays for nothing twice."


def run(
    source: Annotated[
        Path, Argument(help="A folder of documents, one document, a table (.xlsx, .csv, .tsv), or a batch file.")
    ],
    out: Annotated[Path, Option("--out", "-o", help="A .csv, .tsv, .xlsx or .jsonl file.")] = Path("results.csv"),
    prompt: Annotated[
        str | None, Option("--prompt", "-p", help="What to ask about each document or row. {{ Name }} is a row's cell.")
    ] = None,
    prompt_file: Annotated[Path | None, Option(help="The same, from a text file.")] = None,
    schema: Annotated[Path | None, Option(help="A JSON Schema for the answer. Each field gets a column.")] = None,
    model: Annotated[
        str | None, Option("--model", "-m", help="A provider's model, or a route. Replaces a batch file's own.")
    ] = None,
    sheet: Annotated[str | None, Option(help="The sheet to read, if several have the prompt's columns.")] = None,
    workflow: Annotated[
        str | None, Option(metavar="FILE", help="Steps to run on the documents, in JSON or YAML; or long_document.")
    ] = None,
    step: Annotated[
        list[str] | None, Option(metavar="NAME", help="With --workflow, a step to write instead of the last ones.")
    ] = None,
    retry_failed: Annotated[bool, Option("--retry-failed", help="Run the rows that failed again.")] = False,
    fresh: Annotated[bool, Option("--fresh", help="Forget earlier answers, and pay for every row again.")] = False,
    estimate: Annotated[bool, Option("--estimate", help="Only say what it would cost. No model is called.")] = False,
    output_tokens: Annotated[
        int | None, Option(min=0, max=10**6, help="With --estimate, the tokens to assume for each answer (500).")
    ] = None,
    max_cost: Annotated[
        float | None, Option(metavar="USD", help="Stop once the rows have cost this much, earlier commands' included.")
    ] = None,
    priority: PriorityOption = None,
    reference: ReferenceOption = None,
    window: Window = None,
    call_timeout: CallTimeout = None,
) -> None:
    """Run documents, a table or a batch file to a spreadsheet. The same command again resumes."""
    from llmjobs_cli.run.estimates import describe
    from llmjobs_cli.run.journal import Journal
    from llmjobs_cli.run.runs import Run
    from llmjobs_cli.run.sheets import check_writable
    from llmjobs_cli.run.sources import inputs_of

    if prompt is not None and prompt_file:
        raise CommandError("Give --prompt or --prompt-file, not both.")
    if prompt and Path(prompt).suffix and os.path.isfile(prompt):  # noqa: PTH113 - Path's raises on a long prompt.
        raise CommandError(f"--prompt would send the file's name, not its text. Use --prompt-file {prompt}")
    if max_cost is not None and not 0 < max_cost <= 10**9:
        raise CommandError("--max-cost takes US dollars above 0, such as 20 or 0.5.")
    if output_tokens is not None and not estimate:
        raise CommandError("--output-tokens is what --estimate assumes. It does not limit the answers.")
    given = [path for path in (source, prompt_file, schema) if path]
    if workflow is not None and (estimate or sheet is not None):
        raise CommandError(f"{'--estimate' if estimate else '--sheet'} cannot be used with --workflow.")
    if step and workflow is None:
        raise CommandError("--step names a step of a --workflow.")
    check_writable(out, given)
    prompt = read_text(prompt_file) if prompt_file else prompt
    named_schema = (read_text(schema), str(schema)) if schema else None
    if workflow is not None:
        from llmjobs_cli.run.workflows.command import options_of, run_workflows
        from llmjobs_cli.run.workflows.tasks import Tasks, body_of

        body = body_of(workflow, prompt=prompt, schema=named_schema, model=model, call_timeout=call_timeout)
        tasks = Tasks(source, body, workflow, [out, Path(workflow), *given[1:]])
        options = options_of(window, priority, reference)
        run_workflows(tasks, out, options, max_cost=max_cost, steps=step or (), retry_failed=retry_failed, fresh=fresh)
        return
    inputs = inputs_of(
        source,
        prompt=prompt,
        schema=named_schema,
        model=model,
        sheet=sheet,
        leave_out=[out, *given[1:]],
    )
    with connect() as client, Journal(out) as journal:
        try:
            work = Run(
                client,
                journal,
                inputs,
                {
                    "priority": priority,
                    "reference": reference,
                    "completion_window": window,
                    "timeout_seconds": call_timeout,
                    "max_cost_usd": max_cost,
                },
            )
            if estimate:
                say(describe(work.estimate(retry_failed=retry_failed, fresh=fresh, output_tokens=output_tokens)))
                return
            summary = work.to(out, retry_failed=retry_failed, fresh=fresh)
        except KeyboardInterrupt:
            note(f"\nStopped. {_RESUME}")
            for submitted in journal.uncollected():
                if submitted.batch_id:
                    note(f"To stop paying for it: llmjobs batches cancel {submitted.batch_id}")
            raise Exit(ExitCode.INTERRUPTED) from None
        except CommandError as error:
            if error.exit_code is ExitCode.UNAVAILABLE and journal.uncollected():
                note(_RESUME)
            raise
    say(f"{out}: {summary}")
    if work.stopped:
        note(f"Stopped. {work.stopped} The rows so far are written, and the same command runs the rest later.")
        raise Exit(ExitCode.JOB_NOT_COMPLETED)
    if summary.failed:
        note("The error column says why. The same command runs the rows whose input you correct.")
        note("To try the failed rows again as they are, add --retry-failed.")
        raise Exit(ExitCode.JOB_NOT_COMPLETED)
