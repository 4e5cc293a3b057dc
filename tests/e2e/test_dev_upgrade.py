"""A data folder of version 0.1 opens, and its unfinished work ends.

dev_folder_0_1.json holds the files that 0.1 left when it was stopped. It is never regenerated. It has a finished job
whose webhook was refused once, a job in the middle of its call, a queued job, and a batch with unfinished lines.
"""

import json
import re
import time
from pathlib import Path

from llmjobs import limits
from llmjobs_cli.demo.receiver import receiving
from tests.support.dev_server import DevServer, eventually

SAVED = Path(__file__).with_name("dev_folder_0_1.json")


def unpack(saved, folder, receiver_url):
    """As if it had been stopped just now, since its jobs would long have expired."""
    shift = int(time.time()) - saved["stopped_at"]

    def moved(found):
        is_a_time = -limits.DAY < int(found[0]) - saved["stopped_at"] < 400 * limits.DAY
        return str(int(found[0]) + shift * is_a_time)

    for name, text in saved["files"].items():
        if name in ("aws/dynamodb.json", "aws/sqs.json"):
            text = re.sub(r"(?<![\w.-])\d{10}(?![\w-])", moved, text).replace(saved["receiver_url"], receiver_url)
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def check_that_all_ends(dev, saved, events):
    jobs = {name: dev.client.jobs.wait(job, timeout=60) for name, job in saved["jobs"].items()}
    assert {name: [each.outcome for each in job.attempts] for name, job in jobs.items()} == {
        "finished": ["completed"],
        "running": ["lost", "completed"],
        "queued": ["completed"],
    }
    assert jobs["finished"].output_text == saved["finished_text"]
    assert dev.client.batches.wait(saved["batch"], timeout=60).request_counts.completed == 3
    assert [each.custom_id for each in dev.client.batches.results(saved["batch"])] == ["r0", "r1", "r2"]
    wanted, heard = {saved["batch"], *saved["jobs"].values()}, set()
    while heard != wanted:
        heard.add(events.get(timeout=60).data.id)
    eventually(lambda: not list(dev.client.webhooks.deliveries()))


def test_a_folder_of_version_0_1_opens_and_its_jobs_batch_and_webhooks_finish(tmp_path):
    saved = json.loads(SAVED.read_text())
    with receiving(saved["webhook_secret"]) as (url, events):
        unpack(saved, tmp_path / ".llmjobs", url)
        with DevServer(tmp_path, "--simulate", "--workers", "1") as dev:
            assert dev.key == saved["files"]["api_key"]
            check_that_all_ends(dev, saved, events)

    # They would keep the text of rows that are deleted later.
    assert not list(dev.data.aws_state.glob("*.json"))
