"""From a run's row to what clients see."""

from llmjobs.jobs.schemas import JobError, Status
from llmjobs.runs.model import MANIFEST, Run
from llmjobs.runs.schemas import OutputView, RowCounts, RunView
from llmjobs.shapes import Usage, whole_seconds
from llmjobs.tally import NANOS_PER_DOLLAR


def run_view(run: Run) -> RunView:
    output, error = run.output, run.error if run.status is Status.FAILED else None
    manifest = output.s3 + MANIFEST if output and output.is_complete else None
    return RunView(
        id=run.id,
        status=run.status,
        tenant=run.tenant,
        source=run.source,
        columns=run.columns,
        model=run.model,
        priority=run.priority,
        reuse=run.reuses,
        stage=run.stage,
        counts=RowCounts.model_validate(dict(run.counts)),
        stopped_rows=run.counts.stopped,
        retryable=not run.retry_refusal,
        usage=Usage.model_validate(run.usage.figures()),
        saved_by_reuse_usd=run.counts.saved_by_reuse / NANOS_PER_DOLLAR,
        max_cost_usd=run.max_cost_usd,
        output=OutputView(s3=output.s3, format=output.format, manifest=manifest) if output else None,
        error=JobError(code=error.code, message=error.message) if error else None,
        waiting_for=run.waiting_for,
        notes=run.notes,
        round=run.round,
        schedule_id=run.schedule_id,
        webhook_url=run.webhook_url,
        metadata=run.metadata,
        reference=run.reference,
        tags=run.tags,
        created_at=int(run.created_at),
        cancelling_at=whole_seconds(run.cancelling_at),
        ended_at=whole_seconds(run.ended_at),
        expires_at=int(run.expires_at),
    )
