"""The bound on held requests. Each keeps a Lambda invocation, from the quota that submits and workers need too.

A request takes a seat before it waits, and a stream takes its seat anew as it goes on. Seats are spread over small
rows, and one that is not given back lapses.
"""

import math
import random
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from llmjobs.aws import layout
from llmjobs.aws.records import Key, Record
from llmjobs.aws.table import Table
from llmjobs.cache import Cache
from llmjobs.ids import digest, new_token
from llmjobs.service import Service
from llmjobs.tenants.store import all_tenants

WAITER_MEMORY_MB = 256
# Until the scaler has first looked, and in `llmjobs dev`.
_USUAL_QUOTA = 1000
# Past the longest wait, which leaves a redirected client a few seconds to come back for its seat.
_SEAT_SECONDS = layout.API_TIMEOUT + 1
# Few enough to keep a row under 1 KB, and its writers from colliding.
_SEATS_PER_ROW = 16
_ROWS_TRIED = 4
# A tenant may hold this many seats for each that it leaves free, so a newcomer finds one behind any crowd.
_HELD_PER_FREE_SEAT = 4


def seats_for(quota: int) -> int:
    return max(1, quota // 4)


class HeldBound(Record):
    kind: ClassVar[str] = "held_bound"

    seats: int

    @property
    def key(self) -> Key:
        return BOUND


BOUND = Key("held", HeldBound.kind)


class SeatRow(Record):
    kind: ClassVar[str] = "held_seats"

    number: int
    # By token: a hash of the tenant's name, and when the seat lapses.
    holders: dict[str, tuple[str, int]] = {}

    @property
    def key(self) -> Key:
        return Key(f"held#{self.number}", self.kind)

    def without(self, token: str) -> "SeatRow":
        if token not in self.holders:
            return self
        return self.but(holders={each: holder for each, holder in self.holders.items() if each != token})


@dataclass(frozen=True)
class RequestSeat:
    row: int
    token: str

    PATTERN: ClassVar[str] = r"^[0-9]{1,6}\.[A-Za-z0-9_-]{1,20}$"

    def __str__(self) -> str:
        return f"{self.row}.{self.token}"

    @classmethod
    def named(cls, text: str) -> "RequestSeat":
        row, _, token = text.partition(".")
        return cls(int(row), token)


def set_bound(table: Table, seats: int) -> None:
    known = table.get(HeldBound, BOUND)
    if known is None or known.seats != seats:
        table.put(HeldBound(seats=seats))


class RequestSeats:
    def __init__(self, service: Service) -> None:
        self._service, self._table = service, service.table
        self._counts: Cache[int] = Cache(service.clock, 30)

    def take(self, tenant: str, earlier: RequestSeat | None = None) -> RequestSeat | None:
        """`earlier` is the seat of the request that redirected to this one. It can be taken over only once."""
        seats = self._counts.get("seats", self._bound)
        rows, token = math.ceil(seats / _SEATS_PER_ROW), new_token()
        numbers = random.sample(range(rows), min(rows, _ROWS_TRIED))
        for number in dict.fromkeys([earlier.row, *numbers] if earlier and earlier.row < rows else numbers):
            size = seats // rows + (number < seats % rows)
            sit = partial(self._sit, size=size, token=token, tenant=digest(tenant)[:8], earlier=earlier)
            if token in self._table.change(self._row(number), sit)[1].holders:
                return RequestSeat(number, token)
        return None

    def give_back(self, seat: RequestSeat) -> None:
        self._table.change(self._row(seat.row), lambda row: row.without(seat.token))

    def _sit(self, row: SeatRow, *, size: int, token: str, tenant: str, earlier: RequestSeat | None) -> SeatRow:
        now = self._service.clock.now()
        holders = {each: holder for each, holder in row.holders.items() if holder[1] > now}
        if not (earlier and holders.pop(earlier.token, None)):
            left_free, own = size - len(holders) - 1, sum(whose == tenant for whose, _ in holders.values())
            if left_free < 0 or (own > left_free * _HELD_PER_FREE_SEAT and self._has_several_tenants()):
                return row
        return row.but(holders=holders | {token: (tenant, math.ceil(now + _SEAT_SECONDS))})

    def _row(self, number: int) -> SeatRow:
        empty = SeatRow(number=number)
        return self._table.get(SeatRow, empty.key) or empty

    def _bound(self) -> int:
        known = self._table.get(HeldBound, BOUND)
        return known.seats if known else seats_for(_USUAL_QUOTA)

    def _has_several_tenants(self) -> bool:
        return self._counts.get("tenants", lambda: len(all_tenants(self._service.table))) > 1
