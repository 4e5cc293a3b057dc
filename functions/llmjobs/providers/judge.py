"""From a provider's reply to a verdict. Nothing but a finished, usable answer is `completed`."""

from typing import Any

from llmjobs import jsontext, limits
from llmjobs.child_process import ChildFailed, run_in_child
from llmjobs.jsontext import dig
from llmjobs.outcome import UNAVAILABLE, Outcome, Verdict
from llmjobs.protocols.answers import Choice, after_thinking, choices_in, json_in, tokens_in
from llmjobs.protocols.failures import error_in, judge_failure
from llmjobs.protocols.payloads import WantedJson
from llmjobs.providers import json_schema
from llmjobs.providers.transport import Reply
from llmjobs.tally import Tally

_CHECK_SECONDS = 10
_BREAKS = {
    "unreachable": (Verdict.BUSY, UNAVAILABLE, "The provider could not be reached."),
    "cut": (Verdict.TRANSIENT, "connection_cut", "The provider's reply broke off before the answer was finished."),
    "timeout": (Verdict.TRANSIENT, "timeout", "The provider did not finish within timeout_seconds."),
    "too_large": (Verdict.REJECTED, "answer_too_large", f"The answer passed {limits.ANSWER_BYTES // limits.MB} MB."),
    None: (Verdict.TRANSIENT, "malformed_answer", "The provider's reply holds no finished answer."),
}


def judge(reply: Reply, endpoint: str, wanted: WantedJson | None, now: float) -> tuple[Outcome, bytes | None]:
    """The outcome, and the answer to keep if there is one."""
    body = reply.stream.body() if reply.stream else _parsed(reply)
    if reply.status and reply.status >= 300:
        return judge_failure(reply.status, reply.headers, body, endpoint=endpoint, now=now), None
    tally = Tally() if reply.broke == "unreachable" else tokens_in(body)
    choices = choices_in(endpoint, body)
    error = (reply.stream and reply.stream.error) or error_in(body) or error_in(dig(body, "choices", 0))
    if error or any(choice.finish_reason == "error" for choice in choices):
        outcome = judge_failure(200, reply.headers, {"error": error or "The model failed."}, endpoint=endpoint, now=now)
        if outcome.verdict is Verdict.TRANSIENT or tally.metered or (reply.stream and reply.stream.pieces):
            # Work was done and may be billed, so this cannot be retried for free.
            spending = Verdict.TRANSIENT if outcome.verdict is Verdict.BUSY else outcome.verdict
            outcome = outcome.but(verdict=spending, tally=tally)
        return outcome, None
    # A stream that breaks after its finish reason has lost nothing but, perhaps, its usage.
    if not choices or reply.broke == "too_large":
        verdict, code, message = _BREAKS[reply.broke or ("cut" if reply.stream else None)]
        return Outcome(verdict=verdict, code=code, message=message, status_code=reply.status, tally=tally), None
    answer = jsontext.dump_repaired(body)
    outcome = Outcome(
        verdict=Verdict.COMPLETED,
        status_code=reply.status,
        finish_reason=choices[0].finish_reason and jsontext.repair(choices[0].finish_reason),
        tally=tally,
        answer_bytes=len(answer),
    )
    for choice in choices:
        if fault := _fault_in(choice, wanted):
            repeatable = bool(choice.refusal) or choice.finish_reason in ("length", "content_filter")
            message = jsontext.repair(fault)[:1000]
            return outcome.but(
                verdict=Verdict.INVALID, code="invalid_output", message=message, repeatable=repeatable
            ), answer
    return outcome, answer


def _parsed(reply: Reply) -> Any:
    try:
        return jsontext.parse_lenient(bytes(reply.content))
    except ValueError:
        return None


def _fault_in(choice: Choice, wanted: WantedJson | None) -> str | None:
    text = choice.text or ""
    has_text = bool(after_thinking(text).strip())
    if choice.finish_reason == "content_filter":
        return "The provider's content filter stopped the answer."
    if choice.finish_reason == "length" and (wanted or choice.calls_tools or not has_text):
        return "The answer was cut off at the token limit. Allow it more tokens."
    if choice.calls_tools or (choice.has_media and not text.strip()):
        return None
    if not has_text:
        return f"The model refused: {choice.refusal}" if choice.refusal else "The answer is empty."
    return _fault_in_json(jsontext.repair(text), wanted.schema) if wanted else None


def _fault_in_json(text: str, schema: Any) -> str | None:
    try:
        value = json_in(text)
        if b'ref"' in jsontext.dump(schema).lower():
            # References can make a small schema take exponential time.
            found = run_in_child(json_schema.__name__, jsontext.dump([schema, value]), seconds=_CHECK_SECONDS).decode()
        else:
            found = json_schema.mismatch(schema, value)
    except ValueError as error:
        return str(error)
    except ChildFailed as error:
        return f"The answer could not be checked against the schema: {error}."
    return f"The answer does not fit the schema {found}" if found else None
