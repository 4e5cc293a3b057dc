"""What a company's account adds."""

from tests.support.bus import Bus


def events_go_to_a_bus(world):
    bus = Bus(world)
    world.perform = bus.answer
    job_id = world.submit(idempotency_key="k")
    world.rest()

    assert len({each["id"] for each in bus.events if each["data"]["id"] == job_id}) == 1
    world.acknowledged += bus.events


def changes_are_audited(world):
    world.ask("POST", "/v1/tenants/default/pause")
    world.ask("DELETE", "/v1/jobs/job_unknown", refusals=[404])

    world.catch_up()
    entries = world.ask("GET", "/v1/audit_log").json()["data"]
    assert "POST /v1/tenants/{tenant_id}/pause" in [each["action"] for each in entries]
    assert world.ask("GET", "/v1/notices").json()["data"][0]["reason"] == "tenant_paused"
    assert world.ask("GET", "/v1/search?q=default").json()["data"][0]["object"] == "tenant"


def a_provider_and_a_route_are_put_and_deleted(world):
    world.ask("PUT", "/v1/providers/new", {"base_url": f"{world.backup.url}/v1", "api_key": "sk-stored-key"})
    world.ask("PUT", "/v1/routes/new-*", {"targets": [{"provider": "new"}]})
    assert "new-*" in [each["id"] for each in world.ask("GET", "/v1/routes").json()["data"]]

    # A delete whose reply was lost finds nothing when it is repeated.
    world.ask("DELETE", "/v1/routes/new-*", refusals=[404])
    world.ask("DELETE", "/v1/providers/new", refusals=[404])
    assert "new" not in [each["id"] for each in world.ask("GET", "/v1/providers").json()["data"]]


def a_tenants_own_key_pays(world):
    keys = "/v1/tenants/default/provider_keys"
    world.ask("PUT", f"{keys}/main", {"api_key": "sk-the-tenants-own"})
    world.submit(idempotency_key="k")
    world.rest()

    assert {each.headers["authorization"] for each in world.provider.requests} == {"Bearer sk-the-tenants-own"}
    world.ask("DELETE", f"{keys}/main", refusals=[404])
    assert world.ask("GET", keys).json()["data"] == []


ALL = [events_go_to_a_bus, changes_are_audited, a_provider_and_a_route_are_put_and_deleted, a_tenants_own_key_pays]
