"""An OTLP receiver on loopback, built on the official protobuf types."""

from collections import Counter
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.trace.v1 import trace_pb2

from tests.support.servers import Reply, Scripted

TRACE_ID, CALLER = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
TRACEPARENT = f"00-{TRACE_ID}-{CALLER}-01"
_PROTOBUF = "application/x-protobuf"


class Span(NamedTuple):
    trace: str
    id: str
    parent: str
    name: str
    start_ms: int
    end_ms: int
    attributes: dict
    failed: bool
    is_client: bool


class Collector(Scripted):
    def __init__(self, clock):
        super().__init__(clock, self._take)
        self.spans = []

    def _take(self, request):
        if request.path != "/v1/traces" or request.headers["content-type"] != _PROTOBUF:
            return Reply(status=404)
        for resource in ExportTraceServiceRequest.FromString(request.body).resource_spans:
            self.spans += [_read(span) for scope in resource.scope_spans for span in scope.spans]
        return Reply(ExportTraceServiceResponse().SerializeToString(), headers={"content-type": _PROTOBUF})

    def named(self, stem):
        return sorted((span for span in self.spans if span.name.startswith(stem)), key=lambda span: span.start_ms)

    def total(self, attribute):
        return sum(span.attributes.get(attribute, 0) for span in self.spans)

    def paths(self, *, under=CALLER, waits=False):
        """How often each chain of names occurs. It fails unless the spans form one connected trace."""
        by_id = {span.id: span for span in self.spans}
        assert len(by_id) == len(self.spans), "a span came twice"
        assert len({span.trace for span in self.spans}) == 1
        assert under or [span.parent for span in self.spans].count("") == 1

        def path(span):
            return span.name if span.parent == under else f"{path(by_id[span.parent])} > {span.name}"

        return Counter(each for each in map(path, self.spans) if waits or " > wait " not in each)


def _read(span):
    return Span(
        span.trace_id.hex(),
        span.span_id.hex(),
        span.parent_span_id.hex(),
        span.name,
        span.start_time_unix_nano // 10**6,
        span.end_time_unix_nano // 10**6,
        {each.key: _value(each.value) for each in span.attributes},
        span.status.code == trace_pb2.Status.STATUS_CODE_ERROR,
        span.kind == trace_pb2.Span.SPAN_KIND_CLIENT,
    )


def _value(value):
    kind = value.WhichOneof("value")
    return list(map(_value, value.array_value.values)) if kind == "array_value" else getattr(value, kind)
