import json

import pytest

from llmjobs import limits
from tests.support.servers import error

REFERENCE = "order #7/ü"


def found(client, path="/v1/jobs", **query):
    reply = client.get(path, params={"reference": REFERENCE} | query)
    assert reply.status_code == 200, reply.text
    return [each["id"] for each in reply.json()["data"]]


def submit(world, client=None, reference=REFERENCE):
    world.clock.advance(1)
    return world.submit(client=client, reference=reference)


def test_jobs_are_found_newest_first_and_only_by_their_tenant(world):
    acme, other = world.member("acme"), world.member("other")
    first, theirs, second = submit(world, acme), submit(world, other), submit(world, acme)
    submit(world, acme, REFERENCE + "x")
    acme.post(f"/v1/jobs/{first}/cancel")

    assert world.get(first)["reference"] == REFERENCE
    assert found(acme) == [second, first]
    assert found(acme, limit=1) + found(acme, after=second) == [second, first]
    assert found(acme, status="cancelled") == [first]
    assert found(other) == found(world.api, tenant="other") == [theirs]
    assert found(world.api) == [second, theirs, first]
    assert acme.post("/v1/bulk/cancel", json={"reference": REFERENCE}).json()["ids"] == [second]


def test_a_lookup_reads_no_other_job(world, monkeypatch):
    wanted, _ = submit(world), [submit(world, reference="other") for _ in range(5)]
    table, read = world.service("api").table, []
    get_items = table.get_items
    monkeypatch.setattr(table, "get_items", lambda keys: read.extend(keys) or get_items(keys))

    assert found(world.api) == [key.partition for key in read] == [wanted]


def test_deleting_a_job_erases_its_reference(world):
    job_id = submit(world, reference="customer-4711")

    world.api.delete(f"/v1/jobs/{job_id}")

    table = world.service().table
    rows = json.dumps(table.client.scan(TableName=table.name)["Items"])
    assert "customer-4711" not in rows
    assert '"S": "reference"' not in rows


def test_a_reference_is_kept_as_long_as_its_job_even_after_a_retry(world):
    world.provider.play(error(400))
    job_id = world.finish(reference=REFERENCE)["id"]
    world.clock.advance(29 * limits.DAY)
    world.api.post(f"/v1/jobs/{job_id}/retry")
    world.settle()
    world.sweep()

    table = world.service().table
    [pointer] = (row for row in table.client.scan(TableName=table.name)["Items"] if row["sk"]["S"] == "reference")
    assert 0 <= int(pointer["ttl"]["N"]) - world.row(job_id).keep_until <= 2 * limits.DAY
    world.clock.advance(30 * limits.DAY + 1)
    assert found(world.api) == []


def test_batches_and_responses_are_found_apart_from_jobs(world):
    line = json.dumps({"custom_id": "a", "body": {"model": "m", "input": "Hi"}})
    file = world.api.post("/v1/files", files={"file": line.encode()}, data={"purpose": "batch"}).json()
    request = {"input_file_id": file["id"], "endpoint": "/v1/responses"}
    batch = world.api.post("/v1/batches", json=request | {"reference": REFERENCE}).json()
    world.api.post("/v1/batches", json=request)
    body = {"model": "m", "input": "Hi", "background": True, "reference": REFERENCE, "priority": "urgent"}
    response, job_id = world.api.post("/v1/responses", json=body).json(), submit(world)

    assert (batch["reference"], response["reference"], response["priority"]) == (REFERENCE, REFERENCE, "urgent")
    assert found(world.api, "/v1/batches") == [batch["id"]]
    assert found(world.api, "/v1/responses") == [response["id"]]
    assert found(world.api) == [job_id, response["job_id"]]
    assert found(world.member("other"), "/v1/batches") == found(world.member("other"), "/v1/responses") == []


@pytest.mark.parametrize("reference", ["", "x" * 256, 7])
def test_a_bad_reference_is_refused_by_name(world, reference):
    reply = world.api.post("/v1/jobs", json={"model": "m", "prompt": "Hi", "reference": reference})

    assert (reply.status_code, reply.json()["error"]["param"]) == (400, "reference")
