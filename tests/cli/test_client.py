import json
import subprocess
import sys
from datetime import UTC, datetime
from typing import get_args, get_type_hints

import httpx2
import pytest
from standardwebhooks import Webhook
from typer.testing import CliRunner

from llmjobs.jobs.schemas import JobRequest
from llmjobs.shapes import Usage
from llmjobs.tenants.schemas import TenantSettings
from llmjobs.webhooks.deliveries import event_body
from llmjobs.webhooks.schemas import EventType
from llmjobs_cli import ApiError, Client, InvalidWebhook, Unreachable, WaitTimedOut, types, verify_webhook
from llmjobs_cli.client import events
from llmjobs_cli.client.jobs import Submission
from llmjobs_cli.client.tenants import Settings
from llmjobs_cli.errors import CommandError
from llmjobs_cli.main import app

USAGE = dict.fromkeys(Usage.model_fields) | {"incomplete": False}
JOB = {
    **dict.fromkeys(["batch_id", "finish_reason", "error", "waiting", "webhook", "started_at", "ended_at"]),
    "id": "job_1",
    "status": "completed",
    "tenant": "default",
    "endpoint": "/v1/chat/completions",
    "model": "m",
    "attempts": [],
    "usage": USAGE,
    "metadata": {},
    "notes": [],
    "created_at": 0,
    "expires_at": 1,
}
SECRET = "whsec_" + "A" * 32


class Script:
    """Answers each request with the next reply: a body, a response, or an error to raise."""

    def __init__(self, monkeypatch):
        self.replies, self.requests, self.pauses = [], [], []
        http = httpx2.Client(transport=httpx2.MockTransport(self._answer))
        self.client = Client("https://service.test/v1/", "the-key", http=http)
        monkeypatch.setattr("llmjobs_cli.client.transport.sleep", self.pauses.append)
        monkeypatch.setattr("llmjobs_cli.client.polling.sleep", self.pauses.append)
        monkeypatch.setattr("llmjobs_cli.client.Client", lambda: self.client)

    def __call__(self, *replies):
        self.replies += replies
        return self.client

    def _answer(self, request):
        if request.url.path == "/health":
            return httpx2.Response(200, json={"status": "ok"})
        self.requests.append(request)
        if isinstance(reply := self.replies.pop(0), BaseException):
            raise reply
        return reply if isinstance(reply, httpx2.Response) else httpx2.Response(200, json=reply)


@pytest.fixture
def script(monkeypatch):
    return Script(monkeypatch)


@pytest.mark.parametrize("status", ["completed", "failed", "cancelled"])
def test_wait_sees_no_end_later_than_the_released_client_did(monkeypatch, status):
    # The moments at which 0.2 looks. Work may end just before any of them, so no client can skip one.
    released = [0]
    while (waited := released[-1]) < 600:
        released.append(waited + min(30, max(0.4, min(waited / 2, 4), waited / 10)))

    def seen_at(ends_at):
        pauses = []

        def answer(request):
            return httpx2.Response(200, json=JOB | {"status": status if sum(pauses) >= ends_at else "in_progress"})

        monkeypatch.setattr("llmjobs_cli.client.polling.sleep", pauses.append)
        monkeypatch.setattr("llmjobs_cli.client.polling.monotonic", lambda: sum(pauses))
        http = httpx2.Client(transport=httpx2.MockTransport(answer))
        assert Client("https://service.test", "the-key", http=http).jobs.wait("job_1").status == status
        return sum(pauses)

    assert [moment for moment in released if seen_at(moment - 0.001) > moment + 1e-6] == []


def chunks(text, sequence, *, reset=False, done=False):
    data = [{"sequence": sequence, "attempt": 1, "text": text}] if text else []
    return {"data": data, "reset": reset, "done": done, "status": "in_progress"}


def test_a_submit_is_retried_under_one_idempotency_key(script):
    throttled = httpx2.Response(429, json={"message": "Too Many Requests"}, headers={"retry-after": "7"})
    client = script(httpx2.ReadError("cut"), httpx2.Response(502, text="<html>"), throttled, JOB, JOB)

    client.jobs.submit(model="m", prompt="Hello")
    client.jobs.submit(model="m", prompt="Hello")

    *first, second = (json.loads(request.content)["idempotency_key"] for request in script.requests)
    assert first == [first[0]] * 4
    assert second != first[0]
    assert script.pauses[-1] == 7


