"""Every move ends: one that keeps failing slows down, raises an alarm, and is given up with its cause."""

import json
from dataclasses import replace
from functools import partial

import pytest
from botocore.exceptions import ClientError

from llmjobs import mover
from llmjobs.aws import layout
from llmjobs.aws.records import Key
from llmjobs.batches import writing
from llmjobs.config import Target
from llmjobs.counts.asking import TokenCount
from llmjobs.documents import file_text
from llmjobs.jobs.waiting import waking
from llmjobs.jobs.worker import conclude, prepare, runner
from llmjobs.limits import DAY, HOUR, MINUTE
from llmjobs.provider_batches import moves as provider_moves
from llmjobs.provider_batches import submitting
from llmjobs.provider_batches.model import Stage
from llmjobs.upkeep.kinds import KINDS
from llmjobs.webhooks import courier
from tests.support.batches import Batches, lines
from tests.support.documents import REDLINED, docx
from tests.support.economy import priced_simulator, provider_batches, submit_all, until_sent, ways
from tests.support.runs import Runs, table
from tests.support.workflows import Workflows, ask

BUDGET = {"monthly_budget_usd": 1000}


class Bug(Exception):
    pass


class Killed(BaseException):
    """No handler catches it, as when a worker runs out of memory."""


def bug(*_, **__):
    raise Bug("It quotes a prompt.")


@pytest.fixture
def simulator(world):
    world.expect_errors("Bug")
    world.api.post("/v1/tenants/default", json=BUDGET).raise_for_status()
    return priced_simulator(world)


@pytest.fixture
def break_kind(monkeypatch):
    """From now on `move` stands in for the moves of a kind or, if it has none, for what the sweeper does for it."""
    try_move = mover.try_move

    def break_it(name, move=bug):
        def broken(service, row, ticket, take):
            try_move(service, row, ticket, move if row.kind == name else take)

        for module in (mover, runner, courier):
            monkeypatch.setattr(module, "try_move", broken)
        if not issubclass(KINDS[name].record, mover.Movable):
            monkeypatch.setitem(KINDS, name, replace(KINDS[name], tend=move))

    return break_it


def play(world, *pauses):
    """After each pause, the workers and the sweeper have a turn."""
    for pause in pauses:
        world.clock.advance(pause)
        world.drain()
        world.sweep()
        world.drain()


def fail_for(world, *pauses):
    """Three quick failures, and then one after each pause."""
    play(world, 0, 35, 35, 35, *pauses)


def rows(world, name):
    return [KINDS[name].record.from_item(item) for item in world.aws.items() if item.get("kind") == {"S": name}]


def alarms(capsys):
    logged = [json.loads(line) for line in capsys.readouterr().out.splitlines() if '"StuckSteps"' in line]
    return {line["kind"] for line in logged}


def reserved(world):
    attempts = [each for job in rows(world, "job") for each in job.attempts]
    assert all(each.ended_at for each in attempts)
    return sum(int(item["held"]["N"]) for item in world.aws.items() if "held" in item)


def is_the_cause(message):
    return "Bug in " in message and "prompt" not in message


def upload(world, content=b"Text."):
    return Workflows(world).upload("a", content)


def a_job(world, simulator, break_it):
    job_id = world.submit(webhook_url=world.hook)
    break_it()
    fail_for(world, HOUR)
    assert [event["type"] for event in world.events] == ["job.failed"]
    return world.get(job_id)["error"]["message"]


def a_batch(world, simulator, break_it):
    batches = Batches(world)
    batch = batches.start(lines(2), extra_body={"priority": "economy", "max_cost_usd": 500, "webhook_url": world.hook})
    until_sent(world, simulator)
    break_it()
    fail_for(world, MINUTE, MINUTE, 5 * HOUR, DAY, 5, 5, 5)
    assert [event["type"] for event in world.events] == ["batch.failed"]
    return batches.get(batch).errors.data[0].message


def a_workflow(world, simulator, break_it):
    workflows = Workflows(world)
    steps = {"a": ask("One."), "b": ask("Two: {{ steps.a.text }}")}
    workflow_id = workflows.start(steps, priority="economy", max_cost_usd=500, webhook_url=world.hook)
    until_sent(world, simulator)
    break_it()
    fail_for(world, MINUTE, MINUTE, 5 * HOUR, DAY, 5, 5, 5)
    assert [event["type"] for event in world.events] == ["workflow.failed"]
    return workflows.get(workflow_id)["error"]["message"]


