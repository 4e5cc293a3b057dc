"""From a provider's body to a verdict, without the engine around it."""

import base64
import json
import struct
import threading
from typing import Literal

import pydantic
import pytest

from llmjobs.config import Provider
from llmjobs.outcome import Outcome
from llmjobs.protocols import CHAT, EMBEDDINGS, MESSAGES, RESPONSES, format_of, read_answer
from llmjobs.protocols.prompts import Measured
from llmjobs.providers import judge, schema_checks
from llmjobs.providers.replies import Reply
from tests.support.servers import chat, response

FEE = {"type": "object", "properties": {"fee": {"type": "integer"}}, "required": ["fee"]}
TEXT_ENDPOINTS = [CHAT, RESPONSES, MESSAGES]


def message(*blocks, stop_reason="end_turn", **fields):
    content = [{"type": "text", "text": each} if isinstance(each, str) else each for each in blocks]
    usage = {"input_tokens": 100, "output_tokens": 20}
    return {"type": "message", "content": content, "stop_reason": stop_reason, "usage": usage} | fields


def saying(endpoint, text):
    return {CHAT: chat(text).body, RESPONSES: response(text).body, MESSAGES: message(text)}[endpoint]


def calling(endpoint, arguments, name="fee"):
    call = {"name": name, "arguments": arguments}
    return {
        CHAT: chat(None, "tool_calls", tool_calls=[{"id": "a", "type": "function", "function": call}]).body,
        RESPONSES: response(output=[{"type": "function_call", "call_id": "a"} | call]).body,
        MESSAGES: message({"type": "tool_use", "id": "a", "name": name, "input": arguments}, stop_reason="tool_use"),
    }[endpoint]


def with_tool(endpoint, strict):
    tool = {"name": "fee", "strict": strict, "input_schema" if endpoint == MESSAGES else "parameters": FEE}
    return {"tools": [{"type": "function"} | ({"function": tool} if endpoint == CHAT else tool)]}


def wanting(endpoint, schema=FEE):
    wanted = {"type": "json_schema", "schema": schema}
    return {
        CHAT: {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}},
        RESPONSES: {"text": {"format": wanted}},
        MESSAGES: {"output_config": {"format": wanted}},
    }[endpoint]


def judged(endpoint, body, prompt="Fee?", **fields):
    provider = Provider(base_url="http://127.0.0.1", protocol="anthropic" if endpoint == MESSAGES else "openai")
    payload = format_of(endpoint).payload_for("m", prompt) | fields
    outcome, answer = judge.read_reply(Reply(200, content=bytearray(json.dumps(body).encode())), provider, endpoint, 0)
    if answer and judge.needs_check(endpoint, payload):
        return judge.check_answer(outcome, answer, endpoint, payload, "acme")[0]
    return outcome


