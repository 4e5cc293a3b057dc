"""A job's waits and attempts, as `llmjobs get` shows them."""

from collections import Counter
from typing import TYPE_CHECKING

from llmjobs_cli.terminal import say, say_table

if TYPE_CHECKING:
    from llmjobs.jobs.schemas import AttemptView, JobView, WaitView

_HEADINGS = ("after", "took", "what", "outcome", "status", "cost", "request id")


def time_taken(job: "JobView") -> str | None:
    """An ended job's life, and what it went to, the longest first."""
    if job.ended_at_ms is None or job.created_at_ms is None:
        return None
    life, parts = job.ended_at_ms - job.created_at_ms, Counter[str]()
    for wait in job.waits:
        parts[wait.reason] += wait.duration_ms or 0
    parts["calls"] = life - parts.total()
    shares = ", ".join(f"{name} {_seconds(ms)}" for name, ms in parts.most_common() if ms)
    return f"{_seconds(life)}: {shares}" if shares else _seconds(life)


def show_story(job: "JobView") -> None:
    # A deployment of 0.2 gives only whole seconds.
    created = job.created_at_ms or job.created_at * 1000
    calls = [(each.started_at_ms or each.started_at * 1000, _attempt(each)) for each in job.attempts]
    waits = [(each.started_at_ms, _wait(each)) for each in job.waits]
    if parts := sorted(calls + waits, key=lambda part: part[0]):
        say()
        say_table(_HEADINGS, [(_seconds(start - created), *cells) for start, cells in parts])


def _attempt(attempt: "AttemptView") -> tuple[object, ...]:
    via = "" if attempt.via == "live" else f" ({attempt.via})"
    what = f"attempt {attempt.number}: {attempt.provider}/{attempt.model}{via}{_times(attempt.calls)}"
    outcome = f"{attempt.outcome}: {attempt.error.code}" if attempt.error else attempt.outcome
    cost = f"${attempt.usage.cost_usd:.6f}" if attempt.usage and attempt.usage.cost_usd is not None else None
    return _seconds(attempt.duration_ms), what, outcome, attempt.status_code, cost, attempt.request_id


def _wait(wait: "WaitView") -> tuple[object, ...]:
    return _seconds(wait.duration_ms), f"wait: {wait.reason}{_times(wait.count)}", "", "", "", ""


def _times(count: int) -> str:
    return f", {count} times" if count > 1 else ""


def _seconds(ms: int | None) -> str | None:
    return None if ms is None else f"{ms / 1000:,.3f} s"
