"""JSON log lines, which carry metrics in CloudWatch's embedded format.

Callers pass ids, codes and numbers only. An exception's message is never logged, as it may quote a prompt.
"""

import json
import os
import sys
import time
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from botocore.exceptions import ClientError

NAMESPACE = "llmjobs"
STACK_VARIABLE = "LLMJOBS_STACK"
request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


def log(event: str, metrics: Mapping[str, float] | None = None, **fields: object) -> None:
    line = {"event": event, "time": round(time.time(), 3), "request_id": request_id.get(), **fields}
    if metrics:
        units = [{"Name": name, "Unit": "Seconds" if name.endswith("Seconds") else "Count"} for name in metrics]
        directive = {"Namespace": NAMESPACE, "Dimensions": [["Stack"]], "Metrics": units}
        line["_aws"] = {"Timestamp": int(time.time() * 1000), "CloudWatchMetrics": [directive]}
        line |= {"Stack": os.environ.get(STACK_VARIABLE, NAMESPACE), **metrics}
    sys.stdout.write(json.dumps(line, separators=(",", ":")) + "\n")
    sys.stdout.flush()


def log_error(during: str, error: BaseException, **fields: object) -> None:
    frames = [f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)[-8:]]
    if isinstance(error, ClientError):
        fields |= {"operation": error.operation_name, "aws_code": error.response.get("Error", {}).get("Code")}
    log("error", {"Errors": 1}, during=during, error=type(error).__name__, frames=frames, **fields)


@contextmanager
def tolerated(during: str, **fields: object) -> Iterator[None]:
    """For a step whose failure something else makes good: log it and go on."""
    try:
        yield
    except Exception as error:
        log_error(during, error, **fields)
