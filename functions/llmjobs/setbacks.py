"""Counting a row's failures in a row, so that work which always fails slows down, raises an alarm and ends.

A try fails if it raises, or never comes back. An outage of AWS or a lost race is no failure of the row's.
"""

import traceback
from contextlib import suppress
from pathlib import Path

from botocore.exceptions import ClientError

from llmjobs import limits
from llmjobs.aws.records import NewerFormat, Record, Setback
from llmjobs.aws.table import R, Stale, Table, is_outage
from llmjobs.telemetry import log

# Time for an operator to see the alarm, and to go back to the version that worked.
PATIENCE = limits.HOUR
INTERNAL_ERROR = "internal_error"
# Fewer failures than this raise no alarm and end nothing, whatever the deadline.
_STUCK_AFTER = 3
_LONGEST_PAUSE = 15 * limits.MINUTE
_SOURCE = Path(__file__).parent


def is_failure(error: Exception) -> bool:
    return not (isinstance(error, Stale | NewerFormat) or is_outage(error))


def after_failure(row: Record, seq: int, now: float, error: Exception | None) -> Setback:
    """With one more failure. Without an `error`, that is a try which is about to begin, and may not come back."""
    before = row.setback
    failures, since = (before.failures + 1, before.since) if before else (1, now)
    shortest = 2 if error else limits.MINUTE
    # One try comes just as the row's time is up.
    left = row.gives_up_at(since) - now
    pause = min(_LONGEST_PAUSE, shortest * 2 ** min(failures - 1, 10), max(shortest, left))
    earlier = before.error if before and not before.is_pending else None
    return Setback(
        failures=failures,
        since=since,
        last_at=now,
        retry_at=now + pause,
        seq=seq,
        error=_describe(error) if error else earlier,
        is_pending=error is None,
    )


def _describe(error: Exception) -> str:
    """Tenants read this, and an exception's message may quote another tenant's data."""
    name = type(error).__name__
    if isinstance(error, ClientError):
        name = f"{error.response.get('Error', {}).get('Code')} from {error.operation_name}"
    frames = [each for each in traceback.extract_tb(error.__traceback__) if _SOURCE in Path(each.filename).parents]
    return f"{name} in {Path(frames[-1].filename).relative_to(_SOURCE)}:{frames[-1].lineno}" if frames else name


def cause_of(setback: Setback) -> str:
    """A sentence for the row's owner."""
    last = "a worker that stopped or ran out of time" if setback.is_pending else setback.error
    return f"The service failed at it {setback.failures} times in a row, and gave up. The last cause was {last}."


def is_resting(row: Record, seq: int, now: float) -> bool:
    return row.setback is not None and row.setback.seq == seq and now + 1 < row.setback.retry_at


def is_hopeless(row: Record, now: float) -> bool:
    """It takes a failure after its time was up, as there may have been no worker to try it until then."""
    setback = row.setback
    if setback is None or setback.failures < _STUCK_AFTER or (setback.is_pending and now < setback.retry_at):
        return False
    return setback.last_at + 1 >= row.gives_up_at(setback.since)


def report(row: Record, failures: int) -> None:
    if failures >= _STUCK_AFTER:
        log("step.stuck", {"StuckSteps": 1}, id=row.key.partition, kind=row.kind, failures=failures)


def record(table: Table, row: R, setback: Setback) -> R | None:
    """The row as it then stands, if there still is one. The sweeper looks at it from now on."""
    report(row, setback.failures)
    # The move may have written the row before it failed. Stale means that it has been deleted.
    with suppress(Stale):
        return table.change(row, lambda now: now.but(setback=setback, due_at=setback.last_at))[1]
    return None


def clear(table: Table, row: Record) -> None:
    with suppress(Stale):
        if stored := table.get(type(row), row.key):
            table.change(stored, lambda now: now.but(setback=None) if now.setback else now)
