"""What failed and why, what each customer cost, which webhooks were missed: and the fix for each."""

import csv

from playwright.sync_api import expect

from llmjobs.api import bulk
from llmjobs.aws import layout
from tests.support.batches import Batches, lines
from tests.support.servers import Reply, error

PRICED = {"models": {"m": {"prices": {"input": 1000, "output": 5000}}}}
TOO_LONG = error(400, "The prompt is too long.")


def test_an_operator_finds_a_failed_job_retries_it_and_redelivers_its_webhook(world, console):
    world.finish()
    world.provider.play(TOO_LONG)
    job_id = world.finish("Name three rivers.", webhook_url=world.hook)["id"]
    world.sweep()

    console.sign_in()
    console.follow("context_length_exceeded")
    expect(console.rows).to_have_count(1)
    console.follow(job_id[-10:])
    expect(console.main.locator(".notice")).to_contain_text("The prompt is too long.")
    expect(console.page.get_by_role("region", name="Request")).to_contain_text("Name three rivers.")

    console.press("Retry")
    console.told("queued to run again")
    world.settle()
    expect(console.page.get_by_role("region", name="Answer")).to_contain_text("An answer.")
    expect(console.page.get_by_role("region", name="Attempts").get_by_role("listitem")).to_have_count(2)

    world.clock.advance(1)
    console.refresh()
    console.press("Redeliver", within=console.card("Webhooks").get_by_role("listitem").filter(has_text="job.completed"))
    console.told("sent again")
    world.settle()
    console.press("Refresh")
    expect(console.page.get_by_role("region", name="Webhook log").get_by_role("listitem")).to_have_count(3)
    assert [event["type"] for event in world.events] == ["job.failed", "job.completed", "job.completed"]
    assert world.events[1]["id"] == world.events[2]["id"]


def test_a_bulk_retry_counts_first_and_touches_only_what_it_counted(world, console, monkeypatch):
    monkeypatch.setattr(bulk, "_SLICE", 2)
    world.provider.play(TOO_LONG, error(400), TOO_LONG, TOO_LONG, TOO_LONG)
    jobs = [world.finish()["id"] for _ in range(4)]
    console.sign_in(at="#/jobs?code=context_length_exceeded")

    console.press("Retry all…")
    expect(console.dialog).to_contain_text("This will retry 3 jobs.")
    world.clock.advance(1)
    jobs.append(world.finish()["id"])
    assert {world.get(job)["status"] for job in jobs} == {"failed"}
    console.press("Retry 3 jobs")

    console.told("Retried 3 jobs.")
    assert [world.get(job)["status"] for job in jobs] == ["queued", "failed", "queued", "queued", "failed"]


def test_a_bulk_cancel_keeps_to_the_chosen_tenant_and_can_be_backed_out_of(world, console):
    theirs, ours = world.submit(client=world.member("acme")), world.submit()
    console.sign_in(at="#/jobs")
    console.page.get_by_role("combobox", name="Tenant").select_option("acme")
    expect(console.rows).to_have_count(1)

    console.press("Cancel unfinished…")
    expect(console.dialog).to_contain_text("This will cancel 1 job.")
    console.page.keyboard.press("Escape")
    assert world.get(theirs)["status"] == "queued"
    console.press("Cancel unfinished…")
    console.press("Cancel 1 job")

    console.told("Cancelled 1 job.")
    assert [world.get(job)["status"] for job in (theirs, ours)] == ["cancelled", "queued"]


def test_missed_webhooks_are_sent_again_one_by_one_or_all_at_once(world, console):
    world.receiver.play(*[Reply(b"Gone for good", 410)] * 3)
    jobs = [world.finish(webhook_url=world.hook)["id"] for _ in range(3)]
    console.sign_in()
    console.follow("3 missed webhooks")
    expect(console.rows).to_contain_text(["HTTP 410 · Gone for good"] * 3)

    console.press("Redeliver", within=console.rows.filter(has_text=jobs[1][-10:]))
    expect(console.rows.filter(has_text="Being sent")).to_have_count(1)
    console.press("Redeliver all…")
    console.press("Redeliver 2 events")

    expect(console.rows).to_contain_text(["Being sent"] * 3)
    world.settle()
    console.refresh()
    expect(console.main).to_contain_text("No missed webhooks")
    assert {world.get(job)["webhook"]["status"] for job in jobs} == {"delivered"}


def test_usage_shows_each_tenants_cost_and_its_csv_holds_no_formula(world, console):
    world.configure(main=PRICED)
    acme = world.member("acme")
    for client, model in [(acme, "m"), (acme, "m"), (world.api, "m"), (world.api, '=1+1;"é"')]:
        world.finish(client=client, model=model)
    world.sweep()
    console.sign_in(at="#/usage")

    expect(console.rows.locator("td:first-child")).to_have_text(["acme", "default"])
    expect(console.rows.locator("td:nth-child(2)")).to_have_text(["$0.40", "≈ $0.20"])
    console.follow("Tenant and model")
    expect(console.rows).to_have_count(3)
    rows = csv.DictReader(console.download("Download CSV")[1].decode("utf-8-sig").splitlines())
    assert [(row["tenant"], row["model"], row["cost_usd"]) for row in rows] == [
        ("acme", "m", "0.4"),
        ("default", "m", "0.2"),
        ("default", '\'=1+1;"é"', ""),
    ]


def test_a_batch_shows_its_progress_and_its_failed_lines_can_be_retried(world, console):
    batches = Batches(world)
    world.provider.play(TOO_LONG)
    batch = batches.finish(lines(3))
    console.sign_in(at="#/batches")
    expect(console.rows).to_contain_text("2 of 3 completed · 1 failed")

    console.follow(batch.id[-10:])
    expect(console.page.get_by_role("region", name="Failed lines")).to_contain_text("The prompt is too long.")
    console.press("Retry failed lines…")
    console.press("Retry 1 line")
    console.told("running again")
    world.settle()

    console.press("Refresh")
    expect(console.main).to_contain_text("3 of 3 completed")


def test_a_dead_letter_can_be_sent_again(world, console):
    world.aws.client("sqs").send_message(QueueUrl=world.aws.url_of(layout.DEAD_JOBS), MessageBody="Unreadable")
    world.sweep()
    console.sign_in()

    console.follow("1 dead letter")
    console.press("Retry")

    expect(console.rows).to_contain_text("Retried now")
    assert [message.body for message in world.aws.messages(layout.JOBS)] == ["Unreadable"]
