"""How closely a budget and a batch's cap hold."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from llmjobs_cli import ApiError, Client
from tests.benchmarks.report import at_least, at_most, show
from tests.benchmarks.surroundings import MODEL, question, wait_until
from tests.benchmarks.systems import Llmjobs

_CALLS = 400
# Dollars for a million tokens. A prompt of 20 tokens costs 1.8 cents, and an answer of about 20 the rest.
_INPUT, _OUTPUT = 900, 100


class _Priced(Llmjobs):
    more_config = f'[providers.scripted.models."{MODEL}"]\nprices = {{ input = {_INPUT}, output = {_OUTPUT} }}\n'


def caps(_):
    """400 calls of about 2 cents and 1 s, under a budget of $1 and under a batch's cap of $1."""
    with _Priced() as system:
        _measure(system, "budget, with max_tokens", _under_a_budget, max_tokens=20)
        _measure(system, "budget, without", _under_a_budget)
        _measure(system, "batch's cap, with max_tokens", _under_a_cap, max_tokens=20)
        _measure(system, "batch's cap, without", _under_a_cap)


def _measure(system, name, submit, **fields):
    """The spend is worked out from the provider's own counts."""

    def spent():
        tokens = system.provider.counts()["tokens_by_tier"].get("standard", {})
        return (tokens.get("input", 0) * _INPUT + tokens.get("output", 0) * _OUTPUT) / 10**6

    system.provider.script(latency=1, words=12)
    started = time.monotonic()
    submit(system, [question(number, size=80, **fields) for number in range(_CALLS)])
    wait_until(lambda: spent() >= 1, 240, every=1)
    seconds = time.monotonic() - started
    time.sleep(10)
    at_least(f"{name}: dollars spent", spent(), 0.8)
    at_most("  and", spent(), 1.05)
    show("  calls, and seconds until the limit", f"{system.provider.counts()['answered']}, {seconds:.0f}")


def _under_a_budget(system, payloads):
    tenant = f"tenant-{time.monotonic_ns()}"
    system.dev.client.tenants.create(tenant, monthly_budget_usd=1)
    with Client(system.dev.url, system.dev.client.keys.create(tenant=tenant).key, retries=0) as client:

        def post(payload):
            with suppress(ApiError):  # A budget that is spent refuses new jobs.
                client.jobs.submit(payload=payload)

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(post, payloads))


def _under_a_cap(system, payloads):
    client, path = system.dev.client, system.folder / "capped.jsonl"
    path.write_text("".join(json.dumps({"custom_id": str(n), "body": body}) + "\n" for n, body in enumerate(payloads)))
    client.batches.create(client.files.upload(path, purpose="batch").id, max_cost_usd=1)
