"""A batch as Anthropic's SDKs send and see it."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from llmjobs import jsontext, limits
from llmjobs.batches.model import Batch
from llmjobs.batches.results import CANCELLATIONS, EXPIRED
from llmjobs.batches.schemas import CompletionWindow, LineResult
from llmjobs.errors import InvalidField
from llmjobs.jobs.state.model import Job
from llmjobs.ordinary.answers import failure_of
from llmjobs.protocols import MESSAGES
from llmjobs.protocols.serving import error_body
from llmjobs.shapes import Input, MaxCost, ModelName, Output, Priority, Reference, Url
from llmjobs.tags.shapes import Tags


class Params(Input):
    model_config = ConfigDict(extra="allow")

    model: ModelName


class MessageRequest(Input):
    custom_id: Annotated[str, Field(min_length=1, max_length=limits.CUSTOM_ID_CHARS)]
    params: Params


class MessageBatchRequest(Input):
    """The fields after `requests` are ours, which the SDKs send from `extra_body`."""

    requests: Annotated[list[MessageRequest], Field(min_length=1, max_length=limits.BATCH_REQUESTS)]
    # Whoever makes a batch at Anthropic expects half the price.
    priority: Priority = "economy"
    completion_window: CompletionWindow = "24h"
    reference: Reference | None = None
    tags: Tags = {}
    webhook_url: Url | None = None
    fallback_models: Annotated[list[ModelName], Field(max_length=limits.FALLBACK_MODELS)] = []
    max_cost_usd: MaxCost | None = None

    def as_lines(self, added: dict[str, Any]) -> bytes:
        """A batch's input, with `added` in each request."""
        places: dict[str, int] = {}
        for place, each in enumerate(self.requests):
            if (first := places.setdefault(each.custom_id, place)) != place:
                raise InvalidField(f"requests.{place}.custom_id", f"is that of requests.{first} too")
        lines = ({"custom_id": each.custom_id, "body": each.params.model_dump() | added} for each in self.requests)
        return b"".join(jsontext.dump(line) + b"\n" for line in lines)


class MessageCounts(Output):
    processing: int = 0
    succeeded: int = 0
    errored: int = 0
    canceled: int = 0
    expired: int = 0


class MessageBatch(Output):
    id: str
    type: Literal["message_batch"] = "message_batch"
    processing_status: Literal["in_progress", "canceling", "ended"]
    request_counts: MessageCounts = Field(description="Every request counts as processing until the batch has ended.")
    results_url: str | None
    created_at: datetime
    expires_at: datetime
    ended_at: datetime | None
    cancel_initiated_at: datetime | None
    archived_at: None = None


class MessageBatchPage(Output):
    data: list[MessageBatch]
    has_more: bool
    first_id: str | None
    last_id: str | None


class DeletedMessageBatch(Output):
    id: str
    type: Literal["message_batch_deleted"] = "message_batch_deleted"


def message_batch_view(batch: Batch) -> MessageBatch:
    counts, running = batch.counts, "canceling" if batch.cancelling_at else "in_progress"
    ended = MessageCounts(
        succeeded=counts.completed,
        errored=batch.total - counts.completed - counts.cancelled - counts.expired,
        canceled=counts.cancelled,
        expired=counts.expired,
    )
    times = {"ended_at": batch.ended_at, "cancel_initiated_at": batch.cancelling_at}
    times |= {"created_at": batch.created_at, "expires_at": batch.expires_at}
    return MessageBatch.model_validate(
        {
            "id": batch.id,
            "processing_status": running if batch.is_open else "ended",
            "request_counts": MessageCounts(processing=batch.total) if batch.is_open else ended,
            # Relative, since the SDKs send the key to whatever host this names.
            "results_url": None if batch.is_open else f"{MESSAGES}/batches/{batch.id}/results",
        }
        | {name: at and datetime.fromtimestamp(at, UTC) for name, at in times.items()}
    )


def message_result(line: LineResult, job: Job | None) -> bytes:
    """A line of its results. A message is null, for the caller to fill in."""
    result: dict[str, Any] = {"type": "succeeded", "message": None}
    if line.error in CANCELLATIONS:
        result = {"type": "canceled"}
    elif line.error and line.error.code == EXPIRED:
        result = {"type": "expired"}
    elif line.error:
        status = failure_of(job).status if job and job.error else 500
        detail = {"message": line.error.message, "code": line.error.code}
        result = {"type": "errored", "error": error_body(MESSAGES, {}, status, detail, line.id)}
    return jsontext.dump_repaired({"custom_id": line.custom_id, "result": result})
