"""JSON log lines, which carry metrics in CloudWatch's embedded format.

Callers pass ids, codes and numbers only. An exception's message is never logged, as it may quote a prompt.
"""

import logging
import os
import sys
import time
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from aws_lambda_powertools import Logger
from aws_lambda_powertools.logging.formatter import LambdaPowertoolsFormatter
from aws_lambda_powertools.metrics import EphemeralMetrics, MetricUnit
from botocore.exceptions import ClientError

from llmjobs import STACK_VARIABLE

NAMESPACE = "llmjobs"
request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


class _FlatLines(LambdaPowertoolsFormatter):
    """Fields travel as the message, since `logging` refuses extras such as `name`. Queries want them at the top."""

    def serialize(self, log: Any) -> str:
        fields = log.pop("message")
        return super().serialize(fields | log)


class _CurrentStdout(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        sys.stdout.write(self.format(record) + "\n")
        sys.stdout.flush()


_logger = Logger(
    service=NAMESPACE,
    # Fixed, because a higher level would drop the metrics along with their lines.
    level=logging.INFO,
    logger_handler=_CurrentStdout(),
    logger_formatter=_FlatLines(serialize_stacktrace=False, location=None, timestamp=None),
)
logging.getLogger(NAMESPACE).propagate = False


def log(event: str, metrics: Mapping[str, float] | None = None, **fields: object) -> None:
    line = {"event": event, "time": round(time.time(), 3), "request_id": request_id.get(), **fields}
    _logger.log(logging.ERROR if event == "error" else logging.INFO, line | _embedded(metrics) if metrics else line)


def _embedded(metrics: Mapping[str, float]) -> dict[str, Any]:
    # One for each line: instances of `Metrics` share their values, and fifty threads log at once. A service's name
    # would become a second dimension, which no alarm watches.
    batch = EphemeralMetrics(namespace=NAMESPACE, service="")
    batch.add_dimension("Stack", os.environ.get(STACK_VARIABLE, NAMESPACE))
    for name, value in metrics.items():
        batch.add_metric(name, MetricUnit.Seconds if name.endswith("Seconds") else MetricUnit.Count, value)
    # Powertools gives each value as a list, which Logs Insights could not add up.
    return {**batch.serialize_metric_set(), **metrics}


def log_error(during: str, error: BaseException, **fields: object) -> None:
    frames = [f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)[-8:]]
    if isinstance(error, ClientError):
        fields |= {"operation": error.operation_name, "aws_code": error.response.get("Error", {}).get("Code")}
    log("error", {"Errors": 1}, during=during, error=type(error).__name__, frames=frames, **fields)


@contextmanager
def tolerated(during: str, **fields: object) -> Iterator[None]:
    """For work whose failure something else makes good: log it and go on."""
    try:
        yield
    except Exception as error:
        log_error(during, error, **fields)
