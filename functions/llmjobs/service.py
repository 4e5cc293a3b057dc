"""Everything that a function works with, wired from its environment."""

import os
import socket
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

import botocore.session

from llmjobs import STACK_VARIABLE, limits
from llmjobs.aws import layout
from llmjobs.aws.bucket import Bucket
from llmjobs.aws.clients import new_client
from llmjobs.aws.queues import Queue
from llmjobs.aws.table import Table
from llmjobs.clock import Clock
from llmjobs.config import Config

Part = TypeVar("Part")
Resolver = Callable[[str, int], list[str]]


def resolve_host(host: str, port: int) -> list[str]:
    return [str(address[0]) for *_, address in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]


class Service:
    def __init__(
        self,
        environment: Mapping[str, str],
        config: Config,
        *,
        clock: Clock | None = None,
        session: botocore.session.Session | None = None,
        resolve: Resolver = resolve_host,
    ) -> None:
        self.config = config
        self.clock = clock or Clock()
        self.resolve = resolve
        self.stack = environment[STACK_VARIABLE]
        self._environment = environment
        self._session = session or botocore.session.get_session()
        self._made: dict[object, Any] = {}
        self._making = threading.RLock()
        self.table = Table(self.client("dynamodb"), environment[layout.TABLE_VARIABLE], self.clock)
        self.bucket = Bucket(lambda: self.client("s3"), environment[layout.BUCKET_VARIABLE])

    @classmethod
    def from_environment(cls, environment: Mapping[str, str] = os.environ) -> Self:
        """Without a config file the service has no providers, which is enough to manage keys."""
        if name := environment.get(layout.CONFIG_VARIABLE):
            file = Path(environment.get("LAMBDA_TASK_ROOT", ".")) / name
            return cls(environment, Config.model_validate_json(file.read_bytes()))
        return cls(environment, Config())

    @property
    def event_bus(self) -> str | None:
        return self._environment.get(layout.BUS_VARIABLE)

    @property
    def streaming_url(self) -> str | None:
        return self._environment.get(layout.STREAMING_URL_VARIABLE) or None

    @property
    def batch_role(self) -> str | None:
        return self._environment.get(layout.BATCH_ROLE_VARIABLE)

    @property
    def kms_key(self) -> str:
        return self._environment[layout.KMS_KEY_VARIABLE]

    @property
    def longest_live_call(self) -> int:
        """In seconds. It is shorter in a region where Lambda allows only 15 minutes."""
        return int(self._environment.get(layout.LONGEST_CALL_VARIABLE, limits.LONG_CALL_SECONDS))

    def notify_operator(self, subject: str, message: str) -> None:
        """On the stack's alarm topic, which only the sweeper is told of."""
        if topic := self._environment.get(layout.ALARM_TOPIC_VARIABLE):
            self.client("sns").publish(TopicArn=topic, Subject=subject[:99], Message=message)

    def client(self, name: str) -> Any:
        return self._once(name, lambda: new_client(self._session, name, self._environment.get("AWS_REGION")))

    def queue(self, spec: layout.QueueSpec) -> Queue:
        return Queue(self.client("sqs"), self._environment[spec.variable])

    def shared(self, make: Callable[["Service"], Part]) -> Part:
        """The one part that `make` builds for this process: a cache or a connection pool."""
        return self._once(make, lambda: make(self))

    def _once(self, name: object, make: Callable[[], Part]) -> Part:
        if name not in self._made:
            with self._making:
                if name not in self._made:
                    self._made[name] = make()
        part: Part = self._made[name]
        return part
