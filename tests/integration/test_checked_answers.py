import pytest

from llmjobs.providers import schema_checks
from tests.support.servers import Parts, Reply, chat, delta, error, event, response

SCHEMA = {"type": "object", "properties": {"fee": {"type": "integer"}}, "required": ["fee"]}
TOOL_CALLS = [{"id": "call_1", "type": "function", "function": {"name": "f", "arguments": "{}"}}]


def asking_for(schema=SCHEMA):
    wanted = {"type": "json_schema", "json_schema": {"name": "terms", "schema": schema}}
    return {"model": "m", "messages": [{"role": "user", "content": "Fee?"}], "response_format": wanted}


@pytest.mark.parametrize(
    "text", ['{"fee": 5}', '```json\n{"fee": 5}\n```', '\n```\r\n{"fee": 5}\r\n```\n', '```JSON {"fee": 5}```']
)
def test_json_is_parsed_with_or_without_a_fence(world, text):
    world.provider.play(chat(text))

    job = world.finish(payload=asking_for(), webhook_url=world.hook)

    assert (job["output_json"], job["output_text"]) == ({"fee": 5}, text)
    assert world.events[0]["data"]["output_json"] == {"fee": 5}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("The fee is 5.", "not valid JSON"),
        ('{"fee": "5"}', "at /fee"),
        ("{}", "required"),
        ('{"fee": NaN}', "NaN"),
        (" ", "empty"),
    ],
)
def test_an_invalid_answer_gets_one_more_try_and_is_kept(world, text, cause):
    world.provider.default = chat(text)

    job = world.finish(payload=asking_for())

    assert (job["status"], job["error"]["code"], len(world.provider.requests)) == ("failed", "invalid_output", 2)
    assert cause in job["error"]["message"]
    assert (job["output_text"], job["output_json"], job["usage"]["input_tokens"]) == (text, None, 200)


def test_the_second_try_may_put_it_right(world):
    world.provider.play(chat("Five."), chat('{"fee": 5}'))

    assert world.finish(payload=asking_for())["output_json"] == {"fee": 5}


HOPELESS = {
    "truncated": chat('{"fee": 5', "length"),
    "truncated but parseable": chat('{"fee": 5}', "length"),
    "filtered": chat("", "content_filter"),
    "filtered, in Gemini's words": chat('{"fee": 5}', "content_filter: RECITATION"),
    "filtered, with no message": Reply({"choices": [{"index": 0, "finish_reason": "content_filter: OTHER"}]}),
    "filtered, in Gemini's own API's words": chat('{"fee": 5}', "PROHIBITED_CONTENT"),
    "truncated, in Mistral's": chat('{"fee": 5}', "model_length"),
    "refused": chat(None, refusal="I cannot."),
    "half a tool call": chat(None, "length", tool_calls=TOOL_CALLS),
}


@pytest.mark.parametrize("reply", HOPELESS.values(), ids=HOPELESS)
def test_an_answer_that_would_come_again_is_not_retried(world, reply):
    world.provider.default = reply

    job = world.finish(payload=asking_for())

    assert (job["error"]["code"], job["result"], len(world.provider.requests)) == ("invalid_output", reply.body, 1)


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
@pytest.mark.parametrize("stream", [False, True])
def test_reasoning_is_kept_but_never_passed_off_as_the_answer(world, field, stream):
    whole = chat(None, "length", **{field: "so far"})
    parts = [
        delta(**{field: "so "}),
        delta(**{field: "far"}),
        delta(finish_reason="length"),
        event({"usage": whole.body["usage"]}),
    ]
    world.provider.default = Parts(parts) if stream else whole

    job = world.finish(stream=stream, webhook_url=world.hook)

    assert (job["status"], job["output_text"], len(world.provider.requests)) == ("failed", None, 1)
    assert (job["result"]["choices"][0]["message"][field], job["usage"]["output_tokens"]) == ("so far", 20)
    assert job["finish_reason"] == world.events[0]["data"]["finish_reason"] == "length"


def test_json_may_follow_reasoning_in_think_tags(world):
    text = '<think>Is it {"fee": 4}?\nNo.</think>\n\n```json\n{"fee": 5}\n```'
    world.provider.play(chat(text))

    job = world.finish(payload=asking_for())

    assert (job["output_json"], job["output_text"]) == ({"fee": 5}, '```json\n{"fee": 5}\n```')
    assert job["result"]["choices"][0]["message"]["content"] == text


def test_reasoning_in_think_tags_that_ran_out_of_tokens_is_no_answer(world):
    world.provider.default = chat("<think>The fee might", "length")

    job = world.finish()

    assert (job["status"], job["error"]["code"], len(world.provider.requests)) == ("failed", "invalid_output", 1)


@pytest.mark.parametrize("code", ["json_validate_failed", "tool_use_failed"])
def test_an_answer_that_the_provider_found_invalid_gets_one_more_try(world, code):
    world.provider.default = error(400, "It does not fit.", type="invalid_request_error", code=code)

    job = world.finish(payload=asking_for())

    assert job["error"] == {"code": "invalid_output", "message": "It does not fit."}
    assert (job["result"], job["usage"]["incomplete"], len(world.provider.requests)) == (None, True, 2)


def test_prose_that_reached_its_token_limit_completes_and_says_so(world):
    world.provider.play(chat("The fee", "length"))

    job = world.finish()

    assert (job["status"], job["finish_reason"]) == ("completed", "length")


