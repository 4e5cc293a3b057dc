"""Reads and conditional writes of records."""

import random
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar, cast

from botocore.exceptions import BotoCoreError, ClientError, ParamValidationError

from llmjobs.aws import layout
from llmjobs.aws.increments import Increment, NoRoom, merged
from llmjobs.aws.records import Item, Key, Record
from llmjobs.clock import Clock
from llmjobs.ids import new_token

if TYPE_CHECKING:
    from mypy_boto3_dynamodb import DynamoDBClient

R = TypeVar("R", bound=Record)
ROWS_PER_TRANSACTION = 100
_TRIES = 12
_TRIES_WITHOUT_PAUSE = 2
# A refused transaction is billed, so those that met on a counter spread out before they come again.
_BUSY_COUNTER_SECONDS = 0.5
# Each service has names of its own for these, and most come with the status 400.
_TRANSIENT_CODE = re.compile(
    "Throttl|ThroughputExceeded|RequestLimit|RequestTimeout|SlowDown|Conflict|InProgress|Internal"
)


class Stale(Exception):
    """The record changed after it was read. `found` is the row as it stands, if there is one."""

    def __init__(self, key: Key, found: Item | None) -> None:
        super().__init__()
        self.key = key
        self.found = found


class Contended(Exception):
    """Other writers kept winning, or DynamoDB kept leaving part of a batch undone."""


def is_outage(error: BaseException | None) -> bool:
    """Whether AWS was down or too busy, so that the same request may well work later."""
    if isinstance(error, ClientError):
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        return status >= 500 or bool(_TRANSIENT_CODE.search(error.response.get("Error", {}).get("Code", "")))
    if isinstance(error, BotoCoreError):
        return not isinstance(error, ParamValidationError)
    return isinstance(error, Contended) or (error is not None and is_outage(error.__cause__))


