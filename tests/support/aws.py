"""moto in this process, on the moved clock, holding the resources that the template describes."""

import json
import threading
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache, partial
from unittest import mock
from urllib.parse import urlsplit

import botocore.session
from botocore.awsrequest import AWSPreparedRequest, HeadersDict
from moto.backends import get_backend
from moto.core import DEFAULT_ACCOUNT_ID
from moto.core.botocore_stubber import BotocoreStubber

from llmjobs.aws import layout
from tests.support import moto_speed, template

STACK = TABLE = BUCKET = "llmjobs-test"
_stubber = BotocoreStubber()
_stubber.enabled = True
# moto is not atomic: without this, two writers can both win one conditional write.
_one_call = threading.Lock()


@dataclass(frozen=True)
class AwsCall:
    service: str
    operation: str
    request: AWSPreparedRequest


class Aws:
    current = None

    def __init__(self, clock):
        Aws.current = self
        self.session = _session()
        self.calls = []
        # Called with each request, the SDK's own repeats included, and a function that performs it.
        self.intercept = lambda call, perform: perform()
        self._patches = [
            mock.patch("moto.sqs.models.unix_time", clock.now),
            mock.patch("moto.sqs.models.unix_time_millis", partial(_milliseconds, clock)),
            mock.patch("botocore.endpoint.time", mock.Mock(sleep=lambda seconds: None, time=clock.now)),
        ]
        for patch in self._patches:
            patch.start()
        for service in ("dynamodb", "s3", "sqs", "secretsmanager"):
            get_backend(service).reset()
        self.environment = {layout.STACK_VARIABLE: STACK, layout.TABLE_VARIABLE: TABLE, layout.BUCKET_VARIABLE: BUCKET}
        self._create_resources()

    def close(self):
        for patch in self._patches:
            patch.stop()

    def client(self, service):
        """The test's own client, whose calls are neither recorded nor intercepted."""
        return _own_client(service)

    def url_of(self, queue):
        return self.environment[queue.variable]

    def messages(self, queue):
        """moto's own list, hidden and delayed ones included."""
        return get_backend("sqs")[DEFAULT_ACCOUNT_ID]["us-east-1"].queues[queue.name]._messages

    def items(self):
        """Every row, straight from moto's table: a scan would spend its time serializing."""
        with _one_call:
            rows = get_backend("dynamodb")[DEFAULT_ACCOUNT_ID]["us-east-1"].get_table(TABLE).all_items()
            return [{name: value.to_json() for name, value in row.attrs.items()} for row in rows]

    def objects(self):
        return [each["Key"] for each in self.client("s3").list_objects_v2(Bucket=BUCKET).get("Contents", [])]

    def _create_resources(self):
        table, queues = _from_template()
        self.client("dynamodb").create_table(TableName=TABLE, **table)
        self.client("s3").create_bucket(Bucket=BUCKET)
        for queue in layout.QUEUES:
            settings = {"VisibilityTimeout": str(queue.visibility_seconds)}
            settings["MessageRetentionPeriod"] = str(queue.retention_seconds)
            assert (queue.visibility_seconds, queue.retention_seconds) in queues
            if queue.dead_letters:
                arn = f"arn:aws:sqs:us-east-1:{DEFAULT_ACCOUNT_ID}:{queue.dead_letters.name}"
                settings["RedrivePolicy"] = json.dumps(
                    {"deadLetterTargetArn": arn, "maxReceiveCount": layout.MAX_RECEIVES}
                )
            made = self.client("sqs").create_queue(QueueName=queue.name, Attributes=settings)
            self.environment[queue.variable] = made["QueueUrl"]


def perform(service, request):
    """The clients point at a closed port on loopback; moto answers in their place, by AWS's host names."""
    url, host = urlsplit(request.url), f"{service}.us-east-1.amazonaws.com"
    headers = HeadersDict(request.headers.items())
    headers["Host"] = host
    body = request.body.read() if hasattr(request.body, "read") else request.body
    renamed = AWSPreparedRequest(
        request.method, url._replace(scheme="https", netloc=host).geturl(), headers, body, False
    )
    is_transaction = "TransactWriteItems" in str(headers.get("X-Amz-Target"))
    with _one_call, moto_speed.backing_up_only(json.loads(body)["TransactItems"]) if is_transaction else nullcontext():
        response = _stubber("before-send", renamed)
    assert response is not None
    return response


def _milliseconds(clock):
    return clock.now() * 1000


@cache
def _from_template():
    [table] = template.resources("AWS::DynamoDB::Table").values()
    settings = {
        name: table[name] for name in ("KeySchema", "AttributeDefinitions", "GlobalSecondaryIndexes", "BillingMode")
    }
    queues = template.resources("AWS::SQS::Queue").values()
    return settings, {(queue["VisibilityTimeout"], queue["MessageRetentionPeriod"]) for queue in queues}


def _new_session(send):
    session = botocore.session.get_session()
    session.register("before-send", send)
    for service in ("dynamodb", "sqs"):
        # moto checks no signature, so making one would only take time.
        session.register(f"choose-signer.{service}", lambda **_: botocore.UNSIGNED)
    # A long poll would wait for a clock that stands still.
    session.register("before-parameter-build.sqs.ReceiveMessage", lambda params, **_: params.update(WaitTimeSeconds=0))
    return session


def _named(event_name):
    _, service, operation = event_name.split(".")
    return service.replace("-", ""), operation


@cache
def _session():
    def send(request, event_name, **_):
        call = AwsCall(*_named(event_name), request)
        Aws.current.calls.append(call)
        return Aws.current.intercept(call, lambda: perform(call.service, request))

    return _new_session(send)


@cache
def _own_client(service):
    session = _new_session(lambda request, event_name, **_: perform(_named(event_name)[0], request))
    session.register_component("data_loader", _session().get_component("data_loader"))
    return session.create_client(service)
