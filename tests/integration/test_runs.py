import json

import pytest

from llmjobs.limits import DAY, HOUR
from llmjobs.runs import matching, reading, writing
from llmjobs_cli.types import RunView, WebhookEvent
from tests.support.economy import PRICES, priced_simulator, until_sent, wait
from tests.support.erasure import LARGE, erased, traces
from tests.support.runs import ASK, BUCKETS, OUT, Runs, counts, echo, standing, table
from tests.support.servers import chat, error
from tests.support.workflows import prompts

# At PRICES, for the 100 tokens in and 20 out that the scripted provider reports.
CALL_USD = 0.14


@pytest.fixture
def runs(world):
    world.configure(PRICES, buckets=BUCKETS, workers={"refill": False})
    world.provider.default = echo
    return Runs(world, world.member("acme"))


@pytest.fixture
def tiny_moves(monkeypatch):
    for module, name in [(reading, "_PIECE_ROWS"), (reading, "_MOVE_PIECES"), (matching, "_MOVE_ROWS")]:
        monkeypatch.setattr(module, name, 2)
    monkeypatch.setattr(writing, "_PART_ROWS", 3)
    monkeypatch.setattr(writing, "_MOVE_PARTS", 2)


def job_rows(world):
    return sum(item.get("kind") == {"S": "job"} for item in world.aws.items())


def test_each_row_gets_a_result_in_order_and_equal_prompts_share_a_call(world, runs):
    run = runs.finish(table("a", "b", "", "a", "bad"), webhook_url=world.hook, metadata={"night": 1})

    assert (run["status"], run["counts"]) == ("completed", counts(5, completed=3, failed=1, skipped=1, reused=1))
    assert sorted(prompts(world)) == ["Sort a", "Sort b", "Sort bad"]
    results = runs.results(run, limit=2)
    assert [each["status"] for each in results] == ["completed", "completed", "skipped", "completed", "failed"]
    first, again = results[0], results[3]
    assert (again["index"], again["input"], again["output_text"]) == (3, {"id": "3", "text": "a"}, "Of Sort a")
    assert (first["reused"], first["usage"]["cost_usd"], first["model"]) == (False, CALL_USD, "m")
    assert (again["reused"], again["usage"]["cost_usd"], again["usage"]["saved_usd"]) == (True, 0, CALL_USD)
    assert (run["usage"]["cost_usd"], run["usage"]["saved_usd"]) == (2 * CALL_USD, CALL_USD)
    assert world.get(first["job_id"])["run_id"] == run["id"]
    assert [(event["type"], event["data"]) for event in world.events] == [("run.completed", run)]
    assert isinstance(WebhookEvent(**world.events[0]).data, RunView)
    assert runs.client.get("/v1/runs").json()["data"] == [run]
    assert runs.results(run, response=True)[3]["response"]["object"] == "chat.completion"


def test_a_second_run_buys_only_the_new_rows_and_makes_no_job_for_the_others(world, runs):
    texts = [f"row {number}" for number in range(225)]
    runs.finish(table(*texts[:200]))
    world.provider.requests.clear()
    world.services.clear()

    run = runs.finish(table(*reversed(texts[5:])))

    assert sorted(prompts(world)) == [f"Sort {text}" for text in texts[200:]]
    assert (run["counts"], job_rows(world)) == (counts(220, completed=220, reused=195), 225)
    assert standing(runs.results(run)) == [f"Of Sort {text}" for text in reversed(texts[5:])]
    assert run["usage"]["saved_usd"] == pytest.approx(195 * CALL_USD)
    world.sweep()
    [day] = runs.client.get("/v1/usage").json()["data"]
    assert (day["cost_usd"], day["saved_usd"]) == pytest.approx((225 * CALL_USD, 195 * CALL_USD))


def test_nothing_is_reused_across_tenants_models_prompts_or_schemas_or_when_asked_not_to(world, runs):
    runs.finish(table("a"))
    world.provider.default = chat("{}")
    with_schema = {"model": "m", "messages": [{"role": "user", "content": ASK["prompt"]}]}
    others = [
        {"request": ASK | {"model": "other"}},
        {"request": ASK | {"prompt": "Sort {{ row.text }}!"}},
        {"request": {"payload": with_schema | {"response_format": {"type": "json_object"}}}},
        {"reuse": False},
    ]

    ended = [runs.finish(table("a"), **each) for each in others]
    ended.append(Runs(world, world.member("globex")).finish(table("a")))

    assert [run["counts"] for run in ended] == [counts(1, completed=1)] * 5
    assert len(world.provider.requests) == 6
    assert standing(runs.results(runs.finish(table("a")))) == ["{}"]


