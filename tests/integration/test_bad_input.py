import json

import pytest

from llmjobs import limits

GOOD = {"model": "m", "prompt": "Hi"}
CHAT = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}


def refusal(reply):
    error = reply.json()["error"]
    assert error.keys() == {"message", "type", "param", "code"}
    assert error["param"] is None or error["param"].split(".")[-1] in error["message"]
    return reply.status_code, error["param"]


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({}, "payload"),
        ({"model": "m"}, "prompt"),
        ({"prompt": "Hi"}, "model"),
        (GOOD | {"prompt": ""}, "prompt"),
        (GOOD | {"payload": CHAT}, "model"),
        (GOOD | {"webook_url": "https://a.example"}, "webook_url"),
        (GOOD | {"webhook_url": "https://a.example", "callback_url": "https://b.example"}, "callback_url"),
        (GOOD | {"endpoint": "/v1/images"}, "endpoint"),
        (GOOD | {"stream": "yes"}, "stream"),
        (GOOD | {"stream": True, "endpoint": "/v1/embeddings"}, "stream"),
        (GOOD | {"streaming_webhook": True}, "streaming_webhook"),
        (GOOD | {"timeout_seconds": limits.LONG_CALL_SECONDS + 1}, "timeout_seconds"),
        (GOOD | {"max_attempts": 0}, "max_attempts"),
        (GOOD | {"max_attempts": True}, "max_attempts"),
        (GOOD | {"expires_in_seconds": 10**30}, "expires_in_seconds"),
        (GOOD | {"fallback_models": ["a"] * 9}, "fallback_models"),
        (GOOD | {"fallback_models": [""]}, "fallback_models.0"),
        (GOOD | {"idempotency_key": ""}, "idempotency_key"),
        (GOOD | {"metadata": []}, "metadata"),
        (GOOD | {"metadata": {"a": "x" * limits.METADATA_BYTES}}, "metadata"),
        (GOOD | {"metadata": nested(limits.JSON_DEPTH)}, "metadata.a.a"),
        (GOOD | {"prompt": "a\ud83d"}, "prompt"),
        (GOOD | {"metadata": {"a\ud83d": 1}}, "metadata.a\ufffd"),
        ({"payload": "Hi"}, "payload"),
        ({"payload": {"messages": [{}]}}, "payload.model"),
        ({"payload": CHAT | {"model": 4}}, "payload.model"),
        ({"payload": CHAT | {"model": "m" * 201}}, "payload.model"),
        ({"payload": {"model": "m", "input": "Hi"}}, "payload.messages"),
        ({"payload": CHAT, "endpoint": "/v1/embeddings"}, "payload.input"),
        ({"payload": CHAT | {"temperature": float("inf")}}, "payload.temperature"),
        ({"payload": CHAT | {"messages": [{"content": float("nan")}]}}, "payload.messages.0.content"),
        (
            {
                "payload": CHAT
                | {"response_format": {"type": "json_schema", "json_schema": {"schema": {"type": "text"}}}}
            },
            "payload.response_format.json_schema.schema",
        ),
    ],
)
def test_a_bad_field_is_named(world, body, param):
    assert refusal(world.api.post("/v1/jobs", content=json.dumps(body))) == (400, param)
    assert world.api.get("/v1/jobs").json()["data"] == []


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"<job/>",
        b"[]",
        b"null",
        b'{"model": "m"',
        b"\xff\xfe\xfd",
        b"[" * 200_000,
        b'{"a": 1e999}',
        b'{"a": %s}' % (b"9" * 9000),
    ],
    ids=range(9),
)
def test_a_body_that_is_not_a_json_object_is_refused(world, content):
    assert refusal(world.api.post("/v1/jobs", content=content, headers={"content-type": "text/xml"}))[0] == 400


@pytest.mark.parametrize("content_type", ["application/json; charset=utf-8", "application/x-www-form-urlencoded"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_is_taken_however_it_was_saved_and_labelled(world, content_type, encoding):
    content = '{"model": "m",\r\n "prompt": "naïve"}\r\n'.encode(encoding)

    assert world.api.post("/v1/jobs", content=content, headers={"content-type": content_type}).status_code == 202
    world.drain()
    assert world.provider.requests[0].json["messages"][0]["content"] == "naïve"


def test_the_deepest_metadata_and_the_longest_model_go_all_the_way(world):
    metadata = nested(limits.JSON_DEPTH - 1)

    job = world.finish(model="🙂" * limits.MODEL_CHARS, metadata=metadata, webhook_url=world.hook)
    world.sweep()

    assert job["metadata"] == world.events[0]["data"]["metadata"] == metadata
    assert world.api.get("/v1/usage").json()["data"][0]["model"] == job["model"]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/v1/jobs?limit=0", (400, "limit")),
        ("/v1/jobs?status=done", (400, "status")),
        ("/v1/jobs?stauts=failed", (400, "stauts")),
        ("/v1/jobs?after=%00", (400, "after")),
        ("/v1/jobs/job_1?wait=soon", (400, "wait")),
        ("/v1/jobs/" + "x" * 3000, (404, "job_id")),
        ("/v1/usage?start=2026-13-01", (400, "start")),
        ("/v1/usage?start=2020-01-01", (400, "start")),
        ("/v1/nothing", (404, None)),
        ("/v1/bulk/retry", (405, None)),
    ],
)
def test_a_bad_query_or_path_is_named(world, path, expected):
    assert refusal(world.api.get(path)) == expected


