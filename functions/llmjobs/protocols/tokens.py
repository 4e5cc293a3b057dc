"""Guesses at a payload's size in tokens, without any model's tokenizer."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from llmjobs.tokens import BYTES_PER_TOKEN

_TOKENS_PER_ATTACHMENT = 1000
_ATTACHMENT = re.compile(r"data:[\w.+/-]+;base64,|[A-Za-z0-9+/]{1000}")
_UNSPACED = "\u0e00-\u0eff\u3040-\u9fff"
# Tokenizers split at spaces first, so a word is at least one token, in any script. So are a few characters of Thai,
# Japanese or Chinese, which have no spaces. A rule of dashes is one word, however long.
_AT_LEAST_A_TOKEN = re.compile(rf"[{_UNSPACED}]{{1,4}}|[-=_*#.~]{{8,}}|[^\s{_UNSPACED}]{{1,16}}")
# Providers leave earlier reasoning out of the prompt, and never read the rest.
_NOT_READ = ("metadata", "reasoning", "reasoning_content", "reasoning_details", "thinking", "summary", "extra_content")


@dataclass(frozen=True)
class TokenEstimate:
    # The prompt, and the most that may be answered.
    likely: int
    # What the prompt alone takes past all doubt.
    least: int


def estimate_tokens(payload: dict[str, Any]) -> TokenEstimate:
    """Many providers charge a call against the token limit when it starts: its prompt, and the most it may answer."""
    prompt = _prompt_bytes(payload) // BYTES_PER_TOKEN + 1
    return TokenEstimate(likely=prompt + answer_cap(payload), least=min(prompt, least_tokens(_texts(payload))))


def answer_cap(payload: dict[str, Any]) -> int:
    """The most tokens that the payload allows its answer, or 0 if it does not say."""
    caps = (payload.get(name) for name in ("max_completion_tokens", "max_output_tokens", "max_tokens"))
    return next((min(cap, 10**9) for cap in caps if type(cap) is int and cap > 0), 0)


def least_tokens(texts: Iterable[str]) -> int:
    return sum(_AT_LEAST_A_TOKEN.subn("", text)[1] for text in texts)


def _prompt_bytes(value: Any) -> int:
    if isinstance(value, str):
        return _TOKENS_PER_ATTACHMENT * BYTES_PER_TOKEN if _ATTACHMENT.match(value) else len(value.encode())
    if isinstance(value, dict | list):
        return sum(map(_prompt_bytes, value.values() if isinstance(value, dict) else value))
    return BYTES_PER_TOKEN


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        if not _ATTACHMENT.match(value):
            yield value
    elif isinstance(value, dict):
        for name, member in value.items():
            if name not in _NOT_READ:
                yield from _texts(member)
    elif isinstance(value, list):
        for member in value:
            yield from _texts(member)
