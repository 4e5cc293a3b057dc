"""What is done about a message that SQS gave up on. Throttling alone can cause that, so it is no job's failure."""

from typing import Any

from llmjobs.aws import layout
from llmjobs.aws.queues import Message
from llmjobs.ids import new_id
from llmjobs.mover import Kind, Movable
from llmjobs.service import Service
from llmjobs.shapes import DeadLetterAction
from llmjobs.telemetry import log, tolerated
from llmjobs.upkeep.dead_letters import DeadLetter
from llmjobs.upkeep.kinds import KINDS

_SOURCES = {layout.DEAD_JOBS: layout.JOBS, layout.DEAD_WEBHOOKS: layout.WEBHOOKS}


def read_dead_letters(service: Service, stop_at: float) -> None:
    for dead, source in _SOURCES.items():
        queue = service.queue(dead)
        while (now := service.clock.now()) < stop_at and (some := queue.receive(10, now=now, hide_seconds=50)):
            for received in some:
                with tolerated("read dead letter"):
                    action, body = _deal_with(service, received.message), received.body[:2000]
                    letter = DeadLetter(
                        id=new_id("dl", now), queue=source.name, body=body, action=action, created_at=now
                    )
                    service.table.put(letter)
                    log("message.dead", {"DeadLetters": 1}, id=letter.id, queue=source.name, action=action)
                    queue.delete([received])


def _kind_of(message: Message | None) -> Kind[Any] | None:
    kind = KINDS.get(message.kind) if message else None
    return kind if kind and issubclass(kind.record, Movable) else None


def _deal_with(service: Service, message: Message | None) -> DeadLetterAction:
    if not message or not (kind := _kind_of(message)):
        return "held"
    row = service.table.get(kind.record, message.key)
    if row is None or row.seq != message.seq:
        return "obsolete"
    if kind.rescue:
        return kind.rescue(service, row)
    if row.move_at is None:
        return "obsolete"
    service.queue(row.queue).send(row.outgoing(service.clock.now()))
    return "sent_again"


def run_again(service: Service, letter: DeadLetter) -> DeadLetter:
    """A letter whose work has ended or gone meanwhile becomes obsolete."""
    has_run = _run_again(service, letter)
    return service.table.put(letter.but(retried_at=service.clock.now()) if has_run else letter.but(action="obsolete"))


def _run_again(service: Service, letter: DeadLetter) -> bool:
    if (message := letter.message) and (kind := _kind_of(message)):
        row = service.table.get(kind.record, message.key)
        if row and kind.run_again:
            return kind.run_again(service, row)
        if row is None or row.seq != message.seq or row.move_at is None:
            return False
    service.queue(next(each for each in _SOURCES.values() if each.name == letter.queue)).send_text(letter.body)
    return True
