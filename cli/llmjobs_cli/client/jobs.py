"""`client.jobs`"""

import json
import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from typing import Any, NamedTuple, TypedDict, Unpack

from llmjobs.jobs.schemas import ChunkPage, Endpoint, JobView, Status
from llmjobs.limits import REQUEST_BYTES
from llmjobs.protocols import read_answer
from llmjobs.shapes import Deleted, Page, Priority
from llmjobs.streams.schemas import LinkView
from llmjobs_cli.client.files import Files, Source
from llmjobs_cli.client.payloads import answer_limit, submit_through_file, with_documents, with_settings
from llmjobs_cli.client.polling import Wait, last, pause_for_end, pause_for_text, watched
from llmjobs_cli.client.transport import Resource, encoded, given, segment
from llmjobs_cli.errors import ApiError, CommandError, Unreachable


class Submission(TypedDict, total=False):
    """The fields of `JobRequest`. One that is None gets the service's default."""

    payload: dict[str, Any] | None
    payload_file_id: str | None
    model: str | None
    prompt: str | None
    endpoint: Endpoint | None
    webhook_url: str | None
    idempotency_key: str | None
    metadata: dict[str, Any] | None
    reference: str | None
    tags: dict[str, str] | None
    priority: Priority | None
    reuse: bool | None
    stream: bool | None
    streaming_webhook: bool | None
    fallback_models: list[str] | None
    timeout_seconds: int | None
    max_attempts: int | None
    expires_in_seconds: int | None


class JobFilter(TypedDict, total=False):
    status: Status | str | None
    tenant: str | None
    batch_id: str | None
    workflow_id: str | None
    run_id: str | None
    step: str | None
    reference: str | None
    created_after: int | None
    created_before: int | None
    model: str | None
    error_code: str | None
    custom_id: str | None
    waiting_for: str | None


class Text(NamedTuple):
    text: str
    # What came before was from an attempt that failed: discard it, and start again from `text`.
    reset: bool


class Jobs(Resource):
    def submit(
        self,
        *,
        attach: Source | Sequence[Source] = (),
        max_tokens: int | None = None,
        wait: bool | int = False,
        **fields: Unpack[Submission],
    ) -> JobView:
        """Without an `idempotency_key` one is made, so that this call's own retries cannot make a second job.

        `attach` and `max_tokens` go with `prompt`. `attach` takes one document or several: paths to upload, or the ids
        of files. A payload too large for one request is uploaded too.

        With `wait=True` it returns once the job has ended. A number holds the reply for that long, as in `get`.
        """
        files, reuse_key = Files(self._transport), fields.get("idempotency_key")
        body = {"idempotency_key": str(uuid.uuid4())} | given(**fields)
        limit = {} if max_tokens is None else answer_limit(body, max_tokens)
        if attach:
            documents = [attach] if isinstance(attach, str | bytes | os.PathLike) else attach
            body = with_documents(files, body, documents, reuse_key)
        if limit:
            body = with_settings(body, limit)
        query = {"wait": wait} if wait and wait is not True else None

        def send(sent: dict[str, Any]) -> JobView:
            return self._transport.call(JobView, "POST", "/v1/jobs", query=query, body=sent, repeatable=True)

        job = send(body) if len(encoded(body)) <= REQUEST_BYTES else submit_through_file(files, body, send)
        try:
            return self.wait(job.id) if wait is True and not job.status.is_final else self._whole(job)
        except CommandError as error:
            error.add_note(f"The job was accepted as {job.id}, so do not submit it again.")
            raise

    def get(self, job_id: str, *, wait: int = 0) -> JobView:
        """The job and its answer, however large. `wait` holds the reply until the job ends, for 25 s at most."""
        return self._whole(self._transport.call(JobView, "GET", job_path(job_id), query={"wait": wait}))

    def wait(self, job_id: str, *, timeout: float | None = None) -> JobView:
        """The job once it has ended, in whichever way. Raises WaitTimedOut after `timeout` seconds."""
        return last(watched(self.get, job_id, timeout, pause=pause_for_end, until=lambda job: job.status.is_final))

    def stream(self, job_id: str, *, timeout: float | None = None) -> Iterator[Text]:
        """The answer's text as it comes, until the job ends. Only the job's status says whether the text is whole."""
        wait, after, text_at = Wait(job_id, timeout), 0, 0.0
        # Whatever goes wrong at the streaming address, polling goes on from the same place.
        with suppress(ApiError, Unreachable):
            while self._transport.streaming_url:
                reset, query = False, given(after=after, wait=wait.left)
                with closing(self._transport.events(f"{job_path(job_id)}/events", query)) as events:
                    for name, event_id, data in events:
                        if name == "text":
                            yield Text(data["text"], reset)
                            after, text_at = int(event_id), wait.seconds
                        elif name == "done":
                            yield from [Text("", reset)] if reset else []
                            return
                        reset = name == "reset"
                wait.pause(pause_for_text(wait.seconds - text_at))
        while True:
            page = self._transport.call(ChunkPage, "GET", f"{job_path(job_id)}/stream", query={"after": after})
            if page.data or page.reset:
                yield Text("".join(chunk.text for chunk in page.data), page.reset)
            if page.done:
                return
            after = page.data[-1].sequence if page.data else 0 if page.reset else after
            text_at = wait.seconds if page.data else text_at
            # The rest of a finished answer is there already.
            if not page.status.is_final:
                wait.pause(pause_for_text(wait.seconds - text_at))

    def stream_link(self, job_id: str, *, expires_in_seconds: int | None = None) -> LinkView:
        """A link to the job's text as server-sent events, which a browser can open without a key."""
        body = given(expires_in_seconds=expires_in_seconds)
        return self._transport.call(LinkView, "POST", f"{job_path(job_id)}/stream_link", body=body, repeatable=True)

    def request(self, job_id: str) -> dict[str, Any]:
        """The payload that the job was submitted with."""
        return dict(json.loads(self._transport.content(f"{job_path(job_id)}/request")))

    def cancel(self, job_id: str) -> JobView:
        """A job that has ended is returned as it is."""
        return self._whole(self._transport.call(JobView, "POST", f"{job_path(job_id)}/cancel", repeatable=True))

    def retry(self, job_id: str) -> JobView:
        """Run a failed or cancelled job again, under the same id."""
        return self._whole(self._transport.call(JobView, "POST", f"{job_path(job_id)}/retry"))

    def delete(self, job_id: str) -> Deleted:
        return self._transport.call(Deleted, "DELETE", job_path(job_id))

    def list(self, *, limit: int | None = None, **selection: Unpack[JobFilter]) -> Iterator[JobView]:
        """Newest first and without answers. Pages are fetched as they are needed."""
        return self._transport.pages(Page[JobView], "/v1/jobs", given(**selection), limit)

    def _whole(self, job: JobView) -> JobView:
        if job.result is not None or not job.result_url:
            return job
        result = json.loads(self._transport.download(job.result_url))
        answer = read_answer(job.endpoint, result, wants_json=job.status is Status.COMPLETED)
        return job.model_copy(update={"result": result, "output_text": answer.text, "output_json": answer.json})


def job_path(job_id: str) -> str:
    return f"/v1/jobs/{segment(job_id)}"
