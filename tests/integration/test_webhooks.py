import threading
from datetime import UTC, datetime
from itertools import pairwise

import httpx2
import pytest
from standardwebhooks import Webhook

from llmjobs import limits
from llmjobs.aws import layout
from llmjobs.webhooks import courier
from llmjobs.webhooks.sender import Sender
from tests.support.servers import HANG_UP, Parts, Reply, Silence, error


def tries(world, job_id):
    return world.api.get(f"/v1/jobs/{job_id}/deliveries").json()["data"]


def is_signed_with(secret, request):
    moment = datetime.fromtimestamp(int(request.headers["webhook-timestamp"]), UTC)
    signature = Webhook(secret).sign(request.headers["webhook-id"], moment, request.body)
    return signature in request.headers["webhook-signature"].split(" ")


def test_retries_double_from_two_seconds_under_one_id_with_fresh_timestamps(world):
    world.receiver.play(Reply(b"no " * 1000, 500), HANG_UP, Reply(status=404))

    job = world.finish(webhook_url=world.hook)

    sent = world.receiver.requests
    for (earlier, later), pause in zip(pairwise(sent), (2, 4, 8), strict=True):
        assert pause <= later.at - earlier.at <= pause * 1.2 + 1
    assert len({(each.headers["webhook-id"], each.body) for each in sent}) == 1
    assert [int(each.headers["webhook-timestamp"]) for each in sent] == [int(each.at) for each in sent]
    log = tries(world, job["id"])
    assert [(each["status_code"], each["success"]) for each in log] == [
        (500, False),
        (None, False),
        (404, False),
        (200, True),
    ]
    assert (log[0]["reply"], "failed" in log[1]["error"]) == ("no " * 100, True)
    assert (job["webhook"]["status"], len(world.provider.requests)) == ("delivered", 1)


def test_a_dead_receiver_is_tried_for_72_hours_then_listed_and_can_be_redelivered(world):
    world.receiver.default = Reply(status=503)
    since = int(world.clock.now())

    job = world.finish(webhook_url=world.hook)

    assert world.receiver.requests[-1].at - since == pytest.approx(72 * limits.HOUR, abs=5)
    [listed] = world.api.get("/v1/deliveries?status=undelivered").json()["data"]
    assert (job["webhook"]["status"], listed["source_id"], listed["last_try"]["status_code"]) == (
        "undelivered",
        job["id"],
        503,
    )

    world.receiver.default = Reply()
    assert world.api.post("/v1/bulk/redeliver", json={"created_after": since + 1}).json()["ids"] == []
    assert world.api.post("/v1/bulk/redeliver", json={"created_after": since, "dry_run": True}).json()["ids"] == [
        listed["id"]
    ]
    assert world.aws.messages(layout.WEBHOOKS) == []
    world.api.post("/v1/bulk/redeliver", json={"created_after": since})
    world.settle()
    assert (world.get(job["id"])["webhook"]["status"], world.api.get("/v1/deliveries").json()["data"]) == (
        "delivered",
        [],
    )


@pytest.mark.parametrize(("asked", "waited"), [("120", 120), ("99999999", 2 * limits.HOUR), ("0", 2), ("soon", 2)])
def test_retry_after_is_honoured_within_bounds(world, asked, waited):
    world.receiver.play(Reply(status=429, headers={"retry-after": asked}))

    world.finish(webhook_url=world.hook)

    first, second = world.receiver.requests
    assert waited <= second.at - first.at <= waited + 2


@pytest.mark.parametrize("status", [301, 302, 307])
def test_a_redirect_is_not_followed(world, status):
    world.receiver.play(Reply(status=status, headers={"location": "/hook/"}))
    job_id = world.submit(webhook_url=world.hook)

    world.drain()

    assert ([each.path for each in world.receiver.requests], world.get(job_id)["webhook"]["status"]) == (
        ["/hook"],
        "retrying",
    )
    assert "use the final URL" in tries(world, job_id)[0]["error"]


def test_gone_stops_the_tries(world):
    world.receiver.default = Reply(status=410)

    assert (world.finish(webhook_url=world.hook)["webhook"]["status"], len(world.receiver.requests)) == (
        "undelivered",
        1,
    )


