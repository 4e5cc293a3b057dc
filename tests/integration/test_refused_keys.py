"""A key that its provider refuses, and the operator's test of one."""

import json

import pytest

from llmjobs.aws.kms import hint_of
from llmjobs.limits import HOUR, MINUTE
from llmjobs.protocols.probes import PROMPT
from llmjobs_cli.types import KeyRefusedEvent, WebhookEvent
from tests.support.economy import priced_simulator, submit_all, wait, ways
from tests.support.servers import Reply, chat, error, response
from tests.support.terminal import Terminal
from tests.support.world import PROVIDER_KEY

REFUSAL = error(401, f"Incorrect API key provided: {PROVIDER_KEY}.")
OWN_KEY = "sk-the-tenants-own-key-0123456789"


def main_view(world):
    return next(each for each in world.api.get("/v1/providers").json()["data"] if each["id"] == "main")


def listen(world, client):
    body = {"name": "keys", "url": world.hook, "event_types": ["provider.key_refused"]}
    assert client.post("/v1/webhook_endpoints", json=body).is_success


def alarms(capsys):
    return sum('"KeysRefused":1' in line for line in capsys.readouterr().out.splitlines())


def states(world, jobs):
    return {(job["status"], job["waiting"] and job["waiting"]["reason"]) for job in map(world.get, jobs)}


@pytest.mark.parametrize("mend", ["replaced", "enabled again"])
def test_a_backlog_waits_after_a_few_refusals_says_why_and_runs_once_the_key_is_mended(world, mend):
    world.provider.default = lambda request: chat() if "sk-new" in request.headers["authorization"] else REFUSAL
    jobs = [world.submit(max_attempts=1) for _ in range(10)]
    world.run(5)

    assert states(world, jobs) == {("queued", "provider_refused_key")}
    assert len(world.provider.requests) <= 5
    if mend == "replaced":
        world.aws.client("secretsmanager").put_secret_value(SecretId=world.secret_name, SecretString="sk-new")
    else:
        world.provider.default = chat()
    world.run(70)
    assert states(world, jobs) == {("completed", None)}
    assert (main_view(world)["state"], main_view(world)["refused_keys"]) == ("ok", [])


def test_a_refusal_that_a_fallback_hides_shows_in_the_state_one_event_and_a_lasting_alarm(world, capsys):
    listen(world, world.api)
    world.provider.default = REFUSAL
    jobs = [world.finish(model="smart") for _ in range(2)]

    assert [[each["provider"] for each in job["attempts"]] for job in jobs] == [["main", "backup"], ["backup"]]
    view = main_view(world)
    assert (view["state"], view["refused_keys"][0]["message"]) == ("failing", "Incorrect API key provided: [key].")
    assert alarms(capsys) == 1
    world.run(125)
    assert alarms(capsys) == 2
    assert [(each["type"], each["data"]["id"]) for each in world.events] == [("provider.key_refused", "main")]
    assert isinstance(WebhookEvent(**world.events[0]).data, KeyRefusedEvent)
    assert PROVIDER_KEY not in json.dumps(world.aws.items())


def test_a_job_whose_fallback_is_down_returns_to_the_mended_target(world):
    world.provider.default, world.backup.default = REFUSAL, error(503)
    job_id = world.submit(model="smart")
    world.run(2 * MINUTE)
    world.provider.default = chat("Mended.")
    world.run(3 * MINUTE)

    assert world.get(job_id)["output_text"] == "Mended."


@pytest.mark.parametrize(("status", "about"), [(403, b"forbidden"), (401, b"forbidden"), (403, b"Bad request")])
def test_one_tenants_refusals_for_a_model_or_a_request_fail_its_jobs_and_stop_no_key(world, capsys, status, about):
    world.provider.default = lambda request: error(status) if about in request.body else chat()
    world.finish()
    acme, model = world.member("acme"), "forbidden" if about == b"forbidden" else "m"
    jobs = [world.submit("Bad request.", client=acme, model=model) for _ in range(6)]
    world.settle()

    assert {world.get(each)["error"]["code"] for each in jobs} == {"provider_refused_key"}
    assert (main_view(world)["state"], alarms(capsys)) == ("ok", 0)
    assert sum(PROMPT.encode() in each.body for each in world.provider.requests) <= 2
    assert world.finish()["status"] == "completed"


@pytest.mark.parametrize("settings", [{}, {"routes": {}}], ids=["another model is known", "none is"])
def test_a_forbidden_model_on_a_key_that_has_never_worked_fails_its_job_and_raises_no_alarm(world, capsys, settings):
    world.configure(**settings)
    refusal = error(403, "This key may not use that model.")
    world.provider.default = lambda request: refusal if b"forbidden" in request.body else chat()
    theirs = world.submit(client=world.member("acme"), model="forbidden")
    world.run(5)

    assert (states(world, [theirs]), main_view(world)["state"], alarms(capsys)) == ({("failed", None)}, "ok", 0)


@pytest.mark.parametrize(("settings", "words"), [({}, "Forbidden."), ({"routes": {}}, "Your API key has leaked.")])
def test_a_key_that_has_only_ever_had_a_403_holds_its_jobs(world, capsys, settings, words):
    world.configure(**settings)
    world.provider.default = error(403, words)
    job_id = world.submit(model="new")
    world.run(5)

    assert (states(world, [job_id]), alarms(capsys)) == ({("queued", "provider_refused_key")}, 1)


