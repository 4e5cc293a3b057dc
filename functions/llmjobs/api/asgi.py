"""The API as a web app, which the Lambda Web Adapter calls. Each request becomes the HTTP API's kind of event."""

import asyncio
import base64
import json
import threading
import time
import uuid
from collections.abc import Awaitable, Callable, Mapping, MutableMapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from llmjobs.aws import layout

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

# The adapter passes the invocation's id and deadline in this.
CONTEXT_HEADER = "x-amzn-lambda-context"
# Lambda sends one request at a time, and `llmjobs dev` many.
_THREADS = 1000
# For uvicorn: plain HTTP, with no request logged and no proxy believed.
SERVER_SETTINGS: Mapping[str, Any] = {
    "interface": "asgi3",
    "lifespan": "off",
    "ws": "none",
    "access_log": False,
    "server_header": False,
    "proxy_headers": False,
}


class Invocation:
    def __init__(self, told: str) -> None:
        context = json.loads(told)
        self.aws_request_id: str = context.get("request_id") or str(uuid.uuid4())
        self._deadline = context.get("deadline") or (time.time() + layout.STREAMER_TIMEOUT) * 1000

    def get_remaining_time_in_millis(self) -> int:
        return int(self._deadline - time.time() * 1000)


class _Connection:
    """The request's thread writes through this, and waits while the caller is slow to read."""

    def __init__(self, send: Send) -> None:
        self._send, self._loop = send, asyncio.get_running_loop()
        self._gone = threading.Event()

    def begin(self, status: int, headers: Mapping[str, str]) -> None:
        pairs = [(name.encode(), value.encode()) for name, value in headers.items()]
        self._tell({"type": "http.response.start", "status": status, "headers": pairs})

    def write(self, part: bytes) -> None:
        self._tell({"type": "http.response.body", "body": part, "more_body": True})

    def has_gone(self) -> bool:
        return self._gone.is_set()

    async def watch(self, receive: Receive) -> None:
        """After the request's body, the only message is that the connection has closed."""
        await receive()
        self._gone.set()

    def _tell(self, message: Message) -> None:
        async def tell() -> None:
            await self._send(message)

        asyncio.run_coroutine_threadsafe(tell(), self._loop).result()


class WebApp:
    def __init__(self, handler: Callable[[dict[str, Any], Invocation], object]) -> None:
        self._handler, self._threads = handler, ThreadPoolExecutor(_THREADS)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if (body := await _body(receive)) is None:
            return
        connection, event = _Connection(send), _event(scope, body)
        invocation = Invocation(event["headers"].pop(CONTEXT_HEADER, "{}"))
        watch = asyncio.create_task(connection.watch(receive))
        try:
            await asyncio.wrap_future(
                self._threads.submit(self._handler, event | {"connection": connection}, invocation)
            )
        finally:
            watch.cancel()
        # Last of all, since Lambda freezes the process once the reply has ended.
        with suppress(OSError):
            await send({"type": "http.response.body"})


async def _body(receive: Receive) -> bytes | None:
    """None if the caller went away first. The gateway has bounded its size."""
    parts = []
    while (message := await receive())["type"] == "http.request":
        parts.append(message.get("body", b""))
        if not message.get("more_body"):
            return b"".join(parts)
    return None


def _event(scope: Message, body: bytes) -> dict[str, Any]:
    return {
        "rawPath": scope["raw_path"].decode("latin-1"),
        "rawQueryString": scope["query_string"].decode("latin-1"),
        "headers": _headers(scope),
        "requestContext": {"http": {"method": scope["method"]}},
        "body": base64.b64encode(body).decode(),
        "isBase64Encoded": True,
    }


def _headers(scope: Message) -> dict[str, str]:
    """As the HTTP API gives them, with commas between the values of one name."""
    values: dict[str, list[str]] = {}
    for name, value in scope["headers"]:
        values.setdefault(name.decode("latin-1"), []).append(value.decode("latin-1"))
    # A caller may have sent one of its own, which the adapter's follows.
    return {name: each[-1] if name == CONTEXT_HEADER else ",".join(each) for name, each in values.items()}
