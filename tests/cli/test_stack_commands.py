"""`llmjobs secrets set` and `destroy`, with the world's resources in a stack's place."""

import tomllib
from types import SimpleNamespace

import pytest
from botocore.exceptions import ClientError

from llmjobs import limits
from llmjobs.aws.layout import secret_name
from llmjobs.config import COLLECTOR_SECRET, Config
from llmjobs_cli import deployment
from llmjobs_cli.deploy import provider_keys, teardown
from llmjobs_cli.errors import CommandError
from tests.support.aws import STACK
from tests.support.doctor import refusal
from tests.support.terminal import Terminal, throw
from tests.support.world import PROVIDER_KEY


@pytest.fixture
def llmjobs(world, monkeypatch):
    session = SimpleNamespace(client=world.aws.client, region_name="us-east-1")
    for module in (deployment, provider_keys, teardown):
        monkeypatch.setattr(module, "aws_session", lambda: session)
    monkeypatch.setattr(deployment, "deployed_config", lambda name: world.config)
    monkeypatch.setattr(deployment, "service_for_stack", lambda name: world.service("command"))
    monkeypatch.setenv("MAIN_KEY", "sk-rotated")
    return Terminal(world, monkeypatch)


def test_setting_a_secret_says_when_a_stored_key_overrides_it(world, llmjobs):
    assert "not in use" not in llmjobs("secrets", "set", "main", "--stack", STACK)
    world.api.put("/v1/providers/main", json={"base_url": f"{world.provider.url}/v1", "api_key": "sk-put-at-run-time"})
    world.clock.advance(30)

    assert "not in use while main is overridden" in llmjobs("secrets", "set", "main", "--stack", STACK)


def test_setting_a_secret_needs_no_right_to_the_table(world, llmjobs, monkeypatch):
    monkeypatch.setattr(world.service("command").table, "get", lambda *_: throw(refusal()))

    llmjobs("secrets", "set", "main", "--stack", STACK)

    assert provider_keys.stored_key(STACK, "main").key == "sk-rotated"


def move(world):
    """As a plain `cdk deploy` does it."""
    world.configure({"base_url": f"{world.backup.url}/v1"}, stack={"name": STACK})


def keys_sent(server):
    return [request.headers["authorization"].removeprefix("Bearer ") for request in server.requests]


def test_jobs_at_a_new_address_wait_until_a_key_is_stored_for_it(world, llmjobs, monkeypatch):
    llmjobs("secrets", "set", "main", "--stack", STACK)
    world.finish()
    move(world)
    job = world.submit()
    world.run(5)

    assert (world.get(job)["waiting"]["reason"], world.backup.requests) == ("provider_key_missing", [])
    assert provider_keys.usable_stored_keys(world.config, world.config) == {}
    monkeypatch.setenv("MAIN_KEY", "sk-new")
    llmjobs("secrets", "set", "main", "--stack", STACK)
    world.run(70)
    assert (keys_sent(world.provider), keys_sent(world.backup)) == (["sk-rotated"], ["sk-new"])


def store_unbound(world, key=PROVIDER_KEY):
    """As release 0.2 does, or a rotation."""
    world.aws.client("secretsmanager").put_secret_value(SecretId=world.secret_name, SecretString=key)


def test_an_unbound_key_stays_with_the_address_of_its_first_use(world, llmjobs):
    store_unbound(world)
    world.finish()
    move(world)
    provider_keys.bind_keys(world.config, world.config)
    job = world.submit()
    world.run(5)

    assert (world.get(job)["waiting"]["reason"], world.backup.requests) == ("provider_key_missing", [])
    assert provider_keys.usable_stored_keys(world.config, world.config) == {}
    llmjobs("secrets", "set", "main", "--stack", STACK)
    world.run(70)
    assert (keys_sent(world.provider), keys_sent(world.backup)) == ([PROVIDER_KEY], ["sk-rotated"])


