"""Acting on everything that a filter selects, a slice for each request."""

from collections.abc import Callable
from itertools import islice
from typing import Annotated

from pydantic import Field

from llmjobs.api.router import Call
from llmjobs.aws.indexes import IndexQuery
from llmjobs.aws.table import R, Stale
from llmjobs.errors import Conflict, NotFound
from llmjobs.shapes import BulkResult, Identifier, Input

_SLICE = 200
_SECONDS = 15


class BulkRequest(Input):
    dry_run: bool = False
    after: Annotated[Identifier | None, Field(description="The `last_id` of the previous reply.")] = None


def act_on_slice(
    call: Call, request: BulkRequest, index: IndexQuery[R], wanted: Callable[[R], bool], act: Callable[[R], object]
) -> BulkResult:
    clock = call.service.clock
    stop_at, records = clock.now() + _SECONDS, index.walk(request.after)
    ids, last_id = [], None
    for record in islice(records, _SLICE):
        assert record.listing
        last_id = record.listing.position
        if wanted(record):
            try:
                if not request.dry_run:
                    act(record)
                ids.append(last_id)
            except (Conflict, NotFound, Stale):
                pass  # It changed or went since it was read, and so is not selected after all.
        if clock.now() >= stop_at:
            break
    return BulkResult(dry_run=request.dry_run, ids=ids, has_more=next(records, None) is not None, last_id=last_id)
