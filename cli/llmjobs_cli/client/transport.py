"""Requests to the service: the key, retries, errors and pages."""

import json
import random
import sys
import uuid
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, BinaryIO, TypeVar
from urllib.parse import quote

import httpx2
from pydantic import BaseModel

from llmjobs.limits import MB, PAGE_ITEMS
from llmjobs.shapes import TENANT_HEADER, Health, Page
from llmjobs_cli.client.bridge import sleep
from llmjobs_cli.client.replies import read_reply
from llmjobs_cli.errors import ApiError, CommandError, Unreachable

Model = TypeVar("Model", bound=BaseModel)
Fields = Mapping[str, Any]

LONGEST_PAUSE = 30
# The service's own, and then those of what may refuse in its place: the gateway and the streaming address.
_REQUEST_ID_HEADERS = ("x-request-id", "apigw-requestid", "x-amzn-requestid")


def segment(name: str) -> str:
    """An id or a name as one step of a path, whatever it holds."""
    if not name.strip("."):
        raise CommandError(f"{name!r} is not an id or a name.")
    return quote(name, safe="", errors="replace")


def given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def idempotency_header(key: str | None) -> dict[str, str]:
    """Without a key one is made, so that a call's own retries cannot create its thing twice."""
    return {"idempotency-key": key or str(uuid.uuid4())}


def _trace_header() -> dict[str, str]:
    """A program that has a current span has imported OpenTelemetry itself."""
    trace = sys.modules.get("opentelemetry.trace")
    if trace is None or not (span := trace.get_current_span().get_span_context()).is_valid:
        return {}
    return {"traceparent": f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}"}


class Transport:
    def __init__(self, http: httpx2.Client, url: str, key: str, retries: int, tenant: str | None = None) -> None:
        self._http, self._url, self._retries, self.tenant = http, url, retries, tenant
        self._credentials = {"authorization": f"Bearer {key}"}
        if tenant is not None:
            self._credentials[TENANT_HEADER] = segment(tenant)

    def call(
        self,
        model: type[Model],
        method: str,
        path: str,
        *,
        query: Fields | None = None,
        body: Fields | None = None,
        headers: Mapping[str, str] | None = None,
        repeatable: bool = False,
    ) -> Model:
        """`repeatable` says that sending it twice does no harm, which holds for every GET."""
        request = self._request(method, path, query, body)
        request.headers.update(headers or {})
        return self._parsed(model, self._send(request, repeatable or method == "GET"))

    def post_form(
        self, model: type[Model], path: str, fields: Fields, file: bytes, headers: Mapping[str, str]
    ) -> Model:
        """`headers` must hold an idempotency key, since this is repeated after a failure."""
        headers = {**self._credentials, **headers}
        request = self._http.build_request("POST", self._url + path, data=fields, files={"file": file}, headers=headers)
        return self._parsed(model, self._send(request, repeatable=True))

    def _parsed(self, model: type[Model], reply: httpx2.Response) -> Model:
        try:
            return read_reply(model, reply.content)
        except ValueError:
            raise Unreachable(f"{self._url} did not answer as llmjobs does. Check the URL.") from None

    def pages(self, page: type[Page[Model]], path: str, query: Fields, limit: int | None = None) -> Iterator[Model]:
        query, left = dict(query), limit
        while left is None or left > 0:
            found = self.call(page, "GET", path, query=query | {"limit": min(left or PAGE_ITEMS, PAGE_ITEMS)})
            yield from found.data
            if not found.has_more:
                return
            query["after"], left = found.last_id, left and left - len(found.data)

    @cached_property
    def streaming_url(self) -> str | None:
        return self.call(Health, "GET", "/health").streaming_url

    def events(self, path: str, query: Fields | None = None) -> Generator[tuple[str, str, Any], None, None]:
        """The name, id and data of each server-sent event, from the streaming address. It is tried only once."""
        url = f"{self.streaming_url}{path}"
        try:
            with self._http.stream(
                "GET", url, params=query, headers=self._credentials, follow_redirects=False
            ) as reply:
                if not reply.is_success:
                    reply.read()
                    raise _refusal(reply, self._url)
                events = httpx2.EventSource(reply, max_event_size=None)
                yield from ((event.event, event.id, json.loads(event.data)) for event in events if event.data)
        except (httpx2.HTTPError, ValueError) as error:
            raise Unreachable(f"Cannot read {url}: {str(error) or type(error).__name__}") from None

    def content(self, path: str) -> bytes:
        """A body that the service sends itself if it is small, and otherwise redirects to."""
        reply = self._send(self._request("GET", path), repeatable=True, may_redirect=True)
        return self.download(reply.headers["location"]) if reply.has_redirect_location else reply.content

    def download(self, url: str) -> bytes:
        """The link carries its own permission, and leads to another host, so the key stays out of it."""
        return self._send(self._http.build_request("GET", url), repeatable=True).content

    def put(self, url: str, file: BinaryIO, size: int) -> None:
        """To a link, and so without the key."""
        content, headers = _FromStart(file, size), {"content-length": str(size)}
        self._send(self._http.build_request("PUT", url, content=content, headers=headers), repeatable=True)

    def save(self, path: str, sink: BinaryIO) -> None:
        """Write out the body that `path` redirects to, as it arrives."""
        link = self._send(self._request("GET", path), repeatable=True, may_redirect=True).headers["location"]
        self._send(self._http.build_request("GET", link), repeatable=True, sink=sink)

    def _request(
        self, method: str, path: str, query: Fields | None = None, body: Fields | None = None
    ) -> httpx2.Request:
        headers = {**self._credentials, **_trace_header(), "content-type": "application/json"}
        content = None if body is None else encoded(body)
        return self._http.build_request(method, self._url + path, params=query, content=content, headers=headers)

    def _send(
        self, request: httpx2.Request, repeatable: bool, may_redirect: bool = False, sink: BinaryIO | None = None
    ) -> httpx2.Response:
        tries = 0
        while True:
            pause = 0.25 * 2**tries * random.uniform(0.75, 1)
            failure: CommandError
            try:
                reply = self._http.send(request, follow_redirects=False, stream=sink is not None)
                if sink is not None:
                    _pour(reply, sink)
            except httpx2.RequestError as error:
                origin = f"{request.url.scheme}://{request.url.netloc.decode()}"
                failure = Unreachable(f"Cannot reach {origin}: {str(error) or type(error).__name__}")
                again = repeatable or isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
            else:
                if reply.is_success or (may_redirect and reply.has_redirect_location):
                    return reply
                failure = _refusal(reply, self._url)
                # A 429 without a code is the gateway's throttle. Ours names a cap, which a short pause does not lift.
                again = (failure.status == 429 and not failure.code) or (repeatable and failure.status >= 500)
                if (asked := reply.headers.get("retry-after", "")).isdecimal():
                    pause = max(pause, int(asked))
            if not again or tries >= self._retries:
                raise failure
            sleep(min(pause, LONGEST_PAUSE))
            tries += 1


