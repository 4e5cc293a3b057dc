"""`client.webhooks`"""

from collections.abc import Iterator
from typing import TypedDict, Unpack

from llmjobs.shapes import Page
from llmjobs.webhooks.schemas import DeliveryView, TryView, WebhookSecret
from llmjobs_cli.client.jobs import job_path
from llmjobs_cli.client.transport import Resource, given


class DeliveryFilter(TypedDict, total=False):
    # "retrying" or "undelivered"; both if left out.
    status: str | None
    tenant: str | None
    created_after: int | None
    created_before: int | None


class Webhooks(Resource):
    def secret(self) -> str:
        return self._transport.call(WebhookSecret, "GET", "/v1/webhook_secret").secret

    def rotate(self, *, keep_old: bool = True) -> str:
        """The new secret. With `keep_old`, events are signed with the old one too for 24 hours."""
        body = {"keep_old_secret_active_for_24_hours": keep_old}
        return self._transport.call(WebhookSecret, "POST", "/v1/webhook_secret/rotate", body=body).secret

    def tries(self, job_id: str) -> list[TryView]:
        """Each try to deliver a job's events, oldest first."""
        return self._transport.call(Page[TryView], "GET", f"{job_path(job_id)}/deliveries").data

    def deliveries(self, *, limit: int | None = None, **selection: Unpack[DeliveryFilter]) -> Iterator[DeliveryView]:
        """Events that have not reached their receiver, newest first."""
        return self._transport.pages(Page[DeliveryView], "/v1/deliveries", given(**selection), limit)

    def redeliver(self, job_id: str) -> list[DeliveryView]:
        """Send a job's latest event again, under the same event id."""
        return self._transport.call(Page[DeliveryView], "POST", f"{job_path(job_id)}/redeliver", repeatable=True).data
