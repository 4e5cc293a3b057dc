"""`client.workflows`"""

import json
import math
import uuid
from collections.abc import Iterator, Mapping
from typing import Any, TypedDict, Unpack

from llmjobs import limits
from llmjobs.erasure.schemas import Erasing, ErasureView
from llmjobs.jobs.schemas import Status
from llmjobs.protocols import read_answer
from llmjobs.shapes import Page, Priority
from llmjobs.workflows.schemas import ItemView, StepPage, WorkflowView
from llmjobs_cli.client.jobs import Jobs
from llmjobs_cli.client.polling import last, pause_for_end, watched
from llmjobs_cli.client.transport import Resource, given, segment


class WorkflowOptions(TypedDict, total=False):
    """The other fields of `WorkflowRequest`. One that is None gets the service's default."""

    input: Mapping[str, Any] | None
    preset: str | None
    output: str | None
    reuse: bool | None
    webhook_url: str | None
    metadata: Mapping[str, Any] | None
    reference: str | None
    tags: dict[str, str] | None
    priority: Priority | None
    max_cost_usd: float | None
    expires_in_seconds: int | None


class Workflows(Resource):
    def submit(
        self,
        steps: Mapping[str, Any] | None = None,
        *,
        idempotency_key: str | None = None,
        **options: Unpack[WorkflowOptions],
    ) -> WorkflowView:
        """Without an `idempotency_key` one is made, so that this call's own retries cannot make a second workflow."""
        body = given(steps=steps, idempotency_key=idempotency_key or str(uuid.uuid4()), **options)
        return self._transport.call(WorkflowView, "POST", "/v1/workflows", body=body, repeatable=True)

    def get(self, workflow_id: str) -> WorkflowView:
        return self._transport.call(WorkflowView, "GET", _path(workflow_id))

    def wait(self, workflow_id: str, *, timeout: float | None = None) -> WorkflowView:
        """The workflow once it has ended, in whichever way. Raises WaitTimedOut after `timeout` seconds."""
        return last(
            watched(
                self.get, workflow_id, timeout, pause=pause_for_end, until=lambda workflow: workflow.status.is_final
            )
        )

    def items(self, workflow_id: str, step: str, *, limit: int | None = None) -> Iterator[ItemView]:
        """A step's items in input order, with their answers however large."""
        path, after, left = f"{_path(workflow_id)}/steps/{segment(step)}", -1, limit or math.inf
        while left > 0:
            query = {"after": after, "limit": min(left, limits.ITEM_PAGE_ITEMS)}
            page = self._transport.call(StepPage, "GET", path, query=query)
            yield from map(self._whole, page.items)
            if not page.has_more:
                return
            after, left = page.items[-1].index, left - len(page.items)

    def request(self, workflow_id: str) -> dict[str, Any]:
        """The `input` and `steps` that it runs."""
        return dict(json.loads(self._transport.content(f"{_path(workflow_id)}/request")))

    def cancel(self, workflow_id: str) -> WorkflowView:
        """One that has ended is returned as it is."""
        return self._transport.call(WorkflowView, "POST", f"{_path(workflow_id)}/cancel", repeatable=True)

    def retry(self, workflow_id: str, *, max_cost_usd: float | None = None) -> WorkflowView:
        """Run again what did not complete. `max_cost_usd` is a new cap, for all rounds together."""
        body = given(max_cost_usd=max_cost_usd)
        return self._transport.call(WorkflowView, "POST", f"{_path(workflow_id)}/retry", body=body)

    def delete(self, workflow_id: str) -> ErasureView:
        """Stop it, and start to erase it with its input and its jobs. The files that it read stay."""
        return self._transport.call(Erasing, "DELETE", _path(workflow_id), repeatable=True).erasure

    def list(
        self,
        *,
        status: Status | str | None = None,
        reference: str | None = None,
        tenant: str | None = None,
        limit: int | None = None,
    ) -> Iterator[WorkflowView]:
        """Newest first, without their answers. Pages are fetched as they are needed."""
        query = given(status=status, reference=reference, tenant=tenant)
        return self._transport.pages(Page[WorkflowView], "/v1/workflows", query, limit)

    def _whole(self, item: ItemView) -> ItemView:
        if not (item.output_omitted and item.job_id):
            return item
        job = Jobs(self._transport).get(item.job_id)
        answer = read_answer(job.endpoint, job.result)
        value = answer.value if answer.vectors or answer.calls_tools else job.output_json
        return item.model_copy(update={"output_text": job.output_text, "output_json": value, "output_omitted": False})


def _path(workflow_id: str) -> str:
    return f"/v1/workflows/{segment(workflow_id)}"
