"""A worker that has had no answer lately starts a burst a few calls at a time, in case the provider is down.

A refusal comes quickly, so a call that is still open after a moment has been taken, and makes room for more. This is
about the network's delays, so it goes by real time.
"""

import math
import threading
import time

from llmjobs.pacing.calls import Permit

_FIRST_CALLS = 4
_MORE_FOR_EACH_TAKEN = 6
_TAKEN_AFTER_SECONDS = 0.5
_TRUSTED_SECONDS = 60
# The wait comes out of the job's lease.
_LONGEST_WAIT = 5


class SlowStart:
    """For one provider."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        # When each open call started. One that has its reply may be a refusal that is not yet reported.
        self._started: dict[Permit, float] = {}
        self._waiting: list[Permit] = []
        self._answered_at = -math.inf

    def wait_for_turn(self, permit: Permit) -> None:
        """First come, first served."""
        give_up_at = time.monotonic() + _LONGEST_WAIT
        with self._changed:
            self._waiting.append(permit)
            while self._waiting.index(permit) >= self.room() and time.monotonic() < give_up_at:
                self._changed.wait(self._seconds_until_one_is_taken())
            self._waiting.remove(permit)
            self._started[permit] = time.monotonic()

    def _seconds_until_one_is_taken(self) -> float:
        since = time.monotonic() - _TAKEN_AFTER_SECONDS
        return min([_TAKEN_AFTER_SECONDS, *(started - since for started in self._started.values() if started >= since)])

    def replied(self, permit: Permit) -> None:
        with self._changed:
            if permit in self._started:
                self._started[permit] = math.inf

    def answered(self) -> None:
        with self._changed:
            self._answered_at = time.monotonic()
            self._changed.notify_all()

    def ended(self, permit: Permit) -> None:
        with self._changed:
            self._started.pop(permit, None)
            self._changed.notify_all()

    def room(self) -> float:
        """How many more calls may start now."""
        now = time.monotonic()
        if now < self._answered_at + _TRUSTED_SECONDS:
            return math.inf
        taken = sum(started < now - _TAKEN_AFTER_SECONDS for started in self._started.values())
        return _FIRST_CALLS + _MORE_FOR_EACH_TAKEN * taken - (len(self._started) - taken)
