"""Runs of requests and of workflows, together with the service's other features."""

import pytest

from llmjobs.aws import layout
from llmjobs.jobs.reuse.model import HoldRow
from llmjobs.limits import DAY, HOUR, MINUTE
from llmjobs.runs import keeping, moves
from llmjobs.runs.model import Run, Stage, run_key
from tests.support.economy import PRICES, PROTOCOLS, priced_simulator, until_sent, wait
from tests.support.erasure import LARGE, erased, traces
from tests.support.runs import ASK, BUCKETS, OUT, Runs, counts, echo, standing, table
from tests.support.servers import chat, error, usual_answer
from tests.support.workflows import ask, prompts

CALL_USD = 0.14
SETTINGS = {"buckets": BUCKETS, "workers": {"refill": False}}
RECIPES = {"request": ASK, "workflow": {"steps": {"sort": ask("Sort {{ input.row.text }}")}}}


@pytest.fixture
def runs(world):
    world.configure(PRICES, **SETTINGS)
    world.provider.default = echo
    return Runs(world, world.member("acme"))


@pytest.fixture(params=RECIPES)
def recipe(request):
    return {request.param: RECIPES[request.param]}


def row_of(world, run):
    return world.service().table.get(Run, run_key(run["id"]))


def until_stage(world, run, stage):
    while row_of(world, run).stage is not stage:
        if not world.deliver(layout.JOBS, 1):
            world.clock.advance(1)


def test_a_late_retry_is_kept_whole_for_the_retention_after_its_end(world, runs, recipe, monkeypatch):
    monkeypatch.setattr(keeping, "_MOVE_ROWS", 2)
    runs.finish(table("reused"))
    body = runs.body(table("reused", "bought" + LARGE, "bad"), reference="nightly", **recipe)
    key = {"idempotency-key": "night"}
    run = runs.ended(runs.client.post("/v1/runs", json=body, headers=key).json())
    world.clock.advance(28 * DAY)
    world.provider.default = chat("Mended")
    run = runs.retry(run)
    results = runs.results(run)

    world.clock.advance(30 * DAY - MINUTE)
    world.sweep()

    holds = [HoldRow.from_item(item) for item in world.aws.items() if item.get("kind") == {"S": HoldRow.kind}]
    assert sum(run["id"][4:] in row.hold.holder and row.gone_at > world.clock.now() for row in holds) == 3
    assert run["counts"] == counts(3, completed=3, reused=1)
    assert (runs.get(run), runs.results(run)) == (run, results)
    assert runs.client.get("/v1/runs", params={"reference": "nightly"}).json()["data"] == [run]
    assert runs.client.post("/v1/runs", json=body, headers=key).json()["id"] == run["id"]
    world.clock.advance(2 * DAY)
    world.sweep()
    assert runs.client.get(f"/v1/runs/{run['id']}").status_code == 404
    assert not [key for key in world.aws.objects() if key.startswith("runs/")]


def test_a_run_that_was_retried_late_keeps_its_documents_for_another_retry(world, runs):
    world.provider.default = error(400)
    run = runs.finish(runs.put("a.txt", b"Text."), request=ask("Sum up."))

    for answer in (error(400), chat("Mended")):
        world.clock.advance(25 * DAY)
        world.sweep()
        world.provider.default = answer
        run = runs.retry(run)

    assert standing(runs.results(run)) == ["Mended"]


def test_a_retry_does_not_buy_what_another_run_has_bought_since(world, runs, recipe):
    capped = runs.finish(table(*"abc"), max_cost_usd=CALL_USD / 2, **recipe)
    runs.finish(table(*"abc"), **recipe)

    run = runs.retry(capped, max_cost_usd=10)

    assert (run["counts"], len(prompts(world))) == (counts(3, completed=3, reused=2), 3)
    assert sum(each["reused"] for each in runs.results(run)) == 2


def test_a_job_that_is_erased_takes_its_answer_with_it(world, runs, recipe):
    world.provider.default = lambda request: chat("a secret" if b"Sort a" in request.body else "plain")
    run = runs.finish(table("a", "b"), **recipe)
    jobs = runs.client.get("/v1/jobs", params={"run_id": run["id"]}).json()["data"]

    runs.client.delete(f"/v1/jobs/{min(job['id'] for job in jobs)}").raise_for_status()

    assert (standing(runs.results(run)), traces(world, "a secret")) == (["job_gone", "plain"], {})
    assert runs.finish(table("a", "b"), **recipe)["counts"] == counts(2, completed=2, reused=1)


@pytest.mark.parametrize("stage", Stage)
@pytest.mark.parametrize("subject", ["run", "tenant"])
def test_an_erasure_at_any_stage_leaves_nothing(world, runs, stage, subject):
    other = Runs(world, world.member("globex"))
    recipe = {"workflow": RECIPES["workflow"]} if subject == "run" else {}
    theirs = other.start(table("plain"))
    run = runs.start(runs.put("rows.csv", table("secret")), output=OUT, **recipe)
    until_stage(world, run, stage)

    path = "/v1/tenants/acme" if subject == "tenant" else f"/v1/runs/{run['id']}"
    erasure_id = world.api.delete(path).json()["erasure"]["id"]
    world.run(5)
    world.clock.advance(20 * MINUTE)
    erased(world, erasure_id)

    assert traces(world, "secret") == {}
    assert standing(other.results(theirs)) == ["Of Sort plain"]


