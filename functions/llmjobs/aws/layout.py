"""The resources that the functions expect. The stack and the local host both build from these facts."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from llmjobs import limits

if TYPE_CHECKING:
    from llmjobs.config import Config

PARTITION_KEY = "pk"
SORT_KEY = "sk"
TTL_ATTRIBUTE = "ttl"


@dataclass(frozen=True)
class Index:
    """A sparse global index that projects keys only. Its partition key is a string attribute of the same name."""

    name: str
    sort_key: str
    sort_type: Literal["S", "N"]


DUE = Index("due", "due_at", "N")
BY_OWNER = Index("by_owner", "position", "S")
BY_OWNER_STATE = Index("by_owner_state", "position", "S")
BY_STATE = Index("by_state", "position", "S")
INDEXES = (DUE, BY_OWNER, BY_OWNER_STATE, BY_STATE)

WORKER_TIMEOUT = 900
LONG_WORKER_TIMEOUT = 1800
WEBHOOK_TIMEOUT = 300
WEBHOOK_MEMORY_MB = 512
SWEEPER_TIMEOUT = 60
TRACER_TIMEOUT = 20
API_TIMEOUT = 29
# Also the longest that a REST API streams.
STREAMER_TIMEOUT = 900
# The last part of the streaming address.
STREAMING_STAGE = "stream"
MAX_RECEIVES = 10
# These are invoked for each request, so Lambda logs only those of their invocations that fail.
QUIET_FUNCTIONS = ("api", "waiter")


@dataclass(frozen=True)
class QueueSpec:
    name: str
    visibility_seconds: int
    retention_seconds: int = 4 * limits.DAY
    dead_letters: "QueueSpec | None" = None
    batch_size: int = 10

    @property
    def variable(self) -> str:
        """The environment variable that holds the queue's URL."""
        return f"LLMJOBS_{self.name.upper()}_QUEUE"


DEAD_JOBS = QueueSpec("dead_jobs", 60, 14 * limits.DAY)
DEAD_WEBHOOKS = QueueSpec("dead_webhooks", 60, 14 * limits.DAY)
JOBS = QueueSpec("jobs", WORKER_TIMEOUT + 60, dead_letters=DEAD_JOBS)
# For jobs suspected of killing workers: each gets an invocation to itself.
SOLO_JOBS = QueueSpec("solo_jobs", WORKER_TIMEOUT + 60, dead_letters=DEAD_JOBS, batch_size=1)
LONG_JOBS = QueueSpec("long_jobs", LONG_WORKER_TIMEOUT + 60, dead_letters=DEAD_JOBS)
WEBHOOKS = QueueSpec("webhooks", WEBHOOK_TIMEOUT + 60, dead_letters=DEAD_WEBHOOKS)
JOB_QUEUES = (JOBS, SOLO_JOBS, LONG_JOBS)
LIVE_QUEUES = (*JOB_QUEUES, WEBHOOKS)
QUEUES = (DEAD_JOBS, DEAD_WEBHOOKS, *LIVE_QUEUES)
# Only with `[traces]`. What the collector has not taken in an hour is dropped.
SPANS = QueueSpec("spans", 6 * TRACER_TIMEOUT, limits.HOUR)

ALARM_TOPIC_VARIABLE = "LLMJOBS_ALARM_TOPIC"
TABLE_VARIABLE = "LLMJOBS_TABLE"
BUCKET_VARIABLE = "LLMJOBS_BUCKET"
# The path of a JSON dump of the Config. It is a file because Lambda allows only 4 KB of environment.
CONFIG_VARIABLE = "LLMJOBS_CONFIG_FILE"
# Set only in a stack that has an event bus.
BUS_VARIABLE = "LLMJOBS_EVENT_BUS"
# The KMS key that encrypts the provider keys which are put at run time.
KMS_KEY_VARIABLE = "LLMJOBS_KMS_KEY"
# Empty or missing where there is no streaming address.
STREAMING_URL_VARIABLE = "LLMJOBS_STREAMING_URL"
# The Lambda Web Adapter's own name for the port on which it calls the streamer.
PORT_VARIABLE = "AWS_LWA_PORT"
# Only where a provider has Bedrock's batches on: the role that Bedrock runs them with, and all that it may reach.
BATCH_ROLE_VARIABLE = "LLMJOBS_BATCH_ROLE"
BEDROCK_FOLDER = "batches/bedrock/"
LONGEST_CALL_VARIABLE = "LLMJOBS_LONGEST_CALL"
RUNTIME_VARIABLES = {
    # Left alone, glibc keeps large freed blocks in a pool for each thread, and a run of documents fills a worker.
    "MALLOC_MMAP_THRESHOLD_": str(limits.MB),
    # The search for plugins reads every library's metadata at each cold start.
    "PYDANTIC_DISABLE_PLUGINS": "1",
}


def queues_of(config: "Config") -> tuple[QueueSpec, ...]:
    return (*QUEUES, SPANS) if config.traces else QUEUES


def secret_name(stack: str, provider: str) -> str:
    """The secret whose whole value is the provider's key, or the collector's headers."""
    return f"{stack}/providers/{provider}"


def key_schema(partition: str, sort: str) -> Any:
    return [{"AttributeName": partition, "KeyType": "HASH"}, {"AttributeName": sort, "KeyType": "RANGE"}]
