"""The production handlers in this process, on the emulator, with every request, log line and second counted.

Unlike in `llmjobs dev`, each concurrent invocation has caches of its own, as on Lambda, and the sweeper runs on demand.
"""

import json
import operator
import os
import re
import sys
import threading
import time
from base64 import b64decode, b64encode
from collections import defaultdict
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import botocore.session
import httpx2
from botocore.exceptions import BotoCoreError

from llmjobs import telemetry
from llmjobs.aws import layout
from llmjobs.batches.model import Batch
from llmjobs.config import Config
from llmjobs.files.actions import create_file
from llmjobs.files.schemas import FileDetails
from llmjobs.handlers import api, streamer, sweeper, webhook, worker
from llmjobs.jobs.children.store import load_parent
from llmjobs.protocols import CHAT
from llmjobs.protocols.registry import FORMATS
from llmjobs.service import Service
from llmjobs_cli.local import environment, loopback
from llmjobs_cli.local.children import Child
from llmjobs_cli.local.event_source import Capacity, EventSource
from tests.benchmarks.meter import Meter
from tests.benchmarks.surroundings import Receiver, scripted_provider
from tests.support.connection import Connection

KEY = "llmj_benchmark"
_FUNCTIONS = {
    "api": (api, layout.API_TIMEOUT),
    # One function, counted apart by whether the request is held.
    "waiter": (api, layout.API_TIMEOUT),
    "held": (api, layout.API_TIMEOUT),
    "streamer": (streamer, layout.STREAMER_TIMEOUT),
    "worker": (worker, layout.WORKER_TIMEOUT),
    "webhook": (webhook, layout.WEBHOOK_TIMEOUT),
    "sweeper": (sweeper, layout.SWEEPER_TIMEOUT),
}
_function = ContextVar("function", default=None)
_taken = {}


class Metered:
    """It changes this process's environment and leaves threads behind, so give it a process of its own."""

    def __init__(self, *, buckets=(), **provider_settings):
        self._buckets, self._provider_settings = list(buckets), provider_settings
        self.meter, self.completed = Meter(), []
        self._running = {}
        self._idle_waiters = defaultdict(list)
        self._lock = threading.Lock()
        self._loader = botocore.session.get_session().get_component("data_loader")

    def __enter__(self):
        with ExitStack() as cleanup:
            folder = Path(cleanup.enter_context(TemporaryDirectory()))
            self.provider = cleanup.enter_context(scripted_provider())
            self.receiver = cleanup.enter_context(Receiver())
            scripted = {"base_url": f"{self.provider.url}/v1", "api_key_env": "PROVIDER_KEY"} | self._provider_settings
            loopback_only = {"allow_networks": ["127.0.0.0/8"]}
            self.config = Config(providers={"scripted": scripted}, webhooks=loopback_only, buckets=self._buckets)
            self.variables = start_emulator(cleanup, folder, self.config)
            os.environ.clear()
            os.environ.update(self.variables)
            sys.stdout = self
            self._api, self._sweeper = self.service("api"), self.service("sweeper")
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def service(self, function=None):
        session = botocore.session.get_session()
        session.register_component("data_loader", self._loader)
        if function:
            self.meter.watch(session, function)
        service = Service(self.variables, self.config, session=session)
        service.client("sqs")
        return service

    def serve(self, function, queue, ceiling):
        """An event source at its most eager: below the ceiling, it competes with the invocations for each message."""

        def poll(source):
            with suppress(BotoCoreError):
                while True:
                    source.poll()

        for _ in range(ceiling):
            sqs, invoke = (
                self.service("event source").client("sqs"),
                partial(self._invoke, function, self.service(function)),
            )
            source = EventSource(sqs, queue, self.variables[queue.variable], invoke, Capacity(invocations=1))
            threading.Thread(target=poll, args=[source], daemon=True).start()

    def request(self, method, path, body=None, query="", headers=None):
        event = api_event(method, path, body, query)
        return self._respond(event | {"headers": event["headers"] | (headers or {})}).json()

    def start_batch(self, payloads, **fields):
        """Returns a function that reads the batch's row, uncounted."""
        lines = (json.dumps({"custom_id": str(number), "body": each}) for number, each in enumerate(payloads))
        details = FileDetails(filename="input.jsonl", purpose="batch")
        file = create_file(self.service("api"), "default", details, "\n".join(lines).encode(), None)
        batch = self.request("POST", "/v1/batches", {"input_file_id": file.id, "endpoint": CHAT} | fields)
        return partial(load_parent, self.service().table, Batch, batch["id"])

    def http(self):
        """For a client library."""

        def send(request):
            event = api_event(request.method, request.url.path, query=request.url.query.decode())
            return self._respond(event | {"headers": dict(request.headers), "body": request.read().decode()})

        return httpx2.Client(transport=httpx2.MockTransport(send), follow_redirects=True)

    def _respond(self, event):
        function = _function_for(event["requestContext"]["http"]["method"], event["rawPath"])
        idle = self._idle_waiters[function]
        with self._lock:
            service = self._api if function == "api" else idle.pop() if idle else None
        service = service or self.service(function)
        started = time.thread_time()
        if function == "streamer":
            caller, path = Connection(), event["rawPath"].removeprefix(f"/{layout.STREAMING_STAGE}")
            self._invoke(function, service, event | {"rawPath": path, "connection": caller})
            reply = {"statusCode": caller.status, "headers": caller.headers, "body": b64encode(caller.content)}
        else:
            reply = self._invoke(function, service, event)
        self.meter.add(function, "cpu seconds", time.thread_time() - started)
        if function != "api":
            idle.append(service)
        assert reply["statusCode"] < 400, b64decode(reply["body"])
        return httpx2.Response(reply["statusCode"], headers=reply["headers"], content=b64decode(reply["body"]))

    def sweep(self):
        self._invoke("sweeper", self._sweeper, {})

    def take(self):
        """The meter's counts, with the time so far of invocations that are still running."""
        with self._lock:
            now = time.monotonic()
            for name, (function, since) in self._running.items():
                self.meter.add(function, "seconds", now - since)
                self._running[name] = (function, now)
        return self.meter.take()

    def _invoke(self, function, service, event):
        (module, timeout), name = _FUNCTIONS[function], str(uuid4())
        _function.set(function)
        telemetry.request_id.set(name)
        with self._lock:
            self._running[name] = (function, time.monotonic())
        try:
            return module.work(service, event, time.time() + timeout)
        finally:
            with self._lock:
                self.meter.add(function, "seconds", time.monotonic() - self._running.pop(name)[1])
            self.meter.add(function, "invocations", 1)

    # As the functions' standard output.

    def write(self, line):
        self.meter.add(_function.get(), "log bytes", len(line))
        self.meter.add(_function.get(), "log lines", 1)
        if line.startswith('{"event":"job.completed"'):
            self.completed.append(json.loads(line)["job"])
        elif line.startswith('{"event":"error"'):
            self.meter.add(_function.get(), "errors", 1)

    def flush(self):
        pass


