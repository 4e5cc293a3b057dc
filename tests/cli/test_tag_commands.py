"""`--tag` on the commands that start work, and `llmjobs usage --by-tag`."""

import csv
import json
import time
from pathlib import Path

import pytest

from llmjobs import limits
from llmjobs.api.routes import usage
from llmjobs.tenants.usage import day_of
from tests.support.batches import line
from tests.support.runs import ASK, BUCKETS
from tests.support.terminal import Terminal
from tests.support.workflows import ask

TAG = ("--tag", "feature==a,b")
OWN = {"tags": {"feature": "old", "team": "red"}}


@pytest.fixture
def llmjobs(world, monkeypatch, tmp_path):
    world.clock.sleep_until(time.time())
    monkeypatch.chdir(tmp_path)
    return Terminal(world, monkeypatch)


def test_each_command_tags_its_work_and_usage_groups_by_the_tag(world, llmjobs):
    Path("batch.jsonl").write_bytes(line("a"))
    Path("rows.csv").write_text("text\nOne\n")
    Path("flow.json").write_text(json.dumps({"steps": {"one": ask("Hi")}} | OWN))
    Path("row.json").write_text(json.dumps({"steps": {"one": ask("Read {{ input.row.text }}")}} | OWN))

    llmjobs("submit", "-m", "m", "Hi")
    assert "feature==a,b" in llmjobs("get", llmjobs("submit", "-m", "m", "Hi", *TAG).strip())
    llmjobs("batches", "create", "batch.jsonl", *TAG)
    llmjobs("workflows", "submit", "flow.json", *TAG)
    llmjobs("run", "rows.csv", "-m", "m", "-p", "Sort {{ text }}", *TAG)
    llmjobs("run", "rows.csv", "--workflow", "row.json", "-o", "other.csv", *TAG)
    world.settle()
    world.sweep()

    def jobs_by(name):
        rows = csv.DictReader(llmjobs("usage", "--by-tag", name, "--csv").splitlines())
        return {row["tag"]: row["jobs"] for row in rows}

    assert jobs_by("feature") == {"": "1", "'=a,b": "5"}
    assert jobs_by("team") == {"": "4", "red": "2"}
    assert llmjobs("usage", "--list-tags").split() == ["NAME", "feature", "team"]
    assert "has the tag Feature. Tags in use: feature, team." in llmjobs("usage", "--by-tag", "Feature")


def test_a_schedules_tags_are_set_without_losing_its_run(world, llmjobs):
    world.configure(buckets=BUCKETS)
    run = {"input": {"s3": "s3://data/rows.csv"}, "request": ASK}
    Path("run.json").write_text(json.dumps(run))
    made = json.loads(llmjobs("schedules", "create", "run.json", "--cron", "0 2 * * *", "--tag", "a=1", "--json"))["id"]

    llmjobs("schedules", "set", made, "--tag", "b=2")

    assert world.api.get(f"/v1/schedules/{made}").json()["run"] == run | {"tags": {"a": "1", "b": "2"}}


def test_a_tag_without_a_value_is_refused_before_anything_is_sent(world, llmjobs):
    assert "NAME=VALUE" in llmjobs("submit", "-m", "m", "Hi", "--tag", "search", status=2)
    assert world.api.get("/v1/jobs").json()["data"] == []


def test_more_usage_than_one_reply_holds_is_fetched_in_parts(world, llmjobs, monkeypatch):
    monkeypatch.setattr(usage, "_ROWS", 1)
    for day in ("first", "second"):
        world.clock.advance(limits.DAY)
        world.finish(tags={"day": day})
        world.sweep()

    shown = llmjobs("usage", "--by-tag", "day", "--end", day_of(world.clock.now()), "--json")

    assert [json.loads(row)["tag"] for row in shown.splitlines()] == ["first", "second"]