class Table:
    def __init__(self, client: "DynamoDBClient", name: str, clock: Clock) -> None:
        self.client = client
        self.name = name
        self.clock = clock

    def load(self, kind: type[R], item: Item | None) -> R | None:
        # A caller's id may spell the key of some other kind of row.
        record = kind.from_item(item) if item and item.get("kind") == {"S": kind.kind} else None
        return None if record is None or record.is_gone(self.clock.now()) else record

    def get(self, kind: type[R], key: Key, *, consistent: bool = True) -> R | None:
        reply = self.client.get_item(TableName=self.name, Key=key.wire, ConsistentRead=consistent)
        return self.load(kind, reply.get("Item"))

    def get_items(self, keys: Iterable[Key], *, consistent: bool = True) -> dict[Key, Item]:
        found: dict[Key, Item] = {}
        wanted = [key.wire for key in dict.fromkeys(keys)]
        for start in range(0, len(wanted), 100):
            left: Any = {self.name: {"Keys": wanted[start : start + 100], "ConsistentRead": consistent}}
            for _ in self._tries():
                reply = self.client.batch_get_item(RequestItems=left)
                found |= {Key.of(item): item for item in reply["Responses"].get(self.name, [])}
                if not (left := reply.get("UnprocessedKeys")):
                    break
        return found

    def get_many(self, kind: type[R], keys: Sequence[Key]) -> list[R]:
        """In the order of `keys`, without those that are missing."""
        items = self.get_items(keys)
        return [record for key in keys if (record := self.load(kind, items.get(key)))]

    def query(self, kind: type[R], partition: str, first: str, last: str | None = None) -> Iterator[R]:
        """The records whose sort keys run from `first` through all that begin with `last` (by default, `first`)."""
        items = self._partition(partition, first, last or first)
        return (record for item in items if (record := self.load(kind, item)))

    def _partition(self, partition: str, first: str, last: str) -> Iterator[Item]:
        pages = self.client.get_paginator("query").paginate(
            TableName=self.name,
            ConsistentRead=True,
            KeyConditionExpression="pk = :partition AND sk BETWEEN :first AND :last",
            ExpressionAttributeValues={
                ":partition": {"S": partition},
                ":first": {"S": first},
                ":last": {"S": last + "~"},
            },
        )
        return (item for page in pages for item in page["Items"])

    def put(self, record: R) -> R:
        """Write whatever is there: for records that only one writer can have."""
        record = self._stamp(record)
        for _ in self._tries():
            # The row is part of a transaction at this moment. The SDK does not try again by itself.
            with suppress(self.client.exceptions.TransactionConflictException):
                self.client.put_item(TableName=self.name, Item=record.to_item())
                break
        return record

    def put_some(self, records: Sequence[Record]) -> set[Key]:
        """As `put`, in few requests. Returns the keys of those that DynamoDB was too busy for."""
        if len(records) == 1:
            self.put(records[0])
            return set()
        requests: list[Any] = [{"PutRequest": {"Item": self._stamp(record).to_item()}} for record in records]
        left: list[Any] = []
        for start in range(0, len(requests), 25):
            reply = self.client.batch_write_item(RequestItems={self.name: requests[start : start + 25]})
            left += reply.get("UnprocessedItems", {}).get(self.name, [])
        return {Key.of(each["PutRequest"]["Item"]) for each in left}

    def commit(
        self, record: R, *others: Record, overwrite: Sequence[Record] = (), increments: Sequence[Increment] = ()
    ) -> R:
        """Write all or none. Each record must be unchanged since it was read, or absent if it never was."""
        return cast(R, self.commit_all([record, *others], overwrite=overwrite, increments=increments)[0])

    def commit_all(
        self, records: Sequence[Record], *, overwrite: Sequence[Record] = (), increments: Sequence[Increment] = ()
    ) -> list[Record]:
        """As `commit`, but returns each of `records` as it was written. Raises NoRoom if an increment is refused."""
        if not records:
            return []
        stamped = [self._stamp(record) for record in records]
        guarded = list(zip(records, stamped, strict=True))
        puts: list[Any] = [self._put_if_unchanged(read, new) for read, new in guarded]
        puts += [{"TableName": self.name, "Item": self._stamp(other).to_item()} for other in overwrite]
        items: list[Any] = [{"Put": put} for put in puts]
        items += [{"Update": each.to_update(self.name)} for each in merged(increments)]
        for _ in self._tries():
            try:
                if len(items) == 1:
                    self.client.put_item(**puts[0])
                else:
                    self.client.transact_write_items(TransactItems=items)
                break
            except BotoCoreError:
                if self._has_landed(stamped[0]):
                    break
                raise
            except ClientError as error:
                reply: Any = error.response
                reasons = reply.get("CancellationReasons") or [{**reply["Error"], "Item": reply.get("Item")}]
                for (_, new), reason in zip(guarded, reasons, strict=False):
                    if reason["Code"].startswith("ConditionalCheckFailed"):
                        found = reason.get("Item")
                        if found and found["revision"]["S"] == new.revision:
                            return stamped  # The SDK repeated a write whose reply was lost.
                        raise Stale(new.key, found) from None
                on_counters = {reason["Code"] for reason in reasons[len(puts) :]}
                if "ConditionalCheckFailed" in on_counters:
                    raise NoRoom from None
                if "TransactionConflict" in on_counters and any(each.may_move for each in increments):
                    self.clock.sleep(random.uniform(0, _BUSY_COUNTER_SECONDS))
                    raise NoRoom from None
                if any(reason["Code"].startswith(("TransactionConflict", "ThrottlingError")) for reason in reasons):
                    continue
                if self._has_landed(stamped[0]):
                    break
                raise
        return stamped

    def _has_landed(self, written: Record) -> bool:
        """The SDK gave up, but one of its tries may have happened. If so, what follows the write must happen too."""
        item = self.client.get_item(TableName=self.name, Key=written.key.wire, ConsistentRead=True).get("Item")
        return item is not None and item["revision"]["S"] == written.revision

    def change(
        self,
        record: R,
        transition: Callable[[R], R],
        companions: Callable[[R, R], Sequence[Record]] = lambda before, after: (),
        increments: Callable[[R, R], Sequence[Increment]] = lambda before, after: (),
    ) -> tuple[R, R]:
        """Apply a pure `transition` in one conditional write, and again to the fresh row if another writer won.

        A transition that returns its argument writes nothing. `companions` and `increments` are in its transaction.
        Returns the record before and after.
        """
        for number in self._tries():
            if number >= _TRIES_WITHOUT_PAUSE:
                # A busy row has changed again during the pause, so every try from the old one would lose.
                record = self.get(type(record), record.key) or record
            changed = transition(record)
            if changed is record:
                return record, record
            try:
                written = self.commit_all(
                    [changed], overwrite=companions(record, changed), increments=increments(record, changed)
                )
                return record, cast(R, written[0])
            except Stale as stale:
                if not stale.found:
                    raise
                record = type(record).from_item(stale.found)
        raise Contended

    def delete(self, keys: Iterable[Key]) -> None:
        requests = [{"DeleteRequest": {"Key": key.wire}} for key in dict.fromkeys(keys)]
        for start in range(0, len(requests), 25):
            left: Any = {self.name: requests[start : start + 25]}
            for _ in self._tries():
                if not (left := self.client.batch_write_item(RequestItems=left).get("UnprocessedItems")):
                    break

    def keys_in(self, partition: str) -> list[Key]:
        """With those of expired rows."""
        return [Key.of(item) for item in self._partition(partition, "0", "~")]

    def empty_partition(self, keep: Key) -> None:
        self.delete(key for key in self.keys_in(keep.partition) if key != keep)

    def _stamp(self, record: R) -> R:
        # Moving `due_at` costs two index writes, and looking early costs little, so only the sweeper postpones it.
        duty = record.next_duty
        due_at = None if duty is None else min(duty, record.due_at or duty)
        return record.but(revision=new_token(), due_at=due_at)

    def _put_if_unchanged(self, read: Record, new: Record) -> Item:
        if read.revision:
            condition, names, value = "#guard = :guard", {"#guard": "revision"}, {"S": read.revision}
        else:
            condition = "attribute_not_exists(pk) OR #guard <= :guard"
            names, value = {"#guard": layout.TTL_ATTRIBUTE}, {"N": str(self.clock.now())}
        return {
            "TableName": self.name,
            "Item": new.to_item(),
            "ConditionExpression": condition,
            "ExpressionAttributeNames": names,
            "ExpressionAttributeValues": {":guard": value},
            "ReturnValuesOnConditionCheckFailure": "ALL_OLD",
        }

    def _tries(self) -> Iterator[int]:
        for number in range(_TRIES):
            if number >= _TRIES_WITHOUT_PAUSE:
                self.clock.sleep(random.uniform(0, min(1, 0.01 * 2**number)))
            yield number
        raise Contended
