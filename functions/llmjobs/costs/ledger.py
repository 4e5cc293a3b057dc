"""The counters that keep spend within a limit.

An attempt reserves the most that it can cost in the transaction that opens it, and settles in the one that closes it.
The job's row guards both, so no crash or duplicate can leak a reservation or return one twice.

Over all of a fund's rows, `used` adds up to what is spent or reserved, and `held` to what is reserved. A call may
start while the main row's `used` is below the limit, so the limit is passed by one call at most. While there is room
for many calls, the main row lends to side rows, which keeps any one row from being hot: a loan raises the main row's
`used` and takes the side row's below zero. Loans are recalled when room runs short.
"""

import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pydantic import Field

from llmjobs import limits
from llmjobs.aws.increments import Increment
from llmjobs.aws.records import Key, Stored
from llmjobs.cache import Cache
from llmjobs.service import Service

MAIN_ROW = 0
_SIDE_ROWS = 32
# With room for fewer calls than this, so few run at once that the main row serves them all.
_AMPLE_CALLS = 48
# With room for fewer than this, small loans would bring each call back to the main row. So nearly all is lent at once.
_MANY_CALLS = 640
_FIRST_LOANS_IN_THE_ROOM = 2 * _SIDE_ROWS
_LOANS_IN_THE_ROOM = 4 * _SIDE_ROWS
# A transaction has 100 items, and may hold 50 jobs and the rows of two funds. One job leaves room for all.
_MOST_RECALLS = 16
# Every write checks the rows themselves, so an old balance can cost a second try but never an overspend.
_BALANCE_SECONDS = 5 * limits.MINUTE
_KEPT_SECONDS = (limits.RETENTION_DAYS + 35) * limits.DAY


@dataclass(frozen=True)
class Fund:
    """A tenant's budget for a month, or a parent's cap. Amounts are in nanodollars."""

    id: str
    limit: int


class FundHold(Stored):
    """An attempt's reservation."""

    nanos: int
    # By the id of each fund, the row that it is on.
    rows: dict[str, int]
    # Needed only by the write that makes the reservation.
    funds: tuple[Fund, ...] = Field(default=(), exclude=True)


@dataclass(frozen=True)
class Movement:
    """What one write of a job changes for one of its reservations."""

    hold: FundHold
    used: int
    held: int
    opens: bool


@dataclass
class Balance:
    used_by_row: list[int]
    held: int

    @property
    def used(self) -> int:
        return sum(self.used_by_row)

    @property
    def spent(self) -> int:
        return self.used - self.held


