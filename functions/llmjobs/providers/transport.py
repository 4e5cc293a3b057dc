"""The HTTP call to a provider, through the OpenAI SDK with its own retries off."""

import asyncio
import socket
import threading
import time
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

import httpx2
import openai
from openai.providers import bedrock

from llmjobs import event_loop, jsontext, limits
from llmjobs.config import Provider
from llmjobs.protocols.streams import Assembler, assembler_for
from llmjobs.service import Service

# Without traffic, network gear between Lambda and the provider may drop the connection of a long call.
_KEEP_ALIVE = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)] + (
    [(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60)] if hasattr(socket, "TCP_KEEPIDLE") else []
)
# Waking for an event costs more than parsing it, so the readers of all streams together wake about this often.
_WAKES_PER_SECOND = 250
_LONGEST_REST = 0.2
_CAUGHT_UP_SECONDS = 0.002
# A faster stream fills its reads anyway, and resting would hold it back.
_RESTING_BYTES_PER_SECOND = 100_000
_streams: set[Assembler] = set()
_LOOP_ROUNDS_PER_START = 4
_JUST_ANSWERED_SECONDS = 1


@dataclass
class Reply:
    """Filled as the call goes on, so that what arrived is known even if the call is cut off."""

    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    content: bytearray = field(default_factory=bytearray)
    stream: Assembler | None = None
    broke: Literal["unreachable", "cut", "timeout", "too_large"] | None = None


class Transport:
    def __init__(self, service: Service) -> None:
        self._providers = service.config.providers
        self._clients: dict[tuple[str, str | None], openai.AsyncOpenAI] = {}
        self._lock = threading.Lock()
        self._starting = asyncio.Lock()
        self._answered_at: deque[float] = deque(maxlen=100)

    def wait_for_turn(self) -> None:
        """Lets a burst start no faster than the loop runs, or dozens of calls would go before it reads the first 429.

        A call that takes the place of one just answered adds no load, and is spared the wait's CPU time.
        """
        with suppress(IndexError):
            if time.monotonic() - self._answered_at.pop() < _JUST_ANSWERED_SECONDS:
                return

        async def turn() -> None:
            async with self._starting:
                for _ in range(_LOOP_ROUNDS_PER_START):
                    await asyncio.sleep(0)

        event_loop.start(turn()).result()

    def start(self, provider: str, key: str | None, endpoint: str, body: bytes) -> tuple[Reply, Future[None]]:
        with self._lock:
            if (provider, key) not in self._clients:
                self._clients[provider, key] = _connect(self._providers[provider], key)
        reply = Reply()

        async def call() -> None:
            await _call(self._clients[provider, key], endpoint, body, reply)
            if reply.status == 200:
                self._answered_at.append(time.monotonic())

        return reply, event_loop.start(call())


def _connect(provider: Provider, key: str | None) -> openai.AsyncOpenAI:
    pool = httpx2.AsyncHTTPTransport(
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=50), socket_options=_KEEP_ALIVE
    )
    http = httpx2.AsyncClient(transport=pool, follow_redirects=False)
    # The caller holds the deadline: a time-out for each read would let a dripping reply go on for ever.
    timeout = httpx2.Timeout(None, connect=10)
    headers = provider.headers
    if provider.bedrock_region:
        signed = bedrock(region=provider.bedrock_region, base_url=provider.base_url, api_key=None)
        return openai.AsyncOpenAI(
            provider=signed, http_client=http, timeout=timeout, max_retries=0, default_headers=headers
        )
    return openai.AsyncOpenAI(
        base_url=provider.base_url,
        api_key=key or "none",
        http_client=http,
        timeout=timeout,
        max_retries=0,
        default_headers=headers,
    )


async def _call(client: openai.AsyncOpenAI, endpoint: str, body: bytes, reply: Reply) -> None:
    try:
        response = await client.post(endpoint.removeprefix("/v1"), cast_to=httpx2.Response, content=body, stream=True)
    except openai.APIStatusError as error:
        reply.status, reply.headers = error.status_code, error.response.headers
        with suppress(httpx2.ResponseNotRead):  # The SDK gives up on a 429 whose body is slow to come.
            reply.content += error.response.content
        return
    except (openai.APIConnectionError, httpx2.HTTPError) as error:
        never_sent = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
        reply.broke = "unreachable" if never_sent else "cut"
        return
    reply.status, reply.headers = response.status_code, response.headers
    try:
        if response.headers.get("content-type", "").lower().startswith("text/event-stream"):
            await _read_events(response, endpoint, reply)
        else:
            await _read_whole(response, reply)
    except (httpx2.HTTPError, OSError, ValueError, RecursionError):
        reply.broke = "cut"
    finally:
        _streams.discard(reply.stream)
        await asyncio.shield(response.aclose())


async def _read_whole(response: httpx2.Response, reply: Reply) -> None:
    async for part in response.aiter_bytes():
        reply.content += part
        if len(reply.content) > limits.ANSWER_BYTES:
            reply.broke = "too_large"
            return


async def _read_events(response: httpx2.Response, endpoint: str, reply: Reply) -> None:
    reply.stream = stream = assembler_for(endpoint)
    _streams.add(stream)
    size = 0
    started = asked_at = time.monotonic()
    async for event in httpx2.EventSource(response, max_event_size=limits.ANSWER_BYTES):
        now = time.monotonic()
        if event.data.startswith("[DONE]"):
            return
        if event.data and isinstance(parsed := jsontext.parse_lenient(event.data), dict):
            stream.add(parsed)
        # Each event repeats an envelope that is many times the size of its text.
        if (size := size + len(event.data)) > 4 * limits.ANSWER_BYTES:
            reply.broke = "too_large"
        if stream.ended or reply.broke:
            return
        if now - asked_at > _CAUGHT_UP_SECONDS and size < (now - started) * _RESTING_BYTES_PER_SECOND:
            await asyncio.sleep(min(_LONGEST_REST, len(_streams) / _WAKES_PER_SECOND))
        asked_at = time.monotonic()
