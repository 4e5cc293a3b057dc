"""OpenAI's batch API, and the providers that follow it with differences."""

import math
from typing import Any

from llmjobs import jsontext
from llmjobs.jsontext import Json, dig, objects
from llmjobs.protocols.batch_format import (
    BatchFormat,
    BatchState,
    Envelope,
    HttpCall,
    LineResult,
    Page,
    Submission,
    count_of,
    file_name,
    file_path,
    page_after,
    reason_of,
)
from llmjobs.protocols.endpoints import CHAT, EMBEDDINGS, RESPONSES
from llmjobs.protocols.refusals import QUOTA_CODES, Trouble, says_too_large, unknown_status

_MARK = "llmjobs"
_RUNNING = {"validating", "queued", "in_progress", "running", "finalizing", "cancelling", "cancellation_requested"}
_ENDINGS = {"completed", "success", "failed", "expired", "timeout_exceeded", "cancelled", "canceled"}
_NOT_RUN = {"batch_expired", "batch_cancelled"}
# These are reported for each line, but no other line would fare better.
_ABOUT_THE_MODEL = {"model_not_found", "model_not_supported", "invalid_deployment_type", "url_mismatch", "invalid_url"}
_INVALID_LINES_KEPT = 200


class OpenAIBatches(BatchFormat):
    uses_files = True
    path = "/batches"
    endpoints: tuple[str, ...] = (CHAT, RESPONSES, EMBEDDINGS)
    upload_fields = {"purpose": "batch"}

    def takes(self, endpoint: str, body: Json) -> bool:
        tools = [str(tool.get("type")) for tool in objects(body.get("tools"))]
        searches = "web_search_options" in body or any(tool.startswith("web_search") for tool in tools)
        has_a_tier = body.get("service_tier") not in (None, "auto", "default")
        return endpoint in self.endpoints and not (searches or has_a_tier or body.get("stream"))

    def envelope(self, submission: Submission) -> Envelope:
        return Envelope("/files", b"", b"\n", b"\n", file_name(submission), self.upload_fields)

    def line(self, submission: Submission, line_id: str, body: bytes) -> bytes:
        fields = jsontext.dump({"custom_id": line_id, "method": "POST", "url": submission.endpoint})
        return b'%s,"body":%s}' % (fields[:-1], body)

    def create(self, submission: Submission, file_id: str) -> HttpCall:
        body = {"input_file_id": file_id, "endpoint": submission.endpoint, "completion_window": "24h"}
        return HttpCall("POST", self.path, body=body | {"metadata": {_MARK: submission.id}})

    def is_being_processed(self, file: Any) -> bool:
        return str(dig(file, "status")).lower() in ("uploaded", "pending", "running")

    def state(self, batch: Json) -> BatchState:
        files = (batch.get(f"{kind}_file_id") for kind in ("input", "output", "error"))
        state = _state(batch, dig(batch, "request_counts", "completed"), *files)
        if _status(batch) != "failed" or state.results:
            return state
        faults = objects(dig(batch, "errors", "data"))
        codes = {str(fault.get("code")) for fault in faults}
        numbered = [fault for fault in faults if isinstance(fault.get("line"), int) and fault["line"] > 0]
        state = state.but(message=_words(faults[0]) if faults else None)
        if codes & QUOTA_CODES:
            return state.but(refusal=Trouble.QUOTA)
        if not numbered and says_too_large(state.message, *codes):
            return state.but(refusal=Trouble.TOO_LARGE)
        if codes & _ABOUT_THE_MODEL or not numbered:
            return state.but(refusal=Trouble.UNSUPPORTED)
        invalid = {fault["line"] - 1: _words(fault) for fault in numbered[:_INVALID_LINES_KEPT]}
        return state.but(refusal=Trouble.INVALID_LINES, invalid_lines=invalid)

    def result(self, line: Json) -> LineResult:
        line_id, status, error = str(line.get("custom_id")), dig(line, "response", "status_code"), line.get("error")
        # Azure puts the whole body of a refusal in the place of its message.
        error = dig(error, "message", "error") or error
        if isinstance(status, int) and status >= 200:
            body = dig(line, "response", "body") or {"error": error}
            return LineResult(line_id, status, body, dig(line, "response", "request_id"))
        # OpenAI has been seen to write a status of 0, and no error, for lines that it counted as completed.
        if not error or str(dig(error, "code")) in _NOT_RUN:
            return LineResult(line_id)
        names = [str(dig(error, label)) for label in ("code", "type")]
        is_refusal = any(name.startswith("invalid") or name in ("content_filter", *_ABOUT_THE_MODEL) for name in names)
        return LineResult(line_id, 400 if is_refusal else 500, {"error": error})

    def line_id(self, custom_id: str) -> str:
        return custom_id

    def first_page(self, path: str) -> dict[str, str]:
        return {"limit": "100"} | ({"purpose": "batch"} if path == "/files" else {})

    def page(self, body: Any, query: dict[str, str]) -> Page:
        return page_after(body, query, "after")

    def created_at(self, item: Json) -> float:
        return moment if isinstance(moment := item.get("created_at"), int | float) else math.inf

    def may_be(self, batch: Json, submission: Submission) -> bool:
        if mark := dig(batch, "metadata", _MARK):
            return bool(mark == submission.id)
        return bool(submission.file_id) and batch.get("input_file_id") == submission.file_id


