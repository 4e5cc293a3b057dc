"""What it costs to wait for an answer, in time and in money."""

import time
from statistics import median, quantiles

import httpx2
from openai import OpenAI

from llmjobs_cli import Client
from tests.benchmarks.aws_usage import cpu_to_count_a_job
from tests.benchmarks.cost import bill_for, steady_minute
from tests.benchmarks.metered import KEY, in_own_processes
from tests.benchmarks.report import at_most, show
from tests.benchmarks.surroundings import question
from tests.benchmarks.systems import Llmjobs

_URL = "http://127.0.0.1"
# One process cannot carry 100 held requests. What a way of waiting adds to a job does not grow with the rate.
_SLOW_RATE, _RATE = 0.5, 5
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


def _wait(stack, payload):
    jobs = Client(_URL, KEY, http=stack.http()).jobs
    assert jobs.wait(jobs.submit(payload=payload).id).output_text


def _call(stack, payload):
    assert _sdk(stack).chat.completions.create(**payload).choices


def _stream(stack, payload):
    jobs = Client(_URL, KEY, http=stack.http()).jobs
    stack.provider.tell(words=200)
    assert len(list(jobs.stream(jobs.submit(payload=payload, stream=True).id))) > 10


def _sdk(stack):
    return OpenAI(base_url=f"{_URL}/v1", api_key=KEY, http_client=stack.http())


_WAYS = {"the client's wait": (_wait, 50), "an ordinary call": (_call, 120), "the client's stream": (_stream, 250)}


def waiting_cost(_):
    """Modelled dollars per million jobs with 20 s calls at 5 a second, by how the client gets its answer."""
    [sweeper_cpu] = in_own_processes(cpu_to_count_a_job, [1000])
    runs = [(_RATE, None), (_SLOW_RATE, None), *((_SLOW_RATE, way) for way, _ in _WAYS.values())]
    minutes = in_own_processes(_minute, runs)
    base, slow, *ways = (bill_for(rate, counts, sweeper_cpu) for (rate, _), counts in zip(runs, minutes, strict=True))
    show("fetched once", f"{base.total():.2f} dollars")
    for (name, (_, goal)), bill in zip(_WAYS.items(), ways, strict=True):
        added = {line: bill[line] - slow[line] for line in _CHANGED_BY_WAITING}
        at_most(name, base.total() + sum(added.values()), goal, " dollars")
        show("  of which it adds", ", ".join(f"{line} {dollars:.1f}" for line, dollars in added.items()))


def _minute(run):
    return steady_minute(*run)
