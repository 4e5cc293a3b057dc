"""`llmjobs.toml`, which serves both `llmjobs dev` and `cdk deploy`."""

import re
import tomllib
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import ValidationError, model_validator

from llmjobs import vendors
from llmjobs.config.providers import (
    PROVIDER_NAME,
    PROVIDER_NAME_RULE,
    ModelName,
    Prices,
    Provider,
    ProviderName,
    RateLimits,
    Route,
    RouteTarget,
    Target,
    is_header_name,
)
from llmjobs.config.sections import Batches, BucketPrefix, Jobs, Section, Stack, Traces, Webhooks, Workers, usual_window
from llmjobs.wording import reason_for

__all__ = [
    "COLLECTOR_SECRET",
    "PROVIDER_NAME",
    "PROVIDER_NAME_RULE",
    "SIMULATOR_PATH",
    "BucketPrefix",
    "Config",
    "ConfigError",
    "Prices",
    "Provider",
    "RateLimits",
    "Route",
    "RouteTarget",
    "SecretUse",
    "Stack",
    "Target",
    "Traces",
    "Workers",
    "is_header_name",
    "load_config",
    "parse_config",
    "usual_window",
]

# Where a simulator that was started on its own tells its clients to find it.
SIMULATOR_PATH = "/llmjobs-simulator"
# The secret with the collector's headers. No provider can have this name.
COLLECTOR_SECRET = "traces.headers"


class ConfigError(Exception):
    """The message names each setting at fault."""


class SecretUse(NamedTuple):
    # The variable that it is first taken from, and the only address that it is sent to.
    variable: str
    address: str


class Config(Section):
    default_provider: str | None = None
    providers: dict[ProviderName, Provider] = {}
    # They take no new work. Their keys stay, for the provider batches and background calls that are still there.
    retired_providers: dict[ProviderName, Provider] = {}
    routes: dict[ModelName, Route] = {}
    buckets: list[BucketPrefix] = []
    jobs: Jobs = Jobs()
    batches: Batches = Batches()
    webhooks: Webhooks = Webhooks()
    workers: Workers = Workers()
    traces: Traces | None = None
    stack: Stack = Stack()

    @model_validator(mode="after")
    def _names_known_providers(self) -> Self:
        named = {"default_provider": self.default_provider} if self.default_provider is not None else {}
        for route, targets in self.routes.items():
            named |= {f"routes.{route}.{index}.provider": target.provider for index, target in enumerate(targets)}
        for setting, name in named.items():
            if name not in self.providers:
                raise ValueError(f"{setting}: there is no [providers.{name}] section")
        if self.default_provider is None and len(self.providers) > 1 and not self.routes:
            raise ValueError("default_provider: with several providers and no routes, name the one to use")
        for name in self.retired_providers.keys() & self.providers.keys():
            raise ValueError(f"retired_providers.{name}: there is a [providers.{name}] section too")
        return self

    @model_validator(mode="after")
    def _keeps_its_own_bucket_closed(self) -> Self:
        for index, each in enumerate(self.buckets):
            if each.bucket == self.stack.bucket:
                raise ValueError(
                    f"buckets.{index}.prefix: that is the stack's own bucket, which holds every tenant's data"
                )
        return self

    @property
    def stand_in(self) -> str | None:
        names = (
            "local model" if each.price_list == "local" else "simulator"
            for each in self.providers.values()
            if each.stand_in or SIMULATOR_PATH in each.address
        )
        return next(names, None)

    @property
    def all_providers(self) -> dict[str, Provider]:
        """Retired providers too, since workers still need a key or a grant for them."""
        return self.providers | self.retired_providers

    @property
    def secrets(self) -> dict[str, SecretUse]:
        """By name, all that the stack keeps in Secrets Manager."""
        providers = self.all_providers.items()
        found = {name: SecretUse(each.api_key_env, each.address) for name, each in providers if each.api_key_env}
        if self.traces and self.traces.headers_env:
            found[COLLECTOR_SECRET] = SecretUse(self.traces.headers_env, self.traces.otlp_endpoint)
        return found

    @property
    def default(self) -> str | None:
        """The provider for a model that is no route."""
        return self.default_provider or (next(iter(self.providers)) if len(self.providers) == 1 else None)

    def route_for(self, model: str) -> str | None:
        """The route with the model's own name, or else the matching pattern that spells out most of that name."""
        if model in self.routes:
            return model
        matching = (
            name for name in self.routes if "*" in name and fnmatchcase(model, re.sub(r"[\[?]", r"[\g<0>]", name))
        )
        return min(matching, key=lambda name: (-len(name.replace("*", "")), name), default=None)

    def targets(self, model: str, tenant: str | None = None) -> list[Target]:
        """Where a model name leads, in order of preference. For a tenant, only the providers that it may use."""
        if route := self.route_for(model):
            named = [Target(provider=each.provider, model=each.model or model) for each in self.routes[route]]
        else:
            named = [Target(provider=self.default, model=model)] if self.default else []
        # A stored route may name a provider that a later file lacks.
        return [
            target
            for target in named
            if (provider := self.providers.get(target.provider)) and (tenant is None or provider.serves(tenant))
        ]


def parse_config(settings: Mapping[str, object], source: str) -> Config:
    try:
        return Config.model_validate(settings)
    except ValidationError as error:
        # Values stay out of the message: a misplaced one may be a key.
        faults = {}
        for fault in error.errors():
            if fault["type"] == "default_factory_not_called":
                continue  # A default that depends on a faulty setting.
            setting = ".".join(str(part) for part in fault["loc"] if "[" not in str(part))
            faults[setting] = "is not a setting" if fault["type"] == "extra_forbidden" else reason_for(fault)
        lines = (f"{source}: {name}: {why}" if name else f"{source}: {why}" for name, why in faults.items())
        raise ConfigError("\n".join(lines)) from None


def load_config(path: Path | None, environment: Mapping[str, str]) -> Config:
    """Read `path`, else ./llmjobs.toml if there is one. With no provider in it, the OPENAI_ variables name one."""
    file = path or Path("llmjobs.toml")
    try:
        settings = tomllib.loads(file.read_text("utf-8-sig")) if path or file.exists() else {}
    except (OSError, ValueError) as error:
        raise ConfigError(f"{file}: cannot be read as UTF-8 TOML: {error}") from None
    key, url = environment.get("OPENAI_API_KEY"), environment.get("OPENAI_BASE_URL")
    if not settings.get("providers") and (key or url):
        provider = {"base_url": url or vendors.OPENAI_URL, "api_key_env": "OPENAI_API_KEY" if key else None}
        parse_config({"providers": {"openai": provider}}, "OPENAI_BASE_URL")
        settings["providers"] = {"openai": provider}
    return parse_config(settings, str(file))
