"""The console reports what happened, and not what it hoped for."""

from playwright.sync_api import expect

from tests.support.batches import Batches, lines
from tests.support.dead_letters import dead_letter_of
from tests.support.servers import Reply, error
from tests.support.workflows import Workflows, ask


def lose_the_next_reply(console, path):
    def lose(route):
        route.fetch()
        route.abort()

    console.page.route(f"**/{path}", lose, times=1)


def test_an_action_that_came_too_late_says_so(world, console):
    dead_letter_of(world, world.row(world.finish()["id"]))
    batch = Batches(world).start(lines(1))
    console.sign_in(at=f"#/batches/{batch.id}")

    console.press("Cancel")
    world.settle()
    console.press("Cancel batch")
    console.told("The batch had already ended: it completed.")

    console.visit("dead-letters")
    console.press("Retry")
    console.told("already ended or gone, so nothing ran")
    expect(console.rows.get_by_role("button")).to_have_count(0)


def test_a_second_press_after_a_lost_reply_reports_the_first_and_repeats_nothing(world, console):
    world.provider.default = error(400)
    world.finish(client=world.member("acme"))
    console.sign_in(at="#/jobs?status=failed")

    console.press("Retry all…")
    expect(console.dialog).to_contain_text("This will retry 1 job.")
    lose_the_next_reply(console, "v1/bulk/retry")
    console.press("Retry 1 job")
    expect(console.dialog.get_by_role("alert")).to_contain_text("This may have been done all the same.")
    console.press("Retry 1 job")
    console.told("Retried 1 job.")

    console.visit("keys?tenant=acme")
    world.clock.advance(1)
    console.press("New key")
    console.dialog.get_by_label("Expires").select_option("In 1 day")
    lose_the_next_reply(console, "v1/keys")
    console.press("Create key")
    expect(console.dialog.get_by_role("alert")).to_contain_text("could not be reached")
    console.press("Create key")
    key = console.dialog.locator("code").inner_text()
    console.press("Done")

    expect(console.rows).to_contain_text(["in 24 h", "Never"])
    assert (console.rows.count(), world.client(key).get("/v1/me").status_code) == (2, 200)
    console.forgive("net::ERR_FAILED")


def test_an_event_is_shown_while_it_is_sent_again_and_dismissed_if_it_has_nowhere_to_go(world, console):
    world.receiver.default = Reply(b"", 410)
    request = {"name": "All", "url": f"{world.hook}/all", "event_types": ["job.completed"]}
    endpoint = world.api.post("/v1/webhook_endpoints", json=request).json()
    world.finish(webhook_url=world.hook)
    world.api.delete(f"/v1/webhook_endpoints/{endpoint['id']}")
    console.sign_in(at="#/webhooks")

    console.press("Redeliver all…")
    expect(console.dialog).to_contain_text("Skipped 1 event of defaultIts endpoint has been removed")
    console.press("Redeliver 1 event")
    console.told("Queued 1 event.")
    console.press("Dismiss")
    console.told("dismissed")

    expect(console.rows.locator(".badge")).to_have_text(["Being sent"])


def test_a_step_counts_what_was_cancelled_and_what_was_left_out_as_such(world, console):
    workflows = Workflows(world)
    files = [workflows.upload("good.txt", b"Some text."), workflows.upload("broken.pdf", b"%PDF-1.7 broken")]
    steps = {
        "cut": {"split": "input.files", "allow_failures": True},
        "each": ask("About {{ item }}", for_each="input.all"),
    }
    world.api.post("/v1/tenants/default/pause")
    workflow_id = workflows.start(steps, input={"files": files, "all": [1, 2, 3]})
    world.run(5)
    world.api.post(f"/v1/workflows/{workflow_id}/cancel")
    console.sign_in(at=f"#/workflows/{workflow_id}")

    expect(console.card("Steps").locator(".step .muted")).to_have_text(
        ["1 part · 1 file left out", "0 of 3 completed · 3 cancelled"]
    )


def test_a_time_is_never_far_out(console):
    console.sign_in()
    script = """async (gaps) => {
        const { now, relative } = await import(document.querySelector("script").src.replace("main", "format"));
        return gaps.map((gap) => relative(now() + gap));
    }"""

    shown = console.page.evaluate(script, [98 * 60, 46 * 3600, 3.9 * 3600, -100, -5 * 86_400])

    assert shown == ["in 98 min", "in 46 h", "in 4 h", "100 s ago", "5 d ago"]
