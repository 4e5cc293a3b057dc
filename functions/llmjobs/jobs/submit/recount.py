"""Keeping the counter of a tenant's unfinished jobs true.

Jobs from before the limit was set are given places. And since a restore of the table can split a transaction, a counter
that is in use is held against the index now and then, and moved by what the index's lag cannot explain.
"""

import random
from contextlib import suppress
from typing import ClassVar, Literal

from llmjobs import limits
from llmjobs.aws.indexes import IndexQuery
from llmjobs.aws.records import Key, Record
from llmjobs.aws.table import Stale, Table
from llmjobs.jobs.state import places
from llmjobs.jobs.state.model import UNFINISHED, Job
from llmjobs.jobs.state.places import Count, Place
from llmjobs.jobs.state.store import apply_to_all
from llmjobs.mover import Kind
from llmjobs.service import Service
from llmjobs.setbacks import PATIENCE
from llmjobs.telemetry import log
from llmjobs.tenants.store import find_tenant

# By then the index shows what was written before.
_LAG_SECONDS = 50
_REST_SECONDS = 10 * limits.MINUTE
_PLACING_SECONDS = 10
_PAGE = 200
_ALL = 10**7


class Recount(Record):
    kind: ClassVar[str] = "recount"

    tenant: str
    stage: Literal["placing", "comparing", "resting"] = "placing"
    since: float
    # The counter as it was at `since`.
    count: Count
    # The last job that `placing` has passed.
    after: str | None = None
    # This round has given every job a place, so one without can no longer be why the counter is low.
    has_placed: bool = False
    # Some jobs are known to have no place yet.
    is_behind: bool = False
    # Why the last round that was given up failed.
    fault: str | None = None

    @property
    def key(self) -> Key:
        return _recount_key(self.tenant)

    @property
    def overdue_at(self) -> float | None:
        return None if self.stage == "resting" else self.since + _LAG_SECONDS

    @property
    def gone_at(self) -> float:
        return self.since + places.KEPT_SECONDS

    def gives_up_at(self, failing_since: float) -> float:
        return failing_since + PATIENCE


def _recount_key(tenant: str) -> Key:
    return Key(f"places#{tenant}", Recount.kind)


def unfinished_index(table: Table, tenant: str) -> IndexQuery[Job]:
    return IndexQuery(table, Job, tenant, [UNFINISHED])


def read_count(service: Service, tenant: str) -> tuple[Count, bool]:
    """The counter, and whether it still lacks some jobs. This asks for a recount if one is due."""
    table, now = service.table, service.clock.now()
    items = table.get_items([*places.row_keys(tenant), _recount_key(tenant)])
    count, recount = Count.of(tenant, items), table.load(Recount, items.get(_recount_key(tenant)))
    with suppress(Stale):  # Another reader has asked.
        if recount is None:
            is_behind = unfinished_index(service.table, tenant).count(max(0, count.in_use) + 1) > count.in_use
            recount = Recount(tenant=tenant, since=now, count=count, is_behind=is_behind)
            table.commit(recount)
        elif recount.stage == "resting" and now >= recount.since + _REST_SECONDS:
            table.commit(recount.but(stage="comparing", since=now, count=count, has_placed=False))
    return count, recount is not None and recount.is_behind


def count_anew(service: Service, tenant: str) -> None:
    """For a limit that has just been set: jobs that came while there was none have no place."""
    service.table.delete([_recount_key(tenant)])
    read_count(service, tenant)


def _tend(service: Service, recount: Recount) -> None:
    tenant = find_tenant(service.table, recount.tenant)
    if tenant is None or not tenant.max_unfinished_jobs:
        service.table.delete([recount.key])
    elif recount.stage == "placing":
        _give_places(service, recount)
    else:
        _compare(service.table, recount)


def _give_places(service: Service, recount: Recount) -> None:
    def placed(job: Job) -> Job:
        return job if job.status.is_final or job.place else job.but(place=Place(row=random.randrange(places.ROWS)))

    after, stop_at = recount.after, service.clock.now() + _PLACING_SECONDS
    while service.clock.now() < stop_at:
        jobs, has_more = unfinished_index(service.table, recount.tenant).page(after, _PAGE)
        apply_to_all(service, [job for job in jobs if not job.place], placed)
        if not has_more:
            recount = recount.but(
                stage="comparing", count=_count(service.table, recount.tenant), since=service.clock.now()
            )
            service.table.commit(recount.but(after=None, has_placed=True, is_behind=False))
            return
        after = jobs[-1].id
    service.table.commit(recount.but(after=after))


def _compare(table: Table, recount: Recount) -> None:
    """The index must hold each job that was unfinished all the while, and none that was so at no time."""
    listed, now = unfinished_index(table, recount.tenant).count(_ALL), table.clock.now()
    then, count = recount.count, _count(table, recount.tenant)
    fewest, most = then.taken - count.given_back, count.taken - then.given_back
    if listed > most and not recount.has_placed:
        table.commit(recount.but(stage="placing", is_behind=True))
        return
    drift = listed - min(most, max(fewest, listed))
    row = count.in_use_by_row.index((min if drift > 0 else max)(count.in_use_by_row))
    mending = [places.add(recount.tenant, Place(row=row), drift, now)] if drift else []
    table.commit(recount.but(stage="resting", since=now), increments=mending)
    if drift:
        log("places.corrected", tenant=recount.tenant, jobs=drift)


def _count(table: Table, tenant: str) -> Count:
    return Count.of(tenant, table.get_items(places.row_keys(tenant)))


def _give_up(service: Service, recount: Recount, cause: str) -> None:
    """The counter goes on as it is, and its next reader asks for another round."""
    service.table.commit(recount.but(stage="resting", since=service.clock.now(), fault=cause))


KIND = Kind(Recount, tend=_tend, give_up=_give_up)
