"""moto in this process, on the moved clock, holding the resources that the template describes."""

import json
import os
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache, partial
from types import SimpleNamespace
from unittest import mock
from urllib.parse import urlsplit

import botocore.session
from botocore.awsrequest import AWSPreparedRequest, AWSResponse, HeadersDict
from moto.backends import get_backend
from moto.core import DEFAULT_ACCOUNT_ID
from moto.core.botocore_stubber import BotocoreStubber, MockRawResponse
from moto.core.exceptions import ServiceException
from moto.sqs.models import Message, SQSBackend

from llmjobs import STACK_VARIABLE
from llmjobs.aws import layout
from tests.support import moto_speed, template
from tests.support.rough import Roughness, RoughTable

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
        self._clock, self._rows, self._rough = clock, moto_speed.Rows(TABLE), None
        # Called with each request, the SDK's own repeats included, and a function that performs it.
        self.intercept = lambda call, perform: perform()
        self._patches = [
            mock.patch("moto.sqs.models.unix_time", clock.now),
            mock.patch("moto.sqs.models.unix_time_millis", partial(_milliseconds, clock)),
            *_hiding_from_the_receive(clock),
            mock.patch("botocore.endpoint.time", SimpleNamespace(sleep=lambda seconds: None, time=clock.now)),
            # Clients outlive a test, so they must not ration their retries.
            mock.patch("botocore.retries.quota.RetryQuota.acquire", return_value=True),
        ]
        for patch in self._patches:
            patch.start()
        for service in ("dynamodb", "s3", "sqs", "secretsmanager"):
            get_backend(service).reset()
        self.environment = {STACK_VARIABLE: STACK, layout.TABLE_VARIABLE: TABLE, layout.BUCKET_VARIABLE: BUCKET}
        self._create_resources()

    def close(self):
        for patch in self._patches:
            patch.stop()

    def rough(self, **troubles):
        """From now on the functions meet DynamoDB on a bad day. `troubles` are the fields of `Roughness`."""
        roughness = Roughness(**troubles)
        self._rough = RoughTable(roughness, self._clock, self._rows)
        return roughness

    def calm(self):
        """The indexes catch up at once, and the troubles end."""
        self._rough = None

    @property
    def caught_up_at(self):
        """When the indexes will show every write so far."""
        return self._rough.copies.caught_up_at if self._rough else 0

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
            rows = sorted(self._rows, key=lambda row: (row.hash_key.value, row.range_key.value))
            return [{name: value.to_json() for name, value in row.attrs.items()} for row in rows]

    def objects(self):
        return [each["Key"] for each in self.client("s3").list_objects_v2(Bucket=BUCKET).get("Contents", [])]

    def _create_resources(self):
        table, queues = _from_template()
        self.client("dynamodb").create_table(TableName=TABLE, **table)
        self.client("s3").create_bucket(Bucket=BUCKET)
        self.environment[layout.KMS_KEY_VARIABLE] = _kms_key()
        for queue in (*layout.QUEUES, layout.SPANS):
            settings = {"VisibilityTimeout": str(queue.visibility_seconds)}
            settings["MessageRetentionPeriod"] = str(queue.retention_seconds)
            assert queue is layout.SPANS or (queue.visibility_seconds, queue.retention_seconds) in queues
            if queue.dead_letters:
                arn = f"arn:aws:sqs:us-east-1:{DEFAULT_ACCOUNT_ID}:{queue.dead_letters.name}"
                settings["RedrivePolicy"] = json.dumps(
                    {"deadLetterTargetArn": arn, "maxReceiveCount": layout.MAX_RECEIVES}
                )
            made = self.client("sqs").create_queue(QueueName=queue.name, Attributes=settings)
            self.environment[queue.variable] = made["QueueUrl"]