def test_a_delivered_event_can_be_sent_again_under_its_id(world):
    job_id = world.finish(webhook_url=world.hook)["id"]

    assert world.api.post(f"/v1/jobs/{job_id}/redeliver").json()["data"][0]["status"] == "pending"
    world.settle()

    assert world.events == [world.events[0]] * 2
    assert world.api.post(f"/v1/jobs/{world.finish()['id']}/redeliver").json()["error"]["code"] == "no_event"


def test_a_late_event_still_tells_of_its_own_run(world):
    world.provider.play(error(400))
    world.receiver.play(Reply(status=500))
    job_id = world.submit(webhook_url=world.hook)
    world.drain()

    world.api.post(f"/v1/jobs/{job_id}/retry")
    world.settle()

    assert [(each["data"]["status"], each["sequence"]) for each in world.events] == [
        ("failed", 2),
        ("completed", 4),
        ("failed", 2),
    ]


def test_a_stalled_receiver_meets_a_deadline_and_delays_nobody(world):
    quick_one_arrived = threading.Event()

    def stall():
        assert quick_one_arrived.wait(10)
        world.clock.advance(16)

    world.receiver.play(Silence(stall))
    world.backup.default = lambda request: Parts([b"ok"])
    slow, quick = world.submit(webhook_url=world.hook), world.submit(webhook_url=world.backup.url)
    world.deliver(layout.JOBS)
    inner = world.aws.intercept
    world.aws.intercept = lambda call, perform: (
        inner(call, perform),
        b"delivered" in (call.request.body or b"") and quick_one_arrived.set(),
    )[0]

    world.settle()

    assert [each["success"] for each in tries(world, quick)] == [True]
    assert [each["error"] for each in tries(world, slow)] == ["The receiver did not answer within 15 s.", None]
    assert len(world.provider.requests) == 2


def test_one_receiver_cannot_take_every_slot(world, monkeypatch):
    monkeypatch.setattr(courier, "SLOTS", 4)
    first, second = world.submit(webhook_url=world.hook), world.submit(webhook_url=world.hook)
    other = world.submit(webhook_url=world.backup.url)
    while world.deliver(layout.JOBS, 1):
        pass
    seen = {}

    def deliver_the_rest_meanwhile(request):
        world.deliver(layout.WEBHOOKS)
        seen.update({job_id: len(tries(world, job_id)) for job_id in (second, other)})
        return Reply()

    world.receiver.play(deliver_the_rest_meanwhile)
    world.settle(most=1)

    assert seen == {second: 0, other: 1}
    assert [len(tries(world, job_id)) for job_id in (first, second)] == [1, 1]


def test_an_endless_reply_is_not_read_to_its_end(world):
    world.receiver.play(Parts(iter(lambda: b"x" * 65536, None), "text/plain"))

    assert world.finish(webhook_url=world.hook)["webhook"]["status"] == "delivered"


def test_secrets_are_per_tenant_and_overlap_for_a_day_after_rotation(world):
    old = world.api.get("/v1/webhook_secret").json()["secret"]
    new = world.api.post("/v1/webhook_secret/rotate").json()["secret"]
    others = world.member("other").get("/v1/webhook_secret").json()["secret"]

    world.clock.advance(limits.DAY - 1)
    world.finish(webhook_url=world.hook)
    world.clock.advance(1)
    world.finish(webhook_url=world.hook)

    assert [[is_signed_with(secret, each) for secret in (new, old, others)] for each in world.receiver.requests] == [
        [True, True, False],
        [True, False, False],
    ]


