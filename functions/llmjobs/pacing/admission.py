"""Whether a call may start, on which target and when; or else how long its job should wait."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from llmjobs import limits
from llmjobs.config import RateLimits, Target
from llmjobs.ids import digest
from llmjobs.outcome import RATE_LIMITED, UNAVAILABLE, Outcome, Verdict
from llmjobs.pacing import rates
from llmjobs.pacing.calls import Booking, Pace, Permit, PlannedCall, Wait, patience
from llmjobs.pacing.counters import Counters
from llmjobs.pacing.gates import Gate, Gates
from llmjobs.pacing.lines import Lines
from llmjobs.pacing.seats import Seats
from llmjobs.pacing.slow_start import SlowStart
from llmjobs.pacing.tenant_rates import TENANT_RATE_LIMIT, TenantRate
from llmjobs.pacing.timetable import Timetable, is_large
from llmjobs.pacing.tokens import AnswerSizes, counts_max_tokens
from llmjobs.providers.account import ProviderAccount
from llmjobs.providers.registry import Providers
from llmjobs.service import Service
from llmjobs.telemetry import tolerated
from llmjobs.tenants.store import settings_of

__all__ = ["Admission", "Booking", "Permit", "PlannedCall", "Wait", "patience"]

# A learned rate above 2,000 calls a second is no limit.
_SHORTEST_SPACING = 0.0005


class Admission:
    def __init__(self, service: Service) -> None:
        self._service, self._clock = service, service.clock
        self._providers = service.shared(Providers)
        self._gates = service.shared(Gates)
        counters = Counters(service.table)
        lines = Lines(counters)
        self._seats = Seats(counters, lines)
        self._timetable = Timetable(counters, lines)
        self._answers = AnswerSizes()
        self._just_refused: dict[Permit, tuple[str, str | None, Target]] = {}
        self._slow_starts = dict[str, SlowStart]()

    def admit(self, call: PlannedCall, targets: Sequence[Target]) -> Permit | Wait:
        """The first target that can take the call now; or else a place in line for the first that is only full."""
        waits, full = [], []
        for target in targets:
            if wait := self.closed(call, target, may_probe=True):
                waits.append(wait)
            elif isinstance(result := self._enter(call, target, queue=len(targets) == 1), Permit):
                return result
            elif result.reason == TENANT_RATE_LIMIT and len(targets) > 1:
                # It holds at every target, so it is no reason to fall back.
                return self._enter(call, target, queue=True)
            else:
                full.append(target)
                waits += [result] if len(targets) == 1 else []
        if full and len(targets) > 1:
            return self._enter(call, full[0], queue=True)
        return min(waits, key=lambda wait: wait.until)

    def closed(self, call: PlannedCall, target: Target, *, may_probe: bool = False) -> Wait | None:
        account = self._providers.resolve(call.tenant, target.provider)
        gate, switch = self._gates.read(account, target.model, call.tier)
        now = self._clock.now()
        if switch.paused:
            return Wait("provider_paused", now + patience(call.waited, limits.MINUTE))
        if (held_until := gate.held_until(call.tenant)) > now:
            return Wait(RATE_LIMITED, held_until + random.random())
        if may_probe and gate.circuit.is_open_for(call.tenant):
            _, gate = self._gates.change(
                account,
                target.model,
                lambda gate: gate.but(circuit=gate.circuit.with_probe(call.owner, now)),
                call.tier,
            )
        if not gate.circuit.is_open_for(call.tenant) or gate.circuit.prober == call.owner:
            return None
        # Jobs that have not failed come back first, so that one which always fails is seldom the probe.
        news_at = now if gate.circuit.prober else gate.circuit.probe_at + call.has_failed + random.random()
        return Wait(UNAVAILABLE, max(news_at, now + patience(call.waited, 5 * limits.MINUTE)))

    def wait_for_turn(self, permit: Permit) -> None:
        self._slow_start(permit).wait_for_turn(permit)

    def overtaken(self, call: PlannedCall, permit: Permit) -> Wait | None:
        """Returns when the call may be sent; or a wait, if a gate has closed or its pace has proved too fast."""
        # Keeping time may sleep, and it is wasted on a call that is not to go.
        may_go = not self._is_too_fast(call, permit) and self._timetable.keep_time(call, permit)
        if wait := self.closed(call, permit.target):
            return wait
        return None if may_go and not self._is_too_fast(call, permit) else Wait(RATE_LIMITED, self._clock.now())

    def note_refusal(self, call: PlannedCall, permit: Permit) -> None:
        """As soon as a 429 arrives. A busy worker could send dozens more calls before the gate has been told."""
        self._just_refused[permit] = (call.tenant, call.tier, permit.target)

    def _is_too_fast(self, call: PlannedCall, permit: Permit) -> bool:
        gate, now = self._gates.read(permit.account, permit.target.model, call.tier)[0], self._clock.now()
        paces = ((permit.shared_pace, gate.shared_rate(now)), (permit.own_pace, gate.own_rate(call.tenant, now)))
        if any(pace.cut_at for pace, _ in paces) or permit.start_at > permit.booked_at:
            return any(learned and pace.is_far_above(learned) for pace, learned in paces)
        is_refused = (call.tenant, call.tier, permit.target) in self._just_refused.copy().values()
        return is_refused or any(learned for _, learned in paces)

    def release(self, permit: Permit, *, call_seconds: float | None = None) -> None:
        """With `call_seconds` when the reply has come, and without when all is over."""
        slow_start = self._slow_start(permit)
        if call_seconds is None:
            self._just_refused.pop(permit, None)
            slow_start.ended(permit)
        else:
            slow_start.replied(permit)
        self._seats.give_back(permit, call_seconds)

    def settle(self, call: PlannedCall, permit: Permit, outcome: Outcome) -> None:
        """Correct a finished call's booking to what its provider counted."""
        tally = outcome.tally
        if outcome.verdict in (Verdict.COMPLETED, Verdict.INVALID):
            self._slow_start(permit).answered()
        if tally.metered:
            self._answers.add(call, permit.target, tally.output)
            gate = self._gates.after_call(permit.account, permit.target.model, call.tier)
            least = permit.tokens if self._counts_max_tokens(call, permit, gate) else 1
            self._timetable.settle(permit, max(least, tally.input + tally.output))
        elif outcome.code == RATE_LIMITED and any(is_large(permit, limit) for limit in permit.prices):
            self._timetable.settle(permit, 1)
        # A tenant's limit counts what was used, whatever the provider counts. What is unknown stays as it was booked.
        if (rate := call.tenant_rate) and (tally.metered or not tally.calls):
            for turn in (each for each in permit.turns if each.limit == rate.name):
                self._timetable.resize(turn, rate.seconds(tally.input + tally.output))

    def is_outdated(self, booking: Booking, tenant: str, targets: Sequence[Target]) -> bool:
        """Whether the limits that it was made under have been changed since."""
        accounts = ((self._providers.resolve(tenant, each.provider), each.model) for each in targets)
        names = [list(_rate_limits(*each)) for each in accounts]
        if booking.terms is None or booking.terms in map(_terms, names):
            return False
        rate = TenantRate.of(settings_of(self._service, tenant))
        return not rate or booking.terms not in (_terms([*each, rate.name]) for each in names)

    def give_up(self, booking: Booking) -> None:
        """Free the places of a job that has ended while it waited."""
        with tolerated("give back booking"):
            self._timetable.cancel(booking.turns)

    def _slow_start(self, permit: Permit) -> SlowStart:
        return self._slow_starts.get(permit.account.id) or self._slow_starts.setdefault(permit.account.id, SlowStart())

    def _enter(self, call: PlannedCall, target: Target, *, queue: bool) -> Permit | Wait:
        now = self._clock.now()
        permit = Permit(target, self._providers.resolve(call.tenant, target.provider), booked_at=now, start_at=now)
        rooms = {name: limit.max_in_flight for name, limit in permit.account.limits(target.model).items()}
        rooms[f"tenant:{call.tenant}"] = call.tenant_seats
        try:
            wait = self._seats.take(call, permit, rooms, queue=queue) or self._book(call, permit, queue=queue)
        except Exception:
            self.release(permit)
            raise
        if wait:
            self.release(permit)
        return wait or permit

    def _book(self, call: PlannedCall, permit: Permit, *, queue: bool) -> Wait | None:
        target, now = permit.target, permit.booked_at
        gate = self._gates.read(permit.account, target.model, call.tier)[0]
        counts_all = self._counts_max_tokens(call, permit, gate)
        permit.tokens = max(1, call.tokens if counts_all else self._answers.likely_tokens(call, target))
        stated: list[RateLimits | rates.Learned] = []
        by_name = _rate_limits(permit.account, target.model)
        for name, limit in by_name.items():
            stated.append(limit)
            if rates.seconds_per_call(limit, 1):
                permit.prices[name] = partial(rates.seconds_per_call, limit)
        spacing = max((price(permit.tokens) for price in permit.prices.values()), default=0)
        of_model = _timeline_name(permit.scope, permit.account.limits(target.model)[permit.scope])
        name, certain = f"{permit.scope}#{call.tier}" if call.tier else of_model, True
        if shared := gate.shared_rate(now):
            stated.append(shared)
            permit.shared_pace, certain = _add_learned_price(permit, name, shared, stated)
        if own := gate.own_rate(call.tenant, now):
            permit.own_pace, is_stated = _add_learned_price(permit, f"{call.tenant}:{name}", own, [*stated, own])
            certain &= is_stated
        names = list(by_name)
        if rate := call.tenant_rate:
            # After the learned prices, which must bind this call too. Its price is fixed, since `settle` corrects it.
            seconds = rate.seconds(self._answers.likely_tokens(call, target))
            permit.prices[rate.name], spacing = lambda tokens: seconds, max(spacing, seconds)
            names.append(rate.name)
        crowded = bool(gate.others_refused_since(call.tenant, now - 5 * limits.MINUTE))
        wait = self._timetable.book(call, permit, queue=queue, certain=certain, crowded=crowded)
        if wait is None or not spacing:
            return wait
        # A line is an hour long at most, so all its jobs together look about once a second.
        look_every = round(max(limits.MINUTE, limits.HOUR / spacing))
        booking = wait.booking or Booking(target="", at=wait.until)
        return replace(wait, booking=booking.but(terms=_terms(names), look_every=look_every))

    def _counts_max_tokens(self, call: PlannedCall, permit: Permit, gate: Gate) -> bool:
        if (known := counts_max_tokens(permit.account.settings)) is not None:
            return known
        own = gate.refusals_of(call.tenant, self._clock.now())
        return bool(own and own.counts_max_tokens)