class AzureBatches(OpenAIBatches):
    # By default Azure keeps files for ever, and a resource may hold only so many. This is its shortest time.
    _KEPT = {"anchor": "created_at", "seconds": 14 * 86_400}
    upload_fields = {"purpose": "batch"} | {f"expires_after[{name}]": str(value) for name, value in _KEPT.items()}

    def create(self, submission: Submission, file_id: str) -> HttpCall:
        call = super().create(submission, file_id)
        own: Json = {"endpoint": submission.endpoint.removeprefix("/v1"), "output_expires_after": self._KEPT}
        return call._replace(body=(call.body or {}) | own)


class GroqBatches(OpenAIBatches):
    endpoints = (CHAT,)

    def first_page(self, path: str) -> dict[str, str]:
        return {}


class MistralBatches(OpenAIBatches):
    """Its files and result lines are OpenAI's, and the rest is its own."""

    path = "/batch/jobs"
    endpoints = (CHAT, EMBEDDINGS)
    _PAGE_ITEMS = 100

    def line(self, submission: Submission, line_id: str, body: bytes) -> bytes:
        return b'{"custom_id":%s,"body":%s}' % (jsontext.dump(line_id), body)

    def create(self, submission: Submission, file_id: str) -> HttpCall:
        body: Json = {"input_files": [file_id], "endpoint": submission.endpoint, "model": submission.model}
        return HttpCall("POST", self.path, body=body | {"timeout_hours": 24, "metadata": {_MARK: submission.id}})

    def state(self, batch: Json) -> BatchState:
        files = dig(batch, "input_files", 0), batch.get("output_file"), batch.get("error_file")
        state = _state(batch, batch.get("succeeded_requests"), *files)
        if _status(batch) != "failed" or state.results:
            return state
        return state.but(refusal=Trouble.UNSUPPORTED, message=_words(dig(batch, "errors", 0)))

    def first_page(self, path: str) -> dict[str, str]:
        return {"page": "0", "page_size": str(self._PAGE_ITEMS)} | ({"purpose": "batch"} if path == "/files" else {})

    def page(self, body: Any, query: dict[str, str]) -> Page:
        items = objects(dig(body, "data"))
        return Page(items, query | {"page": str(int(query["page"]) + 1)} if len(items) >= self._PAGE_ITEMS else {})


def _status(batch: Json) -> str:
    return str(batch.get("status")).lower()


def _state(batch: Json, answered: Any, input_file: Any, *result_files: Any) -> BatchState:
    ended = _status(batch) not in _RUNNING
    if ended and not (_status(batch) in _ENDINGS or any(batch.get(f"{each}_at") for each in _ENDINGS)):
        raise unknown_status(batch.get("status"))
    # Azure writes "" for a file that does not exist.
    results = [f"{file_path(str(name))}/content" for name in result_files if name]
    files = [str(name) for name in (input_file, *result_files) if name]
    return BatchState(
        id=batch["id"], ended=ended, answered=count_of(answered), results=results if ended else [], files=files
    )


def _words(fault: Any) -> str:
    return reason_of(dig(fault, "message") or dig(fault, "code"))