class TestAddressGuard:
    """With a fake resolver and transport: nothing here connects."""

    @pytest.fixture
    def sent(self, world):
        world.configure(webhooks={})
        world.hosts |= {"hooks.example": ["93.184.216.34"], "inside.example": ["93.184.216.34", "10.0.0.5"]}
        requests = []

        def record(request):
            requests.append(request)
            return httpx2.Response(200, stream=httpx2.ByteStream(b"ok"))

        world.service("webhook").shared(Sender).transport = httpx2.MockTransport(record)
        return requests

    @pytest.mark.parametrize(
        "url",
        [
            "http://hooks.example/",
            "http://unknown.example/",
            "ftp://hooks.example/",
            "hooks.example/hook",
            "https://localhost/",
            "https://inside.example/",
            "https://169.254.169.254/",
            "https://[::ffff:127.0.0.1]/",
            "https://user:pass@hooks.example/",
            "https://hooks.example\\@10.0.0.5/",
            "https://hooks.example/\r\nx-evil: 1",
            "https://hooks.example:99999/",
            "https://[::1/",
            "https:///hook",
        ],
    )
    def test_a_bad_url_is_refused_at_submit(self, world, sent, url):
        reply = world.api.post("/v1/jobs", json={"model": "m", "prompt": "Hi", "webhook_url": url})

        assert (reply.status_code, reply.json()["error"]["param"]) == (400, "webhook_url")

    def test_it_connects_to_the_address_that_it_checked(self, world, sent):
        job = world.finish(webhook_url="https://Hooks.example:8443/a?b=c")

        [request] = sent
        assert (str(request.url), request.headers["host"]) == ("https://93.184.216.34:8443/a?b=c", "hooks.example:8443")
        assert (request.extensions["sni_hostname"], job["webhook"]["status"]) == ("hooks.example", "delivered")

    def test_a_name_that_turns_private_after_submit_is_not_sent_to(self, world, sent):
        job_id = world.submit(webhook_url="https://hooks.example/")
        world.hosts["hooks.example"] = ["169.254.169.254"]

        world.drain()

        assert (sent, "public address" in tries(world, job_id)[0]["error"]) == ([], True)

    def test_a_name_that_does_not_resolve_yet_is_accepted_and_retried(self, world, sent):
        job_id = world.submit(webhook_url="https://new.example/")
        world.drain()
        world.hosts["new.example"] = ["2606:2800:220:1::1"]

        world.settle()

        assert [each["success"] for each in tries(world, job_id)] == [False, True]
        assert sent[0].url.host == "2606:2800:220:1::1"


def missed(world):
    return world.api.get("/v1/deliveries").json()["data"]


def test_an_event_that_is_being_sent_again_stays_listed_and_is_not_sent_a_third_time(world):
    world.receiver.play(Reply(b"", 410))
    world.finish(webhook_url=world.hook)

    counts = [len(world.api.post("/v1/bulk/redeliver").json()["ids"]) for _ in range(2)]

    assert (counts, [each["status"] for each in missed(world)]) == ([1, 0], ["pending"])
    world.settle()
    assert missed(world) == []


def test_the_events_of_a_removed_endpoint_are_not_redelivered_and_they_alone_can_be_dismissed(world):
    world.receiver.default = Reply(b"", 410)
    request = {"name": "All", "url": world.hook, "event_types": ["job.completed"]}
    endpoint = world.api.post("/v1/webhook_endpoints", json=request).json()
    job_id = world.finish(webhook_url=world.hook)["id"]
    world.api.delete(f"/v1/webhook_endpoints/{endpoint['id']}")
    own, orphan = (each["id"] for each in sorted(missed(world), key=lambda each: each["endpoint_removed"]))

    refused = world.api.post(f"/v1/jobs/{job_id}/redeliver", json={"ids": [orphan]})
    counted = world.api.post("/v1/bulk/redeliver", json={"dry_run": True}).json()

    assert (refused.status_code, refused.json()["error"]["code"]) == (409, "endpoint_removed")
    assert (counted["ids"], [each["id"] for each in counted["skipped"]]) == ([own], [orphan])
    assert world.member("acme").post("/v1/bulk/dismiss").json()["ids"] == []
    assert world.api.post("/v1/bulk/dismiss").json()["ids"] == [orphan]
    assert [each["id"] for each in missed(world)] == [own]


def test_a_repeated_create_gives_the_same_endpoint_and_secret_but_never_a_later_secret(world):
    def create():
        request = {"name": "All", "url": world.hook, "event_types": ["job.completed"]}
        return world.api.post("/v1/webhook_endpoints", json=request, headers={"idempotency-key": "k"}).json()

    first, second = create(), create()

    assert (first["signing_secret"], first["id"]) == (second["signing_secret"], second["id"])
    world.api.post(f"/v1/webhook_endpoints/{first['id']}/rotate_secret").raise_for_status()
    assert create()["error"]["code"] == "idempotency_key_reused"
