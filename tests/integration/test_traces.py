"""What a collector gets, and that no job depends on it."""

import threading

import httpx2
import pytest
from opentelemetry.sdk.trace import TracerProvider

from llmjobs.aws import layout
from llmjobs.config import COLLECTOR_SECRET
from llmjobs.limits import HOUR, KB
from llmjobs.providers.keys import new_version
from llmjobs.traces import collector as exporting
from llmjobs.traces import spans
from llmjobs_cli import Client
from tests.benchmarks.meter import item_bytes
from tests.support import aws
from tests.support.batches import CHAT, line
from tests.support.calls import Callers
from tests.support.collector import CALLER, TRACE_ID, TRACEPARENT, Collector
from tests.support.economy import PRICES, priced_simulator, submit_all, until_sent
from tests.support.runs import BUCKETS, Runs, echo, table
from tests.support.servers import HANG_UP, Reply, Silence, chat, error, streamed
from tests.support.workflows import Workflows, ask
from tests.support.world import API_URL

COST = "gen_ai.usage.cost"


@pytest.fixture
def collector(world):
    """With tracing on, and every request of `world.api` in the caller's trace."""
    collector = Collector(world.clock)
    world.traces = {"otlp_endpoint": collector.url}
    world.configure(PRICES, buckets=BUCKETS)
    world.api.headers["traceparent"] = TRACEPARENT
    yield collector
    collector.close()


def act(world, path):
    world.clock.advance(1)
    world.api.post(f"/v1/{path}").raise_for_status()


def test_a_workflow_with_a_retry_and_a_fallback_is_one_connected_trace(world, collector):
    world.provider.play(error(500), chat(), error(404, code="model_not_found"))
    steps = {"first": ask("One"), "then": ask("Two {{ steps.first.text }}", model="smart")}

    workflow = Workflows(world).finish(steps, tags={"feature": "search"})

    assert collector.paths() == {
        "workflow": 1,
        "workflow > step first": 1,
        "workflow > step first > job m": 1,
        "workflow > step first > job m > chat m": 2,
        "workflow > step then": 1,
        "workflow > step then > job smart": 1,
        "workflow > step then > job smart > chat m": 1,
        "workflow > step then > job smart > chat b": 1,
    }
    assert collector.spans[0].trace == TRACE_ID
    calls = [span for span in collector.spans if span.is_client]
    assert [(span.attributes["llmjobs.provider"], span.failed) for span in calls] == [
        ("main", True),
        ("main", False),
        ("main", True),
        ("backup", False),
    ]
    assert {span.attributes["llmjobs.tag.feature"] for span in (*calls, *collector.named("workflow"))} == {"search"}
    assert collector.total("gen_ai.usage.input_tokens") == workflow["usage"]["input_tokens"] == 200
    assert collector.total(COST) == workflow["usage"]["cost_usd"] == 0.14
    assert [span for span in collector.spans if "gen_ai.request.model" in span.attributes] == calls
    assert all("gen_ai.operation.name" in span.attributes for span in collector.spans)


def test_a_jobs_spans_tell_its_story_and_nothing_that_was_said(world, collector):
    def slowly(request):
        world.clock.advance(1.5)
        return chat("A secret answer.", headers={"x-request-id": "req_1"})

    world.provider.play(error(429, "About a secret prompt.", {"retry-after": "20"}), slowly)

    job = world.finish("A secret prompt.", metadata={"note": "secret"}, reference="secret")

    [whole], [refusal, call] = collector.named("job"), collector.named("chat")
    assert (whole.start_ms, whole.end_ms) == (job["created_at_ms"], job["ended_at_ms"])
    waits = [(f"wait {each['reason']}", each["started_at_ms"], each["ended_at_ms"]) for each in job["waits"]]
    assert [(span.name, span.start_ms, span.end_ms) for span in collector.named("wait")] == waits != []
    assert (refusal.attributes["error.type"], refusal.attributes["http.response.status_code"]) == ("rate_limit", 429)
    assert call.end_ms - call.start_ms == 1500
    assert call.attributes == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "main",
        "gen_ai.request.model": "m",
        "gen_ai.response.finish_reasons": ["stop"],
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.usage.output_tokens": 20,
        COST: 0.14,
        "http.response.status_code": 200,
        "server.address": "127.0.0.1",
        "llmjobs.attempt": 2,
        "llmjobs.id": job["id"],
        "llmjobs.outcome": "completed",
        "llmjobs.provider": "main",
        "llmjobs.request_id": "req_1",
        "llmjobs.tenant": "default",
        "llmjobs.via": "live",
    }
    assert not [request for request in collector.requests if b"secret" in request.body]


