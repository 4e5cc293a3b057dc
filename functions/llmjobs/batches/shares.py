"""Dividing the window: first between tenants, and then between each tenant's batches."""

from collections.abc import Sequence
from itertools import islice
from typing import ClassVar, get_args

from llmjobs.aws.indexes import IndexQuery
from llmjobs.aws.records import Key, Record
from llmjobs.aws.table import Table
from llmjobs.batches.model import Batch
from llmjobs.batches.schemas import BatchStatus
from llmjobs.cache import Cache
from llmjobs.limits import MINUTE
from llmjobs.shapes import Priority

_BATCHES_READ = 200
_PARTITION = "window"


def share_of(batch: Batch, rivals: Sequence[Batch], window: int) -> int:
    """The lines that it may have open. `rivals` are the other batches that want some.

    The shares add up to no more than the window, so batches that step at the same moment cannot overfill it together.
    When a tenant has more batches than lines, the most urgent and then the oldest get one each.
    """
    of_tenant = max(1, window // len({each.tenant for each in [batch, *rivals]}))
    siblings = [each for each in rivals if each.tenant == batch.tenant]
    rank = sum(_precedence(each) < _precedence(batch) for each in siblings)
    lines, left_over = divmod(of_tenant, len(siblings) + 1)
    return lines + (rank < left_over)


def _precedence(batch: Batch) -> tuple[int, float, str]:
    return get_args(Priority).index(batch.priority), batch.created_at, batch.id


class Latecomer(Record):
    """A tenant whose batches are too far down the list of running ones for the others to see."""

    kind: ClassVar[str] = "latecomer"

    tenant: str
    seen_at: float

    @property
    def key(self) -> Key:
        return Key(_PARTITION, f"tenant#{self.tenant}")

    @property
    def gone_at(self) -> float:
        return self.seen_at + 2 * MINUTE


class RunningBatches:
    """The oldest of all, and of each tenant that has none among those, as they were at most a second ago."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._recent: Cache[list[Batch]] = Cache(table.clock, 1)
        self._announced: Cache[Latecomer] = Cache(table.clock, MINUTE / 2)

    def around(self, batch: Batch) -> list[Batch]:
        oldest = self._oldest(None)
        if len(oldest) < _BATCHES_READ:
            return oldest
        seen = {each.tenant for each in oldest}
        if batch.tenant not in seen:
            mine = Latecomer(tenant=batch.tenant, seen_at=self._table.clock.now())
            self._announced.get(batch.tenant, lambda: self._table.put(mine))
        late = {each.tenant for each in self._table.query(Latecomer, _PARTITION, "tenant")} - seen
        return [*oldest, *(each for tenant in late for each in self._oldest(tenant))]

    def _oldest(self, tenant: str | None) -> list[Batch]:
        index = IndexQuery(self._table, Batch, tenant, [BatchStatus.IN_PROGRESS], oldest_first=True)
        return self._recent.get(tenant, lambda: list(islice(index.walk(), _BATCHES_READ)))
