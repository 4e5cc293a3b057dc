"""What operators and the scheduled functions do."""

import json
from functools import partial

from llmjobs.aws import layout
from llmjobs.upkeep import scaler
from tests.faults.injection import reply
from tests.faults.job_scenarios import ended


def dead_letters(world):
    job_id = world.submit(webhook_url=world.hook, idempotency_key="k")
    world.send(layout.JOBS, "Not ours.")
    world.move_to_dead_letters(layout.JOBS)
    world.sweep()
    world.deliver(layout.JOBS)
    world.move_to_dead_letters(layout.WEBHOOKS)
    assert ended(world, job_id) == ("completed", "An answer.")
    letters = world.ask("GET", "/v1/dead_letters").json()["data"]
    assert "Not ours." in [letter["body"] for letter in letters]
    for letter in letters:
        world.ask("POST", f"/v1/dead_letters/{letter['id']}/retry")
    world.drain()
    world.lose_messages(layout.JOBS)


def events_of_a_removed_endpoint(world):
    request = {"name": "All", "url": world.hook, "event_types": ["job.cancelled"]}
    endpoint = world.ask("POST", "/v1/webhook_endpoints", request, headers={"idempotency-key": "k"}).json()
    world.ask("POST", f"/v1/jobs/{world.submit(idempotency_key='k')}/cancel")
    world.ask("DELETE", f"/v1/webhook_endpoints/{endpoint['id']}")
    world.rest()
    world.ask("POST", "/v1/bulk/dismiss", {}, headers={"idempotency-key": "k"})
    assert world.ask("GET", "/v1/deliveries").json()["data"] == []


def bulk_cancel_and_retry(world):
    job_id = world.submit(idempotency_key="k")
    world.catch_up()
    world.ask("POST", "/v1/bulk/cancel", {})
    assert world.get(job_id)["status"] == "cancelled"
    world.catch_up()
    world.ask("POST", "/v1/bulk/retry", {"status": "cancelled"})
    assert ended(world, job_id) == ("completed", "An answer.")


def capped_and_paused(world):
    world.configure({"models": {"m": {"prices": {"input": 1, "output": 1}}}})
    world.ask("POST", "/v1/tenants/default", {"max_unfinished_jobs": 50, "monthly_budget_usd": 5, "max_in_flight": 2})
    job_id = world.submit(idempotency_key="k")
    for what in ("tenants/default", "providers/main"):
        world.ask("POST", f"/v1/{what}/pause")
        world.run(3)
        world.ask("POST", f"/v1/{what}/resume")
    assert ended(world, job_id) == ("completed", "An answer.")
    assert [row["jobs"] for row in world.ask("GET", "/v1/usage").json()["data"]] == [1]
    assert world.ask("GET", "/v1/overview").json()["total"]["completed"] == 1


def tenants_keys_and_secrets(world):
    world.ask("POST", "/v1/tenants", {"id": "acme"})
    made = world.ask("POST", "/v1/keys", {"tenant": "acme"}, headers={"idempotency-key": "k"}).json()
    member = world.client(made["key"])
    assert world.ask("GET", "/v1/me", client=member).json()["tenant"] == "acme"
    world.ask("GET", "/v1/webhook_secret", client=member)
    rotated = world.ask("POST", "/v1/webhook_secret/rotate", {}, client=member).json()
    assert world.ask("GET", "/v1/webhook_secret", client=member).json() == rotated
    assert world.ask("DELETE", f"/v1/keys/{made['id']}").json()["revoked_at"]
    for path in ("/health", "/v1/keys", "/v1/tenants", "/v1/tenants/acme", "/v1/providers", "/v1/overview"):
        world.ask("GET", path)


def scaler_meets_a_backlog(world):
    """moto has no event source mappings without Docker, so a few lines stand in for Lambda's control plane."""
    ceilings = {"0" * 36: 2, "1" * 36: 2, "2" * 36: 2}
    environment = dict(zip(map(scaler.mapping_variable, scaler.SCALED_QUEUES), ceilings, strict=True))

    def answer(call, perform):
        if call.service != "lambda":
            return perform()
        if call.operation == "GetAccountSettings":
            return reply(200, {"AccountLimit": {"UnreservedConcurrentExecutions": 1000}})
        uuid = call.request.url.rpartition("/")[2]
        if call.operation == "UpdateEventSourceMapping":
            ceilings[uuid] = json.loads(call.request.body)["ScalingConfig"]["MaximumConcurrency"]
        return reply(200, {"UUID": uuid, "LastModified": 0, "ScalingConfig": {"MaximumConcurrency": ceilings[uuid]}})

    world.perform = answer
    for _ in range(scaler.BACKLOG_MESSAGES):
        world.send(layout.JOBS, "Waiting.")
    for _ in range(12):
        world.invoke("scaler", {}, partial(scaler.reconcile, environment=environment))
    assert list(ceilings.values()) == [6, 6, 20]
    world.lose_messages(layout.JOBS)


ALL = [
    dead_letters,
    events_of_a_removed_endpoint,
    bulk_cancel_and_retry,
    capped_and_paused,
    tenants_keys_and_secrets,
    scaler_meets_a_backlog,
]
