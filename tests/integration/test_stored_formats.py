"""What an earlier release stored, work in flight included, opens and finishes under this one."""

import json
from pathlib import Path

import pytest

from llmjobs import limits
from llmjobs.aws import layout
from tests.support import aws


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


@pytest.mark.parametrize("number", [1])
def test_stored_work_opens_whole_and_finishes(world, number):
    ids, client = restore(world, number)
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
