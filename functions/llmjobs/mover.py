"""How unfinished work goes on, in moves: each is a conditional write, and then a message for the next.

The row guarantees progress; messages only make it prompt. A message holds the row's key and sequence number, so any
message may be repeated, late or lost, and the sweeper sends again what is overdue.

Every move ends. A worker only counts a row's failures and backs off. It is the sweeper that gives the row up, so that
does not depend on the move that fails, or on a worker that survives it.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Generic, Self, TypeVar

from llmjobs import limits, setbacks
from llmjobs.aws import layout
from llmjobs.aws.consumer import Ticket
from llmjobs.aws.increments import Increment
from llmjobs.aws.queues import MESSAGE_GRACE, Message, Outgoing
from llmjobs.aws.records import Record
from llmjobs.aws.table import R, Stale, Table
from llmjobs.service import Service
from llmjobs.shapes import DeadLetterAction
from llmjobs.telemetry import log, log_error, tolerated

# Under a backlog a late message is most likely just waiting its turn, but a lost one must not wait for ever.
BACKLOG_GRACE = 15 * limits.MINUTE
# The `seq` of a message that asks for a move now, whenever the next one is due.
WAKE = -1
_WAKE_TRIES = 3


def feeder_lane(tenant: str) -> str:
    """Moves have a lane of their own, so that they do not queue behind the jobs that they start."""
    return f"{tenant}/feeders"


class Movable(Record):
    # Much else waits on this row's one message, so it is sent again even under a backlog.
    leads_others: ClassVar[bool] = False

    tenant: str
    # A message whose `seq` is behind its row's has been replaced, and is dropped.
    seq: int = 0
    # The sweeper has sent the message again, and leaves it alone until then.
    recheck_at: float = 0

    @property
    def move_at(self) -> float | None:
        """When the row's message is due, if it has one."""
        raise NotImplementedError

    @property
    def queue(self) -> layout.QueueSpec:
        """A move that may be killing its workers gets one to itself."""
        is_deadly = self.setback and self.setback.is_pending and self.setback.failures >= 2
        return layout.SOLO_JOBS if is_deadly else layout.JOBS

    @property
    def lane(self) -> str:
        return feeder_lane(self.tenant)

    @property
    def overdue_at(self) -> float | None:
        return None if (at := self.move_at) is None else max(at + MESSAGE_GRACE, self.recheck_at)

    def gives_up_at(self, failing_since: float) -> float:
        return math.inf if self.move_at is None else failing_since + setbacks.PATIENCE

    def may_have_died(self, receives: int) -> bool:
        """Whether an earlier try of this move may have ended its worker, given how often its message has come."""
        return receives > 1 or self.recheck_at > 0

    def outgoing(self, now: float) -> Outgoing:
        return Outgoing(Message(kind=self.kind, key=self.key, seq=self.seq), self.lane, (self.move_at or now) - now)


class Scheduled(Movable):
    """A row that has a next move for as long as it is open."""

    next_at: float

    @property
    def is_open(self) -> bool:
        raise NotImplementedError

    @property
    def move_at(self) -> float | None:
        return self.next_at if self.is_open else None

    def then(self, at: float) -> Self:
        """With its next move due at `at`, under a new message."""
        return self.but(seq=self.seq + 1, next_at=round(at, 3), recheck_at=0)


S = TypeVar("S", bound=Movable)
C = TypeVar("C", bound=Scheduled)
# The float is the time by which the invocation must return.
MoveHandler = Callable[[Service, float, Message, Ticket], None]


@dataclass(frozen=True)
class Kind(Generic[R]):
    """All that workers and the sweeper know of one kind of row. `upkeep/kinds.py` lists them."""

    record: type[R]
    move: MoveHandler | None = None
    # For an overdue row. It returns the row if a late message is all that is wrong with it.
    tend: Callable[[Service, R], R | None] = lambda service, row: row
    # For a row that has failed until its `gives_up_at`, with a sentence that gives the cause. It ends the row and
    # releases what that holds, using as little as it can of the code that failed. True asks for another call.
    give_up: Callable[[Service, R, str], bool | None] | None = None
    # For a row whose present message SQS gave up on. By default the message is sent again.
    rescue: Callable[[Service, R], DeadLetterAction] | None = None
    # For an operator's retry of such a message. It says whether anything was left to run. By default the message is
    # sent again.
    run_again: Callable[[Service, R], bool] | None = None


def advance(
    service: Service,
    row: S,
    transition: Callable[[S], S],
    companions: Callable[[S, S], Sequence[Record]] = lambda before, after: (),
    increments: Callable[[S, S], Sequence[Increment]] = lambda before, after: (),
) -> tuple[S, S]:
    """Apply a pure transition, with its companions in the same transaction, and send the messages that it calls for.

    Returns the row before and after.
    """
    written: list[Record] = []

    def noted(before: S, after: S) -> Sequence[Record]:
        written[:] = companions(before, after)
        return written

    before, after = service.table.change(row, transition, noted, increments)
    if after is not before:
        moved = [after] if after.seq != before.seq else []
        send_moves(service, [*moved, *(each for each in written if isinstance(each, Movable))])
    return before, after


