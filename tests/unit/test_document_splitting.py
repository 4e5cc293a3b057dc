import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llmjobs.documents.splitting import BYTES_PER_TOKEN, split_text

TEXTS = st.lists(st.sampled_from(["\n\n", "\n", " ", ". ", "。", "fee", "契約", "🙂", "x" * 40]), max_size=80).map(
    "".join
)


@settings(derandomize=True, deadline=None)
@given(TEXTS, st.integers(2, 40))
def test_every_part_fits_and_nothing_is_lost(text, max_tokens):
    parts = split_text(text, max_tokens)

    assert "".join(parts) == text
    assert all(0 < len(part.encode()) <= max_tokens * BYTES_PER_TOKEN for part in parts)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("ab. ", min_size=1, max_size=58), min_size=1))
def test_a_paragraph_that_fits_in_a_part_is_never_cut(paragraphs):
    parts = split_text("\n\n".join(paragraphs), 20)

    assert [each for part in parts for each in part.removesuffix("\n\n").split("\n\n")] == paragraphs


def test_a_long_table_is_cut_between_rows_and_keeps_its_heading():
    row = "| pen | 2.50 |\n"

    assert split_text("Prices\n\n" + row * 5, 15) == ["Prices\n\n" + row * 2, row * 3]


def test_a_long_line_is_cut_after_a_sentence_or_else_a_word():
    assert split_text("The fee is due. It is nine hundred euros", 7) == [
        "The fee is due. ",
        "It is nine hundred ",
        "euros",
    ]


def test_a_part_must_have_room_for_a_character():
    with pytest.raises(ValueError, match="at least 2"):
        split_text("🙂", 1)
