"""One event loop for outgoing HTTP. Unlike a blocked thread, a call on it can be cut off at any moment."""

import asyncio
import ssl
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

import anyio
import httpx2

Result = TypeVar("Result")

_loop = asyncio.new_event_loop()
threading.Thread(target=_loop.run_forever, name="http", daemon=True).start()


def start(call: Coroutine[Any, Any, Result]) -> Future[Result]:
    """Cancelling the future cancels the call and closes its connection."""
    return asyncio.run_coroutine_threadsafe(call, _loop)


@cache
def tls_context() -> ssl.SSLContext:
    """One for all clients, as reading the root certificates takes as long as several whole jobs."""
    return httpx2.create_ssl_context()


def warm_up() -> None:
    """Load what httpx leaves until its first request."""
    tls_context()
    start(anyio.sleep(0)).result()
