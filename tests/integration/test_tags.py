"""Tags on work, and usage by tag."""

import json

import pytest

from llmjobs import limits
from llmjobs.api.routes import usage as usage_routes
from llmjobs.aws.table import Table
from llmjobs.jobs.state.model import Job
from llmjobs.tags import usage as tag_usage
from llmjobs.tally import Tally
from llmjobs.tenants.usage import Charge, day_of
from llmjobs.upkeep.counting import count_usage
from tests.support.batches import CHAT, line
from tests.support.erasure import erased, made, traces
from tests.support.runs import ASK, Runs, table
from tests.support.servers import error
from tests.support.workflows import ask

TAGS = {"feature": "search", "team": "Küche, 2"}
HEADER = {"x-llmjobs-tags": "feature=search, team = K%C3%BCche%2C 2,"}
EIGHT = {f"name{number}": "x" for number in range(8)}
SUMS = ("jobs", "calls", "input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens")
AMOUNTS = ("cost_usd", "saved_usd", "own_key_cost_usd")


@pytest.fixture(autouse=True)
def priced(world):
    world.configure({"models": {"m": {"prices": {"input": 3, "output": 7}}}})


def rows(client, **query):
    return client.get("/v1/usage", params=query).raise_for_status().json()["data"]


def sums(rows):
    amounts = {name: sum(round((row[name] or 0) * 1e9) for row in rows) for name in AMOUNTS}
    return amounts | {name: sum(row[name] or 0 for row in rows) for name in SUMS}


def by_tag(client, name, figure="jobs", **query):
    """One figure for each value, once it is checked that every figure adds up."""
    parts = rows(client, by_tag=name, **query)
    assert sums(parts) == sums(rows(client, **query))
    return {tag: sums([row for row in parts if row["tag"] == tag])[figure] for tag in {row["tag"] for row in parts}}


def counted(world):
    world.settle()
    world.sweep()


def batch(world, **options):
    file_id = made(world.api, "/v1/files", files={"file": ("in.jsonl", line("a"))}, data={"purpose": "batch"})
    return {"input_file_id": file_id, "endpoint": CHAT} | options


MESSAGE = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
WORK = {
    "job": lambda world: ("/v1/jobs", {"model": "m", "prompt": "Hi"}),
    "batch": lambda world: ("/v1/batches", batch(world)),
    "message batch": lambda world: (
        "/v1/messages/batches",
        {"requests": [{"custom_id": "a", "params": MESSAGE}], "priority": "normal"},
    ),
    "workflow": lambda world: ("/v1/workflows", {"steps": {"one": ask("Hi")}}),
    "run": lambda world: ("/v1/runs", Runs(world).body(table("a"))),
    "run of workflows": lambda world: (
        "/v1/runs",
        Runs(world).body(table("a"), workflow={"steps": {"one": ask("{{ input.row.text }}")}}),
    ),
    "response": lambda world: ("/v1/responses", {"model": "m", "input": "Hi", "background": True}),
}


@pytest.mark.parametrize("kind", WORK)
def test_work_shows_its_tags_and_hands_them_to_its_jobs(world, kind):
    path, body = WORK[kind](world)

    header = {"x-llmjobs-tags": "feature=other, team=K%C3%BCche%2C 2"}
    work_id = made(world.api, path, body | {"tags": {"feature": "search"}}, headers=header)
    counted(world)

    assert world.api.get(f"{path.replace('/messages', '')}/{work_id}").json()["tags"] == TAGS
    assert [job["tags"] for job in world.api.get("/v1/jobs").json()["data"]] == [TAGS]
    assert by_tag(world.api, "team") == {"Küche, 2": 1}
    assert b"search" not in world.provider.requests[-1].body


@pytest.mark.parametrize(("fields", "headers"), [({"tags": TAGS}, {}), ({}, HEADER)], ids=["body", "header"])
def test_a_schedules_runs_have_the_tags_of_its_request(world, fields, headers):
    body = {"cron": "* * * * *", "run": Runs(world).body(table("a"), **fields)}
    world.api.post("/v1/schedules", json=body, headers=headers).raise_for_status()

    world.run(130)

    assert {json.dumps(job["tags"]) for job in world.api.get("/v1/jobs").json()["data"]} == {json.dumps(TAGS)}


