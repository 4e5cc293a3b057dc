"""`client.batches`"""

import json
from collections.abc import Iterator
from functools import partial
from typing import TypedDict, Unpack

from llmjobs.batches.schemas import BatchStatus, BatchView, ListedResult
from llmjobs.erasure.schemas import Erasing, ErasureView
from llmjobs.jobs.schemas import Endpoint
from llmjobs.protocols import CHAT
from llmjobs.shapes import Page, Priority
from llmjobs_cli.client.polling import last, pause_for_progress, watched
from llmjobs_cli.client.transport import Resource, given, idempotency_header, segment


class BatchOptions(TypedDict, total=False):
    """The other fields of `BatchRequest`. One that is None gets the service's default."""

    completion_window: str | None
    metadata: dict[str, str] | None
    output_expires_after: dict[str, int] | None
    reference: str | None
    tags: dict[str, str] | None
    priority: Priority | None
    reuse: bool | None
    webhook_url: str | None
    fallback_models: list[str] | None
    timeout_seconds: int | None
    max_attempts: int | None
    max_cost_usd: float | None


class Batches(Resource):
    def create(
        self,
        input_file_id: str,
        *,
        endpoint: Endpoint = CHAT,
        idempotency_key: str | None = None,
        **options: Unpack[BatchOptions],
    ) -> BatchView:
        """Without an `idempotency_key` one is made, so that this call's own retries cannot make a second batch."""
        body = given(input_file_id=input_file_id, endpoint=endpoint, **options)
        headers = idempotency_header(idempotency_key)
        return self._transport.call(BatchView, "POST", "/v1/batches", body=body, headers=headers, repeatable=True)

    def get(self, batch_id: str) -> BatchView:
        return self._transport.call(BatchView, "GET", _path(batch_id))

    def watch(self, batch_id: str, *, timeout: float | None = None) -> Iterator[BatchView]:
        """The batch again and again, up to and including its end. Raises WaitTimedOut after `timeout` seconds."""
        pause = partial(pause_for_progress, longest=2)
        return watched(self.get, batch_id, timeout, pause=pause, until=lambda batch: batch.status.is_final)

    def wait(self, batch_id: str, *, timeout: float | None = None) -> BatchView:
        """The batch once it has ended, in whichever way."""
        return last(self.watch(batch_id, timeout=timeout))

    def results(self, batch_id: str, *, limit: int | None = None) -> Iterator[ListedResult]:
        """The lines that have ended so far, in input order, with their answers however large."""
        for result in self._transport.pages(Page[ListedResult], f"{_path(batch_id)}/results", {}, limit):
            if result.body_url and result.response:
                body = json.loads(self._transport.download(result.body_url))
                result = result.model_copy(update={"response": result.response.model_copy(update={"body": body})})
            yield result

    def cancel(self, batch_id: str) -> BatchView:
        """One that has nothing left to run is returned as it is."""
        return self._transport.call(BatchView, "POST", f"{_path(batch_id)}/cancel", repeatable=True)

    def retry(self, batch_id: str, *, max_cost_usd: float | None = None) -> BatchView:
        """Run again the lines that did not complete. `max_cost_usd` is a new cap, for all rounds together."""
        return self._transport.call(
            BatchView, "POST", f"{_path(batch_id)}/retry", body=given(max_cost_usd=max_cost_usd)
        )

    def delete(self, batch_id: str) -> ErasureView:
        """Stop it, and start to erase it with its jobs and result files. The file that it was made from stays."""
        return self._transport.call(Erasing, "DELETE", _path(batch_id), repeatable=True).erasure

    def list(
        self,
        *,
        status: BatchStatus | str | None = None,
        reference: str | None = None,
        tenant: str | None = None,
        limit: int | None = None,
    ) -> Iterator[BatchView]:
        """Newest first. Pages are fetched as they are needed."""
        return self._transport.pages(
            Page[BatchView], "/v1/batches", given(status=status, reference=reference, tenant=tenant), limit
        )


def _path(batch_id: str) -> str:
    return f"/v1/batches/{segment(batch_id)}"
