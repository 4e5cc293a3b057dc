"""The processes that run the production handlers, and what invokes each."""

import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import botocore.session
from starlette.types import ASGIApp

from llmjobs.aws import layout
from llmjobs_cli.local import loopback
from llmjobs_cli.local.child import Ready
from llmjobs_cli.local.children import Child
from llmjobs_cli.local.event_source import Capacity, EventSource
from llmjobs_cli.local.gateway import BothAddresses, Gateway
from llmjobs_cli.local.invocation import Event, Function, FunctionFailed

SWEEP_SECONDS = 5
SOLO_INVOCATIONS = 8
# A worker takes messages only while the longest job would still fit in its time. Its time-out is set so that this
# ends at a known moment, at which the next invocation takes over.
REFILL_SECONDS = 120


def run_api(ready: Ready, listener: int) -> None:
    app: ASGIApp = Gateway(Function.named("api", layout.API_TIMEOUT))
    if layout.STREAMING_URL_VARIABLE in os.environ:
        from llmjobs.handlers import streamer  # It loads every route, which the other roles do without.

        app = BothAddresses(app, streamer.app)
    server = loopback.server_for(app)
    ready()
    server.run([socket.socket(fileno=listener)])


def run_worker(ready: Ready, slots: int, refill: bool) -> None:
    from llmjobs.handlers import worker  # It loads openai, which the other roles do without.

    def source(queue: layout.QueueSpec, last_call: int) -> EventSource:
        capacity = Capacity(invocations=1, counted_seconds=REFILL_SECONDS) if refill else Capacity(messages=slots)
        return _source(queue, Function.named("worker", REFILL_SECONDS + last_call).invoke, capacity)

    threading.Thread(target=source(layout.LONG_JOBS, worker.LAST_LONG_CALL_SECONDS).run, daemon=True).start()
    usual = source(layout.JOBS, worker.LAST_CALL_SECONDS)
    ready()
    usual.run()


def run_solo_worker(ready: Ready, event: Event) -> None:
    Function.named("worker", layout.WORKER_TIMEOUT).invoke(event)
    ready()


def run_background(ready: Ready, log_file: str, refill: bool, traces: bool) -> None:
    from llmjobs.webhooks.courier import HIDE_SECONDS, SLOTS  # The other roles do without the sender.

    def invoke_alone(event: Event) -> None:
        child = Child("solo-worker", os.environ, Path(log_file), {"event": event})
        child.start()
        child.process.wait()
        child.stop()

    webhook = Function.named("webhook", layout.WEBHOOK_TIMEOUT)
    # As in Lambda, a process holds one invocation's slots. Thousands of threads would only queue for its locks.
    one_at_a_time = Capacity(invocations=1, counted_seconds=layout.WEBHOOK_TIMEOUT - HIDE_SECONDS)
    sweeper = Function.named("sweeper", layout.SWEEPER_TIMEOUT)
    sources = [
        _source(layout.WEBHOOKS, webhook.invoke, one_at_a_time if refill else Capacity(messages=SLOTS)),
        _source(layout.SOLO_JOBS, invoke_alone, Capacity(invocations=SOLO_INVOCATIONS)),
    ]
    if traces:
        tracer = Function.named("tracer", layout.TRACER_TIMEOUT)
        sources.append(_source(layout.SPANS, tracer.invoke, Capacity(invocations=1)))
    for source in sources:
        threading.Thread(target=source.run, daemon=True).start()
    ready()
    while True:
        started = time.monotonic()
        with suppress(FunctionFailed):
            sweeper.invoke({"source": "aws.events", "detail-type": "Scheduled Event", "detail": {}})
        # The emulator reads a whole index partition for each query, so under a large backlog sweeps would take it over.
        took = time.monotonic() - started
        time.sleep(SWEEP_SECONDS if took < SWEEP_SECONDS / 2 else min(60, 10 * took))


def _source(queue: layout.QueueSpec, invoke: Callable[[Event], object], capacity: Capacity) -> EventSource:
    sqs: Any = botocore.session.get_session().create_client("sqs")
    return EventSource(sqs, queue, os.environ[queue.variable], invoke, capacity)
