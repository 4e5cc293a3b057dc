"""Jobs on Bedrock's Converse, against the simulator."""

import base64
import json
from types import SimpleNamespace

import pytest

from llmjobs.aws import layout
from llmjobs.config import Provider
from llmjobs.limits import MINUTE
from llmjobs.protocols import CHAT, MESSAGES, RESPONSES
from llmjobs.protocols.batch_format import HttpCall, Submission
from llmjobs.protocols.refusals import RemoteError
from llmjobs.providers.account import SentTo
from llmjobs.providers.registry import Providers
from llmjobs_cli.doctor.bedrock import check_batch_role, check_models
from llmjobs_cli.doctor.findings import Problem
from llmjobs_cli.doctor.provider_features import check_batches, check_protocol
from tests.support.documents import pdf
from tests.support.economy import PRICES, priced_simulator, submit_all, until_sent, wait, ways
from tests.support.servers import Reply
from tests.support.simulated import BATCH_ROLE, simulate
from tests.support.workflows import Workflows
from tests.support.world import PROVIDER_KEY

FEE = {"type": "object", "properties": {"days": {"type": "integer"}}, "required": ["days"]}
TOOLS = [{"type": "function", "function": {"name": "fee", "parameters": FEE}}]
USER = {"role": "user", "content": "Hi"}
NOVA, CLAUDE = "us.amazon.nova-2-lite-v1:0", "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
WITH_KEY = {"bedrock_region": None, "api_key_env": "MAIN_KEY", "batch_api": False}


@pytest.fixture
def bedrock(world):
    return priced_simulator(world, "converse")


def asking(model="m", **fields):
    return {"model": model, "messages": [USER]} | fields


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("settings", "proof"), [({}, "/us-east-1/bedrock/aws4_request"), (WITH_KEY, PROVIDER_KEY)])
def test_a_job_is_signed_or_bears_a_key_and_is_priced_from_aws_list(world, stream, settings, proof):
    bedrock = simulate(world, "converse", settings)

    job = world.finish("Hi", model=CLAUDE, stream=stream)

    assert (job["output_text"], job["result"]["model"]) == ('Simulated answer to "Hi". No model was called.', CLAUDE)
    [request] = bedrock.requests
    assert (proof in request.headers["authorization"], request.path.endswith("-stream")) == (True, stream)
    assert (job["usage"]["cost_usd"] > 0, job["usage"]["incomplete"]) == (True, False)


def test_an_uploaded_pdf_reaches_bedrock_whole_and_a_cap_that_the_model_refuses_is_left_out(world, bedrock):
    content = pdf("The fee is 900.")
    part = {"type": "file", "file": {"file_id": Workflows(world).upload("terms.v2.pdf", content)}}
    words = "The maximum tokens you requested exceeds the model limit of 2048."
    bedrock.before("call", Reply({"message": words}, 400, {"x-amzn-errortype": "ValidationException"}))

    job = world.finish(payload={"model": "m", "messages": [{"role": "user", "content": [part]}]}, max_attempts=1)

    sent = json.loads(bedrock.requests[-1].body)
    document = sent["messages"][0]["content"][0]["document"]
    assert (job["status"], sent["inferenceConfig"], "own limit" in job["notes"][0]) == ("completed", {}, True)
    assert (document["name"], base64.b64decode(document["source"]["bytes"])) == ("terms v2 pdf", content)


def first_turn(endpoint):
    return {
        CHAT: asking("claude", tools=TOOLS, reasoning_effort="low"),
        MESSAGES: asking(
            "claude",
            tools=[{"name": "fee", "input_schema": FEE}],
            max_tokens=4000,
            thinking={"type": "enabled", "budget_tokens": 2048},
        ),
        RESPONSES: {
            "model": "claude",
            "input": [USER],
            "tools": [{"type": "function", "name": "fee", "parameters": FEE}],
            "reasoning": {"effort": "low"},
        },
    }[endpoint]


def with_result(endpoint, answer):
    if endpoint == RESPONSES:
        result = {"type": "function_call_output", "call_id": answer["output"][-1]["call_id"], "output": "900"}
        return {"input": [USER, *answer["output"], result]}
    if endpoint == MESSAGES:
        result = {"type": "tool_result", "tool_use_id": answer["content"][-1]["id"], "content": "900"}
        turn = [{"role": "assistant", "content": answer["content"]}, {"role": "user", "content": [result]}]
        return {"messages": [USER, *turn]}
    said = answer["choices"][0]["message"]
    return {"messages": [USER, said, {"role": "tool", "tool_call_id": said["tool_calls"][0]["id"], "content": "900"}]}


