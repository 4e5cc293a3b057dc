"""A month's whole bill for four users, provider and AWS together. All of it is modelled."""

import time
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from llmjobs.aws import layout
from llmjobs.config import Provider, Workers
from llmjobs.costs.prices import LIVE, PROVIDER_BATCH, cost_of
from llmjobs.jobs.children.store import load_parent
from llmjobs.runs.model import Run
from llmjobs.tokens import BYTES_PER_TOKEN
from tests.benchmarks.aws_usage import MB_PER_CORE
from tests.benchmarks.cost import (
    MONTH,
    REQUEST_SECONDS,
    STANDING,
    bill_for,
    dollars_for,
    requests_of,
    steady_minute,
    sweepers_cpu,
)
from tests.benchmarks.metered import Metered, side_by_side
from tests.benchmarks.report import show
from tests.benchmarks.surroundings import MODEL, question, wait_until
from tests.benchmarks.waiting import RATE, SLOW_RATE, added_by_waiting, wait_with_the_client
from tests.support.runs import OUT, table

OPENAI = Provider(base_url="https://api.openai.com/v1")
# The peer on one t4g.medium, which has the benchmark's two cores, with a public address and 20 GB of disk.
SERVER = (0.0336 + 0.005) * MONTH / 3600 + 20 * 0.08
_CONTRACTS, _LINES, _LINES_RUN = 40, 50_000, 2000
_ONE_CHANGED_IN = 10
_SIMULATED_WORDS_PER_TOKEN = 0.6


class Call(NamedTuple):
    model: str
    input_tokens: int
    output_tokens: int

    def dollars(self, way):
        units = {"input_tokens": self.input_tokens, "output_tokens": self.output_tokens}
        return cost_of(units, OPENAI, self.model, way).nanos / 1e9

    def payload(self, number):
        return question(number, size=self.input_tokens * BYTES_PER_TOKEN)

    @property
    def words(self):
        return round(self.output_tokens * _SIMULATED_WORDS_PER_TOKEN)


CONTRACT, SHORT = Call("gpt-4.1", 15_000, 1000), Call("gpt-4.1-mini", 500, 200)