def perform(service, request, rough=None):
    """The clients point at a closed port on loopback, and moto answers in their place."""
    target = request.headers.get("X-Amz-Target", "")
    operation = (target.decode() if isinstance(target, bytes) else target).rpartition(".")[2]
    if operation in moto_speed.DIRECT:
        body, answer = json.loads(request.body), partial(moto_speed.answer, operation)
        # SQS's refusals change nothing, and take the long way, on which moto looks up their codes.
        with _one_call, suppress(ServiceException):
            status, reply = rough.answer(operation, body, answer) if rough and service == "dynamodb" else answer(body)
            return AWSResponse(request.url, status, {}, MockRawResponse(json.dumps(reply)))
    return _perform_by_host(service, request)


def _perform_by_host(service, request):
    url, host = urlsplit(request.url), f"{service}.us-east-1.amazonaws.com"
    headers = HeadersDict(request.headers.items())
    headers["Host"] = host
    body = request.body.read() if hasattr(request.body, "read") else request.body
    renamed = AWSPreparedRequest(
        request.method, url._replace(scheme="https", netloc=host).geturl(), headers, body, False
    )
    with _one_call:
        response = _stubber("before-send", renamed)
    assert response is not None
    return response


def _hiding_from_the_receive(clock):
    """SQS hides a message for up to 12 hours from its receive. moto counts them from its send."""
    mark_received, change_visibility = Message.mark_received, SQSBackend.change_message_visibility

    def receive(message, *arguments, **options):
        message.received_at = clock.now() * 1000
        mark_received(message, *arguments, **options)

    def hide(backend, queue_name, receipt_handle, visibility_timeout):
        with ExitStack() as patches:
            for message in backend.get_queue(queue_name)._messages:
                if message.had_receipt_handle(receipt_handle):
                    patches.enter_context(mock.patch.object(message, "sent_timestamp", message.received_at))
            change_visibility(backend, queue_name, receipt_handle, visibility_timeout)

    yield mock.patch.object(Message, "mark_received", receive)
    yield mock.patch.object(SQSBackend, "change_message_visibility", hide)


def _milliseconds(clock):
    return clock.now() * 1000


def _kms_key():
    """moto would make an RSA key for it too, which takes long and is never used."""
    with mock.patch("moto.kms.models.generate_private_key"):
        return _own_client("kms").create_key()["KeyMetadata"]["Arn"]


@cache
def _from_template():
    [table] = template.resources("AWS::DynamoDB::Table").values()
    settings = {
        name: table[name] for name in ("KeySchema", "AttributeDefinitions", "GlobalSecondaryIndexes", "BillingMode")
    }
    queues = template.resources("AWS::SQS::Queue").values()
    return settings, {(queue["VisibilityTimeout"], queue["MessageRetentionPeriod"]) for queue in queues}


class _Session(botocore.session.Session):
    """Making clients would take most of a short test, so each is made once."""

    def __init__(self):
        super().__init__()
        self._clients, self._making = {}, threading.Lock()

    def create_client(self, service_name, region_name=None, **options):
        endpoints = [(name, value) for name, value in os.environ.items() if name.startswith("AWS_ENDPOINT_URL")]
        key = (service_name, region_name, *options.items(), *endpoints)
        with self._making:
            if key not in self._clients:
                self._clients[key] = super().create_client(service_name, region_name, **options)
            return self._clients[key]


def _check_names(params, model, **_):
    """Our clients send what they are given, and moto would pass over a name that AWS does not know."""
    assert params.keys() <= model.input_shape.members.keys()


def _new_session(send):
    session = _Session()
    session.register("before-send", send)
    for service in ("dynamodb", "sqs"):
        # moto checks no signature, so making one would only take time.
        session.register(f"choose-signer.{service}", lambda **_: botocore.UNSIGNED)
        session.register(f"before-parameter-build.{service}", _check_names)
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
        return Aws.current.intercept(call, lambda: perform(call.service, request, Aws.current._rough))

    return _new_session(send)


@cache
def _own_client(service):
    session = _new_session(lambda request, event_name, **_: perform(_named(event_name)[0], request))
    session.register_component("data_loader", _session().get_component("data_loader"))
    return session.create_client(service)
