"""From a provider's reply to a verdict. Nothing but a finished, usable answer is `completed`.

`read_reply` is quick, and comes before the answer is stored. `check_answer` holds the answer to its payload, which a
caller's schema can make slow, and comes after.
"""

import json
from collections.abc import Callable
from typing import Any

from llmjobs import jsontext, limits
from llmjobs.config import Provider
from llmjobs.jsontext import Json
from llmjobs.outcome import UNAVAILABLE, Outcome, Verdict
from llmjobs.protocols import format_of, protocol_of
from llmjobs.protocols.amending import blank_stops, cut_at_stops
from llmjobs.protocols.checks import Fault, could_be_cut, cut_prompt, differences, fault_in
from llmjobs.protocols.failures import error_in_answer, parsed_or_text
from llmjobs.protocols.format import Ending
from llmjobs.protocols.request_ids import request_id_in
from llmjobs.protocols.translator import Translator
from llmjobs.providers.replies import Reply
from llmjobs.providers.schema_checks import SchemaChecker
from llmjobs.tally import Reported

_BREAKS = {
    "unreachable": (Verdict.BUSY, UNAVAILABLE, "The provider could not be reached."),
    "cut": (Verdict.TRANSIENT, "connection_cut", "The provider's reply broke off before the answer was finished."),
    "timeout": (Verdict.TRANSIENT, "timeout", "The provider did not finish within timeout_seconds."),
    "too_large": (Verdict.REJECTED, "answer_too_large", f"The answer passed {limits.ANSWER_BYTES // limits.MB} MB."),
    None: (Verdict.TRANSIENT, "malformed_answer", "The provider's reply holds no finished answer."),
}


def read_reply(
    reply: Reply, provider: Provider, endpoint: str, now: float, payload: Callable[[], Json] = dict
) -> tuple[Outcome, bytes | None]:
    """The outcome, and the answer to keep if there is one. The answer is in the format of `endpoint`.

    `payload` is asked for only if a provider batch's answer must be translated.
    """
    try:
        if reply.broke == "too_large" and (reply.status or 0) < 300:
            return _broken(reply, "too_large", Reported()).but(request_id=request_id_in(reply.headers)), None
        body = reply.stream.body() if reply.stream else parsed_or_text(reply.content)
        translator = reply.translator or Translator.for_result(provider, endpoint, body, payload, now)
        outcome, answer = _read(reply, body, provider, translator, now)
        return outcome.but(request_id=request_id_in(reply.headers, body)), answer
    finally:
        reply.close()


def _read(
    reply: Reply, body: Any, provider: Provider, translator: Translator, now: float
) -> tuple[Outcome, bytes | None]:
    protocol, stream, endpoint = protocol_of(provider), reply.stream, translator.sent_as
    if reply.status and reply.status >= 300:
        return translator.mended(protocol.refusal(reply.status, reply.headers, body, endpoint=endpoint, now=now)), None
    usage = protocol.usage(body)
    choices = translator.wire.choices(body)
    error = (stream and stream.error) or error_in_answer(body)
    if error or any(choice.ending is Ending.FAILED for choice in choices):
        said = {"error": error or "The model failed."}
        outcome = protocol.refusal(200, reply.headers, said, endpoint=endpoint, now=now)
        if outcome.verdict is Verdict.TRANSIENT or usage.tally.metered or (stream and stream.has_output):
            # Work was done and may be billed, so this cannot be retried for free.
            spending = Verdict.TRANSIENT if outcome.verdict is Verdict.BUSY else outcome.verdict
            outcome = outcome.but(verdict=spending, tally=usage.tally, reported=usage)
        return outcome, None
    # A stream that breaks after its finish reason has lost nothing but, perhaps, its usage.
    if not choices or (stream and not stream.is_whole()):
        return _broken(reply, reply.broke or ("cut" if stream else None), usage), None
    answer = jsontext.dump_repaired(translator.answer(body, usage, now))
    if stream and len(answer) > limits.ANSWER_BYTES:
        return _broken(reply, "too_large", usage), None
    outcome = Outcome(
        verdict=Verdict.COMPLETED,
        status_code=reply.status,
        finish_reason=choices[0].finish_reason,
        tally=usage.tally,
        reported=usage,
        answer_bytes=len(answer),
    )
    if loss := next(filter(None, map(translator.loss_in, choices)), None):
        # Shown without it, the answer would pass for whole.
        return _found(outcome, loss).but(answer_bytes=None), answer
    return _found(outcome, next(filter(None, map(fault_in, choices)), None)), answer


def needs_check(endpoint: str, payload: dict[str, Any]) -> bool:
    """Whether `check_answer` could change the verdict or the answer."""
    shape = format_of(endpoint)
    has_demands = shape.wanted_json(payload) or shape.tools(payload) or shape.mismatch or blank_stops(payload)
    return bool(has_demands) or could_be_cut(shape, payload)


def check_answer(
    outcome: Outcome, answer: bytes, endpoint: str, payload: dict[str, Any], tenant: str, document_tokens: int = 0
) -> tuple[Outcome, bytes | None]:
    """The outcome, once the answer that `read_reply` gave has been held to what the payload asked for.

    With it comes the answer to keep instead, if it had to be corrected.
    `document_tokens` is the least that the text of the payload's documents added to the prompt.
    """
    shape = format_of(endpoint)
    if message := cut_prompt(shape, payload, outcome.tally.input, document_tokens):
        # Whatever the model said, it was not about this prompt.
        code = "context_length_exceeded"
        cut = outcome.but(verdict=Verdict.UNUSABLE, code=code, message=message, answer_bytes=None, repeatable=False)
        return cut, None
    if outcome.verdict is not Verdict.COMPLETED or not needs_check(endpoint, payload):
        return outcome, None
    body, fit = json.loads(answer), SchemaChecker(tenant).fit
    is_amended = cut_at_stops(body, blank_stops(payload))
    for each in (each for choice in shape.choices(body) for each in differences(shape, payload, choice, fit)):
        if isinstance(each, Fault):
            return _found(outcome, each), None
        body, is_amended = each.made_in(body), True
    if not is_amended:
        return outcome, None
    choices = shape.choices(body)
    # An edit misses a text that came in several blocks.
    if any(any(differences(shape, payload, choice, fit)) for choice in choices):
        return _found(outcome, Fault("The answer has a value in another letter case than its schema has.")), None
    return outcome.but(amended=True, finish_reason=choices[0].finish_reason), jsontext.dump(body)


def _found(outcome: Outcome, fault: Fault | None) -> Outcome:
    if fault is None:
        return outcome
    message = jsontext.repair(fault.message[:1000])
    return outcome.but(verdict=Verdict.INVALID, code="invalid_output", message=message, repeatable=fault.repeatable)


def _broken(reply: Reply, how: str | None, usage: Reported) -> Outcome:
    verdict, code, message = _BREAKS[how]
    outcome = Outcome(verdict=verdict, code=code, message=message, status_code=reply.status)
    return outcome if how == "unreachable" else outcome.but(tally=usage.tally, reported=usage)
