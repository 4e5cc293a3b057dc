"""llmjobs and the peer behind one interface, each started afresh against a provider of its own."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import httpx2
import redis

from llmjobs.config import Workers
from llmjobs.webhooks.endpoints import new_secret
from llmjobs_cli.local import loopback
from tests.benchmarks.cpu_share import limited_to, share_of_a_core
from tests.benchmarks.processes import cpu_seconds
from tests.benchmarks.surroundings import Receiver, question, scripted_provider, wait_until
from tests.support.dev_server import DevServer, clean_environment

PROJECT = Path(__file__).parents[2]
_SUBMITTERS = 8


class Ending(NamedTuple):
    completed: bool
    at: float


class System:
    """`limits` are the rate limits that the system is told about, by their names in llmjobs.toml."""

    headers = {}

    def __init__(self, *, call_seconds=300, **limits):
        self.call_seconds, self.limits = call_seconds, limits
        self._cleanup = ExitStack()

    def __enter__(self):
        with ExitStack() as self._cleanup:
            self.folder = Path(self._cleanup.enter_context(TemporaryDirectory()))
            self.provider = self._cleanup.enter_context(scripted_provider())
            self.receiver = self._cleanup.enter_context(Receiver())
            url, self.key = self._start()
            self._http = self._cleanup.enter_context(httpx2.Client(base_url=url, timeout=60, trust_env=False))
            self._warm_up()
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def submit(self, payloads, *, key=None, **fields):
        def post(payload):
            body = {"payload": payload, "timeout_seconds": self.call_seconds} | fields
            headers = self.headers | {"authorization": f"Bearer {key or self.key}"}
            reply = self._http.post("/v1/jobs", json=body, headers=headers)
            return reply.raise_for_status().json()["id"]

        with ThreadPoolExecutor(_SUBMITTERS) as pool:
            return list(pool.map(post, payloads))

    def finish(self, ids, seconds):
        """How many did not complete in time, and when the last one ended, by the system's own record."""
        wait_until(lambda: len(self._endings(ids)) == len(ids), seconds, every=1)
        endings = self._endings(ids)
        last = max(each.at for each in endings) if len(endings) == len(ids) else float("inf")
        return len(ids) - sum(each.completed for each in endings), last

    def cpu_seconds(self):
        """By role, so far."""
        return {role: sum(map(cpu_seconds, pids)) for role, pids in self._pids().items()}

    def _warm_up(self):
        """Has every process make a call and send a webhook, so that none is measured while it loads code."""
        self.provider.script(latency=0.5)
        ids = self.submit([question(f"warm {number}") for number in range(24)], webhook_url=self.receiver.url)
        assert self.receiver.last_arrival(ids, 120) < float("inf"), f"{self.name} never worked"
        time.sleep(2)
        self.provider.reset()


class Llmjobs(System):
    name = "llmjobs"
    more_config = ""

    def __init__(self, *, workers=2, **settings):
        super().__init__(**settings)
        self._workers = workers

    def _start(self):
        settings = {"base_url": f"{self.provider.url}/v1", "api_key_env": "PROVIDER_KEY"} | self.limits
        config = "[providers.scripted]\n" + "".join(f"{name} = {value!r}\n" for name, value in settings.items())
        server = DevServer(
            self.folder, "--workers", str(self._workers), config=config + self.more_config, PROVIDER_KEY="none"
        )
        self.dev = self._cleanup.enter_context(server)
        return self.dev.url, self.dev.key

    def other_tenant(self):
        return self.dev.client.keys.create(tenant="other").key

    def kill_workers(self):
        for pid in self.dev.pids("worker"):
            os.kill(pid, signal.SIGKILL)

    def messages(self, ids):
        """The log has a `job.queued` line for each message that a job is sent."""
        wanted = set(ids)
        return sum(line["event"] == "job.queued" and line["job"] in wanted for line in self.dev.log())

    def _endings(self, ids):
        wanted, final = set(ids), ("job.completed", "job.failed")
        lines = (line for line in self.dev.log() if line["event"] in final and line["job"] in wanted)
        return [Ending(line["event"] == final[0], line["time"]) for line in lines]

    def _pids(self):
        return {role: self.dev.pids(role) for role in ("worker", "api", "background", "emulator")}


