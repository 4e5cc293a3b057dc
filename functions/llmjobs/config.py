"""`llmjobs.toml`, which serves both `llmjobs dev` and `cdk deploy`."""

import re
import tomllib
from collections.abc import Mapping
from fnmatch import fnmatchcase
from ipaddress import IPv4Network, IPv6Network
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from llmjobs import limits, vendors
from llmjobs.wording import reason_for, worded

# A batch reads the row of every line in its window at each move.
LARGEST_WINDOW = 2000
# Where a simulator that was started on its own tells its clients to find it.
SIMULATOR_PATH = "/llmjobs-simulator"
# The secret with the collector's headers. No provider can have this name.
COLLECTOR_SECRET = "traces.headers"
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_BUCKET_NAME = "[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]"
_KEY_HEADERS = ("authorization", "api-key", "x-api-key", "x-goog-api-key")
_FRAMING_HEADERS = ("content-length", "transfer-encoding")


class ConfigError(Exception):
    """The message names each setting at fault."""


def _base_url(url: str, advice: str = "give the key by api_key_env, or in the API by api_key") -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be an http or https URL")
    if parts.username or parts.query:
        raise ValueError(f"must hold no credentials or query; {advice}")
    return url.rstrip("/")


def _collector_url(url: str) -> str:
    """Backends give their address both with this path and without."""
    return _base_url(url, "give them by headers_env").removesuffix("/v1/traces")


def is_header_name(name: str) -> bool:
    return bool(_HEADER_NAME.fullmatch(name)) and name.lower() not in _FRAMING_HEADERS


def _public_headers(headers: dict[str, str]) -> dict[str, str]:
    for name in headers:
        if name.lower() in _KEY_HEADERS:
            raise ValueError(f"{name} would keep a key in plain text; use api_key_env, or in the API api_key")
        if not is_header_name(name):
            raise ValueError(f"{name!r} is not the name of a header that can be set")
    return headers


def _header_value(value: str) -> str:
    if not value.isascii() or not value.isprintable():
        raise ValueError("must be plain ASCII on one line, with no accents, since HTTP cannot carry more")
    return value.strip()


def _known_protocol(name: str) -> str:
    if name not in vendors.PROTOCOLS:
        raise ValueError(f"must be one of {', '.join(vendors.PROTOCOLS)}")
    return name


