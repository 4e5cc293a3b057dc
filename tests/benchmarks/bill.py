"""A month's whole bill for three users, provider and AWS together. All of it is modelled."""

import time
from functools import partial
from typing import NamedTuple

from llmjobs.aws import layout
from llmjobs.config import Provider, Workers
from llmjobs.costs.prices import LIVE, PROVIDER_BATCH, cost_of
from llmjobs.tokens import BYTES_PER_TOKEN
from tests.benchmarks.aws_usage import MB_PER_CORE, cpu_to_count_a_job
from tests.benchmarks.cost import MONTH, REQUEST_SECONDS, STANDING, bill_for, dollars_for, requests_of, steady_minute
from tests.benchmarks.metered import Metered, in_own_processes, side_by_side
from tests.benchmarks.report import show
from tests.benchmarks.surroundings import question, wait_until
from tests.benchmarks.waiting import RATE, SLOW_RATE, added_by_waiting, wait_with_the_client

OPENAI = Provider(base_url="https://api.openai.com/v1")
# The peer on one t4g.medium, which has the benchmark's two cores, with a public address and 20 GB of disk.
SERVER = (0.0336 + 0.005) * MONTH / 3600 + 20 * 0.08
_CONTRACTS, _LINES, _LINES_RUN = 40, 50_000, 2000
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
    """Modelled dollars a month for three users: on llmjobs, on tuned Celery, and in the provider's own batch API."""
    [sweeper_cpu] = in_own_processes(cpu_to_count_a_job, [1000])
    minute = partial(steady_minute, payload=SHORT.payload, words=SHORT.words)
    steady = [partial(minute, RATE), partial(minute, SLOW_RATE), partial(minute, SLOW_RATE, wait_with_the_client)]
    fast, fetched, waited, morning = side_by_side(*steady, _morning)
    night, idle = side_by_side(_night, _idle_minute)
    standing = STANDING + dollars_for(idle, 0, 0).total() * MONTH / 60

    each_morning = dollars_for(morning, _CONTRACTS, sweeper_cpu).total()
    _compare("40 contracts each morning", CONTRACT, 30 * _CONTRACTS, LIVE, standing + 30 * each_morning)
    each_night = dollars_for(night, _LINES_RUN, sweeper_cpu).total() * _LINES / _LINES_RUN
    _compare("50,000 lines each night", SHORT, 30 * _LINES, PROVIDER_BATCH, standing + 30 * each_night)
    a_million = bill_for(RATE, fast, sweeper_cpu).total() + added_by_waiting(waited, fetched, sweeper_cpu).total()
    _compare("5 jobs a second, waited for", SHORT, RATE * MONTH, LIVE, a_million * RATE * MONTH / 1e6)


def _compare(user, call, calls, way, aws):
    def row(system, provider, hosting):
        show(f"  {system}", f"{provider:9.2f} + {hosting:7.2f} = {provider + hosting:9.2f}")

    show(f"{user}: {calls:,} calls", "provider + AWS")
    row("llmjobs", calls * call.dollars(way), aws)
    row("tuned Celery", calls * call.dollars(LIVE), SERVER)
    row("the provider's batch API", calls * call.dollars(PROVIDER_BATCH), 0)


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


def _night():
    """The workers never wait for the provider, so their time is that of their CPU share and their requests."""
    with Metered(batch_api=True) as stack:
        stack.provider.script(words=SHORT.words)
        stack.serve("worker", layout.JOBS, 2)
        started = time.process_time()
        load = stack.start_batch(map(SHORT.payload, range(_LINES_RUN)), priority="economy")
        assert wait_until(lambda: not load().is_open, 600, every=1)
        cpu_seconds = time.process_time() - started
        batch = stack.request("GET", f"/v1/batches/{load().id}")
        assert batch["request_counts"]["completed"] == _LINES_RUN
        assert batch["usage"]["saved_usd"] > 0.99 * batch["usage"]["cost_usd"]
        stack.sweep()
        counts = stack.take()
    on_lambda = cpu_seconds * MB_PER_CORE / Workers().memory_mb + requests_of("worker", counts) * REQUEST_SECONDS
    counts["worker", "seconds"] = max(counts["worker", "seconds"], on_lambda)
    return counts


def _idle_minute():
    with Metered() as stack:
        stack.sweep()
        stack.take()
        stack.sweep()
        return stack.take()
