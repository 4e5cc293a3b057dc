"""Whether a call may start, on which target and when; or else how long its job should wait.

Calls are booked on a limit's timeline only a moment ahead. What does not fit waits on a timeline of its own lane
(a tenant, or a tenant's batches), and each lane may always hold one booking, so no backlog shuts another lane out.
"""

import math
import random
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from llmjobs import limits
from llmjobs.aws.records import Stored
from llmjobs.config import RateLimits, Target
from llmjobs.outcome import RATE_LIMITED, UNAVAILABLE
from llmjobs.pacing import rates
from llmjobs.pacing.gates import Gate, Gates
from llmjobs.pacing.ledger import Ledger, Seat
from llmjobs.service import Service
from llmjobs.telemetry import tolerated

_BOOKING_SECONDS = 1.5
LONGEST_SLEEP = 2.0
_LINGER_SECONDS = 1.5
_LINGERING_JOBS = 6
_CALLS_PER_SECOND_PER_ROW = 250


class Booking(Stored):
    """A start that is too far off to sleep for. The job keeps it while it waits on the queue."""

    target: str
    at: float


@dataclass(frozen=True)
class CallRequest:
    job_id: str
    owner: str
    tenant: str
    lane: str
    tokens: int
    longest_call: float
    tenant_seats: int | None
    waited: float
    refusals: int
    has_failed: bool
    booking: Booking | None


@dataclass
class Permit:
    target: Target
    booked_at: float
    start_at: float
    share: float = 1
    # The latest cut of the learned rate that this booking took into account.
    known_cut: float = 0
    seats: list[Seat] = field(default_factory=list)


@dataclass(frozen=True)
class Wait:
    reason: str
    until: float
    booking: Booking | None = None
    refused: bool = False


def patience(waited: float, longest: float) -> float:
    """How long to leave a job that cannot know when it may go: the longer it has waited, the less often it asks."""
    return min(longest, max(2, waited / 4)) * random.uniform(0.75, 1)


def configured_limits(service: Service, target: Target) -> dict[str, RateLimits]:
    """By the name of what each covers: the provider as a whole, and this model."""
    provider = service.config.providers[target.provider]
    return {target.provider: provider, target.key: provider.models.get(target.model) or RateLimits()}


