"""A schedule makes one run at each of its times, or says in an event why it made none."""

from datetime import UTC, datetime
from itertools import islice

import pytest

from llmjobs.limits import DAY, HOUR, MINUTE
from llmjobs.schedules.times import dated, times_after
from llmjobs_cli.types import ScheduleView, WebhookEvent
from tests.support.runs import ASK, BUCKETS, Runs, echo, table

BERLIN = "Europe/Berlin"


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


class Nightly:
    """A member of acme, and its schedule."""

    def __init__(self, world):
        world.configure(buckets=BUCKETS)
        world.provider.default = echo
        self.world, self.client = world, world.member("acme")
        self.bucket = Runs(world, self.client)
        self.bucket.put("rows.csv", table("a"))

    def post(self, cron="30 2 * * *", time_zone=BERLIN, source="rows.csv", client=None, **fields):
        run = {"input": {"s3": f"s3://data/{source}"}, "request": ASK, "webhook_url": self.world.hook} | fields
        return (client or self.client).post("/v1/schedules", json={"cron": cron, "time_zone": time_zone, "run": run})

    def create(self, *arguments, **fields):
        self.id = self.post(*arguments, **fields).raise_for_status().json()["id"]
        self.path = f"/v1/schedules/{self.id}"

    def get(self):
        return self.client.get(self.path).raise_for_status().json()

    def night(self, work=None):
        """Returns what came of the next turn. The sweeper also comes just before it, and once more after it."""
        at = self.get()["next_run_at"]
        for moment in (at - MINUTE, at, at + HOUR):
            self.world.clock.sleep_until(moment)
            self.world.sweep()
            (work or self.world.settle)()
        return self.get()["last_turn"]

    def runs(self):
        return self.client.get("/v1/runs", params={"reference": self.id}).json()["data"][::-1]

    def events(self):
        return [
            (event["type"], event["data"]["last_turn"]["error"]["code"])
            for event in self.world.events
            if event["data"]["object"] == "schedule"
        ]


@pytest.fixture
def nightly(world):
    return Nightly(world)


@pytest.mark.parametrize(
    "times",
    [
        ["2026-10-24T00:30", "2026-10-25T00:30", "2026-10-26T01:30"],
        ["2027-03-27T01:30", "2027-03-28T01:00", "2027-03-29T00:30"],
    ],
    ids=["02:30 comes twice", "02:30 never comes"],
)
def test_each_night_has_one_run_across_a_change_of_clocks(world, nightly, times):
    world.clock.sleep_until(utc(times[0]) - HOUR)
    nightly.create()

    for _ in times:
        nightly.night()

    runs = nightly.runs()
    assert [(run["created_at"], run["status"]) for run in runs] == [(utc(each), "completed") for each in times]
    assert ([run["counts"]["reused"] for run in runs], nightly.events()) == ([0, 1, 1], [])


def test_a_time_that_has_passed_does_not_come_again_in_the_repeated_hour():
    second_pass = utc("2026-10-25T01:10")

    assert next(times_after("30 2 * * *", BERLIN, second_pass)) == utc("2026-10-26T01:30")
    hourly = list(islice(times_after("0 * * * *", BERLIN, second_pass - 2 * HOUR), 3))
    assert hourly == [utc(f"2026-10-25T0{hour}:00") for hour in range(3)]


@pytest.mark.parametrize("was_woken", [False, True])
def test_after_an_outage_of_three_days_there_is_one_run_for_the_latest_night(world, nightly, was_woken):
    nightly.bucket.put("2026-06-13.csv", table("a"))
    nightly.create(source="{{ date }}.csv")
    if was_woken:
        world.clock.sleep_until(nightly.get()["next_run_at"])
        world.sweep()

    world.clock.sleep_until(utc("2026-06-13T09:00"))
    for _ in range(2):
        world.sweep()
        world.settle()

    assert [(run["source"], run["status"]) for run in nightly.runs()] == [("s3://data/2026-06-13.csv", "completed")]
    assert nightly.events() == [("schedule.skipped", "missed")]
    assert isinstance(WebhookEvent(**nightly.world.events[0]).data, ScheduleView)
    assert nightly.get()["next_run_at"] == utc("2026-06-14T00:30")


def test_the_date_in_an_address_is_that_of_the_schedules_own_zone():
    address = "{{ date }}/{{date-1:%Y/%m/%d}}"

    assert dated(address, "s3", utc("2026-12-31T23:30"), BERLIN) == "2027-01-01/2026/12/31"


def test_a_night_that_cannot_start_sends_an_event_and_the_next_one_runs(nightly):
    nightly.create(source="{{ date }}.csv")
    nightly.bucket.put("2026-06-12.csv", table("a"))

    assert [nightly.night()["status"] for _ in range(2)] == ["failed", "started"]
    assert nightly.events() == [("schedule.failed", "source_not_found")]
    shown = nightly.get()
    assert [turn["run_id"] for turn in shown["turns"]] == [nightly.runs()[0]["id"], None]
    assert shown["next_runs_at"] == [utc(f"2026-06-{day}T00:30") for day in range(13, 18)]


