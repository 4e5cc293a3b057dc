"""A mapping that outlives its process: each commit is one line of JSON, appended to a file.

Compaction writes the file again with only the current entries. That keeps it small, and rids it of deleted text.
"""

import json
import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

Key = tuple[str, ...]

_HEADER = b'{"format":1}\n'
# After an erasure, compaction waits this long for more. A large journal waits longer, to spend little time on it.
ERASE_SECONDS = 2
_REST_PER_SECOND_OF_WORK = 20
# Entries that were merely replaced can wait this many times as long.
TIDY_FACTOR = 30
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class DamagedState(Exception):
    def __init__(self, file: Path, place: str = "") -> None:
        super().__init__(f"{file} is damaged{place}. Restore it, or choose another --data-dir.")


class Journal:
    """Any thread may change it, while one calls `maintain` about once a second."""

    def __init__(self, path: Path, clock: Callable[[], float] = time.monotonic) -> None:
        self._path, self._clock = path, clock
        self._lock = threading.Lock()
        self._entries: dict[Key, bytes] = self._replay()
        self._uncommitted: list[bytes] = []
        # The commits made while a compaction is writing.
        self._meanwhile: list[bytes] | None = None
        self._file: BinaryIO | None = None
        self._delay: float = ERASE_SECONDS
        self._compact_at = math.inf
        self.compact()

    def items(self, *prefix: str) -> Iterator[tuple[Key, Any]]:
        """The entries whose key begins with `prefix`, oldest first."""
        with self._lock:
            found = [(key, entry) for key, entry in self._entries.items() if key[: len(prefix)] == prefix]
        return ((key, json.loads(entry)[1]) for key, entry in found)

    def put(self, key: Key, value: object) -> None:
        entry = _encode([key, value]).encode()
        with self._lock:
            if key in self._entries:
                self._compact_within(self._delay * TIDY_FACTOR)
            self._entries[key] = entry
            self._uncommitted.append(entry)

    def remove(self, key: Key, *, erase: bool = True) -> None:
        """With `erase`, its text leaves the disk soon."""
        with self._lock:
            if self._entries.pop(key, None):
                self._compact_within(self._delay if erase else self._delay * TIDY_FACTOR)
                self._uncommitted.append(_encode([key, None]).encode())

    def commit(self) -> None:
        """From now on the changes since the last commit survive a kill. Before, none of them does."""
        with self._lock:
            if not self._uncommitted:
                return
            line = b"[%b]\n" % b",".join(self._uncommitted)
            self._uncommitted.clear()
            assert self._file
            self._file.write(line)
            self._file.flush()
            if self._meanwhile is not None:
                self._meanwhile.append(line)

    def maintain(self) -> None:
        if self._clock() >= self._compact_at:
            self.compact()
        assert self._file
        os.fsync(self._file.fileno())

    def compact(self) -> None:
        """Commits go on meanwhile. It does nothing in the middle of one, which it would tear in two."""
        started = self._clock()
        with self._lock:
            if self._uncommitted:
                return
            entries, self._meanwhile, self._compact_at = list(self._entries.values()), [], math.inf
        draft = self._path.with_suffix(".draft")
        draft.touch(0o600)
        # A large buffer, since after each write this thread must queue for the interpreter again.
        file = draft.open("wb", buffering=4 * 1024 * 1024)
        file.write(_HEADER)
        file.writelines(b"[%b]\n" % entry for entry in entries)
        file.flush()
        os.fsync(file.fileno())
        with self._lock:
            file.writelines(self._meanwhile)
            file.flush()
            draft.replace(self._path)
            old, self._file, self._meanwhile = self._file, file, None
        if old:
            old.close()
        self._delay = max(ERASE_SECONDS, _REST_PER_SECOND_OF_WORK * (self._clock() - started))

    def close(self) -> None:
        assert self._file
        self._file.close()

    def _compact_within(self, seconds: float) -> None:
        self._compact_at = min(self._compact_at, self._clock() + seconds)

    def _replay(self) -> dict[Key, bytes]:
        entries: dict[Key, bytes] = {}
        if not self._path.exists():
            return entries
        with self._path.open("rb") as file:
            if file.readline() != _HEADER:
                raise DamagedState(self._path, ", or was written by a newer llmjobs")
            for number, line in enumerate(file, 2):
                if not line.endswith(b"\n"):
                    break  # A kill cut this commit short, so it was never acknowledged.
                try:
                    for key, value in json.loads(line):
                        if value is None:
                            entries.pop(tuple(key), None)
                        else:
                            entries[tuple(key)] = _encode([key, value]).encode()
                except (ValueError, TypeError):
                    raise DamagedState(self._path, f" at line {number}") from None
        return entries
