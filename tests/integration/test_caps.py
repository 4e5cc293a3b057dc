"""Budgets and caps hold: spend passes them by one call at most, and nearly all of them can be used."""

import json
from collections import Counter

import pytest

from llmjobs import limits
from llmjobs.aws import layout
from llmjobs.costs.budgets import budget_fund
from llmjobs.costs.ledger import Ledger
from llmjobs.tenants.store import find_tenant
from llmjobs_cli.types import BudgetEvent, WebhookEvent
from tests.support.batches import Batches, lines
from tests.support.servers import HANG_UP, Parts, chat, delta, error

# The scripted provider answers with 20 tokens, so each call costs 2 cents.
TWO_CENTS = {"models": {"m": {"prices": {"input": 0, "output": 1000}}}}


@pytest.fixture
def world(world):
    world.configure(TWO_CENTS)
    return world


def payload(**fields):
    return {"model": "m", "messages": [{"role": "user", "content": "A question."}]} | fields


def set_budget(world, usd, tenant="default"):
    assert world.api.post(f"/v1/tenants/{tenant}", json={"monthly_budget_usd": usd}).status_code == 200


def balance(world):
    service = world.service()
    return Ledger(service).balance(budget_fund(service, find_tenant(service.table, "default")))


def states(world, ids):
    return Counter(job.waiting_for or job.status for job in map(world.row, ids))


@pytest.mark.parametrize("cap", [{"max_tokens": 20}, {"max_tokens": 45}, {}])
def test_a_burst_stops_at_the_budget_and_uses_all_of_it(world, cap):
    set_budget(world, 0.2)
    other = world.member("other")
    ids = [world.submit(payload=payload(**cap)) for _ in range(25)]
    others = world.submit(client=other)

    world.run(70)

    assert states(world, ids) == {"completed": 10, "monthly_budget": 15}
    assert (world.get(others)["status"], len(world.provider.requests)) == ("completed", 11)
    assert (balance(world).spent, balance(world).held) == (200_000_000, 0)


def test_jobs_behind_a_reservation_start_as_soon_as_it_is_settled(world):
    set_budget(world, 1)
    ids, began = [world.submit() for _ in range(6)], world.clock.now()

    world.settle()

    assert states(world, ids) == {"completed": 6}
    assert max(request.at for request in world.provider.requests) < began + 10


def test_one_call_may_run_while_any_budget_is_left(world):
    set_budget(world, 0.001)
    ids = [world.submit() for _ in range(3)]

    world.run(70)

    assert states(world, ids) == {"completed": 1, "monthly_budget": 2}


def test_waiting_for_a_budget_writes_nothing_and_a_higher_one_is_used_at_once(world):
    set_budget(world, 0.02)
    ids = [world.submit(payload=payload(max_tokens=20)) for _ in range(4)]
    world.run(200)
    revisions = [world.row(each).revision for each in ids]

    world.run(limits.HOUR, sweep_every=600)
    assert [world.row(each).revision for each in ids] == revisions

    set_budget(world, 0.06)
    world.run(10, sweep_every=600)
    assert states(world, ids) == {"completed": 3, "monthly_budget": 1}


def test_what_was_spent_before_the_budget_was_set_counts(world):
    for _ in range(3):
        world.finish()
    set_budget(world, 0.1)
    world.sweep()
    world.clock.advance(3)
    ids = [world.submit(payload=payload(max_tokens=20)) for _ in range(5)]

    world.run(70)

    assert states(world, ids) == {"completed": 2, "monthly_budget": 3}


def test_an_ample_budget_is_spread_over_rows_and_a_lower_one_recalls_the_loans(world):
    set_budget(world, 1000)
    for _ in range(12):
        world.submit(payload=payload(max_tokens=20))
    world.settle()
    lent = balance(world)
    assert (lent.spent, sum(used < 0 for used in lent.used_by_row) > 4) == (240_000_000, True)

    set_budget(world, 0.3)
    world.clock.advance(3)
    ids = [world.submit(payload=payload(max_tokens=20)) for _ in range(8)]
    world.run(70)

    assert states(world, ids) == {"completed": 3, "monthly_budget": 5}


