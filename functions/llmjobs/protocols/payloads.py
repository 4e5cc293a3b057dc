"""What a payload asks for."""

from typing import Any

from llmjobs import jsontext
from llmjobs.config import Provider
from llmjobs.protocols.interface import Schema
from llmjobs.protocols.registry import format_of, protocol_of
from llmjobs.protocols.tokens import estimate_tokens as estimate_tokens


def wanted_json(endpoint: str, payload: dict[str, Any]) -> Schema | None:
    return format_of(endpoint).wanted_json(payload)


def expected_answer_bytes(endpoint: str, payload: dict[str, Any]) -> int:
    return format_of(endpoint).expected_answer_bytes(payload)


WantedJson = Schema


def request_body(endpoint: str, payload: dict[str, Any], provider: Provider, model: str, *, stream: bool) -> bytes:
    return jsontext.dump(protocol_of(provider).request(endpoint, payload, provider, model, stream=stream).body)
