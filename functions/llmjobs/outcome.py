"""What came of one call."""

from enum import StrEnum
from typing import Self

from pydantic import Field

from llmjobs.aws.records import Stored
from llmjobs.tally import Reported, Tally


class Verdict(StrEnum):
    RUNNING = "running"
    COMPLETED = "completed"
    # The provider answered, but with nothing usable: empty, cut short, or not the JSON that was asked for.
    INVALID = "invalid_output"
    # A rate limit or an outage. Waiting spends no attempt.
    BUSY = "busy"
    # Might work next time. Spends an attempt.
    TRANSIENT = "transient"
    # This target cannot do this job, but another might.
    UNUSABLE = "unusable"
    # The request itself is wrong.
    REJECTED = "rejected"
    # The worker vanished, and the provider may have answered it.
    LOST = "lost"
    CANCELLED = "cancelled"


# An attempt with one of these may yet turn out to have an answer.
UNCERTAIN = (Verdict.RUNNING, Verdict.LOST, Verdict.CANCELLED)
RATE_LIMITED = "rate_limit"
# Unlike a rate limit, it says nothing about how fast calls may go.
DAILY_QUOTA = "daily_quota"
UNAVAILABLE = "provider_unavailable"
KEY_REFUSED = "provider_refused_key"
TIMED_OUT = "timeout"
# A line that its provider batch never got to, and a cheaper way that this job cannot have. Neither spends an attempt.
NOT_RUN_CODE = "not_run"
WAY_REFUSED = "discount_unavailable"
# A limit on the answer that the service had set cut it short, or the provider refused that limit. Nor do these.
LIMIT_REACHED = "reserved_limit_reached"
LIMIT_REFUSED = "reserved_limit_refused"


class Outcome(Stored):
    verdict: Verdict
    code: str | None = None
    message: str | None = None
    status_code: int | None = None
    # The provider's id for the request, which its support asks for.
    request_id: str | None = None
    # The `type`, `code` and `param` of the provider's own error.
    provider_error: dict[str, str] = {}
    finish_reason: str | None = None
    retry_after: float | None = None
    # For an invalid answer: asking again would give the same.
    repeatable: bool = False
    # For a rejected request: the part of its translation that the provider refused, and that it can do without.
    refused_feature: str | None = None
    # The stored answer has been corrected, so it is not the text that was streamed.
    amended: bool = False
    tally: Tally = Tally()
    answer_bytes: int | None = None
    # A hash of the address and model that answered, if the answer may be reused. See `jobs/reuse/keys.py`.
    origin: str | None = None
    # Calls made after this one to see whether the provider was down. What they cost is in the tally.
    probes: int = 0
    # A minute's limit on tokens, if a refusal tells it in its body. It is never stored.
    token_limit: int | None = Field(default=None, exclude=True)
    # Carried from reading the reply to pricing it, and never stored.
    reported: Reported | None = Field(default=None, exclude=True)
    # When the worker sent the call, which may be after the start that it had claimed. It is not stored either.
    sent_at: float | None = Field(default=None, exclude=True)

    def for_reply_of(self, other: "Outcome") -> Self:
        """For a verdict that replaces another on the same reply."""
        return self.but(status_code=self.status_code or other.status_code, request_id=other.request_id)

    def without(self, key: str | None) -> Self:
        """Some providers quote the key, also in an error that comes inside a 200."""
        return self.but(message=self.message.replace(key, "[key]")) if key and self.message else self


class AnswerRef(Stored):
    """Enough to show a job's answer without its row."""

    job_id: str
    attempt: int
    size: int
    endpoint: str
    has_json: bool


class CannotCall(Exception):
    """Found before the provider was called, so nothing was billed."""

    def __init__(self, verdict: Verdict, code: str, message: str) -> None:
        super().__init__(code)
        self.outcome = Outcome(verdict=verdict, code=code, message=message)
