"""Workflows through the API: their steps, failures, bounds and ends."""

import json
from collections import Counter

import pytest

from llmjobs import limits
from llmjobs.aws import layout
from tests.support.batches import Batches, lines
from tests.support.economy import priced_simulator, wait
from tests.support.erasure import erased, traces
from tests.support.servers import chat, error, usual_answer
from tests.support.workflows import REVIEW, Workflows, ask, lawyer, prompt_of, prompts, statuses

TWO_CENTS = {"models": {"m": {"prices": {"input": 0, "output": 1000}}}}
EACH = {"each": ask("Say {{ item }}", for_each="input.all")}
THEN_ALL = {"all": ask("All {{ steps.each.items[].text }}")}


@pytest.fixture
def workflows(world):
    world.configure(TWO_CENTS, workers={"refill": False})
    world.provider.default = lawyer
    return Workflows(world)


def refusing(*words):
    return lambda request: error(400, "No.") if prompt_of(request).split()[1] in words else lawyer(request)


def test_a_review_runs_its_steps_in_turn_and_sends_one_event(world, workflows):
    workflow = workflows.finish(REVIEW, input={"contract": "aaaa b cc"}, webhook_url=world.hook, reference="case 7")

    assert workflow["status"] == "completed"
    assert workflow["steps"]["list"]["output_json"] == {"clauses": ["aaaa", "b", "cc"]}
    assert workflow["steps"]["rate"]["counts"] == {"total": 3, "completed": 3, "failed": 0, "cancelled": 0}
    assert workflow["steps"]["report"]["output_text"] == "About Report [4,1,2]"
    assert [step["needs"] for step in workflow["steps"].values()] == [[], ["list"], ["rate"]]
    assert [step["usage"]["cost_usd"] for step in workflow["steps"].values()] == [0.02, 0.06, 0.02]
    assert workflow["usage"]["cost_usd"] == 0.1
    assert [(event["type"], event["data"]) for event in world.events] == [("workflow.completed", workflow)]
    rated = workflows.items(workflow, "rate")
    assert [(each["item"], each["output_json"]["risk"]) for each in rated] == [("aaaa", 4), ("b", 1), ("cc", 2)]
    assert [each["id"] for each in world.api.get("/v1/workflows?reference=case 7").json()["data"]] == [workflow["id"]]


def test_its_jobs_are_listed_by_workflow_and_step_and_are_retried_only_with_it(world, workflows):
    world.provider.default = refusing("b")
    workflow = workflows.finish(REVIEW, input={"contract": "aaaa b"})
    world.finish("Another job")

    jobs = world.api.get("/v1/jobs", params={"workflow_id": workflow["id"]}).json()["data"]
    rated = world.api.get("/v1/jobs", params={"workflow_id": workflow["id"], "step": "rate"}).json()["data"]

    assert [(job["workflow_id"], job["custom_id"]) for job in jobs] == [
        (workflow["id"], name) for name in ("rate[1]", "rate[0]", "list")
    ]
    assert rated == jobs[:2]
    assert world.api.post(f"/v1/jobs/{jobs[0]['id']}/retry").status_code == 409
    assert world.api.post("/v1/bulk/retry", json={}).json()["ids"] == []


def test_a_job_can_be_deleted_only_after_the_end_and_no_retry_then_goes_on_without_its_answer(world, workflows):
    world.provider.default = lambda each: error(429, headers={"retry-after": 90}) if "b" in prompt_of(each) else chat()
    workflow = {"id": workflows.start(EACH | THEN_ALL, input={"all": ["a", "b"]})}
    world.run(5)
    path = f"/v1/jobs/{workflows.items(workflow, 'each')[0]['job_id']}"

    assert world.api.delete(path).json()["error"]["code"] == "workflow_not_ended"
    assert world.api.post("/v1/bulk/delete", json={"created_after": 0}).json()["ids"] == []
    world.api.post(f"/v1/workflows/{workflow['id']}/cancel")
    assert world.api.delete(path).status_code == 200
    world.provider.default = chat()
    assert workflows.retry(workflow)["error"]["code"] == "job_gone"


