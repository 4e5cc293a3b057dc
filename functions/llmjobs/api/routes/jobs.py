"""/v1/jobs"""

import re
from collections.abc import Callable
from functools import partial
from typing import Annotated

from pydantic import Field

from llmjobs import limits
from llmjobs.api.bulk import BulkRequest, LeftToParent, act_on_slice
from llmjobs.api.retries import create_once
from llmjobs.api.router import IDEMPOTENCY_KEY, ApiCall, Raw, Router
from llmjobs.aws.indexes import IndexQuery
from llmjobs.aws.table import Stale
from llmjobs.errors import Conflict, NotFound
from llmjobs.jobs import actions
from llmjobs.jobs.schemas import ChunkPage, JobRequest, JobView, Status
from llmjobs.jobs.selection import JobFilter, is_same_text
from llmjobs.jobs.state import bodies
from llmjobs.jobs.state.bodies import Bodies
from llmjobs.jobs.state.chunks import read_chunks
from llmjobs.jobs.state.model import UNFINISHED, Job, job_key
from llmjobs.jobs.state.phases import Ready
from llmjobs.jobs.state.store import find_job
from llmjobs.jobs.views import full_view, summaries, summary
from llmjobs.shapes import BulkResult, Deleted, Page, PageQuery, Query, searched_page
from llmjobs.telemetry import tolerated

router = Router()

SUBMIT_HEADERS = [
    IDEMPOTENCY_KEY,
    {"name": "Prefer", "in": "header", "schema": {"type": "string"}, "example": "wait=10"},
]


class WaitQuery(Query):
    wait: Annotated[int, Field(ge=0, description=f"Seconds to hold the reply; {limits.WAIT_SECONDS} at most.")] = 0

    def seconds(self, call: ApiCall) -> float:
        """A longer wait is cut short rather than refused, as it only ever was an upper bound.

        This takes a seat for the request. When none is free, there is no wait.
        """
        preferred = re.search(r'\bwait\s*=\s*"?([0-9]{1,9})', call.header("prefer") or "", re.IGNORECASE)
        seconds = min(call.longest_wait, self.wait or (int(preferred[1]) if preferred else 0))
        return seconds if seconds > 0 and call.take_seat() else 0


class StreamQuery(WaitQuery):
    after: Annotated[int, Field(ge=-1, lt=10**17)] = 0


class JobQuery(PageQuery, JobFilter):
    def admits_custom_id(self, custom_id: str | None) -> bool:
        """A bulk action takes only an exact match."""
        return self.custom_id is None or is_same_text(self.custom_id, custom_id)


class BulkJobs(BulkRequest, JobFilter):
    def named(self, call: ApiCall) -> list[Job] | None:
        return call.service.table.get_many(Job, [*map(job_key, set(self.ids))]) if self.ids else None


@router.post("/v1/jobs", status=202, parameters=SUBMIT_HEADERS)
def submit_job(call: ApiCall, query: WaitQuery, body: JobRequest) -> JobView:
    """Submit a call and get its job at once."""
    job = submit_once(call, body)
    call.reply_headers["location"] = f"/v1/jobs/{job.id}"
    # The job is accepted, so nothing that fails from here may turn the reply into an error.
    with tolerated("wait for job", job=job.id):
        return _awaited(call, job, query)
    return summary(job.but(phase=Ready()))


def submit_once(call: ApiCall, request: JobRequest, *, as_response: bool = False) -> Job:
    caller, has_key = call.caller, bool(request.idempotency_key)
    submit = partial(
        actions.submit, call.service, caller.tenant, request, as_response=as_response, by_admin=caller.is_admin
    )
    return create_once(call, submit, is_cancelled=lambda job: job.status is Status.CANCELLED, has_key=has_key)


@router.get("/v1/jobs")
def list_jobs(call: ApiCall, query: JobQuery) -> Page[JobView]:
    """Jobs, newest first, without their answers.

    A page reads 3,000 jobs at most. So with `model`, `error_code` or `custom_id`, or of running jobs behind a long
    backlog, it may be short or empty and yet have more after its `last_id`.
    """
    index, now = query.index_query(call.service, call.scope(query.tenant)), call.service.clock.now()
    return job_page(call, query, index, lambda job: query.admits(job, now))


def job_page(call: ApiCall, query: PageQuery, index: IndexQuery[Job], wanted: Callable[[Job], bool]) -> Page[JobView]:
    jobs, goes_on_from = index.search(query.after, query.limit, wanted)
    return searched_page(summaries(call.service.table, jobs, for_admin=call.caller.is_admin), goes_on_from)