@pytest.mark.parametrize("endpoint", [CHAT, RESPONSES, MESSAGES])
@pytest.mark.parametrize("order", [("anthropic", "bedrock"), ("bedrock", "anthropic")], ids="-to-".join)
def test_a_route_falls_back_between_anthropic_and_bedrock_in_a_tool_turn_with_claudes_thinking(world, endpoint, order):
    simulator, models = simulate(world), {"anthropic": "claude-sonnet-4-5", "bedrock": CLAUDE}
    providers = {
        "anthropic": {"base_url": f"{simulator.url}/anthropic/v1", "protocol": "anthropic"},
        "bedrock": {"base_url": f"{simulator.url}/bedrock/v1", "protocol": "converse", "bedrock_region": "us-east-1"},
    }
    route = [{"provider": each, "model": models[each]} for each in order]
    world.configure(providers=providers, routes={"claude": route}, default_provider=order[0])
    simulator.tell(call_tools=True)
    first = world.finish(payload=first_turn(endpoint), endpoint=endpoint, stream=True)
    simulator.tell(down=True, only=order[0])

    second = world.finish(payload=first_turn(endpoint) | with_result(endpoint, first["result"]), endpoint=endpoint)

    assert [job["attempts"][-1]["provider"] for job in (first, second)] == list(order)
    assert (second["status"], '"900"' in second["output_text"], second["notes"]) == ("completed", True, [])
    thought, call = json.loads(simulator.requests[-1].body)["messages"][1]["content"]
    signed = thought["reasoningContent"]["reasoningText"] if order[1] == "bedrock" else thought
    assert (signed["signature"], "Simulated thinking." in signed.values(), "fee" in str(call)) == (
        "simulated",
        True,
        True,
    )


def test_a_model_without_access_or_a_spent_daily_quota_leads_to_the_fallback(world, bedrock):
    for fault, code in [
        ({"deny_model": "m"}, "model_not_found"),
        ({"deny_model": "", "daily_quota": True}, "daily_quota"),
    ]:
        bedrock.tell(**fault)

        job = world.finish(model="smart")

        assert (job["attempts"][0]["error"]["code"], job["attempts"][-1]["provider"]) == (code, "backup")


def test_a_pool_under_the_minimum_takes_flex_or_else_runs_live_with_a_note(world):
    models = dict.fromkeys((NOVA, CLAUDE), PRICES["models"]["m"])
    bedrock = priced_simulator(world, "converse", batch_minimum=100, models=models)

    flex, live = (world.finish(model=each, priority="economy", max_attempts=1) for each in (NOVA, CLAUDE))

    assert flex["usage"]["cost_usd"] == flex["usage"]["saved_usd"] == live["usage"]["cost_usd"] / 2
    assert all("Fewer jobs had gathered" in job["notes"][0] for job in (flex, live))
    assert (bedrock.operations, world.aws.objects(), bedrock.bought("flex").total()) == (["call"] * 2, [], 1)


def test_a_request_with_tools_takes_flex_or_else_runs_live_with_a_note(world, bedrock):
    flex, live = (world.finish(payload=asking(each, tools=TOOLS), priority="economy") for each in (NOVA, CLAUDE))

    assert (bedrock.bought("flex").total(), flex["notes"], "no discount" in live["notes"][0]) == (1, [], True)
    assert bedrock.operations == ["call"] * 2


def test_a_minimum_that_is_higher_than_the_settings_say_loses_nothing(world, bedrock):
    bedrock.tell(batch_minimum=100)

    job = world.finish(priority="economy", max_attempts=1)

    assert (ways(job)[-1], "Fewer" in job["notes"][0], world.aws.objects()) == (("live", "completed"), True, [])


def test_a_batch_lies_in_its_own_folder_until_it_ends_and_a_bad_line_fails_alone(world, bedrock):
    bedrock.tell(reject="bad", batch_seconds=10 * MINUTE)
    [good], [bad] = submit_all(world, 1), submit_all(world, 1, "bad")
    until_sent(world, bedrock)
    [key], create = world.aws.objects(), json.loads(bedrock.requests[0].body)
    assert (key.startswith(layout.BEDROCK_FOLDER), create["roleArn"]) == (True, BATCH_ROLE)

    world.settle()

    assert (ways(world.get(good)), world.aws.objects()) == ([("provider_batch", "completed")], [])
    assert world.get(bad)["error"]["message"] == "Simulated: this request is invalid."


