"""What an earlier release stored, work in flight included, opens and finishes under this one."""

import base64
import csv
import json
import pkgutil
import sqlite3
from contextlib import closing
from importlib import import_module
from pathlib import Path

import pytest
from pydantic import BaseModel

import llmjobs
from llmjobs import limits
from llmjobs.aws import layout
from llmjobs.aws.records import FORMAT, Key, Record
from tests.support import aws
from tests.support.collector import TRACE_ID
from tests.support.economy import priced_simulator, ways
from tests.support.pinned import deploy_at_fixed_addresses, make_again, replaced
from tests.support.runs import Runs, counts, standing, table
from tests.support.story import assert_adds_up, waited
from tests.support.terminal import Terminal
from tests.support.workflows import prompt_of

# The kinds of row that no pinned file has, and why.
LEFT_OUT = {
    "budget_alarm": "It is a message for the alarm topic, which is sent within minutes.",
    "crowded": "It is a hint for taking turns, and no work depends on it.",
    "held_bound": "It is one number, which the scaler writes anew.",
    "probe": "It lasts only as long as the `llmjobs doctor` that made it.",
}


def pinned(number, names=None):
    return json.loads(replaced(Path(__file__).with_name(f"format_{number}.json").read_text(), names or {}))


def restore(world, number, names=None):
    stored = pinned(number, {"http://receiver": world.receiver.url} | (names or {}))
    world.clock.sleep_until(stored["time"])
    for row in stored["rows"]:
        world.aws.client("dynamodb").put_item(TableName=aws.TABLE, Item=row)
    for key, content in stored["objects"].items():
        world.aws.client("s3").put_object(Bucket=aws.BUCKET, Key=key, Body=content.encode(errors="surrogateescape"))
    for queue in (layout.JOBS, layout.WEBHOOKS, layout.SPANS):
        for body in stored["messages"].get(queue.name, []):
            world.aws.client("sqs").send_message(QueueUrl=world.aws.url_of(queue), MessageBody=body)
    return stored["ids"], world.client(stored["api_key"])


def record_kinds():
    for module in pkgutil.walk_packages(llmjobs.__path__, "llmjobs."):
        import_module(module.name)
    classes = [Record]
    for each in classes:
        classes += each.__subclasses__()
    return {each.kind: each for each in classes if "kind" in vars(each) and each.__module__.startswith("llmjobs.")}


def unknown_fields(value):
    if isinstance(value, BaseModel):
        return [*(value.model_extra or ()), *unknown_fields(vars(value))]
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return [name for part in parts for name in unknown_fields(part)]


def test_every_released_format_is_pinned():
    changelog = (Path(__file__).parents[2] / "CHANGELOG.md").read_text()
    newest = FORMAT - 1 if "\n## Unreleased\n" in changelog else FORMAT
    assert all(Path(__file__).with_name(f"format_{number}.json").exists() for number in range(1, newest + 1))


def test_every_kind_of_row_is_pinned_or_left_out_for_a_reason():
    files = Path(__file__).parent.glob("format_*.json")
    kinds = {row["kind"]["S"] for file in files for row in json.loads(file.read_text())["rows"] if "kind" in row}
    assert record_kinds().keys() - kinds == LEFT_OUT.keys()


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


def test_every_row_of_format_3_keeps_its_key_and_has_no_field_that_goes_unread():
    kinds = record_kinds()
    for row in pinned(3)["rows"]:
        if "doc" in row:
            record = kinds[row["kind"]["S"]].from_item(row)
            assert (record.key, unknown_fields(record)) == (Key.of(row), [])


def sealed_again(world, stored):
    """The KMS key of that day is gone, so this world's encrypts each provider key under the context that it had."""
    kms_key = world.aws.environment[layout.KMS_KEY_VARIABLE]
    names = {stored["kms_key"]: kms_key}
    for each in stored["sealed"]:
        reply = world.aws.client("kms").encrypt(KeyId=kms_key, Plaintext=each["key"], EncryptionContext=each["context"])
        names[each["ciphertext"]] = base64.b64encode(reply["CiphertextBlob"]).decode()
    return names


@pytest.fixture
def collector(world, monkeypatch):
    with closing(deploy_at_fixed_addresses(world, monkeypatch)) as collector:
        yield collector


def restore_format_3(world):
    """The provider still has its batch and its background call."""
    stored = pinned(3)
    world.clock.sleep_until(stored["time"])
    return restore(world, 3, sealed_again(world, stored) | make_again(world.provider, stored["provider_requests"]))