class Admission:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._clock = service.clock
        self._gates = service.shared(Gates)
        self._ledger = Ledger(service)
        self._call_seconds: dict[str, float] = {}
        self._lingering: dict[tuple[str, str], threading.Semaphore] = {}

    def admit(self, demand: CallRequest, targets: Sequence[Target]) -> Permit | Wait:
        """The first target that can take the call now; or else a place in line for the first that is only full."""
        waits, full = [], []
        for target in targets:
            if wait := self.closed(demand, target, may_probe=True):
                waits.append(wait)
            elif isinstance(result := self._enter(demand, target, queue=len(targets) == 1), Permit):
                return result
            else:
                full.append(target)
                waits += [result] if len(targets) == 1 else []
        if full and len(targets) > 1:
            return self._enter(demand, full[0], queue=True)
        return min(waits, key=lambda wait: wait.until)

    def closed(self, demand: CallRequest, target: Target, *, may_probe: bool = False) -> Wait | None:
        gate, switch = self._gates.read(target)
        now = self._clock.now()
        if switch.paused:
            return Wait("provider_paused", now + patience(demand.waited, limits.MINUTE))
        if gate.blocked_until > now:
            return Wait(RATE_LIMITED, gate.blocked_until + random.random())
        if may_probe and gate.circuit.is_open_for(demand.tenant):
            _, gate = self._gates.change(
                target, lambda gate: gate.but(circuit=gate.circuit.with_probe(demand.owner, now))
            )
        if not gate.circuit.is_open_for(demand.tenant) or gate.circuit.prober == demand.owner:
            return None
        # Jobs that have not failed come back first, so that one which always fails is seldom the probe.
        news_at = now if gate.circuit.prober else gate.circuit.probe_at + demand.has_failed + random.random()
        return Wait(UNAVAILABLE, max(news_at, now + patience(demand.waited, 5 * limits.MINUTE)))

    def overtaken(self, demand: CallRequest, permit: Permit) -> Wait | None:
        """Just before a call: whether the gate has closed, or a limit has come to light, since it was admitted."""
        learned, now = self._gates.read(permit.target)[0].learned, self._clock.now()
        is_news = learned and learned.is_fresh(now) and not permit.known_cut and permit.start_at == permit.booked_at
        return self.closed(demand, permit.target) or (Wait(RATE_LIMITED, now) if is_news else None)

    def release(self, permit: Permit, *, call_seconds: float | None = None) -> None:
        if call_seconds is not None:
            usual = self._call_seconds.get(permit.target.provider, call_seconds)
            self._call_seconds[permit.target.provider] = 0.8 * usual + 0.2 * call_seconds
        while permit.seats:
            with tolerated("give back seat"):
                self._ledger.give_back(permit.seats.pop())

    def _enter(self, demand: CallRequest, target: Target, *, queue: bool) -> Permit | Wait:
        now = self._clock.now()
        permit = Permit(target, booked_at=now, start_at=now)
        try:
            wait = self._take_seats(demand, permit, queue) or self._book(demand, permit, queue)
        except Exception:
            self.release(permit)
            raise
        if wait:
            self.release(permit)
        return wait or permit

    def _take_seats(self, demand: CallRequest, permit: Permit, queue: bool) -> Wait | None:
        rooms = {name: limit.max_in_flight for name, limit in configured_limits(self._service, permit.target).items()}
        until = permit.booked_at + 3 * _LINGER_SECONDS + LONGEST_SLEEP + demand.longest_call
        for room, seats in (rooms | {f"tenant:{demand.tenant}": demand.tenant_seats}).items():
            if not seats:
                continue
            take = partial(self._ledger.take_seat, room, seats, demand.owner, until)
            if seat := take() or (self._linger((room, demand.lane), take, permit) if queue else None):
                permit.seats.append(seat)
                continue
            # Nothing says when a seat will be free, so the line comes by twice as fast as they usually are.
            spacing = self._call_seconds.get(permit.target.provider, 1) / seats / 2
            until = self._line_up(demand, f"seats:{room}", spacing, certain=False) if queue else 0
            return Wait("max_in_flight", until, refused=True)
        return None

    def _linger(self, line: tuple[str, str], take: Callable[[], Seat | None], permit: Permit) -> Seat | None:
        """A few jobs of each line wait a moment here, since a freed seat wakes nobody on the queue."""
        places = self._lingering.setdefault(line, threading.Semaphore(_LINGERING_JOBS))
        if not places.acquire(blocking=False):
            return None
        try:
            seat, give_up_at = None, permit.booked_at + _LINGER_SECONDS
            while seat is None and self._clock.now() < give_up_at:
                self._clock.sleep(_LINGER_SECONDS / 10)
                seat = take()
            permit.booked_at = permit.start_at = self._clock.now()
            return seat
        finally:
            places.release()

    def _book(self, demand: CallRequest, permit: Permit, queue: bool) -> Wait | None:
        target, now = permit.target, permit.booked_at
        costs, certain = self._costs(demand, permit, self._gates.read(target)[0])
        if demand.booking and demand.booking.target == target.key:
            permit.start_at = max(now, demand.booking.at)
            costs = {}
        has_front_place = False
        for name, seconds in sorted(costs.items(), key=lambda cost: -cost[1]):
            # A fast limit is split over several rows, each with its part of the rate.
            rows = math.ceil(1 / (seconds * _CALLS_PER_SECOND_PER_ROW))
            timeline, seconds = f"{name}#{random.randrange(rows)}", seconds * rows
            start = self._ledger.book(timeline, seconds, earliest=now, latest=now + _BOOKING_SECONDS)
            if start is None and queue:
                held = max(seconds, self._ledger.free_at(timeline) - now)
                front = f"front:{demand.lane}:{name}"
                has_front_place |= self._ledger.book(front, held, earliest=now, latest=now) is not None
                if has_front_place:
                    start = self._ledger.book(timeline, seconds, earliest=now, latest=now + limits.DAY)
            if start is None:
                # Being refused again means that other lanes share the limit. A guess may be too slow: try early.
                stretch = 2 ** min(3, max(0 if certain else -2, demand.refusals - 2))
                until = self._line_up(demand, name, stretch * seconds / rows, certain=certain) if queue else 0
                return Wait(RATE_LIMITED, until, refused=True)
            permit.start_at = max(permit.start_at, start)
        if permit.start_at > now + LONGEST_SLEEP:
            return Wait(RATE_LIMITED, permit.start_at - 1.5, Booking(target=target.key, at=permit.start_at))
        return None

    def _costs(self, demand: CallRequest, permit: Permit, gate: Gate) -> tuple[dict[str, float], bool]:
        """The seconds that this call takes on each timeline, and whether they come from stated limits alone."""
        configured = configured_limits(self._service, permit.target)
        costs = {name: rates.seconds_per_call(limit, demand.tokens) for name, limit in configured.items()}
        certain = True
        if gate.learned and gate.learned.is_fresh(permit.booked_at):
            known = max(*costs.values(), rates.seconds_per_call(gate.learned, demand.tokens))
            permit.share = rates.share_now(gate.learned, known, permit.booked_at)
            permit.known_cut = gate.learned.cut_at
            certain = bool(known) and permit.share > 0.75
            if (seconds := rates.learned_seconds(known, permit.share)) > max(*costs.values(), 0.0005):
                costs[permit.target.key] = min(seconds, 2 * limits.MINUTE)
        return {name: seconds for name, seconds in costs.items() if seconds}, certain

    def _line_up(self, demand: CallRequest, name: str, spacing: float, *, certain: bool) -> float:
        """When the job should ask again."""
        now = self._clock.now()
        furthest = limits.HOUR if certain else min(5 * limits.MINUTE, 20 * 2 ** min(4, demand.refusals))
        turn = self._ledger.book(
            f"line:{demand.lane}:{name}", spacing, earliest=now + _BOOKING_SECONDS, latest=now + furthest
        )
        return now + furthest * random.uniform(0.5, 1) if turn is None else turn - 1