def test_a_tenants_own_key_pays_past_its_budget_but_not_past_the_cap(world, runs, recipe):
    world.api.post("/v1/tenants/acme", json={"monthly_budget_usd": CALL_USD / 2}).raise_for_status()
    runs.finish(table("a"), **recipe)
    world.run(180)
    runs.client.put("/v1/tenants/acme/provider_keys/main", json={"api_key": "sk-acme-own-key"}).raise_for_status()
    world.clock.advance(MINUTE)

    run = runs.finish(table(*"abcd"), max_cost_usd=1.5 * CALL_USD, **recipe)

    assert (run["error"]["code"], run["counts"]) == ("cost_cap_reached", counts(4, completed=3, failed=1, reused=1))
    assert [each.headers["authorization"] for each in world.provider.requests[1:]] == ["Bearer sk-acme-own-key"] * 2


def test_a_fallbacks_answer_is_reused_only_once_the_route_leads_there_first(world, runs):
    world.provider.default = error(404)
    request = ASK | {"model": "smart"}
    ended = [runs.finish(table("a"), request=request) for _ in range(2)]
    world.api.put("/v1/routes/smart", json={"targets": [{"provider": "backup", "model": "b"}]}).raise_for_status()
    world.clock.advance(MINUTE)
    ended.append(runs.finish(table("a"), request=request))

    assert [(each["model"], each["reused"]) for run in ended for each in runs.results(run)] == [
        ("b", False),
        ("b", False),
        ("b", True),
    ]


@pytest.mark.parametrize("has_workflows", [False, True])
def test_its_vectors_come_from_one_model_although_the_route_changes(world, runs, has_workflows):
    def lead_to(provider, model):
        world.configure(routes={"vectors": [{"provider": provider, "model": model}]}, **SETTINGS)

    world.provider.default = usual_answer
    text = "{{ input.row.text }}" if has_workflows else "{{ row.text }}"
    call = {"endpoint": "/v1/embeddings", "payload": {"model": "vectors", "input": text}}
    recipe = {"workflow": {"steps": {"embed": call}}} if has_workflows else {"request": call}
    lead_to("main", "old")
    runs.finish(table("a"), **recipe)
    run = runs.start(table("a", "b"), **recipe)
    until_stage(world, run, Stage.FEEDING)

    lead_to("backup", "new")

    assert [(each["model"], each["reused"]) for each in runs.results(runs.ended(run))] == [
        ("old", True),
        ("old", False),
    ]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_an_economy_run_that_is_cancelled_and_retried_buys_each_row_once(world, runs, protocol):
    simulator = priced_simulator(world, protocol)
    world.aws.rough()
    run = runs.start(table("a", "b", "a"), priority="economy", max_cost_usd=500)
    until_sent(world, simulator)
    runs.act(run, "cancel").raise_for_status()
    wait(world, HOUR)

    runs.act(run, "retry")
    wait(world, HOUR)

    assert runs.get(run)["counts"] == counts(3, completed=3, reused=1)
    assert simulator.bought() == {"Sort a": 1, "Sort b": 1}


@pytest.fixture
def break_feeding(world, monkeypatch):
    def bug(service, run):
        raise ZeroDivisionError

    def break_it(*pauses):
        world.expect_errors("ZeroDivisionError")
        with monkeypatch.context() as patch:
            patch.setitem(moves._MOVES, Stage.FEEDING, (bug, 0))
            for pause in (35, 35, 35, *pauses):
                world.clock.advance(pause)
                # One at a time, or a cancel could cut off a call, whose cost would then be an estimate.
                world.drain(1)
                world.sweep()

    return break_it


def test_a_run_that_was_given_up_counts_what_had_ended_and_a_retry_does_the_rest(world, runs, recipe, break_feeding):
    world.provider.default = lambda each: error(429) if b"Sort b" in each.body else echo(each)
    run = runs.start(table("a", "b"), **recipe)
    while not row_of(world, run).reached:
        world.deliver(layout.JOBS, 1)
    break_feeding(HOUR, HOUR)
    run = runs.get(run)
    assert (run["error"]["code"], run["counts"]) == ("internal_error", counts(2, completed=1, failed=1))
    world.provider.default = echo

    run = runs.retry(run)

    assert (run["status"], run["counts"]) == ("completed", counts(2, completed=2))
    assert run["usage"]["cost_usd"] == 2 * CALL_USD


def test_a_run_is_not_given_up_while_a_provider_has_its_jobs(world, runs, recipe, break_feeding):
    simulator = priced_simulator(world)
    simulator.tell(batch_seconds=3 * HOUR)
    run = runs.start(table("a"), priority="economy", **recipe)
    until_sent(world, simulator)

    break_feeding(HOUR, HOUR)

    assert runs.get(run)["status"] == "in_progress"
