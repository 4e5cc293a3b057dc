"""The console denies nothing that exists, says why work is held up, and leads somewhere."""

import pytest
from playwright.sync_api import expect

from llmjobs.jobs.state import chunks
from llmjobs.limits import HOUR
from tests.support.batches import Batches, lines
from tests.support.console import Console, running_job
from tests.support.economy import PRICES, priced_simulator, submit_all, until_sent, wait
from tests.support.servers import chat, error
from tests.support.workflows import Workflows, ask


def search(console, text):
    console.page.get_by_role("searchbox").fill(text)
    console.page.keyboard.press("Enter")


def test_a_search_finds_things_in_every_tenant_by_whatever_is_at_hand(world, console):
    shaped = f"job_{'0' * 28}"
    job_id = world.submit(client=world.member("acme"), reference=shaped)
    key = world.api.post("/v1/keys", json={"tenant": "acme", "name": "Helpdesk"}).json()
    console.sign_in(at="#/jobs?tenant=default")

    search(console, shaped)
    expect(console.card("Jobs with this reference")).to_contain_text(job_id[-10:])
    search(console, f"{key['id']} ")
    expect(console.card("Keys with this id")).to_contain_text("Helpdesk")
    search(console, f"job_…{job_id[-10:]}")
    expect(console.main.locator(".heading code")).to_have_text(job_id)
    expect(console.page.get_by_label("Tenant")).to_have_value("acme")
    console.page.go_back()
    expect(console.card("Keys with this id")).to_be_visible()


def test_a_batch_that_its_cap_stopped_says_so_lists_every_line_and_offers_more(world, console):
    world.configure(main=PRICES, batches={"window": 1})
    batch = Batches(world).finish(lines(12, max_tokens=20), extra_body={"max_cost_usd": 0.01})
    console.sign_in(at=f"#/jobs?batch={batch.id}&status=failed&custom_id=r11+")
    expect(console.card("Lines that never started")).to_contain_text("Line 12r11cost_cap_reached")
    expect(console.main).not_to_contain_text("No jobs match")

    console.visit("jobs?status=failed")
    console.press("Retry all…")
    console.dialog.get_by_role("link").click()

    expect(console.main.locator("h1")).to_have_text("BatchStopped by its cap")
    expect(console.main.locator(".notice")).to_contain_text("and the cap is $0.01")
    console.follow("Show the rest")
    expect(console.card("Results").locator("tbody tr").last).to_contain_text("Line 12")
    console.press("Retry failed lines…")
    assert float(console.dialog.get_by_label("Cost cap").input_value()) > batch.usage.cost_usd


def test_the_audit_trail_says_what_was_done_to_a_tenant_that_is_then_left_behind(world, console):
    world.member("acme")
    for method, body in [("POST", {"monthly_budget_usd": 5}), ("DELETE", None)]:
        world.api.request(method, "/v1/tenants/acme", json=body).raise_for_status()
        world.clock.advance(1)
    world.api.post("/v1/providers/main/pause")
    world.run(420, sweep_every=120)
    console.sign_in(at="#/audit?tenant=acme")

    expect(console.rows).to_contain_text(["Deleted tenant acme", "Changed tenant acmeSet: monthly budget"])
    expect(console.rows).to_have_count(2)
    console.follow("See the erasure")
    expect(console.main.locator("h1")).to_have_text("ErasureCompleted")
    tenants = console.page.get_by_role("link", name="Tenants", exact=True)
    expect(tenants).to_have_attribute("href", "#/tenants")
    tenants.click()
    expect(console.rows).to_contain_text(["default"])


