"""A data folder of each release opens, and its unfinished work ends.

The JSON files hold what each release left when it was stopped, and are never regenerated.

- 0.1 has a finished job whose webhook was refused once, a job in the middle of its call, a queued job, and a batch with
  unfinished lines.
- 0.2 has provider batches with an economy job, the rows of a capped `llmjobs run` that was killed, and the second of a
  workflow's three steps. It comes with the run's journal, and the requests that made the provider batches.
- 0.3 has a stored provider's key with the KMS key that opens it, and a job and a run of a user's bucket that wait for a
  paused provider.
"""

import csv
import json
import re
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from llmjobs import limits
from llmjobs.aws import kms, layout
from llmjobs.clock import Clock
from llmjobs.providers.catalog import StoredProvider
from llmjobs_cli.demo.receiver import receiving
from llmjobs_cli.simulator.wire import new_id
from tests.support.dev_server import DevServer, eventually
from tests.support.pinned import make_again, replaced
from tests.support.servers import Scripted, usual_answer
from tests.support.simulated import Simulated

SAVED = Path(__file__).with_name("dev_folder_0_1.json")


def unpack(saved, folder, names):
    """As if it had been stopped just now, since its jobs would long have expired."""
    shift = int(time.time()) - saved["stopped_at"]

    def moved(found):
        is_a_time = -limits.DAY < int(found[0]) - saved["stopped_at"] < 400 * limits.DAY
        return str(int(found[0]) + shift * is_a_time)

    for name, text in saved["files"].items():
        if name in ("aws/dynamodb.json", "aws/sqs.json", "aws/journal"):
            text = replaced(re.sub(r"(?<![\w.-])\d{10}(?![\w-])", moved, text), names)
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode(errors="surrogateescape"))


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
        unpack(saved, tmp_path / ".llmjobs", {saved["receiver_url"]: url})
        with DevServer(tmp_path, "--simulate", "--workers", "1") as dev:
            assert dev.key == saved["files"]["api_key"]
            check_that_all_ends(dev, saved, events)

    # They would keep the text of rows that are deleted later.
    assert not list(dev.data.aws_state.glob("*.json"))


def test_a_folder_of_version_0_2_finishes_its_provider_batches_workflow_and_run_and_buys_nothing_again(
    tmp_path, monkeypatch
):
    # The simulator plays a real provider here, and the command drops answers whose ids say that they are simulated.
    monkeypatch.setattr("llmjobs_cli.simulator.replies.new_id", lambda prefix: new_id(prefix.replace("simulated", "")))
    saved = json.loads(SAVED.with_name("dev_folder_0_2.json").read_text())
    with closing(Simulated(Clock())) as provider:
        provider.tell(batch_seconds=0)
        unpack(saved, tmp_path / ".llmjobs", make_again(provider, saved["provider_requests"]))
        (tmp_path / "rows.csv").write_text(saved["table"])
        made_then = provider.counts.batches

        with DevServer(tmp_path, "--workers", "1", config=saved["config"].replace("URL", provider.url)) as dev:
            with closing(sqlite3.connect(tmp_path / ".out.llmjobs")) as journal:
                journal.executescript(saved["run_journal"].replace(saved["service_url"], dev.url))
            run = dev.run(*saved["run"])
            job = dev.client.jobs.wait(saved["job"], timeout=60)
            workflow = dev.client.workflows.wait(saved["workflow"], timeout=60)
            # Our files there are deleted last.
            eventually(lambda: not provider.held)
            errors = [line for line in dev.log() if line.get("event") == "error"]

        assert (run.returncode, job.status, workflow.status, errors) == (0, "completed", "completed", []), run.stderr
        with (tmp_path / "out.csv").open(encoding="utf-8-sig") as out:
            assert [row["status"] for row in csv.DictReader(out)] == ["completed"] * 3
        assert (provider.counts.batches, list(provider.bought("batch").values())) == (made_then, [1] * 5)
        [(last_step, times)] = provider.bought("standard").items()
        assert (last_step.startswith("Third"), times) == (True, 1)


def test_a_folder_of_version_0_3_keeps_its_stored_key_and_its_bucket_and_finishes_its_run(tmp_path):
    saved = json.loads(SAVED.with_name("dev_folder_0_3.json").read_text())
    unpack(saved, tmp_path / ".llmjobs", {})
    with (
        closing(Scripted(Clock(), usual_answer)) as provider,
        DevServer(tmp_path, "--workers", "1", config=saved["config"].replace("URL", provider.url)) as dev,
    ):
        dev.client.providers.resume("main")
        assert dev.client.jobs.wait(saved["job"], timeout=60).status == "completed"
        assert dev.client.runs.wait(saved["run"], timeout=60).counts.completed == 2
        assert dev.aws("s3").get_object(Bucket="data", Key="rows.csv")["Body"].read().startswith(b"id,text")

        rows = dev.aws("dynamodb").scan(TableName=dev.environment[layout.TABLE_VARIABLE])["Items"]
        [stored] = [StoredProvider.from_item(row) for row in rows if row.get("kind") == {"S": StoredProvider.kind}]
        context = kms.context_for(None, "stored", stored.api_key.address)
        assert kms.unseal(dev.aws("kms"), stored.api_key, context) == "sk-the-operators-key"
        assert (len(provider.requests), [line for line in dev.log() if line.get("event") == "error"]) == (3, [])
