"""Runs, schedules and a job's timeline, each through its main task."""

import csv
import io
import json

import pytest
from playwright.sync_api import expect

from llmjobs.schedules.model import Schedule, schedule_key
from tests.support.economy import PRICES
from tests.support.runs import ASK, BUCKETS, Runs, echo, table
from tests.support.servers import chat, error
from tests.support.workflows import ask, prompts


@pytest.fixture
def runs(world):
    """Of acme. Another tenant has a run and a schedule too."""
    world.configure(PRICES, buckets=BUCKETS, workers={"refill": False}, batches={"window": 1})
    world.provider.default = echo
    other = Runs(world, world.member("globex"))
    other.finish(other.put("theirs.csv", table("a")))
    other.client.post("/v1/schedules", json={"cron": "0 0 1 1 *", "run": other.body({"s3": "s3://data/theirs.csv"})})
    return Runs(world, world.member("acme"))


def fill(console, **texts):
    for label, text in texts.items():
        console.dialog.get_by_label(label.replace("_", " ")).first.fill(text)


def test_a_run_is_estimated_then_started_from_a_file_and_its_results_are_saved(world, console, runs):
    console.sign_in(at="#/runs?tenant=acme")
    expect(console.main).to_contain_text("No runs yet")
    console.press("New run")
    expect(console.dialog.get_by_role("button", name="Estimate")).to_be_in_viewport(ratio=1)
    file = {"name": "rows.csv", "mimeType": "text/csv", "buffer": table("-5", "-1+1", "-5", "bad")}
    console.dialog.get_by_label("Files").set_input_files(file)
    fill(console, Model="m", Prompt="Sort {{ row.txet }}")
    console.press("Estimate")
    expect(console.dialog.get_by_role("alert")).to_contain_text("txet")
    console.forgive(400)
    fill(console, Prompt=ASK["prompt"])
    console.press("Estimate")
    expect(console.page.get_by_role("dialog", name="Start this run?")).to_contain_text("Calls3Reused1 row")
    assert runs.client.get("/v1/runs").json()["data"] == []

    console.press("Start run")
    expect(console.main.locator("[aria-current=step]")).to_contain_text("Read the source")
    world.settle()
    console.refresh()

    expect(console.card("Progress")).to_contain_text("3 of 4 rows completed · 1 reused · 1 failed")
    expect(console.card("Saving")).to_contain_text("Paid $0.28Reused rows $0.14")
    expect(console.card("Estimate")).to_contain_text("Calls3")
    assert (len(runs.client.get("/v1/runs").json()["data"]), len(runs.client.get("/v1/files").json()["data"])) == (1, 1)
    console.press("Download…")
    rows = csv.DictReader(io.StringIO(console.download("Download")[1].decode("utf-8-sig")))
    assert [(row["text"], row["answer"] or row["status"]) for row in rows] == [
        *(("-5", "Of Sort -5"), ("'-1+1", "Of Sort -1+1"), ("-5", "Of Sort -5"), ("bad", "failed"))
    ]
    console.follow("See which")
    expect(console.rows).to_have_count(1)
    console.follow("Row 4")
    expect(console.card("Details")).to_contain_text("Runrun_…")


def test_a_run_that_met_its_cap_goes_on_under_a_higher_one_and_can_be_deleted(world, console, runs):
    run = runs.finish(table("bad", "b", "c", "d"), max_cost_usd=0.14, tags={"feature": "triage"})
    console.sign_in(world.key("acme"), at="#/runs")
    expect(console.rows).to_have_count(1)
    expect(console.rows).to_contain_text("1 of 4 rows completed · 1 failed · 2 stopped")
    console.follow(run["id"][-10:])
    expect(console.main).to_contain_text("A cost cap stopped this run")
    expect(console.card("Details")).to_contain_text("feature=triage")
    console.follow("Stopped 2")
    expect(console.rows.locator(".badge")).to_have_text(["Stopped"] * 2)

    console.press("Run the rest…")
    fill(console, Cost_cap="50")
    console.dialog.get_by_label("Leave out the 1 row").check()
    console.press("Retry run")
    console.told("running again")
    console.press("Cancel")
    world.settle()
    console.press("Cancel run")

    console.told("had already ended")
    assert prompts(world)[1:] == ["Sort bad", "Sort b", "Sort c", "Sort d"]
    console.press("Delete…")
    console.press("Delete run")
    expect(console.main.locator("h1")).to_contain_text("Erasure")


