"""What exists can be found, and what is held up or left out says why."""

import pytest

from llmjobs import limits
from llmjobs.tenants.store import find_tenant
from tests.support.batches import Batches, line, lines
from tests.support.economy import PRICES, priced_simulator, submit_all, until_sent, wait
from tests.support.servers import error
from tests.support.terminal import Terminal


def found(client, text):
    return [(each["id"], each["by"]) for each in client.get("/v1/search", params={"q": text}).json()["data"]]


def listed(client, path, field="id", **query):
    return [each[field] for each in client.get(path, params=query).raise_for_status().json()["data"]]


def notices(client, **query):
    shown = client.get("/v1/notices", params=query).json()["data"]
    return [(each["reason"], each["tenant"], each["provider"]) for each in shown]


def test_a_search_takes_an_id_in_any_form_and_a_reference_that_looks_like_one(world):
    acme, other = world.member("acme"), world.member("other")
    job = world.submit(client=acme)
    pointing = world.submit(client=other, reference=job)

    assert found(world.api, f" {job} ") == [(job, "id"), (pointing, "reference")]
    assert (found(acme, job), found(other, job)) == ([(job, "id")], [(pointing, "reference")])
    assert found(acme, job.replace("job_", "resp_")) == [(job, "id")]
    for short in (f"job_…{job[-10:]}", f"job_...{job[-10:]}", job[-10:]):
        assert (found(acme, short), found(other, short)) == ([(job, "short_id")], [])
    assert (found(world.api, "ACME"), found(other, "acme")) == ([("acme", "name")], [])


def test_a_search_says_when_there_may_be_more(world, monkeypatch):
    monkeypatch.setattr("llmjobs.search.searching._IDS_COMPARED", 1)
    monkeypatch.setattr("llmjobs.search.searching._SHOWN", 1)
    older = world.submit(reference="order")
    world.clock.advance(1)
    world.submit(reference="order")

    short, shared = (world.api.get("/v1/search", params={"q": text}).json() for text in (older[-10:], "order"))

    assert (short["data"], short["stopped_short"]) == ([], True)
    assert (len(shared["data"]), shared["more_with_reference"]) == (1, ["job"])


def test_a_list_overlooks_a_space_after_a_custom_id_and_a_bulk_action_does_not(world):
    Batches(world).finish(line("a ") + line("b"))

    assert listed(world.api, "/v1/jobs", "custom_id", custom_id="a") == ["a "]
    assert listed(world.api, "/v1/jobs", "custom_id", custom_id="b ") == ["b"]
    assert world.api.post("/v1/bulk/delete", json={"custom_id": "a"}).json()["ids"] == []


@pytest.mark.parametrize(("cap", "code"), [(0.001, "cost_cap_reached"), (None, "batch_expired")])
def test_the_results_of_a_batch_have_the_lines_that_never_started(world, monkeypatch, cap, code):
    monkeypatch.setattr("llmjobs.batches.validation.STRETCH_LINES", 3)
    world.configure(main=PRICES, batches={"window": 1})
    if not cap:
        world.api.post("/v1/providers/main/pause")
    batches, terminal = Batches(world), Terminal(world, monkeypatch)
    batch = batches.start(lines(12, max_tokens=20), completion_window="1m", extra_body={"max_cost_usd": cap})
    world.run(130)
    path, results, page = f"/v1/batches/{batch.id}/results", [], {"has_more": True, "last_id": "0"}

    while page["has_more"]:
        page = world.api.get(path, params={"limit": 2, "after": page["last_id"]}).json()
        results += page["data"]

    assert [each["custom_id"] for each in results] == [f"r{number}" for number in range(12)]
    assert {each["error"]["code"] for each in results if not each["started"]} == {code}
    jobs = listed(world.api, "/v1/jobs", batch_id=batch.id)
    assert jobs[::-1] + listed(world.api, path, unstarted=True) == [each["id"] for each in results]
    assert listed(world.api, path, "line", unstarted=True, custom_id="r11") == [12]
    assert ("cost_cap_reached" in terminal("batches", "get", batch.id)) == bool(cap)


