"""What all workers know about a provider and each of its models."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import ClassVar, NamedTuple

from llmjobs import limits
from llmjobs.aws.records import Item, Key, Record, Stored
from llmjobs.aws.table import Stale, Table
from llmjobs.cache import Cache
from llmjobs.pacing.circuit import Circuit
from llmjobs.pacing.rates import Learned
from llmjobs.pacing.standing import Standing
from llmjobs.providers.account import ProviderAccount
from llmjobs.service import Service
from llmjobs.tenants.store import SETTINGS_SECONDS, Tenant, remember_tenant, settings_of, tenant_key

_PLACES_READ_TOGETHER = 4


class Refusals(Stored):
    """What the 429s of one tenant's jobs have shown. It binds no other tenant."""

    learned: Learned
    last_at: float
    # One job was asked to wait until then; and since a second was too, all of the tenant's wait.
    asked_until: float = 0
    held_until: float = 0
    counts_max_tokens: bool = False


class Gate(Record):
    kind: ClassVar[str] = "gate"

    # The id of the provider's account.
    provider: str
    model: str
    tier: str | None = None
    circuit: Circuit = Circuit()
    tenants: dict[str, Refusals] = {}
    # Everyone's rate, and everyone's wait.
    learned: Learned | None = None
    blocked_until: float = 0
    changed_at: float = 0

    @property
    def key(self) -> Key:
        tier = f"/{self.tier}" if self.tier else ""
        return Key(f"provider#{self.provider}", f"model{tier}#{self.model}")

    @property
    def gone_at(self) -> float:
        return self.changed_at + limits.HOUR

    def shared_rate(self, now: float) -> Learned | None:
        return self.learned if self.learned and self.learned.is_fresh(now) else None

    def refusals_of(self, tenant: str, now: float) -> Refusals | None:
        own = self.tenants.get(tenant)
        return own if own and own.learned.is_fresh(now) else None

    def own_rate(self, tenant: str, now: float) -> Learned | None:
        return own.learned if (own := self.refusals_of(tenant, now)) else None

    def others_refused_since(self, tenant: str, moment: float) -> list[Refusals]:
        return [each for name, each in self.tenants.items() if name != tenant and each.last_at > moment]

    def held_until(self, tenant: str) -> float:
        own = self.tenants.get(tenant)
        return max(self.blocked_until, own.held_until if own else 0)


class Switch(Record):
    """An operator's pause."""

    kind: ClassVar[str] = "switch"

    provider: str
    paused: bool = False

    @property
    def key(self) -> Key:
        return Key(f"provider#{self.provider}", self.kind)


class _Place(NamedTuple):
    """What names one gate."""

    account: str
    provider: str
    model: str
    tier: str | None

    def blanks(self) -> tuple[Gate, Switch, Standing]:
        gate = Gate(provider=self.account, model=self.model, tier=self.tier)
        return gate, Switch(provider=self.provider), Standing(account=self.account)


class Gates:
    """Few jobs share the gates of a tenant's own key, so those are read along with its settings."""

    def __init__(self, service: Service) -> None:
        self._service, self._table, self._clock = service, service.table, service.clock
        self._recent: Cache[tuple[Gate, Switch]] = Cache(service.clock, limits.HOUR)
        # How each account's key stands. It is read along with the account's gates.
        self.standings: Cache[Standing] = Cache(service.clock, limits.HOUR)
        # By tenant, the gates of its own keys that were used last.
        self._own: Cache[list[_Place]] = Cache(service.clock, limits.HOUR)
        self._read_together: Cache[None] = Cache(service.clock, SETTINGS_SECONDS)
        # Fifty calls that fail together would otherwise race each other for the row.
        self._writing = threading.Lock()

    def tenant(self, name: str) -> Tenant:
        """As `settings_of`, for a job that is about to ask for its gates."""

        def load(places: list[_Place]) -> None:
            items = self._table.get_items([tenant_key(name), *(row.key for each in places for row in each.blanks())])
            remember_tenant(self._service, self._table.load(Tenant, items.get(tenant_key(name))) or Tenant(id=name))
            for place in places:
                self._recent.put(place, self._loaded(place, items))

        if places := self._own.peek(name):
            self._read_together.get(name, partial(load, places))
        return settings_of(self._service, name)

    def read(self, account: ProviderAccount, model: str, tier: str | None = None) -> tuple[Gate, Switch]:
        """As they were at most a second ago, or three for a tenant's own key."""
        place, seconds = _Place(account.id, account.name, model, tier), 1
        if account.tenant:
            others = [each for each in self._own.peek(account.tenant) or () if each != place]
            self._own.put(account.tenant, [place, *others[: _PLACES_READ_TOGETHER - 1]])
            seconds += SETTINGS_SECONDS

        def load() -> tuple[Gate, Switch]:
            return self._loaded(place, self._table.get_items(row.key for row in place.blanks()))

        return self._recent.get(place, load, since=self._clock.now() - seconds)

    def after_call(self, account: ProviderAccount, model: str, tier: str | None = None) -> Gate:
        """For a tenant's own key it is not read again, so it may be as old as the call."""
        known = self._recent.peek(_Place(account.id, account.name, model, tier)) if account.is_own else None
        return (known or self.read(account, model, tier))[0]

    def _loaded(self, place: _Place, items: Mapping[Key, Item]) -> tuple[Gate, Switch]:
        gate, switch, standing = place.blanks()
        self.standings.put(place.account, self._table.load(Standing, items.get(standing.key)) or standing)
        return (
            self._table.load(Gate, items.get(gate.key)) or gate,
            self._table.load(Switch, items.get(switch.key)) or switch,
        )

    def change(
        self, account: ProviderAccount, model: str, update: Callable[[Gate], Gate], tier: str | None = None
    ) -> tuple[Gate, Gate]:
        def stamped(gate: Gate) -> Gate:
            return gate if (changed := update(gate)) == gate else changed.but(changed_at=self._clock.now())

        place, gate = _Place(account.id, account.name, model, tier), self.after_call(account, model, tier)
        if stamped(gate) is gate:
            return gate, gate
        with self._writing:
            gate, switch = self.read(account, model, tier)
            try:
                before, after = self._table.change(gate, stamped)
            except Stale:
                # The row expired meanwhile; the next failure starts a new one.
                self._recent.forget(place)
                return gate, gate
            if after is not gate:
                self._recent.put(place, (after, switch))
            return before, after


def gates_of(table: Table, account: ProviderAccount) -> list[Gate]:
    return list(table.query(Gate, f"provider#{account.id}", "model"))


def hasten_probes(service: Service, account: ProviderAccount) -> None:
    """Have each open circuit let the next job through. Jobs that came just too early would all wait for minutes."""
    now = service.clock.now()

    def hastened(gate: Gate) -> Gate:
        return gate.but(circuit=gate.circuit.but(probe_at=now)) if gate.circuit.probe_at > now else gate

    for gate in gates_of(service.table, account):
        with suppress(Stale):
            service.table.change(gate, hastened)


def is_paused(table: Table, provider: str) -> bool:
    switch = table.get(Switch, Switch(provider=provider).key)
    return bool(switch and switch.paused)
