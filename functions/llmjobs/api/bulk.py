"""Acting on everything that a filter selects, a slice for each request."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Annotated

from pydantic import Field

from llmjobs.api.router import ApiCall
from llmjobs.aws.indexes import IndexQuery
from llmjobs.aws.table import R, Stale, Table
from llmjobs.errors import RequestError
from llmjobs.idempotency import REPEAT_SECONDS, Receipt, claim
from llmjobs.ids import digest
from llmjobs.shapes import BulkResult, Identifier, Input, Skipped
from llmjobs.telemetry import tolerated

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
    call: ApiCall,
    request: BulkRequest,
    index: IndexQuery[R],
    wanted: Callable[[R], bool],
    act: Callable[[R], object],
    *,
    named: Iterable[R] | None,
) -> BulkResult:
    """`named` has the rows that the request names, since the index may not show them yet.

    A refusal by `wanted` is listed as skipped in a dry run too. With an idempotency key, a repeat acts on nothing,
    and gets the result of the first try, as far as that came.
    """
    if request.ids:
        index = replace(index, first=max(index.first, min(request.ids)), last=min(index.last, max(request.ids)))
    clock = call.service.clock
    stop_at = clock.now() + _SECONDS
    receipt = None if request.dry_run else _claimed(call, stop_at)
    if receipt and receipt.reply:
        return BulkResult.model_validate_json(receipt.reply)
    records = index.walk(request.after) if named is None else _as_listed(index, named, request.after)
    ids, skipped, left, last_id, has_more = list[str](), list[Skipped](), Counter[str](), None, True

    def take(record: R) -> str:
        assert record.listing
        position, owner = record.listing.position, record.listing.owner
        try:
            if (not request.ids or position in request.ids) and wanted(record):
                if not request.dry_run:
                    act(record)
                ids.append(position)
                call.tenants_reached.add(owner)
        except LeftToParent as error:
            left[error.parent_id] += 1
        except RequestError as error:
            skipped.append(Skipped(id=position, tenant=owner, code=error.code, message=error.message))
        except Stale:
            pass  # It went since it was read, and so is not selected after all.
        return position

    try:
        for record in islice(records, _SLICE):
            last_id = take(record)
            if clock.now() >= stop_at:
                break
        has_more = next(records, None) is not None
    finally:
        result = BulkResult(
            dry_run=request.dry_run, ids=ids, skipped=skipped, left_to_parents=left, has_more=has_more, last_id=last_id
        )
        if receipt:
            _keep(call.service.table, receipt, result)
    return result


def _claimed(call: ApiCall, wait_until: float) -> Receipt | None:
    if (receipt := call.receipt(call.caller.tenant)) is None:
        return None
    # One key may serve all the slices of an action.
    receipt = receipt.but(key_hash=digest(receipt.key_hash, receipt.body_hash))
    return claim(call.service.table, receipt, wait_until=wait_until, hold_until=call.return_by)


def _keep(table: Table, receipt: Receipt, result: BulkResult) -> None:
    with tolerated("keep bulk result"):
        if result.last_id:
            table.put(receipt.but(reply=result.model_dump_json(), keep_until=table.clock.now() + REPEAT_SECONDS))
        else:
            table.delete([receipt.key])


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