@pytest.mark.parametrize("usd", [0.5, 1000])
def test_a_budget_costs_at_most_one_request_a_job(world, usd):
    def requests_for_ten_jobs():
        world.clock.advance(100)
        world.services.clear()
        world.aws.calls.clear()
        for _ in range(10):
            world.submit(payload=payload(max_tokens=20))
            world.drain()
        return [call.request.body or b"" for call in world.aws.calls]

    without = requests_for_ten_jobs()
    set_budget(world, usd)
    world.settle()

    assert len(requests_for_ten_jobs()) <= len(without) + 10
    assert not any(b"ledger" in body for body in without)


def test_a_provider_that_ignores_max_tokens_is_soon_reserved_for_in_full(world):
    set_budget(world, 0.1)
    world.finish(payload=payload(max_tokens=1))
    ids = [world.submit(payload=payload(max_tokens=1)) for _ in range(12)]

    world.run(70)

    assert states(world, ids) == {"completed": 4, "monthly_budget": 8}


def test_a_lost_call_counts_as_an_estimate_and_the_rest_of_its_reservation_comes_back(world):
    set_budget(world, 5)
    world.provider.play(HANG_UP, error(429, headers={"retry-after": "1"}))

    job = world.finish(payload=payload(max_tokens=3000))

    assert (job["status"], job["usage"]["cost_usd"], job["usage"]["incomplete"]) == ("completed", 0.52, True)
    assert (balance(world).spent, balance(world).held) == (520_000_000, 0)


def test_a_cancelled_stream_is_charged_for_what_had_arrived(world):
    set_budget(world, 100)
    job_id = world.submit(stream=True)

    def cancel_once_it_has_arrived():
        while not world.api.get(f"/v1/jobs/{job_id}/stream").json()["data"]:
            pass
        world.api.post(f"/v1/jobs/{job_id}/cancel")
        world.clock.advance(10)
        while not world.provider.hung_up.wait(0.01) and world.row(job_id).usage.nanos <= 5 * 10**8:
            pass

    world.provider.play(Parts([delta("word " * 4000), cancel_once_it_has_arrived], cut=True))
    world.drain()

    usage = world.get(job_id)["usage"]
    assert (usage["cost_usd"], usage["incomplete"]) == (pytest.approx(4.5, rel=0.2), True)
    assert (balance(world).spent, balance(world).held) == (usage["cost_usd"] * 10**9, 0)


def test_an_answer_without_usage_is_estimated_from_its_length(world):
    world.provider.play(chat("word " * 2000, usage=None))

    usage = world.finish()["usage"]

    assert (2 <= usage["cost_usd"] <= 2.6, usage["incomplete"], usage["output_tokens"]) == (True, True, None)


@pytest.mark.parametrize(
    "fields", [{"model": "unpriced"}, {"model": "smart"}, {"model": "m", "fallback_models": ["x"]}]
)
def test_under_a_budget_a_model_with_no_price_is_refused_with_the_setting(world, fields):
    other = world.member("other")
    set_budget(world, 5)

    refused = world.api.post("/v1/jobs", json={"prompt": "Hi"} | fields)

    assert (refused.status_code, refused.json()["error"]["code"]) == (400, "model_not_priced")
    assert "prices = " in refused.json()["error"]["message"]
    world.submit(client=other, **fields)


def test_a_job_that_was_accepted_before_the_budget_is_not_free(world):
    job_id = world.submit(model="unpriced")
    set_budget(world, 5)

    world.settle()

    assert (world.get(job_id)["error"]["code"], world.provider.requests) == ("model_not_priced", [])


