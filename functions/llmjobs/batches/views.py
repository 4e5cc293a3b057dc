"""From a batch's row to what clients see."""

from llmjobs.batches.model import Batch
from llmjobs.batches.schemas import (
    BatchStatus,
    BatchUsage,
    BatchView,
    InputDetails,
    LineFaults,
    OutputDetails,
    RequestCounts,
)
from llmjobs.shapes import Usage, whole_seconds
from llmjobs.tally import Tally


def batch_view(batch: Batch) -> BatchView:
    ended_at = {batch.status: whole_seconds(batch.ended_at)}
    return BatchView(
        id=batch.id,
        status=batch.status,
        tenant=batch.tenant,
        endpoint=batch.endpoint,
        model=batch.models[0] if batch.total and len(batch.models) == 1 else None,
        priority=batch.priority,
        max_cost_usd=batch.max_cost_usd,
        stopped_by_cap=batch.reached_cap,
        input_file_id=batch.input_file_id,
        output_file_id=batch.output_file_id,
        error_file_id=batch.error_file_id,
        errors=LineFaults(data=batch.faults) if batch.ended_at and batch.faults else None,
        request_counts=RequestCounts(total=batch.total, completed=batch.counts.completed, failed=batch.counts.failed),
        cancelled_requests=batch.counts.cancelled,
        reused_requests=batch.counts.usage.reused,
        usage=_usage(batch.counts.usage),
        waiting_for=batch.waiting_for,
        pull_back_at=whole_seconds(batch.pull_back_at),
        run=batch.round,
        completion_window=batch.completion_window,
        metadata=batch.metadata,
        reference=batch.reference,
        tags=batch.tags,
        created_at=int(batch.created_at),
        in_progress_at=whole_seconds(batch.in_progress_at),
        finalizing_at=whole_seconds(batch.finalizing_at),
        completed_at=ended_at.get(BatchStatus.COMPLETED),
        failed_at=ended_at.get(BatchStatus.FAILED),
        expires_at=int(batch.expires_at),
        expired_at=ended_at.get(BatchStatus.EXPIRED),
        cancelling_at=whole_seconds(batch.cancelling_at),
        cancelled_at=ended_at.get(BatchStatus.CANCELLED),
    )


def _usage(tally: Tally) -> BatchUsage | None:
    if tally.metered <= 0 and not tally.reused:
        return None
    figures = Usage.model_validate(tally.figures())
    return BatchUsage(
        input_tokens=tally.input,
        input_tokens_details=InputDetails(cached_tokens=tally.cached),
        output_tokens=tally.output,
        output_tokens_details=OutputDetails(reasoning_tokens=tally.reasoning),
        total_tokens=tally.input + tally.output,
        cost_usd=figures.cost_usd,
        saved_usd=figures.saved_usd,
        incomplete=figures.incomplete,
    )
