"""Runs batches of the given sizes on `llmjobs dev --simulate`, and reports time, CPU and memory. Needs Linux.

    make bench ARGS="batch 5000 50000"

Each size gets a new service. The exit status is 1 unless every custom_id came back once, in order, for one call.
"""

import argparse
import json
import os
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.benchmarks.processes import cpu_seconds, peak_megabytes
from tests.benchmarks.report import at_least, show
from tests.e2e.deployed.release import unpack_release
from tests.support.dev_server import DevServer

# The memory that each has on AWS. One local process holds the sweeper and the webhook function.
OURS = {"api": 512, "worker": 512, "background": 512}
STAND_INS = ("emulator", "simulator")


def write_input(path, count, line_bytes):
    with path.open("w") as file:
        for number in range(count):
            messages = [{"role": "user", "content": f"Clause {number}. ".ljust(line_bytes - 150, "x")}]
            request = {"custom_id": f"line-{number}", "method": "POST", "url": "/v1/chat/completions"}
            print(json.dumps(request | {"body": {"model": "m", "messages": messages}}), file=file)


def cpu_by_role(dev):
    return {role: sum(map(cpu_seconds, dev.pids(role))) for role in (*OURS, *STAND_INS)}


def follow(dev, batch_id, count):
    """Prints each fifth of the lines as it ends. Returns the batch, and the seconds at which each status was seen."""
    started = mark = time.monotonic()
    seen, done, cpu = {}, 0, cpu_by_role(dev)
    for batch in dev.client.batches.watch(batch_id):
        now, ended = time.monotonic(), batch.request_counts.completed + batch.request_counts.failed
        if batch.status == "validating":
            mark, cpu = now, cpu_by_role(dev)
        seen.setdefault(batch.status, now - started)
        if ended * 5 // count > done * 5 // count:
            before, cpu, lines = cpu, cpu_by_role(dev), ended - done
            spent = {role: 1000 * (cpu[role] - before[role]) / lines for role in cpu}
            shares = f"ours {sum(spent[role] for role in OURS):.1f} ms, emulator {spent['emulator']:.1f} ms"
            print(f"  {ended:>7,} lines: {lines / (now - mark):5.1f} a second; CPU a line: {shares}", flush=True)
            done, mark = ended, now
    return batch, seen


def measure(count, line_bytes):
    with TemporaryDirectory() as folder, DevServer(folder, "--simulate") as dev:
        source, output = Path(folder, "input.jsonl"), Path(folder, "output.jsonl")
        write_input(source, count, line_bytes)
        print(
            f"{count:,} lines, {source.stat().st_size / 1e6:.1f} MB; load average {os.getloadavg()[0]:.1f}", flush=True
        )
        processes, file = dev.pids(), dev.client.files.upload(source, purpose="batch")
        before = cpu_by_role(dev)
        batch, seen = follow(dev, dev.client.batches.create(file.id).id, count)
        assert batch.output_file_id, batch
        assert dev.pids() == processes, "a process died"
        after = cpu_by_role(dev)
        dev.client.files.download(batch.output_file_id, output)
        with output.open() as results:
            custom_ids = [json.loads(result)["custom_id"] for result in results]
        calls = dev.simulator.status()["counts"]["calls"]

        seconds = seen[batch.status]
        print("  " + ", ".join(f"{status} at {moment:.1f} s" for status, moment in seen.items()))
        print(f"  {count / seconds:.1f} lines a second; load average {os.getloadavg()[0]:.1f}")
        for role, spent in after.items():
            peak, spent = max(map(peak_megabytes, dev.pids(role))), spent - before[role]
            size = f" of {OURS[role]:,}" if role in OURS else ""
            print(f"  {role:10} CPU {spent:7.1f} s ({1000 * spent / count:5.2f} ms a line), peak {peak:.0f} MB{size}")
        is_exact = custom_ids == [f"line-{number}" for number in range(count)] and not batch.error_file_id
        print(f"  each custom_id exactly once, in order: {'yes' if is_exact else 'NO'}; {calls:,} calls")
        return is_exact and calls == count


def batch_speed(_):
    """A live batch of 2,000 lines that are answered at once, beside 0.2.0's. The median of three rounds."""
    with TemporaryDirectory() as folder:
        versions = {"0.2.0": unpack_release(Path(folder), "db087c8"), "this checkout": {}}
        rounds = [{name: _lines_a_second(2000, **its) for name, its in versions.items()} for _ in range(3)]
    for name in versions:
        show(f"lines a second, {name}", ", ".join(f"{each[name]:.0f}" for each in rounds))
    old, new = (median(each[name] for each in rounds) for name in versions)
    at_least("over 0.2.0's", new / old, 1.3)


def _lines_a_second(count, **variables):
    with TemporaryDirectory() as folder, DevServer(folder, "--simulate", **variables) as dev:
        write_input(source := Path(folder, "input.jsonl"), count, 500)
        file = dev.client.files.upload(source, purpose="batch")
        started, batch = time.monotonic(), dev.client.batches.create(file.id)
        while not batch.output_file_id:
            assert time.monotonic() - started < 600, batch
            time.sleep(0.2)
            batch = dev.client.batches.get(batch.id)
        assert batch.request_counts.completed == count
        return count / (time.monotonic() - started)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sizes", type=int, nargs="*", default=[5000], help="lines in each batch")
    parser.add_argument("--line-bytes", type=int, default=500, help="4000 makes 50,000 lines a file of 200 MB")
    arguments = parser.parse_args()
    results = [measure(size, arguments.line_bytes) for size in arguments.sizes]
    sys.exit(not all(results))