@pytest.mark.parametrize(
    ("path", "body"), [(CHAT, MESSAGE), ("/v1/messages", MESSAGE), ("/v1/responses", {"model": "m", "input": "Hi"})]
)
def test_an_ordinary_call_takes_its_tags_from_the_header(world, path, body):
    reply = world.api.post(path, json=body, headers=HEADER)

    assert world.get(reply.headers["x-llmjobs-job-id"])["tags"] == TAGS


@pytest.mark.parametrize(
    ("tags", "header", "reason"),
    [
        (EIGHT, "ninth=x", "tags: there may be 8 tags at most"),
        ({"a b": "x"}, "", "tags: a tag's name has"),
        ({"a": " "}, "", "tags: the value of a must be one line"),
        ({"a": "x" * 65}, "", "of 1 to 64 characters"),
        ({"a": "x\ny"}, "", "must be one line"),
        ({"a": "(other)"}, "", "cannot be in parentheses"),
        ({"a": 1}, "", "tags.a: "),
        (["a"], "a=b", "tags: "),
        ({}, "search", "x-llmjobs-tags: each tag must be written as NAME=VALUE"),
        ({}, "a=b,a=c", "a is given twice"),
        ({}, "a=%ff", "not UTF-8"),
    ],
)
def test_tags_that_cannot_be_used_are_refused_with_the_reason(world, tags, header, reason):
    body = {"model": "m", "prompt": "Hi", "tags": tags}

    reply = world.api.post("/v1/jobs", json=body, headers={"x-llmjobs-tags": header})

    assert reply.status_code == 400
    assert reason in reply.json()["error"]["message"]


def test_usage_by_tag_adds_up_with_work_that_lacks_it_and_each_tenant_sees_its_own(world):
    acme, globex = world.member("acme"), world.member("globex")
    world.submit(client=acme)
    counted(world)
    for tags in (TAGS, TAGS, {"feature": "chat"}, {"team": "red"}):
        world.submit(client=acme, tags=tags)
    world.submit(client=globex, tags={"feature": "mail", "secret": "x"})
    counted(world)

    assert by_tag(acme, "feature") == {"search": 2, "chat": 1, None: 2}
    assert by_tag(acme, "secret") == {None: 5}
    assert by_tag(world.api, "feature", by_provider=True) == {"search": 2, "chat": 1, "mail": 1, None: 2}
    assert min(by_tag(acme, "feature", "cost_usd").values()) > 0
    assert [each["name"] for each in acme.get("/v1/usage/tags").json()["data"]] == ["feature", "team"]
    assert len(world.api.get("/v1/usage/tags").json()["data"]) == 3


def test_a_retry_keeps_the_tags(world):
    world.provider.play(error(400), error(400))
    job_id, batch_id = world.submit(tags=TAGS), made(world.api, "/v1/batches", batch(world, tags=TAGS))
    counted(world)

    made(world.api, f"/v1/jobs/{job_id}/retry")
    made(world.api, f"/v1/batches/{batch_id}/retry")
    counted(world)

    assert [job["status"] for job in world.api.get("/v1/jobs").json()["data"]] == ["completed"] * 2
    assert by_tag(world.api, "feature") == {"search": 2}


def test_other_tags_reuse_an_answer_and_a_runs_saving_goes_to_its_own(world):
    runs = Runs(world)

    runs.finish(table("a"), request=ASK, tags={"night": "first"})
    runs.finish(table("a", "a"), request=ASK, tags={"night": "second"})
    world.finish("Sort a", reuse=True, tags={"night": "third"})
    world.sweep()

    price = by_tag(world.api, "night", "cost_usd")["first"]
    assert len(world.provider.requests) == 1
    assert by_tag(world.api, "night", "saved_usd") == {"first": 0, "second": 2 * price, "third": price}


def test_values_past_the_limit_share_a_row_until_the_month_ends_and_cost_no_other_tenant_a_place(world, monkeypatch):
    monkeypatch.setattr(limits, "TAG_VALUES", 2)
    acme, globex = world.member("acme"), world.member("globex")
    for values in ("ab", "cda"):
        for value in values:
            world.submit(client=acme, tags={"user": value})
        counted(world)
    world.submit(client=globex, tags={"user": "d"})
    counted(world)

    assert by_tag(acme, "user") == {"a": 2, "b": 1, "(other)": 2}
    assert by_tag(globex, "user") == {"d": 1}

    first_day = day_of(world.clock.now())
    world.clock.advance(31 * limits.DAY)
    world.submit(client=acme, tags={"user": "d"})
    counted(world)
    assert by_tag(acme, "user", start=first_day) == {"a": 2, "b": 1, "d": 1, "(other)": 2}


