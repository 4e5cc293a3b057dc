import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

from llmjobs.config import parse_config
from llmjobs.costs.price_lists import has_price
from llmjobs.handlers import worker
from llmjobs_cli.errors import CommandError
from llmjobs_cli.local import environment
from llmjobs_cli.local.event_source import Capacity
from llmjobs_cli.local.functions import REFILL_SECONDS
from llmjobs_cli.local.local_config import provider_keys, with_local_model, with_simulator, with_stand_in

EMULATOR = "http://127.0.0.1:4566"
CONFIG = parse_config(
    {
        "providers": {
            "main": {"base_url": "https://llm.example/v1", "api_key_env": "MAIN_KEY", "requests_per_minute": 60},
            "aws": {"bedrock_region": "us-east-1"},
        },
        "routes": {"smart": [{"provider": "main", "model": "a"}, {"provider": "aws", "model": "b"}]},
    },
    "llmjobs.toml",
)
# Builds clients and sends nothing.
SHOW_CLIENTS = """
import boto3, botocore.utils
for name in ("dynamodb", "s3", "sqs", "secretsmanager", "sts"):
    url = boto3.client(name).meta.endpoint_url
    print(url, botocore.utils.get_environ_proxies(url), boto3.Session().get_credentials().secret_key)
"""


def test_no_setting_of_the_users_leads_a_function_away_from_the_emulator(tmp_path):
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/config").write_text("[default]\nignore_configured_endpoint_urls = true\n[profile work]\n")
    user = {
        "HOME": str(tmp_path),
        "AWS_PROFILE": "work",
        "AWS_SECRET_ACCESS_KEY": "the-users",
        "AWS_ENDPOINT_URL_SQS": "https://sqs.example",
        "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "true",
        "AWS_USE_FIPS_ENDPOINT": "true",
        "http_proxy": "http://proxy.example",
        "no_proxy": "intranet.example",
        "MAIN_KEY": "a-provider-key",
    }
    variables = environment.inherited(user, ["MAIN_KEY"]) | environment.function_variables(EMULATOR, Path("c.json"))

    shown = subprocess.run([sys.executable, "-c", SHOW_CLIENTS], env=variables, capture_output=True, text=True)

    assert shown.stdout.splitlines() == [f"{EMULATOR} {{}} local"] * 5
    assert "MAIN_KEY" not in variables
    assert variables["http_proxy"] == user["http_proxy"]


def test_a_stand_in_replaces_every_provider_and_keeps_limits_and_routes():
    config = with_stand_in(CONFIG, "simulated", EMULATOR)

    assert [each.base_url for each in config.providers.values()] == [f"{EMULATOR}/main/v1", f"{EMULATOR}/aws/v1"]
    assert provider_keys(config, {"MAIN_KEY": "unused"}) == {}
    assert (config.providers["main"].requests_per_minute, config.routes) == (60, CONFIG.routes)


@pytest.mark.parametrize(("user", "named"), [({}, "Set MAIN_KEY"), ({"MAIN_KEY": "k"}, "providers.aws.bedrock_region")])
def test_a_provider_that_cannot_be_called_from_here_is_named(user, named):
    with pytest.raises(CommandError, match=named):
        provider_keys(CONFIG, user)


def test_an_invocation_that_has_stopped_refilling_makes_room_for_the_next():
    capacity = Capacity(invocations=1, counted_seconds=120)

    assert capacity.room([(119, 1)]) == 0
    assert capacity.room([(120, 10)]) >= 10
    assert capacity.room([(121, 10), (1, 1)]) == 0


def test_without_refilling_room_is_counted_in_messages():
    assert Capacity(messages=50).room([(500, 10), (1, 10), (0, 3)]) == 27


def test_a_local_worker_stops_refilling_when_the_host_expects_it_to(monkeypatch):
    service = Mock(
        config=CONFIG, **{"clock.now.return_value": 0, "queue.return_value.is_source_of.return_value": False}
    )
    monkeypatch.setattr(worker, "Consumer", consumer := Mock())

    worker.work(service, {"Records": [{"messageId": "1"}]}, REFILL_SECONDS + worker.LAST_CALL_SECONDS)

    assert consumer.call_args.args[-1].until == REFILL_SECONDS


def test_the_local_model_is_not_priced_as_the_model_that_was_asked_for():
    assert has_price(CONFIG.providers["main"], "gpt-4o-mini")
    assert not has_price(with_local_model(CONFIG, EMULATOR).providers["main"], "gpt-4o-mini")


def test_the_simulator_has_batches_and_background_mode_and_the_local_model_has_neither():
    hosts = {"o": "api.openai.com", "a": "api.anthropic.com", "other": "llm.example.com"}
    providers = {name: {"base_url": f"https://{host}/v1"} for name, host in hosts.items()}
    config = parse_config({"providers": providers, "default_provider": "o"}, "test")

    def features(config):
        return [(each.protocol, each.batch_api, each.background) for each in config.providers.values()]

    both = ("openai", True, True)
    assert features(with_simulator(config, EMULATOR)) == [both, ("anthropic", True, False), both]
    assert features(with_local_model(config, EMULATOR)) == [("openai", False, False)] * 3
