"""Webhook secrets, the log of tries, and redelivery."""

from functools import partial
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from llmjobs.api.bulk import BulkRequest, act_on_slice
from llmjobs.api.on_behalf import OnBehalf
from llmjobs.api.router import IDEMPOTENCY_KEY, ApiCall, Router
from llmjobs.aws.indexes import IndexQuery
from llmjobs.errors import Conflict
from llmjobs.ids import id_floor
from llmjobs.jobs.state.store import find_job
from llmjobs.shapes import BulkResult, Identifier, Input, Page, PageQuery, TenantName, Timestamp, page_of
from llmjobs.webhooks.deliveries import Delivery, Try, deliveries_of, dismiss, endpoint_is_removed, redeliver
from llmjobs.webhooks.endpoints import own_url_endpoint, rotate
from llmjobs.webhooks.schemas import DeliveryView, TryView, WebhookSecret

router = Router()


class EndpointRemoved(Conflict):
    default_code = "endpoint_removed"

    def __init__(self) -> None:
        super().__init__("Its endpoint has been removed, so the event has nowhere to go. You can dismiss it.")


class DeliveryFilter(BaseModel, defer_build=True):
    status: Annotated[Literal["retrying", "undelivered"] | None, Field(description="Both, if left out.")] = None
    tenant: TenantName | None = None
    created_after: Timestamp | None = None
    created_before: Timestamp | None = None

    def index_query(self, call: ApiCall) -> IndexQuery[Delivery]:
        states = [self.status] if self.status else ["retrying", "undelivered"]
        first = id_floor("dlv", self.created_after or 0)
        last = "~" if self.created_before is None else id_floor("dlv", self.created_before)
        return IndexQuery(call.service.table, Delivery, call.scope(self.tenant), states, first, last)


class DeliveryQuery(PageQuery, DeliveryFilter):
    source_id: Annotated[
        Identifier | None, Field(description="Only this job's or batch's events, those that arrived included.")
    ] = None


class BulkDeliveries(BulkRequest, DeliveryFilter):
    source_id: Annotated[Identifier | None, Field(description="Only the events of this job or batch.")] = None

    def named(self, call: ApiCall) -> list[Delivery] | None:
        return deliveries_of(call.service.table, self.source_id) if self.source_id else None


class Redelivery(Input):
    ids: Annotated[
        list[Identifier] | None, Field(max_length=100, description="These deliveries, in place of the latest event's.")
    ] = None


class Rotation(Input):
    keep_old_secret_active_for_24_hours: bool = True


@router.get("/v1/webhook_secret")
def get_webhook_secret(call: ApiCall, query: OnBehalf) -> WebhookSecret:
    """The secret that signs this tenant's `webhook_url` deliveries."""
    return WebhookSecret(secret=own_url_endpoint(call.service.table, query.tenant_for(call)).secret)


@router.post("/v1/webhook_secret/rotate")
def rotate_webhook_secret(call: ApiCall, query: OnBehalf, body: Rotation) -> WebhookSecret:
    """Make a new secret. For 24 hours, events are signed with the old one too."""
    endpoint = own_url_endpoint(call.service.table, query.tenant_for(call))
    return WebhookSecret(
        secret=rotate(call.service.table, endpoint, overlap=body.keep_old_secret_active_for_24_hours).secret
    )


@router.get("/v1/jobs/{job_id}/deliveries")
def list_job_deliveries(call: ApiCall, job_id: str) -> Page[TryView]:
    """The tries to deliver this job's events, oldest first; the latest 1,000."""
    job = find_job(call.service.table, call.caller, job_id)
    tries = [(made, delivery) for delivery in deliveries_of(call.service.table, job.id) for made in delivery.tries]
    return page_of([_try_view(delivery, made) for made, delivery in sorted(tries, key=lambda pair: pair[0].at)[-1000:]])


@router.post("/v1/jobs/{job_id}/redeliver")
def redeliver_job(call: ApiCall, job_id: str, body: Redelivery) -> Page[DeliveryView]:
    """Send this job's latest event again, under the same event id."""
    deliveries = deliveries_of(call.service.table, find_job(call.service.table, call.caller, job_id).id)
    if not deliveries:
        raise Conflict(f"Job {job_id} has no event to send: it has not ended, or has no webhook.", code="no_event")
    if body.ids is None:
        chosen = [each for each in deliveries if each.sequence == deliveries[-1].sequence]
    else:
        chosen = [each for each in deliveries if each.id in body.ids]
    now = call.service.clock.now()
    reachable = [each for each in chosen if not endpoint_is_removed(call.service, each, now)]
    if chosen and not reachable:
        raise EndpointRemoved
    return page_of([_view(redeliver(call.service, each)) for each in reachable])


@router.get("/v1/deliveries")
def list_deliveries(call: ApiCall, query: DeliveryQuery) -> Page[DeliveryView]:
    """Events that have not reached their receiver, newest first."""
    index = query.index_query(call)
    if query.source_id is None:
        deliveries, has_more = index.page(query.after, query.limit)
    else:
        found = [
            each
            for each in deliveries_of(call.service.table, query.source_id)
            if index.owner in (None, each.tenant)
            and query.status in (None, each.status)
            and index.first <= each.id < min(index.last, query.after or "~")
        ]
        found.sort(key=lambda each: each.id, reverse=True)
        deliveries, has_more = found[: query.limit], len(found) > query.limit
    now = call.service.clock.now()
    views = [_view(each, endpoint_removed=endpoint_is_removed(call.service, each, now)) for each in deliveries]
    return page_of(views, has_more=has_more)


@router.post("/v1/bulk/redeliver", parameters=[IDEMPOTENCY_KEY])
def redeliver_many(call: ApiCall, body: BulkDeliveries) -> BulkResult:
    """Send again, now, the events that have not reached their receiver, and are not being sent again already."""
    now = call.service.clock.now()

    def wanted(delivery: Delivery) -> bool:
        if endpoint_is_removed(call.service, delivery, now):
            raise EndpointRemoved
        return delivery.status != "pending"

    index = body.index_query(call)
    return act_on_slice(call, body, index, wanted, partial(redeliver, call.service), named=body.named(call))


@router.post("/v1/bulk/dismiss", parameters=[IDEMPOTENCY_KEY])
def dismiss_many(call: ApiCall, body: BulkDeliveries) -> BulkResult:
    """Take the events whose endpoint has been removed off the list of those that have not arrived."""
    index, wanted = body.index_query(call), partial(endpoint_is_removed, call.service, since=call.service.clock.now())
    return act_on_slice(call, body, index, wanted, partial(dismiss, call.service), named=body.named(call))


def _try_view(delivery: Delivery, made: Try) -> TryView:
    return TryView(
        event_id=delivery.event_id,
        event_type=delivery.type,
        url=made.url or delivery.url,
        created_at=int(made.at),
        duration_ms=round(made.seconds * 1000),
        status_code=made.status_code,
        success=made.succeeded,
        reply=made.reply,
        error=made.error,
    )


def _view(delivery: Delivery, *, endpoint_removed: bool = False) -> DeliveryView:
    last_try = _try_view(delivery, delivery.tries[-1]) if delivery.tries else None
    return DeliveryView(
        id=delivery.id,
        tenant=delivery.tenant,
        source_id=delivery.source,
        event_id=delivery.event_id,
        event_type=delivery.type,
        url=last_try.url if last_try else delivery.url,
        status=delivery.status,
        created_at=int(delivery.created_at),
        next_try_at=int(delivery.next_at) if delivery.is_open else None,
        tries=len(delivery.tries),
        last_try=last_try,
        endpoint_removed=endpoint_removed,
    )