def test_a_prompt_in_the_place_of_the_model_is_in_no_span(world, collector):
    world.provider.play(error(404, code="model_not_found"))

    world.finish("m", model="A secret prompt.")

    assert collector.paths() == {"job": 1, "job > chat": 1}
    assert not [request for request in collector.requests if b"secret" in request.body]


def test_each_refusal_has_a_span_of_its_own_though_the_job_shows_them_as_one(world, collector):
    world.provider.play(*[error(429, headers={"retry-after": "20"})] * 3)

    job = world.finish()

    assert (len(job["attempts"]), collector.paths()["job m > chat m"]) == (2, 4)
    assert len({span.start_ms for span in collector.named("chat")}) == 4


@pytest.mark.parametrize(
    "header",
    [
        "",
        "nonsense",
        TRACEPARENT.upper(),
        f"{TRACEPARENT}-more",
        f"{TRACEPARENT},{TRACEPARENT}",
        f"ff{TRACEPARENT[2:]}",
        TRACEPARENT.replace(TRACE_ID, "0" * 32),
        TRACEPARENT.replace(CALLER, "0" * 16),
    ],
)
def test_without_a_valid_header_a_job_is_the_root_of_its_own_trace(world, collector, header):
    world.api.headers["traceparent"] = header

    job = world.finish()

    assert collector.paths(under="") == {"job m": 1, "job m > chat m": 1}
    assert collector.spans[0].trace != TRACE_ID
    assert world.row(job["id"]).trace is None


def test_a_later_version_of_the_header_is_read(world, collector):
    world.api.headers["traceparent"] = f"01-{TRACE_ID}-{CALLER}-03-more"

    world.finish()

    assert collector.paths()["job m"] == 1


def test_work_that_its_caller_does_not_sample_has_no_spans_and_another_tenants_has(world, collector):
    world.api.headers["traceparent"] = f"00-{TRACE_ID}-{CALLER}-00"
    world.submit(client=world.member("acme"))

    assert Workflows(world).finish({"only": ask("One")})["status"] == world.finish()["status"] == "completed"
    assert {span.attributes["llmjobs.tenant"] for span in collector.named("job")} == {"acme"}
    assert collector.paths(under="") == {"job m": 1, "job m > chat m": 1}


def test_a_retry_stays_in_the_trace_of_a_job_that_the_api_cancelled(world, collector):
    del world.api.headers["traceparent"]
    job_id = world.submit()
    act(world, f"jobs/{job_id}/cancel")
    act(world, f"jobs/{job_id}/retry")
    world.settle()

    assert collector.paths(under="", waits=True) == {
        "job m": 1,
        "job m > wait queue": 1,
        "job m > job m": 1,
        "job m > job m > chat m": 1,
    }
    assert [span.attributes["llmjobs.status"] for span in collector.named("job")] == ["cancelled", "completed"]


def test_a_job_that_the_sweeper_expires_shows_what_it_waited_for(world, collector):
    act(world, "providers/main/pause")
    world.submit(expires_in_seconds=60)

    world.run(130)

    assert collector.paths(waits=True) == {"job m": 1, "job m > wait provider_paused": 1}
    assert collector.named("job")[0].attributes["error.type"] == "expired"


def test_a_reused_answer_is_not_counted_again(world, collector):
    world.finish(reuse=True)
    world.finish(reuse=True)

    assert collector.paths() == {"job m": 2, "job m > chat m": 1}
    assert [span.attributes["llmjobs.reused"] for span in collector.named("job")] == [False, True]
    assert collector.total(COST) == 0.14


def test_ordinary_calls_streams_and_responses_join_the_callers_trace(world, collector, monkeypatch):
    callers = Callers(world, monkeypatch)
    sdk = callers.openai(default_headers={"traceparent": TRACEPARENT})
    world.provider.play(streamed("An ", "answer."))

    list(sdk.chat.completions.create(model="m", messages=[{"role": "user", "content": "One"}], stream=True))
    sdk.embeddings.create(model="m", input="Two")
    sdk.responses.create(model="m", input="Three", background=True)
    callers.finish()
    world.settle()

    assert collector.paths() == {"job m": 3, "job m > chat m": 2, "job m > embeddings m": 1}
    assert collector.total("gen_ai.usage.input_tokens") == 203