def a_run(world, simulator, break_it):
    runs = Runs(world)
    run = runs.start(table("a", "b"), priority="economy", max_cost_usd=500, webhook_url=world.hook)
    until_sent(world, simulator)
    break_it()
    fail_for(world, MINUTE, MINUTE, 5 * HOUR, DAY, 5, 5, 5)
    assert [event["type"] for event in world.events] == ["run.failed"]
    return runs.get(run)["error"]["message"]


def a_schedule(world, simulator, break_it):
    run = Runs(world).body(table("a"), webhook_url=world.hook)
    schedule = world.api.post("/v1/schedules", json={"cron": "1 9 * * *", "run": run}).json()
    break_it()
    world.clock.advance(MINUTE)
    fail_for(world, HOUR)
    [event] = world.events
    assert (event["type"], event["data"]["next_run_at"]) == ("schedule.failed", schedule["next_run_at"] + DAY)
    return event["data"]["last_turn"]["error"]["message"]


def a_pool(world, simulator, break_it):
    [job_id] = submit_all(world, 1)
    break_it()
    fail_for(world, HOUR, 5)
    job = world.get(job_id)
    assert ways(job) == [("live", "completed")]
    play(world, 35, 35, 35, HOUR)
    return job["notes"][0]


def a_provider_batch(world, simulator, break_it):
    [job_id] = submit_all(world, 1)
    until_sent(world, simulator)
    break_it()
    fail_for(world, 20 * HOUR)
    assert world.get(job_id)["status"] == "in_progress", "it is paid for, and there is still time"
    play(world, provider_batches(world)[0].give_up_at - world.clock.now(), 5)
    assert ways(world.get(job_id)) == [("provider_batch", "cancelled"), ("live", "completed")]
    play(world, 35, 35, 2 * DAY, 35, 35, HOUR)
    return world.api.get("/v1/provider_batches").json()["data"][0]["fault"]


def a_background_call(world, simulator, break_it):
    world.configure(main=world.config.providers["main"].model_dump(exclude_unset=True) | {"background": True})
    body = {"model": "m", "input": "Think.", "background": True}
    job_id = world.api.post("/v1/responses", json=body).raise_for_status().json()["job_id"]
    break_it()
    fail_for(world, DAY)
    assert len(world.get(job_id)["attempts"]) == 1
    return world.get(job_id)["error"]["message"]


def a_delivery(world, simulator, break_it):
    world.submit(webhook_url=world.hook)
    break_it()
    fail_for(world, 72 * HOUR)
    [delivery] = rows(world, "delivery")
    assert delivery.status == "undelivered"
    return delivery.tries[-1].error


def a_text_request(world, simulator, break_it):
    path = f"/v1/files/{upload(world, docx(REDLINED))}/text"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(file_text, "_API_SECONDS", 0.001)
        assert world.api.get(path).json()["status"] == "reading"
    break_it()
    fail_for(world, 5 * MINUTE)
    return world.api.get(path).json()["error"]["message"]


def a_token_count(world, simulator, break_it):
    service, now, target = world.service(), world.clock.now(), Target(provider="main", model="m")
    count = TokenCount(id="count_1", tenant="default", created_at=now, next_at=now, target=target, has_documents=False)
    mover.send_moves(service, [service.table.commit(count)])
    break_it()
    fail_for(world, 3 * MINUTE)
    return rows(world, "token_count")[0].fault


def a_budget_check(world, simulator, break_it):
    break_it()
    world.submit()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("llmjobs.upkeep.counting.run_check", bug)
        fail_for(world, HOUR, 0)
    return rows(world, "budget_check")[0].fault


def a_budget_alarm(world, simulator, break_it):
    world.submit()
    play(world, 0)
    break_it()
    world.api.post("/v1/tenants/default", json={"monthly_budget_usd": 0.000001})
    fail_for(world, HOUR, 0)
    return rows(world, "budget_alarm")[0].fault


def a_recount(world, simulator, break_it):
    break_it()
    world.api.post("/v1/tenants/default", json={"max_unfinished_jobs": 5})
    fail_for(world, MINUTE, HOUR, 0)
    return rows(world, "recount")[0].fault


