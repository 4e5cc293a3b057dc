import json
import socket
from itertools import count, pairwise

import pytest

from llmjobs.aws import layout
from llmjobs.protocols.probes import PROMPT
from tests.support.servers import HANG_UP, USAGE, Parts, Reply, Silence, chat, embeddings, error, response
from tests.support.world import PROVIDER_KEY


def outcomes(job):
    return [(attempt["provider"], attempt["outcome"]) for attempt in job["attempts"]]


CANNOT = {
    "openai quota": (error(429, type="insufficient_quota", code="insufficient_quota"), "insufficient_quota"),
    "spend limit by code": (error(429, code="project_spend_limit_exceeded"), "insufficient_quota"),
    "anthropic spend limit": (error(429, details={"error_code": "enforced_spend_limit_reached"}), "insufficient_quota"),
    "anthropic credit": (error(400, "Your credit balance is too low to access the API."), "insufficient_quota"),
    "openrouter credit": (error(402, code=402), "insufficient_quota"),
    "anthropic usage limit": (error(400, "You have reached your specified API usage limits."), "insufficient_quota"),
    "retired model": (error(400, code="model_decommissioned"), "model_not_found"),
    "bad key as a 400": (error(400, "Incorrect API key provided."), "provider_refused_key"),
    "bad key": (error(401), "provider_refused_key"),
    "forbidden": (error(403), "provider_refused_key"),
    "gemini key, in a list": (
        Reply([{"error": {"code": 400, "message": "API key not valid."}}], 400),
        "provider_refused_key",
    ),
    "unknown model": (error(404, "The model `m` does not exist.", code="model_not_found"), "model_not_found"),
    "ollama model": (Reply({"error": "model 'm' not found"}, 404), "model_not_found"),
    "openrouter model": (error(400, "m is not a valid model ID", code=400), "model_not_found"),
    "context": (error(400, code="context_length_exceeded"), "context_length_exceeded"),
    "vllm context, flat": (
        Reply({"object": "error", "message": "This model's maximum context length is 8.", "code": 400}, 400),
        "context_length_exceeded",
    ),
    "over the token limit": (error(429, "Request too large for m on tokens per min"), "exceeds_token_limit"),
    "over the limit in the headers": (error(429, headers={"x-ratelimit-limit-tokens": "2"}), "exceeds_token_limit"),
    "a 500 that says not to try again": (error(500, headers={"x-should-retry": "false"}), "provider_error"),
    "context, in plain text": (
        Reply(b"prompt is too long", 400, {"content-type": "text/plain"}),
        "context_length_exceeded",
    ),
    "redirect": (Reply(b"", 307, {"location": "/elsewhere"}), "provider_redirected"),
}


@pytest.mark.parametrize(("reply", "code"), CANNOT.values(), ids=CANNOT)
def test_a_target_that_cannot_is_called_once_then_the_next_or_none(world, reply, code):
    # The probe is taken, so a refusal is not that of the key itself.
    world.provider.default = lambda request: chat() if PROMPT.encode() in request.body else reply
    started = world.clock.now()

    with_backup, alone = world.finish(model="smart"), world.finish()

    assert outcomes(with_backup) == [("main", "unusable"), ("backup", "completed")]
    assert world.backup.requests[0].json["model"] == "b"
    assert (alone["status"], alone["error"]["code"]) == ("failed", code)
    probes = 1 if code == "provider_refused_key" else 0
    assert (len(world.provider.requests), world.clock.now()) == (2 + probes, started)


BUSY = {
    "429": error(429, code="rate_limit_exceeded"),
    "the word quota": error(429, "Quota exceeded for requests per minute."),
    "503 in html": Reply(b"<html>down</html>", 503),
    "529": error(529, type="overloaded_error"),
    "no capacity": error(498, code="capacity_exceeded"),
    "402 for now": error(402, headers={"retry-after": "1"}),
    "429 inside 200": error(200, "busy", code=429),
    "429 inside 200 by name": error(200, code="rate_limit_exceeded"),
}


@pytest.mark.parametrize("reply", BUSY.values(), ids=BUSY)
def test_a_busy_provider_spends_no_attempt(world, reply):
    world.provider.play(reply, reply, reply)

    job = world.finish(max_attempts=1)

    assert [(attempt["outcome"], attempt["calls"]) for attempt in job["attempts"]] == [("busy", 3), ("completed", 1)]
    assert job["usage"]["input_tokens"] == USAGE["prompt_tokens"]


def test_a_refused_connection_is_an_outage_and_falls_back_at_once(world):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        world.configure(main={"base_url": f"http://127.0.0.1:{unused.getsockname()[1]}/v1", "api_key_env": None})
        job_id = world.submit(model="smart", max_attempts=1)
        world.drain()

    assert outcomes(world.get(job_id)) == [("main", "busy"), ("backup", "completed")]


