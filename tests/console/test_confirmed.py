"""The console does what was confirmed, no more and no less."""

from playwright.sync_api import expect

from tests.support.servers import Reply, error


def test_retry_all_goes_past_a_tenant_at_its_budget_and_reports_it(world, console):
    world.provider.default = error(400)
    jobs = [world.finish(client=client)["id"] for client in (world.api, world.member("acme"), world.api)]
    world.api.post("/v1/tenants/acme", json={"monthly_budget_usd": 0})
    console.sign_in(at="#/jobs?status=failed")

    console.press("Retry all…")
    console.press("Retry 3 jobs")

    expect(console.dialog.get_by_role("heading")).to_have_text("Retried 2 of 3 jobs.")
    expect(console.dialog).to_contain_text("Skipped 1 job of acmeTenant acme has spent its monthly_budget_usd of 0.")
    assert [world.get(job)["status"] for job in jobs] == ["queued", "failed", "queued"]


def test_an_older_job_that_fails_after_the_count_is_not_retried(world, console):
    world.provider.default = error(400)
    acme = world.member("acme")
    world.api.post("/v1/tenants/acme/pause")
    jobs = []
    for client in (world.api, acme, world.api):
        world.clock.advance(1)
        jobs.append(world.finish(client=client)["id"])
    console.sign_in(at="#/jobs?status=failed")
    console.press("Retry all…")
    expect(console.dialog).to_contain_text("This will retry 2 jobs.")

    world.api.post("/v1/tenants/acme/resume")
    world.run(10)
    assert world.get(jobs[1])["status"] == "failed"
    console.press("Retry 2 jobs")

    console.told("Retried 2 jobs.")
    assert [world.get(job)["status"] for job in jobs] == ["queued", "failed", "queued"]


def test_a_double_click_or_a_second_enter_is_one_action(world, console):
    world.provider.default = error(400)
    for _ in range(3):
        world.finish()
    console.sign_in(at="#/jobs")
    mouse, box = console.page.mouse, console.rows.first.get_by_role("button").bounding_box()

    mouse.click(box["x"] + box["width"] - 10, box["y"] + 10)
    expect(console.rows.first.get_by_role("button")).to_have_text("Cancel")
    mouse.down(click_count=2)
    mouse.up(click_count=2)
    assert console.dialog.count() == 0

    console.rows.nth(1).get_by_role("button").press("Enter")
    expect(console.rows.nth(1).get_by_role("button")).to_have_text("Cancel")
    expect(console.rows.nth(1).get_by_role("link")).to_be_focused()


def test_redelivering_one_event_of_a_job_sends_only_that_one(world, console):
    world.receiver.default = Reply(b"", 410)
    world.provider.play(error(400))
    for path in ("a", "b"):
        endpoint = {"name": path, "url": f"{world.hook}/{path}", "event_types": ["job.failed"]}
        world.api.post("/v1/webhook_endpoints", json=endpoint)
    world.finish(webhook_url=world.hook)
    console.sign_in(at="#/webhooks")
    chosen = console.rows.first.inner_text()

    console.press("Redeliver", within=console.rows.first)
    expect(console.rows.first).to_contain_text("Being sent")
    world.settle()

    [again] = world.receiver.requests[3:]
    assert f"{world.receiver.url}{again.path}\n" in chosen


def test_saving_a_tenant_sends_only_what_was_edited_and_keeps_the_focus(world, console):
    world.api.post("/v1/tenants", json={"id": "acme", "monthly_budget_usd": 10})
    console.sign_in(at="#/tenants")
    edit = console.page.get_by_role("button", name="Edit acme")
    edit.press("Enter")
    expect(console.dialog.get_by_label("Monthly budget")).to_have_value("10")
    world.api.post("/v1/tenants/acme", json={"monthly_budget_usd": 99})

    console.dialog.get_by_label("Calls in flight").fill("4")
    console.page.keyboard.press("Enter")

    expect(console.rows.first).to_contain_text("of $99.004 in flight")
    expect(edit).to_be_focused()


def test_a_key_can_be_made_only_for_a_tenant_that_exists(world, console):
    world.member("acme")
    console.sign_in(at="#/keys")
    console.press("New key")

    tenant = console.dialog.get_by_role("combobox", name="Tenant")
    expect(tenant.get_by_role("option")).to_have_text(["Choose one", "acme", "default"])
    console.press("Create key")
    expect(tenant).to_be_focused()
    console.page.keyboard.press("Escape")
    expect(console.page.get_by_role("button", name="New key")).to_be_focused()
    assert len(world.api.get("/v1/keys").json()["data"]) == 2
