"""Each command, against `llmjobs dev`."""

import json

import pytest
from typer.testing import CliRunner

from llmjobs.aws import layout
from llmjobs_cli import ApiError, Client
from llmjobs_cli.demo.receiver import receiving
from llmjobs_cli.local import loopback
from llmjobs_cli.main import app
from tests.support.dev_server import DevServer, eventually

ANSWER = 'Simulated answer to "Hello". No model was called.\n'


@pytest.fixture(scope="module")
def dev(tmp_path_factory):
    with DevServer(tmp_path_factory.mktemp("dev"), "--simulate", "--workers", "1") as dev:
        yield dev


@pytest.fixture
def llmjobs(dev, monkeypatch):
    """Runs a command, given as words in one string and then any that hold spaces, and checks its exit code."""
    monkeypatch.chdir(dev.folder)
    dev.simulator.reset()

    def run(words, *more, stdin=None, exits=0, **variables):
        variables = {"LLMJOBS_URL": dev.url, "LLMJOBS_API_KEY": dev.key} | variables
        result = CliRunner().invoke(app, [*words.split(), *map(str, more)], stdin, variables, catch_exceptions=False)
        assert result.exit_code == exits, result.output
        return result

    return run


def objects(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize("flag", ["--wait", "--stream"])
def test_only_the_answer_goes_to_standard_output(llmjobs, flag):
    assert llmjobs(f"submit -m m {flag}", stdin="Hello\n").stdout == ANSWER


def test_a_job_can_be_shown_listed_and_deleted(llmjobs):
    job_id = llmjobs("submit -m m Hello --metadata file=a.md --idempotency-key once").stdout.strip()
    [job] = objects(llmjobs(f"get {job_id} --wait --json"))

    assert job["metadata"] == {"file": "a.md"}
    assert llmjobs("submit -m m Hello --metadata file=a.md --idempotency-key once").stdout.strip() == job_id
    assert llmjobs(f"get {job_id}").stdout.endswith(ANSWER)
    assert job_id in llmjobs("list --status completed --since 1h").stdout
    assert llmjobs("list --until 2020-01-01").stdout == ""
    llmjobs(f"delete {job_id}")
    assert "There is no job" in llmjobs(f"get {job_id}", exits=2).stderr


def test_a_file_from_windows_is_the_same_prompt(llmjobs, dev, tmp_path):
    (tmp_path / "a.txt").write_bytes("naïve\r\n契約\r\n".encode("utf-8-sig"))

    job_id = llmjobs("submit -m m Summarise: --file", tmp_path / "a.txt").stdout.strip()

    assert dev.client.jobs.request(job_id)["messages"][0]["content"] == "Summarise:\n\nnaïve\n契約"


def test_a_payload_can_ask_for_json(llmjobs):
    schema = {"type": "object", "properties": {"party": {"type": "string"}}, "required": ["party"]}
    payload = {
        "model": "m",
        "input": "Hello",
        "text": {"format": {"type": "json_schema", "name": "n", "schema": schema}},
    }

    [job] = objects(llmjobs("submit --payload - --endpoint /v1/responses --wait --json", stdin=json.dumps(payload)))

    assert job["output_json"] == {"party": "simulated"}


@pytest.mark.parametrize(
    ("words", "stdin", "said"),
    [
        ("submit Hello", None, "--model"),
        ("submit -m m", b" \n", "is empty"),
        ("submit -m m", "Héllo".encode("cp1252"), "not UTF-8"),
        ("submit -m m --file missing.txt", None, "missing.txt cannot be read"),
        ("submit --payload -", b'{"temperature": NaN}', "NaN"),
        ("submit --payload -", b"[]", "one JSON object"),
        ("submit -m m Hello --max-attempts 0", None, "max_attempts"),
        ("list --since yesterday", None, "use an age"),
        ("bulk cancel", None, "--all"),
        ("tenants set default budget=1", None, "monthly_budget_usd"),
        ("tenants set default max_in_flight=many", None, "max_in_flight"),
        ("keys create --stack any --tenant a/b", None, "--tenant"),
        ("simulate set latency=soon", None, "latency"),
        ("dev --sim down=1", None, "needs --simulate"),
    ],
)
def test_bad_input_is_refused_with_its_cause(llmjobs, words, stdin, said):
    assert said in llmjobs(words, stdin=stdin, exits=2).stderr


def test_a_missing_or_unreachable_service_is_named(llmjobs, monkeypatch):
    monkeypatch.setattr("llmjobs_cli.client.transport.sleep", lambda seconds: None)
    with loopback.listen() as closed:
        url = loopback.url_of(closed)

    assert "Set LLMJOBS_URL" in llmjobs("list", exits=2, LLMJOBS_URL=None).stderr
    assert "HTTP 401" in llmjobs("list", exits=2, LLMJOBS_API_KEY="wrong").stderr
    assert f"Cannot reach {url}" in llmjobs("list", exits=3, LLMJOBS_URL=url).stderr


def test_the_exit_code_tells_a_running_job_from_a_cancelled_one(llmjobs):
    llmjobs("simulate set latency=600")
    job_id = llmjobs("submit -m m Hello").stdout.strip()

    llmjobs(f"get {job_id} --timeout 0", exits=4)
    llmjobs(f"cancel {job_id}")
    assert "cancelled" in llmjobs(f"get {job_id} --wait", exits=1).stderr
    assert "latency=0-0" in llmjobs("simulate reset").stdout
    assert llmjobs(f"retry {job_id} --wait").stdout == ANSWER


def test_failed_jobs_are_retried_in_bulk_after_a_dry_run(llmjobs):
    llmjobs("simulate set down=yes down_status=400")
    failed = [objects(llmjobs("submit -m doomed Hello --wait --json", exits=1))[0]["id"] for _ in range(2)]
    llmjobs("simulate set down=no")

    assert llmjobs("bulk retry --model doomed --dry-run").stdout.split() == failed[::-1]
    assert "2 retried" in llmjobs("bulk retry --model doomed").stderr
    assert [llmjobs(f"get {job_id} --wait").stdout for job_id in failed] == [ANSWER] * 2


def test_an_event_that_its_receiver_refused_is_listed_and_sent_again(llmjobs):
    old = llmjobs("webhooks secret").stdout.strip()
    new = llmjobs("webhooks rotate --revoke-old").stdout.strip()
    with receiving(old) as (stale_url, _), receiving(new) as (url, events):
        refused = llmjobs(f"submit -m m Hello --webhook-url {stale_url}").stdout.strip()
        accepted = llmjobs(f"submit -m m Hello --webhook-url {url}").stdout.strip()
        first = events.get(timeout=60)
        eventually(lambda: refused in llmjobs("webhooks deliveries").stdout)

        assert " 400 " in llmjobs(f"webhooks deliveries {refused}").stdout
        assert "1 sent again" in llmjobs("bulk redeliver").stderr
        llmjobs(f"webhooks redeliver {accepted}")
        assert events.get(timeout=60).id == first.id


def test_a_paused_tenants_jobs_wait_and_its_revoked_key_is_refused(llmjobs, dev):
    llmjobs("tenants create acme allowed_models=a,b monthly_budget_usd=9.5")
    [tenant] = objects(llmjobs("tenants set acme monthly_budget_usd=none max-in-flight=3 --json"))
    [key] = objects(llmjobs("keys create --tenant acme --json"))
    llmjobs("tenants pause acme")
    with Client(dev.url, key["key"]) as member:
        job_id = member.jobs.submit(model="a", prompt="Hello").id
        eventually(lambda: "tenant_paused" in llmjobs(f"get {job_id}").stdout)

        assert (tenant["allowed_models"], tenant["monthly_budget_usd"], tenant["max_in_flight"]) == (
            ["a", "b"],
            None,
            3,
        )
        assert member.keys.own().role == "member"
        assert llmjobs("bulk cancel --tenant acme").stdout.split() == [job_id]
        assert objects(llmjobs("tenants resume acme --json"))[0]["paused"] is False
        assert "a,b" in llmjobs("tenants list").stdout
        assert key["id"] in llmjobs("keys list --tenant acme").stdout
        llmjobs(f"keys revoke {key['id']}")
        with pytest.raises(ApiError, match="revoked"):
            member.keys.own()


def test_the_sweeper_counts_usage_and_keeps_dead_letters(llmjobs, dev):
    llmjobs("submit -m counted Hello --wait")
    dev.aws("sqs").send_message(QueueUrl=dev.environment[layout.DEAD_JOBS.variable], MessageBody="unknown")

    [letter] = eventually(lambda: objects(llmjobs("dlq list --json")))
    [row] = eventually(lambda: [row for row in objects(llmjobs("usage --json")) if row["model"] == "counted"])

    assert (row["jobs"], row["input_tokens"]) == (1, 2)
    assert "counted" in llmjobs("usage --by model").stdout
    assert letter["id"] in llmjobs(f"dlq retry {letter['id']}").stdout
    assert objects(llmjobs("dlq list --json"))[0]["retried_at"]


def test_a_provider_can_be_paused_and_resumed(llmjobs):
    assert objects(llmjobs("providers pause simulated --json"))[0]["state"] == "paused"
    llmjobs("providers resume simulated")

    assert llmjobs("providers list").stdout.splitlines()[1].split()[:2] == ["simulated", "ok"]
