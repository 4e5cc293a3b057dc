"""What a payload asks for, and what is sent for it."""

import re
from dataclasses import dataclass
from typing import Any

from llmjobs import jsontext, limits
from llmjobs.config import Provider
from llmjobs.jsontext import dig

_BYTES_PER_TOKEN = 4
_USUAL_DIMENSIONS = 3072
_TOKENS_PER_ATTACHMENT = 1000
_ATTACHMENT = re.compile(r"data:[\w.+/-]+;base64,|[A-Za-z0-9+/]{1000}")


@dataclass(frozen=True)
class WantedJson:
    schema: Any
    param: str


@dataclass(frozen=True)
class TokenEstimate:
    likely: int
    # Low enough that a job is never refused on a mere overestimate.
    least: int


def wanted_json(endpoint: str, payload: dict[str, Any]) -> WantedJson | None:
    path: tuple[str, ...] = ("text", "format") if endpoint == "/v1/responses" else ("response_format",)
    kind = dig(payload, *path, "type")
    if kind not in ("json_object", "json_schema"):
        return None
    path += ("schema",) if endpoint == "/v1/responses" else ("json_schema", "schema")
    schema = dig(payload, *path) if kind == "json_schema" else {"type": "object"}
    return WantedJson({} if schema is None else schema, ".".join(path))


def estimate_tokens(payload: dict[str, Any]) -> TokenEstimate:
    """Providers charge a call against the token limit when it starts: its prompt, and the most it may answer."""
    caps = (payload.get(name) for name in ("max_completion_tokens", "max_output_tokens", "max_tokens"))
    answer = next((min(cap, 10**9) for cap in caps if type(cap) is int and cap > 0), 0)
    prompt = _prompt_bytes(payload) // _BYTES_PER_TOKEN + 1
    return TokenEstimate(likely=prompt + answer, least=prompt * 3 // 4 + answer)


def expected_answer_bytes(endpoint: str, payload: dict[str, Any]) -> int:
    """Only embeddings can make a small request into a very large answer."""
    texts, size = payload.get("input"), payload.get("dimensions")
    if endpoint != "/v1/embeddings" or not isinstance(texts, list) or isinstance(dig(texts, 0), int):
        return 0
    dimensions = size if type(size) is int and size > 0 else _USUAL_DIMENSIONS
    per_number = 6 if payload.get("encoding_format") == "base64" else 22
    return min(limits.ANSWER_BYTES, len(texts) * dimensions * per_number)


def _prompt_bytes(value: Any) -> int:
    if isinstance(value, str):
        return _TOKENS_PER_ATTACHMENT * _BYTES_PER_TOKEN if _ATTACHMENT.match(value) else len(value.encode())
    if isinstance(value, dict | list):
        return sum(map(_prompt_bytes, value.values() if isinstance(value, dict) else value))
    return _BYTES_PER_TOKEN


def request_body(endpoint: str, payload: dict[str, Any], provider: Provider, model: str, *, stream: bool) -> bytes:
    """The payload as given, but for the model's real name and what decides how the answer travels."""
    body = {name: value for name, value in payload.items() if name not in ("background", "stream", "stream_options")}
    body["model"] = model
    if stream:
        given = payload.get("stream_options")
        options = dict(given) if isinstance(given, dict) else {}
        if endpoint == "/v1/chat/completions" and provider.stream_usage:
            options["include_usage"] = True
        body |= {"stream": True} | ({"stream_options": options} if options else {})
    return jsontext.dump(body)
