"""What tracing costs a job."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from llmjobs.clock import Clock
from tests.benchmarks.report import at_most, show
from tests.benchmarks.surroundings import question, wait_until
from tests.benchmarks.systems import Llmjobs
from tests.support.collector import TRACEPARENT, Collector

_ROUNDS, _BURST, _ALONE = 3, 150, 60


def tracing(_):
    """A worker's CPU for a job, without tracing and with it. Both run at once, and so meet the same machine."""
    with closing(Collector(Clock())) as collector:
        plain, traced = Llmjobs(workers=1), Llmjobs(workers=1)
        traced.more_config = f'[traces]\notlp_endpoint = "{collector.url}"\n'
        plain.headers = traced.headers = {"traceparent": TRACEPARENT}
        with plain, traced, ThreadPoolExecutor() as pool:
            warm_up = len(collector.named("job"))
            loads = {"50 calls in flight": (_bursts, _ROUNDS * _BURST), "one job an invocation": (_alone, _ALONE)}
            for name, (load, jobs) in loads.items():
                off, on = pool.map(_cpu_ms, (plain, traced), [load] * 2, [jobs] * 2)
                show(f"{name}: worker CPU a job, off and on", f"{off['worker']:.1f} and {on['worker']:.1f} ms")
                at_most("  the rise", round(100 * (on["worker"] / off["worker"] - 1), 1), 15, "%")
                show("  the tracer's own", f"{on['background'] - off['background']:.1f} ms")
            expected = warm_up + _ROUNDS * _BURST + _ALONE
            at_most("jobs whose span did not arrive", expected - len(collector.named("job")), 0)


def _cpu_ms(system, load, jobs):
    before = Counter(system.cpu_seconds())
    load(system)
    time.sleep(3)
    return {role: (seconds - before[role]) * 1000 / jobs for role, seconds in system.cpu_seconds().items()}


def _bursts(system):
    system.provider.script(latency=2)
    for _ in range(_ROUNDS):
        assert not system.finish(system.submit([question(number) for number in range(_BURST)]), 200)[0]


def _alone(system):
    def invocations():
        return sum(line["event"] == "invocation_ended" and line["function"] == "worker" for line in system.dev.log())

    system.provider.script(latency=0.1)
    for number in range(_ALONE):
        before = invocations()
        system.submit([question(number)])
        assert wait_until(lambda before=before: invocations() > before, 30, every=0.3)