@dataclass(frozen=True)
class _FromStart:
    """A file as a request body that can be sent again."""

    file: BinaryIO
    size: int

    def __iter__(self) -> Iterator[bytes]:
        self.file.seek(0)
        for start in range(0, self.size, MB):
            wanted = min(MB, self.size - start)
            if len(chunk := self.file.read(wanted)) < wanted:
                raise CommandError("The file changed while it was being uploaded. Upload it again.")
            yield chunk


def _pour(reply: httpx2.Response, sink: BinaryIO) -> None:
    with closing(reply):
        if not reply.is_success:
            reply.read()
            return
        sink.seek(0)
        sink.truncate()
        sink.writelines(reply.iter_bytes())


def encoded(body: Fields) -> bytes:
    try:
        return json.dumps(body, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()
    except ValueError as error:
        raise CommandError(f"The request cannot be sent as JSON: {error}") from None


def _refusal(reply: httpx2.Response, service_url: str) -> ApiError:
    try:
        body = reply.json()
    except ValueError:
        body = None
    request_id = next(filter(None, map(reply.headers.get, _REQUEST_ID_HEADERS)), None)
    error = partial(ApiError, reply.status_code, request_id=request_id)
    match body:
        case {"error": {"code": "unknown_url"}}:
            message = (
                f"The service has no {reply.url.path}. Check that {service_url} (LLMJOBS_URL) is its address "
                "with nothing added, and that it is not older than this client."
            )
            return error(message, code="unknown_url")
        case {"error": {"message": str(message)}}:
            return error(message, code=body["error"].get("code"), param=body["error"].get("param"))
        case {"message": str(message)}:
            return error(message)
    return error(reply.reason_phrase)


class Resource:
    """A group of calls. Each has a file of its own, and an attribute on `Client`."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
