"""Runs the client's plain code inside an event loop, so that `AsyncClient` needs no code of its own for any call.

The code runs in a greenlet. Wherever it would block, on the network or in `sleep`, it hands an awaitable to the
coroutine that started it, and goes on with the result. Exceptions, a cancel among them, travel the same way.
"""

import asyncio
import contextvars
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import TypeVar, cast

import httpx2
from greenlet import getcurrent, greenlet

Result = TypeVar("Result")


_is_bridged = contextvars.ContextVar("is_bridged", default=False)


async def run(work: Callable[[], Result]) -> Result:
    child = greenlet(work)
    child.gr_context = contextvars.copy_context()
    child.gr_context.run(_is_bridged.set, True)
    given = child.switch()
    while not child.dead:
        try:
            result = await given
        except BaseException as error:
            given = child.throw(error)
        else:
            given = child.switch(result)
    return cast(Result, given)


def _await(awaitable: Awaitable[Result]) -> Result:
    parent = getcurrent().parent
    assert parent, "only code that `run` started can wait for a coroutine"
    return cast(Result, parent.switch(awaitable))


def sleep(seconds: float) -> None:
    """The client's code uses this in place of `time.sleep`, which would stop the whole loop."""
    if _is_bridged.get():
        _await(asyncio.sleep(seconds))
    else:
        time.sleep(seconds)


class ThroughLoop(httpx2.BaseTransport):
    def __init__(self, http: httpx2.AsyncClient) -> None:
        self._http = http

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        assert isinstance(request.stream, httpx2.SyncByteStream)
        sent = httpx2.Request(
            request.method,
            request.url,
            headers=request.headers,
            stream=_Upload(request.stream),
            extensions=request.extensions,
        )
        reply = _await(self._http.send(sent, stream=True, follow_redirects=False))
        assert isinstance(reply.stream, httpx2.AsyncByteStream)
        return httpx2.Response(reply.status_code, headers=reply.headers, stream=_Download(reply.stream))


class _Upload(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.SyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self._stream:
            yield chunk


class _Download(httpx2.SyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    def __iter__(self) -> Iterator[bytes]:
        chunks = aiter(self._stream)
        while (chunk := _await(anext(chunks, None))) is not None:
            yield chunk

    def close(self) -> None:
        _await(self._stream.aclose())
