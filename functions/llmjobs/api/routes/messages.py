"""What Anthropic's SDKs have under /v1/messages beside the call itself: batches, and counting tokens."""

from functools import partial
from typing import Annotated

from pydantic import ConfigDict, Field

from llmjobs.api.ordinary import fields_at_top_level
from llmjobs.api.retries import create_once
from llmjobs.api.router import ApiCall, Raw, Router
from llmjobs.aws.indexes import IndexQuery
from llmjobs.batches import actions
from llmjobs.batches.message_batches import (
    DeletedMessageBatch,
    MessageBatch,
    MessageBatchPage,
    MessageBatchRequest,
    Params,
    message_batch_view,
)
from llmjobs.batches.model import Batch
from llmjobs.batches.schemas import BatchRequest
from llmjobs.counts.asking import count_tokens
from llmjobs.erasure.actions import delete_parent
from llmjobs.errors import Conflict, RequestError
from llmjobs.files.actions import download_link
from llmjobs.files.store import find_file
from llmjobs.jobs.children.store import find_parent, no_such_parent
from llmjobs.protocols import MESSAGES
from llmjobs.protocols.serving import fields_in_headers
from llmjobs.shapes import Identifier, Output, Query

router = Router()

_COUNT_SECONDS = 15


class TokenCountView(Output):
    input_tokens: int
    estimated: bool = Field(description="It is our estimate, which errs high, and not the provider's count.")


class MessageBatchQuery(Query):
    # The SDKs' beta methods add `beta=true`.
    model_config = ConfigDict(extra="ignore")

    limit: Annotated[int, Field(ge=1, le=1000)] = 20
    after_id: Identifier | None = None
    before_id: Identifier | None = None


@router.post("/v1/messages/count_tokens")
def count_message_tokens(call: ApiCall, body: Params) -> TokenCountView:
    """The tokens of a message's prompt: the provider's count where it has one, and otherwise an estimate."""
    with fields_at_top_level():
        tokens, is_estimate = count_tokens(
            call.service,
            call.caller.tenant,
            body.model_dump() | fields_in_headers(call.headers),
            by_admin=call.caller.is_admin,
            may_wait=lambda: min(_COUNT_SECONDS, call.longest_wait) if call.take_seat() else 0,
        )
    return TokenCountView(input_tokens=tokens, estimated=is_estimate)


@router.post("/v1/messages/batches")
def create_message_batch(call: ApiCall, body: MessageBatchRequest) -> MessageBatch:
    """Anthropic's Message Batches. It is a batch like any other, in economy unless `priority` says otherwise."""
    request = BatchRequest(input_file_id="inline", endpoint=MESSAGES, **body.model_dump(exclude={"requests"}))
    lines = body.as_lines(fields_in_headers(call.headers))
    create = partial(
        actions.create, call.service, call.caller.tenant, request, by_admin=call.caller.is_admin, messages=lines
    )
    return message_batch_view(create_once(call, create, is_cancelled=lambda batch: batch.cancelling_at))


@router.get("/v1/messages/batches")
def list_message_batches(call: ApiCall, query: MessageBatchQuery) -> MessageBatchPage:
    """The message batches of this key's tenant, newest first."""
    now, goes_back = call.service.clock.now(), query.before_id is not None
    index = IndexQuery(call.service.table, Batch, call.caller.tenant, oldest_first=goes_back)
    batches, has_more = index.page(
        query.before_id or query.after_id, query.limit, lambda batch: batch.of_messages and batch.is_visible(now)
    )
    data = list(map(message_batch_view, reversed(batches) if goes_back else batches))
    first, last = (data[0].id, data[-1].id) if data else (None, None)
    return MessageBatchPage(data=data, has_more=has_more, first_id=first, last_id=last)


@router.get("/v1/messages/batches/{message_batch_id}")
def get_message_batch(call: ApiCall, message_batch_id: str) -> MessageBatch:
    """A message batch. /v1/batches has its cost, and its counts while it runs."""
    return message_batch_view(_find(call, message_batch_id))


@router.get(
    "/v1/messages/batches/{message_batch_id}/results",
    status=302,
    responses={"302": {"description": "A short-lived link."}},
)
def get_message_batch_results(call: ApiCall, message_batch_id: str) -> Raw:
    """Redirects to an ended message batch's results: a line of JSON for each request, in their order."""
    batch = _ended(call, message_batch_id)
    if batch.output_file_id is None:
        why = " ".join(fault.message for fault in batch.faults[:1])
        raise Conflict(f"{batch.id} has no file of results. {why} See /v1/batches/{batch.id}.", code="no_results")
    file = find_file(call.service.table, batch.tenant, batch.output_file_id)
    call.reply_headers["location"] = download_link(call.service.bucket, file)
    return Raw()


@router.post("/v1/messages/batches/{message_batch_id}/cancel")
def cancel_message_batch(call: ApiCall, message_batch_id: str) -> MessageBatch:
    """Stop a message batch. Finished results are kept."""
    return message_batch_view(actions.cancel(call.service, _find(call, message_batch_id)))


@router.delete("/v1/messages/batches/{message_batch_id}")
def delete_message_batch(call: ApiCall, message_batch_id: str) -> DeletedMessageBatch:
    """Erase a message batch that has ended, with its jobs and results."""
    delete_parent(call.service, call.caller, Batch, _ended(call, message_batch_id).id)
    return DeletedMessageBatch(id=message_batch_id)


def _find(call: ApiCall, batch_id: str) -> Batch:
    if not (batch := find_parent(call.service.table, call.caller, Batch, batch_id)).of_messages:
        raise no_such_parent(Batch, batch_id)
    return batch


def _ended(call: ApiCall, batch_id: str) -> Batch:
    if (batch := _find(call, batch_id)).is_open:
        raise RequestError(f"{batch.id} has not ended. Wait for it, or cancel it first.", code="batch_not_ended")
    return batch