def bill(_):
    """Modelled dollars a month for four users: on llmjobs, on tuned Celery, and in the provider's own batch API."""
    sweeper_cpu = sweepers_cpu()
    minute = partial(steady_minute, payload=SHORT.payload, words=SHORT.words)
    steady = [partial(minute, RATE), partial(minute, SLOW_RATE), partial(minute, SLOW_RATE, wait_with_the_client)]
    fast, fetched, waited, morning = side_by_side(*steady, partial(_morning))
    night, run, idle = side_by_side(partial(_night), partial(_second_night_of_a_run), partial(_idle_minute))
    standing = STANDING + dollars_for(idle, 0, 0).total() * MONTH / 60

    each_morning = dollars_for(morning, _CONTRACTS, sweeper_cpu).total()
    _compare("40 contracts each morning", CONTRACT, 30 * _CONTRACTS, LIVE, standing + 30 * each_morning)
    each_night = dollars_for(night, _LINES_RUN, sweeper_cpu).total() * _LINES / _LINES_RUN
    _compare("50,000 lines each night", SHORT, 30 * _LINES, PROVIDER_BATCH, standing + 30 * each_night)
    changed = _LINES // _ONE_CHANGED_IN
    each_run = dollars_for(run, _LINES_RUN // _ONE_CHANGED_IN, sweeper_cpu).total() * _LINES / _LINES_RUN
    user = "50,000 rows each night, a tenth changed"
    _compare(user, SHORT, 30 * _LINES, PROVIDER_BATCH, standing + 30 * each_run, bought=30 * changed)
    _show_others(SHORT, 30 * changed, ", if you send only what changed")
    a_million = bill_for(RATE, fast, sweeper_cpu).total() + added_by_waiting(waited, fetched, sweeper_cpu).total()
    _compare("5 jobs a second, waited for", SHORT, RATE * MONTH, LIVE, a_million * RATE * MONTH / 1e6)


def _compare(user, call, calls, way, aws, *, bought=None):
    """`bought` is how many of the calls llmjobs pays for, if it reuses the answers of the rest."""
    show(f"{user}: {calls:,} calls", "provider + AWS")
    _show_row("llmjobs", (bought or calls) * call.dollars(way), aws)
    _show_others(call, calls)


def _show_others(call, calls, condition=""):
    _show_row(f"tuned Celery{condition}", calls * call.dollars(LIVE), SERVER)
    _show_row(f"the provider's batch API{condition}", calls * call.dollars(PROVIDER_BATCH), 0)


def _show_row(system, provider, hosting):
    show(f"  {system}", f"{provider:9.2f} + {hosting:7.2f} = {provider + hosting:9.2f}")


def _morning():
    """Each contract is a job with a webhook, and all reach an idle service at once."""
    with Metered() as stack:
        stack.provider.script(latency="20-60", words=CONTRACT.words)
        stack.serve("worker", layout.JOBS, Workers().resting_concurrency)
        stack.serve("webhook", layout.WEBHOOKS, 2)
        for number in range(_CONTRACTS):
            stack.request("POST", "/v1/jobs", {"payload": CONTRACT.payload(number), "webhook_url": stack.receiver.url})
        assert wait_until(lambda: len(stack.receiver.arrivals) == _CONTRACTS, 120)
        time.sleep(2)
        stack.sweep()
        return stack.take()


@contextmanager
def _at_night():
    with Metered(batch_api=True, buckets=[{"prefix": "s3://data/", "write": True}]) as stack:
        stack.provider.script(words=SHORT.words)
        stack.serve("worker", layout.JOBS, 2)
        yield stack


def _counts_until_it_ends(stack, start):
    """`start` starts a batch or a run, and returns a function that reads its row. Returns the counts and that row.

    The workers never wait for the provider, so their time is that of their CPU share and their requests.
    """
    started, load = time.process_time(), start()
    assert wait_until(lambda: not load().is_open, 600, every=1)
    cpu_seconds = time.process_time() - started
    stack.sweep()
    counts = stack.take()
    on_lambda = cpu_seconds * MB_PER_CORE / Workers().memory_mb + requests_of("worker", counts) * REQUEST_SECONDS
    counts["worker", "seconds"] = max(counts["worker", "seconds"], on_lambda)
    return counts, load()


def _night():
    with _at_night() as stack:
        start = partial(stack.start_batch, map(SHORT.payload, range(_LINES_RUN)), priority="economy")
        counts, row = _counts_until_it_ends(stack, start)
        batch = stack.request("GET", f"/v1/batches/{row.id}")
    assert batch["request_counts"]["completed"] == _LINES_RUN
    assert batch["usage"]["saved_usd"] > 0.99 * batch["usage"]["cost_usd"]
    return counts


def _second_night_of_a_run():
    """From S3 to S3. The first night buys every row, and each later one is like the second."""
    with _at_night() as stack:
        service, changed = stack.service(), _LINES_RUN // _ONE_CHANGED_IN

        def start():
            request = {"model": MODEL, "prompt": "{{ row.text }}"}
            body = {"input": {"s3": "s3://data/rows.csv"}, "request": request, "output": OUT, "priority": "economy"}
            return partial(load_parent, service.table, Run, stack.request("POST", "/v1/runs", body)["id"])

        for night in (0, 1):
            numbers = (number + night * _LINES_RUN * (number % _ONE_CHANGED_IN == 0) for number in range(_LINES_RUN))
            texts = (SHORT.payload(number)["messages"][0]["content"] for number in numbers)
            service.client("s3").put_object(Bucket="data", Key="rows.csv", Body=table(*texts))
            counts, row = _counts_until_it_ends(stack, start)
        run, bought = stack.request("GET", f"/v1/runs/{row.id}"), stack.provider.counts()["answers_by_prompt"]
    assert (run["counts"]["completed"], run["counts"]["reused"]) == (_LINES_RUN, _LINES_RUN - changed)
    assert sum(bought.values()) == _LINES_RUN + changed
    # A tenth of the rows at half price is a twentieth of the list price.
    assert run["usage"]["saved_usd"] > 0.95 * 19 * run["usage"]["cost_usd"]
    return counts


def _idle_minute():
    with Metered() as stack:
        stack.sweep()
        stack.take()
        stack.sweep()
        return stack.take()
