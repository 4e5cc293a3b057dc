"""The API: finds the route, checks the key, and turns results and errors into replies."""

import base64
from dataclasses import replace
from functools import cache
from importlib import import_module
from typing import Any

from aws_lambda_powertools.utilities.data_classes import APIGatewayProxyEventV2
from botocore.exceptions import BotoCoreError, ClientError

from llmjobs import jsontext, telemetry
from llmjobs.api import auditing
from llmjobs.api.on_behalf import as_named_tenant
from llmjobs.api.openapi import describe
from llmjobs.api.router import ApiCall, CallerConnection, Raw, Route, Router
from llmjobs.api.routes import jobs
from llmjobs.aws.records import Key, NewerFormat
from llmjobs.aws.table import Contended
from llmjobs.errors import Forbidden, NotFound, RequestError, Unavailable
from llmjobs.service import Service
from llmjobs.shapes import TENANT_HEADER, Health
from llmjobs.tenants.keys import NOBODY, authenticate
from llmjobs.traces.context import called_with

router = Router()


class WrongMethod(RequestError):
    status = 405
    default_code = "method_not_allowed"


class InternalError(RequestError):
    status = 500
    type = "server_error"
    default_code = "internal_error"


@router.get("/health", access="public")
def health(call: ApiCall) -> Health:
    """Answers 200 once the service can take jobs."""
    table = call.service.table
    table.client.get_item(TableName=table.name, Key=Key("health", "health").wire)
    return Health(streaming_url=call.service.streaming_url, stand_in=call.service.config.stand_in)


@router.get("/openapi.json", access="public", responses={"200": {"description": "This description."}})
def api_description(call: ApiCall) -> Raw:
    """The OpenAPI description."""
    return Raw(jsontext.dump(describe(all_routes())))


_USUAL_ROUTES = [*router.routes, *jobs.router.routes]
# Imported when a request first needs any of them, which keeps them out of most cold starts.
_OTHER_MODULES = (
    "files",
    "batches",
    "workflows",
    "runs",
    "schedules",
    "provider_batches",
    "estimates",
    "responses",
    "calls",
    "messages",
    "streams",
    "deliveries",
    "webhook_endpoints",
    "tenants",
    "usage",
    "providers",
    "provider_keys",
    "model_routes",
    "provider_tests",
    "dead_letters",
    "erasures",
    "audit_log",
    "overview",
    "notices",
    "search",
    "console",
)


@cache
def all_routes() -> list[Route]:
    modules = (import_module(f"llmjobs.api.routes.{name}") for name in _OTHER_MODULES)
    return _USUAL_ROUTES + [route for module in modules for route in module.router.routes]


def respond(service: Service, event: dict[str, Any], return_by: float) -> dict[str, Any]:
    call = ApiCall(service, APIGatewayProxyEventV2(event), NOBODY, return_by)
    reply = _reply(call)
    # Base64 grows a body by a third. As text inside Lambda's JSON reply it could triple, and pass the 6 MB limit.
    body = base64.b64encode(b"".join([reply.body, *(reply.rest or ())])).decode()
    call.leave_seat()
    return {"statusCode": reply.status, "headers": _headers(call, reply), "body": body, "isBase64Encoded": True}


def respond_in_parts(service: Service, event: dict[str, Any], return_by: float, connection: CallerConnection) -> None:
    call = ApiCall(service, APIGatewayProxyEventV2(event), NOBODY, return_by, connection=connection)
    reply = _reply(call)
    connection.begin(reply.status or 200, _headers(call, reply))
    if reply.body or not reply.rest:
        # Lambda never ends a streamed reply that has no body.
        connection.write(reply.body or b"\n")
    for part in reply.rest or ():
        connection.write(part)
    call.leave_seat()


def _reply(call: ApiCall) -> Raw:
    try:
        with called_with(call.header("traceparent") if call.service.config.traces else None):
            return _dispatch(call)
    except RequestError as error:
        if error.status == 409:
            call.reply_headers["x-should-retry"] = "false"
        return call.error(error)
    except (BotoCoreError, ClientError, Contended, NewerFormat) as error:
        telemetry.log_error("request", error)
        return call.error(Unavailable("The service could not reach its storage. Try again."))
    except Exception as error:
        telemetry.log_error("request", error)
        return call.error(InternalError("The service failed. Its log has this request's id."))


def _headers(call: ApiCall, reply: Raw) -> dict[str, str]:
    headers = {
        "content-type": reply.content_type,
        "cache-control": "no-store",
        "x-content-type-options": "nosniff",
        "x-request-id": telemetry.request_id.get() or "",
    }
    return headers | call.reply_headers


def _dispatch(call: ApiCall) -> Raw:
    route, ids = _find(call)
    if route.access != "public":
        key = authenticate(call.service, call.header("authorization"), call.header("x-api-key"))
        call.caller = as_named_tenant(call, key)
    if route.access == "admin" and not call.caller.is_admin:
        acting = f" With {TENANT_HEADER}, this one acts as a member." if call.caller.own_tenant else ""
        raise Forbidden(f"This needs an admin key.{acting}")
    result = auditing.invoke(route, call, ids)
    if isinstance(result, Raw):
        return replace(result, status=result.status or route.status)
    return Raw(result.model_dump_json().encode(), status=route.status)


def _find(call: ApiCall) -> tuple[Route, dict[str, str]]:
    method, path = call.event.http_method, call.path
    matches = _matching(_USUAL_ROUTES, path) or _matching(all_routes(), path)
    if not matches:
        raise NotFound("There is no such path. Most start with one /v1; /openapi.json lists them.", code="unknown_url")
    # A literal path wins over one with an id in that place.
    fewest = min(len(ids) for _, ids in matches)
    by_method = {route.method: (route, ids) for route, ids in matches if len(ids) == fewest}
    if method not in by_method:
        call.reply_headers["allow"] = ", ".join(by_method)
        raise WrongMethod(f"This path takes {' and '.join(by_method)}.")
    return by_method[method]


def _matching(routes: list[Route], path: str) -> list[tuple[Route, dict[str, str]]]:
    return [(route, ids) for route in routes if (ids := route.match(path)) is not None]
