"""Tells what kind of input the command was given."""

from collections.abc import Sequence
from pathlib import Path

from llmjobs_cli.errors import CommandError
from llmjobs_cli.run.batch_file import BatchFile
from llmjobs_cli.run.documents import READABLE, TO_CONVERT, Documents, how_to_convert
from llmjobs_cli.run.inputs import Inputs
from llmjobs_cli.run.question import Question
from llmjobs_cli.run.schema import json_schema_format
from llmjobs_cli.run.tables.reading import OTHER_TABLES, TABLES, WORKBOOKS
from llmjobs_cli.run.tables.table_rows import TableRows


def inputs_of(
    source: Path,
    *,
    prompt: str | None,
    schema: tuple[str, str] | None,
    model: str | None,
    sheet: str | None,
    leave_out: Sequence[Path],
) -> Inputs:
    """`schema` is its text and its file's name."""
    if not source.exists():
        raise CommandError(f"There is no file or folder {source}.")
    kind = None if source.is_dir() else source.suffix.lower()
    if sheet is not None and kind not in WORKBOOKS:
        raise CommandError(f"--sheet names a sheet of a workbook, and {source} is not one.")
    if kind in OTHER_TABLES:
        raise CommandError(f"A {kind} file cannot be read. Save it as .xlsx or as CSV in UTF-8.")
    if kind in TO_CONVERT:
        raise CommandError(how_to_convert(source))
    has_question = prompt is not None or schema is not None
    if kind is not None and kind not in READABLE + TABLES:
        if has_question:
            raise CommandError(
                f"{source} is taken as a batch file, whose lines hold their own prompt and schema. "
                f"These kinds are read as documents: {' '.join(READABLE)}. These are tables: {' '.join(TABLES)}"
            )
        return BatchFile(source, model)
    if kind == ".txt" and not has_question:
        try:
            return BatchFile(source, model)
        except CommandError as error:
            error.add_note("If it is a document and not a batch file, say what to ask about it with --prompt.")
            raise
    if not prompt or not prompt.strip():
        each = "row, naming columns as {{ Column name }}" if kind in TABLES else "document"
        raise CommandError(f"Say what to ask about each {each}, with --prompt or --prompt-file.")
    if not model:
        raise CommandError("Name a model or a route with --model.")
    question = Question(model, prompt, json_schema_format(*schema) if schema else None)
    return TableRows(source, question, sheet) if kind in TABLES else Documents(source, question, leave_out=leave_out)