@pytest.mark.parametrize("reason", ["provider_refused_key", "provider_paused"])
def test_a_backlog_follows_its_route_to_another_provider(world, reason):
    def point_at(provider):
        world.api.put("/v1/routes/fast", json={"targets": [{"provider": provider, "model": "m"}]}).raise_for_status()

    point_at("main")
    world.provider.default = REFUSAL
    if reason == "provider_paused":
        world.api.post("/v1/providers/main/pause")
    jobs = [world.submit(model="fast") for _ in range(2)]
    world.run(10)
    assert states(world, jobs) == {("queued", reason)}

    point_at("backup")
    world.run(10)
    assert states(world, jobs) == {("completed", None)}


def test_a_tenants_refused_key_holds_only_that_tenant_and_never_gives_way_to_the_operators(world, capsys):
    acme = world.member("acme")
    listen(world, acme)
    world.provider.default = lambda request: error(401) if OWN_KEY in request.headers["authorization"] else chat()
    assert acme.put("/v1/tenants/acme/provider_keys/main", json={"api_key": OWN_KEY}).is_success
    theirs = world.submit("Acme's.", client=acme)
    world.run(65)

    assert states(world, [theirs]) == {("queued", "provider_refused_key")}
    assert {each.headers["authorization"] for each in world.provider.requests} == {f"Bearer {OWN_KEY}"}
    assert world.finish(client=world.member("other"))["status"] == "completed"
    view = main_view(world)
    assert (view["state"], [each["tenant"] for each in view["refused_keys"]], alarms(capsys)) == ("ok", ["acme"], 0)
    assert [each["data"]["tenant"] for each in world.events] == ["acme"]
    assert "refuses the key" in acme.get("/v1/tenants/acme/provider_keys").json()["data"][0]["problem"]
    new = acme.put("/v1/tenants/acme/provider_keys/main", json={"api_key": "sk-a-new-key-of-the-tenant-98765"})
    assert (new.json()["problem"], new.json()["key_worked_at"]) == (None, None)
    world.run(10)
    assert states(world, [theirs]) == {("completed", None)}
    assert acme.get("/v1/tenants/acme/provider_keys").json()["data"][0]["key_worked_at"]


def test_a_key_that_keeps_working_is_noted_once_an_hour(world):
    times = []
    for pause in (0, 10 * MINUTE, HOUR):
        world.clock.advance(pause)
        world.finish()
        times.append(main_view(world)["key_worked_at"])

    assert times[0] == times[1] < times[2]
    assert main_view(world)["key_hint"] == hint_of(PROVIDER_KEY)


def test_a_background_call_whose_polls_are_refused_names_the_key_and_a_retry_gets_the_paid_answer(world):
    world.configure(main={"background": True})
    world.provider.play(Reply({"id": "resp_provider", "object": "response", "status": "queued"}))
    world.provider.default = REFUSAL
    payload = {"model": "m", "input": "A question."}
    job_id = world.submit(payload=payload, endpoint="/v1/responses", timeout_seconds=3 * HOUR)
    wait(world, 10)
    assert main_view(world)["refused_keys"][0]["status_code"] == 401

    for hours, status in ((4, "in_progress"), (21, "failed")):
        world.clock.advance(hours * HOUR)
        world.drain()
        assert world.get(job_id)["status"] == status
    assert world.get(job_id)["error"]["code"] == "provider_refused_key"
    world.provider.default = response("Paid for.")
    world.api.post(f"/v1/jobs/{job_id}/retry")
    wait(world, 5 * MINUTE)

    assert world.get(job_id)["output_text"] == "Paid for."
    assert [each.path for each in world.provider.requests].count("/v1/responses") == 1


def test_the_discount_returns_with_a_key_that_was_refused_for_an_upload(world):
    simulator = priced_simulator(world)
    simulator.before("upload_file", error(401), times=3)
    [job_id] = submit_all(world, 1)
    wait(world, 35)
    assert main_view(world)["state"] == "failing"

    wait(world, 20 * MINUTE)
    assert ways(world.get(job_id)) == [("provider_batch", "completed")]
    assert main_view(world)["state"] == "ok"


def test_the_test_command_makes_one_call_and_gives_the_providers_words_without_the_key(world, monkeypatch):
    llmjobs = Terminal(world, monkeypatch)
    world.api.post("/v1/providers/main/pause")

    assert "answered" in llmjobs("providers", "test", "main")
    assert [(each.json["model"], each.json["max_tokens"]) for each in world.provider.requests] == [("m", 1)]
    world.provider.default = REFUSAL
    assert "Incorrect API key provided: [key]." in llmjobs("providers", "test", "main", status=1)
    world.provider.default = Reply(REFUSAL.body)
    assert "[key]" in llmjobs("providers", "test", "main", status=1)
    assert "Tested provider main" in llmjobs("audit")


def test_a_test_for_a_tenant_uses_its_own_key(world, monkeypatch):
    llmjobs = Terminal(world, monkeypatch)
    world.finish(client=world.member("acme"))
    world.api.put("/v1/tenants/acme/provider_keys/main", json={"api_key": OWN_KEY})

    assert "acme's key" in llmjobs("providers", "test", "main", "--tenant", "acme")
    assert world.provider.requests[-1].headers["authorization"] == f"Bearer {OWN_KEY}"
    assert "no tenant acne" in llmjobs("providers", "test", "main", "--tenant", "acne", status=2)


def test_a_test_that_no_worker_takes_ends_and_says_so(world):
    test = world.api.post("/v1/providers/main/tests", json={}).json()
    world.clock.advance(91)
    world.drain()

    assert world.api.get(f"/v1/providers/main/tests/{test['id']}").json()["code"] == "expired"
    assert world.provider.requests == []
