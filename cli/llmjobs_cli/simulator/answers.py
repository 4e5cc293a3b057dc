"""What the simulator says in reply to a request body."""

import hashlib
import json
import re
from dataclasses import dataclass
from typing import Any

from llmjobs_cli.simulator.schema_example import example_of

Json = dict[str, Any]

CHARS_PER_TOKEN = 4
QUOTED_CHARS = 60


@dataclass(frozen=True)
class Answer:
    model: str
    prompt: str
    text: str
    input_tokens: int
    output_tokens: int
    truncated: bool
    max_tokens: int | None

    @property
    def pieces(self) -> list[str]:
        return re.findall(r"\S+\s*", self.text)

    @property
    def prompt_key(self) -> str:
        """The prompt if it is short; else its start and a hash, so that counting answers takes little memory."""
        if len(self.prompt) <= 200:
            return self.prompt
        return f"{self.prompt[:200]}#{hashlib.sha256(self.prompt.encode(errors='replace')).hexdigest()[:12]}"


def answer_to(request: Json, *, words: int) -> Answer:
    turns = request["messages"] if "messages" in request else request["input"]
    texts = [_text_of(turn) for turn in (turns if isinstance(turns, list) else [turns])]
    text = _json_answer(request) or _prose_answer(texts[-1], words)
    most = _token_cap(request)
    kept = text[: most * CHARS_PER_TOKEN] if most else text
    return Answer(request["model"], texts[-1], kept, sum(map(_tokens, texts)), _tokens(kept), kept != text, most)


def _token_cap(request: Json) -> int | None:
    for name in ("max_completion_tokens", "max_output_tokens", "max_tokens"):
        if most := request.get(name):
            if not isinstance(most, int):
                raise ValueError(f"{name} must be an integer, not {json.dumps(most)}")
            return most
    return None


def _text_of(content: object) -> str:
    if isinstance(content, dict):
        return _text_of(content.get("content") or content.get("text") or "")
    return " ".join(map(_text_of, content)) if isinstance(content, list) else str(content)


def _tokens(text: str) -> int:
    return -(-len(text) // CHARS_PER_TOKEN)


def _prose_answer(prompt: str, words: int) -> str:
    quote = " ".join(prompt[:QUOTED_CHARS].split()) + ("..." if len(prompt) > QUOTED_CHARS else "")
    text = f'Simulated answer to "{quote}". No model was called.'
    return text + " simulated" * (words - len(text.split()))


def _json_answer(request: Json) -> str | None:
    wanted = request.get("response_format") or (request.get("text") or {}).get("format") or {}
    if wanted.get("type") not in ("json_object", "json_schema"):
        return None
    schema = (wanted.get("json_schema") or wanted).get("schema")
    return json.dumps(example_of(schema) if schema else {"simulated": True})