def a_deleted_tenant(world):
    world.member("acme")
    world.api.delete("/v1/tenants/acme").raise_for_status()


def a_staged_object(name, world):
    owner = Key("job_1", "job")
    world.service().table.put(KINDS[name].record(owner=owner, folder="jobs/job_1/", check_at=world.clock.now()))


def an_upload(world):
    body = {"filename": "a", "purpose": "user_data", "bytes": 5, "mime_type": "text/plain"}
    world.api.post("/v1/uploads", json=body).raise_for_status()


ENDING = {
    "job": a_job,
    "batch": a_batch,
    "workflow": a_workflow,
    "run": a_run,
    "schedule": a_schedule,
    "pool": a_pool,
    "provider_batch": a_provider_batch,
    "background_call": a_background_call,
    "delivery": a_delivery,
    "text_request": a_text_request,
    "token_count": a_token_count,
    "budget_check": a_budget_check,
    "budget_alarm": a_budget_alarm,
    "recount": a_recount,
}
ERASING = {
    "erasure": a_deleted_tenant,
    "file": upload,
    "upload": an_upload,
    **{name: partial(a_staged_object, name) for name in ("staged_request", "batch_input", "workflow_definition")},
}


def test_every_kind_is_tested_here_and_has_a_way_to_give_up_unless_it_erases():
    assert {name for name, kind in KINDS.items() if kind.give_up} == ENDING.keys()
    assert KINDS.keys() - ENDING.keys() == {*ERASING, "cause"}


@pytest.mark.parametrize("name", ENDING)
def test_a_move_that_always_raises_ends_with_its_cause_and_leaves_nothing_reserved(
    world, simulator, break_kind, capsys, name
):
    cause = ENDING[name](world, simulator, lambda: break_kind(name))

    assert is_the_cause(cause)
    assert alarms(capsys) == {name}
    assert not [row for row in rows(world, name) if row.setback or getattr(row, "move_at", None)]
    assert all(job.status.is_final for job in rows(world, "job"))
    assert reserved(world) == 0


@pytest.mark.parametrize("name", ERASING)
def test_what_erases_data_slows_down_and_raises_the_alarm_but_never_gives_up(
    world, break_kind, monkeypatch, capsys, name
):
    world.expect_errors("Bug")
    ERASING[name](world)
    break_kind(name)
    world.clock.sleep_until(rows(world, name)[0].overdue_at)

    fail_for(world, 10 * DAY, 0, 0, 0)

    assert (alarms(capsys), rows(world, name)[0].setback.failures) == ({name}, 5)
    monkeypatch.undo()
    play(world, 15 * MINUTE, HOUR, 5 * MINUTE)
    assert [row for row in rows(world, name) if row.due_at] == []


def test_jobs_that_cannot_be_woken_raise_an_alarm_and_expire_with_what_they_waited_for(world, monkeypatch):
    world.expect_errors("Bug")
    world.api.post("/v1/tenants/default/pause")
    job_id = world.submit(expires_in_seconds=HOUR)
    world.drain()
    monkeypatch.setattr(waking, "_wake_some", bug)
    world.api.post("/v1/tenants/default/resume")

    play(world, 0, HOUR)

    assert world.errors.all
    assert "tenant_paused" in world.get(job_id)["error"]["message"]


def test_a_move_that_is_mended_in_time_goes_on_and_is_forgiven(world, simulator, break_kind, monkeypatch):
    job_id = world.submit(max_attempts=1)
    break_kind("job")
    world.run(30 * MINUTE, sweep_every=10 * MINUTE)
    assert 8 <= world.row(job_id).setback.failures <= 11

    monkeypatch.undo()
    world.settle()

    assert (world.get(job_id)["status"], world.row(job_id).setback) == ("completed", None)
    assert world.aws.messages(layout.DEAD_JOBS) == []


@pytest.mark.parametrize(("code", "status"), [("ProvisionedThroughputExceededException", 400), ("SlowDown", 503)])
def test_an_outage_of_aws_gives_nothing_up(world, simulator, break_kind, monkeypatch, capsys, code, status):
    def refuse(row):
        raise ClientError({"Error": {"Code": code}, "ResponseMetadata": {"HTTPStatusCode": status}}, "Query")

    world.expect_errors("ClientError")
    [job_id] = submit_all(world, 1)
    until_sent(world, simulator)
    break_kind("provider_batch", refuse)
    fail_for(world, DAY, 5 * MINUTE, 2 * DAY - 2 * HOUR)

    monkeypatch.undo()
    play(world, 15 * MINUTE, MINUTE)

    assert (ways(world.get(job_id)), alarms(capsys)) == ([("provider_batch", "completed")], set())


