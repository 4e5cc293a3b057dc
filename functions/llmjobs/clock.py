"""Time as a dependency, so that tests can move it."""

import time
from collections.abc import Collection
from concurrent import futures
from typing import Any


class Clock:
    def now(self) -> float:
        return round(time.time(), 3)

    def sleep_until(self, moment: float) -> None:
        time.sleep(max(0, moment - time.time()))

    def sleep(self, seconds: float) -> None:
        self.sleep_until(self.now() + seconds)

    def wait(self, work: Collection["futures.Future[Any]"], seconds: float) -> None:
        """Return when any of `work` is done, or after `seconds`."""
        futures.wait(work, max(0, seconds), futures.FIRST_COMPLETED)


def in_ms(seconds: float) -> int:
    return round(seconds * 1000)
