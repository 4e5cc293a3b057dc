"""Reading a stored answer, the same way for each endpoint."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from llmjobs.protocols.registry import format_of
from llmjobs.protocols.text import json_in, split_reasoning


@dataclass(frozen=True)
class Answer:
    """The first choice in a body, as callers are shown it."""

    # Never the reasoning.
    text: str | None = None
    json: Any = None
    # In the order of the inputs.
    vectors: list[Any] | None = None
    finish_reason: str | None = None
    calls_tools: bool = False
    # The one value that stands for it, as in a sheet's cell: its JSON, text, vector, vectors or tool calls.
    value: Any = None
    choices: int = 0
    # Its stream began with reasoning that nothing marked as such until it had ended.
    streamed_reasoning: bool = False


def read_answer(endpoint: str, body: Any, *, wants_json: bool = False) -> Answer:
    if not (choices := format_of(endpoint).choices(body)):
        return Answer()
    first = choices[0]
    text, streamed_reasoning = split_reasoning(first.text or "")
    parsed, value = None, text if text and not first.calls_tools else first.content
    if wants_json and text.strip() and not first.calls_tools:
        with suppress(ValueError):
            parsed = value = json_in(text)
    if first.vectors is not None:
        value = first.vectors[0] if len(first.vectors) == 1 else first.vectors
    return Answer(
        text=text or (None if first.text else first.text),
        json=parsed,
        vectors=first.vectors,
        finish_reason=first.finish_reason,
        calls_tools=first.calls_tools,
        value=value,
        choices=len(choices),
        streamed_reasoning=streamed_reasoning,
    )
