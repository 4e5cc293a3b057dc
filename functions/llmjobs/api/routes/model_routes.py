"""/v1/routes: where each model name leads."""

from llmjobs.api.router import ApiCall, Router
from llmjobs.jobs.waiting.causes import ROUTES
from llmjobs.jobs.waiting.waking import wake
from llmjobs.providers import editing
from llmjobs.providers.registry import Providers
from llmjobs.providers.schemas import RouteRequest, RouteView
from llmjobs.shapes import Deleted, Input, ModelName, Page, page_of, validate

router = Router()


class _Named(Input):
    route: ModelName


@router.get("/v1/routes", access="admin")
def list_routes(call: ApiCall) -> Page[RouteView]:
    """The routes by name, from the settings file and stored."""
    return page_of(list(call.service.shared(Providers).present_catalog().route_views().values()))


@router.put("/v1/routes/{route}", access="admin", ends_in_name=True)
def put_route(call: ApiCall, route: str, body: RouteRequest) -> RouteView:
    """Make or replace a route. It is in force everywhere within 30 s.

    In its name, `*` stands for any text. An exact name goes first, and then the pattern that spells most of the name.
    """
    editing.put_route(call.service, validate(_Named, {"route": route}).route, body.targets)
    wake(call.service, ROUTES)
    return call.service.shared(Providers).catalog().route_views()[route]


@router.delete("/v1/routes/{route}", access="admin", ends_in_name=True)
def delete_route(call: ApiCall, route: str) -> Deleted:
    """Delete a stored route. If the settings file has one of this name, that is in force again."""
    editing.delete_route(call.service, route)
    wake(call.service, ROUTES)
    return Deleted(id=route, object="route")
