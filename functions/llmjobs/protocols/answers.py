"""Reading a provider's answer, the same way for each endpoint."""

import re
from dataclasses import dataclass
from typing import Any

from llmjobs import jsontext
from llmjobs.errors import RequestError
from llmjobs.jsontext import dig, objects
from llmjobs.tally import UNKNOWN_CALL, Tally

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
# Groq, and servers with no reasoning parser, leave a model's reasoning at the start of its text.
_THINKING = re.compile(r"\s*<think>.*?(</think>|\Z)", re.DOTALL)

# Other providers' words for an answer that did not reach its end. Gemini adds a detail after a colon.
_UNFINISHED = {
    "abort": "error",
    "aborted": "error",
    "function_call_filter": "error",
    "insufficient_system_resource": "error",
    "malformed_function_call": "error",
    "network_error": "error",
    "repetition": "error",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "model_length": "length",
    "blocklist": "content_filter",
    "model_armor": "content_filter",
    "prohibited_content": "content_filter",
    "recitation": "content_filter",
    "refusal": "content_filter",
    "safety": "content_filter",
    "sensitive": "content_filter",
    "spii": "content_filter",
}


@dataclass(frozen=True)
class Choice:
    text: str | None = None
    finish_reason: str | None = None
    refusal: str | None = None
    calls_tools: bool = False
    # Embeddings, images or audio.
    has_media: bool = False


def choices_in(endpoint: str, body: Any) -> list[Choice]:
    """Empty unless the body holds a finished answer. Reasoning that is sent apart is never part of `text`."""
    if endpoint == "/v1/embeddings":
        vectors = objects(dig(body, "data"))
        return [Choice(has_media=True)] if vectors and all(each.get("embedding") for each in vectors) else []
    if endpoint == "/v1/responses":
        return _response_choices(body)
    choices = objects(dig(body, "choices"))
    return [_chat_choice(each) for each in choices] if all(map(_is_finished, choices)) else []


def _is_finished(choice: dict[str, Any]) -> bool:
    # Gemini leaves the message out when it was stopped with nothing to put in it.
    reason = _finish_reason(choice)
    return bool(reason) and (isinstance(choice.get("message"), dict) or reason in ("content_filter", "length"))


def _finish_reason(choice: dict[str, Any]) -> str:
    reason = str(choice.get("finish_reason") or "").partition(":")[0].lower()[:50]
    return _UNFINISHED.get(reason, reason)


def _chat_choice(choice: dict[str, Any]) -> Choice:
    message = choice["message"] if isinstance(choice.get("message"), dict) else {}
    content = message.get("content")
    return Choice(
        text=content if isinstance(content, str) else joined(objects(content), "text", "text"),
        finish_reason=_finish_reason(choice),
        refusal=str(message["refusal"]) if message.get("refusal") else None,
        calls_tools=bool(message.get("tool_calls") or message.get("function_call")),
        has_media=bool(message.get("audio") or message.get("images")),
    )


def _response_choices(body: Any) -> list[Choice]:
    status = dig(body, "status")
    if status not in ("completed", "incomplete") or not isinstance(body.get("output"), list):
        return []
    items = objects(body["output"])
    messages = [item for item in items if item.get("type") == "message" and not is_commentary(item)]
    parts = [part for item in messages for part in objects(item.get("content"))]
    kinds = [str(item.get("type")) for item in items]
    # A hosted tool's call followed by a message is only a step on the way to that message.
    calls_tools = "function_call" in kinds or (bool(kinds) and kinds[-1] not in ("message", "reasoning"))
    if status == "incomplete":
        finish_reason = "content_filter" if dig(body, "incomplete_details", "reason") == "content_filter" else "length"
    else:
        finish_reason = "tool_calls" if calls_tools else "stop"
    return [
        Choice(
            text=joined(parts, "output_text", "text"),
            finish_reason=finish_reason,
            refusal=joined(parts, "refusal", "refusal"),
            calls_tools=calls_tools,
            has_media="image_generation_call" in kinds,
        )
    ]


def is_commentary(item: Any) -> bool:
    """What a model says on the way, such as "Searching.", is no part of its answer."""
    return bool(dig(item, "phase") == "commentary")


def joined(parts: list[dict[str, Any]], kind: str, field: str) -> str | None:
    texts = [part[field] for part in parts if part.get("type") == kind and isinstance(part.get(field), str)]
    return "".join(texts) if texts else None


def after_thinking(text: str) -> str:
    thinking = _THINKING.match(text)
    return text[thinking.end() :] if thinking else text


def unfenced(text: str) -> str:
    """`text` without what models put around JSON: their reasoning before it, and a code fence."""
    text = after_thinking(text)
    fenced = _FENCED.fullmatch(text.strip())
    return fenced[1] if fenced else text


def json_in(text: str) -> Any:
    """The JSON that `text` is, with or without a code fence around it. Raises ValueError if it is none."""
    try:
        return jsontext.parse_strict(unfenced(text), "The answer")
    except RequestError as error:
        raise ValueError(error.message) from None


def tokens_in(body: Any) -> Tally:
    usage = dig(body, "usage")

    def count(*paths: tuple[str, ...]) -> int | None:
        found = (dig(usage, *path) for path in paths)
        return next((number for number in found if type(number) is int and 0 <= number < 10**12), None)

    given = count(("prompt_tokens",), ("input_tokens",))
    if not given:
        return UNKNOWN_CALL
    cached = count(("prompt_tokens_details", "cached_tokens"), ("input_tokens_details", "cached_tokens"))
    reasoning = count(("completion_tokens_details", "reasoning_tokens"), ("output_tokens_details", "reasoning_tokens"))
    # Gemini leaves thinking out of the completion's count, but bills it and has it in the total.
    made = max(count(("completion_tokens",), ("output_tokens",)) or 0, (count(("total_tokens",)) or 0) - given)
    return Tally(calls=1, metered=1, input=given, output=made, cached=min(given, cached or 0), reasoning=reasoning or 0)
