"""A job's waits, as its view gives them."""

from collections import Counter


def waited(job):
    """The milliseconds for each reason."""
    totals = Counter()
    for wait in job["waits"]:
        totals[wait["reason"]] += wait["duration_ms"]
    return dict(totals)


def assert_adds_up(job):
    parts = [each["duration_ms"] or 0 for each in (*job["waits"], *job["attempts"])]
    assert min(parts, default=0) >= 0
    assert sum(parts) == job["ended_at_ms"] - job["created_at_ms"], job
