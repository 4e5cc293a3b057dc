"""A batch's life, through the unmodified OpenAI SDK."""

import json
import time

import openai
import pytest

from llmjobs import limits
from llmjobs.aws import layout
from llmjobs.batches import validation
from llmjobs_cli import Client, verify_webhook
from tests.support.batches import CHAT, Batches, echo, line, lines, prompt_of
from tests.support.servers import chat, error
from tests.support.world import API_URL


@pytest.fixture
def batches(world, monkeypatch):
    # So that a few lines take several moves in each stage.
    monkeypatch.setattr(validation, "STRETCH_LINES", 2)
    world.provider.default = echo
    return Batches(world)


def refusing(*prompts, reply=None):
    reply = reply or error(400, "Not that one.", type="invalid_request_error", code="bad_prompt", param="messages")
    return lambda request: reply if prompt_of(request) in prompts else echo(request)


def calls(world):
    return sorted(map(prompt_of, world.provider.requests))


def test_a_batch_gives_its_answers_in_input_order_with_counts_and_usage(world, batches):
    world.configure({"models": {"m": {"prices": {"input": 1, "output": 10}}}})
    made = batches.start(lines(5), metadata={"matter": "7", "note": ""})
    assert (made.status, made.request_counts.total, made.usage) == ("validating", 0, None)
    world.provider.play(error(500))

    world.settle()

    batch = batches.get(made)
    answers, errors = batches.outcomes(batch)
    assert (list(answers.items()), errors) == ([(f"r{n}", f"About r{n}") for n in range(5)], {})
    assert (batch.status, batch.model, batch.metadata) == ("completed", "m", {"matter": "7", "note": ""})
    assert batch.created_at <= batch.in_progress_at <= batch.finalizing_at <= batch.completed_at
    assert (batch.usage.input_tokens, batch.usage.total_tokens, batch.usage.cost_usd) == (500, 600, 0.0015)
    file = batches.sdk.files.retrieve(batch.output_file_id)
    assert (file.purpose, file.bytes) == ("batch_output", len(batches.sdk.files.content(file.id).content))
    assert not [key for key in world.aws.objects() if key.startswith("batches/")]


def test_the_jobs_of_a_batch_tell_their_custom_id_and_cannot_be_erased_before_the_files_exist(world, batches):
    world.configure(workers={"refill": False})
    batch = batches.start(line("first") + b"\n" + line("second"))
    batches.run_until_calls(2)
    jobs = world.api.get("/v1/jobs", params={"batch_id": batch.id}).json()["data"]

    assert [(job["custom_id"], job["id"][-3:]) for job in jobs] == [("second", "003"), ("first", "001")]
    assert world.api.delete(f"/v1/jobs/{jobs[0]['id']}").json()["error"]["code"] == "batch_not_ended"
    world.settle()
    assert world.api.delete(f"/v1/jobs/{jobs[0]['id']}").status_code == 200


def test_one_file_may_mix_models_and_routes(world, batches):
    world.provider.default = refusing("routed", reply=error(401))

    batch = batches.finish(line("plain", model="other") + line("routed", model="smart"))

    assert batches.outcomes(batch) == ({"plain": "About plain", "routed": "An answer."}, {})
    assert (batch.model, [call.json["model"] for call in world.backup.requests]) == (None, ["b"])


@pytest.mark.parametrize(("endpoint", "kind"), [("/v1/responses", "response"), ("/v1/embeddings", "list")])
def test_the_other_endpoints_run_too(world, endpoint, kind):
    batches, request = Batches(world), {"custom_id": "a", "url": endpoint, "body": {"model": "m", "input": "Text."}}

    [result] = batches.read(batches.finish(json.dumps(request).encode(), endpoint=endpoint).output_file_id)

    assert (result["response"]["body"]["object"], world.provider.requests[0].path) == (kind, endpoint)


@pytest.mark.parametrize("refused", [("r1",), ("r0", "r1")])
def test_a_refused_line_keeps_its_status_and_error_and_the_event_has_the_counts(world, batches, refused):
    world.clock.sleep_until(time.time())
    world.provider.default = refusing(*refused)

    batch = batches.finish(lines(2), metadata={"matter": "7"}, extra_body={"webhook_url": world.hook})

    assert batches.outcomes(batch)[1] == dict.fromkeys(refused, "provider_rejected")
    assert (batch.status, batch.output_file_id is None) == ("completed", len(refused) == 2)
    response = batches.read(batch.error_file_id)[-1]["response"]
    detail = {"message": "Not that one.", "type": "invalid_request_error", "code": "bad_prompt", "param": "messages"}
    assert (response["status_code"], response["body"]) == (400, {"error": detail})
    [sent], secret = world.receiver.requests, world.api.get("/v1/webhook_secret").json()["secret"]
    event = batches.sdk.webhooks.unwrap(sent.body, sent.headers, secret=secret)
    assert isinstance(event, openai.types.webhooks.BatchCompletedWebhookEvent)
    data = verify_webhook(sent.body, sent.headers, secret).data
    assert (data.id, data.request_counts.failed, data.metadata) == (batch.id, len(refused), {"matter": "7"})


