"""A job tells what it waited for and what each attempt took, in its view, in `llmjobs get` and in the log."""

import json
import random
import re
from pathlib import Path

import pytest

from llmjobs.config import Target
from llmjobs.jobs.state import transitions
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.state.spec import Size, Spec
from llmjobs.jobs.views import summary
from llmjobs.jobs.worker import runner
from llmjobs.limits import HOUR, KB, MINUTE
from llmjobs.outcome import Outcome, Verdict
from llmjobs.pacing.admission import Wait
from llmjobs.pacing.slow_start import SlowStart
from tests.support.batches import Batches, line
from tests.support.economy import PRICES, PROTOCOLS, priced_simulator, submit_all, wait
from tests.support.servers import chat, error
from tests.support.story import assert_adds_up, waited
from tests.support.terminal import Terminal

MANUAL = Path(__file__).parents[2] / "docs/reference/operations.md"


def after(world, seconds, reply):
    return lambda request: world.clock.advance(seconds) or reply


def eventful(world):
    """It is paused for an hour, fails once, and completes."""
    world.configure(PRICES)
    world.provider.play(
        after(world, 0.25, error(500, headers={"x-request-id": "req_failed", "retry-after": 30})),
        after(world, 4.012, chat(headers={"x-request-id": "req_answered"})),
    )
    job_id = world.submit(client=world.member("acme"))
    world.api.post("/v1/tenants/acme/pause")
    world.clock.advance(1.5)
    world.drain()
    world.clock.advance(HOUR)
    world.api.post("/v1/tenants/acme/resume")
    world.settle()
    return world.get(job_id)


def endings(capsys):
    lines = [json.loads(each) for each in capsys.readouterr().out.splitlines() if each.startswith('{"event":"job.')]
    return [each for each in lines if each["event"] != "job.queued"]


def test_the_time_that_a_worker_holds_a_call_back_is_not_the_providers(world, monkeypatch):
    monkeypatch.setattr(SlowStart, "wait_for_turn", lambda *_: world.clock.advance(3))
    world.provider.play(after(world, 0.5, chat()))
    job_id = world.submit()
    world.clock.advance(1)
    world.drain()

    job = world.get(job_id)
    assert [(each["reason"], each["duration_ms"]) for each in job["waits"]] == [("queue", 4000)]
    assert job["attempts"][0]["duration_ms"] == 500
    assert_adds_up(job)


def test_a_job_that_waited_an_hour_says_for_what_and_what_each_attempt_took(world):
    job = eventful(world)

    assert waited(job) == pytest.approx({"queue": 1500, "tenant_paused": 3_600_000, "retry_backoff": 30_000}, abs=5)
    assert [
        (each["duration_ms"], each["status_code"], each["request_id"], each["usage"] and each["usage"]["cost_usd"])
        for each in job["attempts"]
    ] == [(pytest.approx(250, abs=1), 500, "req_failed", None), (pytest.approx(4012, abs=1), 200, "req_answered", 0.14)]
    assert_adds_up(job)


def test_the_command_shows_the_story_in_order(world, monkeypatch):
    shown = Terminal(world, monkeypatch)("get", eventful(world)["id"])

    assert re.search(r"took +3,635\.7\d\d s: tenant_paused 3,600\.00\d s, retry_backoff 30\.00\d s, calls 4\.26", shown)
    in_order = r"wait: queue.*wait: tenant_paused.*attempt 1: main/m.*500.*req_failed.*wait: retry_backoff.*4\.01\d s"
    assert re.search(in_order + r" +attempt 2: main/m +completed +200 +\$0\.140000 +req_answered", shown, re.DOTALL)


@pytest.mark.parametrize(("answer", "mark"), [(chat(), ""), (chat(usage=None), " (incomplete)")])
def test_the_command_marks_a_cost_only_if_it_is_an_estimate(world, monkeypatch, answer, mark):
    world.configure({"models": {"m": {"prices": {"input": 1, "output": 10}}}})
    world.provider.play(answer)

    shown = Terminal(world, monkeypatch)("get", world.finish()["id"])

    assert re.findall(r"^cost +\$[\d.]+(.*)$", shown, re.MULTILINE) == [mark]


def test_an_unfinished_job_shows_the_wait_that_it_is_in(world):
    world.api.post("/v1/providers/main/pause")
    job_id = world.submit()
    world.drain()

    [now] = world.get(job_id)["waits"]

    assert (now["reason"], now["ended_at_ms"], now["duration_ms"]) == ("provider_paused", None, None)


def test_time_past_the_end_of_a_backoff_is_put_down_to_the_queue(world):
    world.provider.play(error(500, headers={"retry-after": 10}))
    job_id = world.submit()
    world.drain()
    world.clock.advance(100)
    world.settle()

    assert waited(world.get(job_id)) == pytest.approx({"retry_backoff": 10_000, "queue": 90_000}, abs=5)


