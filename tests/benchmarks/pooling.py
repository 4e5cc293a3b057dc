"""How many provider batches single economy jobs make."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from tempfile import TemporaryDirectory

from tests.benchmarks.report import at_most, show
from tests.support.dev_server import DevServer

MODEL = "gpt-4o-mini"
_SINGLES = 1000


def pooling(_):
    """1,000 single economy jobs in a minute."""
    with TemporaryDirectory() as folder, DevServer(folder, "--simulate") as dev, ThreadPoolExecutor(4) as pool:
        started = time.monotonic()

        def submit(number):
            time.sleep(max(0, started + 60 * number / _SINGLES - time.monotonic()))
            return dev.client.jobs.submit(model=MODEL, prompt=f"Clause {number}.", priority="economy").id

        ids = list(pool.map(submit, range(_SINGLES)))
        show("submitted in", f"{time.monotonic() - started:.0f} s")
        assert {job.status for job in pool.map(partial(dev.client.jobs.wait, timeout=600), ids)} == {"completed"}
        at_most("provider batches", dev.simulator.status()["counts"]["batches"], 5)