def test_a_schedule_is_made_says_why_a_turn_failed_and_is_mended_paused_and_deleted(world, console, runs):
    def night():
        world.clock.sleep_until(runs.client.get(path).json()["next_run_at"])
        world.sweep()
        world.settle()
        console.refresh()

    runs.put("rows.csv", table("a"))
    console.sign_in(at="#/schedules?tenant=acme")
    console.press("New schedule")
    fill(console, Times="30 2 * *", Time_zone="Europe/Berlin", Source="s3://data/gone.csv", Model="m")
    fill(console, Prompt=ASK["prompt"])
    console.press("Save")
    expect(console.dialog.get_by_role("alert")).to_contain_text("Times, as cron: must have five fields")
    expect(console.dialog.get_by_role("alert")).to_be_in_viewport()
    console.forgive(400)
    fill(console, Times="30 2 * * 1-5")
    console.press("Save")
    expect(console.card("Next runs")).to_contain_text("Every weekday at 02:30")
    expect(console.card("Next runs").get_by_role("listitem").first).to_contain_text("Thu, Jun 11, 02:30")
    path = f"/v1/schedules/{runs.client.get('/v1/schedules').json()['first_id']}"
    name = f"sched_…{path[-10:]}"
    night()
    expect(console.main).to_contain_text("Its last turn started no runThere is no object s3://data/gone.csv")

    console.press(f"Edit {name}")
    fill(console, Source="s3://data/rows.csv")
    runs.client.patch(path, json={"run": runs.client.get(path).json()["run"] | {"max_cost_usd": 5}})
    console.press("Save")
    expect(console.card("What it runs")).to_contain_text("s3://data/rows.csvModelmCost cap$5.00")
    night()

    expect(console.rows.locator(".badge")).to_have_text(["Completed", "Refused"])
    assert not world.service().table.get(Schedule, schedule_key(path.rpartition("/")[2])).by_admin
    console.press(f"Pause {name}")
    expect(console.card("Next runs")).to_contain_text("None, while it is paused")
    console.press(f"Resume {name}")
    console.told("Its next run starts")
    console.press("Delete…")
    console.press("Delete schedule")
    expect(console.main).to_contain_text("No schedules yet")


def test_documents_are_uploaded_once_although_the_estimate_is_left_and_asked_for_again(world, console, runs):
    files = [{"name": f"{name}.txt", "mimeType": "text/plain", "buffer": name.encode()} for name in "ab"]
    console.sign_in(world.key("acme"), at="#/runs")
    console.press("New run")
    console.dialog.get_by_label("Files").set_input_files(files)
    fill(console, Model="m", Prompt="Sum it up.", Tags="feature=digest, team = ops")
    console.press("Estimate")

    console.press("Go back", within=console.page.get_by_role("dialog", name="Start this run?"))
    console.press("Estimate")
    console.press("Start run")

    expect(console.card("Details")).to_contain_text("2 documentsTagsfeature=digestteam=ops")
    assert len(runs.client.get("/v1/files").json()["data"]) == 2


def test_only_the_usual_kinds_of_cron_are_put_into_words(console):
    wordings = {
        "5 9,17 * * *": "Every day at 09:05 and 17:05",
        "0 6 * * 0,3,7": "Every Sunday and Wednesday at 06:00",
        "0 6 1,15 * *": "Every month on day 1 and 15 at 06:00",
        "*/15 * * * 1-5": "Every 15 minutes, every weekday",
        "10 */6 * * *": "Every 6 hours at 10 past",
        **dict.fromkeys(["*/45 * * * *", "0 6 1 * 1", "0 6 * 2 *", "0 24 * * *", "0 6 * *"]),
    }
    console.sign_in()

    said = console.page.evaluate(
        """async (crons) => {
            const { cronInWords } = await import(new URL("cron.js", document.querySelector("script").src));
            return crons.map((cron) => cronInWords(cron));
        }""",
        [*wordings],
    )

    assert said == [*wordings.values()]


def test_a_jobs_waits_and_attempts_are_drawn_to_scale(world, console):
    def slowly(request):
        world.clock.advance(10)
        return chat("Done.", headers={"x-request-id": "req_77"})

    world.provider.play(error(429, headers={"retry-after": 30}), slowly)
    job = world.finish()
    console.sign_in(at=f"#/jobs/{job['id']}")

    rows = console.card("Timeline").get_by_role("listitem")
    wait, call = (rows.filter(has_text=text) for text in ("rate limit", "HTTP 200"))
    expect(call).to_contain_text("10,000 ms")
    (waited, called), track = (
        (each.locator(".track div").bounding_box() for each in (wait, call)),
        call.locator(".track"),
    )
    whole = job["ended_at_ms"] - job["created_at_ms"]
    assert called["width"] / track.bounding_box()["width"] == pytest.approx(10_000 / whole, abs=0.02)
    assert waited["x"] + waited["width"] == pytest.approx(called["x"], abs=10)
    expect(console.card("Attempts")).to_contain_text("req_77")


def test_merged_refusals_are_numbered_as_a_range_unless_another_target_came_between(world, console):
    busy = error(429, headers={"retry-after": 1})
    world.provider.play(busy, busy)
    plain = world.finish()
    world.provider.play(busy, busy)
    world.backup.play(busy)
    routed = world.finish(model="smart")

    console.sign_in(at=f"#/jobs/{plain['id']}")
    expect(console.card("Timeline").locator("strong")).to_have_text(["Attempts 1–2", "Attempt 3"])  # noqa: RUF001
    console.visit(f"jobs/{routed['id']}")
    expect(console.card("Attempts").locator("strong")).to_have_text(
        ["Attempt 2: backup / b", "Attempt 3 and 1 earlier: main / m", "Attempt 4: backup / b"]
    )


def test_a_workflow_shows_its_output_what_it_reused_and_its_run(console, runs):
    steps = {"sort": ask("Sort {{ input.row.text }}"), "both": {"value": {"kind": "{{ steps.sort.text }}"}}}
    _, second = (runs.finish(table("z"), workflow={"steps": steps}) for _ in range(2))
    console.sign_in(at=f"#/runs/{second['id']}")

    console.follow("Row 1")

    assert json.loads(console.card("Output").locator("pre").inner_text()) == {"kind": "Of Sort z"}
    expect(console.card("Steps").locator(".step")).to_contain_text(["Reused", "A value"])
    console.follow(second["id"][-10:])
    expect(console.card("Progress")).to_contain_text("1 reused")
