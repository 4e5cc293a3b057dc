"""Providers, routes and tenants' own keys, with no terminal."""

import re

from playwright.sync_api import expect

from tests.support.servers import chat, error

KEY = "sk-a-key-that-is-typed-once-4321"


def fill(console, values):
    for label, text in values.items():
        console.dialog.get_by_label(label).first.fill(text)


def run_test(world, console, button, model=""):
    console.press(button)
    fill(console, {"Model": model})
    console.press("Test", within=console.dialog)
    expect(console.dialog).to_contain_text("Waiting for a worker")
    world.drain()
    expect(console.dialog).not_to_contain_text("Waiting for a worker")
    said = console.dialog.inner_text()
    console.press("Done")
    return said


def settings_of(world, name):
    return next(each["settings"] for each in world.api.get("/v1/providers").json()["data"] if each["id"] == name)


def holds_key(console):
    return KEY in console.page.evaluate("document.documentElement.outerHTML + JSON.stringify(sessionStorage)")


def test_a_provider_is_added_tested_edited_and_removed(world, console):
    address = f"{world.backup.url}/v2"
    console.sign_in(at="#/providers")
    console.press("New provider")
    fill(console, {"Name": "Main", "Address": address, "API key": KEY})
    console.press("Add")
    expect(console.dialog.get_by_role("alert")).to_have_text("There is already a provider main.")
    fill(console, {"Name": "my-gateway"})
    console.press("Add")
    console.follow("my-gateway")
    expect(console.card("Key")).to_contain_text("…4321")
    assert not holds_key(console)

    assert "The provider answered." in run_test(world, console, "Test my-gateway", "b")
    assert world.backup.requests[-1].headers["authorization"] == f"Bearer {KEY}"

    console.press("Edit")
    fill(console, {"Requests a minute": "600"})
    world.api.put("/v1/providers/my-gateway", json={"base_url": address, "max_in_flight": 3})
    console.press("Save")
    expect(console.card("Details")).to_contain_text("600 requests/min · 3 in flight")
    console.press("Set prices or limits")
    fill(console, {"Model": "b", "Input": "0.15"})
    console.press("Save")
    expect(console.dialog.get_by_role("alert")).to_contain_text("Output: is needed")
    fill(console, {"Output": "0.6"})
    console.press("Save")
    expect(console.card("Models")).to_contain_text("$0.15 in, $0.6 out")
    expect(console.card("Key")).to_contain_text("…4321")

    console.press("Remove my-gateway")
    console.press("Remove")
    expect(console.rows.get_by_role("link")).to_have_text(["main", "backup"])


def test_an_edit_of_the_files_provider_keeps_its_key_and_can_be_reverted(world, console):
    before = settings_of(world, "main")
    console.sign_in(at="#/providers/main")

    console.press("Edit the features")
    console.dialog.get_by_label("Usage in streams").select_option("Off")
    console.press("Save")
    expect(console.card("Details")).to_contain_text("Overrides the settings file")
    console.press("Set a header")
    fill(console, {"Name": "X-Team", "Value": "search"})
    console.press("Save")
    expect(console.card("Headers")).to_contain_text("X-Team")
    assert settings_of(world, "main") == before | {"stream_usage": False, "headers": {"X-Team": "search"}}

    console.press("Revert main")
    console.press("Revert")
    console.told("follows the settings file again")
    assert settings_of(world, "main") == before


def test_a_route_is_made_in_order_and_never_written_over_unseen(world, console):
    chain = console.rows.filter(has_text="team/*").get_by_role("listitem")
    targets = console.dialog.get_by_role("listitem")
    console.sign_in(at="#/routes")
    console.press("New route")
    fill(console, {"Model name": "team/*"})
    targets.get_by_label("Provider").select_option("main")
    console.press("Add a fallback")
    targets.last.get_by_label("Provider").select_option("backup")
    targets.last.get_by_label("Model").fill("b")
    console.press("Try it earlier", within=targets.last)
    console.press("Save")

    expect(chain).to_have_text(["backupb", "mainthe name as given"])
    assert world.finish(model="team/large")["attempts"][0]["provider"] == "backup"

    console.press("Edit team/*")
    console.press("Remove the target", within=targets.first)
    world.api.put("/v1/routes/team/*", json={"targets": [{"provider": "backup", "model": "c"}]})
    console.press("Save")
    expect(console.dialog.get_by_role("alert")).to_contain_text("has been changed elsewhere")
    console.press("Go back")
    expect(chain).to_have_text(["backupc"])
    console.press("Remove team/*")
    console.press("Remove")
    expect(console.rows).to_have_count(1)


def test_a_member_sets_its_key_and_only_an_admin_tests_and_deletes_it(world, console):
    world.member("other").put("/v1/tenants/other/provider_keys/main", json={"api_key": "sk-the-other-tenants-key-9999"})
    world.provider.default = lambda request: (
        error(401, "Revoked.") if KEY in request.headers["authorization"] else chat()
    )
    console.sign_in(world.key("acme"), at="#/provider-keys")
    expect(console.main).to_contain_text("No provider keys")
    console.press("Add a key")
    fill(console, {"Provider": "main", "API key": KEY})
    console.press("Save")
    expect(console.rows).to_contain_text("…4321")
    expect(console.rows.get_by_role("button")).to_have_text(["Replace"])
    assert not holds_key(console)

    console.press("Sign out")
    expect(console.page.get_by_label("API key")).to_be_visible()
    console.sign_in(at="#/provider-keys")
    assert "Revoked." in run_test(world, console, "Test the key of acme at main")
    expect(console.rows.locator(".badge")).to_have_text(["Unusable", "Not yet used"])
    expect(console.rows.first).to_contain_text("The provider refuses the key")
    console.press("Delete the key of acme at main")
    console.press("Delete key")
    expect(console.rows).to_have_text([re.compile("9999")])


def test_a_tenants_rate_limits_are_set_and_shown(world, console):
    world.member("acme")
    console.sign_in(at="#/tenants")

    console.press("Edit acme")
    fill(console, {"Requests a minute": "60", "Tokens a minute": "90,000"})
    console.press("Save")

    expect(console.rows.filter(has_text="60 requests/min · 90,000 tokens/min")).to_contain_text("acme")
