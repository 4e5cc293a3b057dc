"""The console catches a slip before it is saved."""

from playwright.sync_api import expect


def test_a_form_refuses_what_is_unclear_and_says_why_under_the_fields_label(world, console):
    world.member("acme")
    console.sign_in(at="#/tenants")
    console.press("New tenant")
    right = {"Name": "globex", "Monthly budget": "$1,250.50", "Tokens a minute": "90,000", "Allowed models": "a, b"}
    slips = [
        ("Monthly budget", "12,50", "Monthly budget (USD): 12,50 is not a clear amount."),
        ("Monthly budget", "1,250", "1,250 is not a clear amount."),
        ("Tokens a minute", "1.000", "Tokens a minute: 1.000 is not a whole number."),
        ("Tokens a minute", "0", "Tokens a minute: must be at least 1."),
        ("Allowed models", "a b", '"a b" looks like several names.'),
        ("Name", "  ", "Name: is required."),
        ("Name", "Acme Corp", "Name: must be 1 to 64 letters"),
        ("Name", "Acme", "There is a tenant acme already."),
    ]
    for label, text in right.items():
        console.dialog.get_by_label(label).fill(text)

    for label, text, message in slips:
        console.dialog.get_by_label(label).fill(text)
        console.page.keyboard.press("Enter")
        expect(console.dialog.get_by_role("alert")).to_contain_text(message)
        console.dialog.get_by_label(label).fill(right[label])
    console.press("Save")

    expect(console.rows.last).to_contain_text("of $1,250.50Only a, b · 90,000 tokens/min")
    console.forgive(400)
    console.forgive(409)


def test_an_edit_in_an_old_list_keeps_what_was_changed_elsewhere(world, console):
    request = {"name": "All", "url": world.hook, "event_types": ["job.completed"]}
    path = f"/v1/webhook_endpoints/{world.api.post('/v1/webhook_endpoints', json=request).json()['id']}"
    console.sign_in(at="#/endpoints")
    world.api.post(path, json={"event_types": ["job.completed", "job.failed"]})

    console.press("Edit All")
    console.dialog.get_by_label("run.failed").check()
    world.api.post(path, json={"name": "Billing"})
    console.press("Save")

    console.told("Saved Billing.")
    assert world.api.get(path).json()["event_types"] == ["job.completed", "job.failed", "run.failed"]


def test_a_dialog_cannot_be_left_while_it_sends(world, console):
    world.member("acme")
    console.sign_in(at="#/tenants")
    held = []
    console.page.route("**/v1/tenants/acme", lambda route: held.append(route), times=1)
    console.press("Delete acme")
    console.dialog.get_by_label("Type acme").fill("acme")

    console.press("Delete tenant")
    for _ in range(3):
        console.page.keyboard.press("Escape")

    expect(console.dialog.get_by_role("button", name="Go back")).to_be_disabled()
    held[0].continue_()
    console.told("The tenant is deleted.")


def test_the_last_admin_key_is_said_to_be_the_last_with_the_way_back_in(world, console):
    world.api.post("/v1/keys", json={"role": "admin", "name": "Brief", "expires_in_seconds": 1})
    world.clock.advance(2)
    console.sign_in(at="#/keys")
    expect(console.rows.filter(has_text="Brief").locator(".badge")).to_have_text("Expired")

    console.rows.filter(has_text="this one").get_by_role("button").click()

    expect(console.dialog).to_contain_text("This is the last admin key")
    expect(console.dialog).to_contain_text("llmjobs keys create --stack")
