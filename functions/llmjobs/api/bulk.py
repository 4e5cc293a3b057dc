"""Acting on everything that a filter selects, a slice for each request."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Annotated

from pydantic import Field

from llmjobs.api.router import Call
from llmjobs.aws.indexes import IndexQuery
from llmjobs.aws.table import R, Stale
from llmjobs.errors import RequestError
from llmjobs.shapes import BulkResult, Identifier, Input, Skipped

_SLICE = 200
_SECONDS = 15


class BulkRequest(Input):
    dry_run: bool = False
    after: Annotated[Identifier | None, Field(description="The `last_id` of the previous reply.")] = None
    ids: Annotated[
        list[Identifier] | None,
        Field(min_length=1, max_length=_SLICE, description="Only these, such as what one reply of a dry run listed."),
    ] = None


class LeftToParent(Exception):
    """The job is selected, but only an action on this batch, workflow or run can reach it."""

    def __init__(self, parent_id: str) -> None:
        self.parent_id = parent_id


def act_on_slice(
    call: Call,
    request: BulkRequest,
    index: IndexQuery[R],
    wanted: Callable[[R], bool],
    act: Callable[[R], object],
    *,
    named: Iterable[R] | None,
) -> BulkResult:
    """`named` has the rows that the request names, since the index may not show them yet.

    A refusal by `wanted` is listed as skipped in a dry run too.
    """
    if request.ids:
        index = replace(index, first=max(index.first, min(request.ids)), last=min(index.last, max(request.ids)))
    clock = call.service.clock
    stop_at = clock.now() + _SECONDS
    records = index.walk(request.after) if named is None else _as_listed(index, named, request.after)
    ids, skipped, last_id = [], [], None
    left = Counter[str]()
    for record in islice(records, _SLICE):
        assert record.listing
        last_id = record.listing.position
        try:
            if (not request.ids or last_id in request.ids) and wanted(record):
                if not request.dry_run:
                    act(record)
                ids.append(last_id)
                call.tenants_reached.add(record.listing.owner)
        except LeftToParent as error:
            left[error.parent_id] += 1
        except RequestError as error:
            skipped.append(Skipped(id=last_id, tenant=record.listing.owner, code=error.code, message=error.message))
        except Stale:
            pass  # It went since it was read, and so is not selected after all.
        if clock.now() >= stop_at:
            break
    has_more = next(records, None) is not None
    return BulkResult(
        dry_run=request.dry_run, ids=ids, skipped=skipped, left_to_parents=left, has_more=has_more, last_id=last_id
    )


def _as_listed(index: IndexQuery[R], records: Iterable[R], after: str | None) -> Iterator[R]:
    """The records that a walk of the index would give if it did not lag, in its order."""
    held = {
        listing.position: record
        for record in records
        if (listing := record.listing)
        and index.owner in (None, listing.owner)
        and (not index.states or listing.state in index.states)
        and index.first <= listing.position <= index.last
    }
    return (held[position] for position in sorted(held, reverse=True) if after is None or position < after)
