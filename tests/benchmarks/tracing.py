"""What tracing costs a job."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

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
            for name, load in {"50 calls in flight": _bursts, "one job an invocation": _alone}.items():
                (off, _), (on, ids) = pool.map(partial(_cpu_ms, load), (plain, traced))
                show(f"{name}: worker CPU a job, off and on", f"{off['worker']:.1f} and {on['worker']:.1f} ms")
                at_most("  the rise", round(100 * (on["worker"] / off["worker"] - 1), 1), 15, "%")
                show("  the tracer's own", f"{on['background'] - off['background']:.1f} ms")
                arrived = {span.attributes["llmjobs.id"] for span in collector.named("job")}
                at_most("  jobs whose span did not arrive", len(set(ids) - arrived), 0)


def _cpu_ms(load, system):
    before = system.cpu_seconds()
    ids = list(load(system))
    time.sleep(3)
    return {role: (seconds - before[role]) * 1000 / len(ids) for role, seconds in system.cpu_seconds().items()}, ids


def _bursts(system):
    system.provider.script(latency=2)
    for _ in range(_ROUNDS):
        ids = system.submit([question(number) for number in range(_BURST)])
        assert not system.finish(ids, 200)[0]
        yield from ids


def _alone(system):
    def invocations():
        return sum(line["event"] == "invocation_ended" and line["function"] == "worker" for line in system.dev.log())

    system.provider.script(latency=0.1)
    for number in range(_ALONE):
        before = invocations()
        yield from system.submit([question(number)])
        assert wait_until(lambda before=before: invocations() > before, 30, every=0.3)