def test_a_night_is_skipped_while_the_last_run_is_open(world, nightly):
    nightly.create(expires_in_seconds=3 * DAY)
    world.api.post("/v1/tenants/acme/pause").raise_for_status()

    assert [nightly.night(world.drain)["status"] for _ in range(2)] == ["started", "skipped"]
    assert (len(nightly.runs()), nightly.events()) == (1, [("schedule.skipped", "last_run_open")])


def test_the_cap_is_for_each_run(world, nightly):
    world.configure({"models": {"m": {"prices": {"input": 1000, "output": 2000}}}}, buckets=BUCKETS)
    nightly.create(max_cost_usd=0.1, reuse=False)

    nightly.night(), nightly.night()

    assert [(run["status"], run["usage"]["cost_usd"]) for run in nightly.runs()] == [("completed", 0.14)] * 2


def test_the_prefixes_are_enforced_at_each_run_whoever_changed_its_times(world, nightly):
    nightly.create()
    world.api.patch(nightly.path, json={"cron": "0 4 * * *"}).raise_for_status()
    world.configure(buckets=[{"prefix": "s3://data/", "tenants": ["globex"]}])

    nightly.night()

    assert (nightly.runs(), nightly.events()) == ([], [("schedule.failed", "bucket_not_allowed")])
    assert nightly.client.patch(nightly.path, json={"paused": True}).status_code == 200
    assert nightly.client.patch(nightly.path, json={"paused": False}).status_code == 403


def test_a_member_cannot_steer_a_schedule_that_has_an_admins_rights(world, nightly):
    world.configure(buckets=[{"prefix": "s3://data/"}])
    nightly.create(client=world.client(world.key("acme", "admin")))

    assert nightly.client.patch(nightly.path, json={"cron": "* * * * *"}).status_code == 403
    assert nightly.night()["status"] == "started"


def test_a_paused_schedule_misses_nothing_and_each_change_is_audited(world, nightly):
    nightly.create()
    assert nightly.client.patch(nightly.path, json={"paused": True}).json()["next_run_at"] is None
    world.clock.advance(3 * DAY)
    world.sweep()

    nightly.client.patch(nightly.path, json={"paused": False, "time_zone": "UTC"}).raise_for_status()

    assert nightly.night()["scheduled_for"] == utc("2026-06-14T02:30")
    assert (len(nightly.runs()), nightly.events()) == (1, [])
    entries = world.api.get("/v1/audit_log").json()["data"]
    actions = sorted(entry["action"].split()[0] for entry in entries if entry["subject"] == nightly.id)
    assert actions == ["PATCH", "PATCH", "POST"]


@pytest.mark.parametrize("erased", ["schedule", "tenant"])
def test_nothing_is_left_of_a_schedule_that_is_deleted_or_whose_tenant_is(world, nightly, erased):
    nightly.create(source="missing.csv")
    nightly.night()

    world.api.delete(nightly.path if erased == "schedule" else "/v1/tenants/acme").raise_for_status()
    world.run(4 * MINUTE, sweep_every=HOUR)

    assert [item for item in world.aws.items() if "missing.csv" in str(item)] == []


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"cron": "0 0 30 2 *"}, "cron"),
        ({"cron": "0 0 */30 2 5#5"}, "cron"),
        ({"cron": "0 30 2 * * *"}, "cron"),
        ({"cron": "nightly at two past x"}, "cron"),
        ({"time_zone": "Europe"}, "time_zone"),
        ({"time_zone": "../etc"}, "time_zone"),
        ({"source": "{date}.csv"}, "run.input.s3"),
        ({"output": {"s3": "s3://elsewhere/"}}, "run.output.s3"),
    ],
)
def test_a_faulty_schedule_is_refused_by_name(nightly, fields, param):
    assert nightly.post(**fields).json()["error"]["param"] == param


def test_revoking_a_key_names_the_schedules_that_it_made_or_changed_and_they_go_on(world, nightly):
    key = world.api.post("/v1/keys", json={"tenant": "acme"}).json()
    leaked = world.client(key["key"])
    made, changed, _ = (nightly.post(client=each).json()["id"] for each in (leaked, None, None))
    leaked.patch(f"/v1/schedules/{changed}", json={"cron": "0 3 * * *"}).raise_for_status()
    nightly.client.patch(f"/v1/schedules/{made}", json={"cron": "0 1 * * *"}).raise_for_status()
    for paused in (True, False):
        nightly.client.patch(f"/v1/schedules/{changed}", json={"paused": paused}).raise_for_status()

    revoked = world.api.delete(f"/v1/keys/{key['id']}").json()

    assert sorted(revoked["schedules"]) == sorted([made, changed])
    nightly.path = f"/v1/schedules/{made}"
    assert nightly.night()["status"] == "started"