def test_an_answer_is_reused_while_any_run_holds_it_and_no_longer(world, runs):
    first = runs.finish(table("a"))
    second = runs.finish(table("a"))
    erased(world, runs.client.delete(f"/v1/runs/{first['id']}").json()["erasure"]["id"])
    third = runs.finish(table("a"))
    assert (standing(runs.results(second)), len(world.provider.requests)) == (["Of Sort a"], 1)

    for run in (second, third):
        runs.client.delete(f"/v1/runs/{run['id']}").raise_for_status()

    assert (runs.finish(table("a"))["counts"]["reused"], len(world.provider.requests)) == (0, 2)


def test_a_nightly_run_never_pays_again_although_each_expires(world, runs):
    ended = []
    for _ in range(3):
        ended.append(runs.finish(table("a")))
        world.clock.advance(20 * DAY)
        world.sweep()

    assert len(world.provider.requests) == 1
    assert [runs.client.get(f"/v1/runs/{run['id']}").status_code for run in ended] == [404, 404, 200]
    assert {key.split("/")[1] for key in world.aws.objects() if key.startswith("runs/")} == {ended[2]["id"]}


def test_an_answer_that_was_cut_off_is_shown_but_not_reused(world, runs):
    world.provider.default = chat("Half", finish_reason="length")

    results = [runs.results(runs.finish(table("a")))[0] for _ in range(2)]

    assert [(each["finish_reason"], each["reused"]) for each in results] == [("length", False)] * 2


def test_parts_hold_every_row_once_however_many_moves_it_takes(world, runs, tiny_moves):
    texts = ["a", "b", "c", "a", "", "d", "b", "e", "f", "a", "c"]
    runs.finish(table("c", "e"))

    run = runs.finish(runs.put("in/rows.csv", table(*texts)), output=OUT)

    assert run["counts"] == counts(11, completed=10, skipped=1, reused=6)
    assert sorted(prompts(world)) == [f"Sort {text}" for text in "abcdef"]
    assert standing(runs.written(run)) == [f"Of Sort {text}" if text else None for text in texts]
    assert runs.written(run) == runs.results(run)
    manifest = json.loads(runs.output(run)["manifest.json"])
    assert run["output"]["manifest"] == f"s3://data/out/{run['id']}/manifest.json"
    assert (manifest["status"], manifest["counts"]) == ("completed", run["counts"])
    assert manifest["parts"] == [{"name": f"part-0000{n}.jsonl", "rows": rows} for n, rows in enumerate([3, 3, 3, 2])]


