import json

import pytest

from llmjobs import limits
from llmjobs.tenants.keys import find_key
from llmjobs.tenants.store import Tenant
from tests.support.servers import USAGE, chat, error

PRICED = {"models": {"m": {"prices": {"input": 1000, "output": 5000, "cached_input": 100}}}}


def usage(client):
    return client.get("/v1/usage").json()["data"]


def test_a_key_is_shown_once_stored_hashed_and_stops_soon_after_it_is_revoked(world):
    made = world.api.post("/v1/keys", json={"tenant": "acme", "role": "member"}).json()
    member = world.client(made["key"])
    assert member.get("/v1/me").json()["tenant"] == "acme"
    assert made["key"] not in json.dumps([world.aws.items(), world.api.get("/v1/keys").json()])
    warm = world.services.pop("api")

    world.api.delete(f"/v1/keys/{made['id']}")
    world.services["api"] = warm
    world.clock.advance(30)

    assert member.get("/v1/jobs").status_code == 401
    assert world.api.get("/v1/keys?tenant=acme").json()["data"][0]["revoked_at"]


def test_a_repeated_create_shows_the_same_key_to_the_same_caller_until_it_is_revoked(world):
    def create(client):
        return client.post("/v1/keys", json={"tenant": "acme"}, headers={"idempotency-key": "k"}).json()

    first = create(world.api)

    assert create(world.api) == first
    assert world.client(first["key"]).get("/v1/me").json()["id"] == first["id"]
    assert first["key"] not in json.dumps(world.aws.items())
    assert create(world.client(world.key("default", "admin")))["id"] != first["id"]
    world.api.delete(f"/v1/keys/{first['id']}")
    assert create(world.api)["id"] != first["id"]


def test_after_an_hour_nothing_that_is_kept_can_show_a_key_again(world):
    def create():
        return world.api.post("/v1/keys", json={"tenant": "acme"}, headers={"idempotency-key": "k"}).json()

    first = create()
    assert [item["pk"]["S"].partition("#")[0] for item in world.aws.items() if "salt" in str(item)] == ["receipt"]
    world.clock.advance(limits.HOUR)

    assert create()["key"] != first["key"]


def test_tenants_can_be_narrowed_to_those_with_a_provider_key(world):
    world.member("acme").put("/v1/tenants/acme/provider_keys/main", json={"api_key": "sk-the-tenants-own"})
    other, path = world.member("other"), "/v1/tenants?with_own_keys=true"

    assert [each["id"] for each in world.api.get(path).json()["data"]] == ["acme"]
    assert other.get(path).json()["data"] == []


def test_keys_are_paged_newest_first_with_those_of_earlier_releases(world):
    table, made, listed = world.service().table, [], []
    for number in range(7):
        world.clock.advance(1)
        made.append(world.api.post("/v1/keys", json={"tenant": "acme"}).json()["id"])
        if number < 4:
            table.put(find_key(table, made[-1]).but(position=""))
    world.api.delete(f"/v1/keys/{made[0]}")

    for _ in range(4):
        page = world.api.get("/v1/keys?tenant=acme&limit=2" + (f"&after={listed[-1]}" if listed else "")).json()
        listed += [key["id"] for key in page["data"]]

    assert (listed, page["has_more"]) == (made[::-1], False)


def test_a_new_name_that_differs_only_in_case_is_refused_and_stored_twins_still_work(world):
    world.member("acme")

    for path, body in [("tenants", {"id": "Acme"}), ("keys", {"tenant": "ACME"})]:
        refused = world.api.post(f"/v1/{path}", json=body).json()["error"]
        assert refused["message"] == "There is a tenant acme already. Use that spelling, or another name."
    world.service().table.put(Tenant(id="Acme"))
    assert world.api.post("/v1/keys", json={"tenant": "Acme"}).json()["tenant"] == "Acme"


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        ("tenants", {"id": "Acme Corp"}, "id: must be 1 to 64 letters, digits, dots, dashes or underscores, and"),
        ("tenants", {"id": "acme", "max_in_flight": 0}, "max_in_flight: must be at least 1"),
        ("keys", {"name": "  "}, "name: must have more than spaces"),
        ("keys", {"name": "n" * 101}, "name: must have at most 100 characters"),
        ("webhook_endpoints", {"name": " "}, "name: must have more than spaces"),
    ],
)
def test_a_slip_is_refused_in_plain_words(world, path, body, message):
    assert world.api.post(f"/v1/{path}", json=body).json()["error"]["message"].startswith(message)


@pytest.mark.parametrize("authorization", ["", "Bearer", "Bearer wrong", "Basic abc"])
def test_a_request_without_a_good_key_is_refused(world, authorization):
    assert world.client().get("/v1/jobs", headers={"authorization": authorization}).status_code == 401


def test_members_see_their_own_tenant_and_admins_see_all(world):
    acme = world.member("acme")
    theirs, ours = world.submit(client=acme), world.submit()
    world.run(60)

    def ids(client, path):
        return {each["id"] for each in client.get(path).json()["data"]}

    assert (ids(acme, "/v1/jobs"), ids(world.api, "/v1/jobs")) == ({theirs}, {theirs, ours})
    assert (ids(acme, "/v1/tenants"), ids(world.api, "/v1/tenants")) == ({"acme"}, {"acme", "default"})
    assert ([row["tenant"] for row in usage(acme)], len(usage(world.api))) == (["acme"], 2)
    assert acme.get("/v1/jobs?tenant=default").status_code == 403


