import json
import time

import openai
import pytest
from standardwebhooks import Webhook

from llmjobs import limits
from llmjobs.aws import layout
from tests.support.servers import Silence, chat, error
from tests.support.world import PROVIDER_KEY


def test_a_job_goes_from_submit_to_its_answer(world):
    reply = world.api.post("/v1/jobs", json={"model": "m", "prompt": "Name a river."})
    queued = reply.json()
    assert (reply.status_code, reply.headers["location"]) == (202, f"/v1/jobs/{queued['id']}")
    assert (queued["status"], queued["result"], queued["usage"]["input_tokens"]) == ("queued", None, None)

    world.drain()

    job = world.get(queued["id"])
    assert (job["status"], job["output_text"], job["finish_reason"]) == ("completed", "An answer.", "stop")
    assert job["result"] == chat().body
    assert [(each["provider"], each["outcome"], each["status_code"]) for each in job["attempts"]] == [
        ("main", "completed", 200)
    ]
    assert (job["usage"]["input_tokens"], job["usage"]["output_tokens"]) == (100, 20)
    [call] = world.provider.requests
    assert call.json == {"model": "m", "messages": [{"role": "user", "content": "Name a river."}]}
    assert (call.path, call.headers["authorization"]) == ("/v1/chat/completions", f"Bearer {PROVIDER_KEY}")
    assert call.headers["content-type"] == "application/json"


@pytest.mark.parametrize(("endpoint", "text"), [("/v1/responses", "An answer."), ("/v1/embeddings", None)])
def test_the_other_endpoints_take_input(world, endpoint, text):
    job = world.finish("Some text.", endpoint=endpoint)

    assert (job["status"], job["output_text"]) == ("completed", text)
    assert [(call.path, call.json["input"]) for call in world.provider.requests] == [(endpoint, "Some text.")]


def test_the_webhook_passes_both_standard_verifiers(world):
    world.clock.sleep_until(time.time())
    world.provider.play(chat("naïve 契約 🙂"))
    secret = world.api.get("/v1/webhook_secret").json()["secret"]

    job = world.finish(callback_url=world.hook, metadata={"matter": 7})

    [sent] = world.receiver.requests
    event = Webhook(secret).verify(sent.body, sent.headers)
    openai.OpenAI(base_url=world.provider.url, api_key="none").webhooks.verify_signature(
        sent.body, sent.headers, secret=secret
    )
    assert sent.body.isascii()
    assert (event["type"], event["id"]) == ("job.completed", sent.headers["webhook-id"])
    assert (event["data"]["output_text"], event["data"]["metadata"]) == ("naïve 契約 🙂", {"matter": 7})
    assert job["webhook"]["status"] == "delivered"


def test_every_final_status_sends_its_event(world):
    world.provider.play(error(400))
    world.finish(webhook_url=world.hook)
    world.api.post(f"/v1/jobs/{world.submit(webhook_url=world.hook)}/cancel")
    world.settle()
    world.submit(webhook_url=world.hook, expires_in_seconds=5)
    world.lose_messages(layout.JOBS)
    world.run(60)

    assert [(event["type"], (event["data"]["error"] or {}).get("code")) for event in world.events] == [
        ("job.failed", "provider_rejected"),
        ("job.cancelled", None),
        ("job.failed", "expired"),
    ]


