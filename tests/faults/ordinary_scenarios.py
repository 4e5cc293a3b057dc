"""Ordinary calls, held requests and references."""

from unittest import mock

from llmjobs.api.router import Call
from tests.support.servers import Reply

_HELLO = {"model": "m", "messages": [{"role": "user", "content": "Hello"}]}


def _begin(world, path, body):
    """As an SDK does, but for the redirect. No worker runs meanwhile, so the call outlasts its first request."""
    for retries in range(30):
        with mock.patch.object(Call, "longest_wait", 0.2):
            reply = world.api.post(path, json=body, headers={"x-stainless-retry-count": str(retries)})
        if reply.status_code not in (502, 503):
            assert reply.status_code == 303, reply.text
            return reply
    raise AssertionError(f"{path} was never answered")


def _end(world, reply):
    """The job has ended, or a fault has kept it back until its caller counted as gone."""
    world.rest()
    job = world.get(reply.headers["x-llmjobs-job-id"])
    last = world.ask("GET", str(reply.next_request.url), refusals=[504])
    assert last.status_code == 200 if job["status"] == "completed" else job["error"]["code"] == "expired"
    return last


def ordinary_call_and_its_retry(world):
    first = _begin(world, "/v1/chat/completions", _HELLO | {"reference": "r"})
    with mock.patch.object(Call, "longest_wait", 0.2):
        world.ask("GET", str(first.next_request.url))
        world.api.post(
            "/v1/chat/completions", json=_HELLO | {"reference": "r"}, headers={"x-stainless-retry-count": "9"}
        )
    _end(world, first)
    # Whichever request was lost or repeated, there is one job.
    assert [job["id"] for job in world.ask("GET", "/v1/jobs?reference=r").json()["data"]] == [
        first.headers["x-llmjobs-job-id"]
    ]


def ordinary_calls_of_other_kinds(world):
    _end(world, _begin(world, "/v1/embeddings", {"model": "m", "input": "Hello"}))
    world.configure({"protocol": "anthropic"})
    world.provider.default = Reply(
        {"type": "message", "content": [{"type": "text", "text": "Hi."}], "stop_reason": "end_turn"}
    )
    reply = _begin(world, "/v1/messages", _HELLO | {"max_tokens": 9})
    last = _end(world, reply)
    again = world.ask("GET", f"/v1/calls/{reply.headers['x-llmjobs-job-id']}/answer", refusals=[504])
    assert again.status_code == last.status_code
    assert world.ask("GET", "/v1/responses?reference=r").json()["data"] == []
    assert "smart" in world.ask("GET", "/v1/models").text


ALL = [ordinary_call_and_its_retry, ordinary_calls_of_other_kinds]
