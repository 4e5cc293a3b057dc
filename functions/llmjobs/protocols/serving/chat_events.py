"""A whole chat completion as the stream of chunks that adds up to it."""

from collections.abc import Iterator

from llmjobs import jsontext
from llmjobs.jsontext import objects
from llmjobs.protocols.interface import Json


def server_sent_events(completion: Json, *, with_usage: bool) -> bytes:
    envelope = {name: value for name, value in completion.items() if name not in ("choices", "usage")}
    chunks: list[Json] = [
        {"choices": [part]}
        for index, choice in enumerate(objects(completion.get("choices")))
        for part in _parts(choice, index)
    ]
    # Its empty list of choices would trip code that did not ask for it.
    if with_usage and completion.get("usage"):
        chunks.append({"choices": [], "usage": completion["usage"]})
    lines = [jsontext.dump(envelope | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks]
    return b"".join(b"data: %s\n\n" % line for line in [*lines, b"[DONE]"])


def _parts(choice: Json, index: int) -> Iterator[Json]:
    message = choice["message"] if isinstance(choice.get("message"), dict) else {}
    said = {name: value for name, value in message.items() if value not in (None, []) and name != "role"}
    calls, unfinished = objects(said.pop("tool_calls", None)), {"index": index, "finish_reason": None}
    # The SDKs' helpers take the first chunk as their starting point, and report only what later ones add.
    yield unfinished | {"delta": {"role": "assistant"}}
    if said:
        yield unfinished | {"delta": said, "logprobs": choice.get("logprobs")}
    for number, call in enumerate(calls):
        yield unfinished | {"delta": {"tool_calls": [call | {"index": number}]}}
    ending = {name: value for name, value in choice.items() if name not in ("message", "logprobs")}
    reason = choice.get("finish_reason") or ("tool_calls" if calls else "stop")
    yield ending | {"index": index, "delta": {}, "finish_reason": reason}
