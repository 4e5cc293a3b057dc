import re
import tomllib
from pathlib import Path

import pytest

from llmjobs.config import Config, ConfigError, Provider, load_config, parse_config

DOCS = Path(__file__).parents[2] / "docs" / "reference"
PROVIDER = '[providers.a]\nbase_url = "https://a.example/v1"\n'


def load(tmp_path, text, encoding="utf-8"):
    file = tmp_path / "llmjobs.toml"
    file.write_bytes(text.encode(encoding))
    return load_config(file, {})


@pytest.mark.parametrize(
    ("text", "setting"),
    [
        (PROVIDER + "requests_per_minut = 5", "providers.a.requests_per_minut"),
        (PROVIDER + 'requests_per_minute = "fast"', "providers.a.requests_per_minute"),
        (PROVIDER + 'api_key_env = "sk-secret"', "providers.a.api_key_env"),
        (PROVIDER + 'headers = { Authorization = "Bearer sk-secret" }', "providers.a.headers"),
        ('[providers.a]\nbase_url = "https://user:sk-secret@a.example"', "providers.a.base_url"),
        ("[providers.a]", "providers.a"),
        ('default_provider = "b"\n' + PROVIDER, "default_provider"),
        (PROVIDER + '[routes]\nr = [{ provider = "b", model = "m" }]', "routes.r.0.provider"),
        ('[webhooks]\nallow_networks = ["everywhere"]', "webhooks.allow_networks.0"),
        ("[workers]\nresting_concurrency = 300", "peak_concurrency"),
        ("[stack", "line 1|end of document"),
    ],
)
def test_a_bad_setting_is_named_and_its_value_is_not_repeated(tmp_path, text, setting):
    with pytest.raises(ConfigError, match=setting) as refusal:
        load(tmp_path, text)

    assert "sk-secret" not in str(refusal.value)


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    assert load(tmp_path, PROVIDER.replace("\n", "\r\n\r\n"), "utf-8-sig") == load(tmp_path, PROVIDER)


def test_pdfs_go_as_text_to_a_provider_that_would_silently_drop_them():
    assert Provider(base_url="https://api.anthropic.com/v1/", protocol="openai").documents == "text"
    assert Provider(base_url="https://api.anthropic.com/v1/").documents == "native"
    assert Provider(base_url="https://api.openai.com/v1").documents == "native"


def test_the_documented_providers_are_a_valid_config():
    [example] = re.findall(r"```toml\n(.*?)```", (DOCS / "providers.md").read_text(), re.DOTALL)

    assert len(parse_config(tomllib.loads(example), "providers.md").providers) == 8


def test_every_setting_is_documented():
    schema, page = Config.model_json_schema(), (DOCS / "configuration.md").read_text()
    names = {name for section in [schema, *schema["$defs"].values()] for name in section["properties"]}

    assert [name for name in names if not re.search(rf"\b{name}\b", page)] == []
