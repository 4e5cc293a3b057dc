"""The shapes of Bedrock's model invocation jobs, and of the lines in their files."""

import re
from typing import Any
from urllib.parse import quote

from llmjobs.jsontext import Json, dig
from llmjobs.outcome import RATE_LIMITED, Outcome, Verdict
from llmjobs.protocols.batch_format import BatchState, HttpCall, LineResult, Submission, count_of
from llmjobs.protocols.refusals import Trouble, trouble_in_submitting, unknown_status

LIST_PATH = "/model-invocation-jobs"
_PATH = "/model-invocation-job"
_RUNNING = ("Submitted", "Validating", "Scheduled", "InProgress", "Stopping")
_ENDED = ("Completed", "PartiallyCompleted", "Expired", "Stopped", "Failed")
_NOT_IN_A_LINE = ("toolConfig", "serviceTier", "guardrailConfig", "performanceConfig", "requestMetadata")
_TOO_FEW = re.compile(r"(less|fewer) (than )?.{0,20}records|required minimum|minimum number of records", re.IGNORECASE)
# AWS advises ids of this length.
_ID_CHARS = 11


def takes(body: Json) -> bool:
    """Tools and enforced schemas are unsupported there, and a guardrail or a tier might be ignored."""
    return body.keys().isdisjoint(_NOT_IN_A_LINE) and dig(body, "outputConfig", "textFormat") is None


def line(line_id: str, body: bytes) -> bytes:
    if not re.fullmatch(r"0|[1-9][0-9]{0,10}", line_id):
        raise ValueError("a line's id must be a number")
    # JSON has line breaks only between its values.
    body = body.replace(b"\n", b" ").replace(b"\r", b" ")
    return b'{"recordId":"%s","modelInput":%s}\n' % (line_id.zfill(_ID_CHARS).encode(), body)


def result(record: Any) -> LineResult:
    line_id = str(dig(record, "recordId") or "").lstrip("0") or ("0" if dig(record, "recordId") else "")
    if error := dig(record, "error"):
        code = str(dig(error, "errorCode"))
        status = int(code) if re.fullmatch(r"[45][0-9][0-9]", code) else 500
        return LineResult(line_id, status, {"message": dig(error, "errorMessage") or str(error)})
    output = dig(record, "modelOutput")
    return LineResult(line_id) if output is None else LineResult(line_id, 200, output)


def name_of(submission: Submission) -> str:
    return f"llmjobs-{submission.id}".replace("_", "-")


def create(submission: Submission, *, role: str, lines_at: str, results_at: str) -> HttpCall:
    body = {
        "jobName": name_of(submission),
        # With this, a create that is sent twice makes one job.
        "clientRequestToken": name_of(submission),
        "modelId": submission.model,
        "modelInvocationType": "Converse",
        "roleArn": role,
        "inputDataConfig": {"s3InputDataConfig": {"s3InputFormat": "JSONL", "s3Uri": lines_at}},
        "outputDataConfig": {"s3OutputDataConfig": {"s3Uri": results_at}},
        "timeoutDurationInHours": 24,
    }
    return HttpCall("POST", _PATH, body=body)


def trouble_in_creating(outcome: Outcome) -> Trouble:
    # The quota counts jobs, so a smaller one would do no better, and might fall under the minimum.
    if outcome.code == RATE_LIMITED:
        return Trouble.TRANSIENT
    is_unsupported = outcome.verdict is Verdict.REJECTED and "not supported" in (outcome.message or "")
    return Trouble.UNSUPPORTED if is_unsupported else trouble_in_submitting(outcome)


def job_path(batch_id: str) -> str:
    return f"{_PATH}/{quote(batch_id, safe='')}"


def id_of(job: Any) -> str:
    return str(dig(job, "jobArn") or "").rpartition("/")[2]


def state(job: Any) -> BatchState:
    """`results` has the address of the folder that they are under."""
    status, said = dig(job, "status"), str(dig(job, "message") or "")[:1000]
    if status not in (*_RUNNING, *_ENDED):
        raise unknown_status(status)
    answered, refusal = count_of(job.get("successRecordCount")), None
    if status == "Failed" and not answered:
        refusal = Trouble.TOO_SMALL if _TOO_FEW.search(said) else Trouble.UNSUPPORTED
    folder = str(dig(job, "outputDataConfig", "s3OutputDataConfig", "s3Uri") or "")
    return BatchState(
        id=id_of(job),
        ended=status in _ENDED,
        refusal=refusal,
        message=said or None,
        answered=answered,
        results=[folder],
        files=[folder] if folder else [],
    )
