"""Requests and answers: opaque JSON text, kept beside the job's row when small and in S3 when not."""

from collections.abc import Iterable
from functools import partial
from typing import ClassVar, NamedTuple

from llmjobs import limits
from llmjobs.aws.bucket import in_order
from llmjobs.aws.records import Key, Record
from llmjobs.aws.shared_puts import SharedPuts
from llmjobs.jobs.schemas import Status
from llmjobs.jobs.state.model import Job, job_key
from llmjobs.outcome import Outcome
from llmjobs.service import Service

# About where DynamoDB, which bills by the kilobyte, becomes dearer than an object that is also erased on time.
ROW_BYTES = 16 * limits.KB
REQUEST = "request"
_AT_ONCE = 8


class Body(Record):
    kind: ClassVar[str] = "body"
    format: ClassVar[int] = 2

    job_id: str
    name: str
    keep_until: float
    # None when the text is in S3.
    text: str | None = None
    # An answer carries its verdict, so that anyone can finish the job if its worker dies before it does.
    outcome: Outcome | None = None
    # The verdict stands only once the answer has been held against its request. The job's attempt says if it did.
    unchecked: bool = False
    # On a request, the hash of the idempotency key that it came with, which a retry must keep for longer.
    key_hash: str | None = None

    @property
    def key(self) -> Key:
        return Key(self.job_id, self.name)

    @property
    def gone_at(self) -> float:
        return self.keep_until


class StoredAnswer(NamedTuple):
    content: bytes
    outcome: Outcome
    unchecked: bool


def answer_name(attempt: int) -> str:
    return f"answer-{attempt}"


def request_key(job_id: str) -> Key:
    return Key(job_id, REQUEST)


def folder_of(job_id: str) -> str:
    return f"jobs/{job_id}/"


def object_key(job_id: str, name: str) -> str:
    return f"{folder_of(job_id)}{name}.json"


def _row(job: Job, name: str, content: bytes) -> Body:
    text = content.decode() if len(content) <= ROW_BYTES else None
    return Body(job_id=job.id, name=name, keep_until=job.keep_until, text=text)


class Bodies:
    def __init__(self, service: Service) -> None:
        self._table, self._bucket = service.table, service.bucket
        self._answers = SharedPuts(service.table)

    def stage_request(self, job: Job, content: bytes) -> Body:
        """Returns the row to write along with the job's."""
        return self._stage(job, REQUEST, content)

    def stage_answer(self, job: Job, number: int, content: bytes) -> Body:
        """The same, for an answer that it reuses."""
        return self._stage(job, answer_name(number), content)

    def _stage(self, job: Job, name: str, content: bytes) -> Body:
        row = _row(job, name, content)
        if row.text is None:
            self._bucket.put(object_key(job.id, name), content)
        return row

    def store_answer(self, job: Job, attempt: int, answer: StoredAnswer) -> None:
        row, until = _row(job, answer_name(attempt), answer.content), self._kept_until(job)
        # The row goes first: an object without one would never be found, and its answer would be bought again.
        self._answers.put(row.but(outcome=answer.outcome, unchecked=answer.unchecked, keep_until=until))
        if row.text is None:
            self._bucket.put(object_key(job.id, row.name), answer.content)
        if until > job.keep_until and (request := self.find_body(job.id, REQUEST)):
            self._table.put(request.but(keep_until=until))

    def _kept_until(self, job: Job) -> float:
        return job.keep_until if job.ended_at else job.bodies_kept_until(self._table.clock.now())

    def recover_answer(self, job: Job, attempt: int) -> StoredAnswer | None:
        """What an attempt stored, if it stored it whole. An old one is then kept as long as the job."""
        row = self.find_body(job.id, answer_name(attempt))
        if not (row and row.outcome and (content := self.content_of(row))):
            return None
        answer = StoredAnswer(content, row.outcome, row.unchecked)
        if row.keep_until < self._kept_until(job):
            self.store_answer(job, attempt, answer)
        return answer

    def find_body(self, job_id: str, name: str) -> Body | None:
        return self._table.get(Body, Key(job_id, name))

    def request_rows(self, job_ids: list[str]) -> dict[str, Body]:
        return {row.job_id: row for row in self._table.get_many(Body, [request_key(job_id) for job_id in job_ids])}

    def content_of(self, body: Body | None) -> bytes | None:
        if body is None:
            return None
        return self._bucket.get(object_key(body.job_id, body.name)) if body.text is None else body.text.encode()

    def read_request(self, job_id: str, row: Body | None = None) -> bytes | None:
        return self.content_of(row or self.find_body(job_id, REQUEST))

    def read_answer(self, job_id: str, attempt: int) -> bytes | None:
        return self.content_of(self.find_body(job_id, answer_name(attempt)))

    def answer_rows(self, jobs: Iterable[Job]) -> dict[str, Body]:
        """The answer's row of each completed job, by the job's id. A large answer's row only points to S3."""
        completed = (job for job in jobs if job.status is Status.COMPLETED and not job.deleted_at)
        keys = [Key(job.id, answer_name(job.answer)) for job in completed if job.answer]
        return {row.job_id: row for row in self._table.get_many(Body, keys)}

    def read_answers(self, jobs: Iterable[Job]) -> dict[str, bytes]:
        rows = self.answer_rows(jobs)
        large = [row for row in rows.values() if row.text is None]
        contents = {row.job_id: self.content_of(row) for row in rows.values() if row.text is not None}
        reads = in_order((partial(self.content_of, row) for row in large), _AT_ONCE)
        contents |= zip((row.job_id for row in large), reads, strict=True)
        return {job_id: content for job_id, content in contents.items() if content}

    def erase_objects(self, job_id: str) -> None:
        self._bucket.erase(folder_of(job_id))

    def erase_all_but_the_row(self, job_id: str) -> None:
        self._table.empty_partition(keep=job_key(job_id))
        self.erase_objects(job_id)