def test_each_threshold_is_announced_once_to_the_tenant_and_to_the_operator(world):
    types, sns, sqs = ["budget.warning", "budget.reached"], world.aws.client("sns"), world.aws.client("sqs")
    topic, inbox = sns.create_topic(Name="alarms")["TopicArn"], sqs.create_queue(QueueName="inbox")["QueueUrl"]
    sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint="arn:aws:sqs:us-east-1:123456789012:inbox")
    world.aws.environment[layout.ALARM_TOPIC_VARIABLE] = topic
    for client, path in ((world.api, "ours"), (world.member("other"), "theirs")):
        client.post("/v1/webhook_endpoints", json={"name": path, "url": f"{world.hook}/{path}", "event_types": types})
    set_budget(world, 0.1)

    def after(calls):
        for _ in range(calls):
            world.submit(payload=payload(max_tokens=20))
        world.run(130)
        return [(event["type"], event["data"]["spent_usd"]) for event in world.events]

    assert after(3) == []
    assert after(1) == [("budget.warning", 0.08)]
    assert after(3) == [("budget.warning", 0.08), ("budget.reached", 0.1)]
    assert len(after(0)) == 2
    assert isinstance(WebhookEvent(**world.events[0]).data, BudgetEvent)
    assert {request.path for request in world.receiver.requests} == {"/hook/ours"}
    mail = sqs.receive_message(QueueUrl=inbox, MaxNumberOfMessages=10)["Messages"]
    assert [json.loads(each["Body"])["Subject"] for each in mail] == [
        f"Tenant default has spent {percent}% of its budget" for percent in (80, 100)
    ]

    set_budget(world, 0.14)
    assert {kind for kind, _ in after(0)[2:]} == set(types)


@pytest.mark.parametrize("cap", [{"max_tokens": 20}, {}])
def test_a_batch_stops_at_its_cap_and_a_retry_with_a_higher_one_runs_only_the_rest(world, cap):
    batches = Batches(world)
    batch = batches.finish(lines(60, **cap), extra_body={"max_cost_usd": 0.1})

    answers, errors = batches.outcomes(batch)
    assert (batch.status, len(answers), Counter(errors.values())) == ("completed", 5, {"cost_cap_reached": 55})
    assert batch.usage.cost_usd == 0.1

    refused = world.api.post(f"/v1/batches/{batch.id}/retry")
    assert (refused.status_code, refused.json()["error"]["param"]) == (409, "max_cost_usd")

    assert world.api.post(f"/v1/batches/{batch.id}/retry", json={"max_cost_usd": 0.16}).json()["max_cost_usd"] == 0.16
    world.settle()
    answers, errors = batches.outcomes(batch)
    assert (len(answers), Counter(errors.values())) == (8, {"cost_cap_reached": 52})
    assert len({request.body for request in world.provider.requests}) == len(world.provider.requests) == 8


def test_a_cap_that_a_retry_adds_covers_what_was_spent_before(world):
    batches = Batches(world)
    world.provider.play(chat(), chat(), *[error(400)] * 4)
    batch = batches.finish(lines(6, max_tokens=20))

    world.api.post(f"/v1/batches/{batch.id}/retry", json={"max_cost_usd": 0.08})
    world.settle()

    assert (batches.get(batch).request_counts.completed, batches.get(batch).usage.cost_usd) == (4, 0.08)


def test_a_batch_keeps_to_its_tenants_budget_as_well_as_to_its_cap(world):
    set_budget(world, 0.06)
    batches = Batches(world)
    batch = batches.start(lines(10, max_tokens=20), extra_body={"max_cost_usd": 0.1})
    world.run(130)
    assert (len(world.provider.requests), batches.get(batch).waiting_for) == (3, "monthly_budget")

    set_budget(world, 10)
    world.run(130)

    assert (len(world.provider.requests), batches.get(batch).status) == (5, "completed")


def test_a_capped_batch_with_an_unpriced_line_is_refused_whole(world):
    batch = Batches(world).finish(lines(2, model="unpriced"), extra_body={"max_cost_usd": 1})

    assert (batch.status, batch.errors.data[0].code, world.provider.requests) == ("failed", "model_not_priced", [])
