"""The console stops saying what has stopped being true."""

from functools import partial

from playwright.sync_api import expect

from llmjobs.jobs.state.attempt_log import raise_estimate
from llmjobs.jobs.state.store import apply
from tests.console.test_truth import running_job
from tests.support.servers import chat, error


def test_the_overview_follows_an_outage_a_pause_and_the_recovery(world, console):
    banners, causes = console.main.locator("div.notice.bad"), console.card("Why jobs wait")
    world.configure(workers={"refill": False})
    world.member("acme")
    world.provider.default = error(503)
    for _ in range(5):
        world.submit()
    for _ in range(2):
        world.clock.advance(200)
        world.drain(1)

    console.sign_in(at="#/overview?tenant=acme")
    expect(console.card("Providers")).to_contain_text("Circuit open")
    expect(banners).to_have_count(0)
    console.visit("overview")
    expect(banners).to_contain_text("Model m of main is failing")
    expect(banners).to_contain_text("Last failure now (HTTP 503).")
    expect(causes.get_by_role("link")).to_have_text(["The provider is failing5"])

    console.press("Pause main")
    console.press("Pause", within=console.dialog)
    console.told("Paused main.")
    world.run(3, sweep_every=3600, most=1)
    console.refresh()
    expect(causes.get_by_role("link")).to_have_text(["The provider is paused5"])
    expect(banners).to_have_count(0)

    world.provider.default = chat()
    console.press("Resume main")
    console.told("Resumed main.")
    world.run(5, sweep_every=3600, most=1)
    console.refresh()
    expect(causes).to_contain_text("Nothing waits")
    expect(console.card("Providers").locator(".badge")).to_have_text(["Healthy", "Healthy"])


def test_the_overview_follows_a_refused_key_and_its_replacement(world, console):
    banners = console.main.locator("div.notice.bad")
    world.provider.default = lambda request: (
        chat() if "sk-new" in request.headers["authorization"] else error(401, "No.")
    )
    world.member("acme").put("/v1/tenants/acme/provider_keys/main", json={"api_key": "sk-new-and-its-own-0123456789"})
    world.submit()
    world.run(5)

    console.sign_in(at="#/overview?tenant=acme")
    expect(console.card("Providers")).to_contain_text("Key refused")
    expect(banners).to_have_count(0)
    console.visit("overview")
    expect(console.card("Why jobs wait")).to_contain_text("The provider refuses the key1")
    expect(banners).to_contain_text("Refused key: main.")
    console.card("Providers").get_by_role("link", name="main").click()
    expect(banners.last).to_contain_text("It has refused its key since")
    console.press("Set a key")
    console.dialog.get_by_label("API key").fill("sk-new-for-the-operator-0123456789")
    console.press("Save")
    console.told("Saved main.")

    world.run(30)
    console.visit("overview")
    expect(console.card("Why jobs wait")).to_contain_text("Nothing waits")
    expect(banners).to_have_count(0)


def test_failures_that_have_been_retried_no_longer_raise_an_alert(world, console):
    alert, causes = console.main.locator(".alerts .bad"), console.card("Why jobs failed")
    world.provider.play(error(400), error(400))
    jobs = [world.finish()["id"] for _ in range(2)]
    world.sweep()
    world.api.post(f"/v1/jobs/{jobs[0]}/retry")

    console.sign_in()
    expect(alert).to_have_text("1 failed job")
    world.api.post(f"/v1/jobs/{jobs[1]}/retry")
    console.refresh()

    expect(causes).to_contain_text("none still failed")
    expect(alert.or_(causes.get_by_role("link"))).to_have_count(0)


def test_a_cancelled_jobs_page_follows_its_cost_until_that_is_final(world, console):
    job = running_job(world)
    world.api.post(f"/v1/jobs/{job.id}/cancel")
    console.sign_in(at=f"#/jobs/{job.id}")

    apply(world.service(), world.row(job.id), partial(raise_estimate, number=1, nanos=76_000_000))

    expect(console.card("Usage")).to_contain_text("$0.076", timeout=20_000)


def test_refresh_shows_a_tenant_that_was_made_elsewhere(world, console):
    menu = console.page.get_by_label("Tenant").get_by_role("option")
    console.sign_in()
    expect(menu).to_have_count(2)

    world.member("acme")
    console.refresh()

    expect(menu).to_have_text(["All tenants", "acme", "default"])