def send_moves(service: Service, rows: Iterable[Movable]) -> None:
    """If a send fails, the sweeper makes it."""
    by_queue = defaultdict[layout.QueueSpec, list[Outgoing]](list)
    for row in rows:
        if row.move_at is not None:
            by_queue[row.queue].append(row.outgoing(service.clock.now()))
    for queue, outgoing in by_queue.items():
        with tolerated("send message", id=outgoing[0].message.key.partition):
            service.queue(queue).send_all(outgoing)


def send_again(service: Service, row: Movable, *, backlogged: bool) -> None:
    """Under the same `seq`: if the first message is only slow, whichever comes first does the work."""
    now = service.clock.now()
    if row.move_at is None:
        return
    late = now - row.move_at
    if row.leads_others or not backlogged or late > BACKLOG_GRACE:
        service.queue(row.queue).send(row.outgoing(now))
        log("message.sent_again", id=row.key.partition, tenant=row.tenant)
    pause = min(BACKLOG_GRACE, late / 2) if row.leads_others else late / 2 if backlogged else 0
    service.table.commit(row.but(recheck_at=now + max(MESSAGE_GRACE, pause), due_at=None))


def try_move(service: Service, row: S, ticket: Ticket, take: Callable[[S], object]) -> None:
    """Make the row's move, and count it if it fails. A move that nothing has gone wrong with costs no request more."""
    table, now = service.table, service.clock.now()
    if setbacks.is_resting(row, row.seq, now) or setbacks.is_hopeless(row, now):
        return
    if row.setback and row.queue is layout.SOLO_JOBS and ticket.queue.url != service.queue(row.queue).url:
        # The messages of the tries that died come again, on the queue that others share.
        service.queue(row.queue).send(row.outgoing(now))
        return
    counted = row
    if row.setback or row.may_have_died(ticket.received.receives):
        # A worker that dies can count nothing, so this try is counted first.
        try:
            counted = table.commit(row.but(setback=setbacks.after_failure(row, row.seq, now, None)))
        except Stale:
            ticket.give_back(now + 1)
            return
        if row.setback and row.setback.is_pending:
            setbacks.report(row, row.setback.failures)
    try:
        take(counted)
    except Exception as error:
        if setbacks.is_failure(error):
            log_error(f"handle {row.kind}", error, id=row.key.partition)
            _back_off(service, row, error)
            return
        _forgive(service.table, counted)
        raise
    _forgive(service.table, counted)


def _back_off(service: Service, row: Movable, error: Exception) -> None:
    """Under a new copy of the message, since SQS would make a dead letter of one that keeps coming."""
    now = service.clock.now()
    setback = setbacks.after_failure(row, row.seq, now, error)
    stored = setbacks.record(service.table, row, setback)
    if stored and stored.seq == row.seq and not setbacks.is_hopeless(stored, now):
        service.queue(stored.queue).send(replace(stored.outgoing(now), delay=setback.retry_at - now))


def _forgive(table: Table, row: Movable) -> None:
    if row.setback:
        with tolerated("clear setback", id=row.key.partition):
            setbacks.clear(table, row)


def scheduled_move(record: type[C], take: Callable[[Service, C], object]) -> MoveHandler:
    """A handler that calls `take` once the row's move is due. `take` ends by writing the row with its next move."""

    def handle(service: Service, return_by: float, message: Message, ticket: Ticket) -> None:
        if message.seq == WAKE:
            if not any(_move_now(service, record, message, ticket, take) for _ in range(_WAKE_TRIES)):
                ticket.give_back(service.clock.now() + 1)
            return
        row = service.table.get(record, message.key)
        if row is None or not row.is_open or row.seq != message.seq:
            return
        try:
            if row.next_at > service.clock.now() + 1:
                # SQS delays a message for 15 minutes at most.
                advance(service, row, lambda now: now.then(now.next_at) if now.seq == message.seq else now)
            else:
                service.clock.sleep_until(row.next_at)
                try_move(service, row, ticket, partial(take, service))
        except Stale:
            # If a duplicate or a cancel came between, this message is dropped when it comes again.
            ticket.give_back(service.clock.now() + 1)

    return handle


def _move_now(
    service: Service, record: type[C], message: Message, ticket: Ticket, take: Callable[[Service, C], object]
) -> bool:
    """False if another move came between, which may have looked too early to see what this message is about."""
    try:
        if (row := service.table.get(record, message.key)) and row.is_open:
            try_move(service, row, ticket, partial(take, service))
    except Stale:
        return False
    return True