def test_a_busy_target_is_left_for_the_next_even_if_the_queue_is_slow(world):
    world.provider.default = error(429)
    job_id = world.submit(model="smart")
    world.deliver(layout.JOBS)
    world.clock.advance(30)

    world.drain()

    assert outcomes(world.get(job_id)) == [("main", "busy"), ("backup", "completed")]


TRANSIENT = {
    "500": error(500),
    "502 in html": Reply(b"<html>bad gateway</html>", 502),
    "408": error(408),
    "502 inside 200": Reply({"choices": None, "error": {"code": 502, "message": "upstream"}}),
    "error in a choice": Reply(
        {"choices": [{"error": {"code": 502, "message": "upstream"}, "message": {"content": "Par"}}]}
    ),
    "429 inside a billed 200": Reply({"error": {"code": 429, "message": "busy"}, "usage": USAGE}),
    "null choices": Reply({"choices": None}),
    "no choices": Reply({"choices": []}),
    "html in 200": Reply(b"<html>hello</html>"),
    "a list": Reply([1]),
    "finish_reason error": chat("Par", "error"),
    "aborted": chat("Par", "abort"),
    "stopped in a loop": chat("Par par par", "repetition"),
    "out of resources": chat("Par", "insufficient_system_resource"),
    "409": error(409),
    "a 400 that says to try again": error(400, headers={"x-should-retry": "true"}),
    "hang-up": HANG_UP,
    "cut body": Parts([b'{"choices": ['], "application/json", cut=True),
    "too deep": Reply(b"[" * 100_000),
}


@pytest.mark.parametrize("reply", TRANSIENT.values(), ids=TRANSIENT)
def test_a_bad_reply_spends_an_attempt_and_is_never_a_result(world, reply):
    world.provider.default = reply

    job = world.finish(max_attempts=2)

    assert (job["status"], job["result"], job["output_text"]) == ("failed", None, None)
    assert outcomes(job) == [("main", "transient")] * 2


def test_an_error_inside_200_keeps_the_providers_message(world):
    world.provider.default = TRANSIENT["502 inside 200"]

    assert world.finish(max_attempts=1)["error"] == {"code": "provider_error", "message": "upstream"}


def test_six_attempts_take_about_ten_minutes_and_then_fall_back(world):
    world.provider.default = error(500)

    job = world.finish(model="smart")

    times = [call.at for call in world.provider.requests]
    gaps = [later - earlier for earlier, later in pairwise(times)]
    assert (gaps == sorted(gaps), gaps[0] <= 2.1, 530 < sum(gaps) < 700) == (True, True, True)
    assert outcomes(job) == [("main", "transient")] * 6 + [("backup", "completed")]


def test_a_rejected_request_fails_at_once_with_the_providers_message(world):
    world.provider.play(error(400, "temperature must be below 2"))

    job = world.finish(model="smart")

    assert job["error"] == {"code": "provider_rejected", "message": "temperature must be below 2"}
    assert world.backup.requests == []


def test_fallback_models_are_tried_in_order(world):
    world.provider.play(error(404), error(404), error(404))

    job = world.finish(model="first", fallback_models=["second", "smart"])

    assert [attempt["model"] for attempt in job["attempts"]] == ["first", "second", "m", "b"]


@pytest.mark.parametrize(
    "hint",
    [
        error(429, headers={"retry-after": "30"}),
        error(429, headers={"retry-after-ms": "30000", "retry-after": "1"}),
        error(503, headers={"retry-after": "Wed, 10 Jun 2026 09:00:40 GMT"}),
        Reply([{"error": {"code": 429, "details": [{"retryDelay": "30s"}]}}], 429),
    ],
)
def test_retry_after_is_waited_out_on_the_queue(world, hint):
    world.provider.play(error(429, headers={"retry-after": "1"}), hint)
    job_id = world.submit()
    world.run(10)

    waiting = world.get(job_id)["waiting"]
    assert waiting["reason"] in ("rate_limit", "provider_unavailable")
    assert waiting["until"] >= world.provider.requests[1].at + 30
    world.settle()
    assert 30 <= world.provider.requests[2].at - world.provider.requests[1].at < 45


def test_a_provider_that_asks_for_a_day_is_probed_meanwhile(world):
    world.provider.play(error(429, headers={"retry-after": "86400"}))

    assert world.finish()["status"] == "completed"
    assert 900 <= world.provider.requests[1].at - world.provider.requests[0].at < 905


