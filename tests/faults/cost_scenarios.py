"""Budgets and caps. The audit holds the ledger against what the calls cost."""

from llmjobs.aws import layout
from tests.support.batches import CHAT, lines

# The scripted provider answers with 20 tokens, so a call costs 2 cents. A lost one is taken to cost the same.
TWO_CENTS = {"models": {"m": {"prices": {"input": 0, "output": 1000}}}}


def capped_job(world, label):
    messages = [{"role": "user", "content": label}]
    body = {"payload": {"model": "m", "messages": messages, "max_tokens": 20}, "idempotency_key": label}
    return world.ask("POST", "/v1/jobs", body, refusals=(429,)).json().get("id")


def budget_runs_out_and_is_raised(world):
    world.configure(TWO_CENTS, workers={"refill": False})
    topic = world.aws.client("sns").create_topic(Name="cost-scenarios")["TopicArn"]
    world.aws.environment[layout.ALARM_TOPIC_VARIABLE] = topic
    endpoint = {"name": "budget", "url": world.hook, "event_types": ["budget.reached"]}
    world.ask("POST", "/v1/webhook_endpoints", endpoint)
    world.ask("POST", "/v1/tenants/default", {"monthly_budget_usd": 0.02})
    ids = [capped_job(world, label) for label in "ab"]
    world.run(500, sweep_every=120)
    assert len(world.provider.requests) <= 1
    assert {event["sequence"] for event in world.acknowledged} == {2}
    world.ask("POST", "/v1/tenants/default", {"monthly_budget_usd": 100})
    world.rest()
    assert {world.get(each)["status"] for each in ids} == {"completed"}


def batch_reaches_its_cap(world):
    world.configure(TWO_CENTS, workers={"refill": False})
    body = {"files": {"file": ("in.jsonl", lines(2, max_tokens=20))}, "data": {"purpose": "batch"}}
    file_id = world.ask("POST", "/v1/files", **body, headers={"idempotency-key": "file"}).json()["id"]
    assert world.ask("POST", "/v1/estimates", {"input_file_id": file_id}).json()["cost_usd"]["normal"] == 0.04
    request = {"input_file_id": file_id, "endpoint": CHAT, "timeout_seconds": 10, "max_cost_usd": 0.02}
    batch_id = world.ask("POST", "/v1/batches", request, headers={"idempotency-key": "batch"}).json()["id"]
    world.rest()
    assert world.ask("GET", f"/v1/batches/{batch_id}").json()["status"] == "completed"
    assert len(world.provider.requests) <= 1


ALL = [budget_runs_out_and_is_raised, batch_reaches_its_cap]
