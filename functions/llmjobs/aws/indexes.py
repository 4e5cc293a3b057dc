"""Reading the sharded indexes. Nothing here scans the table."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any, Generic

from llmjobs.aws import layout
from llmjobs.aws.records import SHARDS, Item, Key, is_too_new, parked_partition
from llmjobs.aws.table import R, Table

ROWS_PER_SEARCH = 3000

_readers = ThreadPoolExecutor(8, "index")


def due_keys(table: Table, partition: str) -> Iterator[list[Key]]:
    """Pages of the records in one partition of the `due` index that are due now, longest overdue first."""
    query = _due_query(table, partition, table.clock.now())
    pages = table.client.get_paginator("query").paginate(**query, PaginationConfig={"PageSize": 100})
    return ([Key.of(item) for item in page["Items"]] for page in pages)


def parked_keys(table: Table, cause: str, most: int, *, by: float = 2**40) -> list[Key]:
    """The records that are parked under a cause, soonest to expire first."""

    def first_in(shard: int) -> list[Item]:
        # A page may be short, or empty, while more follow.
        query = _due_query(table, parked_partition(cause, shard), by)
        pages = table.client.get_paginator("query").paginate(**query, PaginationConfig={"PageSize": most})
        return list(islice((item for page in pages for item in page["Items"]), most))

    merged = heapq.merge(*_readers.map(first_in, range(SHARDS)), key=lambda item: float(item["due_at"]["N"]))
    return [Key.of(item) for item in islice(merged, most)]


def _due_query(table: Table, partition: str, by: float) -> Item:
    return {
        "TableName": table.name,
        "IndexName": layout.DUE.name,
        "KeyConditionExpression": "#shard = :shard AND due_at <= :by",
        "ExpressionAttributeNames": {"#shard": layout.DUE.name},
        "ExpressionAttributeValues": {":shard": {"S": partition}, ":by": {"N": str(by)}},
    }


@dataclass(frozen=True)
class IndexQuery(Generic[R]):
    """The records of one owner, or of all (None), in some states, or in any (none given), within a range of ids."""

    table: Table
    kind: type[R]
    owner: str | None
    states: Sequence[str] = ()
    first: str = "0"
    last: str = "~"
    oldest_first: bool = False
    # Also the rows that have expired, and that DynamoDB has yet to remove.
    with_expired: bool = False

    def page(
        self, after: str | None, limit: int, wanted: Callable[[R], bool] = lambda record: True
    ) -> tuple[list[R], bool]:
        """Up to `limit` records, and whether more follow."""
        found = list(islice(filter(wanted, self.walk(after, step=limit + 1)), limit + 1))
        return found[:limit], len(found) > limit

    def search(self, after: str | None, limit: int, wanted: Callable[[R], bool]) -> tuple[list[R], str | None]:
        """As `page`, where few may be wanted. It reads a bounded number, and gives the position to go on from."""
        found: list[R] = []
        last = None
        for seen, record in enumerate(self.walk(after, step=limit + 1), 1):
            assert record.listing
            if wanted(record):
                if len(found) == limit:
                    return found, last
                found.append(record)
                last = record.listing.position
            if seen == ROWS_PER_SEARCH:
                return found, record.listing.position
        return found, None

    def walk(self, after: str | None = None, step: int = 100) -> Iterator[R]:
        keys = self.keys(after, step)
        while some := list(islice(keys, step)):
            # The indexes lag, so the rows themselves say what still belongs here.
            items = self.table.get_items(some)
            for item in (items[key] for key in some if key in items and not is_too_new(items[key])):
                record = self.kind.from_item(item) if self.with_expired else self.table.load(self.kind, item)
                if record and record.listing and (not self.states or record.listing.state in self.states):
                    yield record
            step = max(step, 100)

    def count(self, up_to: int) -> int:
        """How many the index holds, counting no further than is needed to tell whether it is `up_to`."""

        def count_one(partition: str) -> int:
            query: Item = self._query(partition, self.first, self.last) | {"Select": "COUNT", "Limit": up_to}
            total = 0
            for page in self.table.client.get_paginator("query").paginate(**query):
                if (total := total + page["Count"]) >= up_to:
                    break
            return total

        return min(up_to, sum(_readers.map(count_one, self._partitions())))

    def keys(self, after: str | None, step: int) -> Iterator[Key]:
        first = max(self.first, after) if after and self.oldest_first else self.first
        last = min(self.last, after) if after and not self.oldest_first else self.last
        if first > last:
            return
        queries: list[Item] = [
            self._query(partition, first, last) | {"Limit": step + 1} for partition in self._partitions()
        ]
        replies = _readers.map(lambda query: self.table.client.query(**query), queries)
        merged = heapq.merge(*map(self._follow, queries, replies), key=_position, reverse=not self.oldest_first)
        for position, items in groupby(merged, _position):
            if position != after:
                yield Key.of(next(items))

    def _follow(self, query: Item, reply: Any) -> Iterator[Item]:
        yield from reply["Items"]
        while start := reply.get("LastEvaluatedKey"):
            query = query | {"ExclusiveStartKey": start, "Limit": 500}
            reply = self.table.client.query(**query)
            yield from reply["Items"]

    @property
    def _index(self) -> layout.Index:
        if self.owner is None:
            return layout.BY_STATE
        return layout.BY_OWNER_STATE if self.states else layout.BY_OWNER

    def _partitions(self) -> list[str]:
        stem = self.kind.kind if self.owner is None else f"{self.kind.kind}#{self.owner}"
        stems = [f"{stem}#{state}" for state in self.states] or [stem]
        return [f"{stem}#{shard}" for stem in stems for shard in range(SHARDS)]

    def _query(self, partition: str, first: str, last: str) -> Item:
        return {
            "TableName": self.table.name,
            "IndexName": self._index.name,
            "ScanIndexForward": self.oldest_first,
            "KeyConditionExpression": "#list = :list AND #position BETWEEN :first AND :last",
            "ExpressionAttributeNames": {"#list": self._index.name, "#position": self._index.sort_key},
            "ExpressionAttributeValues": {":list": {"S": partition}, ":first": {"S": first}, ":last": {"S": last}},
        }


def _position(item: Item) -> str:
    return str(item[layout.BY_OWNER.sort_key]["S"])