def test_a_call_that_is_unsafe_to_repeat_is_sent_again_only_if_it_never_left(script):
    with pytest.raises(Unreachable):
        script(httpx2.ConnectError("refused"), httpx2.ReadError("cut")).webhooks.rotate()

    assert len(script.requests) == 2


@pytest.mark.parametrize(
    ("status", "body", "message", "code"),
    [
        (413, '{"message": "Request Entity Too Large"}', "Request Entity Too Large", None),
        (403, "<html>", "Forbidden", None),
        (302, "", "Found", None),
        (429, '{"error": {"message": "Over budget.", "code": "cap_reached"}}', "Over budget.", "cap_reached"),
    ],
)
def test_every_kind_of_refusal_is_an_api_error_at_once(script, status, body, message, code):
    with pytest.raises(ApiError) as caught:
        script(httpx2.Response(status, text=body, headers={"location": "https://else.test"})).jobs.get("job_1")

    assert (caught.value.status, caught.value.message, caught.value.code) == (status, message, code)


@pytest.mark.parametrize("ending", ["", "/", "/v1", "/v1/", "/console", "/console/", "/console#/jobs?status=failed"])
def test_the_url_may_be_copied_from_the_openai_sdk_or_the_browser(ending):
    with Client(f"https://service.test/llm{ending}", "the-key") as client:
        assert client.url == "https://service.test/llm"


def test_fields_from_a_newer_service_do_no_harm(script):
    job = script(JOB | {"colour": 3, "usage": USAGE | {"audio_tokens": 1}}).jobs.get("job_1")

    assert (job.id, job.usage.incomplete) == ("job_1", False)


def test_a_large_result_is_fetched_without_the_key(script):
    result = {"choices": [{"message": {"content": '{"a": 1}'}, "finish_reason": "stop"}]}

    job = script(JOB | {"result_url": "https://bucket.test/a?signed=1"}, result).jobs.get("job_1")

    assert (job.result, job.output_text, job.output_json) == (result, '{"a": 1}', {"a": 1})
    assert [request.headers.get("authorization") for request in script.requests] == ["Bearer the-key", None]
    assert script.requests[1].url == "https://bucket.test/a?signed=1"


def test_a_redirect_to_a_large_request_is_followed_without_the_key(script):
    client = script(httpx2.Response(302, headers={"location": "https://bucket.test/r"}), {"model": "m"})

    assert client.jobs.request("job_1") == {"model": "m"}
    assert "authorization" not in script.requests[1].headers


def test_a_list_fetches_pages_until_its_limit(script):
    pages = [{"data": [JOB] * size, "has_more": True, "last_id": "job_9"} for size in (100, 20)]

    assert len(list(script(*pages).jobs.list(limit=120, status="failed"))) == 120
    assert dict(script.requests[1].url.params) == {"status": "failed", "after": "job_9", "limit": "20"}


def test_a_bulk_action_follows_its_cursor_past_empty_slices(script):
    slices = [(["a"], True, "b"), ([], True, "c"), (["d"], False, "d")]
    client = script(*({"dry_run": True, "ids": ids, "has_more": more, "last_id": last} for ids, more, last in slices))

    assert client.bulk.cancel(model="m", dry_run=True) == ["a", "d"]
    assert json.loads(script.requests[2].content) == {"model": "m", "dry_run": True, "after": "c"}


def test_a_wait_that_runs_out_says_so(script):
    with pytest.raises(WaitTimedOut):
        script(JOB | {"status": "queued"}).jobs.wait("job_1", timeout=0)


def test_an_id_stays_one_step_of_the_path(script):
    script(JOB).jobs.get("../keys?x")

    assert script.requests[0].url.raw_path == b"/v1/jobs/..%2Fkeys%3Fx?wait=0"
    with pytest.raises(CommandError):
        script.client.jobs.delete("..")


def test_a_stream_tells_when_to_discard_a_failed_attempts_text(script):
    client = script(chunks("AB", 2), chunks("", 0), chunks("ABC", 13, reset=True), chunks("D", 14, done=True))

    assert list(client.jobs.stream("job_1")) == [("AB", False), ("ABC", True), ("D", False)]
    assert [request.url.params["after"] for request in script.requests] == ["0", "2", "2", "13"]


