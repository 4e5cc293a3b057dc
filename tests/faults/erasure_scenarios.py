"""Deleting a tenant, a batch, and jobs in bulk."""

from llmjobs import limits
from tests.faults.openai_scenarios import store_file
from tests.support.batches import CHAT, line
from tests.support.erasure import LARGE, traces

MARK = "mark-gone"


def _batch(world, client):
    file_id = store_file(world, line(MARK), "batch", client)
    request = {"input_file_id": file_id, "endpoint": CHAT, "metadata": {"note": MARK}, "timeout_seconds": 10}
    return file_id, world.ask("POST", "/v1/batches", request, client=client, headers={"idempotency-key": "b"}).json()[
        "id"
    ]


def _erase(world, path):
    erasure_id = world.ask("DELETE", path).json()["erasure"]["id"]
    world.rest()
    assert world.ask("GET", f"/v1/erasures/{erasure_id}").json()["status"] == "completed"


def a_tenant_is_erased(world):
    leaver, kept = world.member("gone"), world.submit("mark-kept")
    _batch(world, leaver)
    world.settle()
    world.submit(MARK + LARGE, client=leaver, idempotency_key="k", metadata={"note": MARK})
    world.ask("POST", "/v1/uploads", {"filename": MARK, "purpose": "batch", "bytes": 9}, client=leaver)
    endpoint = {"name": MARK, "url": world.hook, "event_types": ["job.failed"]}
    world.ask("POST", "/v1/webhook_endpoints", endpoint, client=leaver)

    _erase(world, "/v1/tenants/gone")

    assert traces(world, MARK) == {}
    assert world.get(kept)["status"] == "completed"


def a_batch_and_then_jobs_are_erased(world):
    file_id, batch_id = _batch(world, None)
    world.rest()
    world.submit(MARK, idempotency_key="k")
    world.ask("DELETE", f"/v1/files/{file_id}")

    _erase(world, f"/v1/batches/{batch_id}")
    world.ask("POST", "/v1/bulk/delete", {"model": "m"})

    # What a failed request left belongs to no batch, and goes when the sweeper comes to it.
    world.clock.advance(2 * limits.HOUR)
    world.rest()
    assert [place for place in traces(world, MARK) if not place.startswith("file")] == []
    assert world.ask("GET", "/v1/files", params={"purpose": "batch_output"}).json()["data"] == []


ALL = [a_tenant_is_erased, a_batch_and_then_jobs_are_erased]
