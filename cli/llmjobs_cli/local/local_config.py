"""How the user's settings change for a local run."""

from collections.abc import Mapping
from ipaddress import ip_network

from llmjobs.config import COLLECTOR_SECRET, Config, Provider, usual_window
from llmjobs.traces import headers
from llmjobs_cli.errors import CommandError

LOOPBACK = [ip_network("127.0.0.0/8"), ip_network("::1/128")]


def with_loopback_webhooks(config: Config) -> Config:
    networks = [*config.webhooks.allow_networks, *LOOPBACK]
    return config.model_copy(update={"webhooks": config.webhooks.model_copy(update={"allow_networks": networks})})


def with_batch_window(config: Config, workers: int) -> Config:
    """The usual window is a share of the slots that AWS would have, and there are far fewer here."""
    window = config.batches.window or usual_window(workers * config.workers.slots)
    return config.model_copy(update={"batches": config.batches.model_copy(update={"window": window})})


def with_local_buckets(config: Config) -> Config:
    """The emulator's buckets belong to no real account, and it has none of the user's keys."""
    buckets = [each.model_copy(update={"owner": None, "kms_key": None}) for each in config.buckets]
    return config.model_copy(update={"buckets": buckets})


def with_stand_in(config: Config, name: str, url: str, **settings: object) -> Config:
    """Point every provider at one local server. Limits and routes stay; keys and headers are dropped."""
    providers = {}
    for provider_name, provider in (config.providers or {name: Provider(base_url=url)}).items():
        changes: dict[str, object] = {"api_key_env": None, "bedrock_region": None, "headers": {}}
        changes |= {"base_url": f"{url}/{provider_name}/v1", "stand_in": True, **settings}
        providers[provider_name] = provider.model_copy(update=changes)
    return config.model_copy(update={"providers": providers})


def with_simulator(config: Config, url: str) -> Config:
    providers = {
        name: provider.model_copy(update={"batch_api": True, "background": provider.protocol == "openai"})
        for name, provider in with_stand_in(config, "simulated", url).providers.items()
    }
    return config.model_copy(update={"providers": providers})


def with_local_model(config: Config, url: str) -> Config:
    # It answers one call at a time, and a call's time-out runs while it waits. No price list has its name, so its
    # answers are not priced as those of the model that was asked for.
    has_only: dict[str, object] = {"protocol": "openai", "batch_api": False, "background": False}
    return with_stand_in(config, "local", url, max_in_flight=1, price_list="local", models={}, **has_only)


def collector_headers(config: Config, user: Mapping[str, str]) -> dict[str, str]:
    """By the name of their secret, if the collector takes any."""
    if not (use := config.secrets.get(COLLECTOR_SECRET)):
        return {}
    if not headers.parse_headers(text := user.get(use.variable, "").strip()):
        raise CommandError(f"Set {use.variable}, which traces.headers_env names, to the headers: {headers.FORMAT}.")
    return {COLLECTOR_SECRET: text}


def provider_keys(config: Config, user: Mapping[str, str]) -> dict[str, str]:
    """Each provider's key by provider name. Raises unless every provider can be called from this computer."""
    if not config.providers:
        raise CommandError(
            "No provider is configured. Do one of these:\n"
            "  set OPENAI_API_KEY (and OPENAI_BASE_URL for another compatible provider)\n"
            "  list providers in llmjobs.toml\n"
            "  pass --simulate for a simulated provider, or --local-model for a small real model"
        )
    keys = {}
    for name, provider in config.providers.items():
        if provider.bedrock_region:
            raise CommandError(
                f"providers.{name}.bedrock_region needs an AWS role, and a local service never uses an AWS account. "
                "Pass --simulate, or a --config without this provider."
            )
        if provider.api_key_env:
            keys[name] = user.get(provider.api_key_env, "").strip()
            if not keys[name]:
                raise CommandError(f"Set {provider.api_key_env}, which providers.{name}.api_key_env names.")
    retired = {name: user.get(each.api_key_env or "", "").strip() for name, each in config.retired_providers.items()}
    return keys | {name: key for name, key in retired.items() if key}
