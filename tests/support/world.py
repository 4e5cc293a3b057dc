"""The whole service in one process: each function with its own caches, and an event source that tests drive."""

import base64
import json
import socket

import httpx2
from botocore.awsrequest import AWSPreparedRequest

from llmjobs.aws import layout
from llmjobs.config import Config
from llmjobs.handlers import api, streamer, sweeper, tracer, webhook, worker
from llmjobs.jobs.state.store import load_job
from llmjobs.providers.keys import new_version
from llmjobs.service import Service
from llmjobs.tenants.keys import create_key
from tests.support import aws
from tests.support.clock import MovedClock
from tests.support.connection import Connection
from tests.support.logged_errors import LoggedErrors
from tests.support.servers import Reply, Scripted, usual_answer

API_URL = "http://127.0.0.1:8"
STREAMING_URL = f"{API_URL}/{layout.STREAMING_STAGE}"
PROVIDER_KEY = "sk-main-provider-key"
LIVE_QUEUES = layout.LIVE_QUEUES
_CONSUMERS = dict.fromkeys(LIVE_QUEUES, "worker")
_CONSUMERS |= {layout.LONG_JOBS: "long_worker", layout.WEBHOOKS: "webhook", layout.SPANS: "tracer"}
_FUNCTIONS = {
    "api": (api, layout.API_TIMEOUT),
    "streamer": (streamer, layout.STREAMER_TIMEOUT),
    "worker": (worker, layout.WORKER_TIMEOUT),
    "long_worker": (worker, layout.LONG_WORKER_TIMEOUT),
    "webhook": (webhook, layout.WEBHOOK_TIMEOUT),
    "tracer": (tracer, layout.TRACER_TIMEOUT),
    "sweeper": (sweeper, layout.SWEEPER_TIMEOUT),
}
_LAMBDA_PAYLOAD_BYTES = 6 * 1024 * 1024