def test_the_next_step_starts_as_soon_as_a_slow_call_ends(world, workflows):
    slow = [error(429, headers={"retry-after": seconds}) for seconds in (100, 70)]
    world.provider.default = lambda request: slow.pop() if slow and "Say 0" in prompt_of(request) else lawyer(request)

    workflows.finish(EACH | THEN_ALL, input={"all": [0, 1, 2]})

    *_, last_input, next_step = world.provider.requests
    assert (prompt_of(last_input), prompt_of(next_step)[:3]) == ("Say 0", "All")
    assert next_step.at - last_input.at < 0.1


def test_a_false_condition_skips_the_step_and_those_after_it_that_have_none(world, workflows):
    steps = REVIEW | {
        "letter": ask("Write {{ steps.report.text }}"),
        "filing": ask("File {{ steps.report.text || 'nothing' }}", **{"if": "steps.report.status == 'skipped'"}),
    }

    workflow = workflows.finish(steps, input={"contract": "a"})

    assert workflow["status"] == "completed"
    assert list(statuses(workflow).values()) == ["completed", "completed", "skipped", "skipped", "completed"]
    assert prompts(world) == ["List a", "Rate a", "File nothing"]


def test_an_empty_list_completes(world, workflows):
    workflow = workflows.finish(EACH | THEN_ALL, input={"all": []})

    assert (workflow["status"], prompts(world)) == ("completed", ["All []"])


def test_a_failure_stops_its_dependents_alone_and_a_retry_runs_only_what_did_not_complete(world, workflows):
    world.provider.default = refusing("b")
    steps = REVIEW | {"other": ask("Other {{ steps.list.text }}")}

    failed = workflows.finish(steps, input={"contract": "aaaa b cc"}, webhook_url=world.hook)

    assert statuses(failed) == {"list": "completed", "rate": "failed", "report": "cancelled", "other": "completed"}
    assert failed["error"] == {"code": "provider_rejected", "message": "steps.rate: 1 of 3 items failed. Item 1: No."}
    assert failed["steps"]["report"]["error"]["code"] == "dependency_failed"
    world.provider.default, before = lawyer, len(prompts(world))

    again = workflows.retry(failed)

    assert (again["status"], again["error"], again["usage"]["cost_usd"]) == ("completed", None, 0.12)
    assert prompts(world)[before:] == ["Rate b", "Report [4,1,2]"]
    assert [(event["type"], event["sequence"]) for event in world.events] == [
        ("workflow.failed", 1),
        ("workflow.completed", 2),
    ]
    assert world.api.post(f"/v1/workflows/{again['id']}/retry").status_code == 409


@pytest.mark.parametrize(("refused", "status"), [(["b"], "completed"), (["a", "b"], "failed")])
def test_allow_failures_lets_a_map_complete_without_some_items_but_not_without_all(world, workflows, refused, status):
    world.provider.default = refusing(*refused)
    steps = {"each": EACH["each"] | {"allow_failures": True}, "all": ask("All {{ steps.each.items }}")}

    assert workflows.finish(steps, input={"all": ["a", "b"]})["status"] == status
    if status == "completed":
        assert json.loads(prompts(world)[-1][4:]) == [
            {"item": "a", "status": "completed", "text": "About Say a", "json": None, "finish_reason": "stop"},
            {"item": "b", "status": "failed", "text": None, "json": None, "finish_reason": None},
        ]


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        ({"max_items": 2}, "too_many_items", "gives 3 items; the limit is 2"),
        ({"for_each": "steps.list.json.clause"}, "invalid_expression", "'steps.list.json.clause' gives null"),
    ],
)
def test_an_answer_that_cannot_be_mapped_fails_the_step_before_any_call(world, workflows, change, code, words):
    workflow = workflows.finish(REVIEW | {"rate": REVIEW["rate"] | change}, input={"contract": "a b c"})

    assert (workflow["error"]["code"], prompts(world)) == (code, ["List a b c"])
    assert words in workflow["error"]["message"]


@pytest.mark.parametrize(
    ("limit", "value", "code"), [("WORKFLOW_JOBS", 3, "too_many_items"), ("STEP_VALUE_BYTES", 40, "too_large")]
)
def test_the_bounds_on_jobs_and_values_hold_where_an_answer_sets_the_size(
    world, workflows, monkeypatch, limit, value, code
):
    monkeypatch.setattr(limits, limit, value)

    assert workflows.finish(REVIEW, input={"contract": "a b c"})["error"]["code"] == code
    assert len(prompts(world)) == 1


