"""What parked jobs wait for. The sweeper finds them only through their cause's row, so that is written first."""

import random
from collections import defaultdict
from contextlib import suppress
from itertools import zip_longest
from typing import ClassVar

from llmjobs import limits
from llmjobs.aws.records import Key, Record
from llmjobs.aws.table import Stale, Table
from llmjobs.cache import Cache
from llmjobs.ids import digest
from llmjobs.providers.registry import Providers
from llmjobs.service import Service

CAUSES = "causes"
# No tenant or provider can have this name.
ROUTES = ":routes"
# The row is written this often while jobs are being parked, and outlives the longest wait of any of them.
_RENEW_SECONDS = 15 * limits.MINUTE
_KEPT_SECONDS = limits.EXPIRY_SECONDS + limits.DAY
# By then no process trusts its last renewal, or is still on its way to park a job.
_IDLE_SECONDS = limits.HOUR


class Cause(Record):
    kind: ClassVar[str] = "cause"

    reason: str
    # The tenant, or the providers, that it is about. It ends when it no longer holds for one of them.
    subjects: list[str]
    # The tenant of a job that was parked under it.
    tenant: str = ""
    renewed_at: float = 0

    @property
    def id(self) -> str:
        return f"{self.reason}#{digest(*self.subjects)[:16]}"

    @property
    def key(self) -> Key:
        return Key(CAUSES, self.id)

    @property
    def gone_at(self) -> float:
        return self.renewed_at + _KEPT_SECONDS


def routes_subject(providers: Providers) -> str:
    """A job that waits for its providers waits for this too, since a changed route may give it others."""
    return f"{ROUTES}@{providers.catalog().routing}"


def _renewed(service: Service) -> Cache[Cause]:
    return Cache(service.clock, _RENEW_SECONDS)


def keep_cause(service: Service, cause: Cause) -> None:
    service.shared(_renewed).get(cause.id, lambda: service.table.put(cause.but(renewed_at=service.clock.now())))


def drop_if_idle(table: Table, cause: Cause) -> None:
    """For a cause under which no job is parked. It spares the sweeper a look at it each minute."""
    if table.clock.now() > cause.renewed_at + _IDLE_SECONDS:
        with suppress(Stale):
            table.commit(cause.but(renewed_at=0))


def all_causes(table: Table) -> list[Cause]:
    """Tenants take turns, as one may have thousands. A sweep that runs out of time leaves out others each time."""
    causes, by_tenant = list(table.query(Cause, CAUSES, "a", "z")), defaultdict[str, list[Cause]](list)
    random.shuffle(causes)
    for cause in causes:
        by_tenant[cause.tenant].append(cause)
    return [cause for turn in zip_longest(*by_tenant.values()) for cause in turn if cause]
