"""What holds on every screen: text stays text, and a phone, a keyboard or a bad connection will do."""

from playwright.sync_api import expect

from tests.support.batches import Batches, line
from tests.support.console import Console
from tests.support.runs import Runs, table
from tests.support.servers import Reply, chat, error
from tests.support.workflows import Workflows, ask

SCREENS = [
    *("overview", "jobs", "batches", "provider-batches", "workflows", "webhooks", "endpoints", "usage?by=model"),
    *("runs", "schedules", "search?q=x", "dead-letters", "tenants", "keys", "audit"),
    *("providers", "routes", "provider-keys"),
]
# The page, and each box in it that hides or scrolls some of its content sideways.
OVERFLOWING = """[...document.querySelectorAll("html, body :not(input, select, svg *)")]
    .filter((each) => each.matches("html") || getComputedStyle(each).overflowX !== "visible")
    .filter((each) => each.scrollWidth > each.clientWidth + 1)
    .map((each) => each.className || each.tagName)"""
MARKUP = "</pre><img src=x onerror=alert(1)><script>alert(1)</script>"


def fill_with(world, text):
    """Puts `text` wherever a caller, a provider or a receiver can. Returns how often each page should show it."""
    world.provider.play(chat(f"answer {text}"), error(400, text), error(400, text))
    world.receiver.default = Reply(f"reply {text}".encode(), 410)
    answered = world.finish(f"prompt {text}", model=text, metadata={"note": text}, webhook_url=world.hook)
    failed = world.finish()
    batch = Batches(world).finish(line(text))
    world.provider.play(chat(text))
    workflow = Workflows(world).finish({"each": ask("{{ item }}", for_each="input.items")}, input={"items": [text]})
    world.provider.play(chat(text))
    asked = Runs(world).body(table(text), request={"model": "m", "prompt": f"{text} {{{{ row.text }}}}"})
    run = Runs(world).finish(asked["input"], request=asked["request"])
    schedule = world.api.post("/v1/schedules", json={"cron": "0 0 * * *", "run": asked}).json()
    world.api.post("/v1/keys", json={"name": text})
    world.api.post("/v1/webhook_endpoints", json={"name": text, "url": world.hook, "event_types": ["job.cancelled"]})
    world.api.put("/v1/routes/own", json={"targets": [{"provider": "backup", "model": text}]})
    world.sweep()
    pages = {f"jobs/{answered['id']}": 6, f"jobs/{failed['id']}": 2, f"batches/{batch.id}": 4}
    pages |= {f"workflows/{workflow['id']}": 2, "routes": 1, "providers/backup": 1}
    pages |= {f"runs/{run['id']}": 2, f"schedules/{schedule['id']}": 1}
    return (
        dict.fromkeys(SCREENS, 0) | {"jobs": 4, "webhooks": 1, "usage?by=model": 1, "keys": 1, "endpoints": 1} | pages
    )


def test_markup_from_callers_providers_and_receivers_is_shown_as_text(world, console):
    expected = fill_with(world, MARKUP)
    console.sign_in()

    for place, times in expected.items():
        console.visit(place)
        assert (place, console.main.inner_text().count(MARKUP)) == (place, times)
        expect(console.main.locator("img, script")).to_have_count(0)


def test_nothing_is_cut_off_or_scrolls_sideways_in_a_narrow_window(browser, world):
    places = fill_with(world, "W" * 100)
    with Console(browser, world, viewport={"width": 360, "height": 740}) as console:
        console.sign_in()

        for place in places:
            console.visit(place)
            for width in (320, 900, 1190):
                console.page.set_viewport_size({"width": width, "height": 740})
                assert (place, width, console.page.evaluate(OVERFLOWING)) == (place, width, [])


def test_every_screen_of_a_new_deployment_draws(console):
    console.sign_in()

    for place in SCREENS:
        console.visit(place)
        expect(console.main.get_by_role("heading", level=1)).to_have_text(console.page.title().partition(" ·")[0])
        assert not {"undefined", "null", "NaN"} & set(console.main.inner_text().split())


def test_a_payload_of_any_shape_or_length_can_be_read(world, console):
    odd = [None, 7, {"role": "user", "content": [None, {"type": "image_url"}, {"text": {"a": 1}}]}]
    job_id = world.submit(payload={"model": "m", "messages": [*odd, {"role": "user", "content": "a " * 50_000 + "z"}]})
    console.sign_in(at=f"#/jobs/{job_id}")
    expect(console.main).to_contain_text("[image_url]")

    console.press("Show all 100,001 characters")

    expect(console.main.locator("pre:focus")).to_contain_text("a a z")


def test_the_keyboard_reads_a_chart_and_keeps_its_place_when_a_filter_changes(world, console):
    world.finish()
    world.sweep()
    console.sign_in()
    keyboard, focused = console.page.keyboard, console.page.locator(":focus")

    keyboard.press("Tab")
    expect(focused).to_have_text("Skip to the content")
    for key in ("Enter", "Tab", "Enter"):
        keyboard.press(key)
    expect(console.main).to_contain_text("over the last hour")
    expect(focused).to_have_text("Hour")
    for _ in range(4):
        keyboard.press("Tab")
    expect(focused.get_by_role("status")).to_contain_text("09:00Completed1")
    keyboard.press("ArrowLeft")
    expect(focused.get_by_role("status")).to_contain_text("08:59Completed0")


def test_a_long_list_is_paged(world, console):
    oldest = world.submit()
    world.clock.advance(1)
    for _ in range(25):
        world.submit()
    console.sign_in(at="#/jobs")

    console.follow("Next page")

    expect(console.rows).to_have_count(1)
    expect(console.rows).to_contain_text(oldest[-10:])


def test_a_screen_that_cannot_load_says_so_and_can_be_tried_again(console):
    console.sign_in()
    console.page.route("**/v1/jobs?*", lambda route: route.fulfill(status=503, body="Busy"), times=1)

    console.page.get_by_role("link", name="Jobs", exact=True).click()
    expect(console.main.get_by_role("alert")).to_contain_text("The gateway answered 503")
    console.press("Try again")

    expect(console.main).to_contain_text("No jobs yet")
    console.forgive(503)
