"""Dollars per million jobs: counts measured on the emulator, times AWS's prices."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count

from llmjobs import limits
from llmjobs.aws import layout
from llmjobs.config import Stack, Workers
from llmjobs.held import WAITER_MEMORY_MB
from llmjobs.upkeep.scaler import Load, ceilings
from tests.benchmarks.aws_usage import MB_PER_CORE, cpu_to_count_a_job
from tests.benchmarks.meter import (
    INDEX_UNITS,
    OBJECT_BYTES,
    READ_UNITS,
    STORED_BYTES,
    WRITE_UNITS,
    by_name,
    requests_in,
)
from tests.benchmarks.metered import Metered, side_by_side
from tests.benchmarks.report import at_least, at_most, show
from tests.benchmarks.surroundings import question

CALL_SECONDS = 20
_WARM_UP_SECONDS = 30
# One process cannot carry much more. From here on the ceiling grows in step with the rate, so a job costs the same.
_FASTEST_RUN = 10
_GB = 1024**3
MONTH = 30 * limits.DAY

# List prices in us-east-1, on arm64, without free tiers.
GB_SECOND, INVOCATION, GATEWAY_REQUEST = 0.0000133334, 0.20e-6, 1e-6
REST_REQUEST = 3.5e-6
SQS_REQUEST, FAIR_QUEUE_EXTRA = 0.40e-6, 0.10e-6
WRITE_UNIT, READ_UNIT, GB_MONTH_WITH_BACKUP = 0.625e-6, 0.125e-6, 0.25 + 0.20
S3_WRITE, S3_READ, S3_GB_MONTH = 5e-6, 0.4e-6, 0.023
LOG_GB = 0.50
# A month of 15 metrics, 33 alarms, a secret, a KMS key, four idle event sources and the scaler.
STANDING = 15 * 0.30 + 33 * 0.10 + 0.40 + 1.00 + 4 * 0.26 + 0.10

# What the emulator cannot show: the time that AWS takes to answer, and Lambda's own log lines for an invocation.
REQUEST_SECONDS = 0.010
INVOCATION_LOG_BYTES, LINE_LOG_BYTES = 400, 26
# A line of the gateway's access log, with a job's id in its path, and the timestamp that JSON logs add to one of ours.
ACCESS_LOG_BYTES, TIMESTAMP_BYTES = 158, 39
# What making the job and reading its answer take beyond the time measured, on a seventh of a core.
HELD_OVERHEAD_SECONDS = 0.2
HELD = ("held", "streamer")
# The meter counts the waiter's held requests under a name of their own.
_QUIET = (*layout.QUIET_FUNCTIONS, "held")


def cost(_):
    """Modelled dollars per million small jobs with 20 s calls, each submitted and then fetched once."""
    sweeper_cpu, rates = sweepers_cpu(), [0.05, 0.5, 5, 50]
    minutes = side_by_side(*(partial(steady_minute, min(rate, _FASTEST_RUN)) for rate in rates))
    bills = [bill_for(rate, counts, sweeper_cpu) for rate, counts in zip(rates, minutes, strict=True)]

    def row(what, figures):
        show(what, "".join(f"{figure:9.2f}" for figure in figures))

    row("jobs a second", rates)
    for line in bills[0]:
        row(f"  {line}", (bill[line] for bill in bills))
    row("dollars per million jobs", (bill.total() for bill in bills))
    jobs = [min(rate, _FASTEST_RUN) * 60 for rate in rates]
    running = (counts["worker", "seconds"] / n * rate for counts, n, rate in zip(minutes, jobs, rates, strict=True))
    row("worker invocations running", running)
    row("AWS requests a job", (requests_in(counts).total() / n for counts, n in zip(minutes, jobs, strict=True)))
    for name in (WRITE_UNITS, INDEX_UNITS, READ_UNITS, "log bytes"):
        row(f"{name} a job", (by_name(counts)[name] / n for counts, n in zip(minutes, jobs, strict=True)))
    at_most("at 5 jobs a second", bills[2].total(), 25, " dollars")
    ours = minutes[2]["worker", "seconds"] * Workers().memory_mb / 1024 / jobs[2]
    show("worker GB-seconds a job with 100 in flight", f"{ours:.2f}")
    at_least("  times fewer than one call an invocation at 256 MB", CALL_SECONDS * 0.25 / ours, 5)


def sweepers_cpu():
    """The seconds that it takes to count a job. It is timed, so nothing runs beside it."""
    [seconds] = side_by_side(partial(cpu_to_count_a_job, 1000))
    return seconds


def steady_minute(rate, way=None, *, payload=question, **behaviour):
    """The counts of one minute of evenly spaced jobs, with its sweep, under the ceiling that the scaler would set.

    `way` makes one job and gets its answer. Without it, each job is submitted, and fetched once it has ended.
    """
    with Metered() as stack, ThreadPoolExecutor(64 if way else 8) as clients:
        ceiling = ceilings(stack.config, 1000, {layout.JOBS: Load(running=round(rate * CALL_SECONDS))}).workers
        stack.provider.script(latency=CALL_SECONDS, **behaviour)
        stack.serve("worker", layout.JOBS, ceiling)
        started, asked, sweeps = time.monotonic(), [], []

        def submit_and_fetch():
            fetched = 0
            for number in count():
                time.sleep(max(0, started + number / rate - time.monotonic()))
                if len(sweeps) == 2:
                    return
                if way:
                    asked.append(clients.submit(way, stack, payload(number)))
                    continue
                asked.append(clients.submit(stack.request, "POST", "/v1/jobs", {"payload": payload(number)}))
                for job_id in stack.completed[fetched:]:
                    asked.append(clients.submit(stack.request, "GET", f"/v1/jobs/{job_id}"))
                    fetched += 1

        threading.Thread(target=submit_and_fetch, daemon=True).start()
        # Half a job's spacing in, so that the minute holds a whole number of submits, answers and fetches.
        first = _WARM_UP_SECONDS + 0.5 / rate
        for moment in (first, first + 60):
            time.sleep(started + moment - time.monotonic())
            sweeps.append(stack.take())
            stack.sweep()
        for each in asked:
            each.result()
        # The second sweep is the one that counts a whole minute's jobs.
        counts = Counter({key: amount for key, amount in sweeps[1].items() if key[0] != "sweeper"})
        counts += Counter({key: amount for key, amount in stack.take().items() if key[0] == "sweeper"})
        assert not by_name(counts)["errors"]
        # A submit and a fetch for each job.
        requests = counts["api", "invocations"] + counts["waiter", "invocations"]
        assert way or abs(requests / (2 * 60 * rate) - 1) < 0.04, "this machine fell behind"
        return counts


def bill_for(rate, counts, sweeper_cpu):
    """Dollars per million jobs, from the counts of a steady minute."""
    jobs = min(rate, _FASTEST_RUN) * 60
    dollars = dollars_for(counts, jobs, sweeper_cpu)
    dollars["standing charges"] = STANDING * jobs / rate / MONTH
    return Counter({line: amount / jobs * 1e6 for line, amount in dollars.items()})


def requests_of(function, counts):
    return sum(amount for (whose, name), amount in counts.items() if whose == function and "." in name)


def dollars_for(counts, jobs, sweeper_cpu):
    """What was counted would cost this much, with 30 days of storage."""
    totals = by_name(counts)

    def gb_seconds(function, megabytes):
        seconds = (
            counts[function, "cpu seconds"] * MB_PER_CORE / megabytes + requests_of(function, counts) * REQUEST_SECONDS
        )
        return seconds * megabytes / 1024

    # A held request's reads and their CPU time pass while it waits anyway.
    held_seconds = sum(counts[each, "seconds"] + counts[each, "invocations"] * HELD_OVERHEAD_SECONDS for each in HELD)
    api_gb_seconds = gb_seconds("api", Stack().api_memory_mb) + gb_seconds("waiter", WAITER_MEMORY_MB)
    api_gb_seconds += held_seconds * WAITER_MEMORY_MB / 1024
    gateway_requests = sum(counts[function, "invocations"] for function in ("api", "waiter", "held"))
    sweeper_seconds = (
        jobs * sweeper_cpu * MB_PER_CORE / Stack().sweeper_memory_mb + requests_of("sweeper", counts) * REQUEST_SECONDS
    )
    sqs_requests = sum(amount for name, amount in totals.items() if name.startswith("sqs."))
    log_bytes = totals["log bytes"] + totals["log lines"] * LINE_LOG_BYTES
    log_bytes += (totals["invocations"] - sum(counts[each, "invocations"] for each in _QUIET)) * INVOCATION_LOG_BYTES
    log_bytes += sum(counts[each, "log lines"] for each in _QUIET) * TIMESTAMP_BYTES
    log_bytes += gateway_requests * (ACCESS_LOG_BYTES + LINE_LOG_BYTES)
    s3_requests = sum(amount for name, amount in totals.items() if name.startswith("s3."))
    s3_reads = totals["s3.GetObject"] + totals["s3.HeadObject"]
    dollars = {
        "worker": counts["worker", "seconds"] * Workers().memory_mb / 1024 * GB_SECOND
        + counts["worker", "invocations"] * INVOCATION,
        "webhook": counts["webhook", "seconds"] * layout.WEBHOOK_MEMORY_MB / 1024 * GB_SECOND
        + counts["webhook", "invocations"] * INVOCATION,
        "gateway and api": gateway_requests * (GATEWAY_REQUEST + INVOCATION)
        + counts["streamer", "invocations"] * (REST_REQUEST + INVOCATION)
        + api_gb_seconds * GB_SECOND,
        "sweeper": sweeper_seconds * Stack().sweeper_memory_mb / 1024 * GB_SECOND + INVOCATION,
        "DynamoDB writes": (totals[WRITE_UNITS] + totals[INDEX_UNITS]) * WRITE_UNIT,
        "DynamoDB reads": totals[READ_UNITS] * READ_UNIT,
        "30 days of storage": totals[STORED_BYTES] / _GB * GB_MONTH_WITH_BACKUP,
        "SQS": sqs_requests * (SQS_REQUEST + FAIR_QUEUE_EXTRA),
        "logs": log_bytes / _GB * LOG_GB,
        "S3": s3_reads * S3_READ + (s3_requests - s3_reads) * S3_WRITE + totals[OBJECT_BYTES] / _GB * S3_GB_MONTH,
    }
    return +Counter(dollars)
