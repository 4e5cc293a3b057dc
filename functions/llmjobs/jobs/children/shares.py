"""Dividing the window: first between tenants, and then between each tenant's batches and workflows.

Each tenant that uses the window has a row, which says how many children each of its parents may have busy. A parent
writes its place there before it starts them, so the window holds however many parents start at once. A place is
written only when it must change, and lapses unless it is renewed.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import ClassVar, NamedTuple, get_args

from llmjobs.aws.records import Key, Record
from llmjobs.aws.table import Stale, Table
from llmjobs.jobs.children.parents import Parent
from llmjobs.limits import MINUTE
from llmjobs.shapes import Priority

_PARTITION = "window"
_PLACE_SECONDS = 4 * MINUTE
_TRIES = 4


class WindowPlace(NamedTuple):
    urgency: int
    created_at: int
    lines: int
    until: int


class Share(Record):
    kind: ClassVar[str] = "share"

    tenant: str
    # By the parent's id.
    places: dict[str, WindowPlace] = {}

    @property
    def key(self) -> Key:
        return Key(_PARTITION, f"share#{self.tenant}")

    @property
    def gone_at(self) -> float:
        return max((place.until for place in self.places.values()), default=0)

    @property
    def lines(self) -> int:
        return sum(place.lines for place in self.places.values())

    def without_lapsed(self, now: float) -> "Share":
        return self.but(places={name: place for name, place in self.places.items() if place.until > now})

    def without(self, parent: Parent) -> "Share":
        return self.but(places={name: place for name, place in self.places.items() if name != parent.id})


class Demand(NamedTuple):
    # Its children in the workers' hands, and those of them that hold a slot or are about to.
    open: int
    busy: int
    # How many more it would start now, and whether it has any to start.
    more: int
    has_more: bool


class Grant(NamedTuple):
    lines: int
    has_place: bool


def claim_place(table: Table, parent: Parent, demand: Demand, window_at: Callable[[float], int]) -> Grant:
    """How many more children it may start. `window_at` gives the window's size from the age of its oldest user."""
    for _ in range(_TRIES):
        now, (own, others) = table.clock.now(), _read(table, parent.tenant)
        held, siblings = own.places.get(parent.id), own.without(parent)
        births = (place.created_at for each in (own, *others) for place in each.places.values())
        window = window_at(now - min([parent.created_at, *births]))
        place = WindowPlace(
            get_args(Priority).index(parent.priority), int(parent.created_at), 0, int(now + _PLACE_SECONDS)
        )
        # A tenant that is alone leaves a hundredth, so that the next can start before any line ends.
        of_tenant = max(1, min(window // (len(others) + 1), window - window // 100))
        share = _share_of(of_tenant, (*place[:2], parent.id), siblings)
        free = min(of_tenant, window - sum(each.lines for each in others)) - siblings.lines
        room = max(0, min(demand.more, share - demand.open, free - demand.busy))
        lines = demand.busy + room
        if not lines and not (demand.has_more and share and not demand.open):
            # It is done, or is too far back in line, or all its children wait for something else than a slot.
            with suppress(Stale):
                if held:
                    _write(table, siblings)
                return Grant(0, has_place=False)
            continue
        if held and demand.has_more:
            lines = max(lines, min(held.lines, share, free))
        if held and held.lines == lines and held.until > now + _PLACE_SECONDS / 2:
            return Grant(room, has_place=True)
        with suppress(Stale):
            _write(table, own.but(places=own.places | {parent.id: place._replace(lines=lines)}))
            if room and lines > (held.lines if held else 0):
                # Of two tenants that grow at the same moment, at least one now sees the other.
                taken = sum(each.lines for each in _read(table, parent.tenant)[1]) + siblings.lines
                room = max(0, min(room, window - taken - demand.busy))
            return Grant(room, has_place=True)
    return Grant(0, has_place=True)


def give_up_place(table: Table, parent: Parent) -> None:
    for _ in range(_TRIES):
        own = table.get(Share, Share(tenant=parent.tenant).key)
        with suppress(Stale):
            if own and parent.id in own.places:
                _write(table, own.without(parent))
            return


def _share_of(of_tenant: int, precedence: tuple[int, int, str], siblings: Share) -> int:
    """When a tenant has more parents than lines, the most urgent and then the oldest get one each."""
    rank = sum((place.urgency, place.created_at, name) < precedence for name, place in siblings.places.items())
    lines, left_over = divmod(of_tenant, len(siblings.places) + 1)
    return lines + (rank < left_over)


def _read(table: Table, tenant: str) -> tuple[Share, Sequence[Share]]:
    """The tenant's row, and those of the other tenants that have a place."""
    rows = {row.tenant: row.without_lapsed(table.clock.now()) for row in table.query(Share, _PARTITION, "share#")}
    return rows.pop(tenant, Share(tenant=tenant)), [row for row in rows.values() if row.places]


def _write(table: Table, share: Share) -> None:
    """Every move reads all the rows, so an empty one is deleted. A place that goes with it returns at its next move."""
    if share.places:
        table.commit(share)
    else:
        table.delete([share.key])
