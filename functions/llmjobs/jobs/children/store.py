"""Finding and changing a batch or workflow. Its end is written together with its event."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from botocore.exceptions import ClientError

from llmjobs.aws.records import Key
from llmjobs.aws.table import Stale, Table
from llmjobs.errors import NotFound
from llmjobs.jobs.actions import poll
from llmjobs.jobs.children.parents import P, Parent
from llmjobs.jobs.children.shares import give_up_place
from llmjobs.jobs.children.spans import trace_parent
from llmjobs.jobs.children.tracking import CANCEL_GRACE, Children, look_at_children
from llmjobs.jobs.selection import line_prefix
from llmjobs.mover import advance
from llmjobs.service import Service
from llmjobs.setbacks import is_failure
from llmjobs.shapes import Output
from llmjobs.telemetry import log, log_error, tolerated
from llmjobs.tenants.keys import ApiKey
from llmjobs.webhooks.deliveries import Delivery, Event, plan_deliveries


class ObjectMissing(Exception):
    """The parent ended or was deleted, and its objects were erased, while this was at work."""


@contextmanager
def unless_overtaken(table: Table, parent: Parent) -> Iterator[None]:
    """Around a move. What it misses in the bucket is no fault if the row has moved on, so it raises Stale then."""
    try:
        yield
    except (ObjectMissing, ClientError) as error:
        if isinstance(error, ClientError) and error.response["Error"]["Code"] not in ("NoSuchKey", "NoSuchUpload"):
            raise
        if (row := table.get(type(parent), parent.key)) and row.seq == parent.seq:
            raise
        raise Stale(parent.key, None) from None


def load_parent(table: Table, kind: type[P], parent_id: str) -> P | None:
    parent = table.get(kind, Key(parent_id, kind.kind))
    return parent if parent and parent.is_visible(table.clock.now()) else None


def find_parent(table: Table, caller: ApiKey, kind: type[P], parent_id: str) -> P:
    parent = load_parent(table, kind, parent_id)
    if not parent or not caller.may_see(parent.tenant):
        raise no_such_parent(kind, parent_id)
    return parent


def await_parent(table: Table, parent: P, seconds: float) -> P:
    def look() -> P:
        with tolerated(f"wait for {parent.kind}", id=parent.id):
            return table.get(type(parent), parent.key) or parent
        return parent

    latest = poll(table.clock, seconds, parent, look, lambda seen: not seen.is_open)
    if latest.deleted_at:
        raise no_such_parent(type(parent), parent.id)
    return latest


def no_such_parent(kind: type[Parent], parent_id: str) -> NotFound:
    message = f"There is no {kind.kind} {parent_id}. It may have been deleted, or passed its retention."
    return NotFound(message, param=f"{kind.kind}_id")


def change_parent(
    service: Service,
    parent: P,
    transition: Callable[[P], P],
    events: Callable[[P, P], list[Delivery]] = lambda before, after: [],
) -> P:
    before, after = advance(service, parent, transition, events)
    if after.state != before.state:
        log_state(after)
        trace_parent(service, before, after)
    return after


def log_state(parent: Parent) -> None:
    log(f"{parent.kind}.{parent.state}", None, tenant=parent.tenant, run=parent.round, **parent.log_fields)


def finish_move(service: Service, parent: P, at: float, change: Callable[[P], P] = lambda row: row) -> P:
    """Record a move, and have the next made at `at`, unless a duplicate or a cancel has moved the row on."""
    return change_parent(service, parent, lambda row: change(row).then(at) if row.seq == parent.seq else row)


def end_parent(service: Service, parent: P, end: Callable[[P], P], view: Callable[[P], Output]) -> P:
    """`view` gives the event's data. Raises Stale if a duplicate or a cancel has moved the row on."""

    def transition(row: P) -> P:
        if row.seq != parent.seq:
            raise Stale(row.key, None)
        ended = end(row).but(ended_at=service.clock.now(), busy=0, waiting_for=None, setback=None)
        return ended.but(revision=row.revision, seq=row.seq + 1)

    def events(before: P, after: P) -> list[Delivery]:
        assert after.gone_at
        event = Event(
            type=f"{after.kind}.{after.state}",
            source=after.id,
            sequence=after.round,
            tenant=after.tenant,
            keep_until=after.gone_at,
            data=cache(lambda: view(after).model_dump(mode="json")),
        )
        return plan_deliveries(service, event, after.webhook_url, since=service.clock.now()) if after.has_events else []

    ended = change_parent(service, parent, transition, events)
    if ended.has_place:
        with tolerated("leave window", id=ended.id):  # The place lapses by itself too.
            give_up_place(service.table, ended)
    return ended


def give_up_parent(
    service: Service,
    parent: P,
    count: Callable[[P, Children], P],
    end: Callable[[P], P],
    view: Callable[[P], Output],
) -> bool:
    """Cancel and count its open children, and then end it. True if more of them are open than one call reads."""
    counted = parent
    try:
        # As if it had been cancelled long ago, and had no time left to wait for a provider.
        children = look_at_children(service, parent.but(cancelling_at=parent.created_at - CANCEL_GRACE, expires_at=0))
        counted = count(parent.but(near=list(children.near), away=children.away), children)
    except Exception as error:
        if not is_failure(error):
            raise
        # This may be the very code that fails. The children then end by themselves.
        log_error("stop children", error, id=parent.id)
    else:
        if children.is_behind:
            service.table.commit(counted)
            return True
    end_parent(service, parent, lambda row: end(counted), view)
    return False


def tend_parent(service: Service, parent: P) -> P | None:
    """What the sweeper does for one that is due."""
    if parent.is_open:
        return parent
    if parent.deleted_at:
        erase_remains(service, parent)
    else:
        service.bucket.erase(parent.folder)
    service.table.commit(parent.but(has_objects=False))
    return None


def erase_remains(service: Service, parent: Parent) -> None:
    """A deleted one's events and objects. A move that the deletion cut short may have stored requests for no job."""
    give_up_place(service.table, parent)
    for upload in parent.uploads:
        service.bucket.abort_upload(upload)
    service.table.empty_partition(keep=parent.key)
    service.bucket.erase(parent.folder)
    service.bucket.erase(f"jobs/{line_prefix(parent.id)}")
