"""Whatever a provider sends, a worker reads only so much of it."""

import asyncio
import threading
from itertools import repeat

import pytest

from llmjobs import limits
from llmjobs.providers import transport
from llmjobs.providers.replies import Reply, ReplyMemory
from tests.support.servers import Parts, delta, event


def outcomes(job):
    return [attempt["outcome"] for attempt in job["attempts"]]


def test_a_503_whose_body_stalls_spends_no_attempt(world, monkeypatch):
    monkeypatch.setattr(transport, "ERROR_BODY_SECONDS", 0.05)
    over = threading.Event()
    world.provider.play(Parts([b'{"error": ', lambda: over.wait(20)], "application/json", status=503))

    job = world.finish(max_attempts=1)
    over.set()

    assert outcomes(job) == ["busy", "completed"]


def test_an_error_body_with_no_end_is_not_read_to_it(world):
    megabytes = iter(range(150))
    world.provider.play(Parts((b"No. " * 250_000 for _ in megabytes), "text/plain", status=400))

    job = world.finish()

    assert (job["error"]["code"], job["error"]["message"][:7]) == ("provider_rejected", "No. No.")
    assert next(megabytes) < 30


TEXT = "é" * 10_000
STREAMS = {
    "text": ("/v1/chat/completions", delta(TEXT)),
    "arguments": ("/v1/chat/completions", delta(tool_calls=[{"index": 0, "function": {"arguments": TEXT}}])),
    "a response's text": ("/v1/responses", event({"type": "response.output_text.delta", "delta": TEXT})),
    "a response's items": ("/v1/responses", event({"type": "response.output_item.done", "item": {"result": TEXT}})),
    "one event": ("/v1/responses", b"data: " + TEXT.encode()),
}


@pytest.mark.parametrize(("endpoint", "part"), STREAMS.values(), ids=STREAMS)
def test_a_streamed_answer_past_the_limit_is_refused(world, monkeypatch, endpoint, part):
    monkeypatch.setattr(limits, "ANSWER_BYTES", limits.MB)
    world.provider.play(Parts([*repeat(part, 59), delta(finish_reason="stop")]))

    job = world.finish(endpoint=endpoint, stream=True)

    assert (job["error"]["code"], len(job["attempts"])) == ("answer_too_large", 1)


def test_many_large_replies_at_once_stay_within_their_share_and_all_arrive(monkeypatch):
    monkeypatch.setattr("llmjobs.providers.replies._LOOK_SECONDS", 0)
    memory, replies, peaks = ReplyMemory(8 * limits.MB), [Reply(is_arriving=True) for _ in range(20)], []

    async def parts():
        for _ in range(48):
            await asyncio.sleep(0)
            yield bytes(64 * limits.KB)

    async def receive(reply):
        async for part in memory.paced(parts(), reply):
            reply.content += part
            peaks.append(sum(each.size for each in replies))
        reply.is_arriving = False
        for _ in range(200):  # Storing it takes longer than receiving it did.
            await asyncio.sleep(0)
        size = reply.size
        reply.close()
        return size

    async def together():
        return await asyncio.wait_for(asyncio.gather(*map(receive, replies)), 20)

    assert asyncio.run(together()) == [3 * limits.MB] * 20
    assert max(peaks) < 16 * limits.MB
