"""Booking a call on the timeline of each rate limit that covers it, and settling the booking afterwards.

Calls are booked only a moment ahead, and what does not fit waits in its lane's line. A call that takes many seconds'
worth of tokens would hold up all others, so a lane books one such call at a time, and other lanes' smaller calls pass
it at half the limit's rate. What they use is added behind it.
"""

import math
import random
from dataclasses import replace

from llmjobs import limits
from llmjobs.aws.records import Stored
from llmjobs.pacing.calls import Booking, Permit, PlannedCall, Wait
from llmjobs.pacing.counters import Counters, Turn
from llmjobs.pacing.lines import BOOKING_SECONDS, Lines

_LONGEST_SLEEP = 2.0
_CALLS_PER_SECOND_PER_ROW = 250
# A job that gives way still takes a start that nobody else wants.
_IDLE_SECONDS = 0.25
# A provider that allows four calls a second does not notice one that comes early.
_JUMPING_SECONDS = 0.25
_LARGE_SECONDS = 5
# A lane books its next large call this long before the last one is paid off.
_LEAD_SECONDS = 3
_SETTLED_SECONDS = 0.1
_LATE_SECONDS = 0.4
_REBOOKINGS = 3


class LargeCall(Stored):
    lane: str
    seconds: float
    start: float


