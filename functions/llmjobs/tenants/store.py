"""Tenants and their settings."""

from collections.abc import Callable, Iterable
from typing import ClassVar

from llmjobs import limits
from llmjobs.aws.kms import SealedKey
from llmjobs.aws.records import Key, Record, Stored
from llmjobs.aws.table import Table
from llmjobs.cache import Cache
from llmjobs.config import Config, Target
from llmjobs.errors import Conflict
from llmjobs.service import Service
from llmjobs.shapes import Priority, check_no_twin

SETTINGS_SECONDS = 2
_PARTITION = "tenants"


class BudgetState(Stored):
    """What the latest look at the usage totals found."""

    month: str
    usd: float
    # Nanodollars that were spent while there was no budget, and so are not in the ledger.
    unbooked: int = 0
    # The highest threshold reached.
    percent: int = 0
    # How many events there have been.
    events: int = 0
    # As the month before ended. Calls that began in it count toward it, however late they end.
    last_month: "BudgetState | None" = None


class Tenant(Record):
    kind: ClassVar[str] = "tenant"

    id: str
    created_at: float = 0
    paused: bool = False
    allowed_models: list[str] | None = None
    max_unfinished_jobs: int | None = None
    max_in_flight: int | None = None
    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None
    monthly_budget_usd: float | None = None
    retention_days: int | None = None
    default_priority: Priority = "normal"
    budget: BudgetState | None = None
    # Its own keys, by provider. They are here since each job reads this row anyway.
    provider_keys: dict[str, SealedKey] = {}
    # The providers that it has ever had a key for, so that an erasure finds what was kept about those accounts.
    had_keys: list[str] = []
    # Set once it is deleted. The row stays, since usage totals are found through it.
    erasure_id: str | None = None
    erased_at: float | None = None
    # When each earlier tenant of this name was erased.
    earlier: list[float] = []

    @property
    def key(self) -> Key:
        return tenant_key(self.id)

    @property
    def generation(self) -> int:
        return len(self.earlier)

    @property
    def has_name_since(self) -> float:
        """What is stored under its name from before this time was another tenant's."""
        return max(self.earlier, default=0)

    def account_id(self, provider: str) -> str:
        """What the limits and circuits of its own key are kept under."""
        return f"{provider}@{billed_name(self.id, self.generation)}"

    def has_key_for(self, targets: Iterable[Target]) -> bool:
        """Whether its own key pays at any of them."""
        return any(target.provider in self.provider_keys for target in targets)

    def deleted(self, erasure_id: str) -> "Tenant":
        """Without its settings, and paused so that no call of its starts."""
        blank = Tenant(id=self.id, revision=self.revision, created_at=self.created_at, earlier=self.earlier)
        # Events are numbered on, so that a later tenant of this name repeats no event's id.
        budget = self.budget and BudgetState(month="", usd=0, events=self.budget.events)
        return blank.but(paused=True, erasure_id=erasure_id, budget=budget, had_keys=self.had_keys)


def billed_name(name: str, generation: int) -> str:
    """What a tenant's usage and spend are kept under, apart from those of earlier tenants of its name."""
    return f"{name}#{generation}" if generation else name


def tenant_key(name: str) -> Key:
    return Key(_PARTITION, name)


def _recent_tenants(service: Service) -> Cache[Tenant]:
    return Cache(service.clock, SETTINGS_SECONDS)


def find_tenant(table: Table, name: str) -> Tenant | None:
    return table.get(Tenant, Key(_PARTITION, name))


def settings_of(service: Service, name: str, *, since: float = 0) -> Tenant:
    """The tenant as it was at most SETTINGS_SECONDS ago, and not before `since`."""
    recent = service.shared(_recent_tenants)
    return recent.get(name, lambda: find_tenant(service.table, name) or Tenant(id=name), since=since)


def change_tenant(service: Service, name: str, change: Callable[[Tenant], Tenant]) -> Tenant:
    """Makes the tenant if it is new, or if the last one of this name has been erased."""
    new = Tenant(id=name, created_at=service.clock.now())

    def changed(row: Tenant) -> Tenant:
        if row.erased_at or not row.revision:
            earlier = [*row.earlier, row.erased_at] if row.erased_at else []
            return change(new).but(revision=row.revision, budget=row.budget, earlier=earlier)
        if row.erasure_id:
            message = f"Tenant {name} is being erased. Its name is free once {row.erasure_id} has completed."
            raise Conflict(message, code="tenant_deleted")
        return change(row)

    if (found := find_tenant(service.table, name)) is None:
        check_no_twin("tenant", name, [each.id for each in all_tenants(service.table) if not each.erasure_id])
    _, tenant = service.table.change(found or new, changed)
    return remember_tenant(service, tenant)


def remember_tenant(service: Service, tenant: Tenant) -> Tenant:
    return service.shared(_recent_tenants).put(tenant.id, tenant)


def ensure_tenant(service: Service, name: str) -> Tenant:
    return change_tenant(service, name, lambda tenant: tenant)


def all_tenants(table: Table) -> list[Tenant]:
    return list(table.query(Tenant, _PARTITION, "0", "z"))


def retention_seconds(config: Config, tenant: Tenant) -> int:
    """A tenant's setting can only shorten the deployment's."""
    longest = config.jobs.retention_days
    return min(longest, tenant.retention_days or longest) * limits.DAY
