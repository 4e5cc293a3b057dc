"""The journal in which `llmjobs dev` keeps rows and messages."""

import os
from contextlib import closing

import pytest

from llmjobs_cli.local.journal import ERASE_SECONDS, TIDY_FACTOR, DamagedState, Journal


@pytest.fixture
def path(tmp_path):
    return tmp_path / "journal"


@pytest.fixture
def now():
    return [0]


@pytest.fixture
def journal(path, now):
    with closing(Journal(path, lambda: now[0])) as journal:
        yield journal


def after_a_kill(path, size=None):
    copy = path.with_name("copy")
    copy.write_bytes(path.read_bytes()[:size])
    with closing(Journal(copy)) as journal:
        return {key[0]: value for key, value in journal.items()}


def test_a_commit_cut_at_any_byte_is_whole_or_absent(path, journal):
    journal.put(("a",), "one\n\ud800")
    journal.commit()
    start = path.stat().st_size
    journal.remove(("a",))
    journal.put(("b",), "two")
    journal.compact()
    journal.commit()

    for size in range(start, path.stat().st_size):
        assert after_a_kill(path, size) == {"a": "one\n\ud800"}
    assert after_a_kill(path) == {"b": "two"}


def test_a_damaged_line_is_named_and_not_skipped(path, journal):
    path.write_bytes(path.read_bytes() + b"[[\n[]\n")

    with pytest.raises(DamagedState, match="at line 2"):
        after_a_kill(path)


def test_deleted_text_goes_soon_and_replaced_text_later(path, journal, now):
    def maintain_after(seconds):
        journal.commit()
        now[0] += seconds
        journal.maintain()
        return path.read_text()

    journal.put(("a",), "first")
    journal.put(("a",), "second")
    assert "first" in maintain_after(ERASE_SECONDS)
    assert "first" not in maintain_after(ERASE_SECONDS * TIDY_FACTOR)
    journal.remove(("a",))
    assert "second" not in maintain_after(ERASE_SECONDS)


def test_what_is_committed_during_a_compaction_is_kept_and_what_is_deleted_then_goes_with_the_next(
    path, journal, now, monkeypatch
):
    def write_meanwhile(descriptor):
        journal.remove(("a",))
        journal.put(("b",), "new")
        journal.commit()

    journal.put(("a",), "old")
    journal.commit()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", write_meanwhile)
        journal.compact()

    assert after_a_kill(path) == {"b": "new"}
    now[0] += ERASE_SECONDS
    journal.maintain()
    assert "old" not in path.read_text()
