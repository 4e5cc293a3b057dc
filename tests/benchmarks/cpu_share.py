"""Holding processes to the share of a core that Lambda gives a function of their size."""

import os
import signal
import threading
import time
from contextlib import contextmanager, suppress

_MEGABYTES_PER_CORE = 1769
_PERIOD = 0.02
_TICK = 0.004


def share_of_a_core(memory_mb):
    return memory_mb / _MEGABYTES_PER_CORE


@contextmanager
def limited_to(share, pids):
    """Stops a process whenever it has used up its allowance, of which it can save one period's worth."""
    done = threading.Event()
    threads = [threading.Thread(target=_limit, args=(pid, share, done)) for pid in pids]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in threads:
            thread.join()


def _limit(pid, share, done):
    cpu_clock = (~pid << 3) | 2  # What clock_getcpuclockid(3) gives on Linux.
    with suppress(OSError):  # The process has ended.
        allowance, at, used = 0, time.monotonic(), time.clock_gettime(cpu_clock)
        while not done.wait(_TICK):
            now, total = time.monotonic(), time.clock_gettime(cpu_clock)
            allowance = min(share * _PERIOD, allowance + share * (now - at) - (total - used))
            at, used = now, total
            if allowance < 0:
                os.kill(pid, signal.SIGSTOP)
                time.sleep(-allowance / share)
                os.kill(pid, signal.SIGCONT)