def test_format_3_opens_whole(world, collector):
    ids, client = restore_format_3(world)
    admin, runs = world.client(pinned(3)["admin_key"]), Runs(world, client)

    def get(path, client=client):
        return client.get(f"/v1/{path}").raise_for_status().json()

    reasons = {
        "outage": "provider_unavailable",
        "parked": "provider_paused",
        "pooled": "provider_batch_pool",
        "batched": "provider_batch",
        "background": "background_call",
    }
    assert {name: world.get(ids[name])["waiting"]["reason"] for name in reasons} == reasons
    finished = world.get(ids["finished"])
    assert (finished["output_text"], finished["tags"]) == ("Kept.", {"feature": "search"})
    assert [(each["status_code"], each["request_id"]) for each in finished["attempts"]] == [(500, None), (200, "req_1")]
    assert (world.get(ids["reused"])["reused"], world.get(ids["reused"])["output_text"]) == (True, "Kept.")
    assert world.get(ids["failed"])["error"]["message"] == "No."
    assert world.get(ids["relayed"])["output_text"] == "The fee is 5."
    assert world.row(ids["set_back"]).setback.error.startswith("Bug in ")
    assert [each["text"] for each in get(f"jobs/{ids['running']}/stream")["data"]] == ["Half"]
    assert [job["id"] for job in get("jobs?reference=matter-7")["data"]] == [ids["finished"]]
    answers = standing(runs.results({"id": ids["scheduled_run"]}))
    assert standing(runs.results({"id": ids["reusing_run"]})) == answers == [answers[0]] * 2
    assert "Sort a" in answers[0]
    assert get(f"schedules/{ids['schedule']}")["last_turn"]["status"] == "started"
    assert {"search", "review", "sorting"} <= {row["tag"] for row in get("usage?by_tag=feature")["data"]}
    assert get("usage/tags")["data"] == [{"name": "feature"}]
    assert (get("tenants/acme")["requests_per_minute"], get("tenants/acme")["tokens_per_minute"]) == (600, 900_000)
    assert ids["dismissed"] not in [each["source_id"] for each in get("deliveries")["data"]]
    assert len(get("audit_log", admin)["data"]) == 3
    assert [each["body"] for each in get("dead_letters", admin)["data"]] == ["Not ours."]

    # A repeated request gets the reply that the first one got.
    body = {"tenant": "acme", "expires_in_seconds": 864000}
    assert admin.post("/v1/keys", json=body, headers={"idempotency-key": "key"}).json()["key"] == ids["key"]
    again = client.post("/v1/bulk/cancel", json={"ids": [ids["dismissed"]]}, headers={"idempotency-key": "cancel"})
    assert again.json()["ids"] == [ids["dismissed"]]


def test_format_3_finishes_and_buys_nothing_again(world, collector, monkeypatch, tmp_path):
    ids, client = restore_format_3(world)
    stored, runs = pinned(3), Runs(world, client)

    def get(path):
        return client.get(f"/v1/{path}").raise_for_status().json()

    world.api.post("/v1/providers/resting/resume").raise_for_status()
    world.run(8 * limits.MINUTE, sweep_every=4 * limits.MINUTE)

    jobs = {job["id"]: job for job in world.api.get("/v1/jobs?limit=100").json()["data"]}
    assert {job["id"]: job["status"] for job in jobs.values() if job["status"] != "completed"} == {
        ids["failed"]: "failed",
        ids["dismissed"]: "cancelled",
        ids["cancelled"]: "cancelled",
    }
    for job in jobs.values():
        assert_adds_up(job)
    assert not [job for job in jobs.values() if "unknown" in waited(job)]
    assert [ways(jobs[ids[name]]) for name in ("batched", "background", "running")] == [
        [("provider_batch", "completed")],
        [("background", "completed")],
        [("live", "lost"), ("live", "completed")],
    ]
    assert get(f"batches/{ids['batch']}")["request_counts"] == {"total": 2, "completed": 2, "failed": 0}
    assert get(f"workflows/{ids['workflow']}")["status"] == "completed"
    run = get(f"runs/{ids['starting_run']}")
    assert (run["counts"], len(runs.written(run))) == (counts(2, completed=2, reused=1), 2)
    assert get(f"files/{ids['document']}/text")["text"] == "Long."
    assert world.api.get(f"/v1/erasures/{ids['erasure']}").json()["status"] == "completed"
    assert "event: done" in world.client().get(ids["link"]).text
    assert {event["data"]["id"] for event in world.events} == {ids["queued"], ids["cancelled"], ids["batch"]}
    keys = {prompt_of(request): request.headers.get("authorization") for request in world.backup.requests}
    assert (keys["running"], keys["queued"]) == ("Bearer sk-the-operators-key", "Bearer sk-the-tenants-key")
    traced = [span.attributes["llmjobs.id"] for span in collector.named("job") if span.trace == TRACE_ID]
    assert sorted(traced) == sorted([ids["cancelled"], ids["queued"]])

    # The command that was stopped picks up its run from its journal.
    monkeypatch.chdir(tmp_path)
    Path("rows.csv").write_text(stored["table"])
    with closing(sqlite3.connect(".out.llmjobs")) as journal:
        journal.executescript(stored["run_journal"])
    terminal = Terminal(world, monkeypatch)
    terminal.key = stored["api_key"]
    terminal(*stored["run"])
    with Path("out.csv").open(encoding="utf-8-sig") as out:
        assert [row["answer"] for row in csv.DictReader(out)] == ["An answer."] * 2
    assert len(get("runs")["data"]) == 4

    # The schedule's next turn pays only for the new row.
    runs.put("rows.csv", table("a", "b"))
    world.clock.sleep_until(get(f"schedules/{ids['schedule']}")["next_run_at"])
    world.run(2 * limits.MINUTE)
    latest = get(f"schedules/{ids['schedule']}")["last_run_id"]
    assert get(f"runs/{latest}")["counts"] == counts(2, completed=2, reused=1)
    bought = world.provider.bought()
    assert (set(bought.values()), "Sort a" in bought, "Sort b" in bought) == ({1}, False, True)
    # What the tenant's own key paid for is outside its budget.
    spent = sum(row["cost_usd"] or 0 for row in get("usage")["data"]) - jobs[ids["queued"]]["usage"]["cost_usd"]
    assert get("tenants/acme")["spent_this_month_usd"] == pytest.approx(spent)
