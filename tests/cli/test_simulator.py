import json
from datetime import date
from typing import Annotated, Literal

import jsonschema_rs
import openai
import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import BaseModel, Field, TypeAdapter

from llmjobs_cli.errors import CommandError
from llmjobs_cli.simulator.behaviour import parse_settings
from llmjobs_cli.simulator.schema_example import example_of
from tests.support.simulator_client import MESSAGES, Simulator, events_of


@pytest.fixture
def simulator():
    return Simulator()


def test_a_chat_answer_says_it_is_simulated_and_streams_the_same_text(simulator):
    whole = ChatCompletion.model_validate(simulator.chat().json())
    streamed = simulator.chat(stream=True, stream_options={"include_usage": True})
    *chunks, last = map(ChatCompletionChunk.model_validate, events_of(streamed))

    assert whole.choices[0].message.content.startswith('Simulated answer to "Name three rivers."')
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == whole.choices[0].message.content
    assert chunks[-1].choices[0].finish_reason == "stop"
    assert last.usage == whole.usage
    assert simulator.counts["answers_by_prompt"] == {"Name three rivers.": 2}


def test_a_response_and_its_stream_fit_the_sdk_models(simulator):
    request = {"model": "m", "input": "Hello"}
    whole = Response.model_validate(simulator.http.post("/v1/responses", json=request).json())
    streamed = simulator.http.post("/v1/responses", json=request | {"stream": True})
    events = TypeAdapter(list[ResponseStreamEvent]).validate_python(events_of(streamed))

    assert "Simulated" in whole.output_text
    assert "".join(event.delta for event in events if event.type.endswith("text.delta")) == whole.output_text
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert events[-1].response.usage == whole.usage


def test_equal_texts_get_equal_embeddings(simulator):
    # The SDK asks for base64, which its own types do not allow.
    lenient = openai.OpenAI(base_url="http://127.0.0.1/v1", api_key="none", http_client=simulator.http)
    first, second, third = lenient.embeddings.create(model="m", input=["a", "b", "a"], dimensions=5).data

    assert first.embedding == third.embedding != second.embedding
    assert len(first.embedding) == 5


def test_a_low_token_cap_truncates_the_answer(simulator):
    [choice] = simulator.chat(max_tokens=3).json()["choices"]

    assert (choice["message"]["content"], choice["finish_reason"]) == ("Simulated an", "length")


class Clause(BaseModel):
    title: str
    parts: list["Clause"]
    parent: "Clause | None"


class Contract(BaseModel):
    kind: Literal["lease", "licence"]
    signed: date
    code: Annotated[str, Field(pattern=r"^[A-Z]{2}-\d{4}$")]
    share: Annotated[float, Field(gt=0, lt=1)]
    parties: Annotated[list[str], Field(min_length=2)]
    clauses: list[Clause]


def test_both_endpoints_answer_the_sdks_parse(simulator):
    chat = simulator.sdk.chat.completions.parse(model="m", messages=MESSAGES, response_format=Contract)
    response = simulator.sdk.responses.parse(model="m", input="Hello", text_format=Contract)

    assert chat.choices[0].message.parsed == response.output_parsed
    assert response.output_parsed.parties[0] == "simulated"


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "integer", "exclusiveMinimum": 10, "multipleOf": 5},
        {"type": "integer", "exclusiveMaximum": -3},
        {"type": "number", "exclusiveMinimum": 0},
        {"type": ["null", "string"], "minLength": 20},
        {"type": "string", "maxLength": 2},
        {"type": "array", "items": {"type": "integer"}, "minItems": 3, "uniqueItems": True},
        {"type": "array", "maxItems": 0},
        {"type": "array", "prefixItems": [{"const": 1}, {"type": "boolean"}], "items": False},
        {"allOf": [{"properties": {"a": {"type": "null"}}, "required": ["a"]}, {"required": ["b"]}]},
        {"type": "object", "properties": {"next": {"$ref": "#"}}},
        {"oneOf": [{"type": "string", "format": "uuid"}, {"type": "integer"}]},
    ],
    ids=json.dumps,
)
def test_an_example_fits_its_schema(schema):
    jsonschema_rs.validate(schema, example_of(schema), validate_formats=True)


def test_a_limit_enforced_per_second_refuses_a_burst_until_time_passes(simulator):
    simulator.tell("requests_per_minute=120")

    assert simulator.statuses(3) == [200, 200, 429]
    headers = simulator.chat().headers
    assert (headers["retry-after"], headers["x-ratelimit-limit-requests"]) == ("1", "120")
    assert simulator.chat(provider="b").status_code == 200
    simulator.now += 0.5
    assert simulator.statuses(2) == [200, 429]
    assert simulator.counts["rate_limited"] == 3


