"""/v1/provider_batches"""

from functools import partial
from typing import Literal

from llmjobs.api.router import ApiCall, Router
from llmjobs.api.routes.jobs import job_page
from llmjobs.aws.indexes import IndexQuery
from llmjobs.jobs.schemas import JobView
from llmjobs.jobs.state.model import Job, job_key
from llmjobs.provider_batches.model import ENDED, LEFT, OPEN, ProviderBatch, ProviderError
from llmjobs.provider_batches.schemas import ProviderBatchView, ProviderErrorView
from llmjobs.provider_batches.store import find_provider_batch, may_see
from llmjobs.shapes import Page, PageQuery, TenantName, page_of, whole_seconds

router = Router()


class ProviderBatchQuery(PageQuery):
    status: Literal["open", "ended"] | None = None
    tenant: TenantName | None = None


@router.get("/v1/provider_batches")
def list_provider_batches(call: ApiCall, query: ProviderBatchQuery) -> Page[ProviderBatchView]:
    """The batches that were made at providers for economy jobs in the last week, newest first."""
    states = {"open": [OPEN], "ended": [ENDED, LEFT], None: [OPEN, ENDED, LEFT]}[query.status]
    index = IndexQuery(call.service.table, ProviderBatch, call.scope(query.tenant), states)
    batches, has_more = index.page(query.after, query.limit, partial(may_see, call.service, call.caller))
    return page_of(_views(call, batches), has_more=has_more)


@router.get("/v1/provider_batches/{provider_batch_id}")
def get_provider_batch(call: ApiCall, provider_batch_id: str) -> ProviderBatchView:
    """A provider batch, by our id for it."""
    return _views(call, [find_provider_batch(call.service, call.caller, provider_batch_id)])[0]


@router.get("/v1/provider_batches/{provider_batch_id}/jobs")
def list_provider_batch_jobs(call: ApiCall, provider_batch_id: str, query: PageQuery) -> Page[JobView]:
    """The jobs that were put into a provider batch, newest first. A page may be short, as in the list of all jobs."""
    batch = find_provider_batch(call.service, call.caller, provider_batch_id)
    first, last = batch.job_range or ("0", "~")
    index = IndexQuery(call.service.table, Job, batch.tenant, first=first, last=last)
    now = call.service.clock.now()

    def is_member(job: Job) -> bool:
        return job.is_visible(now) and any(attempt.remote == batch.id for attempt in job.attempts)

    return job_page(call, query, index, is_member)


def _views(call: ApiCall, batches: list[ProviderBatch]) -> list[ProviderBatchView]:
    quoted = {job_key(error.member.job_id) for batch in batches for error in batch.errors if error.member}
    jobs = {job.id: job for job in call.service.table.get_many(Job, list(quoted))}
    return [_view(batch, jobs) for batch in batches]


def _error_view(error: ProviderError, jobs: dict[str, Job]) -> ProviderErrorView:
    attempt = job.attempt(error.member.attempt) if error.member and (job := jobs.get(error.member.job_id)) else None
    message = attempt.outcome.message if attempt else error.message
    return ProviderErrorView(during=error.during, status_code=error.status_code, message=message, at=int(error.at))


def _view(batch: ProviderBatch, jobs: dict[str, Job]) -> ProviderBatchView:
    return ProviderBatchView(
        **batch.model_dump(include={"id", "tenant", "provider", "model", "endpoint", "lines", "imported"}),
        stage=batch.stage.value,
        provider_batch_id=batch.remote.id or None if batch.remote else None,
        refusal=batch.remote.refusal if batch.remote else None,
        answered_at_provider=batch.remote.answered if batch.remote else 0,
        progress_at=whole_seconds(batch.progress_at),
        fault=batch.fault,
        errors=[_error_view(error, jobs) for error in batch.errors],
        not_deleted=batch.left,
        created_at=int(batch.created_at),
        pull_back_at=whole_seconds(batch.pull_back_at or None),
        cancelled_at=whole_seconds(batch.cancelled_at),
        ended_at=whole_seconds(batch.ended_at),
    )
