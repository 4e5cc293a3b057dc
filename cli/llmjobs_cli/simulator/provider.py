"""The simulated provider: its settings, its accounts, and the faults that can meet any request."""

import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from random import Random
from typing import Any

from llmjobs_cli.simulator import calls, messages
from llmjobs_cli.simulator.account import Account
from llmjobs_cli.simulator.behaviour import Behaviour, operations_in
from llmjobs_cli.simulator.converse.batches import objects_held
from llmjobs_cli.simulator.counts import Counts
from llmjobs_cli.simulator.rate_limit import RateLimit
from llmjobs_cli.simulator.routes import route
from llmjobs_cli.simulator.wire import Call, Refusal, Reply, new_id

HEALTHY = Behaviour()
_REQUEST_ID_HEADERS = {"openai": "x-request-id", "anthropic": "request-id", "converse": "x-amzn-requestid"}


class SimulatedProvider:
    """Has no locks, so its server must use it from one thread at a time. `now` gives seconds since the epoch."""

    def __init__(
        self, changes: dict[str, object], now: Callable[[], float] = time.time, s3: Callable[[], Any] | None = None
    ) -> None:
        self._now, self._s3 = now, s3
        self.accounts: dict[str, Account] = {}
        self.reset()
        self.tell(changes)

    def reset(self) -> None:
        """Files, batches and background calls stay, since a client may be waiting for them."""
        self._catch_up()
        self.behaviour, self._counts = HEALTHY, Counts()
        self.tell(HEALTHY.model_dump())

    def tell(self, changes: dict[str, object]) -> None:
        self._catch_up()
        self.behaviour = behaviour = self.behaviour.changed(changes)
        if "down" in changes:
            self._down_until = math.inf if behaviour.down is True else self._now() + behaviour.down
        if "seed" in changes:
            self._luck = Random(behaviour.seed)
        if "fail" in changes:
            self._to_fail = operations_in(behaviour.fail)
        if "lose_reply" in changes:
            self._to_lose = operations_in(behaviour.lose_reply)
        if "not_found" in changes:
            self._to_miss = operations_in(behaviour.not_found)
        for name, account in self.accounts.items():
            account.behaviour, account.counts, account.luck = self._behaviour_of(name), self._counts, self._luck
            account.limit = RateLimit(account.behaviour, self._now())

    @property
    def is_down(self) -> bool:
        return self._now() < self._down_until

    @property
    def counts(self) -> Counts:
        self._catch_up()
        return self._counts

    @property
    def held(self) -> dict[str, list[str]]:
        """The ids of all that still holds a client's prompts or answers."""
        self._catch_up()
        held: dict[str, list[str]] = {"files": [], "message_batches": [], "responses": []}
        for account in self.accounts.values():
            held["files"] += (name for name, file in account.files.items() if file.fields["expires_at"] > account.now)
            held["files"] += objects_held(account)
            held["message_batches"] += (name for name, batch in account.batches.items() if batch.call.is_anthropic)
            held["responses"] += (name for name, call in account.responses.items() if calls.is_kept(call, account.now))
        return held

    def handle(self, call: Call) -> Reply:
        try:
            reply = self._serve(call)
        except Refusal as refusal:
            self._counts.bad_requests += refusal.status == 400
            reply = refusal.reply(call.protocol)
        name = _REQUEST_ID_HEADERS.get(call.protocol)
        return replace(reply, headers={**reply.headers, name: new_id("req_")}) if name else reply

    def _serve(self, call: Call) -> Reply:
        operation, handler = route(call)
        account, counts = self._account(call.account), self._counts
        counts.operations[operation] += 1
        if operation in ("call", "create_background"):
            counts.calls += 1
            counts.calls_by_provider[call.account] += 1
        if account.behaviour.down and self.is_down:
            counts.into_outage += 1
            raise Refusal(account.behaviour.down_status, "Simulated outage.", "server_error")
        if account.behaviour.fail and _take(self._to_fail, operation):
            counts.errors += 1
            raise Refusal(500, "Simulated failure.", "server_error")
        if account.behaviour.not_found and _take(self._to_miss, operation):
            counts.errors += 1
            raise Refusal(404, f"Simulated: nothing was found at {call.path}.")
        if call.is_anthropic:
            messages.check_version(call)
        reply = handler(account, call)
        if account.behaviour.lose_reply and _take(self._to_lose, operation):
            counts.lost_replies += 1
            if not isinstance(reply.body, bytes):
                list(reply.body)  # The answer is made, and sold, as it is read.
            raise Refusal(504, "Simulated: a gateway gave up waiting for the reply.")
        return reply

    def _behaviour_of(self, name: str) -> Behaviour:
        return self.behaviour if self.behaviour.only in ("", name) else HEALTHY

    def _account(self, name: str) -> Account:
        now = self._now()
        if name not in self.accounts:
            behaviour = self._behaviour_of(name)
            self.accounts[name] = Account(behaviour, self._counts, self._luck, RateLimit(behaviour, now), now, self._s3)
        self.accounts[name].now = now
        return self.accounts[name]

    def _catch_up(self) -> None:
        for name in self.accounts:
            self._account(name).catch_up()


def _take(left: Counter[str], operation: str) -> bool:
    left[operation] -= 1
    return left[operation] >= 0