class World:
    """Model "m" goes to `provider`; the route "smart" goes to `provider` and then to `backup`."""

    def __init__(self):
        self.clock = MovedClock()
        self.errors = LoggedErrors()
        self.aws = aws.Aws(self.clock)
        self.provider = Scripted(self.clock, usual_answer)
        self.backup = Scripted(self.clock, usual_answer)
        self.receiver = Scripted(self.clock, Reply(b"ok"))
        self.hook = f"{self.receiver.url}/hook"
        # The only names that resolve.
        self.hosts = {"localhost": ["127.0.0.1"]}
        # Of each request to the streaming address.
        self.connections = []
        # The `[traces]` of each deploy from here on.
        self.traces = None
        self.configure()
        self.aws.client("secretsmanager").create_secret(Name=self.secret_name)
        self.store_provider_key()
        self.admin_key = self.key("default", "admin")
        self.api = self.client(self.admin_key)
        self._next_sweep = self.clock.now() + 60

    def __enter__(self):
        return self

    def __exit__(self, failure=None, *_):
        for each in (self.provider, self.backup, self.receiver, self.aws, self.errors):
            each.close()
        if not failure:
            self.errors.check()

    def expect_errors(self, *types, during=""):
        """Any other error that is logged fails the test. `types` are names, and `during` is how a place begins."""
        assert types or during
        self.errors.expected.append(
            lambda error: error.during.startswith(during) and (not types or error.type in types)
        )

    secret_name = layout.secret_name(aws.STACK, "main")

    def store_provider_key(self):
        """As a deploy does, bound to the address of `provider`."""
        self.aws.client("secretsmanager").put_secret_value(
            SecretId=self.secret_name, SecretString=PROVIDER_KEY, ClientRequestToken=new_version(self.provider.url)
        )

    def configure(self, main=None, **settings):
        """Deploy again. `main` is merged into the first provider's settings, the rest into the top level."""
        providers = {
            "main": {"base_url": f"{self.provider.url}/v1", "api_key_env": "MAIN_KEY"} | (main or {}),
            "backup": {"base_url": f"{self.backup.url}/v1"},
        }
        routes = {"smart": [{"provider": "main", "model": "m"}, {"provider": "backup", "model": "b"}]}
        usual = {"default_provider": "main", "providers": providers, "routes": routes, "traces": self.traces}
        self.config = Config.model_validate(usual | {"webhooks": {"allow_networks": ["127.0.0.0/8"]}} | settings)
        self.services = {}

    def announce_streaming(self):
        """The streaming address always answers. After this the API names it too."""
        self.aws.environment[layout.STREAMING_URL_VARIABLE] = STREAMING_URL

    def service(self, function="test"):
        """A function's process. Remove it from `services` for a cold start."""
        if function not in self.services:
            self.services[function] = Service(
                self.aws.environment, self.config, clock=self.clock, session=self.aws.session, resolve=self._resolve
            )
        return self.services[function]

    def invoke(self, function, event):
        module, timeout = _FUNCTIONS[function]
        return module.work(self.service(function), event, self.clock.now() + timeout)

    # As a client

    def key(self, tenant, role="member"):
        return create_key(self.service("api"), tenant=tenant, role=role).key

    def client(self, key=None):
        headers = {"authorization": f"Bearer {key}"} if key else {}
        return httpx2.Client(base_url=API_URL, headers=headers, transport=self.transport)

    def member(self, tenant):
        return self.client(self.key(tenant))

    @property
    def transport(self):
        """Reaches the API, and S3 by presigned links, without a socket."""
        return httpx2.MockTransport(lambda request: (self._gateway if request.url.port == 8 else _s3)(request))

    def submit(self, prompt="A question.", *, client=None, **fields):
        body = fields if "payload" in fields else {"model": "m", "prompt": prompt} | fields
        reply = (client or self.api).post("/v1/jobs", json=body)
        assert reply.status_code == 202, reply.text
        return reply.json()["id"]

    def get(self, job_id):
        reply = self.api.get(f"/v1/jobs/{job_id}")
        assert reply.status_code == 200, reply.text
        return reply.json()

    def finish(self, *arguments, **fields):
        """Submit a job and let time pass until there is nothing left to do."""
        job_id = self.submit(*arguments, **fields)
        self.settle()
        return self.get(job_id)

    def row(self, job_id):
        return load_job(self.service().table, job_id)

    @property
    def events(self):
        return [request.json for request in self.receiver.requests]

    # As AWS

    def receive(self, queue, most=None):
        """The records of an event, as the event source would make them."""
        reply = self.aws.client("sqs").receive_message(
            QueueUrl=self.aws.url_of(queue), MaxNumberOfMessages=most or queue.batch_size, AttributeNames=["All"]
        )
        arn = f"arn:aws:sqs:us-east-1:123456789012:{queue.name}"
        names = {"messageId": "MessageId", "receiptHandle": "ReceiptHandle", "body": "Body", "attributes": "Attributes"}
        return [
            {name: message[theirs] for name, theirs in names.items()} | {"eventSourceARN": arn}
            for message in reply.get("Messages", [])
        ]

    def deliver(self, queue, most=None):
        """One invocation, if the queue has anything ready. Returns whether it had."""
        if not (records := self.receive(queue, most)):
            return False
        reply = self.invoke(_CONSUMERS[queue], {"Records": records})
        failed = {failure["itemIdentifier"] for failure in reply["batchItemFailures"]}
        assert failed <= {record["messageId"] for record in records}, "an unknown id would fail the whole batch"
        done = {record["messageId"] for record in records} - failed
        self.aws.messages(queue)[:] = [message for message in self.aws.messages(queue) if message.id not in done]
        return True

    def drain(self, most=None):
        """Handle all that is ready now, `most` messages to an invocation."""
        for _ in range(10_000):
            ready = [
                queue
                for queue in _CONSUMERS
                if any(_ready_at(each) <= self.clock.now() for each in self.aws.messages(queue))
            ]
            if not [queue for queue in ready if self.deliver(queue, most and min(most, queue.batch_size))]:
                return
        raise AssertionError("the queues never emptied")

    def sweep(self):
        self._next_sweep = self.clock.now() + 60
        self.invoke("sweeper", {})

    def run(self, seconds, *, sweep_every=60, most=None):
        """Let time pass, handling each message when it is ready and sweeping on schedule."""
        end = self.clock.now() + seconds
        self.drain(most)
        while self.clock.now() < end:
            sweep_at = self._next_sweep + sweep_every - 60
            self.clock.sleep_until(min(end, sweep_at, self._next_message_at() or end))
            if self.clock.now() >= sweep_at:
                self.sweep()
            self.drain(most)

    def settle(self, *, most=None):
        """Let time pass, without the sweeper, until the queues are empty."""
        for _ in range(10_000):
            self.drain(most)
            if (moment := self._next_message_at()) is None:
                return
            self.clock.sleep_until(moment)
        raise AssertionError("the queues never emptied")

    def lose_messages(self, queue):
        self.aws.messages(queue).clear()

    def _next_message_at(self):
        return min((_ready_at(each) for queue in _CONSUMERS for each in self.aws.messages(queue)), default=None)

    def _resolve(self, host, port):
        if host not in self.hosts:
            raise socket.gaierror(socket.EAI_NONAME, "not known")
        return self.hosts[host]

    def _gateway(self, request):
        event = {
            "version": "2.0",
            "rawPath": request.url.raw_path.partition(b"?")[0].decode(),
            "rawQueryString": request.url.query.decode(),
            "headers": dict(request.headers),
            "requestContext": {"http": {"method": request.method}},
            "body": base64.b64encode(request.read()).decode(),
            "isBase64Encoded": True,
        }
        if len(event["body"]) > _LAMBDA_PAYLOAD_BYTES:
            return httpx2.Response(413, json={"message": "Request Entity Too Large"})
        if str(request.url).startswith(f"{STREAMING_URL}/"):
            self.connections.append(caller := Connection())
            path = event["rawPath"].removeprefix(f"/{layout.STREAMING_STAGE}")
            self.invoke("streamer", event | {"rawPath": path, "connection": caller})
            return httpx2.Response(caller.status, headers=caller.headers, content=caller.content)
        reply = self.invoke("api", event)
        assert len(json.dumps(reply)) <= _LAMBDA_PAYLOAD_BYTES, "Lambda would refuse this reply"
        return httpx2.Response(reply["statusCode"], headers=reply["headers"], content=base64.b64decode(reply["body"]))


def _ready_at(message):
    return max(message.visible_at, message.delayed_until) / 1000 + (0.001 if message.visible_at else 0)


def _s3(request):
    headers = {name.title(): value for name, value in request.headers.items()}
    reply = aws.perform("s3", AWSPreparedRequest(request.method, str(request.url), headers, request.read(), False))
    return httpx2.Response(
        reply.status_code, headers={name: str(value) for name, value in reply.headers.items()}, content=reply.content
    )