def test_a_job_that_is_refused_until_it_expires_says_why(world):
    world.provider.default = error(429, "Slow down.")

    job = world.finish(expires_in_seconds=600)

    assert job["error"]["code"] == "expired"
    assert "Slow down." in job["error"]["message"]


@pytest.mark.parametrize("drips", [False, True])
def test_a_call_that_never_ends_is_cut_by_the_wall_clock(world, drips):
    def spaces():
        # The clock stops within the lease, however far this thread runs ahead of the worker's.
        for sent in count():
            world.clock.advance(sent < 61)
            yield b" "

    world.provider.default = Parts(spaces(), "application/json") if drips else Silence(lambda: world.clock.advance(61))

    job = world.finish(timeout_seconds=60, max_attempts=1)

    assert (job["error"]["code"], len(world.provider.requests), job["usage"]["incomplete"]) == ("timeout", 1, True)


def test_a_rotated_key_is_picked_up_without_a_deploy(world):
    world.finish()
    world.aws.client("secretsmanager").put_secret_value(SecretId=world.secret_name, SecretString="sk-new\n")
    world.provider.default = lambda request: (
        chat() if request.headers["authorization"] == "Bearer sk-new" else error(401)
    )

    assert world.finish(max_attempts=1)["status"] == "completed"


def test_a_key_that_the_provider_quotes_is_not_shown_to_tenants(world):
    world.provider.play(error(401, f"Incorrect key: {PROVIDER_KEY}"))

    assert PROVIDER_KEY not in json.dumps(world.finish())


def test_one_providers_key_never_goes_to_another(world, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-from-the-shell")
    world.configure(main={"headers": {"x-title": "jobs"}})
    world.provider.play(error(503))

    world.finish(model="smart")

    assert world.provider.requests[0].headers["x-title"] == "jobs"
    assert "sk-" not in json.dumps(world.backup.requests[0].headers)


def test_bedrock_is_signed_with_the_workers_role(world):
    world.configure(main={"api_key_env": None, "bedrock_region": "us-east-1"})

    assert world.finish()["status"] == "completed"
    assert world.provider.requests[0].headers["authorization"].startswith("AWS4-HMAC-SHA256 Credential=testing/")


def test_a_provider_that_lacks_the_responses_that_its_settings_promise_says_what_to_set(world):
    world.configure(main={"responses": True})
    world.provider.play(Reply({"detail": "Not Found"}, 404))

    job = world.finish(endpoint="/v1/responses")

    assert job["error"]["code"] == "endpoint_not_supported"
    assert "responses = false" in job["error"]["message"]


@pytest.mark.parametrize("status", ["queued", "failed"])
def test_an_unfinished_response_is_not_a_result(world, status):
    world.provider.default = response(status=status)

    assert world.finish(endpoint="/v1/responses", max_attempts=1)["status"] == "failed"


def test_a_response_that_failed_on_its_image_is_not_tried_again(world):
    world.provider.default = response(status="failed", error={"code": "invalid_image_url", "message": "No image."})

    assert outcomes(world.finish(endpoint="/v1/responses")) == [("main", "rejected")]


def test_large_embeddings_wait_for_room_in_the_worker(world):
    payload = {"model": "m", "input": ["text"] * 600}
    first, second = (world.submit(payload=payload, endpoint="/v1/embeddings") for _ in range(2))
    world.provider.play(lambda request: world.deliver(layout.JOBS, 1) and embeddings(600))

    world.deliver(layout.JOBS, 1)

    assert (world.get(first)["status"], world.get(second)["waiting"]["reason"]) == ("completed", "capacity")


def test_text_that_utf8_cannot_hold_is_mended(world):
    world.provider.play(
        Reply(json.dumps(chat("a\ud83d").body | {"score": float("nan")}).encode()), error(400, "b\ud83d")
    )

    answered, refused = world.finish(), world.finish()

    assert (answered["output_text"], answered["result"]["score"]) == ("a\ufffd", None)
    assert refused["error"]["message"] == "b\ufffd"


def test_an_old_worker_leaves_a_new_route_for_a_new_one(world):
    world.configure(routes={"fresh": [{"provider": "backup", "model": "b"}]})
    job_id = world.submit(model="fresh")
    world.configure()
    world.run(30)
    assert (world.get(job_id)["waiting"]["reason"], world.provider.requests) == ("unknown_route", [])

    world.configure(routes={"fresh": [{"provider": "backup", "model": "b"}]})
    world.settle()

    assert outcomes(world.get(job_id)) == [("backup", "completed")]


def test_a_job_whose_route_was_removed_for_good_fails(world):
    job_id = world.submit(model="smart")
    world.configure(routes={})
    world.settle()

    assert world.get(job_id)["error"]["code"] == "model_not_found"
