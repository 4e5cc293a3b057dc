"""An answer is reused on request, only for the very same question, and only while something holds it."""

import json

import pytest

from llmjobs.batches.model import Batch, batch_key
from llmjobs.jobs.reuse.holds import Holds
from llmjobs.jobs.reuse.keys import key_for
from llmjobs.jobs.reuse.model import Facts, Kept
from llmjobs.limits import DAY, HOUR, KB, MINUTE
from tests.support.batches import CHAT, Batches, echo, lines
from tests.support.economy import PRICES, priced_simulator, until_sent, wait
from tests.support.runs import Runs, standing, table
from tests.support.servers import chat, error
from tests.support.workflows import REVIEW, Workflows, lawyer

REUSE = {"extra_body": {"reuse": True}}


def payload(content="A question.", **fields):
    return {"model": "m", "messages": [{"role": "user", "content": content}]} | fields


def schema(*names):
    fields = {"type": "object", "properties": {name: {"type": "string"} for name in names}}
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "answer", "schema": fields}}}


def ask(world, asked=None, **fields):
    return world.finish(payload=asked or payload(), reuse=True, **fields)


def delete(world, job):
    world.api.delete(f"/v1/jobs/{job['id']}").raise_for_status()


def copies(world, text):
    rows = [item for item in world.aws.items() if text in json.dumps(item)]
    bucket = world.service().bucket
    keys = [each["Key"] for each in bucket.client.list_objects_v2(Bucket=bucket.name).get("Contents", [])]
    return len(rows) + sum(text.encode() in bucket.get(key) for key in keys)


def test_a_spent_budget_refuses_only_a_job_that_has_no_answer_to_reuse(world):
    world.configure(main=PRICES)
    world.api.post("/v1/tenants/default", json={"monthly_budget_usd": 0.01}).raise_for_status()
    ask(world)
    world.run(180)

    assert ask(world)["reused"]
    for body in ({"payload": payload()}, {"payload": payload("Another."), "reuse": True}):
        assert world.api.post("/v1/jobs", json=body).status_code == 429


def test_a_reused_answer_costs_nothing_makes_no_attempt_and_counts_as_saved(world):
    world.configure(main=PRICES)

    first, second, third = ask(world), ask(world), ask(world, stream=True)
    world.sweep()

    assert len(world.provider.requests) == 1
    assert (first["reused"], second["reused"], second["attempts"]) == (False, True, [])
    assert (second["result"], second["finish_reason"]) == (first["result"], "stop")
    assert (second["usage"]["cost_usd"], second["usage"]["incomplete"]) == (0, False)
    assert second["usage"]["saved_usd"] == third["usage"]["saved_usd"] == first["usage"]["cost_usd"] == 0.14
    chunks = world.api.get(f"/v1/jobs/{third['id']}/stream").json()
    assert ([chunk["text"] for chunk in chunks["data"]], chunks["done"]) == (["An answer."], True)
    [totals] = world.api.get("/v1/usage").json()["data"]
    assert (totals["jobs"], totals["cost_usd"], totals["saved_usd"]) == (3, 0.14, 0.28)


def test_a_job_without_reuse_neither_takes_an_answer_nor_leaves_one(world):
    world.finish(payload=payload())
    assert not ask(world)["reused"]
    assert not world.finish(payload=payload())["reused"]


def test_another_tenant_model_prompt_or_schema_reuses_nothing(world):
    world.provider.default = chat('{"a": "1", "b": "2"}')
    asked = payload(**schema("a", "b"))
    ask(world, asked)

    others = [asked | {"model": "n"}, payload("Another.", **schema("a", "b")), asked | {"temperature": 0}]
    others += [payload(**schema("a")), payload(**schema("b", "a"))]

    assert [ask(world, each)["reused"] for each in others] == [False] * 5
    assert not ask(world, asked, client=world.member("other"))["reused"]
    assert ask(world, dict(reversed(asked.items())))["output_json"] == {"a": "1", "b": "2"}
    assert len(world.provider.requests) == 7


def test_a_document_counts_by_its_content_and_not_by_its_id(world):
    def reused(content):
        file_id = Workflows(world).upload("terms.txt", content)
        return ask(world, payload([{"type": "file", "file": {"file_id": file_id}}]))["reused"]

    assert [reused(b"Pay in 30 days."), reused(b"Pay in 30 days."), reused(b"Pay in 60 days.")] == [False, True, False]


