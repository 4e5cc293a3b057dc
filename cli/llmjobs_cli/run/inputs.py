"""What a run is made of, whether it comes from a folder, a batch file or a table."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from llmjobs.ids import digest
from llmjobs.protocols import Endpoint
from llmjobs_cli.client import Client
from llmjobs_cli.run.journal import Journal
from llmjobs_cli.run.schema import Shape
from llmjobs_cli.run.tables.cells import SourceCell


@dataclass(frozen=True, slots=True)
class Input:
    name: str
    # Its line in any batch that is made of it, so that the service's line numbers are those of the user's file.
    line: int
    # Changes with anything that could change the answer. Items with one key share one call.
    key: str
    # None unless the answer is JSON.
    shape: Shape | None = None
    # Why it cannot be sent.
    fault: str | None = None
    # A table's row, which the output repeats.
    cells: Sequence[SourceCell] = ()
    # It has nothing to ask about.
    is_empty: bool = False


class Inputs(Protocol):
    items: Sequence[Input]
    endpoint: Endpoint
    # Those of the items' `cells`. Without any, the output has the column `name`.
    headings: Sequence[str]
    # What all the items share, by the name that the user knows it by.
    settings: Mapping[str, str]

    def requests(self, items: Sequence[Input], client: Client, journal: Journal) -> Iterator[dict[str, Any]]:
        """The batch line of each of `items`, in order."""

    def place_of(self, line: int) -> str:
        """How to point the user to a line."""


def fingerprint(*parts: object) -> str:
    return digest(json.dumps(parts))