class Timetable:
    def __init__(self, counters: Counters, lines: Lines) -> None:
        self._counters = counters
        self._lines = lines
        self._clock = counters.clock

    def book(self, call: PlannedCall, permit: Permit, *, queue: bool, certain: bool, crowded: bool) -> Wait | None:
        """Put a start on the permit, by its prices.

        `queue` says whether to line up at a full limit, `certain` that no price is a guess, and `crowded` that the
        provider has been refusing another tenant.
        """
        if call.booking and call.booking.target == permit.scope:
            permit.start_at = max(permit.booked_at, call.booking.at)
            permit.tokens, permit.turns = call.booking.tokens or permit.tokens, list(call.booking.turns)
        else:
            for limit in sorted(permit.prices, key=lambda limit: -permit.prices[limit](permit.tokens)):
                if wait := self._book_limit(call, permit, limit, queue=queue, certain=certain, crowded=crowded):
                    self.cancel(permit.turns)
                    return wait
        if permit.start_at <= permit.booked_at + _LONGEST_SLEEP:
            return None
        booking = Booking(target=permit.scope, at=permit.start_at, tokens=permit.tokens, turns=permit.turns)
        return Wait(call.reason_for(permit.turns), permit.start_at - BOOKING_SECONDS, booking)

    def keep_time(self, call: PlannedCall, permit: Permit) -> bool:
        """Whether the call may go now. One that has missed its start first books and sleeps for another.

        A cold or busy worker makes many calls late, and they would all reach the provider together.
        """
        at_provider = [turn for turn in permit.turns if turn.limit and not call.is_tenants(turn.limit)]
        for rebookings in range(_REBOOKINGS + 1):
            now = self._clock.now()
            missed = [
                turn
                for turn in at_provider
                if now > max(permit.start_at, turn.start) + max(_LATE_SECONDS, turn.seconds)
            ]
            if not missed or rebookings == _REBOOKINGS:
                break
            for turn in missed:
                start = self._counters.book(turn.timeline, turn.seconds, earliest=now, latest=now + 2 * _LONGEST_SLEEP)
                if start is None:
                    return False
                permit.start_at = max(permit.start_at, start)
            self._clock.sleep_until(permit.start_at)
        return not missed

    def cancel(self, turns: list[Turn]) -> None:
        """Give back turns that no call will use."""
        for turn in turns:
            if turn.end > self._clock.now():
                # Taking one from the middle of a limit's timeline would give two calls the same start.
                self._counters.shorten(turn.timeline, turn.seconds, if_free_at=turn.end if turn.limit else None)

    def settle(self, permit: Permit, tokens: int) -> None:
        """Correct the permit's turns to the tokens that the provider counted."""
        for turn in permit.turns:
            if price := permit.prices.get(turn.limit):
                less = self.resize(turn, turn.seconds * price(tokens) / price(permit.tokens))
                if less and is_large(permit, turn.limit):
                    for front in (each for each in permit.turns if not each.limit):
                        self._counters.shorten(front.timeline, less)

    def resize(self, turn: Turn, seconds: float) -> float:
        """Make a turn as long as its call proved to need. Returns the seconds that were given back."""
        now, more = self._clock.now(), seconds - turn.seconds
        if more > _SETTLED_SECONDS:
            self._counters.book(turn.timeline, more, earliest=now, latest=now + limits.DAY)
        elif (less := min(-more, turn.end - now)) > _SETTLED_SECONDS:
            self._counters.shorten(turn.timeline, less)
            return less
        return 0

    def _book_limit(
        self, call: PlannedCall, permit: Permit, limit: str, *, queue: bool, certain: bool, crowded: bool
    ) -> Wait | None:
        now, spacing, large = permit.booked_at, permit.prices[limit](permit.tokens), is_large(permit, limit)
        # A fast limit is split over several rows, each with its part of the rate. One tenant's calls fit one row.
        rows = 1 if call.is_tenants(limit) else math.ceil(1 / (spacing * _CALLS_PER_SECOND_PER_ROW))
        timeline, seconds = f"{limit}#{random.randrange(rows)}", spacing * rows
        gives_way = self._lines.must_give_way(call, limit)
        horizon = now + (_IDLE_SECONDS if gives_way else BOOKING_SECONDS) + call.head_start_at(limit, seconds)
        queue_at_front, not_before = queue and not gives_way, 0.0

        if large:
            self._counters.refresh([timeline], older_than=0)
        turn = None if large else self._counters.take(timeline, seconds, earliest=now, latest=horizon)
        passes = turn is None and self._may_pass(call, timeline, spacing)
        if passes:
            passing, spacing, large = f"passing:{timeline}", 2 * spacing, False
            turn = self._counters.take(passing, 2 * seconds, earliest=now, latest=horizon)
            if turn is None and queue_at_front:
                turn = self._book_from_front(call, permit, limit, passing, 2 * seconds)
        elif large:
            if crowded:
                spacing, not_before = 2 * spacing, self._end_of_gap(call, timeline)
            if not_before <= now + _LEAD_SECONDS:
                latest = now + limits.DAY if queue_at_front else horizon
                turn = self._book_large(call, permit, limit, timeline, seconds, latest)
            not_before = max(not_before, self._lines.front_free_at(call, limit) + 1)
        elif turn is None and queue_at_front:
            turn = self._book_from_front(call, permit, limit, timeline, seconds)

        if turn is None:
            if not queue:
                return Wait(call.reason_at(limit), 0, refused=True)
            # Being refused again means that other lanes share the limit. A guess may be too slow: try early.
            stretch = 1 if large else 2 ** min(3, max(0 if certain else -2, call.refusals - 2))
            wait = self._lines.join(
                call, limit, stretch * spacing, call.reason_at(limit), certain=certain, not_before=not_before
            )
            return replace(wait, refused=not gives_way)
        permit.turns.append(turn := turn.but(limit=limit))
        if passes and (owed := self._counters.take(timeline, seconds, earliest=now, latest=now + limits.DAY)):
            permit.turns.append(owed.but(limit=limit))
        if not self._may_jump(call, permit, limit, turn, spacing):
            permit.start_at = max(permit.start_at, call.start_of(turn))
        return None

    def _book_from_front(
        self, call: PlannedCall, permit: Permit, limit: str, timeline: str, seconds: float
    ) -> Turn | None:
        now = permit.booked_at
        ahead = self._counters.free_at(timeline) - call.head_start_at(limit, seconds) - now
        if not self._hold_front(call, permit, limit, max(seconds, ahead)):
            return None
        return self._counters.take(timeline, seconds, earliest=now, latest=now + limits.DAY)

    def _end_of_gap(self, call: PlannedCall, timeline: str) -> float:
        """A provider that takes a large call on credit refuses all others until it is paid off. Leave them as long."""
        last = self._counters.note(timeline, LargeCall)
        return last.start + 2 * last.seconds if last and last.lane == call.lane else 0

    def _book_large(
        self, call: PlannedCall, permit: Permit, limit: str, timeline: str, seconds: float, latest: float
    ) -> Turn | None:
        now = permit.booked_at
        if (free_at := max(now, self._counters.free_at(timeline))) > latest:
            return None
        if not self._hold_front(call, permit, limit, free_at - now + seconds - _LEAD_SECONDS):
            return None
        if turn := self._counters.take(timeline, seconds, earliest=now, latest=latest):
            self._counters.annotate(timeline, LargeCall(lane=call.lane, seconds=seconds, start=turn.start))
        return turn

    def _hold_front(self, call: PlannedCall, permit: Permit, limit: str, seconds: float) -> bool:
        """A front place at one limit serves at the others."""
        if any(not turn.limit for turn in permit.turns):
            return True
        if front := self._lines.take_front(call, limit, seconds):
            permit.turns.append(front)
        return front is not None

    def _may_pass(self, call: PlannedCall, timeline: str, seconds: float) -> bool:
        now, ahead = self._clock.now(), self._counters.note(timeline, LargeCall)
        if ahead is None or self._counters.free_at(timeline) < now + _LEAD_SECONDS:
            return False
        # With half of the rate going to those that pass, it takes twice as long to pay off.
        return ahead.lane != call.lane and seconds <= ahead.seconds / 2 and now < ahead.start + 2 * ahead.seconds

    def _may_jump(self, call: PlannedCall, permit: Permit, limit: str, turn: Turn, spacing: float) -> bool:
        """A tenant's urgent calls start ahead of their turns one at a time. Each still pays, so nobody is delayed."""
        ahead = call.start_of(turn) - permit.booked_at
        is_worthwhile = spacing <= _JUMPING_SECONDS < ahead <= 2 * _LONGEST_SLEEP
        return call.priority == "urgent" and is_worthwhile and self._hold_front(call, permit, limit, ahead)


def is_large(permit: Permit, limit: str) -> bool:
    price = permit.prices[limit]
    return price(permit.tokens) > max(_LARGE_SECONDS, 2 * price(1))
