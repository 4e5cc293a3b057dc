"""The settings of providers and routes, which the file gives and the API can store too."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from llmjobs import limits, vendors
from llmjobs.config.sections import Count, Section, VariableName, checked_url
from llmjobs.wording import worded

_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_KEY_HEADERS = ("authorization", "api-key", "x-api-key", "x-goog-api-key")
_FRAMING_HEADERS = ("content-length", "transfer-encoding")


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


Price = Annotated[float, Field(strict=True, ge=0, allow_inf_nan=False)]
PROVIDER_NAME = r"^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$"
PROVIDER_NAME_RULE = "must be 1 to 40 letters, digits, - or _, and start with a letter or digit"
ProviderName = Annotated[str, Field(pattern=PROVIDER_NAME), worded(PROVIDER_NAME_RULE)]
_Region = Annotated[str, Field(pattern=r"^[a-z]{2}(-[a-z]+)+-\d$"), worded("must be a region, such as us-east-1")]
_Beta = Annotated[
    str, Field(pattern=r"^[A-Za-z0-9._-]+$"), worded("must be one name, of letters, digits, dots, - or _")
]
ModelName = Annotated[str, Field(min_length=1, max_length=limits.MODEL_CHARS)]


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
    base_url: Annotated[str, AfterValidator(checked_url)] | None = None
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
