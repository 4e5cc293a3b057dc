"""Spans as plain data, and the queue that takes them to the tracer. Nothing here waits for a collector."""

import base64
import json
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from typing import NamedTuple

from llmjobs.aws import layout
from llmjobs.portions import in_portions
from llmjobs.service import Service
from llmjobs.tally import Tally
from llmjobs.telemetry import log, tolerated
from llmjobs.traces.context import SpanIds

# None stands for an attribute that is left out.
Attributes = Mapping[str, str | float | list[str] | None]

_SPANS_PER_MESSAGE = 100
_GATHERING_SECONDS = 2
_MOST_GATHERED = 20_000


class Span(NamedTuple):
    ids: SpanIds
    name: str
    started_at: float
    ended_at: float
    # Ids, names, codes and numbers only. An error's message may quote a prompt.
    attributes: Attributes
    # The code of its error, if it failed.
    error: str | None = None
    is_call: bool = False


def usage_attributes(usage: Tally) -> Attributes:
    """Not under `gen_ai.`, where a backend would add them to those of the calls below."""
    return {f"llmjobs.usage.{name}": figure for name, figure in usage.figures().items() if figure}


def owner_attributes(tenant: str, tags: Mapping[str, str]) -> Attributes:
    return {"llmjobs.tenant": tenant} | {f"llmjobs.tag.{name}": value for name, value in tags.items()}


def pack(spans: Sequence[Span]) -> str:
    return base64.b64encode(zlib.compress(json.dumps(spans).encode(), 1)).decode()


def unpack(body: str) -> list[Span]:
    return [Span(SpanIds(*ids), *rest) for ids, *rest in json.loads(zlib.decompress(base64.b64decode(body)))]


class Outbox:
    """Gathers a process's spans for a moment, so that many jobs share a message."""

    def __init__(self, service: Service) -> None:
        # A deploy that turns traces off takes the queue away first, so it is looked up only where that may fail.
        self._queue = partial(service.queue, layout.SPANS)
        self._spans: list[Span] = []
        self._timer: threading.Timer | None = None
        self._changing, self._sending = threading.Lock(), threading.Lock()

    def add(self, spans: Sequence[Span]) -> None:
        with self._changing:
            if len(self._spans) >= _MOST_GATHERED:
                log("traces.dropped", spans=len(spans))
                return
            self._spans += spans
            if self._timer is None:
                self._timer = threading.Timer(_GATHERING_SECONDS, copy_context().run, [self.send])
                self._timer.daemon = True
                self._timer.start()

    def send(self) -> None:
        """It also waits for a send that the timer has begun, which Lambda would freeze halfway."""
        with self._sending, tolerated("send spans"):
            with self._changing:
                spans, self._spans, timer, self._timer = self._spans, [], self._timer, None
            if timer:
                timer.cancel()
            for some in in_portions(spans, _SPANS_PER_MESSAGE):
                self._queue().send_text(pack(some))


def record(service: Service, make: Callable[[], Iterable[Span]]) -> None:
    """For what has just been written. A fault in here must not undo that work."""
    if service.config.traces:
        with tolerated("make spans"):
            if spans := list(make()):
                service.shared(Outbox).add(spans)


@contextmanager
def sending_spans(service: Service) -> Iterator[None]:
    """Around an invocation that may end work."""
    try:
        yield
    finally:
        if service.config.traces:
            service.shared(Outbox).send()
