"""One large economy batch on `llmjobs dev --simulate`.

make bench ARGS="economy 50000"
"""

import argparse
import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks import report
from tests.benchmarks.processes import peak_megabytes
from tests.benchmarks.report import at_most, show
from tests.support.dev_server import DevServer

MODEL = "gpt-4o-mini"


def large_batch(count):
    with TemporaryDirectory() as folder, DevServer(folder, "--simulate") as dev:
        source = Path(folder, "input.jsonl")
        with source.open("w") as file:
            for number in range(count):
                body = {"model": MODEL, "messages": [{"role": "user", "content": f"Clause {number}. ".ljust(350, "x")}]}
                print(json.dumps({"custom_id": f"line-{number}", "body": body}), file=file)
        started, processes = time.monotonic(), dev.pids()
        batch = dev.client.batches.create(dev.client.files.upload(source, purpose="batch").id, priority="economy")
        *_, batch = dev.client.batches.watch(batch.id)
        assert (batch.request_counts.completed, dev.pids()) == (count, processes), batch
        counts, usage = dev.simulator.status()["counts"], batch.usage
        show(f"{count:,} lines", f"{time.monotonic() - started:.0f} s, in {counts['batches']} provider batches")
        at_most("share of the list price", round(usage.cost_usd / (usage.cost_usd + usage.saved_usd), 4), 0.5)
        assert len(counts["answers_by_prompt"]) == count
        at_most("most times that a line was bought", max(counts["answers_by_prompt"].values()), 1)
        at_most("a worker's peak memory", max(map(peak_megabytes, dev.pids("worker"))), 300, " MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("lines", type=int, nargs="?", default=5000)
    large_batch(parser.parse_args().lines)
    sys.exit(bool(report.missed))
