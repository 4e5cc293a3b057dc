"""One invocation's work on a queue: its event's messages, and more while any is still running.

Lambda bills the wait for a provider or a receiver, so an invocation shares that wait between many messages.
"""

import threading
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any, TypeVar

from aws_lambda_powertools.utilities.data_classes import SQSEvent

from llmjobs.aws.queues import Message, Queue, Received
from llmjobs.clock import Clock
from llmjobs.telemetry import log, log_error, tolerated

_TICK = 0.2
_SHORTEST_PAUSE = 0.02
# The most messages that SQS hands over, or deletes, in one request.
_BATCH = 10
# A message that was received ahead goes back to the queue if no slot has come free by then.
_AHEAD_SECONDS = 2
_SOON_SECONDS = 0.4
_UNKNOWN_MESSAGE_DELAY = 60

Result = TypeVar("Result")


class Arrival:
    """The messages that came in one event, or in one receive."""

    def __init__(self, messages: list[Message]) -> None:
        self._messages = messages
        self._results: dict[object, Any] = {}
        self._lock = threading.Lock()

    def once(self, name: str, work: Callable[[list[Message]], Result]) -> Result:
        """Lets their handlers share a request. The first that asks makes it, and if that fails, the next."""
        with self._lock:
            if name not in self._results:
                self._results[name] = work(self._messages)
            result: Result = self._results[name]
            return result


class Ticket:
    """A message in hand. It is deleted when its handler returns, unless the handler gave it back."""

    def __init__(self, queue: Queue, clock: Clock, received: Received, arrival: Arrival) -> None:
        self.queue = queue
        self._clock = clock
        self._visible_at = received.visible_at
        self.received = received
        self.arrival = arrival
        self.given_back = False
        self.slot_left: Future[None] = Future()

    def leave_slot(self, *_: object) -> None:
        """The long wait is over, so the next message can start while this one's handler finishes."""
        if not self.slot_left.done():
            self.slot_left.set_result(None)

    def hide_until(self, moment: float) -> None:
        """Have the message come again at about `moment` if this process dies."""
        if abs(moment - self._visible_at) > 5:
            self._hide(moment)

    def give_back(self, until: float) -> None:
        self.given_back = True
        self._hide(until)

    def _hide(self, until: float) -> None:
        with tolerated("hide message"):
            self.queue.hide(self.received, until - self._clock.now())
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
        self._running: dict[Future[None], Ticket] = {}
        # When each was taken, by the future that tells when it is left.
        self._slots: dict[Future[None], float] = {}
        self._ahead: deque[tuple[Ticket, float]] = deque()
        # When each of the last slots to be left was taken, and left.
        self._latest: deque[tuple[float, float]] = deque(maxlen=_BATCH)
        self._has_backlog = False
        self._receiving: Future[list[Received]] | None = None
        self._arrived_at = clock.now()
        self._next_receive = self._arrived_at + _SHORTEST_PAUSE
        self._finished: list[Received] = []
        self._delete_by = 0.0
        self._given_back: set[str] = set()

    def run(self, event: dict[str, Any], visibility_seconds: int) -> dict[str, Any]:
        now = self._clock.now()
        first = [Received.of(record, now + visibility_seconds) for record in SQSEvent(event).records]
        slots = max(len(first), self._refill.slots if self._refill else 0)
        # As many again may have left their slots, and one thread receives.
        with ThreadPoolExecutor(2 * slots + 1) as pool:
            self._take(first)
            self._start(pool, slots)
            while self._running or self._receiving:
                self._receive_if_free(pool)
                self._wait()
                self._collect()
                self._start(pool, slots)
                if len(self._finished) >= _BATCH or self._clock.now() >= self._delete_by:
                    self._delete_finished()
        self._delete_finished()
        # Only this event's own ids: an unknown one would fail the whole batch.
        return {"batchItemFailures": [{"itemIdentifier": each.id} for each in first if each.id in self._given_back]}

    def _wait(self) -> None:
        work = list(self._slots or self._running)
        if self._receiving:
            self._clock.wait([*work, self._receiving], _TICK)
        else:
            self._clock.wait(work, self._pause())

    def _pause(self) -> float:
        """Short after a message has come, since it is often part of a burst."""
        return min(_TICK, max(_SHORTEST_PAUSE, self._clock.now() - self._arrived_at))

    def _take(self, messages: list[Received]) -> None:
        arrival = Arrival([each.message for each in messages if each.message])
        self._arrived_at = self._clock.now() if messages else self._arrived_at
        self._ahead.extend((Ticket(self._queue, self._clock, each, arrival), self._clock.now()) for each in messages)

    def _start(self, pool: ThreadPoolExecutor, slots: int) -> None:
        now = self._clock.now()
        while self._ahead and len(self._slots) < slots and len(self._running) < 2 * slots:
            ticket, _ = self._ahead.popleft()
            self._slots[ticket.slot_left] = now
            handling = pool.submit(copy_context().run, self._handle, ticket)
            handling.add_done_callback(ticket.leave_slot)
            self._running[handling] = ticket
        while self._ahead and now - self._ahead[0][1] >= _AHEAD_SECONDS:
            self._ahead.popleft()[0].give_back(now)

    def _handle(self, ticket: Ticket) -> None:
        message = ticket.received.message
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
        free = min(refill.slots - len(self._slots), 2 * refill.slots - len(self._running)) - len(self._ahead)
        # While short calls work off a backlog, a slot would spend a tenth of its time waiting for the next receive.
        if self._has_backlog and len(self._latest) == _BATCH and now - self._latest[0][1] < 1:
            free = 0 if self._ahead else min(_BATCH, free + self._nearly_free(now))
        # Once work is ending, more slots may soon be free, and can share the request.
        if free <= 0 or now < self._next_receive + (_TICK if free < _BATCH and self._latest else 0):
            return
        # A long poll delays the return by up to a second, which matters only when the work itself is short.
        slow = now - min(self._slots.values(), default=now) > 1
        self._receiving = pool.submit(copy_context().run, self._receive, free, refill.hide_seconds, int(slow))

    def _nearly_free(self, now: float) -> int:
        """A message that is taken for any other slot would wait here, while another worker may be idle."""
        shortest = min(left - taken for taken, left in self._latest)
        return sum(taken + shortest <= now + _SOON_SECONDS for taken in self._slots.values())

    def _receive(self, most: int, hide_seconds: int, wait_seconds: int) -> list[Received]:
        with tolerated("receive"):
            messages = self._queue.receive(
                most, now=self._clock.now(), hide_seconds=hide_seconds, wait_seconds=wait_seconds
            )
            self._has_backlog = len(messages) == min(most, _BATCH)
            return messages
        return []

    def _collect(self) -> None:
        if self._receiving and self._receiving.done():
            messages, self._receiving = self._receiving.result(), None
            self._next_receive = self._clock.now() + (0 if messages else self._pause())
            self._take(messages)
        # A handler is done a moment before it leaves its slot, and the loop would end with that slot still taken.
        ended = [future for future in self._running if future.done()]
        left = {self._running[future].slot_left for future in ended}
        for slot in [slot for slot in self._slots if slot.done() or slot in left]:
            self._latest.append((self._slots.pop(slot), self._clock.now()))
        for future in ended:
            ticket = self._running.pop(future)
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