def _function_for(method, path):
    """As the gateway routes it."""
    if path.startswith(f"/{layout.STREAMING_STAGE}/"):
        return "streamer"
    if path in FORMATS or re.fullmatch(r"/v1/calls/\w+", path):
        return "held"
    return "waiter" if method == "GET" and re.fullmatch(r"/v1/jobs/\w+", path) else "api"


def api_event(method, path, body=None, query=""):
    return {
        "rawPath": path,
        "rawQueryString": query,
        "headers": {"authorization": f"Bearer {KEY}"},
        "requestContext": {"http": {"method": method}},
        "body": body and json.dumps(body),
    }


def start_emulator(cleanup, folder, config):
    """With the table, queues, bucket and an admin key. Returns the functions' environment."""
    listener, log, config_file = cleanup.enter_context(loopback.listen()), folder / "log", folder / "config.json"
    config_file.write_text(config.model_dump_json())
    variables = environment.inherited(os.environ, ())
    variables |= environment.function_variables(loopback.url_of(listener), config_file)
    own = environment.emulator_variables(variables, listener.getsockname()[1], folder / "aws")
    for child in (
        Child("emulator", own, log, {"listener": listener.fileno()}, [listener.fileno()]),
        Child("prepare", variables, log, {"api_key": KEY, "provider_keys": dict.fromkeys(config.secrets, "none")}),
    ):
        child.start()
        cleanup.callback(child.kill)
        assert child.becomes_ready(), log.read_text()
    return variables


def in_own_processes(measure, arguments):
    """`measure` for each of `arguments`, all at the same time."""
    with get_context("spawn").Pool(len(arguments)) as pool:
        return pool.map(measure, arguments, chunksize=1)


def side_by_side(*measures):
    """Each is a `partial`. One that an earlier part of this run has taken is not taken again."""
    names = [(each.func, each.args, *sorted(each.keywords.items())) for each in measures]
    if new := {name: each for name, each in zip(names, measures, strict=True) if name not in _taken}:
        _taken.update(zip(new, in_own_processes(operator.call, list(new.values())), strict=True))
    return [_taken[name] for name in names]
