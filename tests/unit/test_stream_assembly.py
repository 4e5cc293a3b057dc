import json
from random import Random

import pytest

from llmjobs.protocols import CHAT, MESSAGES, RESPONSES, format_of, read_answer
from llmjobs.protocols.text import ReasoningFilter, without_reasoning
from tests.support import deltas

FORMATS = {
    CHAT: (deltas.whole_chat, deltas.chat_events),
    RESPONSES: (deltas.whole_response, deltas.response_events),
    MESSAGES: (deltas.whole_message, deltas.message_events),
}


def assembled(endpoint, events):
    stream = format_of(endpoint).assembler()
    for event in events:
        stream.add(json.loads(json.dumps(event)))
    return stream


def calls_of(*parts):
    events = [{"choices": [{"delta": {"tool_calls": [part]}}]} for part in parts]
    calls = assembled(CHAT, events).body()["choices"][0]["message"]["tool_calls"]
    return [(call.get("id"), call["function"]["name"], call["function"]["arguments"]) for call in calls]


def part(call_id, name, arguments):
    return {"index": 0, "id": call_id, "function": {"name": name, "arguments": arguments}}


@pytest.mark.parametrize("endpoint", FORMATS)
def test_however_a_reply_is_cut_into_deltas_it_is_put_together_as_it_was(endpoint):
    make_whole, make_events = FORMATS[endpoint]
    for seed in range(500):
        draw = Random(seed)
        whole = make_whole(draw)

        stream = assembled(endpoint, make_events(draw, whole))

        assert (stream.body(), stream.is_whole()) == (whole, True), seed
        assert "".join(stream.pieces) == (read_answer(endpoint, whole).text or ""), seed


@pytest.mark.parametrize("endpoint", FORMATS)
def test_a_stream_that_stops_before_its_ending_is_never_whole(endpoint):
    make_whole, make_events = FORMATS[endpoint]
    for seed in range(100):
        draw = Random(seed)
        events = make_events(draw, make_whole(draw))
        # The last of chat's events has only the usage, and Anthropic's only says goodbye.
        ending = len(events) - (1 if endpoint == RESPONSES else 2)

        assert not assembled(endpoint, events[: draw.randint(1, ending)]).is_whole(), seed


def test_a_call_whose_id_changes_while_its_name_is_repeated_is_one_call():
    assert calls_of(part("a", "fee", '{"x"'), part("b", "fee", ": 1}")) == [("a", "fee", '{"x": 1}')]


def test_two_calls_of_one_tool_with_no_ids_are_two():
    assert calls_of(part("", "fee", "{}"), part("", "fee", '{"x": 1}')) == [("", "fee", "{}"), ("", "fee", '{"x": 1}')]


def test_a_tools_name_may_come_in_parts():
    assert calls_of(part("a", "late_", ""), part(None, "fee", "{}")) == [("a", "late_fee", "{}")]


@pytest.mark.parametrize(
    "text", ["<think>4 < 5?</think>\n\n900 ", " <think></think><think>b</think>900", "<thin>900", "  900", "<think>9"]
)
def test_live_text_is_the_answers_wherever_a_tag_is_cut(text):
    for seed in range(50):
        live = ReasoningFilter()

        assert "".join(map(live.feed, deltas.cut(Random(seed), text))) == without_reasoning(text), seed
