"""Walks every operation in the API description. A new kind of id, or of required body, fails until it is added here."""

import re

import pytest

from llmjobs.api.app import all_routes
from llmjobs.api.openapi import describe
from tests.support.batches import CHAT
from tests.support.belongings import MARK, TENANT, furnish
from tests.support.world import World

DESCRIPTION = describe(all_routes())
OPERATIONS = {
    f"{method.upper()} {path}": operation
    for path, methods in DESCRIPTION["paths"].items()
    for method, operation in methods.items()
}
PUBLIC = {"GET /health", "GET /openapi.json", "GET /console", "GET /console/{version}/{name}"}
# A link's token takes the place of a key. See test_stream_links.py.
PUBLIC |= {"GET /v1/streams/{job_id}", "OPTIONS /v1/streams/{job_id}"}
GUARDED = sorted(
    OPERATIONS.keys() - PUBLIC,
    key=lambda name: (not name.startswith("GET"), "DELETE" in name, name == "DELETE /v1/tenants/{tenant_id}", name),
)
# What a member may not do, stated here so that a route which forgets to ask for an admin is noticed.
FOR_ADMINS = r"\w+ /v1/(keys|providers|routes|dead_letters|audit_log)|(POST|DELETE) /v1/tenants"
# The fields, in queries and bodies, that name something, and the kind of id that each takes.
REFERENCES = {
    "tenant": "tenant_id",
    "after": "job_id",
    "after_id": "message_batch_id",
    "before_id": "message_batch_id",
    "batch_id": "batch_id",
    "workflow_id": "workflow_id",
    "run_id": "run_id",
    "source_id": "job_id",
    "input_file_id": "file_id",
    "payload_file_id": "file_id",
    "previous_response_id": "response_id",
}
FILTERS = ("after", "after_id", "before_id", "batch_id", "workflow_id", "run_id", "source_id")
# Enough to get past validation, so that the answer is about access.
BODIES = {
    "POST /v1/jobs": {"model": "m", "prompt": "Hi"},
    "POST /v1/responses": {"model": "m", "input": "Hi", "background": True},
    "POST /v1/workflows": {"steps": {"a": {"model": "m", "prompt": "Hi"}}},
    "PUT /v1/tenants/{tenant_id}/provider_keys/{provider}": {"api_key": "sk-another"},
    "POST /v1/schedules": {
        "cron": "0 0 1 1 *",
        "run": {"input": {"file_id": "file_0"}, "request": {"model": "m", "prompt": "{{ row.a }}"}},
    },
    "POST /v1/bulk/delete": {"created_after": 0},
    "POST /v1/batches": {"input_file_id": "file_0", "endpoint": CHAT},
    "POST /v1/uploads/{upload_id}/complete": {"part_ids": ["part_whole"]},
    "POST /v1/webhook_endpoints/{endpoint_id}/test": {"event_type": "job.failed"},
}


@pytest.fixture(scope="module")
def place():
    with World() as world:
        world.owner, world.ids = furnish(world)
        world.stranger = world.member("stranger")
        yield world


def send(client, name, ids, query=None, body=None):
    method, path = name.split()
    content = BODIES.get(name, {}) | (body or {}) if method in ("POST", "PUT", "PATCH") else None
    return client.request(method, path.format(**ids), params=query, json=content)


def references_in(operation):
    """Each as the keyword of `send` that carries it, and its name."""
    fields = [("query", each["name"]) for each in operation["parameters"] if each["in"] == "query"]
    schema = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
    if "$ref" in schema:
        properties = DESCRIPTION["components"]["schemas"][schema["$ref"].rpartition("/")[2]].get("properties", {})
        fields += [("body", name) for name in properties]
    return [(where, name) for where, name in fields if name in REFERENCES or re.search("(?<!custom)_id$", name)]


def test_a_search_finds_nothing_of_another_tenants(place):
    def found(client):
        texts = [text for each in place.ids.values() for text in (each, f"…{each[-10:]}")]
        return {hit["object"] for text in texts for hit in client.get("/v1/search", params={"q": text}).json()["data"]}

    assert found(place.stranger) == set()
    assert found(place.api) - found(place.owner) == {"key", "dead_letter", "tenant", "provider", "route"}


@pytest.mark.parametrize("name", GUARDED)
def test_every_route_but_the_public_ones_needs_a_key(place, name):
    assert send(place.client(), name, place.ids).status_code == 401
    assert send(place.client("llmj_not_a_key"), name, place.ids).status_code == 401


@pytest.mark.parametrize("name", [name for name in GUARDED if re.match(FOR_ADMINS, name)])
def test_a_member_cannot_use_an_admins_route_even_on_its_own_tenant(place, name):
    assert send(place.owner, name, place.ids).status_code == 403


@pytest.mark.parametrize("name", GUARDED)
def test_a_member_can_neither_see_nor_change_what_is_another_tenants(place, name):
    rows, objects = [row for row in place.aws.items() if "stranger" not in str(row)], place.aws.objects()
    replies = [send(place.stranger, name, place.ids)]
    for where, field in references_in(OPERATIONS[name]):
        reply = send(place.stranger, name, place.ids, **{where: {field: place.ids[REFERENCES[field]]}})
        assert reply.status_code >= 400 or field in FILTERS, field
        replies.append(reply)

    assert "{" not in name or replies[0].status_code in (403, 404)
    private = [
        MARK,
        f'"{TENANT}"',
        *(each for kind, each in place.ids.items() if kind not in ("provider", "tenant_id", "step_name")),
    ]
    for reply in replies:
        assert reply.status_code < 500
        # An error may repeat the id that it was given.
        assert [text for text in (private if reply.is_success else [MARK]) if text in reply.text] == []
    after = place.aws.items()
    assert [row for row in rows if row not in after] == []
    assert set(objects) <= set(place.aws.objects())


def test_another_tenants_file_cannot_be_attached(place):
    part = {"type": "file", "file": {"file_id": place.ids["file_id"]}}
    request = {"payload": {"model": "m", "messages": [{"role": "user", "content": [part]}]}}

    refused = place.stranger.post("/v1/jobs", json=request)

    assert (refused.status_code, refused.json()["error"]["code"]) == (400, "file_not_found")
    assert place.owner.post("/v1/jobs", json=request).status_code == 202


def test_an_idempotency_key_is_one_tenants_own(place):
    request = {"model": "m", "prompt": "Hi", "idempotency_key": "shared"}

    assert len({client.post("/v1/jobs", json=request).json()["id"] for client in (place.owner, place.stranger)}) == 2


@pytest.mark.parametrize(("tenant", "path"), [("job", "jobs"), ("batch", "batches")])
def test_an_id_that_spells_the_key_of_another_kind_of_row_finds_nothing(place, tenant, path):
    assert place.member(tenant).get(f"/v1/{path}/tenants").status_code == 404


# Last, since it cancels and deletes. Without it, a 404 above might only mean that an id was wrong.
@pytest.mark.parametrize("name", [name for name in GUARDED if "{" in name])
def test_the_same_requests_reach_their_target_with_the_right_key(place, name):
    client = place.api if re.match(FOR_ADMINS, name) else place.owner

    assert send(client, name, place.ids).status_code not in (401, 403, 404, 500)
