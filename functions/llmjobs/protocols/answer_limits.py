"""Telling when a limit that the service set, and the caller did not, was in an answer's way."""

import re

from llmjobs.outcome import LIMIT_REACHED, LIMIT_REFUSED, Outcome, Verdict

_ABOUT_THE_LIMIT = re.compile(r"max.?\w*tokens|in the completion|output.?tokens", re.IGNORECASE)


def stopped_by_limit(outcome: Outcome, limit: int) -> Outcome | None:
    """The outcome to record in its place, if so. It has no answer."""
    said = f"{outcome.provider_error.get('param')} {outcome.message}"
    is_refusal = outcome.status_code in (400, 413, 422) and _ABOUT_THE_LIMIT.search(said)
    # Some servers call a cut tool call finished, and OpenAI answers 400 if a limit ends the reasoning.
    is_full = outcome.finish_reason == "length" or outcome.tally.output == limit
    if is_full or (is_refusal and "was reached" in said):
        verdict, code = Verdict.INVALID, LIMIT_REACHED
        message = f"The answer needed more than the {limit:,} tokens that had been reserved for it."
    elif is_refusal:
        verdict, code = Verdict.REJECTED, LIMIT_REFUSED
        message = f"The provider refused a limit of {limit:,} tokens on the answer."
    else:
        return None
    return Outcome(verdict=verdict, code=code, message=message, tally=outcome.tally).for_reply_of(outcome)
