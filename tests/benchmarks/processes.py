"""A process's CPU time and memory, as Linux tells them."""

import os
import re
from contextlib import suppress
from pathlib import Path


def children(pid):
    found = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):  # The thread has ended.
            found += listing.read_text().split()
    return found


def cpu_seconds(pid):
    """With that of its children, running or ended."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
    seconds = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    for child in children(pid):
        with suppress(OSError):
            seconds += cpu_seconds(child)
    return seconds


def peak_megabytes(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def busy_and_stolen_ticks():
    """Of the whole machine. A virtual one's time is stolen while it has work and its host runs something else."""
    user, nice, system, _, _, irq, softirq, stolen = map(int, Path("/proc/stat").read_text().split()[1:9])
    return user + nice + system + irq + softirq, stolen
