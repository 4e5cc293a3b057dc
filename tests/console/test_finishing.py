"""Work that an operator finishes in the console, without the command line."""

import csv

from playwright.sync_api import expect

from llmjobs.limits import DAY
from tests.support.batches import Batches, echo, line, lines, parsed
from tests.support.economy import priced_simulator, submit_all, until_sent, wait
from tests.support.servers import Reply, error
from tests.support.workflows import REVIEW, Workflows, lawyer

PRICED = {"models": {"m": {"prices": {"input": 1000, "output": 5000}}}}


def test_a_batchs_results_are_on_screen_and_its_files_download(world, console):
    world.provider.default = echo
    batch = Batches(world).finish(lines(11))
    console.sign_in(at=f"#/batches/{batch.id}")
    results = console.card("Results").locator("tbody tr")

    expect(results.first).to_contain_text("Line 1r0CompletedAbout r0")
    console.follow("Next page")
    expect(results).to_contain_text(["About r10"])
    name, content = console.download("Download the output file")
    assert (name, len(parsed(content))) == (f"{batch.id}_output.jsonl", 11)


def test_a_search_finds_references_and_custom_ids_and_says_when_it_stopped_short(world, console, monkeypatch):
    batch = Batches(world).finish(line("order 7") + lines(3), extra_body={"reference": "order 7"})
    world.clock.advance(1)
    job_id = world.submit(reference="order 7")
    monkeypatch.setattr("llmjobs.aws.indexes.ROWS_PER_SEARCH", 3)
    console.sign_in()

    console.page.get_by_role("searchbox").fill("order 7")
    console.page.keyboard.press("Enter")

    expect(console.card("Jobs with this reference")).to_contain_text(job_id[-10:])
    expect(console.card("Batches with this reference")).to_contain_text(batch.id[-10:])
    expect(console.card("Lines with this custom_id")).to_contain_text("Older ones have not been searched")
    console.follow("Search older jobs")
    expect(console.rows).to_contain_text(["m · order 7"])
    console.visit(f"batches/{batch.id}")
    console.press("Find a line…")
    console.dialog.get_by_label("Custom id").fill("order 7")
    console.page.keyboard.press("Enter")
    expect(console.rows).to_contain_text(["m · order 7"])


def test_jobs_are_filtered_by_model_error_and_dates_that_stay_in_the_url(world, console):
    jobs = []
    for model, status, days in [("m", 400, 1), ("m", 400, 0), ("odd", 400, 0), ("m", 200, 1), ("m", 400, 0)]:
        world.provider.play(error(400) if status == 400 else echo)
        jobs.append(world.finish(model=model))
        world.clock.advance(days * DAY)
    console.sign_in(at="#/jobs")

    console.press("Filter…")
    wanted = {"Model": "m", "Error": jobs[0]["error"]["code"], "From": "2026-06-11", "To": "2026-06-11"}
    for label, value in wanted.items():
        console.dialog.get_by_label(label, exact=True).fill(value)
    console.press("Apply")
    expect(console.rows).to_have_count(1)
    console.page.reload()

    expect(console.rows).to_contain_text([jobs[1]["id"][-10:]])
    console.follow("Remove the filter Model: m")
    expect(console.rows).to_have_count(2)
    console.visit("jobs?from=2026-02-30")
    expect(console.main.get_by_role("alert")).to_contain_text("2026-02-30 is not a date.")


def test_usage_of_any_range_is_saved_as_it_is_grouped(world, console):
    world.configure(main=PRICED)
    acme = world.member("acme")
    for client in (acme, acme, acme, world.api, acme):
        world.finish(client=client)
        world.sweep()
        world.clock.advance(DAY)
    console.sign_in(at="#/usage?from=2025-01-01&to=2026-06-13")

    expect(console.rows.locator("td:nth-child(2)")).to_have_text(["$0.60", "$0.20"])
    name, content = console.download("Download CSV")

    assert name == "usage-by-tenant-2025-01-01-2026-06-13.csv"
    rows = csv.DictReader(content.decode("utf-8-sig").splitlines())
    assert [(row["end"], row["tenant"], row["jobs"], row["cost_usd"]) for row in rows] == [
        ("2026-06-13", "acme", "3", "0.6"),
        ("2026-06-13", "default", "1", "0.2"),
    ]


