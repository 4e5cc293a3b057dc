"""Gemini's batches. Lines go up in a file and have keys, since inline ones have lost their order and their labels."""

import math
import re
from typing import Any

from llmjobs import jsontext, limits
from llmjobs.ids import digest
from llmjobs.jsontext import Json, dig, objects
from llmjobs.protocols.batch_format import (
    BatchFormat,
    BatchState,
    Envelope,
    HttpCall,
    LineResult,
    Page,
    Submission,
    file_name,
    file_path,
    reason_of,
    time_of,
)
from llmjobs.protocols.endpoints import EMBEDDINGS
from llmjobs.protocols.gemini.models import model_path
from llmjobs.protocols.gemini.schemas import NoOpenApiForm, as_openapi
from llmjobs.protocols.gemini.usage import count_in
from llmjobs.protocols.refusals import Trouble, says_too_large, unknown_status

_RUNNING, _ENDINGS = ("PENDING", "RUNNING", "CANCELLING"), ("SUCCEEDED", "FAILED", "CANCELLED", "EXPIRED")
# A batch expires after 48 hours, and then has no results at all.
_CANCEL_AFTER = 46 * limits.HOUR
# From gRPC's codes, which errors have in a batch, to HTTP's.
_CANCELLED, _EXHAUSTED = 1, 8
_STATUSES = {3: 400, 4: 504, 5: 404, 7: 403, _EXHAUSTED: 429, 9: 400, 11: 400, 12: 400, 14: 503, 16: 401}


class GeminiBatchFormat(BatchFormat):
    """Ids are kept without the `files/` or `batches/` that Google puts before them."""

    uses_files = True
    path = "/batches"
    lines_name_model = False
    line_key = re.compile(rb'^\s*\{\s*"key"\s*:\s*"([A-Za-z0-9_-]+)"')

    def __init__(self, base_url: str) -> None:
        self._version = base_url.rpartition("/")[2]

    def takes(self, endpoint: str, body: Json) -> bool:
        if endpoint == EMBEDDINGS:
            return len(body["requests"]) == 1
        try:
            return "serviceTier" not in _with_older_schemas(body)
        except NoOpenApiForm:
            return False

    def envelope(self, submission: Submission) -> Envelope:
        return Envelope(f"/../upload/{self._version}/files", b"", b"\n", b"\n")

    def line(self, submission: Submission, line_id: str, body: bytes) -> bytes:
        if submission.endpoint == EMBEDDINGS:
            [request] = jsontext.load_request(body)["requests"]
            body = jsontext.dump_request({name: value for name, value in request.items() if name != "model"})
        elif b'JsonSchema"' in body:
            body = jsontext.dump_request(_with_older_schemas(jsontext.load_request(body)))
        return b'{"key":%s,"request":%s}' % (jsontext.dump(line_id), body)

    def create(self, submission: Submission, file_id: str) -> HttpCall:
        method = "asyncBatchEmbedContent" if submission.endpoint == EMBEDDINGS else "batchGenerateContent"
        batch = {"displayName": file_name(submission), "inputConfig": {"fileName": f"files/{file_id}"}}
        return HttpCall("POST", f"/{model_path(submission.model)}:{method}", body={"batch": batch})

    def id_of(self, body: Any) -> Any:
        name = dig(body, "name") or dig(body, "file", "name")
        return name.rpartition("/")[2] if isinstance(name, str) else None

    def cancel_path(self, batch_id: str) -> str:
        return f"{self.batch_path(batch_id)}:cancel"

    def is_being_processed(self, file: Any) -> bool:
        return bool(dig(file, "state") == "PROCESSING")

    def state(self, batch: Json) -> BatchState:
        about = batch.get("metadata")
        status = str(dig(about, "state")).rpartition("_STATE_")[2]
        if status not in (*_RUNNING, *_ENDINGS) and batch.get("done") is not True:
            raise unknown_status(dig(about, "state"))
        output = dig(about, "output", "responsesFile") or dig(batch, "response", "responsesFile")
        given, result = (self.id_of({"name": name}) for name in (dig(about, "inputConfig", "fileName"), output))
        ended, created_at = status not in _RUNNING, self.created_at(batch)
        state = BatchState(
            id=self.id_of(batch),
            ended=ended,
            cancel_by=created_at + _CANCEL_AFTER if math.isfinite(created_at) else None,
            answered=count_in(dig(about, "batchStats"), "successfulRequestCount"),
            results=[f"/../download/{self._version}{file_path(result)}:download?alt=media"] if ended and result else [],
            files=[name for name in (given, result) if name],
        )
        if status != "FAILED" or result or state.answered:
            return state
        message = reason_of(dig(batch, "error", "message"))
        if dig(batch, "error", "code") in (_EXHAUSTED, 429):
            return state.but(refusal=Trouble.QUOTA, message=message)
        return state.but(refusal=Trouble.TOO_LARGE if says_too_large(message) else Trouble.UNSUPPORTED, message=message)

    def result(self, line: Json) -> LineResult:
        line_id, error = str(line.get("key")), line.get("error") or line.get("status")
        if isinstance(line.get("response"), dict) and not error:
            return LineResult(line_id, 200, line["response"])
        if not isinstance(error, dict) or (code := count_in(error, "code")) in (_CANCELLED, 499):
            return LineResult(line_id)
        return LineResult(line_id, code if 400 <= code < 600 else _STATUSES.get(code, 500), {"error": error})

    def line_id(self, custom_id: str) -> str:
        return custom_id

    def first_page(self, path: str) -> dict[str, str]:
        return {"pageSize": "100"}

    def is_page(self, body: Any) -> bool:
        # An empty list is left out.
        return isinstance(body, dict) and (not body or bool(body.keys() & {"operations", "files", "nextPageToken"}))

    def page(self, body: Any, query: dict[str, str]) -> Page:
        token = dig(body, "nextPageToken")
        return Page(objects(dig(body, "operations")), query | {"pageToken": str(token)} if token else {})

    def created_at(self, item: Json) -> float:
        return time_of(dig(item, "metadata", "createTime"))

    def may_be(self, batch: Json, submission: Submission) -> bool:
        return bool(dig(batch, "metadata", "displayName") == file_name(submission))

    def deletions(self, state: BatchState) -> dict[str, HttpCall]:
        return ({state.id: HttpCall("DELETE", self.batch_path(state.id))} if state.ended else {}) | super().deletions(
            state
        )


def upload_id(submission: Submission) -> str:
    """We name the file, so an upload whose reply was lost need not be looked for. Google takes 40 characters."""
    return f"llmjobs-{digest(submission.id)[:32]}"


def _with_older_schemas(body: Json) -> Json:
    """In a batch, Gemini has taken a JSON schema without a word and answered in another shape. Raises NoOpenApiForm."""
    body = body | {"generationConfig": _renamed(body["generationConfig"], "responseJsonSchema", "responseSchema")}
    if "tools" not in body:
        return body
    functions = body["tools"][0]["functionDeclarations"]
    declared = [_renamed(each, "parametersJsonSchema", "parameters") for each in functions]
    return body | {"tools": [{"functionDeclarations": declared}]}


def _renamed(holder: Json, newer: str, older: str) -> Json:
    if newer not in holder:
        return holder
    return {name: value for name, value in holder.items() if name != newer} | {older: as_openapi(holder[newer])}
