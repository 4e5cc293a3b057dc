"""One invocation's work on a queue: its event's messages, and more while any is still running.

Lambda bills the wait for a provider or a receiver, so an invocation shares that wait between many messages.
"""

from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any

from aws_lambda_powertools.utilities.data_classes import SQSEvent, SQSRecord

from llmjobs.aws.queues import Message, Queue, Received, read_message
from llmjobs.clock import Clock
from llmjobs.telemetry import log, log_error, tolerated

_TICK = 0.2
_UNKNOWN_MESSAGE_DELAY = 60


class Ticket:
    """A message in hand. It is deleted when its handler returns, unless the handler gave it back."""

    def __init__(self, queue: Queue, clock: Clock, received: Received) -> None:
        self._queue = queue
        self._clock = clock
        self._visible_at = received.visible_at
        self.received = received
        self.given_back = False

    def hide_until(self, moment: float) -> None:
        """Have the message come again at about `moment` if this process dies."""
        if abs(moment - self._visible_at) > 5:
            self._hide(moment)

    def give_back(self, until: float) -> None:
        self.given_back = True
        self._hide(until)

    def _hide(self, until: float) -> None:
        with tolerated("hide message"):
            self._queue.hide(self.received, until - self._clock.now())
            self._visible_at = until


Handler = Callable[[Message, Ticket], None]


@dataclass(frozen=True)
class Refill:
    slots: int
    until: float
    hide_seconds: int
    has_room: Callable[[], bool] = lambda: True


class Consumer:
    def __init__(self, queue: Queue, clock: Clock, handlers: Mapping[str, Handler], refill: Refill | None) -> None:
        self._queue = queue
        self._clock = clock
        self._handlers = handlers
        self._refill = refill
        self._running: dict[Future[None], tuple[Ticket, float]] = {}
        self._receiving: Future[list[Received]] | None = None
        self._next_receive = 0.0
        self._finished: list[Received] = []
        self._delete_by = 0.0
        self._given_back: set[str] = set()

    def run(self, event: dict[str, Any], visibility_seconds: int) -> dict[str, Any]:
        now = self._clock.now()
        first = [_from_record(record, now + visibility_seconds) for record in SQSEvent(event).records]
        self._next_receive = now + _TICK
        with ThreadPoolExecutor(max(len(first), self._refill.slots if self._refill else 0) + 1) as pool:
            self._start(pool, first)
            while self._running or self._receiving:
                self._receive_if_free(pool)
                self._clock.wait([*self._running, *([self._receiving] if self._receiving else [])], _TICK)
                self._collect(pool)
                if len(self._finished) >= 10 or self._clock.now() >= self._delete_by:
                    self._delete_finished()
        self._delete_finished()
        # Only this event's own ids: an unknown one would fail the whole batch.
        return {"batchItemFailures": [{"itemIdentifier": each.id} for each in first if each.id in self._given_back]}

    def _start(self, pool: ThreadPoolExecutor, messages: list[Received]) -> None:
        for received in messages:
            ticket = Ticket(self._queue, self._clock, received)
            self._running[pool.submit(copy_context().run, self._handle, ticket)] = (ticket, self._clock.now())

    def _handle(self, ticket: Ticket) -> None:
        message = read_message(ticket.received.body)
        if message is None or message.kind not in self._handlers:
            # A newer deployment may know it. If none does, it ends as a dead letter.
            log("message.unknown", message_id=ticket.received.id)
            ticket.give_back(self._clock.now() + _UNKNOWN_MESSAGE_DELAY)
            return
        try:
            self._handlers[message.kind](message, ticket)
        except Exception as error:
            log_error(f"handle {message.kind}", error, id=message.key.partition)
            ticket.give_back(self._clock.now() + min(120, 2**ticket.received.receives))

    def _receive_if_free(self, pool: ThreadPoolExecutor) -> None:
        refill, now = self._refill, self._clock.now()
        if not refill or self._receiving or not self._running or now >= refill.until or not refill.has_room():
            return
        free = refill.slots - len(self._running)
        if free <= 0 or now < self._next_receive + (0 if free >= 10 else _TICK):
            return
        # A long poll delays the return by up to a second, which matters only when the work itself is short.
        slow = now - min(started for _, started in self._running.values()) > 1
        self._receiving = pool.submit(copy_context().run, self._receive, free, refill.hide_seconds, int(slow))

    def _receive(self, most: int, hide_seconds: int, wait_seconds: int) -> list[Received]:
        with tolerated("receive"):
            return self._queue.receive(
                most, now=self._clock.now(), hide_seconds=hide_seconds, wait_seconds=wait_seconds
            )
        return []

    def _collect(self, pool: ThreadPoolExecutor) -> None:
        if self._receiving and self._receiving.done():
            messages, self._receiving = self._receiving.result(), None
            self._next_receive = self._clock.now() + (0 if messages else _TICK)
            self._start(pool, messages)
        for future in [future for future in self._running if future.done()]:
            ticket, _ = self._running.pop(future)
            future.result()
            if ticket.given_back:
                self._given_back.add(ticket.received.id)
            else:
                if not self._finished:
                    self._delete_by = self._clock.now() + 1
                self._finished.append(ticket.received)

    def _delete_finished(self) -> None:
        finished, self._finished = self._finished, []
        with tolerated("delete messages"):
            self._queue.delete(finished)


def _from_record(record: SQSRecord, visible_at: float) -> Received:
    receives = int(record.attributes.approximate_receive_count)
    return Received(record.message_id, record.receipt_handle, record.body, receives, visible_at)
