"""A stack whose provider key has not been stored yet, as after a plain `cdk deploy`."""

import pytest

from llmjobs import limits
from tests.support.world import PROVIDER_KEY


@pytest.fixture
def store_key(world):
    secrets = world.aws.client("secretsmanager")
    secrets.delete_secret(SecretId=world.secret_name, ForceDeleteWithoutRecovery=True)
    secrets.create_secret(Name=world.secret_name)
    return lambda: secrets.put_secret_value(SecretId=world.secret_name, SecretString=PROVIDER_KEY)


def test_jobs_wait_for_the_key_say_so_and_run_once_it_is_stored(world, store_key):
    jobs = [world.submit(max_attempts=1), world.submit(client=world.member("acme"))]
    world.run(10 * limits.MINUTE)

    waiting = [world.get(each) for each in jobs]
    assert {(each["status"], each["waiting"]["reason"]) for each in waiting} == {("queued", "provider_key_missing")}
    assert ([each["attempts"] for each in waiting], world.provider.requests) == ([[], []], [])
    store_key()
    world.run(70)
    assert [world.get(each)["status"] for each in jobs] == ["completed", "completed"]


def test_a_fallback_is_used_meanwhile(world, store_key):
    job = world.finish(model="smart")

    assert (job["status"], [each["provider"] for each in job["attempts"]]) == ("completed", ["backup"])


def test_a_job_whose_fallback_is_paused_takes_whichever_comes_back(world, store_key):
    world.api.post("/v1/providers/backup/pause")
    job_id = world.submit(model="smart")
    world.run(120)
    store_key()
    world.run(120)

    assert [each["provider"] for each in world.get(job_id)["attempts"]] == ["main"]


def test_a_job_that_expires_meanwhile_names_what_it_waited_for(world, store_key):
    job_id = world.submit(expires_in_seconds=300)
    world.run(400)

    assert "provider_key_missing" in world.get(job_id)["error"]["message"]


def test_many_jobs_ask_for_the_missing_key_once(world, store_key):
    for _ in range(10):
        world.submit()
    world.drain()

    assert [call.operation for call in world.aws.calls].count("GetSecretValue") == 1
