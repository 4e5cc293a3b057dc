"""Takes the sample contracts to a spreadsheet, as `llmjobs run` does, and shows it."""

import json
import textwrap
from pathlib import Path

from llmjobs_cli.client import Client
from llmjobs_cli.demo.tour import QUESTION
from llmjobs_cli.run.documents import Documents
from llmjobs_cli.run.grid import grid
from llmjobs_cli.run.journal import Journal
from llmjobs_cli.run.question import Question
from llmjobs_cli.run.runs import Run
from llmjobs_cli.run.schema import json_schema_format
from llmjobs_cli.terminal import say, say_table

PROMPT = "Extract the key terms of this contract."
_CONTRACTS = Path(__file__).with_name("contracts")
_FIELDS = {
    "parties": {"type": "array", "items": {"type": "string"}},
    "term_months": {"type": "integer"},
    "governing_law": {"type": "string"},
}
_SCHEMA = {"type": "object", "properties": _FIELDS, "required": list(_FIELDS), "additionalProperties": False}


def to_spreadsheet(client: Client, model: str, out: Path, scratch: Path, *, with_schema: bool, minutes: int) -> bool:
    """Whether every row completed."""
    answer_format = json_schema_format(json.dumps(_SCHEMA), "terms.json") if with_schema else None
    question = Question(model, PROMPT if with_schema else QUESTION, answer_format)
    say("\nNow the same contracts to a spreadsheet, as this command would do it:")
    schema = " --schema terms.json" if with_schema else ""
    say(f"  llmjobs run contracts/ --model {model} --prompt '{question.prompt}'{schema} --out {out.name}\n")
    # The journal goes with the service, which ends with the demo.
    with Journal(scratch / out.name) as journal:
        run = Run(client, journal, Documents(_CONTRACTS, question), {"completion_window": f"{minutes}m"})
        summary = run.to(out)
        columns = [column for column in zip(*grid(run.rows), strict=True) if set(column[1:]) != {None}]
    headings, *rows = zip(*([_short(cell) for cell in column] for column in columns), strict=True)
    say_table([str(heading) for heading in headings], rows)
    say(f"\n{summary}")
    return not summary.failed


def _short(cell: object) -> object:
    return textwrap.shorten(cell, 40, placeholder=" ...") if isinstance(cell, str) else cell