class Ledger:
    def __init__(self, service: Service) -> None:
        self._table = service.table
        self._clock = service.clock
        self._balances = Cache[Balance](service.clock, _BALANCE_SECONDS)
        self._limits: dict[str, int] = {}
        self._overruns = Cache[int](service.clock, limits.HOUR)

    def balance(self, fund: Fund, *, fresh: bool = False) -> Balance:
        # Loans that were made under a higher limit must be seen.
        if fresh or self._limits.get(fund.id) != fund.limit:
            self._limits[fund.id] = fund.limit
            return self._balances.get(fund.id, lambda: self._read(fund), since=self._clock.now())
        return self._balances.get(fund.id, lambda: self._read(fund))

    def catch_up(self, fund: Fund, seconds: float) -> None:
        """Read the balance, unless this process has done so within `seconds`."""
        self._balances.get(fund.id, lambda: self._read(fund), since=self._clock.now() - seconds)

    def is_full(self, fund: Fund) -> bool:
        """Reads nothing unless this process has reason to think so."""
        known = self._balances.peek(fund.id)
        if fund.limit > 0 and (known is None or known.used < fund.limit):
            return False
        return self.balance(fund, fresh=True).used >= fund.limit

    def is_tight(self, fund: Fund, hold: FundHold) -> bool:
        """Whether other calls may have had to wait for this one."""
        known = self._balances.peek(fund.id)
        # Other processes may have used up the loans since.
        taken = max(known.used, known.used_by_row[MAIN_ROW]) if known else 0
        is_short = known is not None and fund.limit - taken < _AMPLE_CALLS * hold.nanos // 2
        return is_short or hold.rows[fund.id] == MAIN_ROW

    def plan(self, funds: Sequence[Fund], costs: Sequence[int]) -> list[FundHold]:
        """Holds for as many of the first `costs` as there seems to be room for. Writing them makes sure of it."""
        for fund in funds:
            costs = [max(cost, self.least_reservation(fund.id)) for cost in costs]
        for fund in funds:
            if len(costs) > 1:
                costs = costs[: max(1, how_many_fit(costs, self._room_in_one_write(fund)))]
            if len(costs) == 1 and self.is_full(fund):
                return []
        rows = {fund.id: self._row_for(fund, sum(costs)) for fund in funds} if costs else {}
        return [FundHold(nanos=cost, rows=rows, funds=tuple(funds)) for cost in costs]

    def least_reservation(self, fund_id: str) -> int:
        """What a recent call cost that passed its reservation, as when a provider ignores `max_tokens`."""
        return self._overruns.peek(fund_id) or 0

    def increments(self, movements: Iterable[Movement]) -> list[Increment]:
        """What must be written together with the jobs that made these movements."""
        increments: list[Increment] = []
        opened = defaultdict[tuple[Fund, int], list[int]](list)
        for each in movements:
            increments += [self._add(name, row, each.used, each.held) for name, row in each.hold.rows.items()]
            for name in each.hold.rows if each.held < 0 < each.used else ():
                self._overruns.put(name, max(self.least_reservation(name), each.used - each.held))
            for fund in each.hold.funds if each.opens else ():
                opened[fund, each.hold.rows[fund.id]].append(each.used)
        for (fund, row), costs in opened.items():
            increments += self._on_main(fund, costs) if row == MAIN_ROW else self._on_side(fund, row, costs)
        return increments

    def note(self, written: Iterable[Increment]) -> None:
        """Keep the balances that this process knows in step with its own writes."""
        for each in written:
            name, _, row = each.key.partition.rpartition("#")
            if known := self._balances.peek(name):
                known.used_by_row[int(row)] += each.add["used"]
                known.held += each.add["held"]

    def _room_in_one_write(self, fund: Fund) -> int:
        """A write of many calls cannot recall every loan, and a plan that needed more would be refused each time."""
        balance = self.balance(fund, fresh=True)
        rows = balance.used_by_row
        return fund.limit - max(balance.used, rows[MAIN_ROW] + sum(rows[row] for row in _to_recall(rows, calls=2)))

    def _row_for(self, fund: Fund, cost: int) -> int:
        ample = _AMPLE_CALLS * cost
        if fund.limit < ample:
            return MAIN_ROW
        balance = self.balance(fund)
        row, lendable = random.randint(1, _SIDE_ROWS), fund.limit - balance.used_by_row[MAIN_ROW]
        funded = [each for each in range(1, _SIDE_ROWS + 1) if cost + balance.used_by_row[each] <= 0]
        if funded and lendable >= 0 and cost <= fund.limit - balance.used < _MANY_CALLS * cost:
            return random.choice(funded)
        needed = cost + balance.used_by_row[row]
        return row if fund.limit - balance.used >= ample and lendable > 2 * max(0, needed) else MAIN_ROW

    def _on_main(self, fund: Fund, costs: list[int]) -> Iterable[Increment]:
        # Only one call may reach past the limit.
        most, recalled = fund.limit - 1 - (sum(costs) - max(costs)), 0
        rows = known.used_by_row[:] if (known := self._balances.peek(fund.id)) else [0]
        # A side row is above zero if calls cost more than they reserved.
        if rows[MAIN_ROW] > most or max(rows[1:], default=0) > 0:
            for row in _to_recall(rows, len(costs)):
                recalled -= rows[row]
                yield self._add(fund.id, row, -rows[row], most=rows[row] if rows[row] < 0 else None)
        yield self._add(fund.id, MAIN_ROW, -recalled, most=most + recalled)

    def _on_side(self, fund: Fund, row: int, costs: list[int]) -> Iterable[Increment]:
        rows, cost, loan = self.balance(fund).used_by_row, sum(costs), 0
        lendable = max(0, fund.limit - rows[MAIN_ROW])
        first = lendable // (_SIDE_ROWS + 1 if lendable < _MANY_CALLS * cost else _FIRST_LOANS_IN_THE_ROOM)
        if len(costs) == 1 and not any(rows[1:]) and first >= cost:
            # All side rows get their first loan at once, or a burst of calls would all come to the main row for theirs.
            lent = first * _SIDE_ROWS
            yield self._add(fund.id, MAIN_ROW, lent, most=min(fund.limit - lent, rows[MAIN_ROW] + lent // 2))
            yield from (self._add(fund.id, other, -first) for other in range(1, _SIDE_ROWS + 1) if other != row)
            # Other processes may be doing the same, so the next call looks before it tries.
            self._balances.forget(fund.id)
            loan = first
        elif (needed := cost + rows[row]) > 0:
            loan = needed + lendable // _LOANS_IN_THE_ROOM
            yield self._add(fund.id, MAIN_ROW, loan, most=fund.limit - loan)
        yield self._add(fund.id, row, -loan, most=loan - cost)

    def _add(self, fund_id: str, row: int, used: int, held: int = 0, *, most: int | None = None) -> Increment:
        at_most = {} if most is None else {"used": most}
        gone_at = self._clock.now() + _KEPT_SECONDS
        return Increment(_row_key(fund_id, row), {"used": used, "held": held}, at_most, gone_at, may_move=bool(at_most))

    def _read(self, fund: Fund) -> Balance:
        keys = [_row_key(fund.id, row) for row in range(_SIDE_ROWS + 1)]
        items = self._table.get_items(keys)
        used = [int(items[key]["used"]["N"]) if key in items else 0 for key in keys]
        return Balance(used, sum(int(item["held"]["N"]) for item in items.values()))


def how_many_fit(costs: Iterable[int], room: int) -> int:
    count = 0
    for cost in costs:
        if room <= 0:
            break
        count, room = count + 1, room - cost
    return count


def _to_recall(used_by_row: Sequence[int], calls: int) -> list[int]:
    """The side rows that are overdrawn, and then those with the largest loans."""
    uneven = (row for row in range(1, len(used_by_row)) if used_by_row[row])
    return sorted(uneven, key=lambda row: (used_by_row[row] < 0, used_by_row[row]))[
        : _MOST_RECALLS if calls > 1 else None
    ]


def _row_key(fund_id: str, row: int) -> Key:
    """Each row has a partition of its own, since a partition's throughput is limited."""
    return Key(f"{fund_id}#{row}", "ledger")
