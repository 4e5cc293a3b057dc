import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from botocore.exceptions import ReadTimeoutError

from llmjobs.aws import shared_puts
from llmjobs.aws.shared_puts import SharedPuts


class SlowTable:
    """Its first request stays open until it is let go."""

    def __init__(self, shared=lambda keys: set()):
        self.requests, self._shared = [], shared
        self.is_busy, self.let_go = threading.Event(), threading.Event()

    def put(self, record):
        self.requests.append([record.key])
        if record.key == "first":
            self.is_busy.set()
            assert self.let_go.wait(30)

    def put_some(self, records):
        self.requests.append(keys := sorted(record.key for record in records))
        return self._shared(keys)


def timed_out(keys):
    raise ReadTimeoutError(endpoint_url="")


def one_is_unfit(keys):
    raise ValueError


@pytest.mark.parametrize(
    ("shared", "again"),
    [(lambda keys: set(), ""), (lambda keys: {"b"}, "b"), (timed_out, "abc"), (one_is_unfit, "abc")],
)
def test_writes_that_come_during_a_request_share_the_next_and_repeat_what_it_left(monkeypatch, shared, again):
    monkeypatch.setattr(shared_puts, "_PATIENCE_SECONDS", 30)
    table, waiting = SlowTable(shared), threading.Semaphore(0)
    puts = SharedPuts(table)
    wait = puts._changed.wait
    monkeypatch.setattr(puts._changed, "wait", lambda seconds: waiting.release() or wait(seconds))

    with ThreadPoolExecutor(4) as pool:
        writes = [pool.submit(puts.put, SimpleNamespace(key="first"))]
        assert table.is_busy.wait(30)
        writes += [pool.submit(puts.put, SimpleNamespace(key=key)) for key in "abc"]
        assert all(waiting.acquire(timeout=30) for _ in "abc")
        table.let_go.set()

    assert [each.result() for each in writes] == [None] * 4
    assert table.requests[:2] == [["first"], ["a", "b", "c"]]
    assert sorted(table.requests[2:]) == [[key] for key in again]


def test_a_request_that_hangs_holds_up_no_other_write(monkeypatch):
    monkeypatch.setattr(shared_puts, "_PATIENCE_SECONDS", 0)
    puts = SharedPuts(table := SlowTable())

    with ThreadPoolExecutor(1) as pool:
        pool.submit(puts.put, SimpleNamespace(key="first"))
        assert table.is_busy.wait(30)
        puts.put(SimpleNamespace(key="a"))
        table.let_go.set()

    assert table.requests == [["first"], ["a"]]
