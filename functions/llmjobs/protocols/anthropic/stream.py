"""From a message's events to the whole message."""

from typing import Any

from llmjobs import jsontext
from llmjobs.protocols.streams import Assembler, finished, index_in

Json = dict[str, Any]
_PARTIAL_INPUT = "partial_json"


class MessageAssembler(Assembler):
    def __init__(self) -> None:
        super().__init__()
        self._message: Json = {}
        self._usage: Json = {}
        self._blocks: dict[int, Json] = {}

    def _add(self, event: Json) -> None:
        match event:
            case {"type": "message_start", "message": dict(message)}:
                self._message = message
                self._add_usage(message.get("usage"))
            case {"type": "content_block_start", "content_block": dict(block)}:
                self._blocks[index_in(event)] = block
                self._count(block)
                if block.get("type") == "text" and isinstance(block.get("text"), str):
                    self._publish(block["text"])
            case {"type": "content_block_delta", "delta": dict(delta)}:
                self._add_delta(self._blocks.setdefault(index_in(event), {"type": "text"}), delta)
            case {"type": "message_delta", "delta": dict(delta)}:
                rest = {name: value for name, value in event.items() if name not in ("type", "delta", "usage")}
                for name, value in (delta | rest).items():
                    if value is not None or name not in self._message:
                        self._message[name] = value
                        self._count([name, value])
                self._add_usage(event.get("usage"))
            case {"type": "message_stop"}:
                self.ended = True

    def _add_usage(self, usage: Any) -> None:
        # Each count is the total so far.
        if isinstance(usage, dict):
            self._usage |= {name: each for name, each in usage.items() if each or name not in self._usage}

    def _add_delta(self, block: Json, delta: Json) -> None:
        if delta.get("type") == "citations_delta":
            self._append(block, "citations", [delta.get("citation")])
            return
        for name, text in delta.items():
            if name != "type":
                self._grow(block, name, text)
        if delta.get("type") == "text_delta" and isinstance(delta.get("text"), str):
            self._publish(delta["text"])

    def is_whole(self) -> bool:
        return self.ended or bool(self._message.get("stop_reason"))

    def body(self) -> Json:
        blocks = [_with_input(finished(self._blocks[index])) for index in sorted(self._blocks)]
        return self._message | {"content": blocks} | ({"usage": self._usage} if self._usage else {})


def _with_input(block: Json) -> Json:
    if text := block.pop(_PARTIAL_INPUT, ""):
        try:
            block["input"] = jsontext.parse_lenient(text)
        except ValueError:
            block["input"] = text  # As it came, so that the answer is seen to be cut off.
    return block
