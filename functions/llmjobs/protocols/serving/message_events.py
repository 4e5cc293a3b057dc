"""A whole message as the stream of events that adds up to it."""

from collections.abc import Iterator

from llmjobs import jsontext
from llmjobs.jsontext import objects
from llmjobs.protocols.interface import Json

_ENDING = ("stop_reason", "stop_sequence", "stop_details")
# For each kind of block, the fields that come as deltas.
_TEXTS = {"text": ("text",), "thinking": ("thinking", "signature")}


def server_sent_events(message: Json) -> bytes:
    return b"".join(
        b"event: %s\ndata: %s\n\n" % (each["type"].encode(), jsontext.dump(each)) for each in _events(message)
    )


def _events(message: Json) -> Iterator[Json]:
    usage = {"input_tokens": 0, "output_tokens": 0} | (message.get("usage") or {})
    ending = {"stop_sequence": None} | {name: message[name] for name in _ENDING if name in message}
    begun = message | dict.fromkeys(ending) | {"content": [], "usage": usage | {"output_tokens": 0}}
    yield {"type": "message_start", "message": begun}
    for index, block in enumerate(objects(message.get("content"))):
        empty, deltas = _taken_apart(block)
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": ending, "usage": usage}
    yield {"type": "message_stop"}


def _taken_apart(block: Json) -> tuple[Json, list[Json]]:
    kind = str(block.get("type"))
    if kind.endswith("tool_use"):
        given = block.get("input")
        # Input that was cut off is kept as text.
        text = given if isinstance(given, str) else jsontext.dump(given or {}).decode()
        return block | {"input": {}}, [{"type": "input_json_delta", "partial_json": text}]
    names = [name for name in _TEXTS.get(kind, ()) if name in block]
    citations = objects(block.get("citations")) if kind == "text" else []
    deltas: list[Json] = [{"type": "citations_delta", "citation": each} for each in citations]
    deltas += [{"type": f"{name}_delta", name: block[name]} for name in names]
    return block | dict.fromkeys(names, "") | ({"citations": []} if citations else {}), deltas
