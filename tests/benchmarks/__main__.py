"""`make bench ARGS="latency outage"`. With no names, every part of the usual run."""

import argparse
import os
import platform
import runpy
import signal
import sys
import time
from operator import sub

from tests.benchmarks import (
    aws_usage,
    batch_size,
    bill,
    caps,
    cold_start,
    cost,
    own_keys,
    pooling,
    report,
    speed,
    streaming,
    tracing,
    trouble,
    waiting,
    workflows,
)
from tests.benchmarks.processes import busy_and_stolen_ticks
from tests.benchmarks.systems import Celery, Llmjobs, TunedCelery

SYSTEMS = {"llmjobs": Llmjobs, "celery": Celery, "tuned": TunedCelery}
PARTS = {
    part.__name__.replace("_", "-"): part
    for part in (
        *(caps.caps, pooling.pooling, trouble.outage, trouble.kill, trouble.dead_receiver),
        *(workflows.map_requests, aws_usage.stored, aws_usage.requests, own_keys.own_keys),
        *(speed.latency, speed.throughput, batch_size.batch_speed, speed.streams, speed.memory, tracing.tracing),
        *(cold_start.cold_start, aws_usage.sweeper, waiting.ordinary, workflows.next_step),
        streaming.streaming,
        *(bill.bill, cost.cost, waiting.waiting_cost),
        *(trouble.limit_configured, trouble.limit_learned, trouble.limit_guessed),
        *(trouble.tokens_configured, trouble.tokens_learned, trouble.urgent),
    )
}
# These take options of their own, and are not in the usual run.
COMMANDS = {"batch": "batch_size", "documents": "documents", "economy": "economy", "runs": "runs"}


def main():
    # So that the servers of the running part are stopped too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if module := COMMANDS.get("".join(sys.argv[1:2])):
        del sys.argv[1]
        runpy.run_module(f"{__package__}.{module}", run_name="__main__")
        return
    listing = "\n".join(f"  {name:<18} {part.__doc__.splitlines()[0]}" for name, part in PARTS.items())
    parser = argparse.ArgumentParser(
        "make bench ARGS=",
        epilog=f"parts:\n{listing}\n\nAlone: batch [LINES ...], economy [LINES], documents, runs rows|nights ROWS ...",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--system", action="append", choices=SYSTEMS, help="Only this one. Repeatable.")
    given = parser.parse_args()
    if unknown := set(given.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}. Choose from {', '.join(PARTS)}.")
    print(f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}, AWS emulated")
    for name in given.parts or PARTS:
        started, before = time.monotonic(), busy_and_stolen_ticks()
        print(f"\n{name}: {PARTS[name].__doc__.splitlines()[0]}", flush=True)
        PARTS[name]([SYSTEMS[each] for each in given.system or SYSTEMS])
        busy, stolen = map(sub, busy_and_stolen_ticks(), before)
        machine = f"load average {os.getloadavg()[0]:.1f}, {stolen / max(1, busy + stolen):.0%} of CPU time stolen"
        print(f"  ({time.monotonic() - started:.0f} s, {machine})", flush=True)
    sys.exit(f"\nGoals missed: {len(report.missed)}" if report.missed else 0)


if __name__ == "__main__":
    main()
