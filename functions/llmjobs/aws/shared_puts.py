"""Writes of several threads in one request, which is billed the same and takes far less CPU time."""

import threading
from concurrent.futures import Future
from contextlib import suppress

from llmjobs.aws.records import Record
from llmjobs.aws.table import Table

# A request that takes longer than this is in trouble, and holds up no other write.
_PATIENCE_SECONDS = 0.1


class SharedPuts:
    """A record goes at once, unless a request is under way. Those that come meanwhile go together in the next."""

    def __init__(self, table: Table) -> None:
        self._table = table
        # Each future tells its thread whether the record was written.
        self._waiting: dict[Future[bool], Record] = {}
        self._changed = threading.Condition()
        self._is_writing = False

    def put(self, record: Record) -> None:
        """As `Table.put`. If a shared request fails, each thread writes its own record and meets its own error."""
        written: Future[bool] = Future()
        if taken := self._join(written, record):
            try:
                if len(taken) == 1:
                    self._table.put(record)
                    return
                with suppress(Exception):
                    left = self._table.put_some(list(taken.values()))
                    for future, each in taken.items():
                        future.set_result(each.key not in left)
            finally:
                self._leave([future for future in taken if not future.done()])
        if not written.result():
            self._table.put(record)

    def _join(self, written: Future[bool], record: Record) -> dict[Future[bool], Record]:
        """Returns what this thread is to write, which is nothing if another has taken its record."""
        with self._changed:
            self._waiting[written] = record
            self._changed.wait_for(lambda: not self._is_writing or written not in self._waiting, _PATIENCE_SECONDS)
            if written not in self._waiting:
                return {}
            taken, self._waiting, self._is_writing = self._waiting, {}, True
            return taken

    def _leave(self, unwritten: list[Future[bool]]) -> None:
        for future in unwritten:
            future.set_result(False)
        with self._changed:
            self._is_writing = False
            self._changed.notify_all()
