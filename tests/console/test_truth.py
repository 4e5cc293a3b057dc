"""The console shows what is so, or says that it does not know."""

from playwright.sync_api import expect

from llmjobs.jobs.state import chunks
from tests.support.batches import Batches, lines
from tests.support.console import running_job
from tests.support.servers import Reply, chat, error


def test_a_failing_provider_is_shown_with_its_start_and_the_backlog_by_cause(world, console):
    world.api.post("/v1/tenants", json={"id": "acme"})
    world.api.post("/v1/tenants/acme/pause")
    world.submit(client=world.member("acme"))
    world.provider.default = error(503)
    for _ in range(4):
        world.submit()
    world.drain(1)
    console.sign_in()

    expect(console.main).to_contain_text("Model m of main is failingIt began on Jun 10, 09:00:00.")
    expect(console.card("Providers").get_by_role("listitem").first.locator(".badge.bad")).to_be_visible()
    causes = console.card("Why jobs wait").get_by_role("link")
    expect(causes).to_have_text(["The provider is failing4", "The tenant is paused1"])
    expect(console.main.locator(".stat strong").first).to_have_text("5")


def test_a_page_that_is_held_by_a_selection_says_so_and_then_catches_up(world, console):
    job = running_job(world)
    console.sign_in(at=f"#/jobs/{job.id}")

    console.main.locator(".heading code").select_text()
    world.api.post(f"/v1/jobs/{job.id}/cancel")

    expect(console.main.get_by_role("alert")).to_contain_text("It does not refresh while text is selected.")
    assert console.page.evaluate("String(getSelection())") == job.id
    console.page.evaluate("getSelection().empty()")
    expect(console.main.locator("h1")).to_contain_text("Cancelled")
    expect(console.main.get_by_role("alert")).to_have_count(0)


def test_there_is_no_all_clear_unless_all_is_clear(world, console):
    world.receiver.default = Reply(b"", 410)
    world.finish(webhook_url=world.hook)
    console.sign_in()
    expect(console.card("Why jobs failed")).to_contain_text("Not counted lately")

    console.visit("webhooks?after=dlv_0")
    expect(console.main.locator(".empty")).to_have_text("Nothing on this pageOther pages may have some.")
    for screen in ("overview", "jobs", "webhooks", "usage"):
        console.visit(f"{screen}?tenant=amce")
        expect(console.main.get_by_role("alert")).to_contain_text("There is no tenant amce.")
    console.forgive(404)


def test_long_numbers_keep_their_digits_and_text_its_direction(world, console):
    world.provider.play(chat('{"whole": 9007199254740993, "part": 0.12345678901234567891}'))
    messages = [{"role": "user", "content": "מה השעה? JSON"}]
    payload = {"model": "m", "messages": messages, "seed": 2**63 - 1, "response_format": {"type": "json_object"}}
    job = world.finish(payload=payload, metadata={"order": 9007199254740993})
    console.sign_in(at=f"#/jobs/{job['id']}")

    expect(console.card("Metadata")).to_contain_text('"order": 9007199254740993')
    expect(console.card("Answer").locator("pre").first).to_contain_text(
        '"whole": 9007199254740993, "part": 0.12345678901234567891'
    )
    expect(console.card("Request")).to_contain_text(f'"seed": {2**63 - 1}')
    expect(console.card("Request").locator("pre").first).to_have_css("direction", "rtl")
    expect(console.card("Request").locator("pre").last).to_have_css("direction", "ltr")


def test_a_streamed_answer_is_shown_past_its_first_page_and_keeps_growing(world, console, monkeypatch):
    monkeypatch.setattr(chunks, "_PAGE_CHUNKS", 100)
    job, pieces = running_job(world), []
    writer = chunks.ChunkWriter(world.service().table, world.clock, job)

    def write(count):
        for _ in range(count):
            pieces.append(f"{len(pieces)},")
            writer.add_text(pieces)
            writer.flush()

    write(110)
    console.sign_in(at=f"#/jobs/{job.id}")
    assert console.card("Answer").locator("pre").inner_text() == "".join(pieces)
    write(2)
    console.refresh()
    assert console.card("Answer").locator("pre").inner_text() == "".join(pieces)


def test_the_lines_of_a_cancelled_batch_are_cancelled_not_failed(world, console):
    world.configure(batches={"window": 1}, workers={"refill": False})
    batches = Batches(world)
    world.provider.play(error(400))
    batch = batches.start(lines(5))
    batches.run_until_calls(2)
    console.sign_in(at=f"#/batches/{batch.id}")

    console.press("Cancel")
    console.press("Cancel batch")
    console.told("stopping")
    world.settle()
    console.refresh()

    expect(console.card("Progress")).to_contain_text("1 of 5 completed · 1 failed · 3 cancelled")


def test_each_receiver_has_its_own_state_and_its_own_redelivery(world, console):
    theirs = f"{world.hook}/all"
    world.api.post("/v1/webhook_endpoints", json={"name": "All", "url": theirs, "event_types": ["job.completed"]})
    world.receiver.default = lambda request: Reply(b"", 410 if request.path.endswith("/all") else 200)
    job = world.finish(webhook_url=world.hook)
    console.sign_in(at=f"#/jobs/{job['id']}")
    receivers = console.card("Webhooks").get_by_role("listitem")

    expect(receivers.filter(has_text=theirs).locator(".badge")).to_have_text("Undelivered")
    expect(receivers.filter(has_not_text=theirs).locator(".badge")).to_have_text("Delivered")
    console.press("Redeliver", within=receivers.filter(has_text=theirs))
    console.told("sent again")
    world.settle()
    assert [request.path for request in world.receiver.requests[2:]] == ["/hook/all"]


def test_a_cost_that_is_unknown_is_not_shown_as_nothing(world, console):
    for tenant, budget in [("acme", None), ("budgeted", 5), ("idle", None)]:
        world.api.post("/v1/tenants", json={"id": tenant})
        if tenant != "idle":
            world.finish(client=world.member(tenant))
        world.api.post(f"/v1/tenants/{tenant}", json={"monthly_budget_usd": budget})
    world.sweep()
    console.sign_in(at="#/tenants")

    expect(console.rows.locator("td:nth-child(3)")).to_have_text(["Unknown", "Unknown of $5.00", "$0.00", "$0.00"])
    console.visit("overview?tenant=acme")
    expect(console.main.locator(".stat strong").last).to_have_text("Unknown")
