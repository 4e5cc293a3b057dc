"""What an earlier release stored, work in flight included, opens and finishes under this one."""

import json
from pathlib import Path

import pytest

from llmjobs import limits
from llmjobs.aws import layout
from llmjobs.aws.records import FORMAT
from tests.support import aws
from tests.support.economy import priced_simulator
from tests.support.story import assert_adds_up, waited


def restore(world, number):
    text = Path(__file__).with_name(f"format_{number}.json").read_text()
    stored = json.loads(text.replace("http://receiver", world.receiver.url))
    world.clock.sleep_until(stored["time"])
    for row in stored["rows"]:
        world.aws.client("dynamodb").put_item(TableName=aws.TABLE, Item=row)
    for key, content in stored["objects"].items():
        world.aws.client("s3").put_object(Bucket=aws.BUCKET, Key=key, Body=content.encode())
    for queue in (layout.JOBS, layout.WEBHOOKS):
        for body in stored["messages"][queue.name]:
            world.aws.client("sqs").send_message(QueueUrl=world.aws.url_of(queue), MessageBody=body)
    return stored["ids"], world.client(stored["api_key"])


def test_every_released_format_is_pinned():
    changelog = (Path(__file__).parents[2] / "CHANGELOG.md").read_text()
    newest = FORMAT - 1 if "\n## Unreleased\n" in changelog else FORMAT
    assert all(Path(__file__).with_name(f"format_{number}.json").exists() for number in range(1, newest + 1))


def test_format_1_opens_whole_and_finishes(world):
    ids, client = restore(world, 1)
    assert [world.get(ids[name])["status"] for name in ("queued", "waiting", "running")] == [
        "queued",
        "queued",
        "in_progress",
    ]
    assert world.submit("queued", client=client, idempotency_key="k") == ids["queued"]

    world.run(15 * limits.MINUTE, sweep_every=5 * limits.MINUTE)

    jobs = {job["id"]: job for job in client.get("/v1/jobs").json()["data"]}
    assert [job["id"] for job in jobs.values() if job["status"] != "completed"] == [ids["failed"]]
    assert (jobs[ids["failed"]]["error"]["message"], jobs[ids["failed"]]["metadata"]) == ("No.", {"matter": 7})
    for job in jobs.values():
        assert_adds_up(job)
    assert "unknown" in waited(jobs[ids["waiting"]])
    assert world.get(ids["large"])["output_text"] == "Long. " * 3000
    assert client.get(f"/v1/batches/{ids['batch']}").json()["request_counts"] == {
        "total": 2,
        "completed": 2,
        "failed": 0,
    }
    assert client.get(f"/v1/files/{ids['file']}/content", follow_redirects=True).text.count("custom_id") == 2
    assert {event["data"]["id"] for event in world.events} == {ids["undelivered"], ids["batch"]}
    assert [row["jobs"] for row in client.get("/v1/usage").json()["data"]] == [len(jobs)] == [8]
    assert client.get("/v1/tenants/acme").json()["monthly_budget_usd"] == 50


def test_format_2_opens_whole_and_finishes(world):
    """The provider has forgotten the batch and the background call, so their jobs run again."""
    simulator = priced_simulator(world)
    ids, client = restore(world, 2)
    waiting = {
        name: world.get(ids[name])["waiting"]["reason"] for name in ("parked", "pooled", "batched", "background")
    }
    assert waiting == {
        "parked": "tenant_paused",
        "pooled": "provider_batch_pool",
        "batched": "provider_batch",
        "background": "background_call",
    }
    assert [job["id"] for job in client.get("/v1/jobs?reference=matter-7").json()["data"]] == [ids["pooled"]]

    world.api.post("/v1/tenants/paused/resume")
    world.run(12 * limits.MINUTE, sweep_every=4 * limits.MINUTE)

    assert {job["status"] for job in world.api.get("/v1/jobs").json()["data"]} == {"completed"}
    for job in world.api.get("/v1/jobs").json()["data"]:
        assert_adds_up(job)
    assert "unknown" in waited(world.get(ids["parked"]))
    assert world.get(ids["unchecked"])["output_json"] == {}
    assert "unchecked" not in simulator.bought()
    assert client.get(f"/v1/batches/{ids['batch']}").json()["request_counts"]["completed"] == 2
    assert client.get(f"/v1/workflows/{ids['workflow']}").json()["status"] == "completed"
    assert world.api.get(f"/v1/erasures/{ids['erasure']}").json()["status"] == "completed"
    spent = sum(row["cost_usd"] or 0 for row in client.get("/v1/usage").json()["data"])
    assert client.get("/v1/tenants/acme").json()["spent_this_month_usd"] == pytest.approx(spent)
