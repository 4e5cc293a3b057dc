"""What DynamoDB does on a bad day, and moto never does. The rules are those of its guide and its API reference."""

import copy
import json
import random
from collections import Counter, defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field

from llmjobs.aws import layout

_ERRORS = "com.amazonaws.dynamodb.v20120810#"
_ONGOING = "Transaction is ongoing for the item"
_SINGLE_WRITES = ("PutItem", "UpdateItem", "DeleteItem")
# The guide says that all copies of a row usually agree within a second.
_REPLICA_LAG = 1


@dataclass
class Roughness:
    """Each share is of the calls that can meet that trouble. `met` counts the troubles that calls did meet."""

    # The least and the most seconds until an index shows a new, changed or removed entry.
    lag: tuple[float, float] = (1, 5)
    # Transactions, and single writes to a row that transactions write too, that another transaction is in the way of.
    conflicts: float = 0.1
    # Queries that return nothing, or less than there is, and a LastEvaluatedKey.
    empty_pages: float = 0.1
    short_pages: float = 0.1
    # Batch calls that leave some of their keys undone.
    unprocessed: float = 0.2
    # Reads without ConsistentRead that miss a write of the last second.
    stale_reads: float = 0.5
    seed: int = 0
    met: Counter = field(default_factory=Counter)

    def __post_init__(self):
        self._dice, self._gaps, self._in_transactions = {}, {}, set()

    def dice(self, *purpose):
        """One for each purpose, so that the order in which threads ask changes little."""
        if (name := repr((self.seed, purpose))) not in self._dice:
            self._dice[name] = random.Random(name)
        return self._dice[name]

    def strikes(self, trouble, *purpose):
        has_struck = self.dice(trouble, *purpose).random() < getattr(self, trouble)
        self.met[trouble] += has_struck
        return has_struck

    def answer(self, operation, body, perform):
        """The status and the body of a reply. `perform(body)` gives those of a calm DynamoDB."""
        if operation == "Query":
            return self._query(body, perform)
        if operation in ("BatchGetItem", "BatchWriteItem"):
            return self._batch(operation, body, perform)
        keys = keys_written(operation, body)
        if operation == "TransactWriteItems":
            self._in_transactions.update(keys)
            if self.strikes("conflicts", operation, len(keys)):
                return 400, _cancelled(len(keys), self.dice("row").randrange(len(keys)))
        elif keys and keys[0] in self._in_transactions and self.strikes("conflicts", operation):
            return 400, {"__type": f"{_ERRORS}TransactionConflictException", "message": _ONGOING}
        return perform(body)

    def _query(self, body, perform):
        # To a caller a LastEvaluatedKey is opaque, so that of an empty page only stands for where the page began.
        if (gap := json.dumps(body.get("ExclusiveStartKey"), sort_keys=True)) in self._gaps:
            start = self._gaps[gap]
            rest = {name: value for name, value in body.items() if name != "ExclusiveStartKey"}
            return perform(rest | ({"ExclusiveStartKey": start} if start else {}))
        index = body.get("IndexName")
        purpose = (index, next(iter(body["ExpressionAttributeValues"].values())).get("S")) if index else ()
        if self.strikes("empty_pages", *purpose):
            key = {layout.PARTITION_KEY: {"S": "gap"}, layout.SORT_KEY: {"S": str(len(self._gaps))}}
            self._gaps[json.dumps(key, sort_keys=True)] = body.get("ExclusiveStartKey")
            items = {} if body.get("Select") == "COUNT" else {"Items": []}
            return 200, {"Count": 0, "ScannedCount": 0, "LastEvaluatedKey": key} | items
        if self.strikes("short_pages", *purpose):
            body = body | {"Limit": min(body.get("Limit", 3), self.dice("page", *purpose).randint(1, 3))}
        return perform(body)

    def _batch(self, operation, body, perform):
        [(table, asked)] = body["RequestItems"].items()
        is_read = operation == "BatchGetItem"
        entries = asked["Keys"] if is_read else asked
        # A call that could do none of its entries fails instead.
        if len(entries) < 2 or not self.strikes("unprocessed", operation):
            return perform(body)
        dice = self.dice("entries", operation)
        entries, cut = dice.sample(entries, len(entries)), dice.randrange(1, len(entries))
        done, left = ({table: asked | {"Keys": part} if is_read else part} for part in (entries[:cut], entries[cut:]))
        status, reply = perform(body | {"RequestItems": done})
        return status, reply | ({"UnprocessedKeys" if is_read else "UnprocessedItems": left} if status == 200 else {})


