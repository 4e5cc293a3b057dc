"""One stack's life, in order: deployed from the release, upgraded, destroyed, adopted, restored and erased."""

import json

import pytest
from botocore.exceptions import ClientError

from llmjobs.aws import layout
from llmjobs_cli import deployment
from llmjobs_infra import outputs
from tests.e2e.deployed.account import PROVIDER_KEY, STACK, emulated_account
from tests.e2e.deployed.outside import PATIENCE
from tests.e2e.deployed.release import unpack_release


@pytest.fixture(scope="module")
def account(tmp_path_factory):
    with emulated_account(tmp_path_factory.mktemp("life")) as account:
        release = account.folder / "release"
        account.deploy_first(cwd=release, **unpack_release(release))
        yield account


def table_of(account, name):
    return account.client("dynamodb").describe_table(TableName=name)["Table"]


def test_jobs_that_the_release_left_unfinished_end_after_the_update(account):
    before, hook = dict(account.outputs), f"{account.outside.url}/hook"
    assert not table_of(account, before[outputs.TABLE]).get("DeletionProtectionEnabled"), "this is not the release"
    done = account.ended(account.submit("done"))["id"]
    source = {"UUID": before[outputs.mapping(layout.JOBS)]}
    account.client("lambda").update_event_source_mapping(**source, Enabled=False)
    body = {"model": "any", "messages": [{"role": "user", "content": "line"}]}
    line = json.dumps({"custom_id": "a", "method": "POST", "url": "/v1/chat/completions", "body": body})
    file = account.http.post("/v1/files", files={"file": ("a.jsonl", line)}, data={"purpose": "batch"}).json()["id"]
    request = {"input_file_id": file, "endpoint": "/v1/chat/completions", "webhook_url": hook}
    batch = account.call("POST", "/v1/batches", request)["id"]
    queued, large = account.submit("queued", webhook_url=hook), account.submit("y" * 100_000)
    account.config.write_text(account.config.read_text() + "[workers]\nslots = 20\n")

    update = account.deploy(MAIN_PROVIDER_KEY="sk-stale")

    assert update.returncode == 0, update.stderr
    assert ("LLMJOBS_API_KEY" in update.stdout, "Kept the stored key of main" in update.stderr) == (False, True)
    assert deployment.deployed_config(STACK).workers.slots == 20
    account.outputs = deployment.stack_outputs(STACK)
    assert before.items() - account.outputs.items() <= {(outputs.ALARMS, before[outputs.ALARMS])}
    assert table_of(account, before[outputs.TABLE])["DeletionProtectionEnabled"]
    assert account.outside.prompts == ["done"]
    account.client("lambda").update_event_source_mapping(**source, Enabled=True)
    events = [json.loads(account.outside.webhooks.get(timeout=PATIENCE)[0]) for _ in range(2)]
    assert {each["data"]["id"]: each["type"] for each in events} == {queued: "job.completed", batch: "batch.completed"}
    assert [account.ended(each)["status"] for each in (done, large)] == ["completed", "completed"]
    assert sorted(each[:6] for each in account.outside.prompts) == ["done", "line", "queued", "yyyyyy"]


def test_destroy_asks_first_and_keeps_the_data(account):
    account.kept = account.ended(account.submit("long 100000"))["id"]

    unsure = account.llmjobs("destroy", "--stack", STACK, stdin="y\n")
    assert ("Nothing was deleted" in unsure.stderr, bool(deployment.find_outputs(STACK))) == (True, True)
    destroyed = account.llmjobs("destroy", "--stack", STACK, stdin=f"{STACK}\n")

    assert destroyed.returncode == 0, destroyed.stderr
    assert f"It keeps table {account.outputs[outputs.TABLE]}" in destroyed.stderr
    assert account.outputs[outputs.BUCKET] in destroyed.stdout
    assert deployment.find_outputs(STACK) == {}
    with pytest.raises(ClientError, match="protect"):
        account.client("dynamodb").delete_table(TableName=account.outputs[outputs.TABLE])


def test_a_new_stack_adopts_a_restored_table_and_the_retained_bucket(account):
    dynamodb, key = account.client("dynamodb"), account.http.headers["authorization"]
    dynamodb.restore_table_to_point_in_time(
        SourceTableName=account.outputs[outputs.TABLE], TargetTableName="restored", UseLatestRestorableTime=True
    )
    plain = account.config.read_text()
    account.config.write_text(f'{plain}[stack]\ntable = "restored"\nbucket = "{account.outputs[outputs.BUCKET]}"\n')

    account.deploy_first()

    account.http.headers["authorization"] = key
    assert "x" * 100_000 in account.http.get(f"/v1/jobs/{account.kept}").text
    assert account.ended(account.submit("again"))["output_text"] == "echo: again"
    assert table_of(account, "restored")["DeletionProtectionEnabled"]
    assert (
        dynamodb.describe_time_to_live(TableName="restored")["TimeToLiveDescription"]["TimeToLiveStatus"] == "ENABLED"
    )
    account.config.write_text(plain)
    assert 'Put table = "restored" back' in account.deploy(MAIN_PROVIDER_KEY=PROVIDER_KEY).stderr


def test_destroy_erases_the_data_when_told_to(account):
    destroyed = account.llmjobs("destroy", "--stack", STACK, "--erase-data", "--yes")

    assert destroyed.returncode == 0, destroyed.stderr
    assert "restored" not in account.client("dynamodb").list_tables()["TableNames"]
    assert account.outputs[outputs.BUCKET] not in [
        each["Name"] for each in account.client("s3").list_buckets()["Buckets"]
    ]
