"""The simulated provider: decides each call's fate, and counts."""

import asyncio
import json
import math
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from itertools import islice
from random import Random

from starlette.responses import Response, StreamingResponse

from llmjobs_cli.simulator import replies
from llmjobs_cli.simulator.answers import Answer, Json, answer_to
from llmjobs_cli.simulator.behaviour import Behaviour
from llmjobs_cli.simulator.rate_limit import RateLimit

ENDPOINTS: dict[str, Callable[[Json, Answer], Json | replies.Events]] = {
    "chat/completions": replies.chat_completion,
    "responses": replies.response,
    "embeddings": replies.embeddings,
}
HEALTHY = Behaviour()


@dataclass
class Counts:
    calls: int = 0
    answered: int = 0
    rate_limited: int = 0
    into_outage: int = 0
    errors: int = 0
    cut_streams: int = 0
    bad_requests: int = 0
    tokens: int = 0
    in_flight: int = 0
    peak_in_flight: int = 0
    calls_by_provider: Counter[str] = field(default_factory=Counter)
    answers_by_prompt: Counter[str] = field(default_factory=Counter)


def json_reply(body: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(json.dumps(body), status, headers, media_type="application/json")


def error_reply(status: int, code: str, message: str, headers: dict[str, str] | None = None) -> Response:
    return json_reply({"error": {"message": message, "type": code, "param": None, "code": code}}, status, headers)


class SimulatedProvider:
    """Runs on one event loop, so it needs no locks."""

    def __init__(self, changes: dict[str, object], clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self.reset()
        self.tell(changes)

    def reset(self) -> None:
        self.behaviour, self.counts = HEALTHY, Counts()
        self._limits: dict[str, RateLimit] = {}
        self._down_until = -math.inf
        self._luck = Random(HEALTHY.seed)

    def tell(self, changes: dict[str, object]) -> None:
        self.behaviour = self.behaviour.changed(changes)
        self._limits.clear()
        if "down" in changes:
            self._down_until = math.inf if self.behaviour.down is True else self._clock() + self.behaviour.down
        if "seed" in changes:
            self._luck = Random(self.behaviour.seed)

    @property
    def is_down(self) -> bool:
        return self._clock() < self._down_until

    async def call(self, provider: str, endpoint: str, body: bytes) -> Response:
        counts = self.counts
        counts.calls += 1
        counts.calls_by_provider[provider] += 1
        behaviour = self.behaviour if self.behaviour.only in ("", provider) else HEALTHY
        if behaviour.down and self.is_down:
            counts.into_outage += 1
            return error_reply(behaviour.down_status, "server_error", "Simulated outage.")
        try:
            request = json.loads(body)
            answer = answer_to(request, words=behaviour.words)
            reply = ENDPOINTS[endpoint](request, answer)
        except Exception as error:
            counts.bad_requests += 1
            return error_reply(400, "invalid_request_error", f"The simulator cannot answer this request: {error!r}")
        tokens = answer.input_tokens + (0 if endpoint == "embeddings" else answer.output_tokens)
        if provider not in self._limits:
            self._limits[provider] = RateLimit(behaviour, self._clock())
        booked = tokens
        if behaviour.count_tokens == "max_tokens" and answer.max_tokens:
            booked = answer.input_tokens + answer.max_tokens
        verdict = self._limits[provider].admit(booked, self._clock())
        if verdict.refusal:
            counts.rate_limited += 1
            return error_reply(429, "rate_limit_exceeded", f"Simulated: {verdict.refusal}", verdict.headers)
        counts.tokens += tokens
        # The prompt decides, so two systems given the same prompts meet the same delays.
        seconds = Random(f"{behaviour.seed}{answer.prompt_key!a}").uniform(*behaviour.latency)
        fails = self._luck.random() < behaviour.flaky
        if isinstance(reply, replies.Events) and not (fails and self._luck.random() < 0.5):
            events = _stream(reply, answer, seconds, counts, cut=fails)
            return StreamingResponse(events, headers=verdict.headers, media_type="text/event-stream")
        if fails:
            counts.errors += 1
            return error_reply(500, "server_error", "Simulated failure.")
        _begin(counts)
        try:
            await asyncio.sleep(seconds)
        finally:
            counts.in_flight -= 1
        _count_answer(counts, answer)
        return json_reply(reply, headers=verdict.headers)


def _begin(counts: Counts) -> None:
    counts.in_flight += 1
    counts.peak_in_flight = max(counts.peak_in_flight, counts.in_flight)


def _count_answer(counts: Counts, answer: Answer) -> None:
    counts.answered += 1
    counts.answers_by_prompt[answer.prompt_key] += 1


async def _stream(
    events: replies.Events, answer: Answer, seconds: float, counts: Counts, *, cut: bool
) -> AsyncIterator[str]:
    pieces, start = len(answer.pieces), time.monotonic()
    _begin(counts)
    try:
        yield events.opening
        for number, event in enumerate(islice(events.text, pieces // 2 if cut else pieces), 1):
            await asyncio.sleep(start + seconds * number / pieces - time.monotonic())
            yield event
        if cut:
            counts.cut_streams += 1
        else:
            _count_answer(counts, answer)
            yield events.closing
    finally:
        counts.in_flight -= 1
