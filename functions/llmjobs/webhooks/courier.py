"""What the webhook function does with a delivery's message."""

import random
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from llmjobs import limits
from llmjobs.aws.consumer import Ticket
from llmjobs.aws.queues import Message
from llmjobs.aws.table import Stale
from llmjobs.mover import try_move
from llmjobs.outcome import AnswerRef
from llmjobs.pacing.admission import patience
from llmjobs.service import Service
from llmjobs.telemetry import log
from llmjobs.webhooks.bus import publish
from llmjobs.webhooks.deliveries import BUS, Delivery, Try, change_delivery, event_body
from llmjobs.webhooks.endpoints import OWN_URL, endpoints_of, own_url_endpoint
from llmjobs.webhooks.sender import TRY_SECONDS, Sender

SLOTS = 200
HIDE_SECONDS = TRY_SECONDS + 30

# Gives the fields of a job that show its answer.
ReadAnswer = Callable[[Service, AnswerRef], dict[str, Any]]


class Crowding:
    """Keeps a stalled receiver from filling the slots that others need."""

    def __init__(self, service: Service) -> None:
        self._open: Counter[tuple[str, ...]] = Counter()
        self._lock = threading.Lock()

    @contextmanager
    def admit(self, delivery: Delivery) -> Iterator[bool]:
        path = delivery.url.partition("?")[0]
        # The wider shares catch a receiver that has a path, or a host, for each job.
        shares = {
            (delivery.tenant, path): SLOTS // 4,
            (delivery.tenant, *path.split("/")[:3]): SLOTS // 2,
            (delivery.tenant,): SLOTS * 3 // 4,
        }
        with self._lock:
            fits = all(self._open[name] < most for name, most in shares.items())
            taken = Counter(shares.keys() if fits else ())
            self._open += taken
        try:
            yield fits
        finally:
            with self._lock:
                self._open -= taken


def deliver(service: Service, read_answer: ReadAnswer, message: Message, ticket: Ticket) -> None:
    delivery = service.table.get(Delivery, message.key)
    if delivery and delivery.is_open and delivery.seq == message.seq:
        try_move(service, delivery, ticket, partial(_make_move, service, read_answer))


def _make_move(service: Service, read_answer: ReadAnswer, delivery: Delivery) -> None:
    now, seq = service.clock.now(), delivery.seq
    # The row is missing only if its job was deleted meanwhile.
    with suppress(Stale), service.shared(Crowding).admit(delivery) as fits:
        is_early = delivery.next_at > now + 1
        if is_early or not fits:
            until = delivery.next_at if is_early else now + patience(now - delivery.created_at, limits.MINUTE)
            change_delivery(service, delivery, lambda delivery: delivery.put_off(seq, until))
            return
        made, jitter = _try(service, delivery, _data(service, delivery, read_answer)), random.random()
        delivery = change_delivery(service, delivery, lambda delivery: delivery.after_try(seq, made, jitter))
        metrics = {"WebhookFailures": not made.succeeded, "WebhooksUndelivered": delivery.status == "undelivered"}
        log(
            f"webhook.{delivery.status}",
            {name: 1 for name, happened in metrics.items() if happened},
            id=delivery.source,
            tenant=delivery.tenant,
            event_id=delivery.event_id,
            status_code=made.status_code,
        )


def _try(service: Service, delivery: Delivery, data: dict[str, Any]) -> Try:
    if delivery.endpoint == BUS:
        return publish(service, delivery, data)
    now, own = service.clock.now(), delivery.endpoint == OWN_URL
    endpoint = endpoints_of(service, delivery.tenant, since=0 if own else delivery.next_at).get(delivery.endpoint)
    if endpoint is None and not own:
        return Try(at=now, seconds=0, error="The webhook endpoint has been deleted.", final=True)
    endpoint = endpoint or own_url_endpoint(service.table, delivery.tenant)
    body = event_body(delivery.event_id, delivery.type, delivery.created_at, delivery.sequence, data)
    url = endpoint.url or delivery.url
    made = service.shared(Sender).send(url, delivery.event_id, body, endpoint.secrets_at(now))
    return made if url == delivery.url else made.but(url=url)


def _data(service: Service, delivery: Delivery, read_answer: ReadAnswer) -> dict[str, Any]:
    """A small answer travels in the event. For a large one the receiver gets the job: a link here would expire."""
    if delivery.answer and delivery.answer.size <= limits.EVENT_ANSWER_BYTES:
        return delivery.data | read_answer(service, delivery.answer)
    return delivery.data
