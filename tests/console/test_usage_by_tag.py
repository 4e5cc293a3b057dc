"""The usage screen, grouped by a tag."""

import csv

from playwright.sync_api import expect

from llmjobs import limits
from llmjobs.api.routes import usage
from tests.console.test_morning_after import PRICED

MARKUP, FORMULA = "<img src=x>", '=1+1;"é"'


def test_usage_by_a_tag_adds_up_and_its_values_stay_text(world, console, monkeypatch):
    monkeypatch.setattr(limits, "TAG_VALUES", 2)
    world.configure(main=PRICED)
    for values in ([MARKUP] * 4 + [FORMULA] * 3, ["third"] * 2):
        for value in values:
            world.finish(tags={"feature": value, "app": "shop"})
        world.sweep()
    world.finish()
    world.sweep()
    console.sign_in(at="#/usage")

    console.main.get_by_role("link", name="Tag", exact=True).click()
    expect(console.main.get_by_label("Tag", exact=True).locator("option")).to_have_text(["app", "feature"])
    console.main.get_by_label("Tag", exact=True).select_option("feature")

    expect(console.rows.locator("td:first-child")).to_have_text([MARKUP, FORMULA, "(other)", "(without this tag)"])
    expect(console.rows.locator("td:nth-child(2)")).to_have_text(["$0.80", "$0.60", "$0.40", "$0.20"])
    expect(console.main.locator("tfoot")).to_contain_text("$2.00")
    expect(console.card("Cost by tag")).to_contain_text("Work with later ones is under (other).")
    rows = csv.DictReader(console.download("Download CSV")[1].decode("utf-8-sig").splitlines())
    assert [(row["tag_name"], row["tag"], row["cost_usd"]) for row in rows] == [
        ("feature", MARKUP, "0.8"),
        ("feature", f"'{FORMULA}", "0.6"),
        ("feature", "(other)", "0.4"),
        ("feature", "", "0.2"),
    ]


def test_a_member_without_tags_is_told_how_to_set_them_and_sees_no_other_tenants(world, console):
    key = world.key("acme")
    world.finish(client=world.client(key))
    world.finish(tags={"secret": "x"})
    world.sweep()

    console.sign_in(key, at="#/usage?by=tag")
    expect(console.card("Cost by tag")).to_contain_text("No work in this period has a tag. Set some with")

    console.visit("usage?by=tag&tag=secret")
    expect(console.card("Cost by tag")).to_contain_text("No work in this period has the tag secret.")
    expect(console.rows.locator("td:first-child")).to_have_text(["(without this tag)"])


def test_a_period_with_more_rows_than_one_reply_holds_is_shown_whole(world, console, monkeypatch):
    monkeypatch.setattr(usage, "_ROWS", 1)
    for day in ("first", "second"):
        world.finish(tags={"day": day})
        world.sweep()
        world.clock.advance(limits.DAY)

    console.sign_in(at="#/usage?by=tag&period=week")

    expect(console.rows.locator("td:first-child")).to_have_text(["first", "second"])
    console.forgive(400)
