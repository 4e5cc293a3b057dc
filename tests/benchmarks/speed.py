"""Time and CPU when nothing goes wrong."""

import os
import signal
import threading
import time
from random import Random
from statistics import median

from llmjobs.limits import MB
from tests.benchmarks.cold_start import start_seconds
from tests.benchmarks.processes import peak_megabytes
from tests.benchmarks.report import at_least, at_most, show
from tests.benchmarks.surroundings import question, wait_until
from tests.benchmarks.systems import Celery, ColdLlmjobs, Llmjobs, TunedCelery, UnusedLlmjobs

_ROUNDS = 3


class StartingLlmjobs(ColdLlmjobs):
    """From the first submit, its workers stand still for as long as one takes to start from the real bundle."""

    name = "llmjobs, the same with the workers' start"

    def submit(self, payloads, **fields):
        for pid in self.dev.pids("worker"):
            os.kill(pid, signal.SIGSTOP)
            threading.Timer(start_seconds()[-1], os.kill, (pid, signal.SIGCONT)).start()
        return super().submit(payloads, **fields)


_LATENCY_GOALS = {Llmjobs: 1.05, UnusedLlmjobs: 1.2, StartingLlmjobs: 1.3}


def latency(systems):
    """40 calls of 1.5-4.5 s: first submit to last webhook, over the longest call. The median of three rounds."""
    payloads = [question(number) for number in range(40)]
    # The simulator's own draw.
    longest = max(Random(f"0{each['messages'][0]['content']!a}").uniform(1.5, 4.5) for each in payloads)

    def ratios(kind, rounds):
        with kind() as system:
            system.provider.script(latency="1.5-4.5")
            for _ in range(rounds):
                started = time.time()
                ids = system.submit(payloads, webhook_url=system.receiver.url)
                yield (system.receiver.last_arrival(ids, 60) - started) / longest
                time.sleep(2 * (rounds > 1))

    cold = [UnusedLlmjobs, ColdLlmjobs, StartingLlmjobs] if Llmjobs in systems else []
    if cold:
        show("a worker's start", f"{start_seconds()[-1]:.2f} s")
    for kind in [*systems, *cold]:
        found = [each for _ in range(_ROUNDS) for each in ratios(kind, 1)] if kind in cold else [*ratios(kind, _ROUNDS)]
        if kind in _LATENCY_GOALS:
            at_most(kind.name, median(found), _LATENCY_GOALS[kind])
        else:
            show(kind.name, f"{median(found):.2f}")
        show("  each", ", ".join(f"{each:.2f}" for each in found))


def throughput(systems):
    """1,000 calls of 2 s, 100 in flight (ideal: 20 s), and the CPU that each job takes. The median of three rounds."""
    # The systems take turns, so that a change in the machine's speed meets both.
    rounds = [{kind: _work_off(kind, 1000) for kind in systems if kind is not Celery} for _ in range(_ROUNDS)]
    runs = {kind: [each[kind] for each in rounds] for kind in rounds[0]}
    if Celery in systems:
        runs[Celery] = [_work_off(Celery, 200)]
    medians = {kind: {name: median(run[name] for run in its) for name in its[0]} for kind, its in runs.items()}
    for kind, found in medians.items():
        each = ", ".join(f"{run['seconds']:.1f}" for run in runs[kind])
        show(f"{kind.name}, {found['calls']:,} calls", f"{found['seconds']:.1f} s ({each})")
        show("  CPU a job", ", ".join(f"{name} {found[name]:.1f} ms" for name in found if name.endswith("CPU")))
        show("  time to submit them all; most calls in flight", f"{found['submitting']:.1f} s; {found['in flight']}")
    if {Llmjobs, TunedCelery} <= medians.keys():
        for name, goal in (("seconds", 1.07), ("worker CPU", 2.2)):
            at_most(f"{name}, over tuned Celery's", medians[Llmjobs][name] / medians[TunedCelery][name], goal)


def _work_off(kind, calls):
    with kind() as system:
        system.provider.script(latency=2)
        before, started = system.cpu_seconds(), time.time()
        ids = system.submit([question(number) for number in range(calls)])
        submitting = time.time() - started
        failed, ended = system.finish(ids, 400)
        assert not failed
        spent = {f"{role} CPU": (now - before[role]) * 1000 / calls for role, now in system.cpu_seconds().items()}
        in_flight = system.provider.counts()["peak_in_flight"]
    return spent | {"calls": calls, "seconds": ended - started, "submitting": submitting, "in flight": in_flight}


def streams(_):
    """50 streams of 50 chunks a second in one worker."""
    with Llmjobs(workers=1) as system:
        system.provider.script(latency=20, words=1000)
        ids = system.submit([question(number) for number in range(50)], stream=True)
        assert wait_until(lambda: system.provider.counts()["in_flight"] == 50, 10)
        before, started = system.cpu_seconds()["worker"], time.time()
        time.sleep(15)
        share = (system.cpu_seconds()["worker"] - before) / (time.time() - started)
        assert not system.finish(ids, 60)[0]
    at_most("the worker's share of a core", 100 * share, 25, "%")


def memory(_):
    """50 calls in flight with 1 MB prompts in one worker."""
    with Llmjobs(workers=1) as system:
        system.provider.script(latency=10)
        ids = system.submit([question(number, size=MB) for number in range(50)])
        assert not system.finish(ids, 120)[0]
        peak = peak_megabytes(*system.dev.pids("worker"))
        at_least("calls in flight", system.provider.counts()["peak_in_flight"], 50)
    at_most("the worker's peak memory", round(peak), 400, " MB")