class Copies:
    """The rows as the indexes and the replicas still have them. Each takes a row's changes in order, and late."""

    def __init__(self, roughness, clock):
        self._roughness, self._clock = roughness, clock
        # For each copy and key, the row before each change that has yet to arrive, and when that will.
        self._behind = defaultdict(dict)

    def changed(self, key, before, after):
        now = self._clock.now()
        self._behind[None][key] = [(now + _REPLICA_LAG, before)]
        for index in layout.INDEXES:
            if _entry(index, before) != _entry(index, after):
                changes = self._behind[index.name].setdefault(key, [])
                arrives_at = now + self._roughness.dice("lag", index.name).uniform(*self._roughness.lag)
                changes.append((max([arrives_at, *(at for at, _ in changes[-1:])]), before))

    def old_rows(self, index):
        """By key, those that differ from the table's. None stands for a row that the copy does not have yet."""
        now = self._clock.now()
        left = {key: [each for each in changes if each[0] > now] for key, changes in self._behind[index].items()}
        self._behind[index] = {key: changes for key, changes in left.items() if changes}
        return {key: changes[0][1] for key, changes in self._behind[index].items()}

    @property
    def caught_up_at(self):
        moments = (changes[-1][0] for keys in self._behind.values() for changes in keys.values())
        return max(moments, default=0)


class RoughTable:
    """Stands before an emulator's table. `rows` can `get` a row of it by its key, and `swap` one for another."""

    def __init__(self, roughness, clock, rows):
        self._roughness, self._rows = roughness, rows
        self.copies = Copies(roughness, clock)

    def answer(self, operation, body, perform):
        return self._roughness.answer(operation, body, lambda body: self._lagging(operation, body, perform))

    def _lagging(self, operation, body, perform):
        if index := body.get("IndexName"):
            with self._showing(self.copies.old_rows(index)):
                return perform(body)
        if keys := _keys_read_from_a_replica(operation, body):
            old = self.copies.old_rows(None)
            with self._showing(
                {key: old[key] for key in keys if key in old and self._roughness.strikes("stale_reads")}
            ):
                return perform(body)
        before = {key: copy.deepcopy(self._rows.get(key)) for key in keys_written(operation, body)}
        status, reply = perform(body)
        for key, row in before.items() if status == 200 else ():
            self.copies.changed(key, row, self._rows.get(key))
        return status, reply

    @contextmanager
    def _showing(self, rows):
        real = {key: self._rows.swap(key, row) for key, row in rows.items()}
        try:
            yield
        finally:
            for key, row in real.items():
                self._rows.swap(key, row)


def keys_written(operation, body):
    if operation == "TransactWriteItems":
        writes = [write for action in body["TransactItems"] for write in action.values()]
    elif operation == "BatchWriteItem":
        writes = [write for actions in body["RequestItems"].values() for each in actions for write in each.values()]
    else:
        writes = [body] if operation in _SINGLE_WRITES else []
    return [_key(write.get("Item") or write["Key"]) for write in writes]


def _keys_read_from_a_replica(operation, body):
    if operation not in ("GetItem", "BatchGetItem"):
        return []
    [asked] = body.get("RequestItems", {"": body}).values()
    return [] if asked.get("ConsistentRead") else [_key(key) for key in asked.get("Keys") or [asked["Key"]]]


def _key(item):
    return item[layout.PARTITION_KEY]["S"], item[layout.SORT_KEY]["S"]


def _entry(index, row):
    attributes = getattr(row, "attrs", row) or {}
    values = [attributes.get(name) for name in (index.name, index.sort_key)]
    return all(values) and values


def _cancelled(count, conflicting):
    reasons = [{"Code": "None"}] * count
    reasons[conflicting] = {"Code": "TransactionConflict", "Message": _ONGOING}
    codes = ", ".join(reason["Code"] for reason in reasons)
    return {
        "__type": f"{_ERRORS}TransactionCanceledException",
        "CancellationReasons": reasons,
        "Message": f"Transaction cancelled, please refer cancellation reasons for specific reasons [{codes}]",
    }
