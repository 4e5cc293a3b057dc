"""Routes, and how a gateway event reaches one. A route's signature says what it takes and gives.

    @router.post("/v1/things/{thing_id}/rename", status=202)
    def rename(call: Call, thing_id: str, query: SomeQuery, body: SomeInput) -> Thing: ...

The function's docstring and models become its OpenAPI description.
"""

import base64
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Protocol, TypeVar, get_type_hints
from urllib.parse import parse_qsl, unquote, urlencode

from aws_lambda_powertools.utilities.data_classes import APIGatewayProxyEventV2

from llmjobs import jsontext, limits, telemetry
from llmjobs.errors import Forbidden, NotFound, RequestError, TooLarge
from llmjobs.held import RequestSeat, RequestSeats
from llmjobs.idempotency import Receipt, blank_receipt
from llmjobs.protocols.serving import error_body
from llmjobs.service import Service
from llmjobs.shapes import ErrorDetail, validate
from llmjobs.tags.shapes import TAGS_HEADER, tags_in_header
from llmjobs.tenants.keys import ApiKey

Access = Literal["public", "member", "admin"]
Function = TypeVar("Function", bound=Callable[..., Any])
IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "schema": {"type": "string", "minLength": 1, "maxLength": limits.IDEMPOTENCY_KEY_CHARS},
}


@dataclass(frozen=True)
class Raw:
    """A reply that is not one of our JSON models."""

    body: bytes = b""
    content_type: str = "application/json"
    status: int | None = None
    # What follows `body`, which the streaming address sends as it comes. The status has gone, so it must not raise.
    rest: Iterator[bytes] | None = None


class CallerConnection(Protocol):
    """The way to a caller at the streaming address."""

    def begin(self, status: int, headers: Mapping[str, str]) -> None: ...

    def write(self, part: bytes) -> None: ...

    def has_gone(self) -> bool: ...


def detail_of(error: RequestError) -> dict[str, Any]:
    message = jsontext.repair(error.message)
    return ErrorDetail(message=message, type=error.type, param=error.param, code=error.code).model_dump()