def test_a_tool_call_is_an_answer_even_when_json_was_asked_for(world):
    world.provider.play(chat("Let me look.", "tool_calls", tool_calls=TOOL_CALLS))

    job = world.finish(payload=asking_for())

    assert (job["status"], job["output_json"]) == ("completed", None)


def test_every_choice_is_checked(world):
    both = chat('{"fee": 5}')
    both.body["choices"] += chat("Five.").body["choices"]
    world.provider.default = both

    assert world.finish(payload=asking_for())["error"]["code"] == "invalid_output"


def test_json_mode_wants_an_object(world):
    world.provider.play(chat("[1]"), chat('{"a": 1}'))

    assert world.finish(payload=asking_for() | {"response_format": {"type": "json_object"}})["output_json"] == {"a": 1}


def test_the_responses_endpoint_is_checked_too(world):
    world.provider.play(response("{}"), response('{"fee": 5}'))
    payload = {
        "model": "m",
        "input": "Fee?",
        "text": {"format": {"type": "json_schema", "name": "t", "schema": SCHEMA}},
    }

    assert world.finish(payload=payload, endpoint="/v1/responses")["output_json"] == {"fee": 5}


def test_commentary_is_no_part_of_the_answer(world):
    [aside], [final] = response("Searching.").body["output"], response('{"fee": 5}').body["output"]
    world.provider.play(response(output=[aside | {"phase": "commentary"}, final | {"phase": "final_answer"}]))
    payload = {"model": "m", "input": "Fee?", "text": {"format": {"type": "json_object"}}}

    job = world.finish(payload=payload, endpoint="/v1/responses")

    assert (job["output_json"], len(job["attempts"])) == ({"fee": 5}, 1)


def test_references_inside_the_schema_are_followed(world):
    world.provider.play(chat('[{"fee": "é"}]'), chat('[{"fee": 5}]'))

    job = world.finish(
        payload=asking_for({"$defs": {"terms": SCHEMA}, "type": "array", "items": {"$ref": "#/$defs/terms"}})
    )

    assert '/0/fee: "é"' in job["attempts"][0]["error"]["message"]
    assert job["output_json"] == [{"fee": 5}]


def test_a_remote_reference_is_refused_and_never_fetched(world):
    reply = world.api.post("/v1/jobs", json={"payload": asking_for({"$ref": f"{world.receiver.url}/schema"})})

    assert (reply.status_code, reply.json()["error"]["param"]) == (400, "payload.response_format.json_schema.schema")
    assert world.receiver.requests == []


def test_a_faulty_schema_is_refused_with_the_place_of_its_fault(world):
    reply = world.api.post("/v1/jobs", json={"payload": asking_for({"properties": {"fee": {"type": "text"}}})})

    assert reply.status_code == 400
    assert 'at /properties/fee/type: "text"' in reply.json()["error"]["message"]


def test_a_schema_that_takes_for_ever_fails_only_its_own_job(world, monkeypatch):
    monkeypatch.setattr(schema_checks, "CHECK_SECONDS", 0.3)
    doubling = {f"d{level}": {"allOf": [{"$ref": f"#/$defs/d{level + 1}"}] * 2} for level in range(60)}
    world.provider.default = chat('"a"')

    job = world.finish(
        payload=asking_for({"$defs": doubling | {"d60": {"type": "string"}}, "$ref": "#/$defs/d0"}), max_attempts=1
    )

    assert "could not be checked" in job["error"]["message"]


def test_a_response_that_is_incomplete_for_another_reason_says_which(world):
    details = {"reason": "reasoning_deadline_exceeded"}
    world.provider.default = response("The fee", "incomplete", incomplete_details=details)

    job = world.finish(endpoint="/v1/responses")

    seen = world.api.get(f"/v1/responses/{job['id'].replace('job_', 'resp_')}").json()
    assert (job["error"]["code"], job["finish_reason"]) == ("invalid_output", "reasoning_deadline_exceeded")
    assert (seen["status"], seen["incomplete_details"], len(job["attempts"])) == ("incomplete", details, 1)


@pytest.mark.parametrize("store", [None, False])
def test_reasoning_is_carried_into_the_next_turn_though_the_caller_did_not_ask_for_it(world, store):
    def thinks(request):
        sealed = {"encrypted_content": "c2VhbGVk"} if request.json.get("include") else {}
        call = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "fee", "arguments": "{}"}
        return response(output=[{"type": "reasoning", "id": "rs_1", "summary": []} | sealed, call])

    world.provider.play(thinks)
    asked = {"model": "gpt-5" if store is False else "m", "input": "Fee?", "store": store}
    first = world.finish(endpoint="/v1/responses", payload=asked)

    world.finish(endpoint="/v1/responses", payload=asked | {"previous_response_id": first["id"]})

    assert world.provider.requests[1].json["input"][1:3] == first["result"]["output"]


def test_a_strict_tool_whose_schema_is_faulty_is_refused(world):
    tools = [{"type": "function", "function": {"name": "f", "strict": True, "parameters": {"type": "text"}}}]

    reply = world.api.post("/v1/jobs", json={"payload": asking_for() | {"tools": tools}})

    assert reply.json()["error"]["param"] == "payload.tools.0.function.parameters"
