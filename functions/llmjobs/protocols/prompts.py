"""How large a payload's prompt is, and how large its answer may be. It reads all the endpoints' shapes alike."""

import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from llmjobs.jsontext import dig, objects
from llmjobs.protocols.endpoints import EMBEDDINGS
from llmjobs.protocols.parts import parts_in
from llmjobs.tokens import BYTES_PER_TOKEN, count_tokens, least_tokens

# For an image, or a PDF's page as a picture.
TOKENS_PER_PICTURE = 1000
_TOKENS_PER_MESSAGE = 4
# Other makers' tokenizers, and Claude's newest above all, cut a text finer than the one that we estimate.
_MOST_TOKENS_PER_ESTIMATED = 1.6
_MOST_PER_PICTURE = 5000
_MOST_PER_DOCUMENT = 60
# What a provider adds to the prompt to explain each of these to its model.
_MOST_INSTRUCTIONS = {"messages": 10, "tools": 700, "output_config": 200, "thinking": 40}
_TOKENS_BEFORE_THE_ANSWER = 3
_PROMPT_FIELDS = ("messages", "input", "prompt", "instructions", "system")
_JSON_FIELDS = ("tools", "functions", "response_format", "text", "output_config")
_NOT_SENT_AS_TEXT = {
    "type",
    "role",
    "id",
    "detail",
    "cache_control",
    "media_type",
    "file_id",
    "file_data",
    "filename",
    "signature",
    "encrypted_content",
}
# Providers leave earlier reasoning out of the prompt, and never read the rest.
_NOT_READ = ("metadata", "reasoning", "reasoning_content", "reasoning_details", "thinking", "summary", "extra_content")
_ATTACHMENT = re.compile(r"data:[\w.+/-]+;base64,|[A-Za-z0-9+/]{1000}")
_PICTURES = ("image_url", "input_image", "image", "input_audio")
_OWN_TOOLS = (None, "function", "custom")
_FETCHED_BY_THE_PROVIDER = ("previous_response_id", "conversation", "web_search_options", "mcp_servers", "container")
_THINKING_FIELDS = (
    ("thinking", "budget_tokens"),
    ("reasoning", "max_tokens"),
    ("reasoning", "effort"),
    ("reasoning_effort",),
)


@dataclass(frozen=True)
class PromptSize:
    # The tokens of its text, and the number of its images and recordings. Both leave out its files, as yet unread.
    tokens: int
    pictures: int
    # The cap on each answer, if the payload sets one, and how many answers it asks for.
    answer_cap: int | None
    answers: int
    # The provider adds input of its own, such as search results or a stored conversation.
    can_grow: bool
    # The service tier or speed that it asks for.
    tier: str | None
    # The tokens that it allows for thinking, or else the name of its effort.
    thinking: int | str | None = None

    def priced_as(self, way: str) -> str:
        """A live call is billed in the tier that it asks for, unless its reply names another."""
        return self.tier if self.tier and way in ("live", "background") else way