Count = Annotated[int, Field(strict=True, gt=0)]
Price = Annotated[float, Field(strict=True, ge=0, allow_inf_nan=False)]
Concurrency = Annotated[int, Field(strict=True, ge=2, le=1000)]
Memory = Annotated[int, Field(strict=True, ge=512, le=10_240)]
NameOrArn = Annotated[str, Field(pattern=r"^[\w+=,.@:/-]+$")]
PROVIDER_NAME = r"^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$"
PROVIDER_NAME_RULE = "must be 1 to 40 letters, digits, - or _, and start with a letter or digit"
ProviderName = Annotated[str, Field(pattern=PROVIDER_NAME), worded(PROVIDER_NAME_RULE)]
VariableName = Annotated[
    str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$"), worded("must be a variable's name, such as OPENAI_API_KEY")
]
_Region = Annotated[str, Field(pattern=r"^[a-z]{2}(-[a-z]+)+-\d$"), worded("must be a region, such as us-east-1")]
_Beta = Annotated[
    str, Field(pattern=r"^[A-Za-z0-9._-]+$"), worded("must be one name, of letters, digits, dots, - or _")
]
ModelName = Annotated[str, Field(min_length=1, max_length=limits.MODEL_CHARS)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class RateLimits(Section):
    requests_per_minute: Count | None = None
    tokens_per_minute: Count | None = None
    max_in_flight: Annotated[Count, Field(le=limits.CALLS_IN_FLIGHT)] | None = None


class Prices(Section):
    """US dollars per million tokens."""

    input: Price
    output: Price = 0
    cached_input: Price | None = None
    cache_write: Price | None = None


class ModelSettings(RateLimits):
    prices: Prices | None = None
    # Its name in the provider's batches, where that differs: at Azure, a batch deployment.
    batch_model: ModelName | None = None


class Provider(RateLimits):
    base_url: Annotated[str, AfterValidator(_base_url)] | None = None
    api_key_env: VariableName | None = None
    bedrock_region: _Region | None = None
    protocol: Annotated[str, AfterValidator(_known_protocol)] = Field(default_factory=vendors.usual_protocol)
    headers: Annotated[dict[str, Annotated[str, AfterValidator(_header_value)]], AfterValidator(_public_headers)] = {}
    batch_api: bool = Field(default_factory=vendors.usual_batch_api)
    # The fewest lines that Bedrock takes in a batch, which is a quota of the account.
    batch_minimum: Count = 100
    background: bool = Field(default_factory=vendors.usual_background)
    # Whether it has a Responses endpoint. None: a job tries it, and goes on through chat if there is none.
    responses: bool | None = Field(default_factory=vendors.usual_responses)
    documents: Literal["native", "text"] = Field(default_factory=vendors.usual_documents)
    stream_usage: bool = True
    counts_max_tokens: bool | None = None
    allow_stored_references: bool = False
    extra_fields: list[str] = []
    betas: list[_Beta] = []
    price_list: str | None = None
    tenants: list[Annotated[str, Field(min_length=1)]] | None = None
    models: dict[ModelName, ModelSettings] = {}
    # Set by `llmjobs dev` for its simulator, which has a new port at each start, so no row may remember its address.
    stand_in: bool = False

    @model_validator(mode="before")
    @classmethod
    def _usual_address(cls, given: object) -> object:
        if isinstance(given, dict) and (region := given.get("bedrock_region")) and not given.get("base_url"):
            url = vendors.BEDROCK_URLS.get(str(given.get("protocol")))
            return given | {"base_url": url and url.format(region=region)}
        if isinstance(given, dict) and given.get("protocol") == "gemini" and isinstance(given.get("base_url"), str):
            return given | {"base_url": vendors.gemini_url(given["base_url"])}
        return given

    @model_validator(mode="after")
    def _has_an_address(self) -> Self:
        if not self.base_url and not self.bedrock_region:
            raise ValueError("needs base_url, or bedrock_region for Amazon Bedrock")
        if self.bedrock_region and self.api_key_env:
            raise ValueError("bedrock_region signs with the worker's role, so leave api_key_env out")
        if self.bedrock_region and self.protocol == "gemini":
            raise ValueError('Bedrock does not speak protocol = "gemini"')
        if self.batch_api and self.protocol == "converse" and not (self.bedrock_region or self.stand_in):
            raise ValueError("batch_api needs bedrock_region here, since Bedrock's batches use the stack's own role")
        if self.background and self.protocol != "openai":
            raise ValueError('background is only for providers with protocol = "openai"')
        return self

    @property
    def vendor(self) -> str | None:
        return vendors.vendor_at(self.base_url)

    @property
    def address(self) -> str:
        return self.base_url or f"Bedrock in {self.bedrock_region}"

    @property
    def key_address(self) -> str:
        """A key is for one address, and is sent to no other."""
        return "stand-in" if self.stand_in else self.address

    def serves(self, tenant: str) -> bool:
        return self.tenants is None or tenant in self.tenants

    def reaches(self, other: "Provider") -> bool:
        """Whether these settings can follow the work that was sent with the other ones."""
        return (self.address, self.protocol, self.bedrock_region) == (
            other.address,
            other.protocol,
            other.bedrock_region,
        )


class Target(Section):
    provider: str
    model: ModelName

    @property
    def key(self) -> str:
        return f"{self.provider}/{self.model}"


class RouteTarget(Section):
    provider: str
    # With none, the caller's name for the model is passed on.
    model: ModelName | None = None


Route = Annotated[list[RouteTarget], Field(min_length=1, max_length=8)]


class Jobs(Section):
    retention_days: Annotated[Count, Field(le=limits.RETENTION_DAYS)] = 30


class Batches(Section):
    window: Annotated[Count, Field(le=LARGEST_WINDOW)] | None = None
    gather_seconds: Annotated[Count, Field(le=300)] = 30


def usual_window(slots: int) -> int:
    """The lines that all batches may have running at once, which leaves the other slots to single jobs."""
    return min(LARGEST_WINDOW, slots * 6 // 10)


class Webhooks(Section):
    allow_networks: list[IPv4Network | IPv6Network] = []
    peak_concurrency: Concurrency = 100


class Workers(Section):
    slots: Annotated[int, Field(strict=True, ge=10, le=200)] = 50
    refill: bool = True
    memory_mb: Memory = 512
    resting_concurrency: Concurrency = 6
    peak_concurrency: Concurrency = 200

    @model_validator(mode="after")
    def _peak_is_highest(self) -> Self:
        if self.peak_concurrency < self.resting_concurrency:
            raise ValueError("peak_concurrency must be at least resting_concurrency")
        return self


class Traces(Section):
    otlp_endpoint: Annotated[str, AfterValidator(_collector_url)]
    headers_env: VariableName | None = None


class Vpc(Section):
    subnets: Annotated[list[Annotated[str, Field(pattern=r"^subnet-[0-9a-f]+$")]], Field(min_length=1, max_length=16)]
    security_groups: Annotated[
        list[Annotated[str, Field(pattern=r"^sg-[0-9a-f]+$")]], Field(min_length=1, max_length=5)
    ]


class Domain(Section):
    name: Annotated[str, Field(pattern=r"^([a-z0-9-]+\.)+[a-z0-9-]+$")]
    certificate: Annotated[str, Field(pattern=r"^arn:aws[a-z-]*:acm:[a-z0-9-]+:\d{12}:certificate/\S+$")]


# An alias will not do: a grant must name the key itself.
_KmsKey = Annotated[str, Field(pattern=r"^arn:aws[a-z-]*:kms:[a-z0-9-]+:\d{12}:key/\S+$")]


def _bucket_prefix(prefix: str) -> str:
    # In a grant, * and ? would match other keys too, and ${ begins a variable.
    if not re.fullmatch(rf"s3://{_BUCKET_NAME}/([^*?$\x00-\x1f]*/)?", prefix):
        raise ValueError("must be like s3://bucket/folder/, with a / at its end and no *, ? or $")
    if prefix.split("/")[2].endswith("--x-s3"):
        raise ValueError("names a directory bucket, which does not list its objects in order")
    return prefix


class BucketPrefix(Section):
    """Where runs may read, and perhaps write. Admins may use every one."""

    prefix: Annotated[str, AfterValidator(_bucket_prefix)]
    tenants: list[Annotated[str, Field(min_length=1)]] = []
    write: bool = False
    # The account that the bucket must belong to.
    owner: Annotated[str, Field(pattern=r"^\d{12}$")] | None = None
    kms_key: _KmsKey | None = None

    @property
    def bucket(self) -> str:
        return self.prefix.split("/")[2]

    @property
    def folder(self) -> str:
        return self.prefix.split("/", 3)[3]


class Stack(Section):
    name: Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9-]{0,39}$")] = "llmjobs"
    requests_per_second: Count = 500
    burst: Count = 1000
    log_retention_days: Literal[1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365] = 30
    alarm_email: Annotated[str, Field(pattern=r"^[^@\s]+@[^@\s]+$")] | None = None
    api_memory_mb: Memory = 512
    sweeper_memory_mb: Memory = 512
    bootstrap_qualifier: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,10}$")] | None = None
    table: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{3,255}$")] | None = None
    bucket: Annotated[str, Field(pattern=f"^{_BUCKET_NAME}$")] | None = None
    kms_key: _KmsKey | None = None
    # Keys that the roles may use too, such as one that stored objects are still encrypted with.
    other_kms_keys: list[_KmsKey] = []
    vpc: Vpc | None = None
    domain: Domain | None = None
    streaming: bool = True
    tracing: bool = False
    tags: dict[Annotated[str, Field(min_length=1, max_length=128)], Annotated[str, Field(max_length=256)]] = {}
    permissions_boundary: NameOrArn | None = None
    event_bus: NameOrArn | None = None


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
