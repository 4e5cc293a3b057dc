"""What came of a line, as the files and the list of results show it."""

import json
from bisect import bisect_left
from functools import cache, partial
from itertools import accumulate, islice

from llmjobs import limits
from llmjobs.aws.bucket import Bucket
from llmjobs.aws.indexes import IndexQuery
from llmjobs.batches.model import Batch
from llmjobs.batches.schemas import LineResponse, LineResult, ListedResult
from llmjobs.batches.source import read_stretch
from llmjobs.errors import NotFound
from llmjobs.jobs.children.parents import number_of
from llmjobs.jobs.schemas import JobError, Status
from llmjobs.jobs.selection import is_same_text, line_prefix
from llmjobs.jobs.state import bodies
from llmjobs.jobs.state.bodies import Bodies
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.views import public_error
from llmjobs.jobs.waiting.spending import CAP_MESSAGE, COST_CAP_REACHED
from llmjobs.outcome import Outcome
from llmjobs.protocols import read_answer
from llmjobs.protocols.disclosure import public_message
from llmjobs.service import Service
from llmjobs.shapes import Usage
from llmjobs.tally import Tally

EXPIRED = "batch_expired"
_PAGE_BYTES = 3 * limits.MB
_PREVIEW_CHARS = 500
_GONE = JobError(code="job_deleted", message="The line's job was deleted, or has passed its retention.")
_CANCELLED = JobError(code="batch_cancelled", message="The batch was cancelled before this line had finished.")
_CANCELLED_ALONE = JobError(code="job_cancelled", message="The line's job was cancelled.")
CANCELLATIONS = (_CANCELLED, _CANCELLED_ALONE)


def success(job: Job) -> LineResult:
    """Without the answer, which the caller puts into `response.body`."""
    return _result(
        job.id, job.spec.custom_id or "", job, LineResponse(status_code=200, request_id=job.id, body=None), None
    )


def failure(batch: Batch, line: int, custom_id: str, job: Job | None) -> LineResult:
    """For any line without an answer, even one that never had a job."""
    job_id, outcome = batch.job_id(line), job.error if job else None
    if job is None and line > batch.reached:
        never_started = JobError(code=EXPIRED, message="The completion window ended before this line had started.")
        if batch.reached_cap:
            never_started = JobError(code=COST_CAP_REACHED, message=CAP_MESSAGE)
        return _result(job_id, custom_id, None, None, _CANCELLED if batch.cancelling_at else never_started)
    if job is None or job.deleted_at or job.status is Status.COMPLETED:
        return _result(job_id, custom_id, job, None, _GONE)
    if outcome is None:
        return _result(job_id, custom_id, job, None, _CANCELLED if batch.cancelling_at else _CANCELLED_ALONE)
    code = EXPIRED if outcome.code == "expired" else outcome.code or "failed"
    return _result(job_id, custom_id, job, _refusal(job_id, outcome), JobError(code=code, message=public_error(job)))


def results_so_far(service: Service, batch: Batch, after: str | None, limit: int) -> tuple[list[ListedResult], bool]:
    """The lines that have ended, in input order, and whether more follow."""
    if service.clock.now() >= batch.jobs_kept_until:
        raise NotFound(f"The jobs of {batch.id} have passed their retention. Read its files.", param="batch_id")
    first, ended = line_prefix(batch.id), [status for status in Status if status.is_final]
    index = IndexQuery(service.table, Job, batch.tenant, ended, first, first + "~", oldest_first=True)
    jobs, has_more = index.page(after, limit)
    sizes = accumulate(job.answer_ref.size if job.answer_ref and not _is_large(job) else 0 for job in jobs)
    page = [job for job, size in zip(jobs, sizes, strict=True) if size <= _PAGE_BYTES]
    answers = service.shared(Bodies).answer_rows([job for job in page if not _is_large(job)])
    results = [
        _listed(service.bucket, batch, job, service.shared(Bodies).content_of(answers.get(job.id))) for job in page
    ]
    if has_more or len(page) < len(jobs):
        return results, True
    rest, has_more = unstarted_lines(service.bucket, batch, after, limit - len(results))
    return results + rest, has_more


def unstarted_lines(
    bucket: Bucket, batch: Batch, after: str | None, limit: int, custom_id: str | None = None
) -> tuple[list[ListedResult], bool]:
    """The lines that an ended batch never made a job for, which are its last ones, and whether more follow."""
    if batch.is_open or batch.faults or not batch.counts.failed:
        return [], False
    start, stretch = max(batch.job_id(batch.reached), after or ""), cache(partial(read_stretch, bucket, batch))

    def goes_past_start(index: int) -> bool:
        return any(batch.job_id(number) > start for number, _ in stretch(index)[-1:])

    first = bisect_left(range(batch.stretches), True, key=goes_past_start)
    lines = (
        ListedResult(**dict(failure(batch, number, name, None)), started=False)
        for index in range(first, batch.stretches)
        for number, name in stretch(index)
        if batch.job_id(number) > start and (custom_id is None or is_same_text(custom_id, name))
    )
    found = list(islice(lines, limit + 1))
    return found[:limit], len(found) > limit


def _listed(bucket: Bucket, batch: Batch, job: Job, answer: bytes | None) -> ListedResult:
    if answer:
        response = LineResponse(status_code=200, request_id=job.id, body=json.loads(answer))
        text = read_answer(job.spec.endpoint, response.body).text
        return ListedResult(**dict(success(job)) | {"response": response}, preview=text and text[:_PREVIEW_CHARS])
    if job.answer and _has_result(job) and _is_large(job):
        link = bucket.link(bodies.object_key(job.id, bodies.answer_name(job.answer)))
        return ListedResult(**dict(success(job)), body_url=link)
    return ListedResult(**dict(failure(batch, number_of(job.id), job.spec.custom_id or "", job)))


def _has_result(job: Job) -> bool:
    return job.status is Status.COMPLETED and not job.deleted_at


def _is_large(job: Job) -> bool:
    return (answer := job.answer_ref) is not None and answer.size > limits.INLINE_ANSWER_BYTES


def _refusal(job_id: str, outcome: Outcome) -> LineResponse | None:
    if not outcome.status_code or outcome.status_code < 300:
        return None
    error = {
        "message": public_message(outcome),
        "type": "provider_error",
        "param": None,
        "code": None,
    } | outcome.provider_error
    return LineResponse(status_code=outcome.status_code, request_id=job_id, body={"error": error})


def _result(
    job_id: str, custom_id: str, job: Job | None, response: LineResponse | None, error: JobError | None
) -> LineResult:
    return LineResult(
        id=job_id,
        custom_id=custom_id,
        line=number_of(job_id),
        response=response,
        error=error,
        reused=bool(job and job.reused),
        usage=Usage.model_validate((job.usage if job else Tally()).figures()),
        notes=job.notes if job else [],
    )
