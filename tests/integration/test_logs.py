"""Whatever happens, nothing that a tenant or a provider wrote, and no key or secret, reaches a log or a metric."""

import base64
import itertools
import json
import logging
import sys
import traceback
import warnings
from types import SimpleNamespace
from unittest import mock

import pytest

from llmjobs.aws import layout
from llmjobs.handlers import api, invocation, sweeper, webhook, worker
from tests.faults.injection import reply
from tests.support import aws
from tests.support.batches import CHAT, line
from tests.support.servers import HANG_UP, Parts, Reply, chat, delta, error, streamed
from tests.support.world import PROVIDER_KEY

MARK = "zzprivatezz"
HANDLERS = {"api": api.handler, "worker": worker.handler, "webhook": webhook.handler, "sweeper": sweeper.handler}
PROVIDER_REPLIES = [
    error(429, MARK, type=MARK, code=MARK, param=MARK),
    error(500, MARK, code=MARK),
    Reply({"error": {"message": MARK, "code": MARK}}),
    Reply(MARK.encode()),
    HANG_UP,
    Parts([delta(MARK), f"data: {{{MARK}\n\n".encode()]),
    error(401, f"{MARK} {PROVIDER_KEY}", code=MARK),
    error(400, MARK, code=MARK),
    chat(MARK, finish_reason=MARK),
    streamed(MARK),
    chat(MARK * 3000),
]


@pytest.fixture
def logged(world, capfd, caplog):
    """Runs the functions through their Lambda entry points, and returns a function that gives all they logged."""

    def invoke(function, event):
        context = SimpleNamespace(aws_request_id="request", get_remaining_time_in_millis=lambda: 900_000)
        with mock.patch.object(invocation, "_service", return_value=world.service(function)):
            try:
                return HANDLERS[function](event, context)
            except Exception:
                traceback.print_exc(file=sys.stderr)  # As Lambda does.
                return {"batchItemFailures": []}

    world.invoke = invoke
    caplog.set_level(logging.INFO)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        # The test's own client logs its requests to the API, on port 8.
        yield lambda: "\n".join(
            [
                *capfd.readouterr(),
                *(caplog.handler.format(each) for each in caplog.records if ":8/" not in each.getMessage()),
                *(str(each.message) for each in caught),
            ]
        )


def use_everything(world):
    """Returns what must not be logged. Requests may fail, since some tests break the service under them."""
    replies = itertools.cycle(PROVIDER_REPLIES)
    world.provider.default = lambda request: next(replies)
    world.receiver.play(Reply(MARK.encode(), 500), HANG_UP)
    world.receiver.default = Reply(MARK.encode(), 410)
    hook, secrets = f"{world.hook}/{MARK}?token={MARK}", [MARK, PROVIDER_KEY, world.admin_key]

    def post(path, body=None, **options):
        answers = (world.api.post(path, json=body, **options) for _ in range(5))
        made = next(answer for answer in answers if answer.status_code < 500).json()
        secrets.extend(
            made[name].removeprefix("whsec_") for name in ("key", "secret", "signing_secret") if name in made
        )
        return made.get("id")

    post("/v1/keys", {"name": MARK})
    post("/v1/webhook_secret/rotate", {})
    post("/v1/webhook_endpoints", {"name": MARK, "url": hook, "event_types": ["job.failed"]})
    job = {"model": "m", "prompt": MARK, "metadata": {MARK: MARK}, "webhook_url": hook}
    wanted = {"response_format": {"type": "json_schema", "json_schema": {"schema": {"const": MARK}}}}
    part = {"type": "file", "file": {"filename": MARK, "file_data": base64.b64encode(f"%PDF-{MARK}".encode()).decode()}}
    for request in [
        job | {"idempotency_key": MARK},
        job | {"idempotency_key": MARK, "prompt": f"Another {MARK}"},
        job | {"stream": True, "prompt": MARK * 3000},
        job | {"model": f"Not a name, but {MARK}."},
        job | {MARK: MARK},
        job | {"webhook_url": f"https://{MARK}.example/{MARK}"},
        {"payload": {"model": "m", "messages": [{"content": MARK}]} | wanted},
        {"payload": {"model": "m", "messages": [{"role": "user", "content": [part]}]}},
    ]:
        post("/v1/jobs", request)
    post("/v1/jobs", content=f'{{"{MARK}')
    post("/v1/responses", {"model": "m", "input": MARK, "background": True, "max_attempts": 1})
    for content in (line(MARK), f"{MARK}\n".encode()):
        file_id = post("/v1/files", files={"file": (MARK, content)}, data={"purpose": "batch"})
        post("/v1/batches", {"input_file_id": file_id, "endpoint": CHAT, "max_attempts": 1, "timeout_seconds": 5})
    world.client(MARK).get(f"/v1/jobs/{MARK}?{MARK}={MARK}")
    for queue in (layout.JOBS, layout.DEAD_JOBS):
        world.aws.client("sqs").send_message(QueueUrl=world.aws.url_of(queue), MessageBody=MARK)
    world.configure(workers={"refill": False})
    world.run(70)
    return secrets


def events_in(log):
    return {json.loads(each)["event"] for each in log.splitlines() if each.startswith('{"event"')}


def leaks(log, secrets):
    return [each for each in log.splitlines() if any(secret in each for secret in secrets)]


def test_nothing_private_is_logged(world, logged):
    secrets = use_everything(world)

    log = logged()
    assert leaks(log, secrets) == []
    assert {"job.completed", "job.failed", "webhook.undelivered", "message.dead", "batch.failed"} <= events_in(log)
    assert MARK in json.dumps(world.aws.items())


def _raise_quoting_the_request(call):
    raise ValueError(f"{MARK} {call.request.body}")


def _refuse_quoting_the_request(call):
    return reply(400, {"__type": "ValidationException", "message": f"{MARK} {call.request.body}"})


@pytest.mark.parametrize("trouble", [_raise_quoting_the_request, _refuse_quoting_the_request])
def test_nothing_private_is_logged_when_exceptions_quote_it(world, logged, trouble):
    world.expect_errors("ValueError", "ClientError")
    numbers = itertools.count(1)
    world.aws.intercept = lambda call, perform: perform() if next(numbers) % 13 else trouble(call)
    secrets = use_everything(world)
    world.aws.intercept = lambda call, perform: trouble(call)
    world.sweep()

    log = logged()
    assert leaks(log, secrets) == []
    assert ("error" in events_in(log), "InvocationFailed" in log) == (True, True)


def test_a_row_that_cannot_be_read_is_not_quoted(world, logged):
    world.expect_errors("ValidationError")
    job_id = world.submit(metadata={"note": MARK})
    [row] = [item for item in world.aws.items() if (item["pk"]["S"], item["sk"]["S"]) == (job_id, "job")]
    broken = {"doc": {"S": json.dumps({"metadata": MARK})}}
    world.aws.client("dynamodb").put_item(TableName=aws.TABLE, Item=row | broken)

    assert world.api.get(f"/v1/jobs/{job_id}").status_code == 500
    world.run(60)

    log = logged()
    assert (leaks(log, [MARK]), "ValidationError" in log) == ([], True)
