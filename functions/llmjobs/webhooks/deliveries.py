"""A delivery: one event on its way to one receiver. It has its own row, so a dead receiver never repeats a call."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from llmjobs import limits
from llmjobs.aws import layout
from llmjobs.aws.records import Key, Listing, Stored
from llmjobs.aws.table import Table
from llmjobs.ids import digest, id_floor
from llmjobs.mover import BACKLOG_GRACE, Scheduled, advance
from llmjobs.outcome import AnswerRef
from llmjobs.service import Service
from llmjobs.telemetry import log
from llmjobs.webhooks.endpoints import OWN_URL, endpoints_of

DeliveryStatus = Literal["pending", "retrying", "delivered", "undelivered"]
RETRY_SECONDS = 72 * limits.HOUR
_LONGEST_BACKOFF = 2 * limits.HOUR
_TRIES_KEPT = 100
# Stands for the stack's EventBridge bus, as an endpoint and as its URL.
BUS = "eventbridge"


class Try(Stored):
    at: float
    seconds: float
    # Only if its endpoint had another URL by then than when the event was made.
    url: str | None = None
    status_code: int | None = None
    reply: str = ""
    error: str | None = None
    retry_after: float | None = None
    # Trying again would be pointless, or unwelcome.
    final: bool = False

    @property
    def succeeded(self) -> bool:
        return 200 <= (self.status_code or 0) < 300


class Delivery(Scheduled):
    kind: ClassVar[str] = "delivery"
    format: ClassVar[int] = 2

    # The job or batch that the event is about.
    source: str
    sequence: int
    type: str
    data: dict[str, Any]
    answer: AnswerRef | None = None
    endpoint: str
    url: str
    created_at: float
    keep_until: float

    status: DeliveryStatus = "pending"
    give_up_at: float
    failures: int = 0
    tries: list[Try] = []
    dismissed: bool = False

    @property
    def key(self) -> Key:
        return delivery_key(self.source, self.sequence, self.endpoint, self.type.partition(".")[0])

    @property
    def id(self) -> str:
        return id_floor("dlv", self.created_at) + digest(*self.key)[:16]

    @property
    def event_id(self) -> str:
        return "evt_" + digest(self.source, str(self.sequence), self.type)[:32]

    @property
    def is_open(self) -> bool:
        return self.status in ("pending", "retrying")

    @property
    def queue(self) -> layout.QueueSpec:
        return layout.WEBHOOKS

    @property
    def lane(self) -> str:
        return self.tenant

    @property
    def gone_at(self) -> float:
        # However short the retention, there is a day to see that it was not delivered.
        return max(self.keep_until, self.give_up_at + limits.DAY) if self.status == "undelivered" else self.keep_until

    @property
    def listing(self) -> Listing | None:
        """Only those in trouble are listed, so the usual delivery costs no index writes."""
        # One that is being sent again has still not arrived.
        is_sent_again = self.status == "pending" and self.tries and not self.tries[-1].succeeded
        state = "retrying" if is_sent_again else self.status
        in_trouble = state in ("retrying", "undelivered") and not self.dismissed
        return Listing(self.id, self.tenant, state, by_owner=False) if in_trouble else None

    def gives_up_at(self, failing_since: float) -> float:
        """An event has its 72 hours, whoever is at fault."""
        return self.give_up_at if self.is_open else math.inf

    def after_try(self, seq: int, made: Try, jitter: float) -> "Delivery":
        if made in self.tries:
            return self
        logged = self.but(tries=[*self.tries[1 - _TRIES_KEPT :], made])
        if seq != self.seq:
            # A duplicate message, or a redelivery asked for meanwhile, has the say on what happens next.
            return logged.but(status="delivered") if made.succeeded and self.status != "pending" else logged
        if made.succeeded:
            return logged.but(status="delivered", seq=seq + 1)
        now = made.at + made.seconds
        if made.final or now >= self.give_up_at:
            return logged.but(status="undelivered", seq=seq + 1)
        backoff = min(_LONGEST_BACKOFF, 2.0 ** min(self.failures + 1, 20)) * (1 + jitter / 5)
        pause = max(backoff, min(made.retry_after or 0, _LONGEST_BACKOFF))
        waiting = logged.put_off(seq, min(now + pause, self.give_up_at))
        return waiting.but(status="retrying", failures=self.failures + 1)

    def put_off(self, seq: int, until: float) -> "Delivery":
        return self.then(until) if seq == self.seq else self

    def restarted(self, now: float) -> "Delivery":
        return self.put_off(self.seq, now).but(status="pending", failures=0, give_up_at=now + RETRY_SECONDS)


@dataclass(frozen=True)
class Event:
    type: str
    source: str
    # Rises with each event of the same source, so that a receiver can ignore one that arrives late.
    sequence: int
    tenant: str
    keep_until: float
    data: Callable[[], dict[str, Any]]
    answer: AnswerRef | None = None


def event_body(event_id: str, kind: str, created_at: float, sequence: int, data: dict[str, Any], **more: str) -> bytes:
    event = {"id": event_id, "object": "event", "type": kind, "created_at": int(created_at), "sequence": sequence}
    # ASCII only, so that the signature holds even for a receiver that decodes the body wrongly.
    return json.dumps(event | more | {"data": data}, separators=(",", ":")).encode()


def delivery_key(source: str, sequence: int, endpoint: str, family: str = "job") -> Key:
    return Key(source, f"delivery#{sequence:06d}#{family}#{endpoint}")


def plan_deliveries(service: Service, event: Event, own_url: str | None, *, since: float) -> list[Delivery]:
    """The rows to write along with whatever caused the event. Every endpoint made before `since` is included."""
    endpoints = endpoints_of(service, event.tenant, since=since).values()
    urls = {each.id: each.url for each in endpoints if event.type in each.event_types}
    if service.event_bus and event.type != "job.streaming":
        urls[BUS] = BUS
    now = service.clock.now()
    return [
        Delivery(
            tenant=event.tenant,
            source=event.source,
            sequence=event.sequence,
            type=event.type,
            data=event.data(),
            answer=event.answer,
            endpoint=endpoint,
            url=url,
            created_at=now,
            keep_until=event.keep_until,
            next_at=now,
            give_up_at=now + RETRY_SECONDS,
        )
        for endpoint, url in (urls | ({OWN_URL: own_url} if own_url else {})).items()
    ]


def deliveries_of(table: Table, source: str) -> list[Delivery]:
    return list(table.query(Delivery, source, "delivery#"))


def change_delivery(service: Service, delivery: Delivery, change: Callable[[Delivery], Delivery]) -> Delivery:
    return advance(service, delivery, change)[1]


def redeliver(service: Service, delivery: Delivery) -> Delivery:
    return change_delivery(service, delivery, lambda delivery: delivery.restarted(service.clock.now()))


def endpoint_is_removed(service: Service, delivery: Delivery, since: float) -> bool:
    if delivery.endpoint in (BUS, OWN_URL):
        return False
    return delivery.endpoint not in endpoints_of(service, delivery.tenant, since=since)


def dismiss(service: Service, delivery: Delivery) -> Delivery:
    return change_delivery(
        service, delivery, lambda row: row.but(status="undelivered", seq=row.seq + 1, dismissed=True)
    )


def redeliver_if_missed(service: Service, delivery: Delivery) -> bool:
    if delivery.status == "delivered" or endpoint_is_removed(service, delivery, service.clock.now()):
        return False
    redeliver(service, delivery)
    return True


def tend_delivery(service: Service, delivery: Delivery) -> Delivery | None:
    if service.clock.now() < delivery.give_up_at + BACKLOG_GRACE:
        return delivery
    give_up_delivery(service, delivery, "No sender took it in time.")
    return None


def give_up_delivery(service: Service, delivery: Delivery, cause: str) -> None:
    last = Try(at=service.clock.now(), seconds=0, error=cause, final=True)
    service.table.commit(delivery.after_try(delivery.seq, last, jitter=0))
    log("webhook.undelivered", {"WebhooksUndelivered": 1}, id=delivery.source, tenant=delivery.tenant)
