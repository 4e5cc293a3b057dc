"""Values that a process may remember for a short while."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from llmjobs.clock import Clock

Value = TypeVar("Value")
_MOST_ENTRIES = 10_000


class Cache(Generic[Value]):
    def __init__(self, clock: Clock, seconds: float) -> None:
        self._clock = clock
        self._seconds = seconds
        self._entries: dict[Hashable, tuple[float, Value]] = {}
        self._loading = [threading.Lock() for _ in range(16)]

    def get(self, key: Hashable, load: Callable[[], Value], *, since: float = 0) -> Value:
        """What was remembered before `since` is loaded again."""
        # Under the lock, fifty threads that miss together cause one load. Age is judged from when each asked, or else
        # a slow load would be too old for the next in line, and all would load in turn.
        asked_at = self._clock.now()
        with self._loading[hash(key) % len(self._loading)]:
            entry, now = self._entries.get(key), self._clock.now()
            if entry and entry[0] > max(since, asked_at - self._seconds):
                return entry[1]
            return self._remember(key, load(), now)

    def peek(self, key: Hashable) -> Value | None:
        entry = self._entries.get(key)
        return entry[1] if entry and entry[0] > self._clock.now() - self._seconds else None

    def put(self, key: Hashable, value: Value) -> Value:
        return self._remember(key, value, self._clock.now())

    def _remember(self, key: Hashable, value: Value, as_of: float) -> Value:
        if len(self._entries) >= _MOST_ENTRIES:
            self._entries.clear()
        self._entries[key] = (as_of, value)
        return value

    def forget(self, key: Hashable) -> None:
        self._entries.pop(key, None)
