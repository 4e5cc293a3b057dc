"""A table's rows as a run's inputs."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from llmjobs import jsontext, limits
from llmjobs.protocols import CHAT, Endpoint
from llmjobs_cli.client import Client
from llmjobs_cli.errors import CommandError
from llmjobs_cli.run.inputs import Input, fingerprint
from llmjobs_cli.run.journal import Journal
from llmjobs_cli.run.question import Question
from llmjobs_cli.run.tables.cells import ErrorValue, SourceCell, is_blank, text_of
from llmjobs_cli.run.tables.reading import read_table

_PLACEHOLDER = re.compile(r"\{\{([^{}]*)\}\}")


class TableRows:
    """A row is known by its prompt alone, so equal prompts are paid for once, and sorting the table costs nothing."""

    def __init__(self, path: Path, question: Question, sheet: str | None = None) -> None:
        self._question, self._shape = question, question.shape()
        pieces = _PLACEHOLDER.split(question.prompt)
        self._texts, columns = pieces[::2], [name.strip() for name in pieces[1::2]]
        if "" in columns:
            raise CommandError("The prompt has a {{ }} without a column's name in it.")
        self._table = read_table(path, list(dict.fromkeys(columns)), sheet)
        self._indexes = [self._table.index_of(column) for column in columns]
        self.endpoint: Endpoint = CHAT
        self.headings: Sequence[str] = self._table.headings
        self.settings: Mapping[str, str] = question.settings()
        self.items: Sequence[Input] = [self._item(line, *row) for line, row in enumerate(self._table.rows, 1)]

    def requests(self, items: Sequence[Input], client: Client, journal: Journal) -> Iterator[dict[str, Any]]:
        return ({"custom_id": item.name, "body": self._question.body(self._prompt(item.cells))} for item in items)

    def place_of(self, line: int) -> str:
        return f"{self._table.place}, row {self._table.rows[line - 1][0]}"

    def _prompt(self, cells: Sequence[SourceCell]) -> str:
        """In one pass, so that a cell's own {{ … }} stays text."""
        values = [text_of(cells[index]).strip() for index in self._indexes]
        return "".join(text + value for text, value in zip(self._texts, [*values, ""], strict=True))

    def _item(self, line: int, number: int, cells: tuple[SourceCell, ...]) -> Input:
        prompt, fault = self._prompt(cells), None
        for index in self._indexes:
            if isinstance(cells[index], ErrorValue):
                fault = f"The cell under {self.headings[index]!r} holds the error {cells[index]}."
        if len(jsontext.dump(self._question.body(prompt))) > limits.REQUEST_BYTES - limits.KB:
            fault = f"The row's prompt is over {limits.REQUEST_BYTES // limits.MB} MB."
        key = fingerprint(prompt, self.settings["schema"], self.settings["model"])
        is_empty = all(is_blank(cells[index]) for index in self._indexes)
        return Input(f"row {number}", line, key, self._shape, fault, cells, is_empty)
