"""What one tenant's jobs can do to another's at a provider that they share."""

import json
from collections import Counter
from functools import partial
from itertools import pairwise

import pytest

from llmjobs.aws import layout
from llmjobs.config import Target
from llmjobs.outcome import UNAVAILABLE, Outcome, Verdict
from llmjobs.pacing import feedback
from llmjobs.pacing.admission import Admission
from llmjobs.pacing.calls import Permit, PlannedCall, Wait
from llmjobs.protocols.interface import RateHeaders
from llmjobs.protocols.probes import PROMPT
from tests.integration.test_batch_feeding import unfinished
from tests.support.batches import Batches, line, lines
from tests.support.servers import USAGE, chat, error
from tests.support.simulated import simulate

TARGET = Target(provider="main", model="m")


@pytest.fixture
def world(world):
    world.configure = partial(world.configure, workers={"refill": False})
    world.configure()
    return world


def refuse_poison(world, reply):
    world.provider.default = lambda request: reply if b"poison" in request.body else chat()


def seconds_to_complete(world, client, jobs=1, within=30):
    submitted = world.clock.now()
    ids = [world.submit(f"Mine, {number}.", client=client) for number in range(jobs)]
    while not all(world.row(job_id).status == "completed" for job_id in ids):
        assert world.clock.now() < submitted + within, "they are still waiting"
        world.run(0.5, most=1)
    return max(world.row(job_id).ended_at for job_id in ids) - submitted


# Refusals


@pytest.mark.parametrize("tenant", ["noisy", "quiet"])
def test_a_job_that_is_always_told_to_wait_a_minute_waits_alone(world, tenant):
    refuse_poison(world, error(429, headers={"retry-after": "60"}))
    world.submit("poison", client=world.member("noisy"))

    for _ in range(3):
        world.run(50, most=1)
        assert seconds_to_complete(world, world.member(tenant)) < 1


@pytest.mark.parametrize("headers", [{}, {"retry-after": "60"}, {"x-ratelimit-limit-requests": "1"}])
@pytest.mark.parametrize("settings", [{}, {"requests_per_minute": 6000}], ids=["learned", "configured"])
def test_one_tenants_refusals_neither_hold_nor_slow_another(world, settings, headers):
    world.configure(main=settings)
    refuse_poison(world, error(429, headers=headers))
    noisy = world.member("noisy")
    for _ in range(8):
        world.submit("poison", client=noisy)
    world.run(2, most=1)

    assert seconds_to_complete(world, world.member("quiet"), jobs=12) < 0.5


def test_jobs_that_are_always_refused_do_not_hold_their_own_tenant_for_ever(world):
    refuse_poison(world, error(429, headers={"retry-after": "60"}))
    for _ in range(2):
        world.submit("poison")
    world.run(100, most=1)

    assert seconds_to_complete(world, world.api) < 1


def test_a_long_retry_after_for_two_tenants_holds_a_third(world):
    world.provider.play(*[error(429, headers={"retry-after": "20"})] * 2)
    for tenant in ("first", "second"):
        world.submit(client=world.member(tenant))
    world.drain(1)

    assert 19 < seconds_to_complete(world, world.member("third")) < 25


def test_a_limit_that_two_tenants_have_met_paces_a_third(world):
    world.provider.play(*[error(429, headers={"x-ratelimit-limit-requests": "60"})] * 2)
    for tenant in ("first", "second"):
        world.submit(client=world.member(tenant))
    world.settle(most=1)

    assert seconds_to_complete(world, world.member("third"), jobs=4) >= 3


# Tokens

_TOKENS = {"tokens_per_minute": 60_000}


def submit_capped(world, client, count, max_tokens=50_000):
    payloads = [{"model": "m", "messages": [{"role": "user", "content": f"Large {n}."}]} for n in range(count)]
    return [world.submit(payload=payload | {"max_tokens": max_tokens}, client=client) for payload in payloads]


