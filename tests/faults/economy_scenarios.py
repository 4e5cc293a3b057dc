"""Provider batches and background calls, told so that each step holds whatever fault strikes it."""

from llmjobs.outcome import LIMIT_REACHED
from tests.support.batches import CHAT, lines
from tests.support.economy import priced_simulator


def economy_batch(world, protocol="openai"):
    simulator = priced_simulator(world, protocol)
    world.ask("POST", "/v1/tenants/default", {"monthly_budget_usd": 1000})
    body = {"files": {"file": ("in.jsonl", lines(2, max_tokens=20))}, "data": {"purpose": "batch"}}
    file_id = world.ask("POST", "/v1/files", **body, headers={"idempotency-key": "file"}).json()["id"]
    request = {"input_file_id": file_id, "endpoint": CHAT, "priority": "economy"}
    batch_id = world.ask("POST", "/v1/batches", request, headers={"idempotency-key": "batch"}).json()["id"]
    world.rest()
    assert world.ask("GET", f"/v1/batches/{batch_id}").json()["request_counts"]["completed"] == 2
    assert simulator.bought() == simulator.bought("batch") == {"r0": 1, "r1": 1}
    assert simulator.held == []
    assert world.ask("GET", "/v1/provider_batches?status=open").json()["data"] == []
    for sent in world.ask("GET", "/v1/provider_batches").json()["data"]:
        assert world.ask("GET", f"/v1/provider_batches/{sent['id']}").json()["stage"] == "ended"
        assert len(world.ask("GET", f"/v1/provider_batches/{sent['id']}/jobs").json()["data"]) == sent["lines"]


def pooled_job_is_refused_and_then_cancelled(world, protocol="openai"):
    simulator = priced_simulator(world, protocol)
    simulator.tell(queue_tokens=1, queue_refusal="at_once", batch_seconds=100_000)
    job_id = world.submit(priority="economy", idempotency_key="k", tags={"cost": "late"})
    while "create_batch" not in simulator.operations:
        world.run(40)
    simulator.tell(queue_tokens=0)
    while not simulator.counts.batches:
        world.run(60)
    world.ask("POST", f"/v1/jobs/{job_id}/cancel")
    if protocol == "anthropic":
        simulator.tell(batch_seconds=60)  # A batch whose reply was lost cannot be told from another until it has ended.
    world.rest()
    assert (simulator.counts.batches, simulator.held) == (1, [])


def a_line_is_cut_by_our_limit(world):
    simulator = priced_simulator(world)
    simulator.tell(words=500)
    world.ask("POST", "/v1/tenants/default", {"monthly_budget_usd": 0.05})
    job_id = world.submit(model="gpt-4-turbo", priority="economy", idempotency_key="k")
    world.rest()
    job = world.get(job_id)
    assert (job["status"], job["finish_reason"]) == ("completed", "stop")
    assert LIMIT_REACHED in [each.outcome.code for each in world.row(job_id).attempts]


def background_calls(world):
    simulator = priced_simulator(world, batch_api=False, max_in_flight=50)
    simulator.tell(background_seconds=12)
    kept, cancelled = (
        world.submit(endpoint="/v1/responses", priority="economy", timeout_seconds=600, idempotency_key=key)
        for key in "ab"
    )
    world.drain(most=1)
    world.ask("POST", f"/v1/jobs/{cancelled}/cancel")
    world.rest()
    assert (world.get(kept)["status"], world.get(cancelled)["status"]) == ("completed", "cancelled")


ALL = [economy_batch, pooled_job_is_refused_and_then_cancelled, a_line_is_cut_by_our_limit, background_calls]