def test_settings_change_one_at_a_time_and_null_removes_one(world):
    assert (
        world.api.post("/v1/tenants", json={"id": "acme", "max_in_flight": 3, "retention_days": 2}).status_code == 200
    )

    changed = world.api.post("/v1/tenants/acme", json={"retention_days": None, "monthly_budget_usd": 5}).json()

    assert (changed["max_in_flight"], changed["retention_days"], changed["monthly_budget_usd"]) == (3, None, 5)
    assert world.api.post("/v1/tenants", json={"id": "acme"}).status_code == 409
    assert world.api.post("/v1/tenants/acme", json={"retention_days": 31}).json()["error"]["param"] == "retention_days"


def test_only_allowed_models_may_be_asked_for_or_fallen_back_to(world):
    world.api.post("/v1/tenants/default", json={"allowed_models": ["smart"]})

    for body in ({"model": "m"}, {"model": "smart", "fallback_models": ["m"]}):
        assert world.api.post("/v1/jobs", json=body | {"prompt": "Hi"}).json()["error"]["code"] == "model_not_allowed"
    assert world.finish(model="smart")["status"] == "completed"


def test_past_the_cap_on_unfinished_jobs_submit_names_it(world):
    world.api.post("/v1/tenants/default", json={"max_unfinished_jobs": 2})
    first = world.submit(idempotency_key="k")
    world.clock.advance(5)
    world.submit()

    refused = world.api.post("/v1/jobs", json={"model": "m", "prompt": "Hi"})

    assert (refused.status_code, refused.json()["error"]["code"]) == (429, "max_unfinished_jobs")
    assert world.submit(idempotency_key="k") == first
    world.run(2)
    assert world.finish()["status"] == "completed"


def test_past_the_budget_no_paid_call_starts_until_it_is_raised(world):
    world.configure(main={"models": PRICED["models"] | {"other": {"prices": {"input": 1}}}})
    world.api.post("/v1/tenants/default", json={"monthly_budget_usd": 0.1})
    world.provider.play(error(429, headers={"retry-after": "100"}))
    waiting = world.submit(model="other")
    world.drain()
    world.submit()
    world.run(200)

    refused = world.api.post("/v1/jobs", json={"model": "m", "prompt": "Hi"})
    assert (refused.status_code, refused.json()["error"]["code"]) == (429, "monthly_budget_usd")
    assert (world.get(waiting)["waiting"]["reason"], len(world.provider.requests)) == ("monthly_budget", 2)

    world.api.post("/v1/tenants/default", json={"monthly_budget_usd": 1})
    world.run(70)
    assert world.get(waiting)["status"] == "completed"


def test_the_budget_starts_afresh_each_month(world):
    world.configure(main=PRICED)
    world.api.post("/v1/tenants/default", json={"monthly_budget_usd": 0.1})
    world.finish()
    world.sweep()

    world.clock.advance(21 * limits.DAY)

    assert world.finish()["status"] == "completed"


def test_a_paused_tenants_jobs_wait(world):
    world.api.post("/v1/tenants/default/pause")
    held, others = world.submit(), world.submit(client=world.member("other"))
    world.run(10)
    assert (world.get(held)["waiting"]["reason"], world.get(others)["status"]) == ("tenant_paused", "completed")

    world.api.post("/v1/tenants/default/resume")
    world.run(60)

    assert world.get(held)["status"] == "completed"


def test_a_tenant_can_have_a_shorter_retention(world):
    world.api.post("/v1/tenants/default", json={"retention_days": 1})
    job_id = world.finish("x" * 20_000)["id"]
    world.sweep()

    world.clock.advance(limits.DAY)
    world.sweep()

    assert (world.api.get(f"/v1/jobs/{job_id}").status_code, world.aws.objects()) == (404, [])


def test_every_attempt_is_metered_and_totals_are_counted_once(world):
    world.configure(main=PRICED)
    world.provider.play(chat(""), chat(usage=USAGE | {"prompt_tokens_details": {"cached_tokens": 90}}))
    job = world.finish()
    world.api.delete(f"/v1/jobs/{world.finish()['id']}")
    world.run(180)

    assert [attempt["usage"]["cost_usd"] for attempt in job["attempts"]] == [0.2, 0.119]
    assert usage(world.api) == [
        {
            "day": "2026-06-10",
            "tenant": "default",
            "tenant_erased_at": None,
            "provider": None,
            "tag": None,
            "model": "m",
            "jobs": 2,
            "calls": 3,
            "input_tokens": 300,
            "output_tokens": 60,
            "cached_tokens": 90,
            "reasoning_tokens": 0,
            "cost_usd": 0.519,
            "saved_usd": 0,
            "own_key_cost_usd": 0,
            "incomplete": False,
        }
    ]


def test_an_unknown_price_or_count_is_null_and_marks_the_total(world):
    unpriced = world.finish()
    world.provider.play(chat(usage=None))
    unmetered, known = world.finish(model="gpt-4o"), world.finish(model="gpt-4o")
    world.sweep()

    assert (unpriced["usage"]["cost_usd"], unmetered["usage"]["input_tokens"]) == (None, None)
    # Priced as the model that was called, although the provider answered under another name.
    assert known["usage"]["cost_usd"] == pytest.approx(100 * 2.5e-6 + 20 * 10e-6)
    assert [(row["model"], row["cost_usd"], row["incomplete"]) for row in usage(world.api)] == [
        ("gpt-4o", pytest.approx(known["usage"]["cost_usd"] + unmetered["usage"]["cost_usd"]), True),
        ("m", None, True),
    ]


def test_thinking_that_only_the_total_shows_is_counted(world):
    world.provider.play(chat(usage=USAGE | {"total_tokens": 500}))

    assert world.finish()["usage"]["output_tokens"] == 400