def test_an_answer_is_kept_under_the_real_model_and_looked_up_for_the_first_target_only(world):
    main, backup = {"provider": "main", "model": "m"}, {"provider": "backup", "model": "b"}
    world.configure(routes={"smart": [main, backup], "spare": [backup]})
    world.provider.play(error(404, code="model_not_found"))

    by_backup = ask(world, payload(model="smart"))

    assert by_backup["attempts"][-1]["provider"] == "backup"
    assert [ask(world, payload(model=name))["reused"] for name in ("spare", "smart", "m")] == [True, False, True]


def test_a_simulated_answer_is_not_reused_for_a_real_provider_at_the_same_address(world):
    world.configure(main={"stand_in": True})
    ask(world)
    world.configure(main={"stand_in": True, "base_url": f"{world.backup.url}/v1"})
    assert ask(world)["reused"]

    world.configure()

    assert not ask(world)["reused"]


@pytest.mark.parametrize(
    "asked",
    [
        payload([{"type": "image_url", "image_url": {"url": "https://example.com/today.png"}}]),
        payload(web_search_options={}),
        payload(tools=[{"type": "web_search"}]),
        payload(model="gpt-4o-search-preview"),
    ],
)
def test_an_answer_that_came_from_a_link_or_a_hosted_tool_is_not_reused(world, asked):
    assert [(job["status"], job["reused"]) for job in (ask(world, asked), ask(world, asked))] == [
        ("completed", False)
    ] * 2


def test_a_cut_or_invalid_answer_is_not_reused(world):
    world.provider.play(chat("Half an", "length"), chat("Whole."), chat("Prose."), chat("{}"))
    wants_json = payload(response_format={"type": "json_object"})

    assert [ask(world)["output_text"], ask(world)["output_text"]] == ["Half an", "Whole."]
    assert ask(world, wants_json, max_attempts=1)["status"] == "failed"
    assert not ask(world, wants_json)["reused"]


@pytest.mark.parametrize("answer", ["A secret.", "A secret." + "x" * 20 * KB], ids=["small", "large"])
def test_an_answer_is_reused_while_any_holder_exists_and_leaves_no_copy(world, answer):
    world.provider.play(chat(answer))
    first, second, third, fourth = (ask(world) for _ in range(4))

    for job in (first, second, fourth):
        delete(world, job)
    fifth = ask(world)
    assert (fifth["reused"], fifth["output_text"], copies(world, "A secret.")) == (True, answer, 2)

    delete(world, third)
    delete(world, fifth)
    assert copies(world, "A secret.") == 0
    assert not ask(world)["reused"]


def test_whatever_reuses_an_answer_holds_it_under_its_own_retention(world):
    ask(world)
    for _ in range(2):
        world.clock.sleep(29 * DAY)
        assert ask(world)["reused"]

    world.clock.sleep(30 * DAY + MINUTE)

    assert not ask(world)["reused"]


def test_a_batch_reuses_its_lines_until_it_is_deleted(world):
    world.configure(main=PRICES)
    world.provider.default = echo
    batches = Batches(world)
    first, second = batches.finish(lines(2), **REUSE), batches.finish(lines(3), **REUSE)

    assert batches.outcomes(second)[0] == {f"r{number}": f"About r{number}" for number in range(3)}
    assert [each["reused"] for each in batches.read(second.output_file_id)] == [True, True, False]
    assert (second.reused_requests, second.usage.cost_usd, second.usage.saved_usd) == (2, 0.14, 0.28)

    keys = [key_for(world.service(), "default", CHAT, payload("r0"))]
    holds = world.service().shared(Holds)
    for batch in (first, second):
        assert holds.find(keys)
        world.api.delete(f"/v1/batches/{batch.id}").raise_for_status()
    assert not holds.find(keys)


def test_economy_lines_are_reused_at_once_and_save_the_live_price(world):
    simulator = priced_simulator(world)
    batches, economy = Batches(world), {"extra_body": {"reuse": True, "priority": "economy"}}
    first = batches.start(lines(2), **economy)
    wait(world, 30 * MINUTE)
    first, second = batches.get(first), batches.finish(lines(2), **economy)

    assert (simulator.counts.batches, second.reused_requests) == (1, 2)
    assert second.usage.saved_usd == pytest.approx(2 * first.usage.cost_usd)


def test_a_workflow_buys_only_the_steps_that_changed(world):
    world.provider.default = lawyer
    workflows = Workflows(world)
    workflows.finish(REVIEW, input={"contract": "pay ship"}, reuse=True)

    again = workflows.finish(REVIEW, input={"contract": "pay ship insure"}, reuse=True)

    assert {name: step["reused"] for name, step in again["steps"].items()} == {"list": 0, "rate": 2, "report": 0}
    assert (again["status"], len(world.provider.requests)) == ("completed", 7)


