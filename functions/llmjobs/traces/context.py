"""Where work lies in a trace.

A span's id follows from what the span stands for. So any process can name a parent that another will send later, and
a row need only remember what is above it.
"""

import base64
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from llmjobs.ids import digest

# In place of a parent, for work whose caller does not record its trace.
UNSAMPLED = "-"
# Only a version after 00 may have more fields.
_TRACEPARENT = re.compile(
    r"(?!ff|00.{53}.)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})(-.*)?"
)

_caller: ContextVar[str | None] = ContextVar("caller", default=None)


class SpanIds(NamedTuple):
    """In hex."""

    trace: str
    span: str
    parent: str | None

    def child(self, *name: str) -> "SpanIds":
        return SpanIds(self.trace, digest(self.span, *name)[:16], self.span)

    @property
    def stored(self) -> str:
        """For the `trace` of a row that lies under this span."""
        return base64.b64encode(bytes.fromhex(self.trace + self.span)).decode()


def ids_of(work_id: str, round_number: int, stored: str | None) -> SpanIds | None:
    """Those of one round of a job, batch, workflow or run. None if it is not sampled."""
    if stored == UNSAMPLED:
        return None
    span = digest(work_id, str(round_number))[:16]
    if stored:
        above = base64.b64decode(stored).hex()
        return SpanIds(above[:32], span, above[32:])
    # A trace has one root, so a retry goes under the first round.
    return SpanIds(digest(work_id)[:32], span, digest(work_id, "1")[:16] if round_number > 1 else None)


@contextmanager
def called_with(traceparent: str | None) -> Iterator[None]:
    """Around a request. A header that is not valid is ignored, as the W3C asks."""
    stored = None
    if found := _TRACEPARENT.fullmatch((traceparent or "").strip()):
        stored = SpanIds(found[1], found[2], None).stored if int(found[3], 16) & 1 else UNSAMPLED
    token = _caller.set(stored)
    try:
        yield
    finally:
        _caller.reset(token)


def callers_trace() -> str | None:
    """For the `trace` of the work that the present request makes."""
    return _caller.get()
