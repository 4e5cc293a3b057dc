"""How a model becomes a row: a few attributes for keys and indexes, and the rest as JSON text."""

import json
import math
import zlib
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field

from llmjobs.aws import layout

# The newest format that this deployment reads, and that of its messages.
FORMAT = 3
# The format of the rows that are changed in place and hold only numbers.
COUNTER_FORMAT = 2
# Each index key is spread over this many partitions, which take 1,000 writes a second each.
SHARDS = 4
# The `due` index takes twice the writes of a list, as deliveries pass through it too. Both may be raised later.
DUE_SHARDS = 8
# The state under which a row is listed when no client sees it, and there may still be something to erase beside it.
ERASING = "erasing"

Item = dict[str, Any]


class NewerFormat(Exception):
    """A newer deployment wrote this. An old function that still runs must leave it alone."""


class Key(NamedTuple):
    partition: str
    sort: str

    @classmethod
    def of(cls, item: Item) -> "Key":
        return cls(item[layout.PARTITION_KEY]["S"], item[layout.SORT_KEY]["S"])

    @property
    def wire(self) -> Item:
        return {layout.PARTITION_KEY: {"S": self.partition}, layout.SORT_KEY: {"S": self.sort}}

    @property
    def shard(self) -> int:
        return zlib.crc32(self.partition.encode()) % SHARDS

    @property
    def due_shard(self) -> int:
        return zlib.crc32(self.partition.encode()) % DUE_SHARDS


@dataclass(frozen=True)
class Listing:
    """Where a record shows in lists: by its owner, and by its state both for that owner and across all owners."""

    position: str
    owner: str
    state: str | None = None
    by_owner: bool = True


class Stored(BaseModel):
    # Unknown fields are kept, so that an old function cannot drop what a newer one wrote.
    model_config = ConfigDict(extra="allow", frozen=True, defer_build=True)

    def __deepcopy__(self, memo: object = None) -> Self:
        """Nothing changes one in place, so pydantic need not copy a default for each new row."""
        return self

    def but(self, **changes: Any) -> Self:
        """A copy with some fields changed. A mypy plugin checks their names and types."""
        if unknown := changes.keys() - self.__dict__.keys():
            raise TypeError(f"{type(self).__name__} has no field {', '.join(sorted(unknown))}")
        return self.model_copy(update=changes)


class Setback(Stored):
    """The failures in a row of a record's moves, or of what the sweeper does for it. See `setbacks.py`."""

    failures: int
    since: float
    last_at: float
    # The move numbered `seq` is not tried again before this time.
    retry_at: float
    seq: int
    # The type and place of the last exception.
    error: str | None
    # The last try was counted before it began, and has not come back.
    is_pending: bool


class Record(Stored):
    kind: ClassVar[str]
    # It is raised to FORMAT when the functions of the last release would mishandle rows of this kind.
    format: ClassVar[int] = 1

    # A token that each write replaces. It guards the next write, and lets a retried one know its own success.
    revision: str = Field(default="", exclude=True)
    # When the sweeper looks at this record; never later than `next_duty`.
    due_at: float | None = Field(default=None, exclude=True)
    setback: Setback | None = Field(default=None, exclude=True)

    @property
    def key(self) -> Key:
        raise NotImplementedError

    @property
    def overdue_at(self) -> float | None:
        """When the sweeper must step in, if nothing else has."""
        return None

    @property
    def next_duty(self) -> float | None:
        """When the sweeper must next look at this record."""
        return self.overdue_at

    def gives_up_at(self, failing_since: float) -> float:
        """When its kind's `give_up` is called, if it goes on failing. What erases data never gives up."""
        return math.inf

    @property
    def parked_under(self) -> str | None:
        """The cause that it waits for, which takes the place of its shard in the `due` index."""
        return None

    @property
    def gone_at(self) -> float | None:
        return None

    @property
    def listing(self) -> Listing | None:
        return None

    def document(self) -> str:
        return self.model_dump_json(exclude_defaults=True)

    @classmethod
    def fields_in(cls, document: dict[str, Any]) -> dict[str, Any]:
        return document

    def to_item(self) -> Item:
        shard = self.key.shard
        text = {"kind": self.kind, "revision": self.revision, "doc": self.document()}
        numbers: dict[str, float] = {"format": self.format}
        if self.setback:
            text["setback"] = self.setback.model_dump_json()
        if self.due_at is not None:
            cause = self.parked_under
            text[layout.DUE.name] = parked_partition(cause, shard) if cause else str(self.key.due_shard)
            numbers[layout.DUE.sort_key] = round(self.due_at, 3)
        elif self.gone_at is not None:
            numbers[layout.TTL_ATTRIBUTE] = int(self.gone_at)
        if listing := self.listing:
            text[layout.BY_OWNER.sort_key] = listing.position
            if listing.by_owner:
                text[layout.BY_OWNER.name] = f"{self.kind}#{listing.owner}#{shard}"
            if listing.state:
                text[layout.BY_OWNER_STATE.name] = f"{self.kind}#{listing.owner}#{listing.state}#{shard}"
                text[layout.BY_STATE.name] = f"{self.kind}#{listing.state}#{shard}"
        return (
            self.key.wire
            | {name: {"S": value} for name, value in text.items()}
            | {name: {"N": str(value)} for name, value in numbers.items()}
        )

    @classmethod
    def from_item(cls, item: Item) -> Self:
        if is_too_new(item):
            raise NewerFormat
        due_at = float(item[layout.DUE.sort_key]["N"]) if layout.DUE.sort_key in item else None
        fields = cls.fields_in(json.loads(item["doc"]["S"]))
        if "setback" in item:
            fields["setback"] = json.loads(item["setback"]["S"])
        return cls.model_validate(fields | {"revision": item["revision"]["S"], "due_at": due_at})

    def is_gone(self, now: float) -> bool:
        """DynamoDB removes expired rows days late, so every read asks. A row with unfinished work never expires."""
        return self.due_at is None and self.gone_at is not None and int(self.gone_at) <= now


def is_too_new(item: Item) -> bool:
    return int(item["format"]["N"]) > FORMAT


def parked_partition(cause: str, shard: int) -> str:
    return f"{cause}#{shard}"
