"""What one tenant's jobs can do to another's at a provider that they share."""

from functools import partial

import pytest

from llmjobs.config import Target
from llmjobs.outcome import UNAVAILABLE, Outcome, Verdict
from llmjobs.pacing import feedback
from llmjobs.pacing.admission import Admission
from llmjobs.pacing.calls import CallRequest, Permit, Wait
from tests.support.servers import chat, error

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


# Service tiers


def test_refusals_of_the_flex_tier_leave_the_standard_tier_open(world):
    service = world.service("worker")
    admission = service.shared(Admission)

    def call(tenant, tier):
        return CallRequest(f"job_{tenant}", tenant, tenant, tenant, 10, 60, None, 0, 0, False, None, tier=tier)

    busy = Outcome(verdict=Verdict.BUSY, code=UNAVAILABLE)
    for tenant in ("a", "b", "c", "d"):
        feedback.report(service, call(tenant, "flex"), admission.admit(call(tenant, "flex"), [TARGET]), busy, {})

    assert isinstance(admission.admit(call("e", "flex"), [TARGET]), Wait)
    assert isinstance(admission.admit(call("e", None), [TARGET]), Permit)
    provider = world.api.get("/v1/providers").json()["data"][0]
    assert provider["state"] == "ok"
    assert [(model["tier"], model["state"]) for model in provider["models"]] == [("flex", "circuit_open")]
