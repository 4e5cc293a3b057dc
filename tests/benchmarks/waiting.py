"""What it costs to wait for an answer, in time and in money."""

import time
from collections import Counter
from functools import cache, partial
from statistics import median, quantiles

import httpx2
from openai import OpenAI

from llmjobs_cli import Client
from tests.benchmarks.cost import HELD, bill_for, steady_minute, sweepers_cpu
from tests.benchmarks.metered import KEY, side_by_side
from tests.benchmarks.report import at_most, show
from tests.benchmarks.surroundings import question
from tests.benchmarks.systems import Llmjobs

URL = "http://127.0.0.1"
# One process cannot carry 100 held requests. What a way of waiting adds to a job does not grow with the rate.
SLOW_RATE, RATE = 0.5, 5
_CHANGED_BY_WAITING = ("gateway and api", "DynamoDB writes", "DynamoDB reads", "30 days of storage", "logs")


def ordinary(_):
    """What an ordinary call adds to the same call made straight to the provider: 40 calls in turn, warm workers."""
    with Llmjobs() as system, httpx2.Client(trust_env=False) as http:
        # The simulator draws the delay from the prompt, so both calls of a pair take it equally long.
        system.provider.script(latency="0.3-0.6")
        direct, through = (
            OpenAI(base_url=f"{url}/v1", api_key=system.key, http_client=http, max_retries=0)
            for url in (system.provider.url, system.dev.url)
        )

        def seconds(client, number):
            started = time.monotonic()
            client.chat.completions.create(**question(number))
            return time.monotonic() - started

        added = [1000 * (seconds(through, number) - seconds(direct, number)) for number in range(41)][1:]
    at_most("added at the median", round(median(added)), 150, " ms")
    show("added at the 90th percentile", f"{quantiles(added, n=10)[-1]:.0f} ms")


def wait_with_the_client(stack, payload):
    jobs = client_of(stack).jobs
    assert jobs.wait(jobs.submit(payload=payload).id).output_text


def _call(stack, payload):
    assert _sdk(stack).chat.completions.create(**payload).choices


@cache
def client_of(stack):
    return Client(URL, KEY, http=stack.http())


def _sdk(stack):
    return OpenAI(base_url=f"{URL}/v1", api_key=KEY, http_client=stack.http())


_WAYS = {
    "the client's wait": (wait_with_the_client, 35),
    "an ordinary call": (_call, 120),
}


def added_by_waiting(waited, fetched, sweeper_cpu):
    """Dollars per million jobs, from two steady minutes at the slow rate."""
    with_it, without = (bill_for(SLOW_RATE, counts, sweeper_cpu) for counts in (waited, fetched))
    return Counter({line: with_it[line] - without[line] for line in _CHANGED_BY_WAITING})


def waiting_cost(_):
    """Modelled dollars per million jobs with 20 s calls at 5 a second, by how the client gets its answer."""
    judge_costs(_WAYS)


def judge_costs(ways):
    """Each way of waiting has a name, a function that makes a job and gets its answer, and a goal."""
    sweeper_cpu, slow = sweepers_cpu(), partial(steady_minute, SLOW_RATE)
    waited = (partial(slow, way) for way, _ in ways.values())
    fast, fetched, *minutes = side_by_side(partial(steady_minute, RATE), slow, *waited)
    jobs, added = 60 * SLOW_RATE, {}
    for name, counts in zip(ways, minutes, strict=True):
        lines = added_by_waiting(counts, fetched, sweeper_cpu)
        added[name] = lines.total()
        requests = sum(counts[function, "invocations"] for function in ("api", "waiter", *HELD))
        held = sum(counts[function, "seconds"] for function in HELD)
        show(f"{name} adds {added[name]:.2f}", ", ".join(f"{line} {dollars:.1f}" for line, dollars in lines.items()))
        show("  requests a job; seconds held", f"{requests / jobs:.1f}; {held / jobs:.1f}")
    base = bill_for(RATE, fast, sweeper_cpu).total()
    show("fetched once", f"{base:.2f} dollars")
    for name, (_, goal) in ways.items():
        at_most(name, base + added[name], goal, " dollars")
