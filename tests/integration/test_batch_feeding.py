"""How many lines run at once, and what happens when the feeder's messages go astray."""

import json

import pytest
from botocore.awsrequest import AWSResponse

from llmjobs.aws import layout
from llmjobs.aws.indexes import IndexQuery
from llmjobs.batches import validation
from llmjobs.jobs.children.window import Flow
from llmjobs.jobs.state.model import UNFINISHED, Job
from tests.support.batches import Batches, echo, lines, prompt_of


@pytest.fixture
def batches(world):
    world.provider.default = echo
    return Batches(world)


def unfinished(world):
    return list(IndexQuery(world.service().table, Job, None, [UNFINISHED]).walk())


def only_feed(world, seconds):
    """Make the batches' moves, and leave their lines as if each call were slow."""
    for _ in range(seconds * 2):
        messages = world.aws.messages(layout.JOBS)
        messages[:] = [each for each in messages if json.loads(each.body)["kind"] == "batch"]
        world.deliver(layout.JOBS, 1)
        world.clock.advance(0.5)


def test_all_batches_together_stay_within_the_window_and_a_newcomer_gets_its_share(world, batches):
    world.configure(batches={"window": 6}, workers={"refill": False})
    first = batches.start(lines(12))
    only_feed(world, 3)
    second = batches.start(lines(12))
    only_feed(world, 4)
    assert [job.batch_id for job in unfinished(world)] == [first.id] * 6
    assert batches.get(second).waiting_for == "capacity"

    for job in unfinished(world):
        world.api.post(f"/v1/jobs/{job.id}/cancel")
    only_feed(world, 5)

    assert sorted(job.batch_id for job in unfinished(world)) == sorted([first.id, second.id] * 3)


def test_a_batch_leaves_part_of_the_tenants_cap_to_single_jobs(world, batches):
    world.configure(workers={"refill": False})
    world.api.post("/v1/tenants/default", json={"max_unfinished_jobs": 4})
    batches.start(lines(9))
    only_feed(world, 4)

    assert len(unfinished(world)) == 3
    assert world.api.post("/v1/jobs", json={"model": "m", "prompt": "Urgent."}).status_code == 202


def test_a_spent_budget_stops_the_feeding_until_it_is_raised(world, batches):
    world.configure({"models": {"m": {"prices": {"input": 10_000}}}}, batches={"window": 1}, workers={"refill": False})
    world.api.post("/v1/tenants/default", json={"monthly_budget_usd": 0.5})
    batch = batches.start(lines(3))
    batches.run_until_calls(1)
    world.sweep()
    world.clock.advance(15)
    world.run(30)

    assert (batches.get(batch).waiting_for, len(world.provider.requests), unfinished(world)) == (
        "monthly_budget",
        1,
        [],
    )
    refused = world.api.post("/v1/batches", json={"input_file_id": batch.input_file_id, "endpoint": batch.endpoint})
    assert (refused.status_code, refused.json()["error"]["code"]) == (429, "monthly_budget_usd")
    world.api.post("/v1/tenants/default", json={"monthly_budget_usd": None})
    world.settle()
    assert len(batches.outcomes(batch)[0]) == 3


def test_a_paced_provider_is_not_flooded_and_a_single_job_goes_ahead_of_the_batch(world, batches):
    world.configure({"requests_per_minute": 30})
    batches.start(lines(500))
    world.run(10, most=1)
    assert len(unfinished(world)) <= 25

    job_id = world.submit("Urgent.")
    world.run(8, most=1)

    assert world.get(job_id)["status"] == "completed"


def test_the_window_fills_in_a_few_moves_while_every_line_starts_at_once():
    running = moves = 0
    while running < 600:
        running += Flow(open=running, ended=0, running=running, busy=running, paced=0, usual_wait=None).appetite
        moves += 1

    assert moves == 6


def test_an_entry_that_sqs_lists_as_failed_is_sent_again(world, batches):
    def drop_the_fourth(call, perform):
        if call.operation != "SendMessageBatch":
            return perform()
        body = json.loads(call.request.body)
        fourth = body["Entries"].pop(3)
        call.request.body = json.dumps(body).encode()
        listed = json.loads(perform().content) | {"Failed": [{"Id": fourth["Id"], "SenderFault": False, "Code": "X"}]}
        reply = AWSResponse("", 200, {}, None)
        reply._content = json.dumps(listed).encode()
        return reply

    world.aws.intercept = drop_the_fourth
    batch = batches.start(lines(10))
    world.run(5)

    assert len(batches.outcomes(batch)[0]) == 10
    assert "SendMessageBatch" in [call.operation for call in world.aws.calls]


def test_a_batch_ends_although_every_message_is_lost_the_first_time(world, batches):
    batch = batches.start(lines(3))

    for _ in range(10):
        world.lose_messages(layout.JOBS)
        world.clock.advance(100)
        world.sweep()
        world.deliver(layout.JOBS)

    assert len(batches.outcomes(batch)[0]) == len(world.provider.requests) == 3


def test_a_dead_lettered_move_is_sent_again(world, batches):
    batch = batches.start(lines(1))
    [record] = world.receive(layout.JOBS)
    world.lose_messages(layout.JOBS)
    world.service().queue(layout.DEAD_JOBS).send_text(record["body"])

    world.sweep()
    world.settle()

    assert batches.get(batch).status == "completed"
    assert [letter["action"] for letter in world.api.get("/v1/dead_letters").json()["data"]] == ["sent_again"]


def test_moves_that_each_run_twice_at_once_count_every_line_once(world, batches, monkeypatch):
    world.expect_errors("BatchEntryIdsNotDistinct")
    monkeypatch.setattr(validation, "STRETCH_LINES", 3)
    world.configure(batches={"window": 3}, workers={"refill": False})
    batch = batches.start(lines(7), extra_body={"webhook_url": world.hook})

    while world.aws.messages(layout.JOBS):
        records = world.receive(layout.JOBS)
        twice = [*records, *(record | {"messageId": f"{record['messageId']}-again"} for record in records)]
        if records:
            world.invoke("worker", {"Records": twice})
        taken = {record["messageId"] for record in records}
        world.aws.messages(layout.JOBS)[:] = [each for each in world.aws.messages(layout.JOBS) if each.id not in taken]
        world.clock.advance(1)
    world.settle()

    assert len(batches.outcomes(batch)[0]) == 7
    assert sorted(map(prompt_of, world.provider.requests)) == [f"r{number}" for number in range(7)]
    assert (batches.get(batch).usage.input_tokens, len(world.events)) == (700, 1)
