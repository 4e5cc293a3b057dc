"""A reply's verdict in two parts: a quick reading, and the check of its answer against the request."""

from typing import Any

from llmjobs.config import Provider
from llmjobs.outcome import Outcome
from llmjobs.protocols.payloads import wanted_json
from llmjobs.providers.judge import judge
from llmjobs.providers.transport import Reply


def read_reply(reply: Reply, provider: Provider, endpoint: str, now: float) -> tuple[Outcome, bytes | None]:
    found = judge(reply, endpoint, None, now)
    reply.content.clear()
    return found


def needs_check(endpoint: str, payload: dict[str, Any]) -> bool:
    return wanted_json(endpoint, payload) is not None


def check_answer(outcome: Outcome, answer: bytes, endpoint: str, payload: dict[str, Any], tenant: str) -> Outcome:
    found, _ = judge(Reply(200, content=bytearray(answer)), endpoint, wanted_json(endpoint, payload), 0)
    return outcome.but(verdict=found.verdict, code=found.code, message=found.message, repeatable=found.repeatable)