@pytest.mark.parametrize("endpoint", TEXT_ENDPOINTS)
class TestOnEveryEndpoint:
    @pytest.mark.parametrize(
        ("arguments", "strict", "verdict"),
        [
            ('{"fee": 900, "party": "Nor', False, "invalid_output"),
            ("[900]", False, "invalid_output"),
            ("", False, "invalid_output"),
            ('{"fee": "900"}', True, "invalid_output"),
            ('{"fee": "900"}', False, "completed"),
            ('{"fee": 900}', True, "completed"),
        ],
    )
    def test_a_tool_call_is_checked(self, endpoint, arguments, strict, verdict):
        assert judged(endpoint, calling(endpoint, arguments), **with_tool(endpoint, strict)).verdict == verdict

    def test_a_tool_that_takes_nothing_may_be_given_nothing_but_needs_a_name(self, endpoint):
        assert judged(endpoint, calling(endpoint, "", "now")).verdict == "completed"
        assert judged(endpoint, calling(endpoint, "{}", "")).verdict == "invalid_output"

    @pytest.mark.parametrize(
        "reasoning",
        ["<think>Is it 4?</think>", "Is it {4}?\n</think>\n\n", "[THINK]4?[/THINK]", "<thought>4</thought>"],
    )
    def test_reasoning_is_never_the_answer(self, endpoint, reasoning):
        body = saying(endpoint, reasoning + '{"fee": 900}')
        answer = read_answer(endpoint, body, wants_json=True)

        assert judged(endpoint, body, **wanting(endpoint)).verdict == "completed"
        assert (answer.text, answer.json, answer.value) == ('{"fee": 900}', {"fee": 900}, {"fee": 900})
        assert "only reasoning" in judged(endpoint, saying(endpoint, reasoning)).message

    @pytest.mark.parametrize(
        "text",
        [
            '{"tag": "a</think>b"}',
            "Close it with `</think>`.",
            "The tag </think> ends it.",
            "Write <think>so</think> first.",
            "Like so:\n```\n</think>\n```",
        ],
    )
    def test_an_answer_about_the_tag_is_left_whole(self, endpoint, text):
        assert read_answer(endpoint, saying(endpoint, text)).text == text

    @pytest.mark.parametrize("label", [None, ""])
    def test_a_whole_answer_needs_no_label(self, endpoint, label):
        bodies = {CHAT: chat("Five.", label).body, RESPONSES: response(status=label).body}

        assert judged(endpoint, bodies.get(endpoint) or message("Five.", stop_reason=label)).verdict == "completed"

    @pytest.mark.parametrize(
        ("counted", "code"), [(4096, "context_length_exceeded"), (21_000, None), (0, None), (7, None)]
    )
    def test_a_prompt_that_the_provider_cut_is_not_answered(self, endpoint, counted, code):
        usage = {"prompt_tokens" if endpoint == CHAT else "input_tokens": counted}

        assert judged(endpoint, saying(endpoint, "Five.") | {"usage": usage}, "The fee is due. " * 4000).code == code


def test_a_turn_that_the_provider_dropped_is_a_cut_prompt():
    turns = [{"role": "user", "content": "The fee is due. " * 4000}, {"role": "user", "content": "When?"}]

    assert judged(CHAT, chat().body, messages=turns).code == "context_length_exceeded"


def test_a_prompt_that_was_cached_or_may_be_shortened_is_not_cut():
    long, usage = "The fee is due. " * 4000, {"input_tokens": 400, "output_tokens": 2}
    cached = message("Five.", usage=usage | {"cache_read_input_tokens": 20_000})

    assert judged(MESSAGES, cached, long).verdict == "completed"
    assert judged(RESPONSES, response(usage=usage).body, long, truncation="auto").verdict == "completed"


@pytest.mark.parametrize("reason", ["stop", "eos", "END_TURN", "stop_sequence", "COMPLETE"])
def test_a_known_good_ending_completes(reason):
    assert judged(CHAT, chat("Five.", reason).body).verdict == "completed"


@pytest.mark.parametrize(
    "reason", ["guardrail_intervened", "content_filtered", "LANGUAGE", "OTHER", "new", "tool_calls"]
)
def test_any_other_ending_does_not(reason):
    assert judged(CHAT, chat("The fee", reason).body).verdict == "invalid_output"


@pytest.mark.parametrize("reason", ["refusal", "pause_turn", "schema_enforcement_failed", "new", "tool_use"])
def test_nor_does_it_in_anthropics_words(reason):
    assert judged(MESSAGES, message("The fee", stop_reason=reason)).verdict == "invalid_output"


def test_a_gateways_stop_does_not_hide_the_models_own_ending():
    body = chat("The fee").body
    body["choices"][0]["native_finish_reason"] = "RECITATION"

    assert judged(CHAT, body).finish_reason == "content_filter"


@pytest.mark.parametrize("last", [{"type": "compaction", "encrypted_content": "x"}, {"type": "web_search_call"}])
def test_an_item_after_the_message_does_not_turn_the_checks_off(last):
    prose = response(output=[*response("Five.").body["output"], last]).body

    assert "not valid JSON" in judged(RESPONSES, prose, **wanting(RESPONSES)).message
    assert judged(RESPONSES, response(output=[last]).body).message == "The answer is empty."


@pytest.mark.parametrize(
    "fee",
    [{"type": "integer"}, {"enum": [1, 2]}, {"$ref": "#/$defs/fee"}, {"anyOf": [{"type": "integer"}]}, {"const": 1}],
)
def test_null_fits_where_the_schema_says_nullable(fee):
    def verdict(text, **marks):
        schema = {"$defs": {"fee": {"type": "integer"}}, "items": {"properties": {"nullable": fee | marks}}}
        return judged(CHAT, chat(text).body, **wanting(CHAT, schema)).verdict

    assert verdict('[{"nullable": null}, {"nullable": 1}]', nullable=True) == "completed"
    assert verdict('[{"nullable": null}]') == verdict('[{"nullable": "1"}]', nullable=True) == "invalid_output"