def test_a_retry_buys_only_the_failed_rows_and_leaves_no_stale_part(world, runs, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(writing, "_PART_ROWS", 1)
        run = runs.finish(table("a", "bad", "bad"), output=OUT, webhook_url=world.hook)
    world.provider.default = chat("Mended")

    run = runs.retry(run)

    assert (run["round"], run["counts"]) == (2, counts(3, completed=3, reused=1))
    assert sorted(prompts(world)) == ["Sort a", "Sort bad", "Sort bad"]
    assert standing(runs.written(run)) == ["Of Sort a", "Mended", "Mended"]
    assert (run["usage"]["cost_usd"], [event["sequence"] for event in world.events]) == (2 * CALL_USD, [1, 2])
    assert runs.act(run, "retry").json()["error"]["code"] == "not_retryable"
    assert runs.finish(table("bad"))["counts"]["reused"] == 1


def test_one_cap_stops_the_run_and_a_higher_one_finishes_it(world, runs):
    world.configure(PRICES, buckets=BUCKETS, workers={"refill": False}, batches={"window": 1})

    run = runs.finish(table("bad", "a", "b", "c", "d", "e"), max_cost_usd=2 * CALL_USD, output=OUT)

    assert (run["status"], run["error"]["code"], run["usage"]["cost_usd"]) == ("failed", "cost_cap_reached", 0.28)
    assert standing(runs.written(run))[1:] == ["Of Sort a", "Of Sort b", *["cost_cap_reached"] * 3]
    assert runs.act(run, "retry").json()["error"]["code"] == "cost_cap_reached"
    run = runs.retry(run, max_cost_usd=10, only_capped=True)
    assert (run["status"], run["counts"]) == ("completed", counts(6, completed=5, failed=1))
    assert len(prompts(world)) == 6


def test_rows_that_failed_are_counted_and_found_apart_from_those_that_were_stopped(world, runs, monkeypatch):
    monkeypatch.setattr("llmjobs.runs.results._SEARCHED_ROWS", 2)
    world.configure(PRICES, buckets=BUCKETS, workers={"refill": False}, batches={"window": 1})

    def found(only, limit=1000):
        return [each["index"] for each in runs.results(run, limit, only=only)]

    run = runs.finish(table("bad", "a", "", "b", "c", "bad"), max_cost_usd=CALL_USD)

    assert (run["counts"]["failed"], run["stopped_rows"], run["retryable"]) == (4, 2, True)
    assert [found("failed"), found("stopped"), found("stopped", 1), found("skipped")] == [[0, 5], [3, 4], [3, 4], [2]]
    run = runs.retry(run, max_cost_usd=10, only_capped=True)
    assert (run["counts"]["failed"], run["stopped_rows"], found("stopped")) == (2, 0, [])


@pytest.mark.parametrize("seconds", [None, 3])
def test_a_cancelled_run_keeps_its_answers_and_can_be_taken_up_again(world, runs, seconds):
    world.configure(PRICES, buckets=BUCKETS, workers={"refill": False}, batches={"window": 1})
    world.provider.play(echo, error(429, headers={"retry-after": 60}))
    run = runs.start(table("a", "b", "c"))
    if seconds:
        world.run(seconds)

    run = runs.ended(runs.act(run, "cancel").json())

    assert (run["status"], run["error"]) == ("cancelled", None)
    assert standing(runs.results(run)) == (["Of Sort a", "cancelled", "cancelled"] if seconds else [])
    assert standing(runs.results(runs.retry(run))) == ["Of Sort a", "Of Sort b", "Of Sort c"]
    assert prompts(world).count("Sort a") == 1


def test_a_run_that_is_out_of_time_fails_as_expired(world, runs):
    world.provider.default = error(429, headers={"retry-after": 60})

    run = runs.finish(table("a"), expires_in_seconds=30)

    assert (run["status"], run["error"]["code"], standing(runs.results(run))) == ("failed", "expired", ["expired"])


def test_economy_rows_go_in_one_provider_batch_and_the_next_night_buys_only_what_changed(world, runs):
    simulator = priced_simulator(world)
    ended = []
    for texts in (["a", "b", "c", "a"], ["a", "b", "d"]):
        run = runs.start(table(*texts), priority="economy", max_cost_usd=5000)
        until_sent(world, simulator, len(ended) + 1)
        wait(world, HOUR)
        ended.append(runs.get(run))

    assert [run["counts"] for run in ended] == [counts(4, completed=4, reused=1), counts(3, completed=3, reused=2)]
    assert simulator.bought() == simulator.bought("batch") == {f"Sort {text}": 1 for text in "abcd"}
    assert simulator.counts.batches == 2
    # Three calls at half price, and one row for nothing.
    assert ended[0]["usage"]["saved_usd"] - ended[0]["saved_by_reuse_usd"] == pytest.approx(
        ended[0]["usage"]["cost_usd"]
    )
    assert ended[0]["saved_by_reuse_usd"] > 0


def test_a_sample_is_the_same_each_time_and_the_full_run_reuses_it(world, runs):
    content = table(*"abcde", "", *"fghij")

    samples = [runs.results(runs.finish(content, sample=2)) for _ in range(2)]

    assert [[each["index"] for each in results] for results in samples] == [[2, 8]] * 2
    assert runs.finish(content)["counts"] == counts(11, completed=10, skipped=1, reused=2)
    assert len(prompts(world)) == 10


def test_an_estimate_leaves_out_what_would_be_reused_and_calls_nobody(world, runs):
    def estimate(*texts, **fields):
        return runs.client.post("/v1/estimates", json={"run": runs.body(table(*texts), **fields)}).json()

    one = estimate("b")
    runs.finish(table("a"))

    assert estimate("a", "b", "b", "") == one | {"reused": 2}
    assert (one["requests"], one["cost_usd"]["normal"]) == (1, pytest.approx(1, abs=0.05))
    assert (estimate("a")["cost_usd"]["normal"], estimate("a", reuse=False)["requests"]) == (0, 1)
    assert len(world.provider.requests) == 1


def test_a_started_run_keeps_the_estimate_that_it_had_before(world, runs, monkeypatch):
    runs.finish(table("a"))
    body = runs.body(table("a", "b", "b", "c", ""))
    before = runs.client.post("/v1/estimates", json={"run": body}).json()
    path = f"/v1/runs/{runs.start(body['input'])['id']}/estimate"
    assert runs.client.get(path).json()["error"]["code"] == "not_matched"

    world.settle()

    assert runs.client.get(path).json() == before
    monkeypatch.setattr("llmjobs.estimates.runs._STARTED_ROWS", 1)
    scaled = runs.client.get(path).json()
    assert (scaled["cost_usd"], scaled["assumptions"][-1][:20]) == (before["cost_usd"], "The first 1 of the 2")


def test_an_estimate_that_cannot_read_all_rows_takes_the_rest_to_be_like_those_it_read(runs, monkeypatch):
    monkeypatch.setattr("llmjobs.estimates.runs._MOST_REQUESTS", 20)
    body = runs.body(table(*(f"{number:040}" for number in range(100))))

    estimate = runs.client.post("/v1/estimates", json={"run": body}).json()

    assert (estimate["requests"], estimate["incomplete"]) == (pytest.approx(100, abs=3), True)
    assert "time to read 20 rows" in estimate["assumptions"][-1]


def test_an_idempotency_key_gives_the_same_run_again(runs):
    body, headers = runs.body(table("a")), {"idempotency-key": "night"}

    replies = [runs.client.post("/v1/runs", json=body | more, headers=headers) for more in ({}, {}, {"sample": 1})]

    assert replies[0].json()["id"] == replies[1].json()["id"]
    assert replies[2].json()["error"]["code"] == "idempotency_key_reused"


def test_a_page_of_results_holds_what_fits_in_a_reply(world, runs):
    world.provider.default = chat("x" * 1_500_000)
    run = runs.finish(table("a", "a", "a"))

    page = runs.client.get(f"/v1/runs/{run['id']}/results").json()

    assert (len(page["data"]), page["has_more"], len(runs.results(run))) == (2, True, 3)


@pytest.mark.parametrize("subject", ["run", "tenant"])
def test_an_erasure_leaves_nothing_of_a_run_and_all_of_anothers(world, runs, subject):
    workflow = {"steps": {"read": {"model": "m", "prompt": "{{ input.row.name }}" + LARGE}}}
    made = {}
    for tenant in ("acme", "globex"):
        each, mark = Runs(world, world.member(tenant)), f"mark-{tenant}"
        fields = {"metadata": {"note": mark}, "webhook_url": f"{world.hook}?{mark}"}
        made[tenant] = [
            each.finish(each.put(f"{mark}.csv", table(mark, mark + LARGE)), **fields),
            each.finish(each.put(f"{mark}.txt", mark.encode()), workflow=workflow, **fields),
        ]
    kept = traces(world, "mark-globex")
    assert {place.split()[0] for place in traces(world, "mark-acme")} >= {"run", "runs", "files", "jobs", "body"}

    paths = ["/v1/tenants/acme"] if subject == "tenant" else [f"/v1/runs/{run['id']}" for run in made["acme"]]
    for erasure_id in [world.api.delete(path).json()["erasure"]["id"] for path in paths]:
        erased(world, erasure_id)

    assert traces(world, "mark-acme") == {}
    assert traces(world, "mark-globex") == kept
    assert {each["tenant"] for each in world.api.get("/v1/workflows").json()["data"]} == {"globex"}
    assert world.api.get("/v1/audit_log").json()["data"][0]["action"].startswith(f"DELETE /v1/{subject}s/")


def test_under_a_spent_budget_a_run_takes_its_answers_and_buys_none(world, runs):
    world.api.post("/v1/tenants/acme", json={"monthly_budget_usd": CALL_USD / 2}).raise_for_status()
    runs.finish(table("a"))
    world.run(180)

    unchanged, grown = runs.finish(table("a")), runs.finish(table("a", "b"), output=OUT)

    assert (unchanged["status"], grown["error"]["code"]) == ("completed", "monthly_budget_usd")
    assert standing(runs.written(grown)) == ["Of Sort a", "monthly_budget_usd"]
    assert (runs.post(table("a"), reuse=False).status_code, runs.act(grown, "retry").status_code) == (429, 429)
    world.api.post("/v1/tenants/acme", json={"monthly_budget_usd": 1000}).raise_for_status()
    world.clock.advance(60)
    assert runs.retry(grown)["counts"] == counts(2, completed=2, reused=1)
    assert prompts(world) == ["Sort a", "Sort b"]
