"""/v1/batches"""

from functools import partial

from pydantic import Field

from llmjobs import limits
from llmjobs.api.parents import ParentQuery, parent_page, reserved_usd
from llmjobs.api.retries import create_once
from llmjobs.api.router import IDEMPOTENCY_KEY, ApiCall, Router
from llmjobs.batches import actions
from llmjobs.batches.model import Batch
from llmjobs.batches.results import results_so_far, unstarted_lines
from llmjobs.batches.schemas import BatchRequest, BatchRetry, BatchStatus, BatchView, ListedResult
from llmjobs.batches.views import batch_view
from llmjobs.errors import InvalidField
from llmjobs.jobs.children.store import ObjectMissing, find_parent, no_such_parent
from llmjobs.shapes import Page, PageQuery, page_of

router = Router()


class BatchQuery(ParentQuery):
    status: BatchStatus | None = None


class LineQuery(PageQuery):
    unstarted: bool = Field(False, description="Only the lines that never became jobs.")
    custom_id: str | None = Field(None, max_length=limits.CUSTOM_ID_CHARS, description="With `unstarted`, one line.")


@router.post("/v1/batches", parameters=[IDEMPOTENCY_KEY])
def create_batch(call: ApiCall, body: BatchRequest) -> BatchView:
    """Run each line of a file as a job, at the provider's normal price. The whole file is checked first."""
    create = partial(actions.create, call.service, call.caller.tenant, body, by_admin=call.caller.is_admin)
    return batch_view(create_once(call, create, is_cancelled=lambda batch: batch.cancelling_at))


@router.get("/v1/batches")
def list_batches(call: ApiCall, query: BatchQuery) -> Page[BatchView]:
    """Batches, newest first."""
    return parent_page(call, query, Batch, batch_view, query.status, BatchStatus)


@router.get("/v1/batches/{batch_id}")
def get_batch(call: ApiCall, batch_id: str) -> BatchView:
    """A batch, with its counts and usage so far."""
    batch = _find(call, batch_id)
    return batch_view(batch).model_copy(update={"reserved_usd": reserved_usd(call.service, batch)})


@router.get("/v1/batches/{batch_id}/results")
def list_batch_results(call: ApiCall, batch_id: str, query: LineQuery) -> Page[ListedResult]:
    """The lines that have ended so far, in input order. Lines end out of order, so gaps fill in later.

    Once the batch has ended, the lines that never started follow, each with the reason.
    """
    batch, service = _find(call, batch_id), call.service
    if query.custom_id is not None and not query.unstarted:
        raise InvalidField("custom_id", "needs unstarted=true. GET /v1/jobs finds a line that has started")
    try:
        if query.unstarted:
            results, has_more = unstarted_lines(service.bucket, batch, query.after, query.limit, query.custom_id)
        else:
            results, has_more = results_so_far(service, batch, query.after, query.limit)
    except ObjectMissing:
        raise no_such_parent(Batch, batch_id) from None
    return page_of(results, has_more=has_more)


@router.post("/v1/batches/{batch_id}/cancel")
def cancel_batch(call: ApiCall, batch_id: str) -> BatchView:
    """Stop a batch. Finished results are kept, and every other line is listed in the error file."""
    return batch_view(actions.cancel(call.service, _find(call, batch_id)))


@router.post("/v1/batches/{batch_id}/retry")
def retry_batch(call: ApiCall, batch_id: str, body: BatchRetry) -> BatchView:
    """Run again only the lines that did not complete. The new output file holds the earlier results too."""
    return batch_view(actions.retry(call.service, _find(call, batch_id), body.max_cost_usd))


def _find(call: ApiCall, batch_id: str) -> Batch:
    return find_parent(call.service.table, call.caller, Batch, batch_id)
