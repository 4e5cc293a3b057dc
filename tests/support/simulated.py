"""The simulator on loopback, under a test's moved clock, with hooks around each request."""

import threading
from collections import Counter, defaultdict, deque
from urllib.parse import parse_qsl, unquote, urlsplit

from llmjobs.aws import layout
from llmjobs_cli.simulator.provider import SimulatedProvider
from llmjobs_cli.simulator.routes import route
from llmjobs_cli.simulator.wire import Call, Refusal
from tests.support.servers import HANG_UP, Reply, Scripted

BATCH_ROLE = "arn:aws:iam::123456789012:role/batches"


def simulate(world, protocol="openai", main=None, **settings):
    """Put the simulator in the place of `world.provider`, and deploy again as `world.configure` does."""
    if not isinstance(world.provider, Simulated):
        world.provider.close()
        world.provider = Simulated(world.clock, lambda: world.aws.client("s3"))
        world.store_provider_key()
    features = {"protocol": protocol, "batch_api": True, "background": protocol == "openai"}
    if protocol == "converse":
        features |= {"bedrock_region": "us-east-1", "api_key_env": None, "batch_minimum": 1}
        world.aws.environment[layout.BATCH_ROLE_VARIABLE] = BATCH_ROLE
        world.provider.tell(batch_minimum=1)
    world.configure(features | (main or {}), **settings)
    return world.provider


class Simulated(Scripted):
    """An operation is one of `behaviour.Operation`, such as "create_batch".

    A hook is a reply or a function of the request, as an entry of a script is. What it gives is sent in the place of
    the simulator's reply, unless that is None. Hooks run on the server's thread while the caller waits.
    """

    def __init__(self, clock, s3=None):
        super().__init__(clock, self._serve)
        self._simulator = SimulatedProvider({}, clock.now, s3)
        self._busy = threading.Lock()
        self._hooks = defaultdict(deque)
        # Every request's operation, in order.
        self.operations = []
        # Stands around every request: `around(operation, perform)` returns the reply, usually `perform()`.
        self.around = lambda operation, perform: perform()

    def tell(self, **settings):
        with self._busy:
            self._simulator.tell(settings)

    def before(self, operation, hook, times=1):
        self._hooks["before", operation] += [hook] * times

    def after(self, operation, hook, times=1):
        self._hooks["after", operation] += [hook] * times

    def fail(self, operation, times=1):
        """The connection drops, and nothing has happened."""
        self.before(operation, HANG_UP, times)

    def lose_reply(self, operation, times=1):
        """It happens, and then the connection drops."""
        self.after(operation, HANG_UP, times)

    @property
    def all_hooks_ran(self):
        return not any(self._hooks.values())

    @property
    def counts(self):
        with self._busy:
            return self._simulator.counts

    def bought(self, tier=None):
        """How often each prompt was paid for: in all, or as "standard", "batch", "flex", "2h" or "8h"."""
        counts = self.counts
        return Counter(counts.answers_by_tier.get(tier, {}) if tier else counts.answers_by_prompt)

    @property
    def held(self):
        """The ids of the files, Anthropic batches and background responses that it still has."""
        with self._busy:
            return [name for names in self._simulator.held.values() for name in names]

    def _serve(self, request):
        url = urlsplit(request.path)
        call = Call.at(request.method, unquote(url.path), dict(parse_qsl(url.query)), request.headers, request.body)
        try:
            operation, _ = route(call)
        except Refusal:
            operation = None
        self.operations.append(operation)

        def perform():
            if refusal := self._hook("before", operation, request):
                return refusal
            reply = self._handle(call, request.at)
            return self._hook("after", operation, request) or reply

        return self.around(operation, perform)

    def _hook(self, when, operation, request):
        with self._busy:
            hook = hooks.popleft() if (hooks := self._hooks[when, operation]) else None
        return hook(request) if callable(hook) else hook

    def _handle(self, call, start):
        """A live call's latency moves the clock."""
        with self._busy:
            reply = self._simulator.handle(call)
            parts = [reply.body] if isinstance(reply.body, bytes) else list(reply.body)
        if seconds := max((part for part in parts if not isinstance(part, bytes)), default=0):
            self._clock.sleep_until(start + seconds)
        body = b"".join(part for part in parts if isinstance(part, bytes))
        return Reply(body, reply.status, {"content-type": reply.content_type, **reply.headers})