def test_erasing_a_tenant_erases_its_part_of_the_index(world):
    ask(world, client=world.member("leaving"))
    kept = [ask(world)["id"]]

    world.api.delete("/v1/tenants/leaving").raise_for_status()
    world.run(5 * MINUTE, sweep_every=2 * MINUTE)

    index = [json.loads(item["doc"]["S"]) for item in world.aws.items() if item["pk"]["S"].startswith("reuse#")]
    assert sorted(row.get("tenant") or row["hold"]["holder"] for row in index) == ["default", *kept]


def test_the_answers_of_a_fresh_run_are_what_later_runs_and_jobs_reuse(world):
    world.provider.play(chat("Old."), chat("Fresh."))
    runs, answers = Runs(world), []

    for reuse in (True, True, False, True):
        world.clock.sleep(MINUTE)
        answers += standing(runs.results(runs.finish(table("a"), reuse=reuse)))

    assert answers == ["Old.", "Old.", "Fresh.", "Fresh."]
    assert ask(world, payload("Sort a"))["output_text"] == "Fresh."


class InBulk:
    """A batch's row stands for any holder that has no job for its answers."""

    def __init__(self, world, count):
        self.world, self.service = world, world.service()
        self.holds = self.service.shared(Holds)
        self.keys = [key_for(self.service, "default", CHAT, payload(f"row {number}")) for number in range(count)]

    def holder(self):
        return self.service.table.get(Batch, batch_key(Batches(self.world).finish(lines(1)).id))

    def buy(self, text):
        facts = Facts(provider="main", model="m", bought_at=self.world.clock.now(), price=5)
        answers = [Kept(key, facts, json.dumps(chat(f"{text} {key}").body).encode()) for key in self.keys]
        return self.keep(self.holder(), answers)

    def keep(self, holder, answers):
        self.holds.keep(holder, answers, until=self.world.clock.now() + 31 * DAY)
        return holder


def test_two_runs_that_go_at_once_buy_an_equal_row_once_for_each_tenant(world):
    world.configure(PRICES, workers={"refill": False})
    world.provider.play(*[error(429, headers={"retry-after": 5})] * 3)
    ours, theirs = Runs(world, world.member("acme")), Runs(world, world.member("globex"))
    started = [(runs, runs.start(table("a"))) for runs in (ours, ours, theirs)]

    ended = [runs.ended(run) for runs, run in started]

    assert [run["counts"]["completed"] for run in ended] == [1, 1, 1]
    assert sorted((run["counts"]["reused"], run["usage"]["cost_usd"]) for run in ended[:2]) == [(0, 0.14), (1, 0)]
    assert ended[2]["usage"]["cost_usd"] == 0.14
    assert [standing(runs.results(run)) for runs, run in started] == [["An answer."]] * 3


def test_a_run_waits_neither_for_an_economy_run_nor_for_one_that_is_cancelled(world):
    simulator, runs = priced_simulator(world), Runs(world)
    simulator.tell(batch_seconds=HOUR)
    runs.start(
        table("a"),
        workflow={"steps": {"only": {"model": "m", "prompt": "Sort {{ input.row.text }}"}}},
        priority="economy",
    )
    until_sent(world, simulator)
    world.api.post("/v1/providers/main/pause")
    world.clock.advance(5)
    cancelled = runs.start(table("b"))
    world.run(5)
    run = runs.start(table("a", "b"))
    world.run(5)

    runs.act(cancelled, "cancel")
    world.run(5)
    world.api.post("/v1/providers/main/resume")
    world.run(MINUTE)

    assert runs.get(run)["counts"]["completed"] == 2


def test_answers_are_found_read_and_held_in_bulk(world):
    bulk = InBulk(world, 100)
    first, second = bulk.buy("Old"), bulk.holder()
    world.aws.calls.clear()

    answers = bulk.holds.read(bulk.holds.find(reversed(bulk.keys)))
    bulk.keep(second, answers.values())

    assert len(world.aws.calls) <= 10
    world.api.delete(f"/v1/batches/{first.id}").raise_for_status()
    job_id = world.submit(payload=payload("row 7"), reuse=True)
    world.drain()
    assert world.get(job_id)["output_text"] == f"Old {bulk.keys[7]}"
    assert len(bulk.holds.find(bulk.keys, held_by=second.id)) == 100


def test_the_answer_that_was_bought_last_is_reused_whoever_held_last(world):
    bulk = InBulk(world, 1)
    bulk.buy("Old")
    old = bulk.holds.read(bulk.holds.find(bulk.keys))
    world.clock.sleep(HOUR)
    bulk.buy("Fresh")
    world.clock.sleep(DAY)

    for _ in range(2):
        bulk.keep(bulk.holder(), old.values())

    assert ask(world, payload("row 0"))["output_text"].startswith("Fresh")