def vectors(*embeddings, indexes=None):
    return {"data": [{"index": (indexes or range(9))[n], "embedding": each} for n, each in enumerate(embeddings)]}


def packed(*numbers):
    return base64.b64encode(struct.pack(f"<{len(numbers)}f", *numbers)).decode()


UNUSABLE_VECTORS = {
    "one is missing": vectors([1, 2]),
    "one too many": vectors([1, 2], [3, 4], [5, 6]),
    "an index twice": vectors([1, 2], [3, 4], indexes=[1, 1]),
    "empty": vectors([1, 2], []),
    "not a number": vectors([1, 2], [3, None]),
    "not a number, packed": vectors(packed(1, 2), packed(3, float("nan"))),
    "zeros": vectors([1, 2], [0, 0]),
    "another size than asked for": vectors([1, 2, 3], [4, 5, 6]),
}


@pytest.mark.parametrize("body", UNUSABLE_VECTORS.values(), ids=UNUSABLE_VECTORS)
def test_each_input_needs_one_usable_vector(body):
    assert judged(EMBEDDINGS, body, input=["a", "b"], dimensions=2).verdict == "invalid_output"


def test_vectors_are_read_in_the_order_of_the_inputs():
    body = vectors(packed(3, 4), packed(1, 2), indexes=[1, 0])

    assert judged(EMBEDDINGS, body, input=[[7, 8], [9]], dimensions=2).verdict == "completed"
    assert read_answer(EMBEDDINGS, body).value == [packed(1, 2), packed(3, 4)]
    assert judged(EMBEDDINGS, vectors([1, 2]), input=[7, 8, 9]).verdict == "completed"


@pytest.mark.parametrize("text", ["अनुबंध की अवधि पाँच वर्ष है। " * 2400, "Срок договора составляет пять лет. " * 3000])
def test_a_prompts_least_size_does_not_grow_with_its_alphabet_or_its_answer(text):
    assert Measured("/v1/responses", {"input": text, "max_tokens": 16_384}).least_tokens == len(text.split())


class Clause(pydantic.BaseModel):
    risk: Literal["low", "high"]
    parts: list["Clause"]
    replaces: "Clause | None" = None


class Contract(pydantic.BaseModel):
    clauses: list[Clause]


@pytest.mark.parametrize(("risk", "verdict"), [("low", "completed"), ("none", "invalid_output")])
def test_an_ordinary_schema_with_references_starts_no_process(monkeypatch, risk, verdict):
    monkeypatch.setattr(schema_checks, "run_in_child", lambda *_, **__: pytest.fail("a process was started"))
    text = json.dumps({"clauses": [{"risk": "high", "parts": [{"risk": risk, "parts": []}] * 5}] * 100})

    assert judged(CHAT, chat(text).body, **wanting(CHAT, Contract.model_json_schema())).verdict == verdict


def test_a_schema_that_doubles_with_the_depth_of_the_answer_is_checked_in_a_process(monkeypatch):
    monkeypatch.setattr(schema_checks, "run_in_child", lambda *_, **__: b'["by the child", null]')
    schema = {"items": {"allOf": [{"$ref": "#"}] * 2}}

    assert "by the child" in judged(CHAT, chat("[" * 20 + "]" * 20).body, **wanting(CHAT, schema)).message


def test_tenants_take_turns_at_slow_checks():
    turns, order, threads = schema_checks.Turns(), [], []
    in_line, wait_for = threading.Semaphore(0), turns._changed.wait_for
    turns._changed.wait_for = lambda ready: (in_line.release(), wait_for(ready))

    def check(tenant):
        with turns.taken_by(tenant):
            order.append(tenant)

    with turns.taken_by("a"):
        in_line.acquire()
        for tenant in "aaabcb":
            threads.append(threading.Thread(target=check, args=(tenant,)))
            threads[-1].start()
            assert in_line.acquire(timeout=10)
    for thread in threads:
        thread.join(10)

    assert "".join(order) == "bcabaa"


