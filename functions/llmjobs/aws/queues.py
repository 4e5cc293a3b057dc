"""Messages, which only point at a row, and the queues that carry them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from llmjobs.aws.records import FORMAT, Key

if TYPE_CHECKING:
    from aws_lambda_powertools.utilities.data_classes import SQSRecord
    from mypy_boto3_sqs import SQSClient

LONGEST_DELAY = 900
# How long a message may take before the sweeper suspects that it was lost.
MESSAGE_GRACE = 60


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    format: int = FORMAT
    kind: str
    key: Key
    # A message whose `seq` is behind its row's has been replaced, and is dropped.
    seq: int = 0


@dataclass(frozen=True)
class Outgoing:
    message: Message
    # SQS shares a busy queue fairly between lanes.
    lane: str
    delay: float = 0

    @property
    def wire(self) -> dict[str, Any]:
        return {
            "MessageBody": self.message.model_dump_json(),
            "MessageGroupId": self.lane,
            "DelaySeconds": min(LONGEST_DELAY, max(0, math.ceil(self.delay))),
        }


@dataclass(frozen=True)
class Received:
    id: str
    receipt: str
    body: str
    receives: int
    visible_at: float

    @classmethod
    def of(cls, record: "SQSRecord", visible_at: float) -> "Received":
        receives = int(record.attributes.approximate_receive_count)
        return cls(record.message_id, record.receipt_handle, record.body, receives, visible_at)

    @cached_property
    def message(self) -> Message | None:
        return read_message(self.body)


def read_message(body: str) -> Message | None:
    """None if this deployment cannot read it."""
    try:
        message = Message.model_validate_json(body)
    except ValidationError:
        return None
    return message if message.format <= FORMAT else None


class Queue:
    def __init__(self, client: "SQSClient", url: str) -> None:
        self._client = client
        self.url = url

    def is_source_of(self, record: "SQSRecord") -> bool:
        return record.event_source_arn.rpartition(":")[2] == self.url.rpartition("/")[2]

    def send(self, outgoing: Outgoing) -> None:
        self._client.send_message(QueueUrl=self.url, **outgoing.wire)

    def send_text(self, body: str) -> None:
        self._client.send_message(QueueUrl=self.url, MessageBody=body)

    def send_all(self, outgoing: Sequence[Outgoing]) -> None:
        for start in range(0, len(outgoing), 10):
            some = outgoing[start : start + 10]
            if len(some) == 1:
                self.send(some[0])
                continue
            entries: Any = [{"Id": str(index), **each.wire} for index, each in enumerate(some)]
            for failure in self._client.send_message_batch(QueueUrl=self.url, Entries=entries).get("Failed", []):
                self.send(some[int(failure["Id"])])

    def receive(self, most: int, *, now: float, hide_seconds: int, wait_seconds: int = 0) -> list[Received]:
        reply = self._client.receive_message(
            QueueUrl=self.url,
            MaxNumberOfMessages=min(10, most),
            VisibilityTimeout=hide_seconds,
            WaitTimeSeconds=wait_seconds,
            MessageSystemAttributeNames=["ApproximateReceiveCount"],
        )
        return [
            Received(
                id=each["MessageId"],
                receipt=each["ReceiptHandle"],
                body=each["Body"],
                receives=int(each["Attributes"]["ApproximateReceiveCount"]),
                visible_at=now + hide_seconds,
            )
            for each in reply.get("Messages", [])
        ]

    def hide(self, received: Received, seconds: float) -> None:
        self._client.change_message_visibility(
            QueueUrl=self.url, ReceiptHandle=received.receipt, VisibilityTimeout=max(0, math.ceil(seconds))
        )

    def delete(self, finished: Sequence[Received]) -> None:
        """One that SQS fails to delete comes again, which is safe."""
        for start in range(0, len(finished), 10):
            some = finished[start : start + 10]
            entries: Any = [{"Id": str(index), "ReceiptHandle": each.receipt} for index, each in enumerate(some)]
            self._client.delete_message_batch(QueueUrl=self.url, Entries=entries)

    def depth(self) -> dict[Literal["ready", "running", "delayed"], int]:
        counts = self._client.get_queue_attributes(QueueUrl=self.url, AttributeNames=["All"])["Attributes"]
        return {
            "ready": int(counts["ApproximateNumberOfMessages"]),
            "running": int(counts["ApproximateNumberOfMessagesNotVisible"]),
            "delayed": int(counts["ApproximateNumberOfMessagesDelayed"]),
        }
