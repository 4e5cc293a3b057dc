"""Jobs that wait out an outage follow what happens to their providers, however far off their own next try is."""

import pytest

from llmjobs.aws import layout
from tests.support.servers import chat, error


def waiting_out(world, count, **fields):
    """Jobs that have waited so long that only one that has just been let through may ask again soon."""
    world.configure(workers={"refill": False})
    world.provider.default = error(503)
    ids = [world.submit(**fields) for _ in range(count)]
    for seconds in [70] * 6 + [200]:
        world.drain(1)
        world.clock.advance(seconds)
    world.drain(1)
    assert sum(world.row(each).move_at > world.clock.now() + 20 for each in ids) >= max(1, count - 1)
    return ids


def after_seconds(world, ids):
    world.run(5, sweep_every=3600, most=1)
    return {world.row(each).waiting_for or world.row(each).status for each in ids}


@pytest.mark.parametrize("count", [6, 1], ids=["open circuit", "too few to open it"])
def test_they_start_within_seconds_of_any_success(world, count):
    ids = waiting_out(world, count)
    world.provider.default = chat()

    world.submit(client=world.member("acme"))

    assert after_seconds(world, ids) == {"completed"}


def test_a_test_that_the_provider_answers_starts_them(world):
    ids = waiting_out(world, 1)
    world.provider.default = chat()

    world.api.post("/v1/providers/main/tests", json={})

    assert after_seconds(world, ids) == {"completed"}


@pytest.mark.parametrize(
    ("path", "reason"), [("providers/main", "provider_paused"), ("tenants/default", "tenant_paused")]
)
def test_a_pause_becomes_their_cause_and_a_resume_starts_them(world, path, reason):
    ids = waiting_out(world, 5)

    world.api.post(f"/v1/{path}/pause")
    assert after_seconds(world, ids) == {reason}
    world.clock.advance(30 if reason == "tenant_paused" else 0)
    world.provider.default = chat()
    world.api.post(f"/v1/{path}/resume")

    assert after_seconds(world, ids) == {"completed"}


def test_resuming_their_fallback_starts_them(world):
    world.api.post("/v1/providers/backup/pause")
    ids = waiting_out(world, 1, model="smart")

    world.api.post("/v1/providers/backup/resume")

    assert after_seconds(world, ids) == {"completed"}


def test_their_cause_is_the_outage_even_if_their_fallback_refuses_its_key(world):
    world.provider.default, world.backup.default = error(503, headers={"retry-after": "50"}), error(401)
    job_id = world.submit(model="smart")

    assert after_seconds(world, [job_id]) == {"provider_unavailable"}


def test_a_fallback_that_is_given_up_does_not_become_their_cause(world):
    world.provider.default = error(503, headers={"retry-after": "50"})
    world.backup.default = error(404, code="model_not_found")
    job_id = world.submit(model="smart")

    assert after_seconds(world, [job_id]) == {"provider_unavailable"}


def test_jobs_that_fail_while_others_are_answered_soon_keep_to_their_backoff(world):
    ids, other = waiting_out(world, 6), world.member("acme")
    world.provider.default = lambda request: chat() if b"Fine" in request.body else error(503)

    def calls_after_a_success():
        before = sum(world.row(each).attempts_made for each in ids)
        world.submit("Fine", client=other)
        after_seconds(world, ids)
        return sum(world.row(each).attempts_made for each in ids) - before

    calls = [calls_after_a_success() for _ in range(7)]

    assert calls[0] >= 5
    assert sum(calls[5:]) <= len(ids), calls


def test_a_changed_route_starts_them(world):
    ids = waiting_out(world, 1)

    world.api.put("/v1/routes/m", json={"targets": [{"provider": "backup"}]})

    assert after_seconds(world, ids) == {"completed"}


def test_a_sweep_or_another_models_success_does_not_disturb_them(world):
    [job_id] = waiting_out(world, 1)
    before = world.row(job_id).seq
    world.provider.default = chat()

    world.submit(model="other")
    world.sweep()

    assert (after_seconds(world, [job_id]), world.row(job_id).seq) == ({"provider_unavailable"}, before)


def test_the_sweeper_finds_one_whose_message_is_lost(world):
    [job_id] = waiting_out(world, 1)
    world.provider.default = chat()
    world.lose_messages(layout.JOBS)

    world.run(240, most=1)

    assert world.get(job_id)["status"] == "completed"


def test_an_outage_is_shown_with_its_last_failure_while_it_holds_jobs_up(world):
    def held_up(tenant):
        return world.api.get(f"/v1/overview?tenant={tenant}").json()["backlog_causes"]["failing_targets"]

    def model():
        return world.api.get("/v1/providers").json()["data"][0]["models"][0]

    world.member("acme")
    ids = waiting_out(world, 5)
    last = {"at": int(world.provider.requests[-1].at), "code": "provider_unavailable", "status_code": 503}
    assert (held_up("default"), held_up("acme")) == (["main/m"], [])
    assert (model()["state"], model()["last_failure"]) == ("circuit_open", last)

    for each in ids:
        world.api.post(f"/v1/jobs/{each}/cancel")
    assert held_up("default") == []
    world.clock.advance(12 * 60)
    assert (model()["state"], model()["last_failure"]) == ("ok", None)