def test_numbers_and_unknown_fields_reach_the_provider_as_given(world):
    part = {"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}
    payload = {"model": "m", "messages": [{"role": "user", "content": [part]}], "temperature": 0.7, "seed": 2**70}
    metadata = {"r": 0.1, "tiny": 1e-200, "note": "", "none": None, "big": 2**70}

    job = world.finish(payload=payload | {"background": True}, metadata=metadata)

    assert world.provider.requests[0].json == payload
    assert job["metadata"] == metadata
    assert world.api.get(f"/v1/jobs/{job['id']}/request").json()["temperature"] == 0.7


def test_large_and_deep_bodies_travel_through_the_bucket(world):
    schema = {"type": "string"}
    for _ in range(40):
        schema = {"type": "object", "properties": {"inner": schema}}
    tools = [{"type": "function", "function": {"name": "f", "parameters": schema}}]
    payload = {"model": "m", "messages": [{"role": "user", "content": "契" * 150_000}], "tools": tools}
    world.provider.play(chat("a" * 500_000))

    job = world.finish(payload=payload, webhook_url=world.hook)

    assert (world.provider.requests[0].json, job["output_text"]) == (payload, "a" * 500_000)
    assert len(world.aws.objects()) == 2
    assert max(len(json.dumps(item)) for item in world.aws.items()) < 3000
    assert (world.events[0]["data"]["status"], world.events[0]["data"]["result"]) == ("completed", None)


def test_a_body_of_four_megabytes_is_taken_and_one_byte_more_is_not(world):
    room = limits.REQUEST_BYTES - len('{"model":"m","prompt":""}')

    assert world.finish("x" * room)["status"] == "completed"
    refused = world.api.post("/v1/jobs", json={"model": "m", "prompt": "x" * (room + 1)})
    assert (refused.status_code, refused.json()["error"]["code"]) == (413, "too_large")


@pytest.mark.parametrize(
    ("text", "wants_json"),
    [("x" * 2_200_000, False), (json.dumps(["é" * 900_000], ensure_ascii=False), True)],
    ids=["text", "json"],
)
def test_an_answer_too_large_for_a_reply_becomes_a_link(world, text, wants_json):
    world.provider.play(chat(text))
    wanted = {"response_format": {"type": "json_schema", "json_schema": {"schema": {}}}} if wants_json else {}

    job = world.finish(payload={"model": "m", "messages": [{}]} | wanted)

    assert (job["status"], job["result"], job["output_text"]) == ("completed", None, None)
    assert world.client().get(job["result_url"]).json() == chat(text).body


def test_an_answer_of_quotes_just_under_the_link_size_still_fits_a_reply(world):
    world.provider.play(chat('"' * 1_000_000))

    assert world.finish()["output_text"] == '"' * 1_000_000


@pytest.mark.parametrize("how", [{"headers": {"Prefer": "respond-async, wait=10"}}, {"params": {"wait": 10}}])
def test_a_submit_can_wait_for_the_answer(world, monkeypatch, how):
    started, sleep_until = world.clock.now(), world.clock.sleep_until

    def work_after_three_seconds(moment):
        sleep_until(moment)
        if moment > started + 3:
            world.drain()

    monkeypatch.setattr(world.clock, "sleep_until", work_after_three_seconds)
    reply = world.api.post("/v1/jobs", json={"model": "m", "prompt": "Hi"}, **how)

    assert (reply.status_code, reply.json()["output_text"]) == (202, "An answer.")
    assert world.clock.now() - started < 4


def test_a_wait_ends_before_the_gateway_would_cut_it(world):
    job_id, started = world.submit(), world.clock.now()

    assert world.api.get(f"/v1/jobs/{job_id}?wait=600").json()["status"] == "queued"
    assert world.clock.now() - started == limits.WAIT_SECONDS


def test_a_slow_submit_waits_only_for_the_time_that_the_function_has_left(world):
    started = world.clock.now()

    def slowly(call, perform):
        world.clock.advance(10 * (call.operation == "SendMessage"))
        return perform()

    world.aws.intercept = slowly

    assert world.api.post("/v1/jobs?wait=25", json={"model": "m", "prompt": "Hi"}).status_code == 202
    assert world.clock.now() - started == limits.WAIT_SECONDS


def test_a_cancelled_job_is_never_sent(world):
    job_id = world.submit()

    assert world.api.post(f"/v1/jobs/{job_id}/cancel").json()["status"] == "cancelled"
    world.settle()
    assert world.provider.requests == []


def test_cancel_cuts_off_a_running_call_within_five_seconds(world):
    job_id = world.submit()

    def cancel():
        world.api.post(f"/v1/jobs/{job_id}/cancel")
        world.clock.advance(4)

    world.provider.play(Silence(cancel))
    world.drain()

    assert world.provider.hung_up.wait(10)
    job = world.get(job_id)
    assert (job["status"], job["attempts"][0]["outcome"], job["usage"]["incomplete"]) == (
        "cancelled",
        "cancelled",
        True,
    )


def test_cancelling_a_finished_job_changes_nothing(world):
    job = world.finish()

    assert world.api.post(f"/v1/jobs/{job['id']}/cancel").json() == job


def test_retry_runs_a_failed_job_again_with_a_new_event(world):
    world.provider.play(error(400))
    job_id = world.finish(webhook_url=world.hook)["id"]

    assert world.api.post(f"/v1/jobs/{job_id}/retry").json()["error"] is None
    world.settle()

    assert [attempt["outcome"] for attempt in world.get(job_id)["attempts"]] == ["rejected", "completed"]
    first, second = world.events
    assert (first["id"] != second["id"], first["sequence"] < second["sequence"]) == (True, True)
    again = world.api.post(f"/v1/jobs/{job_id}/retry")
    assert (again.status_code, again.headers["x-should-retry"]) == (409, "false")


def test_an_answer_that_raced_a_cancel_is_not_bought_again_by_retry(world):
    job_id = world.submit()
    world.provider.play(lambda request: world.api.post(f"/v1/jobs/{job_id}/cancel") and chat("Paid for."))
    world.drain()
    assert world.get(job_id)["status"] == "cancelled"

    world.clock.advance(20 * limits.DAY)
    world.api.post(f"/v1/jobs/{job_id}/retry")
    world.settle()
    world.clock.advance(29 * limits.DAY)

    assert (world.get(job_id)["output_text"], len(world.provider.requests)) == ("Paid for.", 1)


def test_a_late_retry_still_has_its_request(world):
    world.provider.play(error(400), error(400))
    job_id = world.finish("x" * 20_000)["id"]
    for _ in range(2):
        world.clock.advance(29 * limits.DAY)
        world.sweep()
        assert world.api.post(f"/v1/jobs/{job_id}/retry").status_code == 200
        world.settle()

    assert world.get(job_id)["status"] == "completed"


def test_a_job_that_ends_late_keeps_its_idempotency_key_reference_and_request_to_its_last_day(world):
    fields = {"idempotency_key": "k", "reference": "order-7", "expires_in_seconds": 60}
    job_id = world.submit(**fields)
    world.clock.advance(2 * limits.DAY)
    world.settle()

    world.clock.sleep_until(world.get(job_id)["ended_at"] + 30 * limits.DAY - limits.MINUTE)

    assert world.submit(**fields) == job_id
    assert [job["id"] for job in world.api.get("/v1/jobs?reference=order-7").json()["data"]] == [job_id]
    assert world.api.get(f"/v1/jobs/{job_id}/request").status_code == 200


def test_delete_erases_the_rows_and_the_objects(world):
    world.provider.play(chat("SECRET" * 5000))
    job_id = world.finish("SECRET" * 5000, metadata={"a": "SECRET"}, webhook_url=f"{world.hook}?SECRET")["id"]

    assert world.api.delete(f"/v1/jobs/{job_id}").json() == {"id": job_id, "object": "job", "deleted": True}

    assert world.api.get(f"/v1/jobs/{job_id}").status_code == 404
    assert world.api.get("/v1/jobs").json()["data"] == []
    assert (world.aws.objects(), "SECRET" in json.dumps(world.aws.items())) == ([], False)


def test_an_answer_that_arrives_after_delete_is_erased_too(world):
    job_id = world.submit()
    world.provider.play(lambda request: world.api.delete(f"/v1/jobs/{job_id}") and chat("SECRET" * 5000))

    world.drain()

    assert (world.aws.objects(), "SECRET" in json.dumps(world.aws.items())) == ([], False)


def test_a_result_is_kept_for_thirty_days_and_then_gone_at_once(world):
    job_id = world.finish("x" * 20_000, idempotency_key="k")["id"]
    world.clock.advance(30 * limits.DAY - 1)
    world.sweep()
    assert world.get(job_id)["output_text"] == "An answer."

    world.clock.advance(1)

    assert world.api.get(f"/v1/jobs/{job_id}").status_code == 404
    assert world.api.get("/v1/jobs").json()["data"] == []
    world.sweep()
    assert world.aws.objects() == []
    assert world.submit("Another body.", idempotency_key="k") != job_id


def test_lists_are_newest_first_and_page_through_a_filter(world):
    ids = []
    for number in range(12):
        world.clock.advance(1)
        ids.append(world.submit())
        if number % 3 == 0:
            world.api.post(f"/v1/jobs/{ids[-1]}/cancel")

    def listed(**filters):
        found, after = [], {}
        while (page := world.api.get("/v1/jobs", params={"limit": 3} | filters | after).json())["has_more"]:
            assert len(page["data"]) == 3
            found, after = found + page["data"], {"after": page["last_id"]}
        return [job["id"] for job in found + page["data"]]

    assert listed() == listed(tenant="default") == ids[::-1]
    assert listed(status="cancelled") == listed(status="cancelled", tenant="default") == ids[::3][::-1]
    assert (len(listed(status="queued")), listed(status="in_progress")) == (8, [])
    assert listed(created_after=int(world.clock.now()) - 3, created_before=int(world.clock.now())) == ids[8:11][::-1]


def test_a_search_through_a_long_backlog_stops_with_a_cursor(world, monkeypatch):
    monkeypatch.setattr("llmjobs.aws.indexes.ROWS_PER_SEARCH", 3)
    ids = sorted((world.submit() for _ in range(5)), reverse=True)

    first = world.api.get("/v1/jobs?status=in_progress").json()
    second = world.api.get(f"/v1/jobs?status=in_progress&after={first['last_id']}").json()

    assert (first["data"], first["has_more"], first["last_id"], second["has_more"]) == ([], True, ids[2], False)
