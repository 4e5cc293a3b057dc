"""Bedrock's batches. Their lines and results lie in our own bucket, which Bedrock reaches with the batch role."""

from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from llmjobs import jsontext, limits
from llmjobs.aws.bucket import Bucket, NotErased, as_parts
from llmjobs.aws.layout import BEDROCK_FOLDER
from llmjobs.clock import Clock
from llmjobs.config import Provider
from llmjobs.jsontext import dig, objects
from llmjobs.outcome import Outcome, Verdict
from llmjobs.protocols.batch_format import BatchState, HttpCall, Submission
from llmjobs.protocols.converse import batches as shapes
from llmjobs.protocols.refusals import RemoteError, Trouble
from llmjobs.providers.batches import BatchApi, Cursor, Keep, Lines, Result, lines_in, reply_of
from llmjobs.providers.connection import Connection, unreadable
from llmjobs.providers.replies import Reply

# A result repeats its request, with any documents.
_LINE_BYTES = limits.ANSWER_BYTES + 50 * limits.MB


class BedrockBatches(BatchApi):
    def __init__(self, settings: Provider, control: Connection, bucket: Bucket, role: str | None, clock: Clock) -> None:
        """`role` is None for an account that may not use it."""
        self._settings, self._control, self._bucket, self._role, self._clock = settings, control, bucket, role, clock

    def submit(self, submission: Submission, lines: Lines, keep: Keep) -> str:
        if not self._role:
            raise _refused(Trouble.UNSUPPORTED, "The stack has no batch role for this provider.")
        folder = _folder(submission)
        key = f"{folder}lines.jsonl"
        if not submission.file_id:
            self._check_enough(submission.lines)
            sending = replace(submission, upload_sent_at=self._clock.now())
            # Nothing shows in the bucket until the last part is in, and the intent is kept before that.
            self._bucket.put_parts(key, self._parts(lines, sending, keep), "application/jsonl")
            submission = replace(sending, file_id=self._address(key))
        keep(replace(submission, create_sent_at=self._clock.now()))
        named = self._settings.models.get(submission.model)
        create = shapes.create(
            replace(submission, model=(named and named.batch_model) or submission.model),
            role=self._role,
            lines_at=self._address(key),
            results_at=self._address(f"{folder}results/"),
        )
        return _id_of(self._control.json(create, shapes.trouble_in_creating))

    def find(self, submission: Submission) -> str | None:
        query = {"nameContains": (name := shapes.name_of(submission))}
        while True:
            page = self._page(query)
            for job in objects(page.get("invocationJobSummaries")):
                if job.get("jobName") == name:
                    return _id_of(job)
            if page.get("nextToken") in (None, "", query.get("nextToken")):
                return None
            query = query | {"nextToken": str(page["nextToken"])}

    def poll(self, batch_id: str) -> BatchState:
        job = self._control.json(HttpCall("GET", shapes.job_path(batch_id)))
        if not (_id_of(job) and (state := shapes.state(job)).results[0].startswith(self._address(BEDROCK_FOLDER))):
            raise unreadable()
        return state

    def results(self, state: BatchState, cursor: Cursor | None = None) -> Generator[Result, None, None]:
        first, start = cursor or Cursor()
        # Bedrock makes a folder of its own there, and puts a manifest beside the results.
        found = self._bucket.sizes(state.results[0].removeprefix(self._address("")))
        for file, key in list(enumerate(key for key in found if key.endswith(".jsonl.out")))[first:]:
            if (offset := start if file == first else 0) >= found[key]:
                continue
            with closing(self._bucket.open(key, offset)) as body:
                for text, size in lines_in(body.iter_chunks(limits.MB), _LINE_BYTES):
                    offset += size
                    if text.strip():
                        yield Result(*_result(text), Cursor(file, offset))

    def cancel(self, batch_id: str) -> None:
        try:
            self._control.read(HttpCall("POST", f"{shapes.job_path(batch_id)}/stop"))
        except RemoteError as error:
            # One that has ended is refused in the same way as one that cannot be stopped yet.
            if error.outcome.status_code not in (400, 409):
                raise
            if dig(job := self._control.json(HttpCall("GET", shapes.job_path(batch_id))), "status") == "Stopping":
                return
            if not shapes.state(job).ended:
                raise

    def clean_up(self, submission: Submission, state: BatchState | None = None) -> dict[str, RemoteError]:
        """Bedrock's own record of a job holds no prompt, and cannot be deleted."""
        try:
            if submission.file_id or submission.upload_sent_at is not None:
                self._bucket.erase(_folder(submission))
        except (BotoCoreError, ClientError, NotErased):
            return {self._address(_folder(submission)): _refused(Trouble.TRANSIENT, "S3 did not delete its objects.")}
        return {}

    def check(self) -> None:
        self._page({"maxResults": "1"})

    def _parts(self, lines: Lines, sending: Submission, keep: Keep) -> Iterator[bytes]:
        count = 0

        def written() -> Iterator[bytes]:
            nonlocal count
            for line in lines:
                count += 1
                yield shapes.line(*line)

        yield from as_parts(written())
        self._check_enough(count)  # Some may have been cancelled.
        keep(sending)

    def _check_enough(self, lines: int) -> None:
        """Bedrock would take the job, and fail it minutes later."""
        if lines < (least := self._settings.batch_minimum):
            raise _refused(Trouble.TOO_SMALL, f"Bedrock takes batches of {least:,} lines or more.")

    def _page(self, query: dict[str, str]) -> dict[str, Any]:
        if not isinstance(page := self._control.json(HttpCall("GET", shapes.LIST_PATH, query)), dict):
            raise unreadable()
        return page

    def _address(self, key: str) -> str:
        return f"s3://{self._bucket.name}/{key}"


def _folder(submission: Submission) -> str:
    return f"{BEDROCK_FOLDER}{submission.id}/"


def _id_of(job: Any) -> str:
    if not (found := shapes.id_of(job)):
        raise unreadable()
    return found


def _result(text: bytes) -> tuple[str, Reply | None]:
    record = None
    with suppress(ValueError):
        record = jsontext.parse_lenient(text)
    result = shapes.result(record)
    return result.line_id, reply_of(result)


def _refused(trouble: Trouble, message: str) -> RemoteError:
    return RemoteError(trouble, Outcome(verdict=Verdict.UNUSABLE, code=trouble, message=message))