def test_a_move_that_kills_its_workers_gets_one_to_itself_and_is_given_up(world, simulator, break_kind, capsys):
    queues = []

    def die(row):
        raise Killed

    workflow_id = Workflows(world).start({"a": ask("One.")})
    break_kind("workflow", die)
    for _ in range(12):
        for queue in (layout.JOBS, layout.SOLO_JOBS):
            try:
                world.deliver(queue)
            except Killed:
                queues.append(queue)
        world.clock.advance(10 * MINUTE)
        world.sweep()

    assert "a worker that stopped" in Workflows(world).get(workflow_id)["error"]["message"]
    assert (queues[0], queues[-1], alarms(capsys)) == (layout.JOBS, layout.SOLO_JOBS, {"workflow"})


@pytest.mark.parametrize(
    ("module", "name", "calls"), [(prepare.Preparer, "prepare", 0), (conclude.Concluder, "conclude", 1)]
)
def test_a_bug_in_an_attempt_is_named_in_the_jobs_error(world, simulator, monkeypatch, module, name, calls):
    monkeypatch.setattr(module, name, bug)
    job_id = world.submit(max_attempts=1, expires_in_seconds=20 * MINUTE)

    play(world, 0, MINUTE, MINUTE, 17 * MINUTE, 0)

    error = world.get(job_id)["error"]
    assert (error["code"], simulator.bought().total(), reserved(world)) == ("internal_error", calls, 0)
    assert is_the_cause(error["message"])


def test_a_job_whose_overdue_duty_always_raises_fails_with_the_cause(world, simulator, monkeypatch):
    job_id = world.submit()
    world.lose_messages(layout.JOBS)
    monkeypatch.setitem(KINDS, "job", replace(KINDS["job"], tend=bug))

    fail_for(world, 35, HOUR, 0)

    assert is_the_cause(world.get(job_id)["error"]["message"])


@pytest.mark.parametrize("stage", [Stage.COLLECTING, Stage.SUBMITTING])
def test_jobs_run_live_by_their_deadline_if_their_provider_batch_cannot_be_sent(world, simulator, monkeypatch, stage):
    monkeypatch.setitem(provider_moves._MOVES, stage, bug)
    ids = submit_all(world, 2, expires_in_seconds=4 * HOUR)

    fail_for(world, HOUR, 5, 5)

    for job in map(world.get, ids):
        assert (ways(job)[-1], job["usage"]["incomplete"]) == (("live", "completed"), False)
        assert is_the_cause(job["notes"][0])
    assert (simulator.bought().total(), reserved(world)) == (2, 0)
    assert [batch.stage for batch in provider_batches(world)] == [Stage.ENDED]


def test_a_bug_after_a_provider_has_taken_a_batch_costs_its_jobs_neither_their_deadline_nor_a_second_batch(
    world, simulator, monkeypatch
):
    save = submitting.save

    def save_all_but_the_result(service, batch, at):
        return (bug if batch.stage is Stage.POLLING else save)(service, batch, at)

    monkeypatch.setattr(submitting, "save", save_all_but_the_result)
    [job_id] = submit_all(world, 1)
    until_sent(world, simulator)

    play(world, 7 * MINUTE, 35, 35, HOUR)
    play(world, provider_batches(world)[0].give_up_at - world.clock.now(), 5)

    job = world.get(job_id)
    assert (ways(job)[-1], simulator.counts.batches) == (("live", "completed"), 1)
    assert is_the_cause(job["notes"][0])


def test_a_bug_that_one_result_meets_loses_no_other_answer_of_its_provider_batch(world, simulator, monkeypatch):
    conclude_one, struck = conclude.Concluder.conclude, []

    def all_but_the_first(self, job, attempt, *arguments, **options):
        struck.append(job.id)
        return (bug if attempt.remote and job.id == struck[0] else conclude_one)(
            self, job, attempt, *arguments, **options
        )

    monkeypatch.setattr(conclude.Concluder, "conclude", all_but_the_first)
    monkeypatch.setattr("llmjobs.provider_batches.importing._PAGE_LINES", 1)
    submit_all(world, 3)
    until_sent(world, simulator)

    fail_for(world, 5 * MINUTE, 35)
    assert sorted(job.status for job in rows(world, "job")) == ["completed", "completed", "in_progress"]
    play(world, provider_batches(world)[0].give_up_at - world.clock.now(), 5)

    assert (world.get(struck[0])["status"], simulator.bought("standard").total()) == ("completed", 1)


