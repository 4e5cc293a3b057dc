"""Signing in, what each role sees, and the admin's controls."""

import pytest
from playwright.sync_api import expect

from tests.support.console import Console
from tests.support.runs import ASK, BUCKETS


@pytest.mark.parametrize(("prefix", "ending"), [("", ""), ("", "/"), ("/a/console/b", "/")])
def test_the_console_works_under_any_prefix_with_or_without_a_slash(browser, world, prefix, ending):
    world.submit()
    with Console(browser, world, prefix) as console:
        console.sign_in(at=f"{ending}#/jobs")

        expect(console.rows).to_have_count(1)
        assert console.complaints == []


def test_a_member_sees_its_own_tenant_and_no_admin_screen(world, console):
    key = world.key("acme")
    own, other = world.submit(client=world.client(key)), world.submit()
    world.sweep()
    console.sign_in(key)

    screens = console.page.get_by_role("navigation", name="Screens").get_by_role("link")
    expect(screens).to_have_text(
        ["Overview", "Jobs", "Batches", "Workflows", "Runs", "Schedules", "Webhooks", "Provider keys", "Usage"]
    )
    expect(console.main.locator(".stat strong").first).to_have_text("1")
    expect(console.main).not_to_contain_text("Providers")
    console.visit("jobs")
    expect(console.rows).to_contain_text(own[-10:])
    console.visit("keys")
    expect(console.main).to_contain_text("This page needs an admin key.")
    console.visit(f"jobs/{other}")
    expect(console.main).to_contain_text(f"There is no job {other}")
    console.forgive(404)


def test_a_revoked_key_is_signed_out_and_cannot_sign_in_again(world, console):
    made = world.api.post("/v1/keys", json={"tenant": "acme"}).json()
    console.sign_in(made["key"])
    world.api.delete(f"/v1/keys/{made['id']}")

    console.follow("Usage")
    expect(console.page.get_by_role("alert")).to_contain_text("has been revoked")
    for key, problem in [("a key…", "Copy it again"), (made["key"], "has been revoked")]:
        console.page.get_by_label("API key").fill(key)
        console.press("Sign in")
        expect(console.page.get_by_role("alert")).to_contain_text(problem)

    assert console.page.evaluate("sessionStorage.length") == 0
    console.forgive(401)


def test_signing_out_forgets_the_key(console):
    console.sign_in()

    console.press("Sign out")

    expect(console.page.get_by_label("API key")).to_be_empty()
    assert console.page.evaluate("sessionStorage.length + localStorage.length + document.cookie.length") == 0


def test_a_key_is_shown_once_and_can_be_revoked(world, console):
    world.member("acme")
    console.sign_in(at="#/keys")
    console.press("New key")
    console.dialog.get_by_role("textbox", name="Name Who").fill("Helpdesk")
    console.dialog.get_by_label("Tenant").select_option("acme")
    console.press("Create key")
    key = console.dialog.locator("code").inner_text()
    console.press("Done")
    assert world.client(key).get("/v1/me").json()["tenant"] == "acme"

    console.press("Revoke Helpdesk")
    assert key not in console.page.content()
    console.press("Revoke key")

    console.told("revoked")
    assert world.client(key).get("/v1/me").status_code == 401


def test_a_refused_setting_is_explained_and_the_others_are_kept(world, console):
    world.api.post("/v1/tenants", json={"id": "acme", "allowed_models": [], "max_in_flight": 3})
    console.sign_in(at="#/tenants")
    console.press("Edit acme")
    console.dialog.get_by_label("Monthly budget").fill("12.5")
    console.dialog.get_by_label("Retention").fill("31")
    console.press("Save")
    expect(console.dialog.get_by_role("alert")).to_contain_text("may be 30 at most")

    console.dialog.get_by_label("Retention").fill("")
    console.press("Save")

    console.told("Saved acme.")
    tenant = world.api.get("/v1/tenants/acme").json()
    assert (tenant["monthly_budget_usd"], tenant["max_in_flight"], tenant["allowed_models"]) == (12.5, 3, [])
    console.forgive(400)


@pytest.mark.parametrize(("screen", "name"), [("overview", "main"), ("tenants", "default")])
def test_a_provider_or_a_tenant_can_be_paused_and_resumed(world, console, screen, name):
    console.sign_in(at=f"#/{screen}")
    console.press(f"Pause {name}")
    console.press("Pause", within=console.dialog)
    console.told(f"Paused {name}.")
    job_id = world.submit()
    world.drain()
    assert world.get(job_id)["waiting"]["reason"].endswith("_paused")

    console.press(f"Resume {name}")
    console.told(f"Resumed {name}.")

    world.run(70)
    assert world.get(job_id)["status"] == "completed"


def test_revoking_a_key_shows_its_schedules(world, console):
    world.configure(buckets=BUCKETS)
    key = world.api.post("/v1/keys", json={"tenant": "acme", "name": "Nightly"}).json()
    body = {"cron": "30 2 * * *", "run": {"input": {"s3": "s3://data/rows.csv"}, "request": ASK}}
    made = world.client(key["key"]).post("/v1/schedules", json=body).json()
    console.sign_in(at="#/keys")

    console.press("Revoke Nightly")
    console.press("Revoke key")

    expect(console.page.get_by_role("dialog", name="Its schedules")).to_contain_text(made["id"])
    console.press("Done")
    console.told("revoked")