def test_an_answer_with_braces_stays_text(world, workflows):
    world.provider.play(chat("{{ input.secret }}"))

    workflows.finish({"a": ask("First one"), "b": ask("Then {{ steps.a.text }}")}, input={"secret": "s3"})

    assert prompts(world)[-1] == "Then {{ input.secret }}"


@pytest.mark.parametrize(
    ("steps", "status", "param"),
    [
        ({}, 400, "steps"),
        ({"my-step": ask("Hi")}, 400, "steps"),
        ({f"s{number}": ask("Hi") for number in range(limits.WORKFLOW_STEPS + 1)}, 400, "steps"),
        ({"a": ask("Hi", foreach="input.a")}, 400, "steps.a.foreach"),
        ({"a": {"prompt": "Hi"}}, 400, "steps.a.model"),
        ({"a": ask("Hi"), "b": ask("{{ steps.a.text }}", model="other")}, 403, "steps.b.payload.model"),
        ({"a": ask("{{ input.contrct }}")}, 400, "steps.a.prompt"),
        ({"a": {"split": "input.files"}}, 400, "steps.a.split"),
    ],
)
def test_a_bad_workflow_is_refused_and_nothing_is_stored(world, steps, status, param):
    member = Workflows(world, world.member("acme"))
    world.api.post("/v1/tenants/acme", json={"allowed_models": ["m"]}).raise_for_status()

    reply = member.post(steps, input={"contract": "a"})

    assert (reply.status_code, reply.json()["error"]["param"]) == (status, param)
    assert world.aws.objects() == []


def test_an_idempotency_key_gives_the_same_workflow(workflows):
    ids = {workflows.start(EACH, input={"all": [1]}, idempotency_key="k") for _ in range(2)}

    assert len(ids) == 1
    assert workflows.post(EACH, input={"all": [2]}, idempotency_key="k").status_code == 409


def test_an_idempotency_key_lasts_as_long_as_a_workflow_that_is_retried_late(world, workflows):
    world.provider.default = error(400)
    workflow = workflows.finish(EACH, input={"all": [1]}, idempotency_key="k")

    for _ in range(2):
        world.clock.advance(28 * limits.DAY)
        workflows.retry(workflow)
    world.clock.advance(28 * limits.DAY)

    assert workflows.start(EACH, input={"all": [1]}, idempotency_key="k") == workflow["id"]


def test_a_cancel_ends_it_at_once_and_a_retry_goes_on(world, workflows):
    world.configure(TWO_CENTS, workers={"refill": False}, batches={"window": 2})
    workflow_id = workflows.start(EACH | THEN_ALL, input={"all": list(range(6))}, webhook_url=world.hook)
    while not world.provider.requests:
        world.deliver(layout.JOBS, 1)

    cancelled = world.api.post(f"/v1/workflows/{workflow_id}/cancel").json()
    world.settle()

    assert (cancelled["status"], *statuses(cancelled).values()) == ("cancelled",) * 3
    assert cancelled["steps"]["each"]["counts"] == {"total": 6, "completed": 1, "failed": 5, "cancelled": 5}
    assert Counter(each["status"] for each in workflows.items(cancelled, "each")) == {"completed": 1, "cancelled": 5}
    assert ([event["type"] for event in world.events], len(prompts(world))) == (["workflow.cancelled"], 1)
    assert workflows.retry(cancelled)["status"] == "completed"
    assert len(prompts(world)) == len(set(prompts(world))) == 7


def test_an_item_that_failed_before_a_cancel_is_not_counted_as_cancelled(world, workflows):
    world.configure(TWO_CENTS, workers={"refill": False}, batches={"window": 2})
    world.provider.play(error(400))
    workflow_id = workflows.start(EACH, input={"all": list(range(4))})
    while not world.provider.requests:
        world.deliver(layout.JOBS, 1)

    cancelled = world.api.post(f"/v1/workflows/{workflow_id}/cancel").json()

    assert cancelled["steps"]["each"]["counts"] == {"total": 4, "completed": 0, "failed": 4, "cancelled": 3}
    assert workflows.retry(cancelled)["steps"]["each"]["counts"]["cancelled"] == 0


