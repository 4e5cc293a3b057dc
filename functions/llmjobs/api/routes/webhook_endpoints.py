"""/v1/webhook_endpoints, as in OpenAI's API."""

from typing import Literal, get_args

from llmjobs.api.on_behalf import OnBehalf
from llmjobs.api.router import IDEMPOTENCY_KEY, ApiCall, Router
from llmjobs.errors import Conflict, NotFound, RequestError
from llmjobs.guard import check_at_submit
from llmjobs.idempotency import REPEAT_SECONDS, filled, once
from llmjobs.ids import new_id
from llmjobs.shapes import Deleted, Input, Output, Page, PageQuery, page_of
from llmjobs.webhooks.deliveries import event_body
from llmjobs.webhooks.endpoints import (
    OWN_URL,
    WebhookEndpoint,
    add_endpoint,
    endpoint_key,
    endpoints_of,
    new_secret,
    rotate,
)
from llmjobs.webhooks.schemas import (
    EndpointChange,
    EndpointTest,
    EndpointView,
    EndpointWithSecret,
    EventType,
    NewEndpoint,
)

router = Router()


class EndpointQuery(PageQuery, OnBehalf):
    pass


class EndpointRotation(Input):
    keep_old_secret_active_for_24_hours: bool = False


class TestRequest(Input):
    event_type: EventType


class EventTypes(Output):
    object: Literal["list"] = "list"
    data: list[str]


@router.get("/v1/webhook_event_types")
def list_event_types(call: ApiCall) -> EventTypes:
    """The events that an endpoint can take."""
    return EventTypes(data=list(get_args(EventType)))


@router.post("/v1/webhook_endpoints", parameters=[IDEMPOTENCY_KEY])
def create_endpoint(call: ApiCall, query: OnBehalf, body: NewEndpoint) -> EndpointWithSecret:
    """Send these kinds of event, for all of this tenant's work, to a URL. The secret is shown only here."""
    tenant = query.tenant_for(call)
    check_at_submit(call.service, body.url, "url")
    now = call.service.clock.now()
    endpoint = WebhookEndpoint(
        id=new_id("we", now), tenant=tenant, created_at=now, secret=new_secret(), **body.model_dump()
    )
    table = call.service.table
    made = once(
        table,
        call.receipt(tenant),
        make=lambda receipt: add_endpoint(table, endpoint, *filled(receipt, endpoint.id, now + REPEAT_SECONDS)),
        find=lambda endpoint_id: table.get(WebhookEndpoint, endpoint_key(tenant, endpoint_id)),
    )
    if made.was_rotated:
        message = f"This idempotency key made {made.id}, whose secret has since been rotated. It is not shown again."
        raise Conflict(message, param="idempotency_key", code="idempotency_key_reused")
    return _with_secret(made)


@router.get("/v1/webhook_endpoints")
def list_endpoints(call: ApiCall, query: EndpointQuery) -> Page[EndpointView]:
    """This tenant's endpoints, newest first."""
    found = [each for each in reversed(_all(call, query.tenant_for(call))) if each.id < (query.after or "~")]
    return page_of([_view(each) for each in found[: query.limit]], has_more=len(found) > query.limit)


@router.get("/v1/webhook_endpoints/{endpoint_id}")
def get_endpoint(call: ApiCall, endpoint_id: str, query: OnBehalf) -> EndpointView:
    """An endpoint, without its secret."""
    return _view(_find(call, endpoint_id, query))


@router.post("/v1/webhook_endpoints/{endpoint_id}")
def update_endpoint(call: ApiCall, endpoint_id: str, query: OnBehalf, body: EndpointChange) -> EndpointView:
    """Change an endpoint. Events that are still being tried go to its new URL."""
    endpoint, changes = _find(call, endpoint_id, query), body.model_dump(exclude_none=True)
    if body.url:
        check_at_submit(call.service, body.url, "url")
    return _view(call.service.table.change(endpoint, lambda endpoint: endpoint.but(**changes))[1])


@router.delete("/v1/webhook_endpoints/{endpoint_id}")
def delete_endpoint(call: ApiCall, endpoint_id: str, query: OnBehalf) -> Deleted:
    """Remove an endpoint. Events that are still being tried end as undelivered."""
    call.service.table.delete([_find(call, endpoint_id, query).key])
    return Deleted(id=endpoint_id, object="webhook_endpoint.deleted")


@router.post("/v1/webhook_endpoints/{endpoint_id}/rotate_secret")
def rotate_endpoint_secret(
    call: ApiCall, endpoint_id: str, query: OnBehalf, body: EndpointRotation
) -> EndpointWithSecret:
    """Make a new secret."""
    return _with_secret(
        rotate(call.service.table, _find(call, endpoint_id, query), overlap=body.keep_old_secret_active_for_24_hours)
    )


@router.post("/v1/webhook_endpoints/{endpoint_id}/test")
def send_test_event(call: ApiCall, endpoint_id: str, query: OnBehalf, body: TestRequest) -> EndpointTest:
    """Send a signed sample event now, once, and report the receiver's status."""
    from llmjobs.webhooks.sender import Sender  # Slow to import, and no other route needs it.

    endpoint, now = _find(call, endpoint_id, query), call.service.clock.now()
    event_id, family = new_id("evt", now), body.event_type.partition(".")[0]
    sample = {"id": f"{'resp' if family == 'response' else family}_test", "metadata": {}}
    content = event_body(event_id, body.event_type, now, 0, sample)
    made = call.service.shared(Sender).send(endpoint.url, event_id, content, endpoint.secrets_at(now))
    if made.status_code is None:
        raise RequestError(f"The endpoint's url could not be reached. {made.error}", param="url", code="unreachable")
    return EndpointTest(webhook_endpoint_id=endpoint.id, event_type=body.event_type, status_code=made.status_code)


def _all(call: ApiCall, tenant: str) -> list[WebhookEndpoint]:
    endpoints = endpoints_of(call.service, tenant, since=call.service.clock.now())
    return [each for each in endpoints.values() if each.id != OWN_URL]


def _find(call: ApiCall, endpoint_id: str, query: OnBehalf) -> WebhookEndpoint:
    endpoint = call.service.table.get(WebhookEndpoint, endpoint_key(query.tenant_for(call), endpoint_id))
    if endpoint is None or endpoint.id == OWN_URL:
        raise NotFound(f"There is no webhook endpoint {endpoint_id}.", param="endpoint_id")
    return endpoint


def _view(endpoint: WebhookEndpoint) -> EndpointView:
    shown = endpoint.model_dump(include={"id", "name", "url", "event_types"})
    return EndpointView(
        **shown, created_at=int(endpoint.created_at), signing_secret_hint=f"whsec_…{endpoint.secret[-4:]}"
    )


def _with_secret(endpoint: WebhookEndpoint) -> EndpointWithSecret:
    return EndpointWithSecret(**_view(endpoint).model_dump(), signing_secret=endpoint.secret)
