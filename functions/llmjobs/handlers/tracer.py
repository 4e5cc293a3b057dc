"""Exports the spans that the other functions have queued. Only a stack with `[traces]` has it."""

from aws_lambda_powertools.utilities.data_classes import SQSEvent

from llmjobs.aws import layout
from llmjobs.aws.queues import Received
from llmjobs.handlers.invocation import Event, entry_point
from llmjobs.ids import new_id
from llmjobs.service import Service
from llmjobs.telemetry import log, tolerated
from llmjobs.traces.collector import Collector
from llmjobs.traces.context import ids_of
from llmjobs.traces.spans import Span, unpack


def work(service: Service, event: Event, return_by: float) -> Event:
    if "Records" not in event:
        return _test(service)
    messages = [Received.of(record, return_by) for record in SQSEvent(event).records]
    spans: list[Span] = []
    for message in messages:
        with tolerated("read spans", message_id=message.id):
            spans += unpack(message.body)
    if failure := service.shared(Collector).export(spans):
        log("traces.dropped" if failure.is_final else "traces.delayed", spans=len(spans), reason=failure.reason)
        if not failure.is_final:
            return {"batchItemFailures": [{"itemIdentifier": each.id} for each in messages]}
    with tolerated("delete messages"):
        service.queue(layout.SPANS).delete(messages)
    return {"batchItemFailures": []}


def _test(service: Service) -> Event:
    """`llmjobs doctor` invokes the function with an empty event."""
    now = service.clock.now()
    ids = ids_of(new_id("doctor", now), 1, None)
    assert ids
    span = Span(ids, "llmjobs doctor", now, now, {"gen_ai.operation.name": "doctor"})
    failure = service.shared(Collector).export([span])
    return {"trace_id": ids.trace, "failure": failure and failure.reason}


handler = entry_point(work)