def test_a_huge_max_tokens_costs_nothing_where_the_provider_counts_the_answer(world):
    provider = simulate(world, main=_TOKENS)
    provider.tell(latency=0, **_TOKENS, count_tokens="answer")
    ids = submit_capped(world, world.member("greedy"), 6)
    world.run(1, most=1)

    assert seconds_to_complete(world, world.member("modest"), jobs=3) < 3
    world.run(3, most=1)
    assert ({world.row(job_id).status for job_id in ids}, provider.counts.rate_limited) == ({"completed"}, 0)


@pytest.mark.parametrize("told", [True, None], ids=["configured", "learned"])
def test_small_calls_pass_another_tenants_huge_ones_where_the_provider_counts_max_tokens(world, told):
    provider = simulate(world, main=_TOKENS | {"counts_max_tokens": told})
    provider.tell(latency=0, **_TOKENS, count_tokens="max_tokens", enforce="minute")
    ids = submit_capped(world, world.member("greedy"), 4)

    for _ in range(3):
        world.run(30, most=1)
        assert seconds_to_complete(world, world.member("modest"), jobs=3) < 5
    world.run(150, most=1)

    assert {world.row(job_id).status for job_id in ids} == {"completed"}
    assert provider.counts.rate_limited <= (0 if told else 3)


def test_a_provider_that_takes_huge_calls_on_credit_leaves_gaps_for_others(world):
    provider = simulate(world, main=_TOKENS | {"counts_max_tokens": True})
    provider.tell(latency=0, **_TOKENS, count_tokens="max_tokens", enforce="second")
    submit_capped(world, world.member("greedy"), 6)
    modest = world.member("modest")
    world.run(5, most=1)

    assert seconds_to_complete(world, modest, jobs=3, within=120) < 60
    world.run(20, most=1)
    assert seconds_to_complete(world, modest, jobs=3, within=120) < 60


def test_two_backlogs_share_the_tokens_whatever_the_size_of_their_calls(world):
    world.configure(main=_TOKENS | {"counts_max_tokens": True})
    large = submit_capped(world, world.member("large"), 8, 20_000)
    small = submit_capped(world, world.member("small"), 40, 3000)

    world.run(120, most=1)

    done = [sum(world.row(job_id).status == "completed" for job_id in ids) for ids in (large, small)]
    tokens = done[0] * 20_000, done[1] * 3000
    assert (min(tokens) >= 40_000, sum(tokens) <= 140_000) == (True, True), tokens


def test_answers_that_are_longer_than_was_booked_are_charged_afterwards(world):
    world.configure(main={"tokens_per_minute": 6000})
    world.provider.default = chat(usage={"prompt_tokens": 10, "completion_tokens": 990})
    world.submit()
    world.drain(1)

    world.submit()
    world.settle(most=1)

    assert world.provider.requests[1].at - world.provider.requests[0].at >= 9


# Cancelled backlogs


@pytest.mark.parametrize("end", ["cancel", "delete"])
def test_a_backlog_that_has_ended_frees_its_places_at_once(world, end):
    world.configure(main={"requests_per_minute": 6})
    busy, other = world.member("busy"), world.member("other")
    ids = [world.submit(client=busy) for _ in range(15)]
    world.drain(1)
    kept = world.submit(client=other)
    world.drain(1)

    for job_id in ids:
        busy.post(f"/v1/jobs/{job_id}/cancel") if end == "cancel" else busy.delete(f"/v1/jobs/{job_id}")

    assert seconds_to_complete(world, busy, jobs=3, within=60) < 55
    assert world.row(kept).status == "completed"
    starts = [call.at for call in world.provider.requests]
    assert min(later - earlier for earlier, later in pairwise(starts)) >= 10


def test_a_job_takes_the_very_start_that_a_cancelled_one_had(world):
    world.configure(main={"requests_per_minute": 1})
    ids = [world.submit() for _ in range(16)]
    world.drain(1)
    for job_id in ids:
        world.api.post(f"/v1/jobs/{job_id}/cancel")

    assert seconds_to_complete(world, world.api, within=70) < 64


