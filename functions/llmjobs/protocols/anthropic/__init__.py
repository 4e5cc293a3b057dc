"""Anthropic's protocol. Messages go as they were given, and chat completions are translated both ways."""

from collections.abc import Mapping

from llmjobs.config import Provider
from llmjobs.protocols.anthropic import messages
from llmjobs.protocols.anthropic.models import Claude
from llmjobs.protocols.anthropic.to_chat import to_chat
from llmjobs.protocols.interface import Json, Protocol, RateHeaders, Request, whole_number
from llmjobs.protocols.openai import chat

_VERSION = "2026-10-21"
# It still takes sampling settings for older models, and on Bedrock the newer one serves only the newest models.
_EARLIER_VERSION = "2023-06-01"
_SAMPLING = ("temperature", "top_p", "top_k")


def _version(provider: Provider) -> str:
    given = {name.lower(): value for name, value in provider.headers.items()}
    return given.get("anthropic-version") or (_EARLIER_VERSION if provider.bedrock_region else _VERSION)


def _build_request(endpoint: str, payload: Json, provider: Provider, model: str, stream: bool) -> Request:
    claude = Claude.named(model)
    if endpoint == chat.FORMAT.endpoint:
        from llmjobs.protocols.anthropic.from_chat import from_chat  # Kept out of the api function's cold start.

        request = from_chat(payload, provider, claude)
    else:
        request = Request({name: value for name, value in payload.items() if name != "stream"})
    body = request.body
    body |= {"model": model} | ({"stream": True} if stream else {})
    body.setdefault("max_tokens", claude.usual_max_tokens)
    if _version(provider) >= _VERSION or claude.refuses_sampling:
        left_out = [name for name in _SAMPLING if body.pop(name, None) is not None]
        request.notes.extend(f"{name} was left out for {model}, which refuses it." for name in left_out)
    return request


def _path(endpoint: str, provider: Provider) -> str:
    # Anthropic's own SDKs leave the version out of the base URL, so gateways publish theirs without it.
    return "/messages" if (provider.base_url or "").endswith("/v1") else "/v1/messages"


def _rate_limits(headers: Mapping[str, str]) -> RateHeaders:
    # Input and output are limited apart. Only the input is known before a call, and `tokens` may tell either.
    tokens = "input-tokens" if "anthropic-ratelimit-input-tokens-limit" in headers else "tokens"
    names = ("requests-limit", "requests-remaining", f"{tokens}-limit", f"{tokens}-remaining")
    return RateHeaders(*(whole_number(headers.get(f"anthropic-ratelimit-{name}")) for name in names))


PROTOCOL = Protocol(
    wire_formats={chat.FORMAT.endpoint: messages.FORMAT, messages.FORMAT.endpoint: messages.FORMAT},
    build_request=_build_request,
    path=_path,
    rate_limits=_rate_limits,
    translate_answer=lambda endpoint, body, now: to_chat(body, now) if endpoint == chat.FORMAT.endpoint else body,
    headers=lambda provider: {"anthropic-version": _version(provider)},
    counts_max_tokens=False,
)
