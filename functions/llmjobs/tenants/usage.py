"""What was spent: totals by tenant, day and model."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import ClassVar

from llmjobs.aws.records import Key, Record, Stored
from llmjobs.cache import Cache
from llmjobs.service import Service
from llmjobs.tally import NANOS_PER_DOLLAR, Tally
from llmjobs.tenants.store import Tenant

SPEND_SECONDS = 10


class Charge(Stored):
    day: str
    model: str
    tally: Tally


class DailyUsage(Record):
    kind: ClassVar[str] = "usage"

    tenant: str
    day: str
    model: str
    # Each shard of the sweeper has its own row, so their transactions never collide.
    shard: int
    tally: Tally = Tally()

    @property
    def key(self) -> Key:
        return Key(f"usage#{self.tenant}", f"{self.day}#{self.shard}#{self.model}")

    def __add__(self, other: "DailyUsage") -> "DailyUsage":
        return self.but(tally=self.tally + other.tally)


def day_of(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).date().isoformat()


def usage_between(service: Service, tenant: str, first_day: str, last_day: str) -> Iterator[DailyUsage]:
    return service.table.query(DailyUsage, f"usage#{tenant}", first_day, last_day)


def _recent_spend(service: Service) -> Cache[float]:
    return Cache(service.clock, SPEND_SECONDS)


def spent_this_month(service: Service, tenant: str) -> float:
    month = day_of(service.clock.now())[:7]

    def add_up() -> float:
        return sum(row.tally.nanos for row in usage_between(service, tenant, month, month)) / NANOS_PER_DOLLAR

    return service.shared(_recent_spend).get((tenant, month), add_up)


def is_over_budget(service: Service, tenant: Tenant) -> bool:
    budget = tenant.monthly_budget_usd
    return budget is not None and spent_this_month(service, tenant.id) >= budget


def reason_to_hold(service: Service, tenant: Tenant) -> str | None:
    """Why none of this tenant's calls may start now, if that is so."""
    if tenant.paused:
        return "tenant_paused"
    return "monthly_budget" if is_over_budget(service, tenant) else None
