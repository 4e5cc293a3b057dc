"""Anthropic's message batches."""

from typing import Any

from llmjobs import jsontext
from llmjobs.ids import digest
from llmjobs.jsontext import Json, dig
from llmjobs.protocols.batch_format import (
    BatchFormat,
    BatchState,
    Envelope,
    HttpCall,
    LineResult,
    Page,
    Submission,
    count_of,
    page_after,
    time_of,
)
from llmjobs.protocols.endpoints import CHAT, MESSAGES
from llmjobs.protocols.refusals import unknown_status

_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "timeout_error": 504,
    "overloaded_error": 529,
}


class AnthropicBatches(BatchFormat):
    """A batch has no name or metadata, so each line's id starts with a mark of its submission."""

    uses_files = False
    path = "/messages/batches"

    def takes(self, endpoint: str, body: Json) -> bool:
        refused = body.get("stream") or body.get("speed") or body.get("fallbacks") or body.get("max_tokens") == 0
        return endpoint in (CHAT, MESSAGES) and not refused

    def envelope(self, submission: Submission) -> Envelope:
        return Envelope(self.path, b'{"requests":[', b",", b"]}")

    def line(self, submission: Submission, line_id: str, body: bytes) -> bytes:
        return b'{"custom_id":%s,"params":%s}' % (jsontext.dump(f"{_mark(submission)}-{line_id}"), body)

    def state(self, batch: Json) -> BatchState:
        status = str(batch.get("processing_status")).lower()
        if status in ("in_progress", "canceling"):
            return BatchState(id=batch["id"])
        if status != "ended" and not batch.get("ended_at"):
            raise unknown_status(batch.get("processing_status"))
        # Its `results_url` is not followed, since the key goes only to the configured address.
        results, answered = [f"{self.batch_path(batch['id'])}/results"], dig(batch, "request_counts", "succeeded")
        return BatchState(id=batch["id"], ended=True, answered=count_of(answered), results=results)

    def result(self, line: Json) -> LineResult:
        line_id = self.line_id(str(line.get("custom_id")))
        match dig(line, "result", "type"):
            case "succeeded":
                return LineResult(line_id, 200, dig(line, "result", "message"))
            case "errored":
                error = dig(line, "result", "error")
                return LineResult(line_id, _STATUSES.get(str(dig(error, "error", "type")), 500), error)
        return LineResult(line_id)

    def line_id(self, custom_id: str) -> str:
        return custom_id.partition("-")[2]

    def first_page(self, path: str) -> dict[str, str]:
        return {"limit": "100"}

    def page(self, body: Any, query: dict[str, str]) -> Page:
        return page_after(body, query, "after_id")

    def created_at(self, item: Json) -> float:
        return time_of(item.get("created_at"))

    def may_be(self, batch: Json, submission: Submission) -> bool:
        counts = batch.get("request_counts")
        return isinstance(counts, dict) and sum(map(count_of, counts.values())) == submission.lines

    def owns(self, submission: Submission, custom_id: str) -> bool:
        return custom_id.startswith(f"{_mark(submission)}-")

    def deletions(self, state: BatchState) -> dict[str, HttpCall]:
        return {state.id: HttpCall("DELETE", self.batch_path(state.id))}


def _mark(submission: Submission) -> str:
    return digest(submission.id)[:12]
