"""What all the handlers share."""

import functools
import gc
import os
from collections.abc import Callable
from typing import Any, Protocol

from llmjobs import telemetry
from llmjobs.aws import layout
from llmjobs.aws.clients import read_roots_once
from llmjobs.service import Service

Event = dict[str, Any]


class Context(Protocol):
    aws_request_id: str

    def get_remaining_time_in_millis(self) -> int: ...


class InvocationFailed(Exception):
    """Stands in for the real exception, whose message Lambda would log and which may quote a prompt."""


read_roots_once()
_service = functools.cache(Service.from_environment)


def entry_point(
    work: Callable[[Service, Event, float], Event], warm_up: Callable[[Service], object] = lambda service: None
) -> Callable[[Event, Context], Event]:
    """Make a Lambda handler of `work`, which gets the event and the time by which it must return.

    `warm_up` runs now, as Lambda gives a function a whole core only while it starts. It must make no request.
    """
    if layout.TABLE_VARIABLE in os.environ:
        with telemetry.tolerated("warm up"):
            _service().client("sqs")
            warm_up(_service())
    # The function's code has been loaded. From here on the collector runs, and passes over all of that.
    gc.freeze()
    # At the default of 700, it would look over every running call's objects several times for each job.
    gc.set_threshold(10_000)
    gc.enable()

    def handler(event: Event, context: Context) -> Event:
        telemetry.request_id.set(context.aws_request_id)
        try:
            service = _service()
            return work(service, event, service.clock.now() + context.get_remaining_time_in_millis() / 1000)
        except Exception as error:
            telemetry.log_error("invocation", error)
            name = type(error).__name__
        raise InvocationFailed(name)

    return handler
