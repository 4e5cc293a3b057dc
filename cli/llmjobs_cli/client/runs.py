"""`client.runs`"""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, TypedDict, Unpack

from llmjobs.erasure.schemas import Erasing, ErasureView
from llmjobs.jobs.schemas import Status
from llmjobs.runs.schemas import ResultPage, RunResult, RunView
from llmjobs.shapes import Page, Priority
from llmjobs_cli.client.polling import last, pause_for_progress, watched
from llmjobs_cli.client.transport import Resource, given, idempotency_header, segment

_RESULTS_AT_ONCE = 1000


class RunOptions(TypedDict, total=False):
    """The other fields of `RunRequest`. One that is None gets the service's default."""

    request: Mapping[str, Any] | None
    workflow: Mapping[str, Any] | None
    output: Mapping[str, Any] | None
    reuse: bool | None
    sample: int | None
    priority: Priority | None
    max_cost_usd: float | None
    expires_in_seconds: int | None
    webhook_url: str | None
    metadata: Mapping[str, Any] | None
    reference: str | None
    tags: dict[str, str] | None


class Runs(Resource):
    def create(
        self,
        input: Mapping[str, Any],  # noqa: A002 - The API's own name.
        *,
        idempotency_key: str | None = None,
        **options: Unpack[RunOptions],
    ) -> RunView:
        """Without an `idempotency_key` one is made, so that this call's own retries cannot make a second run."""
        body, headers = given(input=input, **options), idempotency_header(idempotency_key)
        return self._transport.call(RunView, "POST", "/v1/runs", body=body, headers=headers, repeatable=True)

    def get(self, run_id: str) -> RunView:
        return self._transport.call(RunView, "GET", _path(run_id))

    def watch(self, run_id: str, *, timeout: float | None = None) -> Iterator[RunView]:
        """The run again and again, up to and including its end. Raises WaitTimedOut after `timeout` seconds."""
        pause = partial(pause_for_progress, longest=5)
        return watched(self.get, run_id, timeout, pause=pause, until=lambda run: run.status.is_final)

    def wait(self, run_id: str, *, timeout: float | None = None) -> RunView:
        """The run once it has ended, in whichever way."""
        return last(self.watch(run_id, timeout=timeout))

    def results(self, run_id: str, *, response: bool = False, limit: int | None = None) -> Iterator[RunResult]:
        """One for each row, in input order. With `response`, each has the provider's whole body."""
        after, left = -1, limit or math.inf
        while left > 0:
            query = {"after": after, "limit": min(left, _RESULTS_AT_ONCE), "response": response}
            page = self._transport.call(ResultPage, "GET", f"{_path(run_id)}/results", query=query)
            yield from page.data
            if not page.has_more:
                return
            after, left = page.data[-1].index, left - len(page.data)

    def cancel(self, run_id: str) -> RunView:
        """One that has ended is returned as it is."""
        return self._transport.call(RunView, "POST", f"{_path(run_id)}/cancel", repeatable=True)

    def retry(self, run_id: str, *, max_cost_usd: float | None = None, only_capped: bool = False) -> RunView:
        """Run again the rows that did not complete. `max_cost_usd` is a new cap, for all rounds together."""
        body = given(max_cost_usd=max_cost_usd, only_capped=only_capped or None)
        return self._transport.call(RunView, "POST", f"{_path(run_id)}/retry", body=body)

    def delete(self, run_id: str) -> ErasureView:
        """Stop it, and start to erase it with its rows and answers. Its source, and its output in S3, stay."""
        return self._transport.call(Erasing, "DELETE", _path(run_id), repeatable=True).erasure

    def list(
        self,
        *,
        status: Status | str | None = None,
        reference: str | None = None,
        tenant: str | None = None,
        limit: int | None = None,
    ) -> Iterator[RunView]:
        """Newest first. Pages are fetched as they are needed."""
        query = given(status=status, reference=reference, tenant=tenant)
        return self._transport.pages(Page[RunView], "/v1/runs", query, limit)


def _path(run_id: str) -> str:
    return f"/v1/runs/{segment(run_id)}"
