"""Putting a streamed answer together into the body that the provider would have sent whole."""

from typing import Any

from llmjobs.jsontext import dig, objects
from llmjobs.protocols.answers import is_commentary, joined
from llmjobs.protocols.failures import error_in

_GROWING = {"content", "reasoning", "reasoning_content", "refusal", "arguments", "transcript", "data"}


class Assembler:
    """Written by the HTTP loop. Another thread may read `pieces` meanwhile, as the list only grows."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.error: dict[str, Any] | None = None
        self.ended = False

    def add(self, event: dict[str, Any]) -> None:
        if error := error_in(event) or error_in(event.get("x_groq")):
            self.error, self.ended = error, True
        self._add(event)

    def _add(self, event: dict[str, Any]) -> None:
        raise NotImplementedError

    def body(self) -> dict[str, Any]:
        raise NotImplementedError


class ResponseAssembler(Assembler):
    def __init__(self) -> None:
        super().__init__()
        self._response: dict[str, Any] = {}
        self._in_commentary = False

    def _add(self, event: dict[str, Any]) -> None:
        kind = event.get("type")
        if kind == "response.output_item.added":
            self._in_commentary = is_commentary(event.get("item"))
        elif kind == "response.output_text.delta" and isinstance(event.get("delta"), str) and not self._in_commentary:
            self.pieces.append(event["delta"])
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._response = event["response"] if isinstance(event.get("response"), dict) else {}
            # Azure may give the cause of a failure only in the next event.
            self.ended |= kind != "response.failed" or bool(self._response.get("error"))

    def body(self) -> dict[str, Any]:
        return self._response


class _Growing(list[str]):
    """Text that arrives in parts, joined once at the end."""


class ChatAssembler(Assembler):
    def __init__(self) -> None:
        super().__init__()
        self._top: dict[str, Any] = {}
        self._choices: dict[int, dict[str, Any]] = {}
        self._tool_calls: dict[int, dict[object, dict[str, Any]]] = {}

    def _add(self, event: dict[str, Any]) -> None:
        self._top.update((name, value) for name, value in event.items() if value and name != "obfuscation")
        for part in objects(event.get("choices")):
            index = part["index"] if type(part.get("index")) is int else 0
            choice = self._choices.setdefault(
                index, {"index": index, "message": {"role": "assistant", "content": None}}
            )
            if isinstance(delta := part.pop("delta", None), dict):
                for call in objects(delta.pop("tool_calls", None)):
                    self._add_tool_call(index, call)
                if isinstance(delta.get("content"), list):
                    delta |= _flattened(objects(delta["content"]))
                _merge(choice["message"], delta)
                if index == 0 and isinstance(text := delta.get("content"), str) and text:
                    self.pieces.append(text)
            part.pop("message", None)
            _merge(choice, part)

    def _add_tool_call(self, choice: int, part: dict[str, Any]) -> None:
        calls = self._tool_calls.setdefault(choice, {})
        index, call_id = part.pop("index", None), part.get("id")
        # Gemini leaves the index out, or gives every call the same one; a new id then starts a new call.
        place: object = index if type(index) is int else next(reversed(calls), 0)
        if call_id and dig(calls.get(place), "id") not in (None, call_id):
            calls[object()] = calls.pop(place)
        _merge(calls.setdefault(place, {}), part)

    def body(self) -> dict[str, Any]:
        for index, calls in self._tool_calls.items():
            self._choices[index]["message"]["tool_calls"] = list(calls.values())
        choices = [self._choices[index] for index in sorted(self._choices)]
        body: dict[str, Any] = _finished(self._top | {"object": "chat.completion", "choices": choices})
        return body


def _flattened(parts: list[dict[str, Any]]) -> dict[str, str | None]:
    """Mistral sends some deltas as lists of thinking and text, and the rest as plain text."""
    thoughts = [thought for part in parts for thought in objects(part.get("thinking"))]
    return {"content": joined(parts, "text", "text"), "reasoning_content": joined(thoughts, "text", "text")}


def _merge(whole: dict[str, Any], part: dict[str, Any]) -> None:
    for name, value in part.items():
        present = whole.get(name)
        if isinstance(value, str) and name in _GROWING:
            if isinstance(present, _Growing):
                present.append(value)
            else:
                whole[name] = _Growing([value])
        elif isinstance(value, dict):
            whole[name] = present if isinstance(present, dict) else {}
            _merge(whole[name], value)
        elif isinstance(value, list) and type(present) is list:
            present.extend(value)
        elif value not in (None, ""):
            whole[name] = value


def _finished(value: Any) -> Any:
    if isinstance(value, _Growing):
        return "".join(value)
    if isinstance(value, dict):
        return {name: _finished(member) for name, member in value.items()}
    return [_finished(member) for member in value] if isinstance(value, list) else value


def assembler_for(endpoint: str) -> Assembler:
    return ResponseAssembler() if endpoint == "/v1/responses" else ChatAssembler()