TOPIC = {"enum": ["Billing question", "Refund", "IT", "it"]}
TICKET = {
    "type": "object",
    "properties": {
        "topics": {"type": "array", "items": {"anyOf": [{"$ref": "#/$defs/topic"}, {"type": "null"}]}},
        "kind": {"const": "Support ticket"},
        "title": {"anyOf": [TOPIC, {"type": "string"}]},
    },
    "$defs": {"topic": TOPIC},
}


def amended(endpoint, body, **fields):
    """The verdict, and the first choice of the answer that is kept in the place of `body`."""
    payload = format_of(endpoint).payload_for("m", "Topic?") | fields
    outcome, kept = judge.check_answer(Outcome(verdict="completed"), json.dumps(body).encode(), endpoint, payload, "a")
    return outcome.verdict, kept and format_of(endpoint).choices(json.loads(kept))[0]


@pytest.mark.parametrize("endpoint", TEXT_ENDPOINTS)
def test_a_value_in_another_letter_case_gets_the_schemas_spelling_and_free_text_keeps_its_own(endpoint):
    given = {"topics": ["Billing Question", None, "it"], "kind": "support Ticket", "title": "REFUND"}
    right = {"topics": ["Billing question", None, "it"], "kind": "Support ticket", "title": "REFUND"}
    tool = json.loads(json.dumps(with_tool(endpoint, strict=True)).replace(json.dumps(FEE), json.dumps(TICKET)))

    _, said = amended(endpoint, saying(endpoint, f"```json\n{json.dumps(given)}\n```"), **wanting(endpoint, TICKET))
    _, called = amended(endpoint, calling(endpoint, given if endpoint == MESSAGES else json.dumps(given)), **tool)

    [arguments] = (each.arguments for each in called.tool_calls)
    assert json.loads(said.text.strip("`json")) == right
    assert (arguments if endpoint == MESSAGES else json.loads(arguments)) == right


@pytest.mark.parametrize("given", [{"topics": ["It"]}, {"topics": ["Billing"]}, {"topics": ["REFUND"], "title": 5}])
def test_a_spelling_is_not_guessed_and_hides_no_other_fault(given):
    assert amended(CHAT, saying(CHAT, json.dumps(given)), **wanting(CHAT, TICKET)) == ("invalid_output", None)


def test_a_slow_schema_is_respelled_too():
    schema = TICKET | {"unevaluatedProperties": False}

    assert (
        amended(CHAT, saying(CHAT, '{"topics":["REFUND"]}'), **wanting(CHAT, schema))[1].text == '{"topics":["Refund"]}'
    )


ZERO_CALL = {"index": 0, "id": "", "type": "function", "function": {"name": "", "arguments": ""}}
ZEROS = {"function_call": ZERO_CALL["function"], "tool_calls": [ZERO_CALL], "audio": {"id": "", "expires_at": 0}}
ZERO_ERROR = {"error": {"message": "", "type": "", "code": 0}}


def test_a_field_of_zero_values_is_an_absent_one():
    real = {"id": "a", "function": {"name": "fee", "arguments": "[]"}, "custom": {"name": "", "input": ""}}

    assert judged(CHAT, chat("Five.", **ZEROS).body | ZERO_ERROR).verdict == "completed"
    assert judged(RESPONSES, response("Five.").body | ZERO_ERROR).verdict == "completed"
    assert judged(CHAT, chat("", **ZEROS).body).message == "The answer is empty."
    assert "not a JSON object" in judged(CHAT, chat(None, tool_calls=[real]).body).message


def test_zero_values_in_a_stream_neither_end_it_nor_erase_its_usage():
    stream, zero_usage = format_of(CHAT).assembler(), {"usage": {"prompt_tokens": 0, "completion_tokens": 0}}
    stream.add({"choices": [{"delta": {"content": "Five."} | ZEROS}], "usage": {"prompt_tokens": 9}} | ZERO_ERROR)
    stream.add({"choices": [{"delta": dict(ZEROS), "finish_reason": "stop"}]} | zero_usage)

    outcome, _ = judge.read_reply(Reply(200, stream=stream), Provider(base_url="http://127.0.0.1"), CHAT, 0)

    assert (outcome.verdict, outcome.tally.input) == ("completed", 9)
