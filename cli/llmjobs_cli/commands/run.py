"""`llmjobs run`"""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from llmjobs_cli.commands.batches import CallTimeout, Window
from llmjobs_cli.commands.options import PriorityOption, ReferenceOption, TagsOption, connect, tags_in
from llmjobs_cli.commands.submit import read_text
from llmjobs_cli.errors import CommandError, ExitCode
from llmjobs_cli.terminal import note, say

if TYPE_CHECKING:
    from llmjobs_cli.run.command import Command

_RESUME = "What was submitted keeps running. The same command picks it up, and pays for nothing twice."


def run(
    source: Annotated[
        str, Argument(help="A table, a folder of documents, one document or a batch file; here, or at s3://…")
    ],
    out: Annotated[
        str, Option("--out", "-o", help="A .csv, .tsv, .xlsx, .jsonl or .parquet file, or a folder at s3://…")
    ] = "results.csv",
    out_format: Annotated[
        Literal["jsonl", "csv", "parquet"] | None, Option("--format", help="Of an --out in S3. By default jsonl.")
    ] = None,
    prompt: Annotated[
        str | None, Option("--prompt", "-p", help="What to ask about each document or row. {{ Name }} is a row's cell.")
    ] = None,
    prompt_file: Annotated[Path | None, Option(help="The same, from a text file.")] = None,
    system: Annotated[str | None, Option(help="A system prompt.")] = None,
    schema: Annotated[Path | None, Option(help="A JSON Schema for the answer. Each field gets a column.")] = None,
    model: Annotated[
        list[str] | None, Option("--model", "-m", help="A provider's model, or a route. Repeat it to compare several.")
    ] = None,
    max_tokens: Annotated[int | None, Option(min=1, help="The longest that an answer may be.")] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="A field of the request, such as temperature=0.")
    ] = None,
    sample: Annotated[
        int | None, Option(min=1, metavar="N", help="Run only N rows, the same each time. The full run reuses them.")
    ] = None,
    expected: Annotated[
        list[str] | None, Option(metavar="[FIELD=]COLUMN", help="A column of right answers, to score each model by.")
    ] = None,
    sheet: Annotated[str | None, Option(help="The sheet to read, if several have the prompt's columns.")] = None,
    encoding: Annotated[str | None, Option(help="Of a table that is not Unicode, such as cp1252.")] = None,
    workflow: Annotated[
        str | None, Option(metavar="FILE", help="Steps for each row or document, in JSON or YAML; or long_document.")
    ] = None,
    step: Annotated[
        list[str] | None, Option(metavar="NAME", help="With --workflow, a step to write instead of the last ones.")
    ] = None,
    retry_failed: Annotated[bool, Option("--retry-failed", help="Run the rows that failed again.")] = False,
    fresh: Annotated[bool, Option("--fresh", help="Reuse no earlier answer, and pay for every row again.")] = False,
    estimate: Annotated[bool, Option("--estimate", help="Only say what it would cost. No model is called.")] = False,
    output_tokens: Annotated[
        int | None, Option(min=0, max=10**6, help="With --estimate, the tokens to assume for each answer (500).")
    ] = None,
    max_cost: Annotated[
        float | None, Option(metavar="USD", help="Stop once the run has cost this much, over all its tries.")
    ] = None,
    priority: PriorityOption = None,
    reference: ReferenceOption = None,
    tags: TagsOption = None,
    window: Window = None,
    call_timeout: CallTimeout = None,
) -> None:
    """Ask about each row of a table, or each document. The same command again resumes."""
    from llmjobs_cli.run.command import Command, planned
    from llmjobs_cli.run.journal import Journal
    from llmjobs_cli.run.options import Options
    from llmjobs_cli.run.summary import describe

    if prompt is not None and prompt_file:
        raise CommandError("Give --prompt or --prompt-file, not both.")
    if prompt and Path(prompt).suffix and os.path.isfile(prompt):  # noqa: PTH113 - Path's raises on a long prompt.
        raise CommandError(f"--prompt would send the file's name, not its text. Use --prompt-file {prompt}")
    if output_tokens is not None and not estimate:
        raise CommandError("--output-tokens is what --estimate assumes. To limit the answers, use --max-tokens.")
    options = Options(
        source=source,
        out=out,
        out_format=out_format,
        prompt=read_text(prompt_file) if prompt_file else prompt,
        system=system,
        schema=(read_text(schema), str(schema)) if schema else None,
        models=model or (),
        max_tokens=max_tokens,
        settings=settings or (),
        sheet=sheet,
        encoding=encoding,
        workflow=workflow,
        steps=step or (),
        sample=sample,
        expected=expected or (),
        retry_failed=retry_failed,
        fresh=fresh,
        max_cost=max_cost,
        priority=priority,
        reference=reference,
        tags=tags_in(tags),
        window=window,
        call_timeout=call_timeout,
        own_files=[Path(each) for each in (prompt_file, schema, workflow) if each],
    )
    with planned(options) as plans, connect() as client, Journal(options.out_file) as journal:
        command = Command(client, journal, plans)
        if not estimate:
            _run(command, options.out_file)
            return
        for name, each in zip(model or [""], command.estimates(output_tokens), strict=True):
            say(f"{name}\n{describe(each)}\n" if len(plans) > 1 else describe(each))


def _run(command: "Command", out: Path | None) -> None:
    try:
        summary = command.run()
    except KeyboardInterrupt:
        note(f"\nStopped. {_RESUME}")
        for each in command.runs:
            note(f"To stop paying for it: llmjobs runs cancel {each.id}")
        raise Exit(ExitCode.INTERRUPTED) from None
    except CommandError as error:
        if error.exit_code is ExitCode.UNAVAILABLE:
            note(_RESUME)
        raise
    say(f"{out or next((each.output.s3 for each in command.runs if each.output), 'No output')}: {summary}")
    command.report()
    errors = [each.error.message for each in command.runs if each.error]
    if command.stopped:
        note(f"Stopped. {command.stopped} The rows so far are written, and the same command runs the rest later.")
    elif summary.failed or errors or any(each.counts.failed for each in command.runs):
        note("\n".join([*errors, "The error column says why. The same command runs the rows whose input you correct."]))
        note("To try the failed rows again as they are, add --retry-failed.")
    else:
        return
    raise Exit(ExitCode.JOB_NOT_COMPLETED)
