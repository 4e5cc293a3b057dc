"""Ordinary calls, held requests and references."""

from functools import partial
from unittest import mock

from llmjobs import limits
from llmjobs.api.router import ApiCall
from tests.support.servers import Parts, Reply, delta
from tests.support.world import STREAMING_URL

_HELLO = {"model": "m", "messages": [{"role": "user", "content": "Hello"}]}


def _begin(world, path, body):
    """As an SDK does, but for the redirect. No worker runs meanwhile, so the call outlasts its first request."""
    for retries in range(30):
        with mock.patch.object(ApiCall, "longest_wait", 0.2):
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
    with mock.patch.object(ApiCall, "longest_wait", 0.2):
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


def worker_dies_after_the_first_token(world):
    world.provider.default = Parts([delta("AB"), partial(world.pass_time_until, lambda: False)], cut=True)
    with mock.patch.object(limits, "SILENT_SECONDS", 0):
        reply = _begin(world, f"{STREAMING_URL}/v1/chat/completions", _HELLO | {"stream": True})
    job_id = reply.headers["x-llmjobs-job-id"]
    world.kill_after("worker", lambda call: call.operation == "PutItem" and b"has_streamed" in call.request.body)
    world.drain()
    has_streamed, calls = world.row(job_id).round.has_streamed, len(world.provider.requests)
    with mock.patch.object(ApiCall, "answer_by", world.clock.now() + 0.2):
        world.ask("GET", str(reply.next_request.url), refusals=[504])
    world.rest()
    assert world.get(job_id)["status"] == "failed"
    assert not has_streamed or len(world.provider.requests) == calls


def link_to_a_jobs_events(world):
    job_id = world.submit(idempotency_key="k")
    world.announce_streaming()
    url = world.ask("POST", f"/v1/jobs/{job_id}/stream_link").json()["url"]
    world.ask("OPTIONS", url)
    world.ask("GET", f"/v1/jobs/{job_id}/events?wait=0")
    world.ask("GET", "/v1/stream_check")
    world.rest()
    # As a browser does, whatever ended the last reply.
    replies = (world.ask("GET", url, client=world.client()).text for _ in range(30))
    assert "An answer." in next(text for text in replies if "event: done" in text)


def counted_tokens(world):
    """No worker runs meanwhile, so the count is an estimate. Then the api dies, and a worker counts for nobody."""
    world.configure({"protocol": "anthropic"})
    with mock.patch.object(ApiCall, "longest_wait", 0.1):
        assert world.ask("POST", "/v1/messages/count_tokens", _HELLO).json()["estimated"]
        world.kill_after("api", lambda call: call.operation.startswith("SendMessage"))
        world.api.post("/v1/messages/count_tokens", json=_HELLO)
    world.rest()
    assert world.aws.objects() == []


ALL = [
    ordinary_call_and_its_retry,
    ordinary_calls_of_other_kinds,
    worker_dies_after_the_first_token,
    link_to_a_jobs_events,
    counted_tokens,
]
