"""Counters that all workers share: timelines for rates, and seats for calls in flight.

Both use atomic updates rather than read-and-replace, which hundreds of workers would keep losing.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from llmjobs import limits
from llmjobs.aws.records import COUNTER_FORMAT, Item, Key, Stored
from llmjobs.aws.table import Table
from llmjobs.ids import digest, new_token

Note = TypeVar("Note", bound=Stored)
# Another process may give time back, so a timeline that was seen full is believed to be only for a moment.
_TRUSTED_SECONDS = 0.5
# Few enough to keep the row under 1 KB.
_SEATS_PER_ROW = 25


@dataclass(frozen=True)
class Seat:
    """One call's place under a `max_in_flight`."""

    row: Key
    holder: str


class Turn(Stored):
    """A part of a timeline that one job has booked."""

    timeline: str
    start: float
    seconds: float
    # The rate limit that it spends. Empty for a place in a line.
    limit: str = ""

    @property
    def end(self) -> float:
        return self.start + self.seconds


class _Seen(NamedTuple):
    at: float = 0
    free_at: float = 0
    note: str | None = None


class Counters:
    def __init__(self, table: Table) -> None:
        self._table = table
        self.clock = table.clock
        self._seen: dict[str, _Seen] = {}

    def free_at(self, timeline: str) -> float:
        """The earliest that a timeline can be free, as far as this process has seen."""
        return self._seen.get(timeline, _Seen()).free_at

    def note(self, timeline: str, kind: type[Note]) -> Note | None:
        """As this process last saw it."""
        text = self._seen.get(timeline, _Seen()).note
        return kind.model_validate_json(text) if text else None

    def refresh(self, timelines: Sequence[str], *, older_than: float) -> None:
        stale = [each for each in timelines if self._age(each) >= older_than]
        for timeline in stale:
            # Threads that ask together cause one read.
            self._seen[timeline] = self._seen.get(timeline, _Seen())._replace(at=self.clock.now())
        rows = self._table.get_items(map(_key, stale))
        for timeline in stale:
            self._remember(timeline, rows.get(_key(timeline), {}))

    def take(self, timeline: str, seconds: float, *, earliest: float, latest: float) -> Turn | None:
        start = self.book(timeline, seconds, earliest=earliest, latest=latest)
        return None if start is None else Turn(timeline=timeline, start=round(start, 3), seconds=round(seconds, 6))

    def book(self, timeline: str, seconds: float, *, earliest: float, latest: float) -> float | None:
        """Take the timeline's next `seconds` and return when they start, unless that would be after `latest`."""
        key, booker = _key(timeline), {"S": new_token()}
        for _ in range(5):
            if self.free_at(timeline) > latest and self._age(timeline) < _TRUSTED_SECONDS:
                return None
            if self.free_at(timeline) > earliest:
                update, condition = "next_free = next_free + :seconds", "next_free BETWEEN :earliest AND :latest"
                numbers = {":seconds": seconds, ":earliest": earliest, ":latest": latest}
            else:
                update, condition = "next_free = :end", "attribute_not_exists(next_free) OR next_free <= :earliest"
                numbers = {":end": earliest + seconds, ":earliest": earliest}
            values = _numbers(numbers)
            # The token lets the SDK's repeat of a booking know its own success, rather than book again or be refused.
            condition = f"({condition}) AND NOT booker = :booker"
            _, row = self._update(key, f"SET {update}, booker = :booker,", condition, values | {":booker": booker})
            free = self._remember(timeline, row)
            if row.get("booker") == booker:
                return free - seconds
        return None

    def shorten(self, timeline: str, seconds: float, *, if_free_at: float | None = None) -> None:
        """Give back time that was booked. With `if_free_at`, only if nothing was booked after that."""
        now, booker = self.clock.now(), {"S": new_token()}
        latest = now + 2 * limits.DAY if if_free_at is None else max(now, if_free_at + 0.002)
        values = _numbers({":seconds": seconds, ":earliest": now, ":latest": latest}) | {":booker": booker}
        update = "SET next_free = next_free - :seconds, booker = :booker,"
        condition = "(next_free BETWEEN :earliest AND :latest) AND NOT booker = :booker"
        self._remember(timeline, self._update(_key(timeline), update, condition, values)[1])

    def annotate(self, timeline: str, note: Stored) -> None:
        """Whoever books the timeline, or fails to, sees the note at no cost."""
        values = {":note": {"S": note.model_dump_json()}}
        self._remember(timeline, self._update(_key(timeline), "SET note = :note,", "attribute_exists(pk)", values)[1])

    def take_seat(self, room: str, seats: int, owner: str, until: float) -> Seat | None:
        """A seat that is not given back, because its worker died, frees itself at `until`."""
        rows = math.ceil(seats / _SEATS_PER_ROW)
        holder = f"{owner}@{math.ceil(until)}"
        for row_number in random.sample(range(rows), min(rows, 3)):
            key = Key(f"seats#{digest(room)[:32]}#{row_number}", "seats")
            size = seats // rows + (row_number < seats % rows)
            condition = "attribute_not_exists(holders) OR size(holders) < :size OR contains(holders, :holder)"
            values = {":holders": {"SS": [holder]}, ":holder": {"S": holder}, ":size": {"N": str(size)}}
            for _ in range(2):
                done, row = self._update(key, "ADD holders :holders SET", condition, values)
                if done:
                    return Seat(key, holder)
                lapsed = [each for each in row["holders"]["SS"] if int(each.partition("@")[2]) <= self.clock.now()]
                if not lapsed:
                    break
                self._vacate(key, lapsed)
        return None

    def give_back(self, seat: Seat) -> None:
        self._vacate(seat.row, [seat.holder])

    def _age(self, timeline: str) -> float:
        return self.clock.now() - self._seen.get(timeline, _Seen()).at

    def _remember(self, timeline: str, row: Item) -> float:
        if len(self._seen) > 10_000:
            self._seen.clear()
        free_at = float(row["next_free"]["N"]) if "next_free" in row else 0
        self._seen[timeline] = _Seen(self.clock.now(), free_at, row.get("note", {}).get("S"))
        return free_at

    def _vacate(self, key: Key, holders: list[str]) -> None:
        self._update(key, "DELETE holders :holders SET", "attribute_exists(pk)", {":holders": {"SS": holders}})

    def _update(self, key: Key, update: str, condition: str, values: Item) -> tuple[bool, Item]:
        """Whether the condition held, and the row. `update` ends in an open SET clause."""
        client, expiry = self._table.client, int(self.clock.now() + limits.DAY)
        try:
            reply: Any = client.update_item(
                TableName=self._table.name,
                Key=key.wire,
                UpdateExpression=f"{update} #ttl = :ttl, #format = :format",
                ConditionExpression=condition,
                ExpressionAttributeNames={"#ttl": "ttl", "#format": "format"},
                ExpressionAttributeValues=values | {":ttl": {"N": str(expiry)}, ":format": {"N": str(COUNTER_FORMAT)}},
                ReturnValues="ALL_NEW",
                ReturnValuesOnConditionCheckFailure="ALL_OLD",
            )
        except client.exceptions.ConditionalCheckFailedException as error:
            reply = error.response
            return False, reply.get("Item", {})
        return True, reply["Attributes"]


def _key(timeline: str) -> Key:
    return Key(f"pace#{digest(timeline)[:32]}", "pace")


def _numbers(numbers: dict[str, float]) -> Item:
    return {name: {"N": f"{number:.6f}"} for name, number in numbers.items()}