def test_a_cap_holds_even_with_allow_failures_and_a_retry_takes_a_higher_one(world, workflows):
    steps = {"each": EACH["each"] | {"allow_failures": True}} | THEN_ALL
    workflow_id = workflows.start(steps, input={"all": list(range(30))}, max_cost_usd=0.1)
    world.run(300)
    capped = workflows.get(workflow_id)

    assert {step["error"]["code"] for step in (capped, *capped["steps"].values())} == {"cost_cap_reached"}
    assert capped["usage"]["cost_usd"] == 0.1 == len(prompts(world)) * 0.02
    assert world.api.post(f"/v1/workflows/{workflow_id}/retry").json()["error"]["code"] == "cost_cap_reached"
    assert workflows.retry(capped, max_cost_usd=1000)["usage"]["cost_usd"] == 0.62


def test_it_expires_as_a_whole(world, workflows):
    world.provider.default = error(429, headers={"retry-after": 50})

    workflow = workflows.finish(EACH | THEN_ALL, input={"all": [1]}, expires_in_seconds=120)

    assert {step["error"]["code"] for step in (workflow, *workflow["steps"].values())} == {"expired"}


def test_a_map_shares_the_window_with_another_tenants_batch(world, workflows):
    world.configure(workers={"refill": False}, batches={"window": 10})
    world.provider.default = error(503, headers={"retry-after": 600})
    batch = Batches(world, world.key("acme")).start(lines(5))
    world.deliver(layout.JOBS, 1)
    world.deliver(layout.JOBS, 1)
    world.clock.advance(2)
    messages, world.aws.messages(layout.JOBS)[:] = list(world.aws.messages(layout.JOBS)), []

    workflow_id = workflows.start(EACH, input={"all": list(range(50))})
    world.deliver(layout.JOBS, 1)

    assert messages
    for name, parent in (("batch_id", batch.id), ("workflow_id", workflow_id)):
        assert len(world.api.get("/v1/jobs", params={name: parent}).json()["data"]) == 5
    assert [each["id"] for each in world.api.get("/v1/workflows?status=in_progress").json()["data"]] == [workflow_id]


def test_steps_that_are_one_call_keep_to_the_tenants_max_unfinished_jobs(world, workflows):
    world.api.post("/v1/tenants/default", json={"max_unfinished_jobs": 2}).raise_for_status()
    workflow_id = workflows.start({name: ask(f"Say {name}") for name in "abcde"})

    world.deliver(layout.JOBS, 1)

    assert 0 < len(world.api.get("/v1/jobs").json()["data"]) <= 2
    world.settle()
    assert workflows.get(workflow_id)["status"] == "completed"


def test_items_come_in_pages_across_stored_chunks(world, workflows, monkeypatch):
    monkeypatch.setattr("llmjobs.workflows.objects._CHUNK_ITEMS", 3)
    workflow = workflows.finish(EACH | THEN_ALL, input={"all": list(range(8))})

    pages = [workflows.get(workflow["id"], f"/steps/each?limit=4&after={after}") for after in (0, 4, 7)]

    assert [[each["output_text"] for each in page["items"]] for page in pages] == [
        [f"About Say {number}" for number in numbers] for numbers in ((1, 2, 3, 4), (5, 6, 7), ())
    ]
    assert [page["has_more"] for page in pages] == [True, False, False]
    assert json.loads(prompts(world)[-1][4:]) == [f"About Say {number}" for number in range(8)]


def test_large_answers_are_passed_on_whole_and_never_overfill_a_reply(world, workflows):
    world.provider.default = lambda request: chat(prompt_of(request)[:20] + "x" * 1_500_000, usage=None)
    steps = EACH | {name: ask("Size {{ length(steps.each.items[0].text) }}") for name in "abc"}

    workflow = workflows.finish(steps, input={"all": [1, 2, 3]})

    assert prompts(world)[-1] == "Size 1500005"
    assert [workflow["steps"][name]["output_omitted"] for name in "abc"] == [True, False, False]
    assert len(workflows.items(workflow, "each")) == 2


def test_embeddings_give_their_vector(world, workflows):
    world.provider.default = usual_answer

    workflow = workflows.finish({"a": ask("Hi", endpoint="/v1/embeddings")})

    assert workflow["steps"]["a"]["output_json"] == [0.25, -0.5]