# Requests that break the provider


def probes(world):
    return [call for call in world.provider.requests if PROMPT.encode() in call.body]


def test_lines_that_always_get_a_500_fail_and_the_rest_run(world):
    world.configure(batches={"window": 8})
    refuse_poison(world, error(500))
    batches = Batches(world, world.key("noisy"))
    bad = b"".join(line(f"bad{number}", "poison") for number in range(8))
    batch = batches.start(bad + lines(4), extra_body={"max_attempts": 2})
    world.run(3, most=1)
    assert seconds_to_complete(world, world.member("quiet")) < 1

    world.run(60, most=1)

    assert batches.get(batch).status == "completed"
    answers, errors = batches.outcomes(batch)
    assert (len(answers), list(errors.values())) == (4, ["provider_error"] * 8)
    assert {call.json["max_tokens"] for call in probes(world)} == {1}
    assert batches.get(batch).usage.input_tokens == (4 + len(probes(world))) * USAGE["prompt_tokens"]


def test_500s_are_an_outage_while_the_probe_gets_them_too(world):
    world.provider.default = error(500)
    ids = [world.submit(max_attempts=2, client=world.member(tenant)) for tenant in ["one"] * 5 + ["two"] * 3]
    world.run(120, most=1)
    calls = len(world.provider.requests)
    world.provider.default = chat()
    world.settle(most=1)

    jobs = [world.row(job_id) for job_id in ids]
    assert ({job.status for job in jobs}, calls < 45) == ({"completed"}, True)
    assert sum(attempt.outcome.probes for job in jobs for attempt in job.attempts) == len(probes(world)) > 0


def test_a_model_that_refuses_max_tokens_is_probed_under_the_other_name(world):
    world.provider.default = lambda request: error(400) if "max_tokens" in request.json else error(500)
    ids = [world.submit(max_attempts=2) for _ in range(5)]

    world.run(30, most=1)

    assert {world.row(job_id).status for job_id in ids} == {"queued"}
    assert probes(world)[1].json["max_completion_tokens"] == 1


# Batches


def only_feed(world, seconds):
    """Make the batches' moves, and leave their lines as if each call were slow."""
    for _ in range(seconds):
        for _ in range(10):
            messages = world.aws.messages(layout.JOBS)
            messages[:] = [each for each in messages if json.loads(each.body)["kind"] == "batch"]
            world.deliver(layout.JOBS, 1)
        world.clock.advance(1)


def test_the_window_is_shared_by_tenant_before_it_is_by_batch(world):
    world.configure(batches={"window": 6})
    many, one = Batches(world, world.key("many")), Batches(world, world.key("one"))
    for _ in range(8):
        many.start(lines(20))
    only_feed(world, 3)
    one.start(lines(20))
    only_feed(world, 3)

    for job in unfinished(world):
        world.api.post(f"/v1/jobs/{job.id}/cancel")
    only_feed(world, 4)

    assert Counter(job.tenant for job in unfinished(world)) == {"many": 3, "one": 3}


# Service tiers


def test_refusals_of_the_flex_tier_leave_the_standard_tier_open(world):
    service = world.service("worker")
    admission = service.shared(Admission)

    def call(tenant, tier):
        return PlannedCall(f"job_{tenant}", tenant, tenant, tenant, 10, 60, None, 0, 0, False, None, tier=tier)

    busy = Outcome(verdict=Verdict.BUSY, code=UNAVAILABLE)
    for tenant in ("a", "b", "c", "d"):
        feedback.report(
            service, call(tenant, "flex"), admission.admit(call(tenant, "flex"), [TARGET]), busy, RateHeaders()
        )

    assert isinstance(admission.admit(call("e", "flex"), [TARGET]), Wait)
    assert isinstance(admission.admit(call("e", None), [TARGET]), Permit)
    provider = world.api.get("/v1/providers").json()["data"][0]
    assert provider["state"] == "ok"
    assert [(model["tier"], model["state"]) for model in provider["models"]] == [("flex", "circuit_open")]