def test_a_wait_for_a_tenants_limit_counts_up_to_the_booked_start(world):
    acme = world.member("acme")
    world.api.post("/v1/tenants/acme", json={"requests_per_minute": 2})
    *_, last = [world.submit(client=acme) for _ in range(2)]
    world.settle(most=1)

    job = world.get(last)
    assert waited(job) == {"tenant_rate_limit": pytest.approx(30_000, abs=2000)}
    assert_adds_up(job)


@pytest.mark.parametrize(("status", "reason"), [(429, "rate_limit"), (503, "provider_unavailable")])
def test_refusals_and_the_waits_between_them_take_one_entry_each(world, status, reason):
    world.provider.play(*[after(world, 0.1, error(status))] * 4)

    job = world.finish()

    refused, _ = job["attempts"]
    assert (refused["calls"], refused["duration_ms"]) == (4, pytest.approx(400, abs=4))
    assert max(job["waits"], key=lambda each: each["duration_ms"])["reason"] == reason
    assert len(job["waits"]) < 4
    assert_adds_up(job)


def test_time_lost_to_a_fault_of_the_service_is_not_put_down_to_the_queue(world, monkeypatch):
    world.expect_errors("TypeError")
    job_id = world.submit()
    with monkeypatch.context() as broken:
        broken.setattr(runner, "screen", None)
        world.run(5)
    world.settle()

    assert waited(world.get(job_id)) == {"internal_error": pytest.approx(6000, abs=10)}


def test_the_time_before_a_retry_is_part_of_the_story(world):
    world.provider.play(error(400))
    job_id = world.finish()["id"]
    world.clock.advance(MINUTE)
    world.api.post(f"/v1/jobs/{job_id}/retry")
    world.settle()

    assert waited(world.get(job_id)) == pytest.approx({"until_retried": 60_000}, abs=2)


@pytest.mark.parametrize("seed", range(5))
def test_hundreds_of_waits_and_attempts_stay_small_and_lose_no_time(seed):
    draw, now, targets = random.Random(seed), 1.8e9, [Target(provider="p", model=name) for name in "ab"]
    spec, size = Spec(models=["m"], max_attempts=999), Size(request_bytes=1, tokens=1, least_tokens=1)
    job, paused = Job(id="job_1", tenant="t", created_at=now, spec=spec, size=size), 0

    def passing(most):
        nonlocal now
        now = round(now + draw.uniform(0, most), 3)
        return now

    for _ in range(300):
        if (kind := draw.choice(["defer", "park", "call", "call", "withdraw", "cancel"])) == "defer":
            later = Wait(draw.choice(["rate_limit", "max_in_flight", "equal_job"]), now + draw.uniform(0, 9))
            job = transitions.defer(job, seq=job.seq, wait=later, now=now)
        elif kind == "park":
            job = transitions.park(job, seq=job.seq, reason="tenant_paused", cause="c", now=(since := now))
            job = transitions.unpark(job, cause="c", now=passing(99))
            paused += round((now - since) * 1000)
        else:
            claim = {"owner": "w", "target": draw.choice(targets), "booked_at": now, "start_at": now + draw.random()}
            job = transitions.claim(job, seq=job.seq, **claim)
            if kind == "withdraw":
                job = transitions.withdraw(job, owner="w", wait=Wait("storage", now), now=passing(2))
            elif kind == "cancel":
                job = transitions.cancel(job, passing(2))
                assert_adds_up(summary(job).model_dump())
                job = transitions.retry(job, number=job.round.number, now=passing(9))
            else:
                outcome = Outcome(verdict=draw.choice([Verdict.BUSY, Verdict.TRANSIENT]), code="rate_limit")
                job = transitions.settle(job, job.attempts_made, outcome, targets, now=passing(5), jitter=0)
        passing(9)
    job = transitions.cancel(job, now)

    view = summary(Job.from_item(job.to_item())).model_dump()
    assert_adds_up(view)
    assert (waited(view)["tenant_paused"], "earlier_attempts" in waited(view)) == (paused, True)
    assert len(view["waits"]) <= 16
    assert len(json.dumps(json.loads(job.document())["w"])) < KB


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_every_protocol_gives_its_request_ids(world, protocol, stream):
    simulator = priced_simulator(world, protocol)
    simulator.tell(flaky=1)
    job_id = world.submit(stream=stream)
    world.drain()
    simulator.tell(flaky=0)
    world.settle()

    failed, answered = world.get(job_id)["attempts"]
    assert (failed["error"] is None, failed["status_code"] is None, answered["status_code"]) == (False, False, 200)
    assert answered["request_id"] not in (None, failed["request_id"])
    # Gemini names only what it has begun to answer.
    assert failed["request_id"] or (protocol == "gemini" and failed["status_code"] >= 500)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_line_of_a_provider_batch_tells_of_its_pool_and_its_time_at_the_provider(world, protocol):
    priced_simulator(world, protocol).tell(batch_seconds=MINUTE)
    [job_id] = submit_all(world, 1)
    wait(world, 20 * MINUTE)

    job = world.get(job_id)
    [attempt] = job["attempts"]
    assert (list(waited(job)), attempt["via"], attempt["status_code"]) == (
        ["provider_batch_pool"],
        "provider_batch",
        200,
    )
    assert attempt["duration_ms"] >= 60_000
    # Anthropic and Bedrock give an answered line no request id.
    assert bool(attempt["request_id"]) == (protocol in ("openai", "gemini"))
    assert_adds_up(job)