def test_a_batch_shows_its_jobs_in_each_round(world, collector):
    world.provider.default = echo
    lines = b"".join(line(name) for name in ("good", "bad"))
    file = world.api.post("/v1/files", files={"file": ("a.jsonl", lines)}, data={"purpose": "batch"}).json()
    batch = world.api.post("/v1/batches", json={"input_file_id": file["id"], "endpoint": CHAT}).json()
    world.settle()
    act(world, f"batches/{batch['id']}/retry")
    world.settle()

    assert collector.paths() == {"batch": 2, "batch > job m": 3, "batch > job m > chat m": 3}
    first, second = collector.named("batch")
    assert [span.parent for span in collector.named("job")] == [first.id, first.id, second.id]
    assert second.start_ms > first.end_ms


def test_a_run_shows_its_workflows_and_a_retry_only_the_steps_that_ran_again(world, collector):
    world.provider.play(chat(), error(400))
    runs, steps = Runs(world), {"first": ask("{{ input.row.text }}"), "then": ask("Two {{ steps.first.text }}")}
    run = runs.finish(table("a"), workflow={"steps": steps})
    world.clock.advance(1)

    run = runs.retry(run)

    paths = collector.paths()
    assert (paths["run"], paths["run > workflow"], paths["run > workflow > step first"]) == (2, 2, 1)
    assert paths["run > workflow > step then > job m > chat m"] == 2
    assert [span.parent for span in collector.named("workflow")] == [span.id for span in collector.named("run")]
    assert [span.failed for span in collector.named("step then")] == [True, False]
    assert collector.total(COST) == run["usage"]["cost_usd"]


def test_a_step_whose_request_is_refused_has_its_job(world, collector):
    workflows = Workflows(world)
    file_id = workflows.upload("a.txt", b"Text.")
    content = [{"type": "file", "file": {"file_id": file_id}}]
    workflow_id = workflows.start(
        {"only": {"payload": {"model": "m", "messages": [{"role": "user", "content": content}]}}}
    )
    world.api.delete(f"/v1/files/{file_id}").raise_for_status()
    world.settle()

    assert workflows.get(workflow_id)["status"] == "failed"
    assert collector.paths() == {"workflow": 1, "workflow > step only": 1, "workflow > step only > job m": 1}
    assert all(span.failed for span in collector.spans)


@pytest.mark.parametrize(("method", "path", "status"), [("POST", "/cancel", "cancelled"), ("DELETE", "", "deleted")])
def test_a_workflow_that_is_stopped_halfway_leaves_no_span_without_its_parent(world, collector, method, path, status):
    act(world, "providers/main/pause")
    workflow_id = Workflows(world).start({"only": ask("One")})
    world.run(5)

    world.api.request(method, f"/v1/workflows/{workflow_id}{path}").raise_for_status()
    world.run(70)

    assert collector.paths() == {"workflow": 1, "workflow > step only": 1, "workflow > step only > job m": 1}
    assert collector.named("workflow")[0].attributes["llmjobs.status"] == status


def test_a_provider_batch_is_counted_once_even_if_its_job_was_cancelled_and_retried(world, collector):
    simulator = priced_simulator(world)
    ids = submit_all(world, 2)
    until_sent(world, simulator)
    act(world, f"jobs/{ids[0]}/cancel")
    act(world, f"jobs/{ids[0]}/retry")

    world.settle()

    assert collector.paths() == {"job m": 3, "job m > chat m": 2}
    assert {span.attributes["llmjobs.via"] for span in collector.named("chat")} == {"provider_batch"}
    assert collector.total(COST) == pytest.approx(sum(world.get(each)["usage"]["cost_usd"] for each in ids))


def test_the_guessed_cost_of_a_cancelled_call_is_not_counted(world, collector):
    job_id = world.submit()
    world.provider.play(Silence(lambda: act(world, f"jobs/{job_id}/cancel") or world.clock.advance(10)))

    world.settle()

    [call] = collector.named("chat")
    assert (call.attributes["llmjobs.outcome"], call.failed, collector.total(COST)) == ("cancelled", False, 0)
    assert call.attributes["llmjobs.usage.incomplete"]


def test_an_answer_that_comes_after_its_job_was_cancelled_is_counted_once(world, collector):
    job_id = world.submit()
    world.provider.play(lambda request: world.api.post(f"/v1/jobs/{job_id}/cancel") and chat())
    world.drain()

    assert [span.attributes["llmjobs.outcome"] for span in collector.named("chat")] == ["cancelled", "completed"]
    assert collector.paths()["job m > chat m"] == 2
    assert collector.total(COST) == world.get(job_id)["usage"]["cost_usd"] == 0.14


