"""`client.bulk`"""

from collections import Counter
from collections.abc import Callable
from typing import TypedDict, Unpack

from llmjobs.shapes import BulkResult, Skipped
from llmjobs_cli.client.jobs import JobFilter
from llmjobs_cli.client.transport import Fields, Resource, given, idempotency_header
from llmjobs_cli.client.webhooks import DeliveryFilter

Progress = Callable[[BulkResult], None]


class Rehearsal(TypedDict, total=False):
    dry_run: bool


class BulkJobs(JobFilter, Rehearsal, total=False):
    pass


class BulkDeliveries(DeliveryFilter, Rehearsal, total=False):
    source_id: str | None


class Affected(list[str]):
    """The ids of what was acted on. `skipped` has what the service refused, each with its reason.

    `left_to_parents` counts the jobs that were left alone, by the batch, workflow or run that they belong to.
    """

    def __init__(self) -> None:
        super().__init__()
        self.skipped: list[Skipped] = []
        self.left_to_parents = Counter[str]()


class Bulk(Resource):
    """Each call acts on all that its filter selects, or with `dry_run` only finds it, and returns the ids.

    The service works a slice at a time, and `progress` is told of each.
    """

    def cancel(self, progress: Progress | None = None, **selection: Unpack[BulkJobs]) -> Affected:
        return self._to_the_end("cancel", selection, progress)

    def retry(self, progress: Progress | None = None, **selection: Unpack[BulkJobs]) -> Affected:
        return self._to_the_end("retry", selection, progress)

    def delete(self, progress: Progress | None = None, **selection: Unpack[BulkJobs]) -> Affected:
        """Erase jobs, except the lines of a batch that has not ended. It needs a filter."""
        return self._to_the_end("delete", selection, progress)

    def redeliver(self, progress: Progress | None = None, **selection: Unpack[BulkDeliveries]) -> Affected:
        return self._to_the_end("redeliver", selection, progress)

    def dismiss(self, progress: Progress | None = None, **selection: Unpack[BulkDeliveries]) -> Affected:
        """Stop listing the events whose endpoint has been removed."""
        return self._to_the_end("dismiss", selection, progress)

    def _to_the_end(self, action: str, selection: Fields, progress: Progress | None) -> Affected:
        body, ids = given(**selection), Affected()
        while True:
            path, headers = f"/v1/bulk/{action}", idempotency_header(None)
            done = self._transport.call(BulkResult, "POST", path, body=body, headers=headers, repeatable=True)
            ids.extend(done.ids)
            ids.skipped += done.skipped
            ids.left_to_parents.update(done.left_to_parents)
            if progress:
                progress(done)
            if not done.has_more:
                return ids
            body["after"] = done.last_id
