import csv
import io
import json

import pytest

from llmjobs.limits import DAY, HOUR
from llmjobs.runs import workflows
from llmjobs.tables import reading
from llmjobs.tables.parquet import file_of
from tests.support.economy import PRICES, PROTOCOLS, priced_simulator, until_sent, wait
from tests.support.runs import BUCKETS, OUT, Runs, counts, echo, standing, table
from tests.support.servers import chat, error
from tests.support.workflows import ask, prompt_of, prompts

CHAIN = {"steps": {"first": ask("Sort {{ input.row.text }}"), "then": ask("Check {{ steps.first.text }}")}}

# No two rows are alike to this one, as it names their ids.
WITH_IDS = {"steps": CHAIN["steps"] | {"end": {"value": ["{{ input.row.id }}", "{{ steps.then.text }}"]}}}


@pytest.fixture
def runs(world):
    world.configure(PRICES, buckets=BUCKETS, workers={"refill": False})
    world.provider.default = echo
    return Runs(world, world.member("acme"))


def test_each_different_row_gets_a_workflow_whose_last_step_is_its_answer(world, runs, monkeypatch):
    monkeypatch.setattr(workflows, "_MOVE_WORKFLOWS", 2)
    hook = {"name": "all", "url": world.hook, "event_types": ["workflow.completed", "run.completed"]}
    runs.client.post("/v1/webhook_endpoints", json=hook).raise_for_status()

    run = runs.finish(table("a", "b", "a", "bad"), workflow=CHAIN, output=OUT)

    results = runs.written(run)
    assert run["counts"] == counts(4, completed=3, failed=1, reused=1)
    assert standing(results)[:3] == [f"Of Check Of Sort {text}" for text in "aba"]
    assert (results[3]["status"], len(prompts(world)), run["usage"]["cost_usd"]) == ("failed", 5, 0.56)
    assert [event["type"] for event in world.events] == ["run.completed"]
    failed = f"/v1/workflows/{results[3]['workflow_id']}"
    assert runs.client.get(failed).json()["run_id"] == run["id"]
    assert runs.client.post(f"{failed}/retry", json={}).json()["error"]["code"] == "not_retryable"
    assert len(runs.client.get("/v1/jobs", params={"run_id": run["id"]}).json()["data"]) == 5


def test_a_second_run_reuses_every_step_and_a_retry_keeps_the_finished_ones(world, runs):
    runs.finish(table("a"), workflow=CHAIN)
    world.provider.default = lambda request: error(400) if "Check" in prompt_of(request) else echo(request)
    run = runs.finish(table("a", "b"), workflow=CHAIN)
    world.provider.default = chat("Mended")

    run = runs.retry(run)

    assert (run["counts"], run["usage"]["cost_usd"]) == (counts(2, completed=2, reused=1), 0.28)
    assert [(each["output_text"], each["reused"]) for each in runs.results(run)] == [
        ("Of Check Of Sort a", True),
        ("Mended", False),
    ]
    assert [prompts(world).count(f"Sort {text}") for text in "ab"] == [1, 1]


def test_all_its_workflows_spend_from_one_cap(world, runs):
    run = runs.finish(table(*"abcd"), workflow=CHAIN, max_cost_usd=0.4)

    assert (run["status"], run["error"]["code"], len(prompts(world))) == ("failed", "cost_cap_reached", 3)
    assert run["stopped_rows"] == run["counts"]["failed"] == len(runs.results(run, only="stopped"))
    assert runs.client.get(f"/v1/runs/{run['id']}/estimate").json()["requests"] == 8
    run = runs.retry(run, max_cost_usd=10)
    assert (run["counts"], len(prompts(world))) == (counts(4, completed=4), 8)
    assert run["usage"]["cost_usd"] == pytest.approx(8 * 0.14)