@pytest.mark.parametrize("trouble", [Reply(status=503), Reply(status=401), Reply(status=308), HANG_UP, Silence()])
def test_a_collector_in_trouble_meets_no_worker_and_gets_the_spans_later(world, collector, monkeypatch, trouble):
    monkeypatch.setattr(exporting, "TIMEOUT_SECONDS", 0.1 if isinstance(trouble, Silence) else 10)
    collector.play(trouble)
    job_id = world.submit()

    world.deliver(layout.JOBS)
    assert (world.get(job_id)["status"], collector.requests) == ("completed", [])
    world.drain()
    assert collector.spans == []
    monkeypatch.undo()
    world.settle()

    assert collector.paths() == {"job m": 1, "job m > chat m": 1}


@pytest.mark.parametrize(("status", "tries"), [(503, 30), (400, 1)])
def test_spans_that_a_collector_never_takes_are_dropped(world, collector, status, tries):
    collector.default = Reply(status=status)
    world.submit()

    world.run(2 * HOUR, sweep_every=HOUR)

    assert len(collector.requests) == tries


def test_a_job_completes_when_its_spans_cannot_be_queued(world, collector):
    """A deploy that turns traces off takes the queue's variable away before it replaces the code."""
    del world.aws.environment[layout.SPANS.variable]
    world.expect_errors(during="send spans")

    assert (world.finish()["status"], collector.spans) == ("completed", [])


def test_spans_do_not_wait_for_the_end_of_a_long_invocation(world, collector, monkeypatch):
    monkeypatch.setattr(spans, "_GATHERING_SECONDS", 0)
    queued, perform = threading.Event(), world.aws.intercept

    def note_spans(call, request):
        if call.operation == "SendMessage" and b"/spans" in call.request.body:
            queued.set()
        return perform(call, request)

    world.aws.intercept = note_spans
    world.provider.play(chat(), lambda request: chat() if queued.wait(10) else error(400))
    ids = [world.submit(), world.submit()]
    world.settle()

    assert [world.get(each)["status"] for each in ids] == ["completed"] * 2


def test_the_collectors_headers_go_only_to_the_address_that_they_were_stored_for(world, collector, capsys):
    secrets, name = world.aws.client("secretsmanager"), layout.secret_name(aws.STACK, COLLECTOR_SECRET)
    secrets.create_secret(Name=name)
    world.traces["headers_env"] = "HEADERS"
    world.configure()

    def store_for(address):
        text = "Authorization=Basic%20cGs6c2s=, x-version=4"
        secrets.put_secret_value(SecretId=name, SecretString=text, ClientRequestToken=new_version(address))

    store_for("https://earlier.example.com")
    world.submit()
    world.run(5)
    assert collector.requests == []
    store_for(collector.url)
    world.settle()

    [request] = collector.requests
    assert (request.headers["authorization"], request.headers["x-version"]) == ("Basic cGs6c2s=", "4")
    logged = capsys.readouterr().out
    assert "llmjobs secrets set traces.headers" in logged
    assert "cGs6c2s" not in logged


def test_the_client_passes_on_the_current_span(world, collector):
    client = Client(API_URL, world.admin_key, http=httpx2.Client(transport=world.transport))
    with TracerProvider().get_tracer("shop").start_as_current_span("checkout") as span:
        client.jobs.submit(model="m", prompt="One")
    world.settle()

    assert collector.paths(under=f"{span.context.span_id:016x}")["job m"] == 1
    assert int(collector.spans[0].trace, 16) == span.context.trace_id


def test_a_traced_jobs_row_is_still_one_write_unit(world, collector):
    world.configure({"models": {"gpt-4o-mini": {"prices": {"input": 150, "output": 600}}}})
    job_id = world.submit(model="gpt-4o-mini")
    world.provider.play(chat(headers={"x-request-id": f"req_{'0' * 32}"}))
    world.clock.advance(0.123)
    world.settle()

    row = world.row(job_id)
    assert row.trace
    assert item_bytes(row.to_item()) <= KB


def test_with_tracing_off_nothing_is_stored_or_queued(world):
    world.api.headers["traceparent"] = TRACEPARENT

    Workflows(world).finish({"only": ask("One")})
    world.finish()

    assert not [item for item in world.aws.items() if '"trace"' in item.get("doc", {}).get("S", "")]
    assert not [call for call in world.aws.calls if call.operation == "SendMessage" and b"/spans" in call.request.body]