@dataclass
class ApiCall:
    service: Service
    event: APIGatewayProxyEventV2
    caller: ApiKey
    return_by: float
    reply_headers: dict[str, str] = field(default_factory=dict)
    # The endpoint whose provider's shape an error takes, where the path does not say.
    endpoint: str | None = None
    connection: CallerConnection | None = None
    # Those whose things a bulk action has reached, for the audit trail.
    tenants_reached: set[str] = field(default_factory=set)
    _seat: RequestSeat | None = None
    _seated_at: float = 0

    @property
    def headers(self) -> Mapping[str, str]:
        return self.event.headers

    def header(self, name: str) -> str | None:
        return self.headers.get(name)

    @property
    def path(self) -> str:
        return self.event.raw_path.rstrip("/") or "/"

    def link_to(self, path: str, **query: object) -> str:
        """Relative, so that it holds behind any domain or prefix."""
        given = urlencode({name: str(value) for name, value in query.items() if value})
        return "../" * (self.event.raw_path.count("/") - 1) + path[1:] + (given and f"?{given}")

    def error(self, error: RequestError) -> Raw:
        request_id = telemetry.request_id.get() or ""
        body = error_body(self.endpoint or self.path, self.headers, error.status, detail_of(error), request_id)
        return Raw(jsontext.dump_repaired(body), status=error.status)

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

    def receipt(self, tenant: str) -> Receipt | None:
        """For an operator's action on `tenant`, if it has an idempotency key. Only the same API key can repeat it."""
        return blank_receipt(f"{tenant}{self.path}/{self.caller.id}", self.header("idempotency-key"), self.json())

    @property
    def can_stream(self) -> bool:
        return self.connection is not None

    def has_gone(self) -> bool:
        """Whether the caller is known to have hung up. AWS may never say."""
        return self.connection is not None and self.connection.has_gone()

    @property
    def answer_by(self) -> float:
        """The end of the function's time, less some to answer in. Running out would be a 5xx."""
        return self.return_by - 4

    @property
    def longest_wait(self) -> float:
        return min(limits.WAIT_SECONDS, self.answer_by - self.service.clock.now())

    def take_seat(self, earlier: str | None = None) -> bool:
        """Whether this request may be held. `earlier` is what `pass_seat_on` gave the one before it."""
        if self._seat is None:
            seats = self.service.shared(RequestSeats)
            self._seat = seats.take(self.caller.tenant, RequestSeat.named(earlier) if earlier else None)
            self._seated_at = self.service.clock.now()
        if self._seat is None:
            self.reply_headers["retry-after"] = "2"
            telemetry.log("request.not_held", tenant=self.caller.tenant)
        return self._seat is not None

    def keep_seat(self) -> None:
        """For a request that is held for longer than a seat lasts. One that has lost its seat still goes on."""
        if self._seat and (now := self.service.clock.now()) >= self._seated_at + limits.WAIT_SECONDS - 1:
            self._seated_at = now
            with telemetry.tolerated("keep seat"):
                self._seat = self.service.shared(RequestSeats).take(self.caller.tenant, self._seat) or self._seat

    def pass_seat_on(self) -> str | None:
        seat, self._seat = self._seat, None
        return str(seat) if seat else None

    def leave_seat(self) -> None:
        if self._seat:
            with telemetry.tolerated("give back seat"):
                self.service.shared(RequestSeats).give_back(self._seat)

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
    # Its last part is a name of the user's, which may hold any character. The gateway decodes an escaped slash.
    ends_in_name: bool = False

    @cached_property
    def hints(self) -> dict[str, Any]:
        return get_type_hints(self.function)

    def match(self, path: str) -> dict[str, str] | None:
        pattern = self.path.split("/")
        given = path.split("/", len(pattern) - 1 if self.ends_in_name else -1)
        if len(pattern) != len(given):
            return None
        pairs = list(zip(pattern, given, strict=True))
        if any(part != text for part, text in pairs if not part.startswith("{")):
            return None
        return {part[1:-1]: text for part, text in pairs if part.startswith("{")}

    def arguments(self, call: ApiCall, ids: Mapping[str, str]) -> dict[str, Any]:
        """What the function takes after `call`, checked."""
        arguments: dict[str, Any] = dict(ids)
        for name, text in ids.items():
            if self.ends_in_name:
                arguments[name] = unquote(text)[: limits.MODEL_CHARS + 1]
            elif not re.fullmatch(r"[A-Za-z0-9_.-]{1,100}", text):
                raise NotFound(f"{name} is not a valid id.", param=name)
        if "query" in self.hints:
            pairs = parse_qsl(call.event.get("rawQueryString", ""), keep_blank_values=True)
            arguments["query"] = validate(self.hints["query"], dict(pairs))
        if "body" in self.hints:
            body, header, fields = call.json(), call.header(TAGS_HEADER), self.hints["body"].model_fields
            # A schedule's tags are those of its run. Whatever is no object is left as it is, to be refused.
            work = body if "tags" in fields else body.get("run") if "run" in fields else None
            if header and isinstance(work, dict) and isinstance(own := work.get("tags", {}), dict):
                work["tags"] = tags_in_header(header) | own
            arguments["body"] = validate(self.hints["body"], body)
        return arguments


class Router:
    def __init__(self) -> None:
        self.routes: list[Route] = []

    def route(
        self,
        method: str,
        path: str,
        *,
        access: Access = "member",
        status: int = 200,
        ends_in_name: bool = False,
        **openapi: Any,
    ) -> Callable[[Function], Function]:
        def register(function: Function) -> Function:
            self.routes.append(Route(method, path, function, access, status, openapi, ends_in_name))
            return function

        return register

    def get(self, path: str, **options: Any) -> Callable[[Function], Function]:
        return self.route("GET", path, **options)

    def post(self, path: str, **options: Any) -> Callable[[Function], Function]:
        return self.route("POST", path, **options)

    def put(self, path: str, **options: Any) -> Callable[[Function], Function]:
        return self.route("PUT", path, **options)

    def patch(self, path: str, **options: Any) -> Callable[[Function], Function]:
        return self.route("PATCH", path, **options)

    def delete(self, path: str, **options: Any) -> Callable[[Function], Function]:
        return self.route("DELETE", path, **options)