def test_each_rotated_key_works_and_a_warm_worker_asks_for_its_binding_no_more(world):
    def requests_for_bindings():
        world.clock.advance(6 * limits.MINUTE)
        world.aws.calls.clear()
        world.finish()
        return sum(b"key_binding" in call.request.body for call in world.aws.calls if call.service == "dynamodb")

    for key in ("sk-one", "sk-two"):
        store_unbound(world, key)
        assert [requests_for_bindings(), requests_for_bindings()] == [2, 0]

    assert keys_sent(world.provider) == ["sk-one", "sk-one", "sk-two", "sk-two"]


def test_a_deploy_binds_an_earlier_releases_key_and_leaves_its_value_bare(world, llmjobs):
    store_unbound(world)
    world.configure(stack={"name": STACK})
    provider_keys.bind_keys(world.config, world.config)
    assert provider_keys.usable_stored_keys(world.config, world.config) == {"main": PROVIDER_KEY}
    assert world.finish()["status"] == "completed"

    move(world)
    provider_keys.bind_keys(world.config, world.config)
    job = world.submit()
    world.run(5)

    assert (world.get(job)["waiting"]["reason"], world.backup.requests) == ("provider_key_missing", [])


def test_only_a_deploy_that_moves_a_provider_needs_the_right_to_bind_its_key(world, llmjobs, monkeypatch):
    store_unbound(world)
    monkeypatch.setattr(provider_keys, "store_key", lambda *_: throw(refusal()))
    deployed = world.config
    world.configure(stack={"name": STACK})
    provider_keys.bind_keys(world.config, deployed)

    move(world)
    with pytest.raises(ClientError):
        provider_keys.bind_keys(world.config, deployed)


def test_the_kms_key_is_kept_for_the_next_stack_unless_the_data_is_erased(world, llmjobs, monkeypatch):
    kms = world.aws.client("kms")
    monkeypatch.setattr("moto.kms.models.generate_private_key", lambda *_: None)
    key = kms.create_key()["KeyMetadata"]["Arn"]
    monkeypatch.setattr(teardown, "storage_of", lambda stack: teardown.Storage("table", "bucket", key))
    for step in ("delete_stack", "erase_bucket", "erase_table"):
        monkeypatch.setattr(teardown, step, lambda name: None)

    said = llmjobs("destroy", "--stack", STACK, "--yes")
    assert tomllib.loads(said[said.index("[stack]") :])["stack"]["other_kms_keys"] == [key]
    assert kms.describe_key(KeyId=key)["KeyMetadata"]["KeyState"] == "Enabled"

    llmjobs("destroy", "--stack", STACK, "--yes", "--erase-data")
    assert kms.describe_key(KeyId=key)["KeyMetadata"]["KeyState"] == "PendingDeletion"


def test_a_collectors_headers_are_set_and_kept_as_a_providers_key_is(world, llmjobs, monkeypatch):
    def config(address):
        world.configure(stack={"name": STACK}, traces={"otlp_endpoint": address, "headers_env": "HEADERS"})
        return world.config

    moved, first = config("https://other.example.com"), config("https://collector.example.com/v1/traces/")
    world.aws.client("secretsmanager").create_secret(Name=secret_name(STACK, COLLECTOR_SECRET))
    monkeypatch.setenv("HEADERS", "Authorization=Basic cGs6c2s=")

    assert "https://collector.example.com only" in llmjobs("secrets", "set", COLLECTOR_SECRET, "--stack", STACK)
    assert provider_keys.usable_stored_keys(first, first)[COLLECTOR_SECRET] == "Authorization=Basic cGs6c2s="
    assert COLLECTOR_SECRET not in provider_keys.usable_stored_keys(moved, moved)


@pytest.mark.parametrize("text", ["", "cGs6c2s=", "cGs6c2==", "Authorization: Basic cGs6c2s=", "key=cGs6%0Ac2s"])
def test_a_deploy_refuses_what_is_no_list_of_headers_without_quoting_it(text):
    config = Config(traces={"otlp_endpoint": "https://collector.example.com", "headers_env": "HEADERS"})

    with pytest.raises(CommandError, match="HEADERS") as refused:
        provider_keys.keys_to_store(config, {}, {"HEADERS": text})

    assert "cGs6" not in str(refused.value)