def test_under_a_cap_its_workflows_go_side_by_side_and_each_step_is_one_provider_batch(world, runs):
    simulator = priced_simulator(world)

    run = runs.start(table(*"abcdef"), workflow=CHAIN, priority="economy", max_cost_usd=500)
    until_sent(world, simulator)
    assert runs.get(run)["reserved_usd"] > 0
    wait(world, HOUR)

    assert runs.get(run)["counts"] == counts(6, completed=6)
    assert (simulator.counts.batches, simulator.bought("batch").total(), simulator.bought().total()) == (2, 12, 12)


def test_a_cancel_stops_its_workflows_and_none_can_be_deleted_before(world, runs):
    world.provider.default = error(429, headers={"retry-after": 60})
    run = runs.start(table("a", "b"), workflow=CHAIN)
    world.run(3)
    child = f"/v1/workflows/{runs.results(run)[0]['workflow_id']}"
    assert runs.client.delete(child).json()["error"]["code"] == "run_not_ended"

    run = runs.ended(runs.act(run, "cancel").json())

    assert (run["status"], standing(runs.results(run))) == ("cancelled", ["cancelled", "cancelled"])
    assert runs.client.get(child).json()["status"] == "cancelled"


def test_the_ready_workflow_reads_each_document(world, runs):
    documents = {"documents": [runs.upload(f"About {name}.".encode(), f"{name}.txt") for name in ("cats", "dogs")]}
    workflow = {"preset": "long_document", "input": {"model": "m", "prompt": "Sum up."}}

    results = runs.results(runs.finish(documents, workflow=workflow))

    assert [(each["input"]["name"], "dogs" in each["output_text"]) for each in results] == [
        ("cats.txt", False),
        ("dogs.txt", True),
    ]


def test_a_workflow_that_ends_in_a_value_gives_its_fields_as_columns(world, runs):
    ending = {"value": {"ticket": "{{ input.row.id }}", "team": "{{ steps.first.text }}"}}
    workflow = {"steps": {"first": CHAIN["steps"]["first"], "ending": ending}}

    run = runs.finish(table("a"), workflow=workflow, output=OUT | {"format": "csv"})

    [row] = csv.DictReader(runs.output(run)["part-00000.csv"].decode("utf-8-sig").splitlines())
    assert (row["ticket"], row["team"]) == ("0", "Of Sort a")
    assert runs.results(run)[0]["output_json"] == {"ticket": "0", "team": "Of Sort a"}


def test_in_parquet_a_values_fields_have_the_types_of_what_they_name(world, runs):
    world.provider.default = chat('{"stars": 4, "by": {"staff": true}}')
    staff = {"type": "object", "properties": {"staff": {"type": "boolean"}}}
    schema = {"type": "object", "properties": {"stars": {"type": "integer"}, "by": staff}}
    payload = {
        "model": "m",
        "messages": [{"role": "user", "content": "Rate {{ input.row.text }}"}],
        "response_format": {"type": "json_schema", "json_schema": {"name": "rating", "schema": schema}},
    }
    value = {
        "stars": "{{ steps.rate.json.stars }}",
        "by": "{{ steps.rate.json.by }}",
        "good": "{{ steps.rate.json.stars > `3` }}",
        "said": "{{ steps.rate.json.stars }} stars",
        "ticket": "{{ input.row.ID }}",
        "weight": 0.5,
    }
    source = runs.put("rows.parquet", file_of([{"id": ("integer", [7]), "text": ("text", ["a"])}]))
    workflow = {"steps": {"rate": {"payload": payload}, "end": {"value": value}}}

    run = runs.finish(source, workflow=workflow, output=OUT | {"format": "parquet"})

    part = io.BytesIO(runs.output(run)["part-00000.parquet"])
    layout = reading.find_table(part, "part", "parquet", [])
    [row] = map(layout.row, reading.records(part, layout, None))
    wanted = {"stars": 4, "by.staff": True, "good": True, "said": "4 stars", "ticket": 7, "weight": 0.5}
    assert json.dumps({name: row[name] for name in wanted}) == json.dumps(wanted)