def test_work_with_names_past_the_limit_is_not_shown_as_having_no_tag(world, monkeypatch):
    monkeypatch.setattr(limits, "TAG_NAMES", 1)
    for tags in ({"first": "a"}, {"first": "b", "second": "x", "third": "y"}):
        world.submit(tags=tags)
        counted(world)

    assert by_tag(world.api, "first") == {"a": 1, "b": 1}
    assert by_tag(world.api, "second") == {"(other)": 1, None: 1}


def test_a_sweep_during_a_reading_shows_no_tagged_work_as_untagged(world, monkeypatch):
    jobs, storage = [world.submit(tags=TAGS) for _ in range(2)], world.service().table
    world.settle()
    count_usage(world.service(), [world.row(jobs[0])], 0)
    names_between = tag_usage.names_between

    def after_a_sweep(*arguments):
        count_usage(world.service(), [storage.get(Job, world.row(jobs[1]).key)], 0)
        return names_between(*arguments)

    monkeypatch.setattr(tag_usage, "names_between", after_a_sweep)

    assert [(row["tag"], row["jobs"]) for row in rows(world.api, by_tag="feature")] == [("search", 2)]


def test_jobs_with_many_tags_and_charges_are_counted_within_a_transactions_limit(world, monkeypatch):
    job = world.row(world.finish(tags=EIGHT)["id"])
    day, storage, sizes = job.uncounted[0].day, world.service().table, []
    charges = [Charge(day=day, model=f"model{number}", tally=Tally(calls=1)) for number in range(13)]
    keys = [storage.commit(job.but(uncounted=charges)).key]
    keys += [
        storage.put(job.but(id=f"job_{number}", uncounted=charges[number : number + 1])).key for number in range(12)
    ]
    commit_all = Table.commit_all

    def measured(table, records, **others):
        sizes.append(len(records))
        return commit_all(table, records, **others)

    monkeypatch.setattr(Table, "commit_all", measured)
    for _ in range(5):
        count_usage(world.service(), storage.get_many(Job, keys), 0)

    assert max(sizes) <= 100
    assert by_tag(world.api, "name7", "calls") == {"x": 25}


def test_a_job_without_tags_stores_nothing_of_them(world):
    world.finish()
    world.sweep()

    assert traces(world, '"tag') | traces(world, "tags#") == {}


def test_a_deleted_jobs_usage_is_counted_under_its_tags_which_then_leave_its_row(world):
    job_id = world.finish(tags=TAGS)["id"]

    world.api.delete(f"/v1/jobs/{job_id}").raise_for_status()
    world.run(130)

    assert by_tag(world.api, "feature") == {"search": 1}
    assert {place.split()[0] for place in traces(world, "search")} == {"tag_usage", "seen_tags"}


def test_a_tenants_erasure_takes_its_tags_and_leaves_its_bill(world):
    gone, kept = world.member("gone"), world.member("kept")
    world.submit(client=gone, tags={"mark-name": "mark-value"})
    world.submit(client=kept, tags=TAGS)
    counted(world)
    world.finish(client=gone, tags={"mark-name": "mark-uncounted"})

    erased(world, world.api.delete("/v1/tenants/gone").json()["erasure"]["id"])

    assert traces(world, "mark-") == {}
    world.submit(client=world.member("gone"), tags={"mark-name": "new"})
    counted(world)
    assert by_tag(world.api, "mark-name", tenant="gone") == {None: 2, "new": 1}
    assert by_tag(kept, "feature") == {"search": 1}


def test_more_tags_than_a_reply_holds_are_refused_with_what_to_do(world, monkeypatch):
    monkeypatch.setattr(usage_routes, "_TAG_BYTES", 10)
    for value in ("search", "summary"):
        world.submit(tags={"feature": value})
    counted(world)

    refusal = world.api.get("/v1/usage", params={"by_tag": "feature"}).json()["error"]

    assert (refusal["code"], "ask for fewer days" in refusal["message"]) == ("too_many_rows", True)