@pytest.mark.parametrize("job_id", ["job_1", "tenants", "health"])
def test_an_id_of_something_else_is_not_a_job(world, job_id):
    assert world.api.get(f"/v1/jobs/{job_id}").status_code == 404


@pytest.mark.parametrize(
    ("extra", "param"),
    [
        ({"previous_response_id": "resp_abc"}, "previous_response_id"),
        ({"conversation": {"id": "conv_1"}}, "conversation"),
        ({"prompt": {"id": "pmpt_1"}}, "prompt"),
        ({"tools": [{"type": "file_search", "vector_store_ids": ["vs_1"]}]}, "tools.0.vector_store_ids"),
        ({"tools": [{"type": "code_interpreter", "container": {"file_ids": ["f"]}}]}, "tools.0.container.file_ids"),
        ({"input": [{"content": [{"type": "input_file", "file_id": "file-theirs"}]}]}, "input.0.content.0.file_id"),
        ({"input": [{"type": "item_reference", "id": "msg_1"}]}, "input.0.id"),
        ({"input": [{"type": "reasoning", "id": "rs_1", "summary": []}]}, "input.0.id"),
    ],
)
def test_things_stored_at_the_provider_pass_only_if_the_operator_allows(world, extra, param):
    body = {"endpoint": "/v1/responses", "payload": {"model": "m", "input": "Hi"} | extra}
    assert refusal(world.api.post("/v1/jobs", json=body)) == (400, f"payload.{param}")

    world.configure(main={"allow_stored_references": True})

    assert world.finish(**body)["status"] == "completed"
    assert world.provider.requests[0].json == body["payload"]


def test_a_tool_may_have_a_parameter_named_like_a_reference(world):
    tool = {"type": "function", "function": {"name": "f", "parameters": {"examples": [{"file_id": "x"}]}}}

    assert world.finish(payload=CHAT | {"tools": [tool], "metadata": {"file_id": "mine"}})["status"] == "completed"


class TestIdempotency:
    def test_the_same_key_and_body_give_the_same_job_however_they_are_sent(self, world):
        first = world.api.post("/v1/jobs", json=GOOD, headers={"idempotency-key": "k"}).json()
        world.drain()
        reordered = world.api.post(
            "/v1/jobs", content=b'{"prompt": "Hi", "model": "m"}', headers={"Idempotency-Key": "k"}
        )
        world.drain()

        assert (reordered.status_code, reordered.json()["output_text"]) == (202, "An answer.")
        assert first["id"] == reordered.json()["id"] == world.submit("Hi", idempotency_key="k")
        assert len(world.provider.requests) == 1

    def test_another_body_is_a_conflict_that_clients_must_not_retry(self, world):
        world.submit(idempotency_key="k")

        reply = world.api.post("/v1/jobs", json=GOOD | {"idempotency_key": "k"})

        assert (reply.status_code, reply.headers["x-should-retry"]) == (409, "false")

    def test_keys_belong_to_a_tenant_and_are_freed_by_delete(self, world):
        first = world.submit(idempotency_key="k")
        others = world.submit(idempotency_key="k", client=world.member("other"))
        world.api.delete(f"/v1/jobs/{first}")

        assert len({first, others, world.submit(idempotency_key="k")}) == 3

    def test_two_submits_that_race_make_one_job_and_leave_no_object_behind(self, world):
        winners = []

        def let_another_win_first(call, perform):
            if call.operation == "TransactWriteItems" and not winners:
                winners.append(None)
                winners[0] = world.submit("x" * 20_000, idempotency_key="k")
            return perform()

        world.aws.intercept = let_another_win_first

        assert [world.submit("x" * 20_000, idempotency_key="k")] == winners
        assert len(world.aws.objects()) == 1

    @pytest.mark.parametrize("key", ["", " ", "k" * 256])
    def test_an_unusable_header_is_refused(self, world, key):
        assert refusal(world.api.post("/v1/jobs", json=GOOD, headers={"idempotency-key": key})) == (
            400,
            "Idempotency-Key",
        )


@pytest.mark.parametrize(
    ("path", "hint"),
    [("/v1/v1/jobs", "one /v1"), ("/responses", "one /v1")],
)
def test_a_mistaken_path_is_told_the_right_one(world, path, hint):
    reply = world.api.post(path, json={})

    assert (reply.status_code, reply.json()["error"]["code"]) == (404, "unknown_url")
    assert hint in reply.json()["error"]["message"]
