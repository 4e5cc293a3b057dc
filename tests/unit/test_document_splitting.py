import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llmjobs.documents.splitting import split_text
from llmjobs.tokens import count_tokens

TEXTS = st.lists(st.sampled_from(["\n\n", "\n", " ", ". ", "。", "fee", "契約", "🙂", "x" * 40]), max_size=80).map(
    "".join
)


@settings(derandomize=True, deadline=None)
@given(TEXTS, st.integers(3, 40))
def test_every_part_fits_and_nothing_is_lost(text, max_tokens):
    parts = split_text(text, max_tokens)

    assert "".join(parts) == text
    assert all(part and count_tokens(part) <= max_tokens for part in parts)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("ab. ", min_size=1, max_size=24), min_size=1))
def test_a_paragraph_that_fits_in_a_part_is_never_cut(paragraphs):
    parts = split_text("\n\n".join(paragraphs), 20)

    assert [each for part in parts for each in part.removesuffix("\n\n").split("\n\n")] == paragraphs


def test_a_long_table_is_cut_between_rows_and_keeps_its_heading():
    row = "| pen | 2.50 |\n"

    assert split_text("Prices\n\n" + row * 5, count_tokens(row * 3)) == ["Prices\n\n" + row * 2, row * 3]


def test_a_long_line_is_cut_after_a_sentence_or_else_a_word():
    assert split_text("The fee is due. It is nine hundred euros", 7) == ["The fee is due. ", "It is nine hundred euros"]
    assert split_text("one two six ten " * 2, 4) == ["one two six ten one ", "two six ten "]


def test_a_part_must_have_room_for_a_character():
    with pytest.raises(ValueError, match="at least 3"):
        split_text("🙂", 1)
