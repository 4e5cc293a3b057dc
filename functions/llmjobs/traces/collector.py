"""Sending spans to the collector. Only the tracer imports this, and so OpenTelemetry.

The SDK makes and encodes the spans. Its own exporter would sleep between tries that the queue makes for nothing, would
not tell why it failed, and would take a redirect for success.
"""

from collections.abc import Sequence
from typing import NamedTuple

import httpx2
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from llmjobs import event_loop
from llmjobs.config import COLLECTOR_SECRET
from llmjobs.outcome import CannotCall
from llmjobs.providers.keys import Secret
from llmjobs.service import Service
from llmjobs.traces.context import SpanIds
from llmjobs.traces.headers import FORMAT, parse_headers
from llmjobs.traces.spans import Span

TIMEOUT_SECONDS = 10
# The same request would be refused again.
_HOPELESS = (400, 413)


class Failure(NamedTuple):
    reason: str
    is_final: bool = False


class _GivenIds(IdGenerator):
    """Other processes have already named these spans as parents."""

    ids: SpanIds

    def generate_trace_id(self) -> int:
        return int(self.ids.trace, 16)

    def generate_span_id(self) -> int:
        return int(self.ids.span, 16)


class Collector:
    """For one thread at a time."""

    def __init__(self, service: Service) -> None:
        settings = service.config.traces
        assert settings
        self._url, self._clock = f"{settings.otlp_endpoint}/v1/traces", service.clock
        self._secret = Secret(service, COLLECTOR_SECRET, settings.otlp_endpoint) if settings.headers_env else None
        self._failed_at = 0.0
        self._http = httpx2.AsyncClient(verify=event_loop.tls_context(), timeout=None)
        self._next = _GivenIds()
        resource = Resource({"service.name": service.stack, "cloud.provider": "aws"})
        provider = TracerProvider(ALWAYS_ON, resource, shutdown_on_exit=False, id_generator=self._next)
        self._tracer = provider.get_tracer("llmjobs")

    def export(self, spans: Sequence[Span]) -> Failure | None:
        if failure := self._try(encode_spans([self._made(span) for span in spans]).SerializeToString()):
            self._failed_at = self._clock.now()
        return failure

    def _try(self, body: bytes) -> Failure | None:
        try:
            headers = parse_headers(self._secret.read(since=self._failed_at)) if self._secret else {}
        except CannotCall as error:
            return Failure(error.outcome.message or "")
        if self._secret and not headers:
            return Failure(f"The secret {COLLECTOR_SECRET} holds no headers: {FORMAT}.")
        posting = event_loop.start(self._post(body, headers | {"content-type": "application/x-protobuf"}))
        try:
            status = posting.result(TIMEOUT_SECONDS)
        except (httpx2.HTTPError, TimeoutError) as error:
            posting.cancel()
            return Failure(f"The collector did not answer: {type(error).__name__}.")
        return None if 200 <= status < 300 else Failure(f"The collector answered {status}.", status in _HOPELESS)

    async def _post(self, body: bytes, headers: dict[str, str]) -> int:
        async with self._http.stream("POST", self._url, content=body, headers=headers) as reply:
            async for _ in reply.aiter_raw():
                pass  # Only a connection whose reply has been read is used again.
            return reply.status_code

    def _made(self, span: Span) -> ReadableSpan:
        self._next.ids = ids = span.ids
        above: trace.Span = trace.INVALID_SPAN
        if ids.parent:
            above = trace.NonRecordingSpan(trace.SpanContext(int(ids.trace, 16), int(ids.parent, 16), is_remote=True))
        attributes = {**span.attributes, "error.type": span.error}
        made = self._tracer.start_span(
            span.name,
            trace.set_span_in_context(above),
            trace.SpanKind.CLIENT if span.is_call else trace.SpanKind.INTERNAL,
            {name: value for name, value in attributes.items() if value is not None},
            start_time=_nanoseconds(span.started_at),
        )
        if span.error:
            made.set_status(trace.StatusCode.ERROR)
        made.end(_nanoseconds(max(span.started_at, span.ended_at)))
        assert isinstance(made, ReadableSpan)
        return made


def _nanoseconds(moment: float) -> int:
    return round(moment * 1000) * 10**6
