"""`client.erasures`"""

import math
from collections import deque
from collections.abc import Iterator
from time import monotonic

from llmjobs.erasure.schemas import ErasureView
from llmjobs_cli.client.bridge import sleep
from llmjobs_cli.client.transport import Resource, segment
from llmjobs_cli.errors import WaitTimedOut

_POLL_SECONDS = 2


class Erasures(Resource):
    """`tenants.delete` and `batches.delete` each start one."""

    def get(self, erasure_id: str) -> ErasureView:
        return self._transport.call(ErasureView, "GET", f"/v1/erasures/{segment(erasure_id)}")

    def watch(self, erasure_id: str, *, timeout: float | None = None) -> Iterator[ErasureView]:
        """The erasure again and again, up to and including its end. Raises WaitTimedOut after `timeout` seconds."""
        give_up_at = math.inf if timeout is None else monotonic() + timeout
        while True:
            yield (erasure := self.get(erasure_id))
            if erasure.status == "completed":
                return
            if (left := give_up_at - monotonic()) <= 0:
                raise WaitTimedOut(erasure_id)
            sleep(min(left, _POLL_SECONDS))

    def wait(self, erasure_id: str, *, timeout: float | None = None) -> ErasureView:
        return deque(self.watch(erasure_id, timeout=timeout), maxlen=1).pop()
