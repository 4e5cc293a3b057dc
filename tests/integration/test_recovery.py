"""Dead workers, lost and dead-lettered messages, storage trouble, and what an operator does about them."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from llmjobs import limits
from llmjobs.aws import layout
from llmjobs.aws.queues import Message, Outgoing
from llmjobs.aws.records import Key
from llmjobs.cache import Cache
from llmjobs.jobs.state.chunks import KEPT_SECONDS, ChunkWriter, StoredChunk
from llmjobs.jsontext import dig
from llmjobs.pacing.counters import Counters
from llmjobs.upkeep.rescue import read_dead_letters
from llmjobs.upkeep.sweeper import sweep
from tests.faults.faulty_world import FaultyWorld
from tests.faults.injection import Fault, reply
from tests.support import template
from tests.support.dead_letters import dead_letter_of
from tests.support.servers import chat, error


@pytest.fixture
def world():
    """Every test here ends in the audit."""
    with FaultyWorld() as world:
        yield world
        world.audit()


def kill_the_worker(world):
    return lambda request: world.kill("worker") or chat()


def outcomes(world, job_id):
    return [attempt["outcome"] for attempt in world.get(job_id)["attempts"]]


def is_claim(call):
    return call.operation == "PutItem" and b"in_progress" in call.request.body


def strike(world, fault, matches):
    world.plan = lambda invocation, site: fault if matches(site) else None


# Dead workers


@pytest.mark.parametrize("timeout", [1, 300, limits.TIMEOUT_SECONDS])
@pytest.mark.parametrize("moment", ["after the claim", "during the call"])
def test_a_killed_workers_job_runs_again_within_its_timeout_plus_45_seconds(world, timeout, moment):
    world.configure(main={"max_in_flight": 1})
    if moment == "after the claim":
        world.kill_after("worker", is_claim)
    else:
        world.provider.play(kill_the_worker(world))
    job_id, killed_at = world.submit(timeout_seconds=timeout), world.clock.now()

    world.settle()

    assert outcomes(world, job_id) == ["lost", "completed"]
    assert timeout < world.provider.requests[-1].at - killed_at <= timeout + 45


def test_a_job_whose_worker_died_before_claiming_it_is_sent_again_within_two_minutes(world):
    world.kill_after("worker", lambda call: True)
    job_id = world.submit()

    world.run(120)

    assert outcomes(world, job_id) == ["completed"]


def test_a_duplicate_that_loses_the_claim_leaves_the_message_for_the_winners_death(world):
    job_id, started = world.submit(timeout_seconds=10), world.clock.now()
    world.provider.play(lambda request: setattr(world.running[-1], "dead", True) or chat())
    [record] = world.receive(layout.JOBS)
    intercept = world.aws.intercept

    def let_a_rival_in(call, perform):
        if is_claim(call):
            world.aws.intercept = intercept
            world.invoke("worker", {"Records": [record]})
        return intercept(call, perform)

    world.aws.intercept = let_a_rival_in
    assert world.invoke("worker", {"Records": [record]})["batchItemFailures"] != []
    world.settle()

    assert outcomes(world, job_id) == ["lost", "completed"]
    assert world.provider.requests[-1].at - started <= 10 + 45


def test_a_slow_healthy_call_is_never_sent_twice(world):
    job_id = world.submit(timeout_seconds=limits.TIMEOUT_SECONDS)
    body = world.aws.messages(layout.JOBS)[0].body

    def take_nearly_the_whole_timeout(request):
        for _ in range(5):
            world.clock.advance(limits.TIMEOUT_SECONDS / 5 - 1)
            world.sweep()
            world.send(layout.JOBS, body)
            world.send(layout.DEAD_JOBS, body)
            world.drain()
        return chat()

    world.configure(workers={"refill": False})
    world.provider.play(take_nearly_the_whole_timeout)
    world.rest()

    assert (outcomes(world, job_id), len(world.provider.requests)) == (["completed"], 1)


@pytest.mark.parametrize("max_attempts", [2, 6])
def test_a_job_that_kills_its_worker_does_not_fail_its_neighbours(world, max_attempts):
    poison, *neighbours = (world.submit(text, max_attempts=max_attempts) for text in ("poison", "", ""))
    all_under_way = threading.Barrier(3, action=lambda: world.kill("worker"))

    def answer(request):
        if len(world.provider.requests) <= 6:
            all_under_way.wait(20)
        elif b"poison" in request.body:
            world.kill("worker")
        return chat()

    world.provider.default = answer
    world.configure(workers={"refill": False})
    for _ in range(2):
        world.drain()
        world.clock.advance(331)
        world.sweep()
    assert len(world.aws.messages(layout.SOLO_JOBS)) == 3
    world.rest()

    assert [outcomes(world, job_id) for job_id in neighbours] == [["lost", "lost", "completed"]] * 2
    assert world.get(poison)["error"]["code"] == "worker_died"
    assert len(world.calls_for(poison)) == max(3, max_attempts)


def test_a_job_with_one_attempt_is_not_called_again_after_a_death(world):
    world.provider.play(kill_the_worker(world))

    job = world.finish(max_attempts=1)

    assert (job["error"]["code"], job["usage"]["incomplete"], len(world.provider.requests)) == ("worker_died", True, 1)


@pytest.mark.parametrize("text", ["Small.", "x" * 20_000], ids=["row", "object"])
def test_an_answer_stored_by_a_dead_worker_is_not_bought_again(world, text):
    last_write = "PutItem" if text == "Small." else "PutObject"
    world.kill_after("worker", lambda call: call.operation == last_write and len(world.provider.requests) == 1)
    world.provider.play(chat(text))

    job = world.finish(max_attempts=1, expires_in_seconds=60)

    assert (job["output_text"], job["usage"]["input_tokens"], len(world.provider.requests)) == (text, 100, 1)
    assert world.had_losses


# Trouble with storage


def test_a_paid_answer_outlasts_a_storage_outage_as_long_as_its_lease(world):
    world.expect_errors("ThrottlingException", "ClientError")
    job_id, back_at = world.submit(timeout_seconds=60), world.clock.now() + 85
    strike(world, Fault.THROTTLED, lambda site: world.provider.requests and world.clock.now() < back_at)

    world.settle()

    assert (outcomes(world, job_id), len(world.provider.requests)) == (["completed"], 1)


def test_a_write_whose_replies_were_all_lost_counts_as_done(world):
    strike(world, Fault.REPLY_LOST, lambda site: "job" in str(site.rows))

    request = {"model": "m", "prompt": "Hi", "max_attempts": 1, "webhook_url": world.hook}
    accepted = world.api.post("/v1/jobs", json=request)
    world.drain()

    assert (accepted.status_code, outcomes(world, accepted.json()["id"])) == (202, ["completed"])
    assert [event["type"] for event in world.events] == ["job.completed"]


def test_no_call_starts_once_slow_storage_has_used_up_the_lease(world):
    job_id, perform = world.submit(timeout_seconds=20, max_attempts=1), world.perform

    def slow_once(call, send):
        if call.operation == "GetSecretValue":
            world.clock.advance(40)
        return perform(call, send)

    world.perform = slow_once
    world.settle()

    [attempt], [call] = world.get(job_id)["attempts"], world.provider.requests
    assert (attempt["outcome"], attempt["started_at"]) == ("completed", int(call.at))


def test_threads_that_wait_for_one_slow_read_share_it(world):
    loads, asked, now = [], threading.Semaphore(0), world.clock.now
    cache = Cache(SimpleNamespace(now=lambda: (now(), asked.release())[0]), 2)

    def load():
        # Each thread looks at the clock as it asks, and the first once more as it loads.
        for _ in range(0 if loads else 6):
            asked.acquire(timeout=5)
        loads.append(world.clock.advance(3))

    with ThreadPoolExecutor(5) as pool:
        list(pool.map(lambda _: cache.get("key", load), range(5)))

    assert len(loads) == 1


def test_a_booking_that_the_sdk_repeats_takes_one_turn(world):
    strike(world, Fault.REPEATED, lambda site: True)
    now = world.clock.now()

    def book(service):
        return [Counters(service.table).book("line", 10, earliest=now, latest=now + 10) for _ in range(3)]

    assert world.invoke("worker", {}, book) == [now, now + 10, None]


# Duplicate, lost and dead-lettered messages


def test_duplicates_during_and_after_a_call_give_one_call_result_and_event(world):
    job_id = world.submit(webhook_url=world.hook)
    body = world.aws.messages(layout.JOBS)[0].body
    world.provider.play(lambda request: world.send(layout.JOBS, body) or (world.deliver(layout.JOBS) and chat()))
    world.drain()
    world.send(layout.JOBS, body)
    world.rest()

    assert (outcomes(world, job_id), len(world.provider.requests), len(world.events)) == (["completed"], 1, 1)


def test_a_job_is_accepted_and_runs_although_its_message_could_not_be_sent(world):
    world.expect_errors("ClientError", during="send message")
    strike(world, Fault.FAILED, lambda site: (site.function, site.operation) == ("api", "SendMessage"))
    accepted = world.api.post("/v1/jobs", json={"model": "m", "prompt": "Hi"})

    world.run(120)

    assert (accepted.status_code, outcomes(world, accepted.json()["id"])) == (202, ["completed"])


def test_an_entry_that_sqs_lists_as_failed_is_sent_again(world):
    def refuse_the_fifth(call, send):
        if call.operation != "SendMessageBatch":
            return send()
        request = json.loads(call.request.body)
        refused = request["Entries"].pop(4)
        world.aws.client("sqs").send_message_batch(**request)
        return reply(200, {"Successful": [], "Failed": [{"Id": refused["Id"], "SenderFault": False, "Code": "Busy"}]})

    world.perform = refuse_the_fifth
    messages = [Outgoing(Message(kind="job", key=Key("job_0", "job"), seq=number), "lane") for number in range(10)]
    world.invoke("worker", {}, lambda service: service.queue(layout.JOBS).send_all(messages))

    assert sorted(json.loads(each.body)["seq"] for each in world.aws.messages(layout.JOBS)) == list(range(10))


def test_a_job_deferred_twenty_times_finishes_and_the_stack_allows_that_loop(world):
    world.provider.play(*[error(429)] * 20)

    job = world.finish(max_attempts=1)

    assert (job["status"], job["attempts"][0]["calls"], world.aws.messages(layout.DEAD_JOBS)) == ("completed", 20, [])
    functions = template.resources("AWS::Lambda::Function").values()
    # It is set in the regions that have loop detection.
    in_those = ((each, dig(each, "RecursiveLoop", "Fn::If")) for each in functions)
    looping = {each["Handler"].split(".")[-2] for each, choice in in_those if choice and "Allow" in choice}
    assert {"worker", "webhook"} <= looping


def test_attempts_are_counted_on_the_job_and_not_by_receives(world):
    job_id = world.submit(max_attempts=1)
    for _ in range(4):
        assert world.receive(layout.JOBS)
        world.clock.advance(layout.JOBS.visibility_seconds + 1)

    world.drain()

    assert outcomes(world, job_id) == ["completed"]


def test_a_message_that_throttling_dead_lettered_is_listed_and_its_job_runs(world):
    job_id = world.submit(max_attempts=1)
    while world.receive(layout.JOBS):
        world.clock.advance(layout.JOBS.visibility_seconds + 1)
    assert len(world.aws.messages(layout.DEAD_JOBS)) == 1

    world.rest()

    [letter] = world.api.get("/v1/dead_letters").json()["data"]
    assert (letter["source_id"], letter["queue"], outcomes(world, job_id)) == (job_id, "jobs", ["completed"])


def test_a_dead_letter_fails_a_job_with_no_attempt_left_and_can_be_run_again(world):
    world.provider.play(kill_the_worker(world))
    world.submit(max_attempts=1, webhook_url=world.hook)
    world.drain()
    world.move_to_dead_letters(layout.JOBS)
    world.clock.advance(331)
    world.invoke("sweeper", {}, lambda service: read_dead_letters(service, world.clock.now() + 50))
    world.drain()
    world.catch_up()
    [letter] = world.api.get("/v1/dead_letters").json()["data"]
    assert (letter["action"], world.events[0]["data"]["error"]["code"]) == ("job_failed", "dead_lettered")

    assert world.api.post(f"/v1/dead_letters/{letter['id']}/retry").json()["retried_at"]
    world.drain()

    assert [event["type"] for event in world.events] == ["job.failed", "job.completed"]


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_dead_letter_whose_job_has_completed_or_gone_is_settled_and_not_called_retried(world, is_deleted):
    job = world.row(world.finish()["id"])
    letter = dead_letter_of(world, job)
    if is_deleted:
        world.api.delete(f"/v1/jobs/{job.id}")

    settled = world.api.post(f"/v1/dead_letters/{letter.id}/retry").json()

    assert (settled["action"], settled["retried_at"], world.aws.messages(layout.JOBS)) == ("obsolete", None, [])


def test_a_message_that_no_deployment_knows_is_held_as_a_dead_letter_and_can_be_sent_again(world):
    world.send(layout.JOBS, '{"kind": "unheard_of", "key": ["a", "b"]}')
    world.rest()
    [letter] = world.api.get("/v1/dead_letters").json()["data"]

    world.api.post(f"/v1/dead_letters/{letter['id']}/retry")

    assert (letter["action"], [each.body for each in world.aws.messages(layout.JOBS)]) == ("held", [letter["body"]])
    world.lose_messages(layout.JOBS)


# The sweeper under a backlog


def test_under_a_backlog_the_sweeper_sends_nothing_again_for_15_minutes_and_then_seldom(world):
    for _ in range(3):
        world.submit()
    counts = []
    for _ in range(30):
        world.clock.advance(2 * limits.MINUTE)
        world.sweep()
        counts.append(len(world.aws.messages(layout.JOBS)))

    assert (set(counts[:7]), counts[11] > 3, counts[-1] <= 3 * 5) == ({3}, True, True)


def test_under_a_backlog_dead_workers_expiry_and_usage_are_still_seen_to(world):
    world.finish()
    world.provider.play(kill_the_worker(world))
    orphaned = world.submit(timeout_seconds=10)
    world.drain()
    world.lose_messages(layout.JOBS)
    expiring, _ = world.submit(expires_in_seconds=30), world.submit()

    world.clock.advance(60)
    world.sweep()

    assert (outcomes(world, orphaned), world.get(expiring)["error"]["code"]) == (["lost"], "expired")
    assert world.api.get("/v1/usage").json()["data"][0]["input_tokens"] == 100


def test_a_sweep_that_runs_out_of_time_leaves_the_rest_to_the_next(world):
    job_ids, perform = [world.submit() for _ in range(12)], world.perform
    world.lose_messages(layout.JOBS)
    world.clock.advance(61)

    def slow_sends(call, send):
        world.clock.advance(call.operation == "SendMessage")
        return perform(call, send)

    world.perform = slow_sends
    world.invoke("sweeper", {}, lambda service: sweep(service, stop_at=world.clock.now() + 2))
    assert 2 <= len(world.aws.messages(layout.JOBS)) <= 6
    world.perform = perform
    world.drain()
    world.sweep()
    world.drain()

    assert {world.get(job_id)["status"] for job_id in job_ids} == {"completed"}


# Acting on many jobs


def bulk(world, action, **filters):
    world.catch_up()
    return set(world.ask("POST", f"/v1/bulk/{action}", filters).json()["ids"])


def test_failed_jobs_are_retried_by_filter_after_a_dry_run(world):
    world.provider.play(error(400), error(400), error(404), error(400))
    early = world.finish()["id"]
    world.clock.advance(10)
    since = int(world.clock.now())
    wanted, other_code, other_model, completed = (world.finish(model=model)["id"] for model in "mmnm")
    filters = {"created_after": since, "model": "m", "error_code": "provider_rejected"}

    assert bulk(world, "retry", dry_run=True) == {early, wanted, other_code, other_model}
    assert bulk(world, "retry", dry_run=True, **filters) == {wanted}
    assert world.aws.messages(layout.JOBS) == []
    assert bulk(world, "retry", **filters) == {wanted}
    world.drain()
    world.catch_up()

    listed = world.api.get("/v1/jobs?status=completed").json()["data"]
    assert {job["id"] for job in listed} == {wanted, completed}


def test_unfinished_jobs_are_cancelled_by_filter_a_slice_at_a_time(world, monkeypatch):
    monkeypatch.setattr("llmjobs.api.bulk._SLICE", 2)
    done, spared, acme = world.finish()["id"], world.submit(), world.member("acme")
    doomed = {world.submit(client=acme) for _ in range(5)}

    def every_slice(**filters):
        world.catch_up()
        found, page = [], {"has_more": True, "last_id": None}
        while page["has_more"]:
            page = world.ask("POST", "/v1/bulk/cancel", filters | {"after": page["last_id"]}).json()
            found += page["ids"]
        return sorted(found)

    assert every_slice(dry_run=True) == sorted({spared, *doomed})
    assert every_slice(tenant="acme") == sorted(doomed)
    assert {world.get(job_id)["status"] for job_id in doomed} == {"cancelled"}
    assert (world.get(done)["status"], world.get(spared)["status"]) == ("completed", "queued")


# Expiry, although DynamoDB removes expired rows days late


def test_an_expired_idempotency_key_is_free_at_once_while_its_row_remains(world):
    first = world.finish(idempotency_key="k")["id"]
    world.rest()
    world.clock.sleep_until(world.row(first).keep_until - 1)
    other_body = {"model": "m", "prompt": "Another.", "idempotency_key": "k"}
    assert world.api.post("/v1/jobs", json=other_body).status_code == 409

    world.clock.advance(1)

    assert "receipt" in json.dumps(world.aws.items())
    assert world.api.post("/v1/jobs", json=other_body).json()["id"] != first


def test_expired_chunks_are_gone_at_once_while_their_rows_remain(world):
    job, service = world.row(world.submit()), world.service()
    writer = ChunkWriter(service.table, service.clock, job)
    writer.add_text(["Some text."])
    writer.flush()
    world.clock.advance(KEPT_SECONDS - 1)
    assert len(list(service.table.query(StoredChunk, job.id, "chunk"))) == 1

    world.clock.advance(1)

    assert list(service.table.query(StoredChunk, job.id, "chunk")) == []
    assert "Some text." in json.dumps(world.aws.items())
