"""Routes, and how a gateway event reaches one. A route's signature says what it takes and gives.

    @router.post("/v1/things/{thing_id}/rename", status=202)
    def rename(call: Call, thing_id: str, query: SomeQuery, body: SomeInput) -> Thing: ...

The function's docstring and models become its OpenAPI description.
"""

import base64
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeVar, get_type_hints
from urllib.parse import parse_qsl

from aws_lambda_powertools.utilities.data_classes import APIGatewayProxyEventV2

from llmjobs import jsontext, limits
from llmjobs.errors import Forbidden, NotFound, RequestError, TooLarge
from llmjobs.service import Service
from llmjobs.shapes import validate
from llmjobs.tenants.keys import ApiKey

Access = Literal["public", "member", "admin"]
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Raw:
    """A reply that is not one of our JSON models."""

    body: bytes = b""
    content_type: str = "application/json"
    status: int | None = None


@dataclass
class Call:
    service: Service
    event: APIGatewayProxyEventV2
    caller: ApiKey
    return_by: float
    reply_headers: dict[str, str] = field(default_factory=dict)

    def header(self, name: str) -> str | None:
        return self.event.headers.get(name)

    @cached_property
    def content(self) -> bytes:
        body = self.event.body or ""
        return base64.b64decode(body) if self.event.is_base64_encoded else body.encode("utf-8", "surrogatepass")

    def json(self) -> dict[str, Any]:
        """The body, whatever content type it claims: plain `curl -d` calls JSON a form."""
        if len(self.content) > limits.REQUEST_BYTES:
            raise TooLarge(f"The body is {len(self.content):,} bytes; the limit is {limits.REQUEST_BYTES:,}.")
        value = jsontext.parse_strict(self.content) if self.content.strip() else {}
        if not isinstance(value, dict):
            raise RequestError("The body must be a JSON object.", code="invalid_json")
        return value

    @property
    def longest_wait(self) -> float:
        """What is left of the function's time, less some to answer in. Running out would be a 5xx."""
        return min(limits.WAIT_SECONDS, self.return_by - self.service.clock.now() - 4)

    def scope(self, tenant: str | None) -> str | None:
        """Whose records a list covers: a member's own; for an admin, those of `tenant` or else everyone's (None)."""
        if self.caller.is_admin:
            return tenant
        if tenant not in (None, self.caller.tenant):
            raise Forbidden("Only an admin key may name another tenant.", param="tenant")
        return self.caller.tenant


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    function: Callable[..., Any]
    access: Access
    status: int
    # Merged into the OpenAPI operation, for what a signature cannot say.
    openapi: Mapping[str, Any]

    @cached_property
    def hints(self) -> dict[str, Any]:
        return get_type_hints(self.function)

    def match(self, path: str) -> dict[str, str] | None:
        pattern, given = self.path.split("/"), path.split("/")
        if len(pattern) != len(given):
            return None
        pairs = list(zip(pattern, given, strict=True))
        if any(part != text for part, text in pairs if not part.startswith("{")):
            return None
        return {part[1:-1]: text for part, text in pairs if part.startswith("{")}

    def arguments(self, call: Call, ids: Mapping[str, str]) -> dict[str, Any]:
        """What the function takes after `call`, checked."""
        arguments: dict[str, Any] = dict(ids)
        for name, text in ids.items():
            if not re.fullmatch(r"[A-Za-z0-9_.-]{1,100}", text):
                raise NotFound(f"{name} is not a valid id.", param=name)
        if "query" in self.hints:
            pairs = parse_qsl(call.event.get("rawQueryString", ""), keep_blank_values=True)
            arguments["query"] = validate(self.hints["query"], dict(pairs))
        if "body" in self.hints:
            arguments["body"] = validate(self.hints["body"], call.json())
        return arguments


class Router:
    def __init__(self) -> None:
        self.routes: list[Route] = []

    def route(
        self, method: str, path: str, *, access: Access = "member", status: int = 200, **openapi: Any
    ) -> Callable[[Function], Function]:
        def register(function: Function) -> Function:
            self.routes.append(Route(method, path, function, access, status, openapi))
            return function

        return register

    def get(self, path: str, **options: Any) -> Callable[[Function], Function]:
        return self.route("GET", path, **options)

    def post(self, path: str, **options: Any) -> Callable[[Function], Function]:
        return self.route("POST", path, **options)

    def delete(self, path: str, **options: Any) -> Callable[[Function], Function]:
        return self.route("DELETE", path, **options)
