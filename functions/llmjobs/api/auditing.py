"""Which requests go into the audit trail. It goes by rule, so that a new route cannot forget to."""

from collections.abc import Mapping
from typing import Any

from llmjobs.api.router import ApiCall, Route
from llmjobs.audit.trail import audited
from llmjobs.shapes import BulkResult

_WEIGHTY = ("/v1/bulk/", "/v1/webhook_", "/v1/schedules")


def is_audited(route: Route) -> bool:
    if route.method == "GET" or route.path.endswith("/test"):
        return False
    is_weighty = route.method in ("PUT", "DELETE") or route.path.startswith(_WEIGHTY)
    return is_weighty or route.access == "admin"


def invoke(route: Route, call: ApiCall, ids: Mapping[str, str]) -> Any:
    arguments = route.arguments(call, ids)
    body = arguments.get("body")
    if not is_audited(route) or getattr(body, "dry_run", False):
        return route.function(call, **arguments)
    action, fields = f"{route.method} {route.path}", sorted(body.model_fields_set) if body else []
    subject = "/".join(arguments[name] for name in ids) or None
    with audited(call.service, call.caller, action, subject, fields, _owner(call, subject, arguments)) as effect:
        result = route.function(call, **arguments)
        effect.subject = effect.subject or getattr(result, "id", None)
        if isinstance(result, BulkResult):
            # A repeat gives the first try's ids, and reaches nobody.
            effect.count = len(result.ids) if call.tenants_reached else 0
        effect.tenants = [each for each in (*call.tenants_reached, getattr(result, "tenant", None)) if each]
        effect.erasure_id = result.erasure.id if hasattr(result, "erasure") else None
    return result


def _owner(call: ApiCall, subject: str | None, arguments: Mapping[str, Any]) -> str | None:
    """The tenant whose thing the request is about. It is looked up first, as a deleted thing can no longer say."""
    if not call.caller.is_admin:
        return call.caller.tenant
    if named := getattr(arguments.get("query") or arguments.get("body"), "tenant", None):
        return str(named)
    from llmjobs.search.things import by_id  # Kept out of the cold start.

    found = by_id(call.service, call.caller, subject or "")
    return found.tenant if found else None