def test_a_bulk_retry_names_the_batches_whose_lines_it_leaves(world, monkeypatch):
    world.provider.default = error(400)
    batch, terminal = Batches(world).finish(lines(2)), Terminal(world, monkeypatch)

    reply = world.api.post("/v1/bulk/retry", json={"dry_run": True}).json()

    assert (reply["ids"], reply["skipped"], reply["left_to_parents"]) == ([], [], {batch.id: 2})
    assert world.member("other").post("/v1/bulk/retry", json={}).json()["left_to_parents"] == {}
    assert f"llmjobs batches retry {batch.id}" in terminal("bulk", "retry", "--all")


def test_jobs_are_listed_and_cancelled_by_what_they_wait_for(world):
    paused = world.submit(client=world.member("acme"))
    world.api.post("/v1/tenants/acme/pause")
    world.drain()
    fresh = world.submit()

    assert listed(world.api, "/v1/jobs", waiting_for="starting") == [fresh]
    assert world.api.post("/v1/bulk/cancel", json={"waiting_for": "tenant_paused"}).json()["ids"] == [paused]
    assert listed(world.api, "/v1/jobs", waiting_for="tenant_paused") == []


def test_a_provider_batch_shows_the_providers_progress_and_its_jobs(world):
    simulator = priced_simulator(world)
    simulator.tell(batch_seconds=20, stall_at=0.5)
    ids = submit_all(world, 1)
    world.clock.advance(1)
    world.submit()
    world.clock.advance(1)
    ids += submit_all(world, 1, "other")
    until_sent(world, simulator)
    wait(world, 60)

    [sent] = world.api.get("/v1/provider_batches").json()["data"]

    assert (sent["answered_at_provider"], sent["imported"], sent["progress_at"] > sent["created_at"]) == (1, 0, True)
    assert listed(world.api, f"/v1/provider_batches/{sent['id']}/jobs") == ids[::-1]
    assert found(world.api, sent["provider_batch_id"]) == [(sent["id"], "provider_batch_id")]
    assert found(world.member("other"), sent["provider_batch_id"]) == []


def test_notices_say_what_holds_a_tenant_up_and_nothing_of_others(world):
    acme, other = world.member("acme"), world.member("other")
    world.api.put("/v1/providers/theirs", json={"base_url": f"{world.backup.url}/v1", "tenants": ["other"]})
    world.api.post("/v1/tenants/acme", json={"monthly_budget_usd": 0})
    for name in ("tenants/other", "providers/main", "providers/theirs"):
        world.api.post(f"/v1/{name}/pause").raise_for_status()

    assert notices(acme) == [("monthly_budget", "acme", None), ("provider_paused", None, "main")]
    assert notices(world.api, tenant="acme") == notices(acme)
    assert set(notices(world.api)) == {*notices(acme), *notices(other)}
    assert ("provider_paused", None, "theirs") in notices(other)


def test_in_a_new_month_notices_review_only_the_budgets_that_were_spent(world):
    for name, budget in {"idle": 5, "blocked": 0}.items():
        world.api.post("/v1/tenants", json={"id": name, "monthly_budget_usd": budget}).raise_for_status()
    before = find_tenant(world.service().table, "idle")
    world.clock.advance(31 * limits.DAY)

    assert notices(world.api) == [("monthly_budget", "blocked", None)]
    assert find_tenant(world.service().table, "idle") == before


def test_a_refused_key_is_a_notice_only_to_those_whose_calls_use_it(world):
    acme, other = world.member("acme"), world.member("other")
    acme.put("/v1/tenants/acme/provider_keys/main", json={"api_key": "sk-the-tenants-own"}).raise_for_status()
    world.provider.default = error(401)
    world.submit(client=acme)
    world.run(5)

    assert notices(acme) == notices(world.api) == [("provider_refused_key", "acme", "main")]
    assert notices(other) == []


def test_an_outage_is_a_notice_while_a_tenants_jobs_wait_for_it(world):
    acme, other = world.member("acme"), world.member("other")
    world.provider.default = error(503)
    for _ in range(6):
        world.submit(client=acme)
    world.run(10)

    assert (notices(acme), notices(other)) == ([("provider_unavailable", None, "main")], [])
    acme.post("/v1/bulk/cancel", json={}).raise_for_status()
    assert notices(world.api) == []