class UnusedLlmjobs(Llmjobs):
    """Its functions have started, and have yet to get a request or a message."""

    name = "llmjobs, cold"

    def _warm_up(self):
        pass


class ColdLlmjobs(Llmjobs):
    """As a burst meets it on Lambda: workers that have yet to make a call, each on its share of a core."""

    name = "llmjobs, cold on a share of a core"

    def _warm_up(self):
        share = share_of_a_core(Workers().memory_mb)
        self._cleanup.enter_context(limited_to(share, self.dev.pids("worker")))


class Celery(System):
    name, setup = "Celery", "common"
    pools = (["--pool", "prefork", "--concurrency", "8"],)

    def _start(self):
        if not shutil.which("redis-server"):
            sys.exit("The peer needs redis-server. On Debian or Ubuntu: apt-get install redis-server")
        with loopback.listen() as free:
            port = free.getsockname()[1]
        self._variables = clean_environment(
            PEER_SETUP=self.setup,
            PEER_REDIS=f"redis://{loopback.HOST}:{port}",
            PEER_PROVIDER=f"{self.provider.url}/v1",
            PEER_CALL_SECONDS=str(self.call_seconds),
            PEER_SECRET=new_secret(),
            PYTHONPATH=str(PROJECT),
            no_proxy=loopback.HOST,
            PEER_PER_MINUTE=str(self.limits.get("requests_per_minute", 0)),
        )
        self._store = self._run("redis-server", "--bind", loopback.HOST, "--port", str(port), "--appendonly", "yes")
        self._redis = self._cleanup.enter_context(redis.Redis(loopback.HOST, port))
        assert wait_until(self._store_answers, 30), "redis-server did not start"
        self._workers = [self._run_worker(pool) for pool in self.pools]
        listener = self._cleanup.enter_context(loopback.listen())
        serve = ["uvicorn", "tests.benchmarks.peer:api", "--fd", str(listener.fileno()), "--no-access-log"]
        self._api = self._run(sys.executable, "-m", *serve, pass_fds=[listener.fileno()])
        return loopback.url_of(listener), "none"

    def other_tenant(self):
        return self.key

    def kill_workers(self):
        """And start another at once, as a supervisor would."""
        _kill(self._workers[0])
        self._workers[0] = self._run_worker(self.pools[0])

    def _store_answers(self):
        with suppress(redis.ConnectionError):
            return self._redis.ping()

    def _run_worker(self, pool):
        worker = ["celery", "--app", "tests.benchmarks.peer:celery", "worker", "--without-mingle", "--without-gossip"]
        return self._run(sys.executable, "-m", *worker, *pool)

    def _run(self, *command, **options):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen(command, cwd=self.folder, env=self._variables, process_group=0, **quiet, **options)
        self._cleanup.callback(_kill, process)
        return process

    def _endings(self, ids):
        results = [json.loads(each) for each in self._redis.mget([f"celery-task-meta-{each}" for each in ids]) if each]
        return [
            Ending(each["status"] == "SUCCESS", datetime.fromisoformat(each["date_done"]).timestamp())
            for each in results
            if each["date_done"]
        ]

    def _pids(self):
        return {"worker": [each.pid for each in self._workers], "api": [self._api.pid], "redis": [self._store.pid]}


class TunedCelery(Celery):
    name, setup = "tuned Celery", "tuned"
    pools = (
        ["--pool", "threads", "--concurrency", "100"],
        ["--pool", "threads", "--concurrency", "100", "--queues", "webhooks", "--hostname", "webhooks@%h"],
    )


def _kill(leader):
    if leader.returncode is None:
        os.killpg(leader.pid, signal.SIGKILL)
        leader.wait()
