"""A response as OpenAI's stream of events.

The SDK cannot take back text, and an attempt may fail half-way. So output is published only once it is final,
which also gives each event the same number in every replay.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from llmjobs import jsontext

Event = dict[str, Any]


def server_sent_events(response: dict[str, Any], starting_after: int) -> bytes:
    numbered: Iterator[Event] = (event | {"sequence_number": number} for number, event in enumerate(_events(response)))
    wanted = islice(numbered, starting_after + 1, None)
    return b"".join(b"event: %s\ndata: %s\n\n" % (event["type"].encode(), jsontext.dump(event)) for event in wanted)


def _events(response: dict[str, Any]) -> Iterator[Event]:
    status = response["status"]
    blank: Event = response | {
        "completed_at": None,
        "error": None,
        "incomplete_details": None,
        "usage": None,
        "output": [],
    }
    yield {"type": "response.created", "response": blank | {"status": "queued"}}
    if status == "queued":
        return
    yield {"type": "response.in_progress", "response": blank | {"status": "in_progress"}}
    for index, item in enumerate(response["output"]):
        yield from (event | {"output_index": index} for event in _item_events(item))
    if status == "cancelled":
        yield {"type": "error", "code": "cancelled", "message": "The response was cancelled.", "param": None}
    elif status != "in_progress":
        yield {"type": f"response.{status}", "response": response}


def _item_events(item: dict[str, Any]) -> Iterator[Event]:
    kind, where = item.get("type"), {"item_id": item["id"]}
    if kind == "message":
        yield {"type": "response.output_item.added", "item": item | {"status": "in_progress", "content": []}}
        for index, part in enumerate(item["content"]):
            yield from (event | where | {"content_index": index} for event in _part_events(part))
    elif kind == "function_call":
        arguments = item.get("arguments", "")
        yield {"type": "response.output_item.added", "item": item | {"status": "in_progress", "arguments": ""}}
        yield {"type": "response.function_call_arguments.delta", "delta": arguments} | where
        yield {
            "type": "response.function_call_arguments.done",
            "arguments": arguments,
            "name": item.get("name"),
        } | where
    else:
        yield {"type": "response.output_item.added", "item": item}
    yield {"type": "response.output_item.done", "item": item}


def _part_events(part: dict[str, Any]) -> Iterator[Event]:
    kind, field = ("refusal", "refusal") if part.get("type") == "refusal" else ("output_text", "text")
    text, extra = part.get(field, ""), {"logprobs": part.get("logprobs", [])} if kind == "output_text" else {}
    yield {"type": "response.content_part.added", "part": part | {field: ""}}
    yield {"type": f"response.{kind}.delta", "delta": text} | extra
    yield {"type": f"response.{kind}.done", field: text} | extra
    yield {"type": "response.content_part.done", "part": part}
