import json

from llmjobs import limits
from llmjobs.api.app import all_routes
from llmjobs.api.auditing import is_audited
from llmjobs.audit.words import WORDS
from llmjobs_cli.deploy.api_keys import create_with_credentials
from tests.faults.injection import reply
from tests.support.batches import Batches, line
from tests.support.terminal import Terminal

MARK = "zzprivatezz"


def trail(world, **query):
    return world.api.get("/v1/audit_log", params={"limit": 100} | query).json()["data"][::-1]


def test_each_change_and_erasure_names_its_key_and_holds_no_value(world):
    admin, start = world.api.get("/v1/me").json()["id"], int(world.clock.now())

    def act(client, method, path, body=None):
        world.clock.advance(1)
        return client.request(method, path, json=body).raise_for_status().json()

    act(world.api, "POST", "/v1/tenants", {"id": "acme"})
    act(world.api, "POST", "/v1/tenants/acme", {"allowed_models": ["m", MARK], "max_in_flight": 3})
    key = act(world.api, "POST", "/v1/keys", {"tenant": "acme", "name": MARK})
    member, hook = (
        world.client(key["key"]),
        {"name": MARK, "url": f"{world.hook}/{MARK}", "event_types": ["job.failed"]},
    )
    endpoint = act(member, "POST", "/v1/webhook_endpoints", hook)
    act(world.api, "POST", "/v1/providers/main/pause")
    jobs = [world.submit(MARK, client=member) for _ in range(2)]
    act(member, "POST", "/v1/bulk/cancel", {"status": "queued", "dry_run": True})
    act(member, "POST", "/v1/bulk/cancel", {"status": "queued"})
    act(member, "DELETE", f"/v1/jobs/{jobs[0]}")
    act(world.api, "DELETE", f"/v1/keys/{key['id']}")

    entries = trail(world)
    assert [(e["key_id"], e["action"], e["subject"] or e["count"], e["created_at"] - start) for e in entries] == [
        (admin, "POST /v1/tenants", "acme", 1),
        (admin, "POST /v1/tenants/{tenant_id}", "acme", 2),
        (admin, "POST /v1/keys", key["id"], 3),
        (key["id"], "POST /v1/webhook_endpoints", endpoint["id"], 4),
        (admin, "POST /v1/providers/{provider}/pause", "main", 5),
        (key["id"], "POST /v1/bulk/cancel", 2, 7),
        (key["id"], "DELETE /v1/jobs/{job_id}", jobs[0], 8),
        (admin, "DELETE /v1/keys/{key_id}", key["id"], 9),
    ]
    assert entries[1]["fields"] == ["allowed_models", "max_in_flight"]
    assert all(each["confirmed"] for each in entries)
    rows = json.dumps([item for item in world.aws.items() if item.get("kind") == {"S": "audit"}])
    assert not [secret for secret in (MARK, key["key"], endpoint["signing_secret"]) if secret in rows]
    assert len(trail(world, tenant="acme")) == 3
    assert trail(world, created_after=start + 2, created_before=start + 4) == entries[1:3]


def test_a_refused_request_leaves_no_entry_and_members_cannot_read_the_trail(world):
    member = world.member("acme")

    assert member.delete(f"/v1/jobs/{world.submit()}").status_code == 404
    assert member.post("/v1/tenants/acme/pause").status_code == 403
    assert member.get("/v1/audit_log").status_code == 403
    assert trail(world) == []


def refuse_writes(world, text):
    def intercept(call, perform):
        return reply(500) if call.operation == "PutItem" and text in call.request.body else perform()

    world.aws.intercept = intercept


def test_nothing_changes_without_an_entry_and_a_change_that_broke_off_is_unconfirmed(world):
    world.expect_errors("ClientError", during="request")
    refuse_writes(world, b"aud_")
    assert world.api.post("/v1/tenants/default/pause").status_code == 503
    assert not world.api.get("/v1/tenants/default").json()["paused"]

    refuse_writes(world, b'"tenants"')
    assert world.api.post("/v1/tenants/default/pause").status_code == 503
    assert [(each["subject"], each["confirmed"]) for each in trail(world)] == [("default", False)]


def test_entries_outlast_the_longest_retention(world):
    world.api.post("/v1/tenants/default/pause")

    world.clock.advance(limits.RETENTION_DAYS * limits.DAY)
    assert len(trail(world)) == 1
    world.clock.advance(36 * limits.DAY)
    assert trail(world) == []


def test_every_route_that_changes_settings_or_erases_is_audited():
    settings = ("/v1/tenants", "/v1/keys", "/v1/providers", "/v1/webhook_", "/v1/bulk", "/v1/dead_letters")
    changing = [r for r in all_routes() if r.method == "DELETE" or (r.method != "GET" and r.path.startswith(settings))]

    assert [each.path for each in changing if not is_audited(each)] == ["/v1/webhook_endpoints/{endpoint_id}/test"]


def test_every_audited_route_has_words():
    assert set(WORDS) == {f"{route.method} {route.path}" for route in all_routes() if is_audited(route)}


def test_what_an_admin_did_to_a_tenant_is_found_under_it(world, monkeypatch):
    key, other = world.key("acme"), world.member("other")
    batch, job = Batches(world, key).start(line("a")), world.submit(client=world.client(key))
    world.submit(client=world.client(key)), world.submit(client=other)

    def act(method, path, body=None):
        world.clock.advance(1)
        return world.api.request(method, path, json=body).raise_for_status().json()

    act("POST", "/v1/tenants/acme", {"monthly_budget_usd": 5})
    act("POST", "/v1/tenants/other/pause")
    made = act("POST", "/v1/keys", {"tenant": "acme"})
    act("DELETE", f"/v1/jobs/{job}")
    erasure = act("DELETE", f"/v1/batches/{batch.id}")["erasure"]["id"]
    act("POST", "/v1/providers/main/pause")
    act("POST", "/v1/bulk/cancel", {"status": "queued"})

    assert [(each["summary"], each["done_to"], each["erasure_id"]) for each in trail(world, concerns="acme")] == [
        ("Changed tenant acme", ["acme"], None),
        (f"Created API key {made['id']}", ["acme"], None),
        (f"Deleted job {job}", ["acme"], None),
        (f"Deleted batch {batch.id}", ["acme"], erasure),
        ("Cancelled jobs in bulk: 2", ["acme", "other"], None),
    ]
    monkeypatch.setattr("llmjobs.aws.indexes.ROWS_PER_SEARCH", 2)
    assert len(Terminal(world, monkeypatch)("audit", "--tenant", "acme", "--json").splitlines()) == 5


def test_the_command_finds_who_changed_a_thing(world, monkeypatch):
    terminal, admin = Terminal(world, monkeypatch), world.api.get("/v1/me").json()["id"]
    terminal("tenants", "create", "acme")
    terminal("providers", "pause", "main")
    create_with_credentials(world.service(), "acme", "member")

    shown = terminal("audit", "--subject", "acme", "--since", "2020-01-01")

    assert (admin in shown, "Created tenant acme" in shown, "main" in shown) == (True, True, False)
    assert json.loads(terminal("audit", "--key", "aws", "--json"))["action"] == "POST /v1/keys"