def test_a_token_limit_enforced_per_minute_can_refuse_without_any_hint(simulator):
    tokens = simulator.chat().json()["usage"]["total_tokens"]
    simulator.tell(f"tokens_per_minute={3 * tokens}", "enforce=minute", "limit_headers=no", "retry_after=no")

    assert simulator.statuses(4) == [200, 200, 200, 429]
    assert set(simulator.chat().headers) == {"content-length", "content-type", "x-request-id"}


def test_an_outage_ends_by_itself_and_can_spare_other_providers(simulator):
    simulator.tell("down=1", "down_status=529", "only=a")

    assert (simulator.chat().status_code, simulator.chat(provider="b").status_code) == (529, 200)
    simulator.now += 1
    assert simulator.chat().status_code == 200
    assert simulator.counts["into_outage"] == 1


def test_an_outage_without_a_length_lasts_until_told(simulator):
    simulator.tell("down=yes")
    simulator.now += 10**6
    assert simulator.chat().status_code == 503

    simulator.tell("down=no")
    assert simulator.chat().status_code == 200


def test_flakiness_repeats_with_its_seed_and_cuts_streams(simulator):
    def outcomes():
        simulator.tell("flaky=0.5", "seed=7")
        replies = [simulator.chat(stream=True) for _ in range(20)]
        return [(reply.status_code, "[DONE]" in reply.text) for reply in replies]

    first = outcomes()

    assert set(first) == {(200, True), (200, False), (500, False)}
    assert simulator.counts["cut_streams"] == first.count((200, False))
    assert simulator.counts["answered"] == first.count((200, True))
    assert outcomes() == first


@pytest.mark.parametrize("body", [b"", b"[]", b'{"model": "m"}', b'{"model": "m", "messages": []}'])
def test_a_malformed_call_is_a_400(simulator, body):
    assert simulator.http.post("/v1/chat/completions", content=body).status_code == 400


@pytest.mark.parametrize("cap", ["200", 200.5])
def test_a_token_cap_that_is_no_integer_is_named(simulator, cap):
    reply = simulator.chat(max_tokens=cap)

    assert reply.status_code == 400
    assert "max_tokens must be an integer" in reply.json()["error"]["message"]


@pytest.mark.parametrize("word", ["latency=3-1", "latency=soon", "flaky=2", "speed=1", "down", "fail=everything"])
def test_a_bad_setting_is_named(word):
    with pytest.raises(CommandError, match=f"^{word.partition('=')[0]}: "):
        parse_settings([word])


@pytest.mark.parametrize(("counted", "statuses"), [("answer", [200, 200, 200]), ("max_tokens", [200, 200, 429])])
def test_a_token_limit_counts_the_answer_or_the_cap(simulator, counted, statuses):
    simulator.tell("tokens_per_minute=2100", "enforce=minute", f"count_tokens={counted}")

    assert simulator.statuses(3, max_tokens=1000) == statuses


WEATHER = {"name": "weather", "parameters": {"type": "object", "properties": {"city": {"type": "string"}}}}


def test_a_tool_is_called_when_the_request_insists_whole_or_streamed(simulator):
    chat = {"model": "m", "messages": MESSAGES, "tools": [{"type": "function", "function": WEATHER | {"strict": True}}]}
    response = {"model": "m", "input": "Hi", "tools": [{"type": "function"} | WEATHER], "tool_choice": "required"}

    assert simulator.sdk.chat.completions.create(**chat).choices[0].finish_reason == "stop"
    [whole] = simulator.sdk.chat.completions.create(**chat, tool_choice="required").choices
    with simulator.sdk.chat.completions.stream(**chat, tool_choice="required") as stream:
        [streamed] = stream.get_final_completion().choices
    with simulator.sdk.responses.stream(**response) as stream:
        pieces = [event.delta for event in stream if event.type.endswith("arguments.delta")]
        [item] = stream.get_final_response().output

    calls = [whole.message.tool_calls[0].function, streamed.message.tool_calls[0].function, item]
    assert {(call.name, call.arguments) for call in calls} == {("weather", '{"city": "simulated"}')}
    assert "".join(pieces) == item.arguments
    assert whole.finish_reason == streamed.finish_reason == "tool_calls"


def test_a_failed_call_is_not_sold_and_one_whose_reply_is_lost_is(simulator):
    simulator.tell("fail=call:2", "lose_reply=call")

    assert simulator.statuses(4) == [500, 500, 504, 200]
    assert simulator.counts["answers_by_tier"] == {"standard": {"Name three rivers.": 2}}


@pytest.mark.parametrize(("flex", "status"), [("yes", 200), ("busy", 429), ("no", 400)])
def test_flex_is_sold_or_refused_apart_from_the_standard_tier(simulator, flex, status):
    simulator.tell(f"flex={flex}")

    reply = simulator.chat(service_tier="flex")

    assert (reply.status_code, reply.json().get("service_tier")) == (status, "flex" if status == 200 else None)
    assert simulator.chat().json()["service_tier"] == "default"
    assert set(simulator.counts["answers_by_tier"]) == ({"flex", "standard"} if status == 200 else {"standard"})
