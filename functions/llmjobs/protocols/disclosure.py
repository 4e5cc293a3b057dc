"""Which of a provider's words a tenant may read. The account is the operator's, and errors often describe it."""

import re

from llmjobs.outcome import DAILY_QUOTA, KEY_REFUSED, RATE_LIMITED, WAY_REFUSED, Outcome

_ADMINS = "An admin can read the provider's own words on the job."
# These errors are about the account, whatever their words are.
_BY_CODE = {
    RATE_LIMITED: "The provider's rate limit was reached.",
    DAILY_QUOTA: "The provider's quota for the day is spent.",
    "exceeds_token_limit": "The job is larger than the provider's limit on tokens a minute.",
    "insufficient_quota": "The provider's account has no credit, or has reached its spending limit.",
    KEY_REFUSED: "The provider refused the service's key.",
    "key_rotated": "The provider refused a key that has since been replaced.",
    "model_not_found": "The provider has no such model, or does not offer it to this account.",
}
_ACCOUNT_STATUSES = (401, 402, 403, 429)
# Any other error is about the request, and its sender needs it. But gateways pass on what they were told.
_NAMES_AN_ACCOUNT = re.compile(
    r"organi[sz]ation|\borg[-_]\w|\bproj_\w|\bprojects?[/ _-]\S*\d|\barn:aws|\bworkspace\b|\baccount\b|\bsubscription\b"
    r"|\bteam \S*\d|\bapi.key\b",
    re.IGNORECASE,
)


def public_message(outcome: Outcome) -> str:
    """For members, and for whatever they can read: events, batch files and responses."""
    message, status = outcome.message or "", outcome.status_code
    # With no reply, with an answer or with a lost discount, the words are ours.
    if status is None or outcome.answer_bytes or outcome.code == WAY_REFUSED:
        return message
    if outcome.code in _BY_CODE:
        return f"{_BY_CODE[outcome.code]} {_ADMINS}"
    if status in _ACCOUNT_STATUSES or _NAMES_AN_ACCOUNT.search(message):
        return f"The provider answered {status} with an error that describes its account. {_ADMINS}"
    return message