def test_the_command_never_glues_two_attempts_together(script):
    script(chunks("AB", 2), chunks("ABCD", 14, reset=True, done=True), JOB)

    first, notice, second = CliRunner().invoke(app, ["get", "job_1", "--stream"]).stdout.splitlines()

    assert (first, second) == ("AB", "ABCD")
    assert "discard" in notice


@pytest.mark.parametrize("flag", ["--wait", "--stream"])
@pytest.mark.parametrize(
    ("failures", "status", "said"),
    [([KeyboardInterrupt()], 130, "job_1 keeps running"), ([httpx2.ReadError("cut")] * 5, 3, "does not stop job_1")],
    ids=["ctrl-c", "lost connection"],
)
def test_a_wait_that_is_cut_short_says_how_to_get_or_cancel_the_job(script, flag, failures, status, said):
    script(JOB | {"status": "queued"}, *failures)

    result = CliRunner().invoke(app, ["submit", "-m", "m", "Hello", flag])

    assert (result.exit_code, result.stdout) == (status, "")
    for expected in (said, "llmjobs get job_1 --wait", "llmjobs cancel job_1"):
        assert expected in result.stderr


def test_the_command_shows_markup_and_escapes_as_text(script):
    script(JOB | {"result": {}, "output_text": "[red]契約\x1b[2J\x9b\rover\n\tnext"})

    shown = CliRunner().invoke(app, ["get", "job_1", "--wait"]).stdout

    assert shown == "[red]契約\\x1b[2J\\x9b\\rover\n\tnext\n"


def test_an_answer_that_the_terminal_cannot_encode_is_still_shown(script):
    script(JOB | {"result": {}, "output_text": "naïve"})

    assert CliRunner(charset="ascii").invoke(app, ["get", "job_1", "--wait"]).stdout == "na\\xefve\n"


def test_usage_adds_up_what_is_known_and_its_csv_holds_no_formula(script):
    row = USAGE | {"day": "2027-01-01", "tenant": "a", "model": "=1+1", "jobs": 1, "calls": 1, "incomplete": True}
    script({"data": [row, row | {"tenant": "b", "input_tokens": 5}]})

    shown = CliRunner().invoke(app, ["usage", "--by", "model", "--csv"]).stdout

    assert shown.splitlines()[1:] == ['"\'=1+1",2,2,5,"","","","",True,"",""']


def test_a_webhook_is_verified_against_its_exact_bytes():
    body = json.dumps({"id": "evt_1", "type": "job.completed", "created_at": 0, "sequence": 2, "data": JOB})
    now = datetime.now(UTC)
    signature = Webhook(SECRET).sign("evt_1", now, body)
    headers = {"Webhook-Id": "evt_1", "Webhook-Timestamp": str(int(now.timestamp())), "Webhook-Signature": signature}

    assert verify_webhook(body.encode(), headers, SECRET).data.id == "job_1"
    for wrong in [(body + " ", headers), (b"\xff", headers), (body, {}), (body, headers | {"Webhook-Signature": "x"})]:
        with pytest.raises(InvalidWebhook):
            verify_webhook(*wrong, SECRET)


def received(kind, data):
    now = datetime.now(UTC)
    body = event_body("evt_1", kind, 0, 1, data).decode()
    signature = Webhook(SECRET).sign("evt_1", now, body)
    headers = {"webhook-id": "evt_1", "webhook-timestamp": str(int(now.timestamp())), "webhook-signature": signature}
    return verify_webhook(body, headers, SECRET)


def test_every_type_of_event_has_a_shape():
    assert {kind.partition(".")[0] for kind in get_args(EventType)} == set(events._SHAPES)


@pytest.mark.parametrize(
    ("kind", "data", "shape"),
    [
        ("job.completed", JOB, types.JobView),
        ("job.paused", JOB | {"status": "paused"}, types.JobView),
        ("response.failed", {"id": "resp_1", "status": "failed", "metadata": {}}, types.ResponseEvent),
        ("job.completed", {"id": "job_test", "metadata": {}}, types.OtherEvent),
        ("invoice.sent", JOB, types.OtherEvent),
    ],
)
def test_an_events_type_picks_its_shape_and_an_unknown_one_keeps_its_fields(kind, data, shape):
    event = received(kind, data)

    assert (event.type, type(event.data)) == (kind, shape)
    assert event.model_dump(mode="json")["data"].items() >= {"id": data["id"], "metadata": {}}.items()