def test_a_line_goes_without_its_cache_markers_and_says_so(world, bedrock):
    bedrock.tell(batch_seconds=10 * MINUTE)
    marked = {"role": "user", "content": [{"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}]}
    job_id = world.submit(payload=asking(CLAUDE, messages=[marked]), priority="economy")
    until_sent(world, bedrock)

    [key] = world.aws.objects()

    assert json.loads(world.service().bucket.get(key))["modelInput"]["messages"][0]["content"] == [{"text": "Hi"}]
    assert "Cache markers" in world.get(job_id)["notes"][0]


def test_a_temperature_that_the_model_refuses_is_left_out_with_a_note(world, bedrock):
    words = "This model doesn't support the temperature field. Remove temperature and try again."
    bedrock.before("call", Reply({"message": words}, 400, {"x-amzn-errortype": "ValidationException"}))

    job = world.finish(payload=asking(temperature=0), max_attempts=1)

    assert (job["status"], b"temperature" in bedrock.requests[-1].body) == ("completed", False)
    assert job["notes"] == ["temperature was left out for m, which refuses it."]


def test_a_full_queue_is_waited_for_with_the_batch_left_whole(world, bedrock):
    bedrock.tell(queue_lines=1)
    submit_all(world, 4)
    wait(world, 5 * MINUTE)
    bedrock.tell(queue_lines=0)

    world.settle()

    assert (bedrock.counts.quota_refusals > 0, bedrock.counts.batches, bedrock.bought("batch").total()) == (True, 1, 4)


def test_results_are_read_on_from_a_cursor(world, bedrock):
    api = world.service().shared(Providers).resolve(None, "main").batches
    body = json.dumps({"messages": [{"role": "user", "content": [{"text": "Hi"}]}]}).encode()
    batch_id = api.submit(Submission("a-1", CHAT, "m", 3), [(str(each), body) for each in (0, 1, 10)], lambda _: None)
    world.clock.advance(MINUTE)
    state = api.poll(batch_id)

    results = list(api.results(state))
    api.cancel(batch_id)

    assert sorted(each.line_id for each in results) == ["0", "1", "10"]
    assert [len(list(api.results(state, each.cursor))) for each in results] == [2, 1, 0]


def test_a_stored_provider_gets_neither_signature_nor_role_at_an_address_of_its_own(world, bedrock):
    own = {"base_url": f"{bedrock.url}/other/v1", "protocol": "converse", "bedrock_region": "us-east-1"}

    for name in ("main", "other"):
        assert world.api.put(f"/v1/providers/{name}", json=own).json()["error"]["code"] == "not_in_file"
    remembered = SentTo.of(Provider(**own)).but(is_guarded=True)
    account = world.service().shared(Providers).follow("default", "other", remembered)
    account.bedrock_control.read(HttpCall("GET", "/model-invocation-jobs"))

    assert [each.headers["authorization"] for each in bedrock.requests] == ["Bearer none"]
    with pytest.raises(RemoteError, match="unsupported"):
        account.batches.submit(Submission("a-1", CHAT, "m", 100), [], lambda _: None)


def test_a_tenants_own_key_never_uses_the_batch_role(world):
    bedrock, acme = priced_simulator(world, "converse", **WITH_KEY), world.member("acme")
    key = {"api_key": "acmes-own-bedrock-key"}
    assert world.api.put("/v1/tenants/acme/provider_keys/main", json=key).is_success

    job = world.finish(client=acme, priority="economy")

    assert (ways(job), bedrock.requests[0].headers["authorization"]) == (
        [("live", "completed")],
        f"Bearer {key['api_key']}",
    )
    priced_simulator(world, "converse")
    assert world.api.put("/v1/tenants/acme/provider_keys/main", json=key).status_code == 400
    account = world.service().shared(Providers).resolve(world.row(job["id"]).tenant, "main")
    with pytest.raises(RemoteError, match="unsupported"):
        account.batches.submit(Submission("a-1", CHAT, "m", 100), [], lambda _: None)


def test_the_doctor_names_a_model_that_the_account_may_not_use(world):
    bedrock = simulate(world, "converse", WITH_KEY | {"models": {NOVA: {}}})
    assert (check_models(world.service(), "main"), "It serves" in check_protocol(world.service(), "main", [])) == (
        f"The account may use m, {NOVA}.",
        True,
    )
    assert bedrock.requests[1].path.endswith("/amazon.nova-2-lite-v1%3A0")
    bedrock.tell(deny_model="nova")

    with pytest.raises(Problem, match=f"^{NOVA} is not authorized"):
        check_models(world.service(), "main")


def test_the_doctor_checks_the_batch_role(world, bedrock, monkeypatch):
    trust = {"Statement": [{"Effect": "Allow", "Principal": {"Service": "bedrock.amazonaws.com"}}]}
    tried = [{"EvalActionName": "s3:PutObject", "EvalDecision": "allowed"}]
    iam = SimpleNamespace(
        get_role=lambda **_: {"Role": {"AssumeRolePolicyDocument": trust}},
        simulate_principal_policy=lambda **_: {"EvaluationResults": tried},
    )
    service, client = world.service(), world.service().client
    monkeypatch.setattr(service, "client", lambda name: iam if name == "iam" else client(name))
    assert ("may assume" in check_batch_role(service, "main"), check_batches(service, "main")) == (
        True,
        "It lists its batches.",
    )

    tried[0]["EvalDecision"] = "implicitDeny"
    with pytest.raises(Problem, match="denied s3:PutObject"):
        check_batch_role(service, "main")
    trust["Statement"][0]["Principal"] = {"AWS": "123456789012"}
    with pytest.raises(Problem, match="may not assume"):
        check_batch_role(service, "main")
    priced_simulator(world, "converse", bedrock_region="eu-west-1")
    with pytest.raises(Problem, match="cannot use the bucket"):
        check_batch_role(world.service(), "main")