def test_every_ending_sends_one_event_to_an_endpoint_and_lines_send_none(world, batches):
    kinds = [f"batch.{status}" for status in ("completed", "failed", "cancelled", "expired")]
    endpoint = {"name": "all", "url": world.hook, "event_types": [*kinds, "job.completed"]}
    assert world.api.post("/v1/webhook_endpoints", json=endpoint).is_success
    batches.finish(lines(1))
    batches.finish(b"nonsense")
    batches.sdk.batches.cancel(batches.start(lines(1)).id)
    world.settle()
    batches.start(lines(1), completion_window="1m")
    world.clock.advance(61)
    world.settle()

    assert [event["type"] for event in world.events] == kinds


def test_results_can_be_read_while_a_line_still_waits(world, batches):
    world.provider.default = refusing("r1", reply=error(500))
    batch = batches.start(lines(4))
    world.run(2)

    client = Client(API_URL, world.admin_key, http=world.client())
    so_far = list(client.batches.results(batch.id))
    page = world.api.get(f"/v1/batches/{batch.id}/results", params={"limit": 1, "after": so_far[0].id}).json()

    assert [(each.custom_id, each.response.body["choices"][0]["message"]["content"]) for each in so_far] == [
        (name, f"About {name}") for name in ("r0", "r2", "r3")
    ]
    assert ([each["custom_id"] for each in page["data"]], page["has_more"]) == (["r2"], True)
    running = batches.get(batch)
    assert (running.status, running.request_counts.completed, running.usage.input_tokens) == ("in_progress", 3, 300)


def test_large_answers_reach_the_file_and_the_list_whole(world, batches):
    texts = {"r0": "a\u2028b", "r1": "x" * 7 * limits.MB, "r2": "y" * 1900_000, "r3": "z" * 1900_000}
    world.provider.default = lambda request: chat(texts[prompt_of(request)])

    batch = batches.finish(lines(4))

    assert batches.outcomes(batch) == (texts, {})
    listed = Client(API_URL, world.admin_key, http=world.client()).batches.results(batch.id)
    assert {each.custom_id: each.response.body["choices"][0]["message"]["content"] for each in listed} == texts


@pytest.mark.parametrize("ending", ["cancelled", "expired"])
def test_a_batch_that_is_cut_short_keeps_its_results_and_a_retry_runs_only_the_rest(world, batches, ending):
    world.configure(batches={"window": 1}, workers={"refill": False})
    world.provider.default = refusing("r1", reply=error(429, headers={"retry-after": 600}))
    batch = batches.start(lines(4), completion_window="1m")
    world.run(5)
    if ending == "cancelled":
        assert batches.sdk.batches.cancel(batch.id).status == "cancelling"
    world.run(70)

    assert batches.get(batch).status == batches.sdk.batches.cancel(batch.id).status == ending
    assert batches.outcomes(batch) == ({"r0": "About r0"}, dict.fromkeys(["r1", "r2", "r3"], f"batch_{ending}"))

    world.provider.default, world.provider.requests[:] = echo, []
    world.clock.advance(limits.HOUR)
    again = batches.retry(batch)
    assert (again.status, again.request_counts.completed, again.request_counts.failed) == ("in_progress", 1, 0)
    world.settle()

    assert batches.outcomes(batch) == ({f"r{n}": f"About r{n}" for n in range(4)}, {})
    assert (calls(world), batches.get(batch).usage.input_tokens) == (["r1", "r2", "r3"], 400)


def test_a_cancel_during_validation_pays_for_nothing_and_still_lists_every_line(world, batches):
    batch = batches.sdk.batches.cancel(batches.start(lines(3)).id)
    world.settle()

    assert batches.outcomes(batch) == ({}, dict.fromkeys(["r0", "r1", "r2"], "batch_cancelled"))
    assert not world.provider.requests


def test_a_retry_is_refused_when_there_is_nothing_to_run_or_no_time(world, batches):
    world.api.post("/v1/tenants/default", json={"retention_days": 1})
    world.provider.default = refusing("late")
    ended = [batches.finish(content, completion_window="1h") for content in (b"{}", line("fine"), line("late"))]
    world.clock.advance(20 * limits.HOUR)

    for batch, cause in zip(
        [*ended, batches.start(lines(1))], ["refused", "Every line", "retention", "validating"], strict=True
    ):
        with pytest.raises(openai.ConflictError, match=cause):
            batches.retry(batch)


