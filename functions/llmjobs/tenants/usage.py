"""What was spent, by tenant, day, provider and model."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import ClassVar

from llmjobs.aws.records import Key, Record, Stored
from llmjobs.aws.table import Table
from llmjobs.tally import Tally
from llmjobs.tenants.store import billed_name


class Charge(Stored):
    day: str
    model: str
    # None for a job that ended with no attempt, and in rows of release 0.1.
    provider: str | None = None
    # Its cost is in the ledger of the tenant's budget.
    booked: bool = False
    tally: Tally


class DailyUsage(Record):
    kind: ClassVar[str] = "usage"

    tenant: str
    # How many tenants had the name before this one.
    generation: int = 0
    day: str
    model: str
    provider: str | None = None
    # Each shard of the sweeper has its own row, so their transactions never collide.
    shard: int
    tally: Tally = Tally()
    # The nanodollars of it that are in the ledger of the tenant's budget.
    booked: int = 0
    # How often it has been written together with rows of usage by tag.
    tag_writes: int = 0

    @property
    def key(self) -> Key:
        provider = f"@{self.provider}" if self.provider else ""
        return Key(_partition(self.tenant, self.generation), f"{self.day}#{self.shard}{provider}#{self.model}")

    def __add__(self, other: "DailyUsage") -> "DailyUsage":
        return self.but(tally=self.tally + other.tally, booked=self.booked + other.booked)


def _partition(tenant: str, generation: int) -> str:
    return f"usage#{billed_name(tenant, generation)}"


def day_of(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).date().isoformat()


def month_of(moment: float) -> str:
    return day_of(moment)[:7]


def usage_between(table: Table, tenant: str, generation: int, first_day: str, last_day: str) -> Iterator[DailyUsage]:
    return table.query(DailyUsage, _partition(tenant, generation), first_day, last_day)
