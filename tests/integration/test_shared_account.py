"""Tenants share the provider's account: what they may ask of it, and what they may learn about it."""

import json

import pytest

from tests.support.servers import error

ASK = {"model": "m", "messages": [{"role": "user", "content": "Fee?"}]}
ACCOUNT = "org-Northwind7"


def refusal(client, payload, **fields):
    reply = client.post("/v1/jobs", json={"payload": payload} | fields)
    assert reply.status_code >= 400, reply.text
    return reply.json()["error"]


def allow(world, *models):
    assert world.api.post("/v1/tenants/acme", json={"allowed_models": list(models)}).status_code == 200
    world.services.clear()


def start_batch(client, payload):
    line = json.dumps({"custom_id": "a", "body": payload})
    file = client.post("/v1/files", data={"purpose": "batch"}, files={"file": ("a.jsonl", line)}).json()
    asked = {"input_file_id": file["id"], "endpoint": "/v1/chat/completions", "completion_window": "24h"}
    return f"/v1/batches/{client.post('/v1/batches', json=asked).json()['id']}"


def with_part(part):
    return {"messages": [{"role": "user", "content": [part]}]}


@pytest.fixture
def acme(world):
    return world.member("acme")


@pytest.mark.parametrize(
    ("extra", "param"),
    [
        ({"models": ["m", "dear"]}, "models.1"),
        ({"fallbacks": [{"model": "dear"}]}, "fallbacks.0.model"),
        ({"context_window_fallbacks": [{"m": ["dear"]}]}, "context_window_fallbacks.0.m.0"),
        ({"tools": [{"type": "image_generation", "model": "dear"}]}, "tools.0.model"),
    ],
)
def test_a_payload_cannot_bring_in_a_model_that_is_not_allowed(world, acme, extra, param):
    world.configure(main={"extra_fields": ["models", "fallbacks"], "allow_stored_references": True})
    allow(world, "m")

    refused = refusal(acme, ASK | extra)

    assert (refused["code"], refused["param"]) == ("model_not_allowed", f"payload.{param}")
    assert world.finish(client=acme, payload=ASK | {"models": ["m"]})["status"] == "completed"


def test_a_retry_does_not_run_a_model_that_has_since_been_disallowed(world, acme):
    world.provider.default = error(400)
    job_id, batch = world.submit(client=acme), start_batch(acme, ASK)
    world.settle()
    allow(world, "other")

    refused = acme.post(f"/v1/jobs/{job_id}/retry").json()["error"]
    acme.post("/v1/bulk/retry", json={})
    acme.post(f"{batch}/retry")
    world.settle()

    assert refused["code"] == acme.get(f"{batch}/results").json()["data"][0]["error"]["code"] == "model_not_allowed"
    assert len(world.provider.requests) == 2


@pytest.mark.parametrize(
    ("extra", "param"),
    [
        (with_part({"type": "image_url", "image_url": {"url": "s3://theirs/a.png"}}), "url"),
        (with_part({"type": "image_url", "image_url": " GS://theirs/a.png"}), "image_url"),
        (with_part({"type": "file", "file": {"file_data": "file:///etc/hosts"}}), "file_data"),
        (with_part({"type": "file", "file": {"fileUri": "files/theirs"}}), "fileUri"),
        (with_part({"type": "image", "s3Location": {"uri": "theirs"}}), "s3Location"),
        ({"extra_body": {"google": {"cachedContent": "cachedContents/1"}}}, "cachedContent"),
        ({"container": {"id": "container_1", "skills": []}}, "container"),
        ({"audio": {"format": "wav", "voice": {"id": "voice_1"}}}, "id"),
        ({"a_name_of_next_year": "theirs"}, "a_name_of_next_year"),
    ],
)
def test_a_member_cannot_name_what_is_stored_at_the_provider(acme, extra, param):
    assert refusal(acme, ASK | extra)["param"].endswith(f".{param}")


def test_an_unknown_field_is_for_admins_until_the_providers_settings_add_it(world, acme):
    payload = ASK | {"provider": {"order": ["a"]}}
    batches = [start_batch(client, payload) for client in (acme, world.api)]

    assert 'add "provider" to providers.main.extra_fields' in refusal(acme, payload)["message"]
    assert world.finish(payload=payload)["status"] == "completed"
    assert [world.api.get(each).json()["status"] for each in batches] == ["failed", "completed"]

    world.configure(main={"extra_fields": ["provider"]})

    assert world.finish(client=acme, payload=payload)["status"] == "completed"
    assert "providers.backup.extra_fields" in refusal(acme, payload | {"model": "smart"})["message"]


def test_a_members_own_words_are_never_taken_for_references(world, acme):
    schema = {"type": "object", "properties": {"file_id": {"type": "string"}, "model": {"const": "dear"}}}
    extra = with_part({"type": "text", "text": "s3://a/b?"}) | {"metadata": {"container": "7"}, "top_k": 5, "x": None}
    tools = [{"type": "function", "function": {"name": "f", "parameters": schema}}]
    allow(world, "m")

    assert world.finish(client=acme, payload=ASK | extra | {"tools": tools})["status"] == "completed"


@pytest.mark.parametrize(
    "reply",
    [
        error(429, f"Rate limit reached for {ACCOUNT}.", {"retry-after": "60"}),
        error(429, f"Request too large for m in {ACCOUNT}"),
        error(400, f"Your organization {ACCOUNT} must be verified."),
        error(404, "Northwind7 does not have access to model m."),
    ],
    ids=["until it expires", "too large", "a 400", "no access"],
)
def test_only_admins_read_what_a_provider_says_about_its_account(world, acme, reply):
    world.provider.default = reply
    job_id = world.submit(client=acme, endpoint="/v1/responses", expires_in_seconds=20, webhook_url=world.hook)
    world.run(130)
    world.provider.default = reply if "retry-after" not in reply.headers else error(429, ACCOUNT, code="billing_error")
    batch = start_batch(acme, ASK)
    world.settle()

    errors = f"/v1/files/{acme.get(batch).json()['error_file_id']}/content"
    paths = [f"/v1/jobs/{job_id}", "/v1/jobs", f"/v1/responses/resp_{job_id[4:]}", f"{batch}/results", errors]
    seen = [acme.get(path, follow_redirects=True).text for path in paths] + [json.dumps(world.events)]

    assert [("Northwind7" in text, "An admin can read" in text) for text in seen] == [(False, True)] * 6
    job = world.get(job_id)
    assert "Northwind7" in job["error"]["message"]
    assert "Northwind7" in job["attempts"][0]["error"]["message"]


def test_a_member_reads_what_is_wrong_with_their_own_request(world, acme):
    world.provider.play(error(400, "temperature must be below 2"))

    job = acme.get(f"/v1/jobs/{world.finish(client=acme)['id']}").json()

    assert job["error"]["message"] == "temperature must be below 2"