def test_under_economy_each_step_gets_its_share_of_the_time_and_the_cheaper_price(world, workflows):
    simulator = priced_simulator(world)
    simulator.tell(batch_seconds=600)
    workflow_id = workflows.start(EACH | THEN_ALL, input={"all": list(range(60))}, priority="economy")

    wait(world, 2000)

    workflow = workflows.get(workflow_id)
    last, first = (world.get(workflows.items(workflow, name)[0]["job_id"]) for name in ("all", "each"))
    assert (workflow["status"], simulator.counts.batches, simulator.bought("batch").total()) == ("completed", 2, 61)
    assert first["expires_at"] - workflow["created_at"] == pytest.approx(limits.DAY / 2, abs=2)
    assert last["expires_at"] == pytest.approx(workflow["expires_at"], abs=2)
    assert workflow["usage"]["saved_usd"] == workflow["usage"]["cost_usd"]


def test_a_step_whose_share_runs_out_goes_on_at_normal_priority(world, workflows):
    until = world.clock.now() + 400
    world.provider.default = lambda each: lawyer(each) if each.at > until else error(429, headers={"retry-after": 40})

    workflow = workflows.finish(EACH | THEN_ALL, input={"all": [1]}, priority="economy", expires_in_seconds=600)

    assert workflow["status"] == "completed"
    assert world.get(workflows.items(workflow, "each")[0]["job_id"])["priority"] == "normal"


def test_its_jobs_last_as_long_as_it_does_and_its_values_go_with_it(world, workflows):
    slow = error(429, headers={"retry-after": 3000})
    world.provider.play(chat(), slow)
    workflow = workflows.finish({"a": ask("One {{ input.a }}"), "b": ask("Two {{ steps.a.text }}")}, input={"a": "x"})

    world.clock.sleep_until(workflow["ended_at"] + 30 * limits.DAY - 1)
    world.sweep()
    assert workflows.get(workflow["id"]) == workflow
    world.clock.advance(3)
    world.sweep()
    assert world.api.get(f"/v1/workflows/{workflow['id']}").status_code == 404
    assert world.aws.objects() == []


@pytest.mark.parametrize("subject", ["workflow", "tenant"])
@pytest.mark.parametrize("is_running", [False, True])
def test_erasure_leaves_no_trace_and_spares_another_tenant(world, workflows, subject, is_running):
    def start(tenant, mark):
        fields = {"metadata": {"a": mark}, "reference": mark, "webhook_url": f"{world.hook}?{mark}"}
        return Workflows(world, world.member(tenant)).start(REVIEW, input={"contract": f"{mark} b"}, **fields)

    if is_running:
        busy = error(429, headers={"retry-after": 100})
        world.provider.default = lambda request: busy if "Report [9," in prompt_of(request) else lawyer(request)
    workflow_id, other = start("acme", "ERASETHIS"), start("beta", "KEEPTHIS")
    world.run(30)
    assert traces(world, "ERASETHIS")

    reply = world.api.delete(f"/v1/workflows/{workflow_id}" if subject == "workflow" else "/v1/tenants/acme")

    erased(world, reply.raise_for_status().json()["erasure"]["id"])
    assert traces(world, "ERASETHIS") == {}
    assert world.api.get(f"/v1/workflows/{workflow_id}").status_code == 404
    assert workflows.get(other)["steps"]["report"]["output_text"] == "About Report [8,1]"


def test_a_step_that_is_cut_off_fails_before_the_next_reads_it_and_a_retry_asks_again(world, workflows):
    world.provider.play(chat("The fee is", "length"))

    workflow = workflows.finish({"first": ask("Say"), "second": ask("Use {{ steps.first.text }}")})

    assert (statuses(workflow), prompts(world)) == ({"first": "failed", "second": "cancelled"}, ["Say"])
    assert "allow_cut" in workflow["error"]["message"]
    assert (workflows.retry(workflow)["status"], prompts(world)[1:]) == ("completed", ["Say", "Use About Say"])


def test_a_cut_answer_is_a_value_with_allow_cut_and_a_failed_item_without(world, workflows):
    world.provider.default = lambda request: chat("Half", "length" if "long" in prompt_of(request) else "stop")
    steps = {
        "one": ask("long", allow_cut=True),
        "each": ask("{{ item }}", for_each="input.words", allow_failures=True),
        "last": ask("{{ steps.one.text }} {{ steps.one.finish_reason }} {{ steps.each.items[].finish_reason }}"),
    }

    workflow = workflows.finish(steps, input={"words": ["long", "short"]})

    assert (workflow["status"], workflow["steps"]["each"]["counts"]["failed"]) == ("completed", 1)
    assert prompts(world)[-1] == 'Half length ["stop"]'