class Measured:
    """One walk over a payload, for what its cost depends on and for what it takes of a token limit."""

    def __init__(self, endpoint: str, payload: dict[str, Any]) -> None:
        self._endpoint, self._payload = endpoint, payload
        self._tokens = self._pictures = self._bytes = 0
        self._read: list[str] = []
        for name, value in payload.items():
            self._add(value, is_prompt=name in _PROMPT_FIELDS, is_read=name not in _NOT_READ)

    @property
    def charged_tokens(self) -> int:
        """Many providers charge a call against the limit when it starts: its bytes, and the most it may answer."""
        return self._bytes // BYTES_PER_TOKEN + 1 + answer_cap(self._payload)

    @property
    def least_tokens(self) -> int:
        return min(self._bytes // BYTES_PER_TOKEN + 1, sum(map(least_tokens, self._read)))

    @property
    def prompt(self) -> PromptSize:
        payload, tokens = self._payload, self._tokens
        if schemas := [payload[name] for name in _JSON_FIELDS if payload.get(name)]:
            # A schema is sent in a form that is shorter than its JSON.
            tokens += count_tokens(json.dumps(schemas, ensure_ascii=False, separators=(",", ":"))) * 2 // 3
        if self._endpoint == EMBEDDINGS:
            return PromptSize(max(1, tokens), self._pictures, answer_cap=0, answers=1, can_grow=False, tier=None)
        tools, answers = payload.get("tools"), payload.get("n")
        is_hosted = (tool.get("type") not in _OWN_TOOLS for tool in objects(tools))
        tier = "fast" if payload.get("speed") == "fast" else payload.get("service_tier")
        return PromptSize(
            tokens=tokens + _TOKENS_BEFORE_THE_ANSWER,
            pictures=self._pictures,
            answer_cap=answer_cap(payload) or None,
            answers=min(answers, 1000) if type(answers) is int and answers > 0 else 1,
            can_grow=any(is_hosted)
            or any(payload.get(name) is not None for name in _FETCHED_BY_THE_PROVIDER)
            or any(_links_a_file(payload.get(name)) for name in _PROMPT_FIELDS),
            tier=tier[:20] if isinstance(tier, str) and tier.isascii() and tier not in ("auto", "default") else None,
            thinking=_thinking_in(payload),
        )

    def _add(self, value: Any, *, is_prompt: bool, is_read: bool) -> None:
        if isinstance(value, str):
            self._tokens += count_tokens(value) if is_prompt else 0
            if _ATTACHMENT.match(value):
                self._bytes += TOKENS_PER_PICTURE * BYTES_PER_TOKEN
            else:
                self._bytes += len(value.encode(errors="replace"))
                self._read += [value] if is_read else []
        elif isinstance(value, list):
            for member in value:
                self._add(member, is_prompt=is_prompt, is_read=is_read)
        elif isinstance(value, dict):
            self._pictures += is_prompt and value.get("type") in _PICTURES and not value.get("file_id")
            is_prompt &= value.get("type") not in (*_PICTURES, "base64")
            self._tokens += _TOKENS_PER_MESSAGE * (is_prompt and "role" in value)
            for name, member in value.items():
                is_text = is_prompt and name not in _NOT_SENT_AS_TEXT
                self._add(member, is_prompt=is_text, is_read=is_read and name not in _NOT_READ)
        else:
            self._tokens += is_prompt and value is not None
            self._bytes += BYTES_PER_TOKEN


def measure_prompt(endpoint: str, payload: dict[str, Any]) -> PromptSize:
    return Measured(endpoint, payload).prompt


def answer_cap(payload: dict[str, Any]) -> int:
    """The most tokens that the payload allows its answer, or 0 if it does not say."""
    caps = (payload.get(name) for name in ("max_completion_tokens", "max_output_tokens", "max_tokens"))
    return next((min(cap, 10**9) for cap in caps if type(cap) is int and cap > 0), 0)


def tokens_at_most(endpoint: str, payload: dict[str, Any], documents: Iterable[str] = (), pages: int = 0) -> int:
    """An estimate of the prompt that errs high, since a client that is told too few shortens its prompt too late.

    `documents` is the text of the payload's files, and `pages` counts those that go as they are.
    """
    size = measure_prompt(endpoint, payload)
    text = size.tokens + sum(map(count_tokens, documents))
    added = sum(most for name, most in _MOST_INSTRUCTIONS.items() if payload.get(name))
    added += _MOST_PER_DOCUMENT * sum(
        part.get("type") == "document" for _, part in parts_in(payload, "messages", "content")
    )
    return math.ceil(text * _MOST_TOKENS_PER_ESTIMATED) + added + (size.pictures + pages) * _MOST_PER_PICTURE


def _thinking_in(payload: dict[str, Any]) -> int | str | None:
    for path in _THINKING_FIELDS:
        asked = dig(payload, *path)
        if type(asked) is int and asked > 0:
            return min(asked, 10**9)
        if isinstance(asked, str) and asked.isascii():
            return asked[:10]
    return None


def _links_a_file(value: Any) -> bool:
    if isinstance(value, dict):
        source = value.get("source")
        is_link = value.get("type") == "document" and isinstance(source, dict) and source.get("type") == "url"
        return is_link or "file_url" in value or _links_a_file(value.get("content"))
    return isinstance(value, list) and any(map(_links_a_file, value))