def _timeline_name(name: str, limit: RateLimits) -> str:
    """A limit that is changed gets new timelines, since the old ones are booked far ahead at the old rate."""
    return f"{name}@{limit.requests_per_minute}/{limit.tokens_per_minute}"


def _rate_limits(account: ProviderAccount, model: str) -> dict[str, RateLimits]:
    return {_timeline_name(name, limit): limit for name, limit in account.limits(model).items()}


def _terms(names: Iterable[str]) -> str:
    return digest(*names)[:8]


def _add_learned_price(
    permit: Permit, name: str, learned: rates.Learned, stated: Sequence[RateLimits | rates.Learned]
) -> tuple[Pace, bool]:
    """Adds it only if it is slower than the permit's other prices. Also tells whether it is near a stated limit."""
    stated = tuple(stated)

    def known(tokens: int) -> float:
        return max(rates.seconds_per_call(limit, tokens) for limit in stated)

    def price(tokens: int) -> float:
        return min(rates.learned_seconds(known(tokens), share), 2 * limits.MINUTE)

    share = rates.share_now(learned, known(permit.tokens), permit.booked_at)
    if price(permit.tokens) > max([_SHORTEST_SPACING, *(other(permit.tokens) for other in permit.prices.values())]):
        permit.prices[name] = price
    return Pace(share, learned.cut_at), bool(known(permit.tokens)) and share > 0.75
