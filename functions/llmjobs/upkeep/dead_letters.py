"""The record of a message that SQS gave up on."""

from typing import ClassVar

from llmjobs import limits
from llmjobs.aws.queues import Message, read_message
from llmjobs.aws.records import Key, Listing, Record
from llmjobs.shapes import DeadLetterAction


class DeadLetter(Record):
    kind: ClassVar[str] = "dead_letter"

    id: str
    queue: str
    body: str
    action: DeadLetterAction
    created_at: float
    retried_at: float | None = None

    @property
    def key(self) -> Key:
        return Key(self.id, self.kind)

    @property
    def gone_at(self) -> float:
        return self.created_at + 14 * limits.DAY

    @property
    def listing(self) -> Listing:
        return Listing(self.id, "all")

    @property
    def message(self) -> Message | None:
        return read_message(self.body)