def test_a_tenants_endpoint_is_added_tested_rotated_and_removed(world, console):
    acme = world.member("acme")
    console.sign_in(at="#/endpoints?tenant=acme")

    console.press("New endpoint")
    console.dialog.get_by_label("Name").fill("Billing")
    console.dialog.get_by_label("URL").fill(world.hook)
    console.dialog.get_by_label("job.failed").check()
    console.press("Save")
    first = console.dialog.locator("code").inner_text()
    console.press("Done")

    world.receiver.play(Reply(b"", 500))
    console.press("Test Billing")
    console.press("Send")
    expect(console.dialog).to_contain_text("The receiver refused the eventIt answered HTTP 500.")
    console.press("Done")

    console.press("Rotate Billing")
    console.press("Rotate secret")
    second = console.dialog.locator("code").inner_text()
    console.press("Done")
    [endpoint] = acme.get("/v1/webhook_endpoints").json()["data"]
    assert first != second
    assert (endpoint["event_types"], endpoint["signing_secret_hint"][-4:]) == (["job.failed"], second[-4:])

    console.press("Remove Billing")
    console.press("Remove endpoint")
    expect(console.main).to_contain_text("acme has no endpoints")


def test_an_economy_job_shows_its_way_its_provider_batch_and_the_saving(world, console):
    simulator = priced_simulator(world)
    simulator.tell(batch_seconds=30)
    [job_id] = submit_all(world, 1)
    until_sent(world, simulator)
    console.sign_in(at=f"#/jobs/{job_id}")
    expect(console.card("Details")).to_contain_text("PriorityEconomy")
    expect(console.card("Details")).to_contain_text("Runs live from")
    expect(console.card("Attempts")).to_contain_text("In a provider batch")

    wait(world, 90)
    world.sweep()
    console.visit("provider-batches")

    expect(console.rows).to_contain_text(["1 of 1 result in"])
    saved = world.get(job_id)["usage"]["saved_usd"]
    assert saved > 0
    assert abs(float(console.main.locator(".stat strong").first.inner_text()[1:]) - saved) < saved / 10


def test_a_batch_that_reached_its_cap_is_retried_with_a_higher_one(world, console):
    world.configure(main=PRICED, batches={"window": 1})
    batches = Batches(world)
    batch = batches.finish(lines(3, max_tokens=20), extra_body={"max_cost_usd": 0.1})
    console.sign_in(at=f"#/batches/{batch.id}")
    expect(console.card("Usage")).to_contain_text("$0.20 of $0.10")

    console.press("Retry failed lines…")
    console.dialog.get_by_label("Cost cap").fill("5")
    console.press("Retry 2 lines")
    console.told("running again")
    world.settle()

    assert batches.get(batch).request_counts.completed == 3


def test_a_reservation_is_shown_against_the_budget(world, console):
    simulator = priced_simulator(world)
    world.api.post("/v1/tenants/default", json={"monthly_budget_usd": 100})
    submit_all(world, 1)
    until_sent(world, simulator)
    console.sign_in(at="#/tenants")

    reserved = world.api.get("/v1/tenants/default").json()["reserved_usd"]
    assert reserved > 0.1
    expect(console.rows).to_contain_text(f"$0.00 of $100.00 · ${reserved:.2f} reserved")


def test_a_tenant_is_deleted_its_erasure_followed_and_both_are_in_the_audit_trail(world, console):
    world.finish(client=world.member("acme"))
    console.sign_in(at="#/tenants")

    console.press("Delete acme")
    console.dialog.get_by_label("Type acme").fill("amce")
    console.press("Delete tenant")
    expect(console.dialog.get_by_role("alert")).to_have_text("Type acme to delete it.")
    console.dialog.get_by_label("Type acme").fill("acme")
    console.press("Delete tenant")

    expect(console.main.locator("h1")).to_have_text("ErasureIn progress")
    world.run(420, sweep_every=120)
    console.refresh()
    expect(console.main.locator("h1")).to_have_text("ErasureCompleted")
    expect(console.card("Erased")).to_contain_text("Jobs1")
    console.follow("Audit trail")
    expect(console.rows).to_contain_text(["Deleted tenant acme"])


def test_a_workflow_is_a_graph_whose_steps_lead_to_their_jobs(world, console):
    world.provider.default = lambda request: error(400) if "Rate bad" in str(request.json) else lawyer(request)
    workflows = Workflows(world)
    workflow = workflows.finish(REVIEW, input={"contract": "good bad"})
    console.sign_in(at="#/workflows")
    expect(console.rows).to_contain_text(["1 of 3 steps completed · 1 failed"])

    console.follow(workflow["id"][-10:])
    steps = console.card("Steps").locator(".step")
    expect(steps).to_contain_text(["listCompleted", "rateFailed1 of 2 completed · 1 failedAfter list", "After rate"])
    expect(console.card("Steps").locator(".edges path")).to_have_count(2)
    jobs = [item["job_id"][-10:] for item in workflows.items(workflow, "rate")]
    expect(console.card("Step rate").locator("tbody a")).to_contain_text(jobs)
    steps.first.press("Enter")
    expect(console.card("Step list")).to_contain_text('"clauses"')
    expect(steps.first).to_be_focused()

    world.provider.default = lawyer
    console.press("Retry…")
    console.press("Retry workflow")
    console.told("running again")
    world.settle()
    console.follow("See its jobs")
    expect(console.rows.locator(".badge")).to_have_text(["Completed"] * 4)