def test_a_background_call_keeps_the_id_of_the_request_that_made_it(world):
    priced_simulator(world, batch_api=False).tell(background_seconds=MINUTE)
    job_id = world.api.post("/v1/responses", json={"model": "m", "input": "Hi.", "background": True}).json()["job_id"]
    world.drain()
    [running] = world.get(job_id)["attempts"]
    world.settle()

    job = world.get(job_id)
    assert running["request_id"].startswith("req_")
    assert [(each["via"], each["request_id"]) for each in job["attempts"]] == [("background", running["request_id"])]
    assert_adds_up(job)


@pytest.mark.parametrize("given", ["x" * 101, "<b>an id</b>"])
def test_what_is_no_id_is_not_kept(world, given):
    world.provider.play(chat(headers={"x-request-id": given}))

    assert world.finish()["attempts"][0]["request_id"] is None


def test_one_line_tells_of_a_jobs_end_and_has_every_field_that_the_manuals_queries_name(world, capsys):
    job = eventful(world)

    [end] = endings(capsys)
    assert (end["event"], end["model"], end["input_tokens"], end["output_tokens"]) == ("job.completed", "m", 100, 20)
    assert (end["cost_usd"], end["waited_for"]) == (0.14, "tenant_paused")
    assert (end["wait_ms"], end["call_ms"]) == (sum(waited(job).values()), pytest.approx(4262, abs=2))
    queries = re.findall(r"^filter .*limit 10$", MANUAL.read_text(), re.MULTILINE)
    named = set(re.findall(r"[a-z_]+", re.sub(r'".*?"', "", " ".join(queries))))
    assert len(queries) == 2
    assert named - {"filter", "fields", "sort", "desc", "limit"} <= end.keys()


def test_a_plain_job_logs_its_time_in_the_queue_with_its_end(world, capsys):
    world.submit()
    world.clock.advance(3)
    world.settle()

    [end] = endings(capsys)
    assert (end["event"], end["QueueSeconds"]) == ("job.completed", pytest.approx(3, abs=0.01))


def test_a_job_that_never_ran_has_its_model_and_times_in_its_last_line(world, capsys):
    world.api.post("/v1/providers/main/pause")
    cancelled, deleted, _ = (world.submit(expires_in_seconds=30) for _ in range(3))
    world.run(10)
    world.api.post(f"/v1/jobs/{cancelled}/cancel")
    world.api.delete(f"/v1/jobs/{deleted}")
    world.run(MINUTE)

    assert [(each["event"], each["model"], each["call_ms"], each["waited_for"]) for each in endings(capsys)] == [
        (f"job.{how}", "m", 0, "provider_paused") for how in ("cancelled", "deleted", "failed")
    ]


def test_a_callers_text_in_the_place_of_a_model_is_not_logged(world, capsys):
    world.provider.play(error(404))
    for model in ("ann@example.com", "4111-1111-1111-1111", "gpt-4o-mini-2024-07-18"):
        world.finish(payload={"model": model, "messages": [{"role": "user", "content": "Hello"}]})
    waiting = world.submit(payload={"model": "ann@example.com", "messages": [{"role": "user", "content": "Hello"}]})
    world.api.post(f"/v1/jobs/{waiting}/cancel")

    assert [each.get("model") for each in endings(capsys)] == [None, None, "gpt-4o-mini", None]


def test_a_line_that_is_refused_as_its_job_is_made_has_a_last_line_too(world, capsys):
    world.provider.play(error(500))
    world.backup.play(error(500))
    batches = Batches(world)
    batch = batches.finish(line("a", model="smart"), extra_body={"max_attempts": 1})
    world.configure(routes={"other": [{"provider": "backup", "model": "b"}]}, default_provider=None)
    batches.retry(batch)
    world.settle()

    _, end = endings(capsys)
    assert (end["event"], end["run"], end["code"], "JobsFailed" in end) == ("job.failed", 2, "model_not_found", False)
    assert {"model", "call_ms", "wait_ms"} <= end.keys()
