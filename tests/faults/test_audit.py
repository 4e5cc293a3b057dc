"""The audit can fail: each story is clean as the code stands, and is caught once the guard it leans on is broken."""

from contextlib import nullcontext
from dataclasses import replace
from unittest import mock

import pytest

from llmjobs.aws import layout
from llmjobs.aws.table import Table
from llmjobs.costs.ledger import Ledger
from llmjobs.jobs.reuse.holds import Holds
from llmjobs.jobs.schemas import Status
from llmjobs.jobs.state import attempt_log, store, transitions
from llmjobs.jobs.state.bodies import Bodies
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.state.phases import Ended
from llmjobs.jobs.worker import conclude, reusing
from llmjobs.upkeep import counting
from llmjobs.upkeep.counting import count_usage
from llmjobs.upkeep.kinds import KINDS
from llmjobs.webhooks.deliveries import Try
from tests.faults.cost_scenarios import TWO_CENTS, capped_job
from tests.faults.faulty_world import FaultyWorld
from tests.faults.service_rules import refusals
from tests.support.economy import priced_simulator


def the_message_is_lost(world):
    world.submit()
    world.lose_messages(layout.JOBS)


def the_worker_dies_after_storing(world):
    world.kill_after("worker", lambda call: b"answer-1" in call.request.body)
    world.submit()


def a_finished_job_is_cancelled(world):
    job_id = world.submit()
    world.drain()
    world.ask("POST", f"/v1/jobs/{job_id}/cancel")


def the_receiver_refuses(world):
    world.receiver_status = 410
    world.submit(webhook_url=world.hook)


def two_sweepers_count_one_job(world):
    job_id = world.submit()
    world.drain()
    job = world.row(job_id)
    for _ in range(2):
        count_usage(world.service(), [job], job.key.due_shard)


def a_job_has_tags(world):
    world.submit(tags={"feature": "search"})


def an_answer_is_reused(world):
    for client in (world.api, world.api, world.member("other")):
        world.ask("POST", "/v1/jobs", {"model": "m", "prompt": "Again.", "reuse": True}, client=client)
        world.drain()


def a_job_is_deleted(world):
    world.ask("DELETE", f"/v1/jobs/{world.submit()}")


def a_budget_is_spent(world):
    world.configure(TWO_CENTS)
    world.ask("POST", "/v1/tenants/default", {"monthly_budget_usd": 0.01})
    ids = [capped_job(world, label) for label in "abc"]
    world.drain()
    for job_id in ids:
        world.ask("POST", f"/v1/jobs/{job_id}/cancel")


def our_limit_cuts_an_answer(world):
    simulator = priced_simulator(world)
    simulator.tell(words=9000)
    world.ask("POST", "/v1/tenants/default", {"monthly_budget_usd": 25})
    world.submit(priority="economy")


def _never_settled(before, after):
    return [each for each in attempt_log.movements(before, after) if each.opens]


def _end_regardless(job, now):
    return job.but(phase=Ended(status=Status.CANCELLED, ended_at=now))


def _forgetting(job, reason, until):
    return job.but(waits=[])


def _unconditional(table, read, new):
    return {"TableName": table.name, "Item": new.to_item()}


BREAKS = {
    "never ended": (the_message_is_lost, mock.patch.object(Job, "overdue_at", None)),
    "still due": (a_job_is_deleted, mock.patch.dict(KINDS, job=replace(KINDS["job"], tend=mock.Mock()))),
    "bought again": (the_worker_dies_after_storing, mock.patch.object(Bodies, "recover_answer", return_value=None)),
    "ended more than once": (a_finished_job_is_cancelled, mock.patch.object(transitions, "cancel", _end_regardless)),
    "waits and attempts": (the_message_is_lost, mock.patch.object(transitions, "note_wait", _forgetting)),
    "no fitting final event": (the_receiver_refuses, mock.patch.object(store, "deliveries_for", return_value=[])),
    "neither arrived nor is listed": (the_receiver_refuses, mock.patch.object(Try, "succeeded", True)),
    "usage totals": (two_sweepers_count_one_job, mock.patch.object(Table, "_put_if_unchanged", _unconditional)),
    "usage by the tag": (a_job_has_tags, mock.patch.object(counting, "rows_with_tags", return_value={})),
    "reserved": (a_budget_is_spent, mock.patch.object(store, "movements", _never_settled)),
    "more than its limit": (
        a_budget_is_spent,
        mock.patch.multiple(Ledger, is_full=mock.Mock(return_value=False), _on_main=mock.Mock(return_value=[])),
    ),
    "our own limit cut": (our_limit_cuts_an_answer, mock.patch.object(conclude, "stopped_by_limit", return_value=None)),
    "does not hold": (an_answer_is_reused, mock.patch.object(Holds, "keep_for_job")),
    "key with another tenant": (an_answer_is_reused, mock.patch.object(reusing, "question_of", return_value="same")),
    "not erased": (a_job_is_deleted, mock.patch.object(Bodies, "erase_all_but_the_row")),
}


def findings_after(story, guard):
    with FaultyWorld() as world, guard:
        story(world)
        world.settle()
        for _ in range(2):
            world.clock.advance(100)
            world.sweep()
            world.drain()
        return world.findings()


@pytest.mark.parametrize("finding", BREAKS)
def test_the_audit_catches_a_broken_guard(finding):
    story, broken_guard = BREAKS[finding]

    assert findings_after(story, nullcontext()) == []
    assert finding in " ".join(findings_after(story, broken_guard))


@pytest.mark.parametrize(
    ("operation", "body"),
    [
        ("SendMessage", {"DelaySeconds": 901}),
        ("ChangeMessageVisibility", {"VisibilityTimeout": 1.5}),
        ("DeleteMessageBatch", {"Entries": []}),
        ("GetItem", {"Key": {"pk": {"S": "a"}, "sk": {"S": ""}}}),
        ("BatchGetItem", {"RequestItems": {"table": {"Keys": [{"pk": {"S": "a"}}] * 2}}}),
        ("Query", {"KeyConditionExpression": "pk = :a", "ExpressionAttributeValues": {":a": {}, ":unused": {}}}),
    ],
)
def test_a_request_that_aws_would_refuse_is_noticed(operation, body):
    assert len(list(refusals(operation, body))) == 1
