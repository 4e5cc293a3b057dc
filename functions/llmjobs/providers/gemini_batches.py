"""Gemini's batch API, whose files go up in two requests and whose results cannot be deleted."""

from typing import IO, Any

from llmjobs.protocols.batch_format import BatchState, HttpCall, Submission, file_name
from llmjobs.protocols.gemini.batches import upload_id
from llmjobs.protocols.refusals import RemoteError, Trouble, trouble_in_submitting
from llmjobs.providers.http_batches import HttpBatches

# Google refuses to delete a file with a longer id, and gives its results ids of 42 characters.
_LONGEST_ID = 40


class GeminiBatches(HttpBatches):
    def clean_up(self, submission: Submission, state: BatchState | None = None) -> dict[str, RemoteError]:
        left = super().clean_up(submission, state)
        for name, error in left.items():
            if len(name) > _LONGEST_ID and error.outcome.status_code == 400:
                left[name] = RemoteError(Trouble.UNSUPPORTED, error.outcome)
        return left

    def _send(self, submission: Submission, file: IO[bytes]) -> Any:
        about = {"file": {"name": f"files/{upload_id(submission)}", "displayName": file_name(submission)}}
        start = {
            "x-goog-upload-protocol": "resumable",
            "x-goog-upload-command": "start",
            "x-goog-upload-header-content-length": str(file.tell()),
            "x-goog-upload-header-content-type": "application/jsonl",
        }
        call = HttpCall("POST", self._format.envelope(submission).path, body=about)
        link = self._connection.link_from(call, start, "x-goog-upload-url", trouble_in_submitting)
        finish = {"x-goog-upload-offset": "0", "x-goog-upload-command": "upload, finalize"}
        return self._connection.send_file_to(link, file, finish, trouble_in_submitting)

    def _uploads_of(self, submission: Submission) -> list[str]:
        return [submission.file_id or upload_id(submission)] if submission.file_id or submission.upload_sent_at else []
