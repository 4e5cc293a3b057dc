"""What every section has in common, and the sections that size and place the service."""

import re
from ipaddress import IPv4Network, IPv6Network
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from llmjobs import limits
from llmjobs.wording import worded

# A batch reads the row of every line in its window at each move.
LARGEST_WINDOW = 2000
_BUCKET_NAME = "[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]"


def checked_url(url: str, advice: str = "give the key by api_key_env, or in the API by api_key") -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be an http or https URL")
    if parts.username or parts.query:
        raise ValueError(f"must hold no credentials or query; {advice}")
    return url.rstrip("/")


def _collector_url(url: str) -> str:
    """Backends give their address both with this path and without."""
    return checked_url(url, "give them by headers_env").removesuffix("/v1/traces")


Count = Annotated[int, Field(strict=True, gt=0)]
Concurrency = Annotated[int, Field(strict=True, ge=2, le=1000)]
Memory = Annotated[int, Field(strict=True, ge=512, le=10_240)]
NameOrArn = Annotated[str, Field(pattern=r"^[\w+=,.@:/-]+$")]
VariableName = Annotated[
    str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$"), worded("must be a variable's name, such as OPENAI_API_KEY")
]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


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