@router.get("/v1/jobs/{job_id}")
def get_job(call: ApiCall, job_id: str, query: WaitQuery) -> JobView:
    """A job, with its answer once it has one. `wait` holds the reply until the job ends."""
    return _awaited(call, find_job(call.service.table, call.caller, job_id), query)


def _awaited(call: ApiCall, job: Job, query: WaitQuery) -> JobView:
    if not job.status.is_final:
        job = actions.await_end(call.service.table, job, query.seconds(call))
    return _view(call, job)


def _view(call: ApiCall, job: Job) -> JobView:
    return full_view(call.service, job, for_admin=call.caller.is_admin)


@router.get(
    "/v1/jobs/{job_id}/request",
    responses={
        "200": {"description": "The payload.", "content": {"application/json": {"schema": {"type": "object"}}}},
        "302": {"description": "A short-lived link to a payload over 4 MB."},
    },
)
def get_job_request(call: ApiCall, job_id: str) -> Raw:
    """The payload that a job was submitted with."""
    job = find_job(call.service.table, call.caller, job_id)
    content = call.service.shared(Bodies).read_request(job.id)
    if content is None:
        raise NotFound(f"The request of job {job_id} is no longer kept.", param="job_id")
    if len(content) > limits.REQUEST_BYTES:
        call.reply_headers["location"] = call.service.bucket.link(bodies.object_key(job.id, bodies.REQUEST))
        return Raw(status=302)
    return Raw(content)


@router.get("/v1/jobs/{job_id}/stream")
def read_stream(call: ApiCall, job_id: str, query: StreamQuery) -> ChunkPage:
    """The answer's text after a cursor. `wait` holds the reply until there is some."""

    def look() -> ChunkPage:
        return read_chunks(call.service, find_job(call.service.table, call.caller, job_id), max(0, query.after))

    def has_news(page: ChunkPage) -> bool:
        return bool(page.data) or page.done

    first = look()
    return first if has_news(first) else actions.poll(call.service.clock, query.seconds(call), first, look, has_news)


@router.post("/v1/jobs/{job_id}/cancel")
def cancel_job(call: ApiCall, job_id: str) -> JobView:
    """Cancel a job, and cut off its call. A job that has ended is returned as it is."""
    return _view(call, actions.cancel(call.service, find_job(call.service.table, call.caller, job_id)))


@router.post("/v1/jobs/{job_id}/retry")
def retry_job(call: ApiCall, job_id: str) -> JobView:
    """Run a failed or cancelled job again, under the same id."""
    return _view(call, actions.retry(call.service, find_job(call.service.table, call.caller, job_id)))


@router.delete("/v1/jobs/{job_id}")
def delete_job(call: ApiCall, job_id: str) -> Deleted:
    """Erase a job with its request, answers and events, cancelling it first if need be."""
    job = find_job(call.service.table, call.caller, job_id)
    if job.parent:
        from llmjobs.api.routes.erasures import check_child_may_go  # Kept out of the cold start.

        check_child_may_go(call.service.table, f"Job {job.id}", job.parent_keys)
    actions.delete(call.service, job)
    return Deleted(id=job_id, object="job")


@router.post("/v1/bulk/cancel", parameters=[IDEMPOTENCY_KEY])
def cancel_jobs(call: ApiCall, body: BulkJobs) -> BulkResult:
    """Cancel the unfinished jobs that a filter selects."""
    index, now = body.index_query(call.service, call.scope(body.tenant), (UNFINISHED,)), call.service.clock.now()

    def wanted(job: Job) -> bool:
        return not job.status.is_final and body.admits(job, now)

    def cancel(job: Job) -> None:
        if actions.cancel(call.service, job).status is not Status.CANCELLED:
            raise Stale(job.key, None)  # It ended first.

    return act_on_slice(call, body, index, wanted, cancel, named=body.named(call))


@router.post("/v1/bulk/retry", parameters=[IDEMPOTENCY_KEY])
def retry_jobs(call: ApiCall, body: BulkJobs) -> BulkResult:
    """Run again the failed jobs that a filter selects; or the cancelled ones, given that status.

    An ordinary call is skipped unless `ids` names it, since its caller has gone.
    """
    index, now = body.index_query(call.service, call.scope(body.tenant), (Status.FAILED,)), call.service.clock.now()

    def wanted(job: Job) -> bool:
        if job.status not in (Status.FAILED, Status.CANCELLED) or not body.admits(job, now):
            return False
        if job.parent:
            raise LeftToParent(job.run_id or job.parent)
        if job.spec.ordinary and not body.ids:
            message = "It was an ordinary call, and its caller has gone. To run it anyway, retry it by its id."
            raise Conflict(message, code="caller_gone")
        return True

    return act_on_slice(call, body, index, wanted, partial(actions.retry, call.service), named=body.named(call))
