"""Starts a local service's processes, replaces those that die, and stops them in order."""

import json
import os
import secrets
import socket
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Self

from llmjobs.aws import layout
from llmjobs.config import Config
from llmjobs_cli.errors import CommandError
from llmjobs_cli.local import environment, local_config, loopback
from llmjobs_cli.local.children import Child
from llmjobs_cli.local.data_dir import DataDir, write_private

LOCAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass(frozen=True)
class Plan:
    config: Config
    data: DataDir
    port: int = 0
    api_key: str | None = None
    workers: int = 2
    # The simulator's settings, if it stands in for the providers.
    simulator: dict[str, object] | None = None
    local_model: bool = False


class LocalService:
    """Serves between `__enter__` and `__exit__`. Whoever holds it calls `replace_the_dead` from time to time."""

    def __init__(self, plan: Plan, report: Callable[[str], None]) -> None:
        self._plan, self._data, self._report = plan, plan.data, report
        self._children: list[Child] = []
        self._cleanup = ExitStack()
        self.simulator_url: str | None = None
        self.log_file = plan.data.log_file("functions")

    def __enter__(self) -> Self:
        try:
            self._start()
        except BaseException:
            self._cleanup.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def replace_the_dead(self) -> None:
        if not self._emulator.is_running:
            raise CommandError(_failure(self._emulator, "stopped"))
        for child in self._children:
            # One that dies as it starts is not restarted in a tight loop.
            if not child.is_running and time.monotonic() - child.started_at > 1:
                self._report(f"The {child.role} process ended (status {child.process.returncode}); starting another.")
                child.kill()
                child.start()
                self._write_run_file()

    def _start(self) -> None:
        plan, config = self._plan, local_config.with_loopback_webhooks(self._plan.config)
        config = local_config.with_local_buckets(local_config.with_batch_window(config, plan.workers))
        has_stand_in = plan.local_model or plan.simulator is not None
        provider_keys = {} if has_stand_in else local_config.provider_keys(config, os.environ)
        provider_keys |= local_config.collector_headers(config, os.environ)
        inherited = environment.inherited(os.environ, [use.variable for use in config.secrets.values()])

        lock = self._cleanup.enter_context(self._data.lock())
        self._cleanup.callback(self._data.run_file.unlink, missing_ok=True)
        api, emulator = self._listen(plan.port), self._listen()
        self.url, self.api_key = loopback.url_of(api), plan.api_key or self._kept_key()
        self._variables = environment.function_variables(loopback.url_of(emulator), self._data.config_file.resolve())
        self.streaming_url = f"{self.url}/{layout.STREAMING_STAGE}" if config.stack.streaming else None
        if self.streaming_url:
            self._variables[layout.STREAMING_URL_VARIABLE] = self.streaming_url
        variables = inherited | self._variables
        write_private(self._data.aws_cli_file, environment.aws_cli_settings(self._variables))
        self._start_emulator(variables, emulator, lock.fileno())

        if plan.local_model:
            self._report(f"Loading {LOCAL_MODEL}; the first run downloads about 270 MB.")
            config = local_config.with_local_model(config, self._serve("model", inherited, model=LOCAL_MODEL))
        elif plan.simulator is not None:
            self.simulator_url = self._serve("simulator", variables, settings=plan.simulator)
            config = local_config.with_simulator(config, self.simulator_url)
        write_private(self._data.config_file, config.model_dump_json())
        orders = {"api_key": self.api_key, "provider_keys": provider_keys}
        preparing = self._launch(Child("prepare", variables, self.log_file, orders))
        for child in (self._emulator, preparing, *self._children):
            _await_ready(child)
        found = json.loads(preparing.remark)
        self.key_is_revoked: bool = found["key_is_revoked"]
        for problem in found["problems"]:
            self._report(problem)

        slots = {"slots": config.workers.slots, "refill": config.workers.refill}
        functions = [
            *(Child("worker", variables, self.log_file, slots) for _ in range(plan.workers)),
            Child("api", variables, self.log_file, {"listener": api.fileno()}, [api.fileno()]),
            Child(
                "background",
                variables,
                self.log_file,
                {"log_file": str(self.log_file), "refill": config.workers.refill, "traces": bool(config.traces)},
            ),
        ]
        self._children += map(self._launch, functions)
        for child in functions:
            _await_ready(child)
        self._write_run_file()

    def _listen(self, port: int = 0) -> socket.socket:
        return self._cleanup.enter_context(loopback.listen(port))

    def _launch(self, child: Child) -> Child:
        child.start()
        self._cleanup.callback(child.kill)
        return child

    def _serve(self, role: str, variables: Mapping[str, str], **orders: object) -> str:
        listener = self._listen()
        orders["listener"] = listener.fileno()
        child = Child(role, variables, self._data.log_file(role), orders, [listener.fileno()])
        self._children.append(self._launch(child))
        return loopback.url_of(listener)

    def _start_emulator(self, variables: dict[str, str], listener: socket.socket, lock: int) -> None:
        own = environment.emulator_variables(variables, listener.getsockname()[1], self._data.aws_state)
        # It holds the lock too, so that a killed host's successor waits until the journal is closed.
        descriptors = [listener.fileno(), lock]
        orders = {"listener": listener.fileno()}
        self._emulator = Child("emulator", own, self._data.log_file("emulator"), orders, descriptors)
        self._emulator.start()
        self._cleanup.callback(self._stop_emulator)

    def _stop_emulator(self) -> None:
        was_running = self._emulator.is_running
        if self._emulator.stop() and was_running:
            raise CommandError(_failure(self._emulator, "did not stop cleanly"))

    def _kept_key(self) -> str:
        if not self._data.key_file.exists():
            write_private(self._data.key_file, f"llmj_{secrets.token_urlsafe(32)}")
        return self._data.key_file.read_text("utf-8").strip()

    def _write_run_file(self) -> None:
        processes = [{"role": child.role, "pid": child.process.pid} for child in (self._emulator, *self._children)]
        facts = {"url": self.url, "simulator_url": self.simulator_url, "processes": processes}
        write_private(self._data.run_file, json.dumps(facts | {"environment": self._variables}, indent=2))


def _await_ready(child: Child) -> None:
    if not child.becomes_ready():
        child.stop()
        raise CommandError(_failure(child, "could not start"))


def _failure(child: Child, what: str) -> str:
    last_line = "".join(child.log_file.read_text("utf-8", "replace").strip().splitlines()[-1:])
    return f"The {child.role} process {what}. See {child.log_file}. {last_line}".strip()