def test_equal_prompts_of_different_records_are_bought_once(world, runs):
    other = Runs(world, world.member("globex"))
    world.provider.play(*[error(429, headers={"retry-after": 5})] * 2)
    started = [each.start(table("a", "a", "b", "a"), workflow=WITH_IDS) for each in (runs, other)]

    run = runs.ended(started[0])

    assert (run["counts"], run["usage"]["cost_usd"]) == (counts(4, completed=4, reused=2), 0.56)
    assert other.get(started[1])["usage"]["cost_usd"] == 0.56
    assert runs.results(run)[3]["output_json"] == ["3", "Of Check Of Sort a"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_in_economy_equal_prompts_are_one_line_of_a_provider_batch(world, runs, protocol):
    simulator = priced_simulator(world, protocol)
    steps = {"first": CHAIN["steps"]["first"], "end": {"value": ["{{ input.row.id }}", "{{ steps.first.text }}"]}}

    run = runs.start(table("a", "a", "b"), workflow={"steps": steps}, priority="economy", max_cost_usd=500)
    until_sent(world, simulator)
    wait(world, HOUR)

    assert runs.get(run)["counts"] == counts(3, completed=3, reused=1)
    assert simulator.bought() == simulator.bought("batch") == {"Sort a": 1, "Sort b": 1}


def test_if_the_first_of_equal_prompts_fails_the_others_go_on(world, runs):
    world.provider.play(error(400))

    run = runs.finish(table("a", "a"), workflow=WITH_IDS)

    assert run["counts"] == counts(2, completed=1, failed=1)


def test_an_estimate_counts_each_step_once_for_equal_prompts_and_earlier_answers_as_input(world, runs):
    def estimate(*texts, **fields):
        body = {"run": runs.body(table(*texts), workflow=WITH_IDS, **fields), "output_tokens": 1000}
        return runs.client.post("/v1/estimates", json=body).raise_for_status().json()

    first = estimate("a", "a", "b")
    runs.finish(table("a"), workflow=WITH_IDS)

    assert (first["requests"], first["reused"], first["output_tokens"], first["incomplete"]) == (4, 1, 4000, False)
    assert first["input_tokens"] == pytest.approx(2000, rel=0.05)
    assert [estimate("a", "a", "b", reuse=reuse)["requests"] for reuse in (True, False)] == [3, 6]


def test_an_estimate_counts_a_documents_parts_and_names_the_items_that_it_cannot_count(runs):
    def estimate(source, workflow):
        return runs.client.post("/v1/estimates", json={"run": runs.body(source, workflow=workflow)}).json()

    document = {"documents": [runs.upload(b"A short word. " * 70, "a.txt")]}
    preset = {"preset": "long_document", "input": {"model": "m", "prompt": "Sum up.", "max_tokens": 100}}
    each = ask("Check {{ item }}", for_each="steps.first.json.claims")

    of_parts = estimate(document, preset)
    of_claims = estimate(table("a"), {"steps": {"first": CHAIN["steps"]["first"], "each": each}})

    assert (of_parts["requests"], of_parts["incomplete"]) == (4, False)
    assert runs.finish(document, workflow=preset)["usage"]["cost_usd"] == pytest.approx(4 * 0.14)
    assert (of_claims["requests"], of_claims["incomplete"]) == (1, True)
    assert "The items of each are left out" in of_claims["assumptions"][-1]


def test_a_workflow_goes_with_its_run_and_its_jobs_soon_after(world, runs):
    run = runs.finish(table("a"), workflow=WITH_IDS, expires_in_seconds=7 * DAY)
    child = f"/v1/workflows/{runs.results(run)[0]['workflow_id']}"

    world.clock.advance(31 * DAY)
    world.sweep()
    assert runs.client.get(child).status_code == 404
    world.clock.advance(7 * DAY)
    assert runs.client.get("/v1/jobs").json()["data"] == []