def test_a_line_whose_job_was_erased_is_not_bought_again_by_a_retry(world, batches):
    world.provider.default = refusing("r1")
    batch = batches.finish(lines(2))
    world.api.delete(f"/v1/jobs/{batches.read(batch.output_file_id)[0]['id']}")
    world.provider.default = echo

    batches.retry(batch)
    world.settle()

    assert batches.outcomes(batch) == ({"r1": "About r1"}, {"r0": "job_deleted"})
    assert calls(world) == ["r0", "r1", "r1"]


def test_neither_deleting_the_input_nor_a_short_retention_loses_a_line(world, batches):
    world.configure(batches={"window": 1}, workers={"refill": False})
    world.api.post("/v1/tenants/default", json={"retention_days": 1})
    batch = batches.start(line("early", "x" * 20_000) + line("late"), completion_window="7d")
    batches.sdk.files.delete(batch.input_file_id)
    batches.run_until_calls(1)
    world.lose_messages(layout.JOBS)

    world.clock.advance(6 * limits.DAY)
    world.sweep()
    world.settle()

    assert batches.outcomes(batch) == ({"early": "About " + "x" * 20_000, "late": "About late"}, {})
    assert len(world.provider.requests) == 2
    world.clock.advance(8 * limits.DAY)
    world.sweep()
    assert (world.api.get(f"/v1/batches/{batch.id}").status_code, world.aws.objects()) == (404, [])


def test_a_line_that_is_no_longer_allowed_fails_alone_and_can_be_retried(world, batches):
    world.configure(batches={"window": 1}, workers={"refill": False})
    batch = batches.start(line("a") + line("b", model="dear") + line("c"))
    batches.run_until_calls(1)
    world.api.post("/v1/tenants/default", json={"allowed_models": ["m"]})
    world.clock.advance(5)
    world.settle()
    assert batches.outcomes(batch) == ({"a": "About a", "c": "About c"}, {"b": "model_not_allowed"})

    world.api.post("/v1/tenants/default", json={"allowed_models": None})
    world.clock.advance(5)
    batches.retry(batch)
    world.settle()

    assert list(batches.outcomes(batch)[0]) == calls(world) == ["a", "b", "c"]


def test_an_idempotency_key_gives_the_same_batch(world, batches):
    fields = {"input_file_id": batches.upload(lines(1)), "endpoint": CHAT, "extra_headers": {"Idempotency-Key": "k"}}

    first, second = (batches.sdk.batches.create(**fields, completion_window="24h") for _ in range(2))

    assert first.id == second.id
    with pytest.raises(openai.ConflictError):
        batches.sdk.batches.create(**fields, completion_window="1h")


def test_a_tenant_sees_only_its_own_batches_and_an_admin_sees_all(world, batches):
    acme = Batches(world, world.key("acme"))
    made = []
    for owner in (acme, batches, acme):
        world.clock.advance(1)
        made.append(owner.finish(line("x")))

    assert [each.id for each in acme.sdk.batches.list(limit=1)] == [made[2].id, made[0].id]
    assert [each.tenant for each in batches.sdk.batches.list(limit=2)] == ["acme", "default", "acme"]
    assert [acme.outcomes(made[0]), batches.outcomes(made[1])] == [({"x": "About x"}, {})] * 2
    member = world.member("acme")
    for method, path in [("GET", ""), ("GET", "/results"), ("POST", "/cancel"), ("POST", "/retry")]:
        assert member.request(method, f"/v1/batches/{made[1].id}{path}").status_code == 404
    with pytest.raises(openai.NotFoundError):
        acme.sdk.batches.create(input_file_id=made[1].input_file_id, endpoint=CHAT, completion_window="24h")


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"completion_window": "8d"}, "completion_window"),
        ({"completion_window": "soon"}, "completion_window"),
        ({"endpoint": "/v1/moderations"}, "endpoint"),
        ({"metadata": {"n": 1}}, "metadata.n"),
        ({"extra_body": {"webhook_url": "ftp://localhost/"}}, "webhook_url"),
    ],
)
def test_a_bad_request_names_its_field(batches, fields, param):
    with pytest.raises(openai.BadRequestError) as refusal:
        batches.start(lines(1), **fields)

    assert refusal.value.param == param


def test_the_output_expires_when_asked(batches):
    batch = batches.finish(lines(1), output_expires_after={"anchor": "created_at", "seconds": 3600})

    file = batches.sdk.files.retrieve(batch.output_file_id)
    assert file.expires_at - file.created_at == 3600