@pytest.mark.parametrize("name", ["provider_batch", "batch"])
def test_more_jobs_than_a_move_reads_are_all_given_up(world, simulator, break_kind, monkeypatch, name):
    monkeypatch.setattr("llmjobs.provider_batches.store.MOVE_MEMBERS", 2)
    monkeypatch.setattr("llmjobs.jobs.children.tracking._STRETCH", 1)
    simulator.tell(batch_seconds=2 * DAY)
    batches = Batches(world)
    batch = batches.start(lines(5, max_tokens=20), extra_body={"priority": "economy"})
    until_sent(world, simulator)
    break_kind(name)
    if name == "batch":
        world.api.post(f"/v1/batches/{batch.id}/cancel").raise_for_status()
        fail_for(world, 5 * MINUTE, MINUTE)
    else:
        fail_for(world)
        play(world, provider_batches(world)[0].give_up_at - world.clock.now(), 5)

    status = "cancelled" if name == "batch" else "completed"
    assert (batches.get(batch).status, [job.status for job in rows(world, "job")]) == (status, [status] * 5)
    assert simulator.bought("standard").total() == (0 if name == "batch" else 5)


def test_a_batch_whose_list_of_ids_is_gone_fails_with_the_cause_and_keeps_its_answers(world):
    world.expect_errors(during="handle batch")
    world.configure(workers={"refill": False})
    batches = Batches(world)
    batch = batches.start(lines(2))
    batches.run_until_calls(1)
    world.service().bucket.erase(f"batches/{batch.id}/custom-ids/")

    fail_for(world, HOUR)

    [fault] = batches.get(batch).errors.data
    assert (fault.code, "batches/source.py" in fault.message) == ("internal_error", True)
    assert len(world.api.get(f"/v1/batches/{batch.id}/results").json()["data"]) == 2


def test_a_batch_that_was_given_up_can_be_retried_and_buys_nothing_again(world, monkeypatch):
    world.expect_errors("Bug")
    batches = Batches(world)
    batch = batches.start(lines(2))
    monkeypatch.setattr(writing, "_publish", bug)
    fail_for(world, HOUR)
    assert batches.get(batch).status == "failed"
    monkeypatch.undo()

    batches.retry(batch)
    world.settle()

    assert (len(batches.outcomes(batch)[0]), len(world.provider.requests)) == (2, 2)


def test_a_workflow_that_was_given_up_can_be_retried_and_buys_nothing_again(world, break_kind, monkeypatch):
    world.expect_errors("Bug")
    world.configure(workers={"refill": False})
    workflows = Workflows(world)
    workflow_id = workflows.start({"a": ask("One."), "b": ask("Two: {{ steps.a.text }}")})
    world.deliver(layout.JOBS, 1)
    break_kind("workflow")
    fail_for(world, HOUR)
    assert workflows.get(workflow_id)["error"]["code"] == "internal_error"
    monkeypatch.undo()

    workflow = workflows.retry(workflows.get(workflow_id))

    assert (workflow["status"], len(world.provider.requests)) == ("completed", 2)


@pytest.mark.parametrize("name", ["batch", "workflow"])
def test_a_cancel_ends_a_row_whose_move_raises(world, simulator, break_kind, name):
    world.api.post("/v1/providers/main/pause")
    if name == "batch":
        path = f"/v1/batches/{Batches(world).start(lines(2)).id}"
    else:
        path = f"/v1/workflows/{Workflows(world).start({'a': ask('One.')})}"
    world.run(3)
    break_kind(name)
    with pytest.MonkeyPatch.context() as patch:
        # A small workflow's cancel makes its move at once.
        patch.setattr("llmjobs.workflows.actions.make_move", bug)
        world.api.post(f"{path}/cancel").raise_for_status()

    fail_for(world)

    assert world.api.get(path).json()["status"] == "cancelled"
    assert {job.status for job in rows(world, "job")} == {"cancelled"}