def test_a_member_is_told_on_every_screen_what_holds_its_work_up(world, console):
    key, _ = world.key("acme"), world.submit(client=world.member("other"))
    world.api.post("/v1/tenants/other/pause")
    world.api.post("/v1/providers/main/pause")
    held = world.submit(client=world.client(key))
    world.drain()
    world.submit(client=world.client(key))
    world.api.post("/v1/tenants/acme", json={"monthly_budget_usd": 0})
    console.sign_in(key, at="#/usage")
    notices = console.main.locator(".holdup")

    expect(notices.locator("strong")).to_have_text(["Monthly budget spent: acme.", "Paused provider: main."])
    notices.last.get_by_role("link").click()

    expect(console.rows).to_contain_text([held[-10:]])
    console.press("Cancel unfinished…")
    expect(console.dialog).to_contain_text("This will cancel 1 job.")
    expect(notices).to_have_count(2)


def test_a_stalled_provider_batch_shows_the_providers_progress_and_leads_to_its_jobs(world, console):
    simulator = priced_simulator(world)
    simulator.tell(batch_seconds=20, stall_at=0.5)
    ids = submit_all(world, 2)
    until_sent(world, simulator)
    wait(world, 60)
    console.sign_in(at="#/provider-batches")

    expect(console.rows).to_contain_text(["The provider has answered 1 of 2"])
    console.follow("pb_")

    expect(console.rows.locator("a.id")).to_contain_text([each[-10:] for each in sorted(ids, reverse=True)])


def test_a_view_is_the_same_after_going_back_and_in_another_time_zone(browser, world, console):
    world.provider.default = error(400)
    morning = world.finish()["id"]
    world.clock.advance(16 * HOUR)
    world.finish()
    console.sign_in(at="#/jobs?status=failed&from=2026-06-10&to=2026-06-10")
    view = console.page.url

    console.follow(morning[-10:])
    expect(console.card("Request")).to_be_visible()
    console.page.reload()
    console.follow("← Jobs")
    expect(console.page).to_have_url(view)

    with Console(browser, world, timezone_id="America/Los_Angeles") as abroad:
        abroad.sign_in(at=view[view.index("#") :])
        expect(abroad.rows).to_have_count(1)
        abroad.follow("Remove the filter Time zone: UTC")
        expect(abroad.rows).to_have_count(2)


def test_new_text_and_a_chosen_step_are_in_sight(world, console):
    steps = {f"s{number}": ask(f"{{{{ steps.s{number - 1}.text }}}}" if number else "Hi") for number in range(10)}
    workflow_id, job = Workflows(world).start(steps), running_job(world)
    writer, pieces = chunks.ChunkWriter(world.service().table, world.clock, job), []

    def write(text):
        pieces.append(text)
        writer.add_text(pieces)
        writer.flush()
        console.refresh()

    console.sign_in(at=f"#/jobs/{job.id}")
    box, below = console.card("Answer").locator("pre"), "(box) => box.scrollHeight - box.clientHeight - box.scrollTop"
    for text in ("word " * 5000, "more " * 500 + "end"):
        write(text)
        expect(box).to_contain_text(text[-10:])
        assert box.evaluate(below) < 4
    box.evaluate("(box) => box.scrollTop = 100")
    write(" after")
    expect(box).to_contain_text("end after")
    assert box.evaluate("(box) => box.scrollTop") == 100

    console.visit(f"workflows/{workflow_id}")
    console.card("Steps").locator(".step").first.click()
    expect(console.card("Step s0").get_by_role("heading")).to_be_in_viewport()


CALL = {"id": "c", "type": "function", "function": {"name": "weather", "arguments": '{"city":"Oslo"}'}}
USE = {"type": "tool_use", "id": "c", "name": "weather", "input": {"city": "Oslo"}}


@pytest.mark.parametrize("turn", [{"content": "", "tool_calls": [CALL]}, {"content": [USE]}])
def test_a_turn_that_has_only_a_tool_call_shows_it(world, console, turn):
    world.provider.play(chat(None, "tool_calls", tool_calls=[CALL]))
    job = world.finish(payload={"model": "m", "messages": [{"role": "assistant"} | turn]})
    console.sign_in(at=f"#/jobs/{job['id']}")

    for title in ("Answer", "Request"):
        expect(console.card(title).locator(".message pre")).to_have_text('weather({"city":"Oslo"})')