@pytest.mark.parametrize(
    ("endpoint", "model", "name"),
    [
        (None, "gpt-5", "max_completion_tokens"),
        (None, "llama-3", "max_tokens"),
        ("/v1/responses", "gpt-5", "max_output_tokens"),
        ("/v1/messages", "gpt-5", "max_tokens"),
    ],
)
@pytest.mark.parametrize("attach", [(), "file_" + "0" * 28])
def test_max_tokens_takes_the_name_that_the_model_knows(script, endpoint, model, name, attach):
    script(JOB).jobs.submit(model=model, prompt="Hi", endpoint=endpoint, max_tokens=50, attach=attach)

    body = json.loads(script.requests[0].content)
    assert (body["payload"][name], body["payload"]["model"], "prompt" in body) == (50, model, False)
    assert ("file_0" in str(body)) == bool(attach)


@pytest.mark.parametrize(
    "fields",
    [
        {"payload": {"model": "m"}},
        {"model": "m", "prompt": "Hi", "endpoint": "/v1/embeddings"},
        {"model": "m", "prompt": "Hi", "max_tokens": 0},
    ],
)
def test_a_max_tokens_that_cannot_apply_is_refused_before_anything_is_sent(script, fields):
    with pytest.raises(CommandError, match="max_tokens"):
        script().jobs.submit(**{"max_tokens": 5} | fields)


def test_a_submit_waits_for_some_seconds_or_to_the_end(script):
    queued = JOB | {"status": "queued"}
    jobs = script(queued, queued, queued, JOB, queued, httpx2.Response(401)).jobs

    assert jobs.submit(model="m", prompt="Hi", wait=20).status == "queued"
    assert jobs.submit(model="m", prompt="Hi", wait=True).status == "completed"
    assert [request.url.params.get("wait") for request in script.requests] == ["20", None, "0", "0"]
    with pytest.raises(ApiError, match="accepted as job_1"):
        jobs.submit(model="m", prompt="Hi", wait=True)


@pytest.mark.parametrize("header", ["x-request-id", "apigw-requestid"])
def test_an_error_has_the_requests_id_and_the_command_shows_that_of_a_failure(script, header):
    client = script(*(httpx2.Response(status, headers={header: "req-7"}) for status in (404, 500)))

    with pytest.raises(ApiError) as caught:
        client.jobs.get("job_1")

    assert caught.value.request_id == "req-7"
    assert "req-7" in CliRunner().invoke(app, ["retry", "job_1"]).stderr


def test_the_clients_keywords_are_the_services_fields():
    assert set(get_type_hints(Submission)) == set(JobRequest.model_fields) - {"callback_url"}
    assert set(get_type_hints(Settings)) == set(TenantSettings.model_fields)


@pytest.mark.parametrize(
    ("module", "slow"), [("llmjobs_cli.client", ["botocore", "openai"]), ("llmjobs_cli.main", ["pydantic", "botocore"])]
)
def test_an_import_leaves_out_what_is_slow_to_load(module, slow):
    program = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout.split()

    assert module in loaded
    assert not set(slow) & set(loaded)


def test_a_value_that_a_newer_service_has_added_to_an_enum_is_kept(monkeypatch):
    script, hook = Script(monkeypatch), {"status": "held", "url": "https://a.test"}
    script.replies += [{"data": [JOB | {"status": "archived", "priority": "idle", "webhook": hook}]}, JOB | {"id": 1}]

    [job] = script.client.jobs.list()

    assert (job.status, job.status.is_final, job.priority, job.webhook.status) == ("archived", True, "idle", "held")
    assert json.loads(job.model_dump_json())["status"] == "archived"
    with pytest.raises(Unreachable):
        script.client.jobs.get("job_1")


def test_a_client_for_a_tenant_names_it_in_its_own_calls_only(monkeypatch):
    script = Script(monkeypatch)
    script.replies += [JOB, JOB]

    with script.client.for_tenant("acme") as acme:
        acme.jobs.get("job_1")
    script.client.jobs.get("job_1")

    assert [each.headers.get("x-llmjobs-tenant") for each in script.requests] == ["acme", None]
    with pytest.raises(CommandError):
        script.client.for_tenant(None)
