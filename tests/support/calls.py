"""The makers' own SDKs, through the local gateway, against a provider that takes its time on the moved clock."""

import threading

import anthropic
import httpx2
import openai
from starlette.testclient import TestClient

from llmjobs.aws import layout
from llmjobs.handlers import api
from llmjobs_cli.local.gateway import TIMEOUT_SECONDS, Gateway
from llmjobs_cli.local.invocation import Function
from tests.support.world import API_URL


class Callers:
    """While the api function sleeps, a worker runs, and the provider answers once `call_seconds` have passed."""

    def __init__(self, world, monkeypatch):
        self.world, self.key = world, world.key("acme")
        self.call_seconds, self.has_workers = 0, True
        # Each exchange with the gateway: the request, its status, and the seconds that it took.
        self.exchanges = []
        # Gets each reply before the SDK does, and may raise instead.
        self.on_reply = lambda request, reply: None
        self.while_held = lambda: None
        self._gateway = TestClient(Gateway(Function("api", self._invoke, layout.API_TIMEOUT)), API_URL)
        self._worker, self._due_at = None, None
        self._arrived, self._may_answer = threading.Event(), threading.Event()
        self._in_api = threading.local()
        self._sleep_until, self._answer = world.clock.sleep_until, world.provider.answer
        monkeypatch.setattr(world.clock, "sleep_until", self._pass_time)
        monkeypatch.setattr(world.provider, "answer", self._answer_in_time)
        for sdk in (openai, anthropic):
            monkeypatch.setattr(sdk._base_client.SyncAPIClient, "_sleep_for_retry", lambda *_, **__: None)

    def http(self, *, follow_redirects=True, **options):
        transport = httpx2.MockTransport(self._send)
        return httpx2.Client(base_url=API_URL, transport=transport, follow_redirects=follow_redirects, **options)

    def openai(self, key=None, *, follow_redirects=True, **options):
        http = self.http(follow_redirects=follow_redirects)
        return openai.OpenAI(base_url=f"{API_URL}/v1", api_key=key or self.key, http_client=http, **options)

    def anthropic(self, key=None, *, follow_redirects=True, **options):
        http = self.http(follow_redirects=follow_redirects)
        return anthropic.Anthropic(base_url=API_URL, api_key=key or self.key, http_client=http, **options)

    @property
    def statuses(self):
        return [status for _, status, _ in self.exchanges]

    def jobs(self):
        return self.world.api.get("/v1/jobs").json()["data"]

    def finish(self):
        """Let the provider answer now."""
        self._may_answer.set()
        if self._worker:
            self._worker.join()
        self._worker = self._due_at = None

    def _send(self, request):
        if request.url.port != 8:
            return self.world.transport.handle_request(request)
        started = self.world.clock.now()
        got = self._gateway.request(
            request.method, request.url, headers=request.headers, content=request.read(), follow_redirects=False
        )
        reply = httpx2.Response(got.status_code, headers=got.headers.multi_items(), content=got.content)
        # The gateway's own timer runs on real time.
        if (seconds := self.world.clock.now() - started) >= TIMEOUT_SECONDS:
            reply = httpx2.Response(503, json={"message": "Service Unavailable"})
        self.exchanges.append((request, reply.status_code, seconds))
        self.on_reply(request, reply)
        return reply

    def _invoke(self, event, context):
        self._in_api.is_so = True
        return api.work(self.world.service("api"), event, self.world.clock.now() + layout.API_TIMEOUT)

    def _pass_time(self, moment):
        if not getattr(self._in_api, "is_so", False):
            return self._sleep_until(moment)
        self._in_api.is_so = False
        try:
            self.while_held()
            # Whole seconds, or a long call would be thousands of reads.
            self._sleep_until(max(moment, self.world.clock.now() + 1))
            if self.has_workers:
                self._work()
        finally:
            self._in_api.is_so = True
        return None

    def _work(self):
        if self._worker is None:
            self._arrived.clear()
            self._may_answer.clear()
            self._worker = threading.Thread(target=self._drain)
            self._worker.start()
            self._arrived.wait()
        if self._due_at is None or self.world.clock.now() >= self._due_at:
            self.finish()

    def _drain(self):
        try:
            self.world.drain()
        finally:
            self._arrived.set()

    def _answer_in_time(self, *request):
        if self._worker:
            self._due_at = self.world.clock.now() + self.call_seconds
            self._arrived.set()
            self._may_answer.wait()
        return self._answer(*request)
