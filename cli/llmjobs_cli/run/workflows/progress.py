"""Progress by step, on standard error: a bar for each in a terminal, and a line now and then anywhere else."""

import time
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from llmjobs.workflows.schemas import StepStatus, StepView, WorkflowView
from llmjobs_cli.terminal import harmless, note

_LINE_SECONDS = 10


class StepBars:
    def __init__(self, steps: Iterable[str]) -> None:
        self._console = Console(stderr=True)
        self._progress = Progress(
            TextColumn("{task.fields[step]}", markup=False),
            BarColumn(),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            disable=not self._console.is_terminal,
        )
        self._tasks = {name: self._progress.add_task("", total=None, step=name) for name in steps}
        self._next_line = time.monotonic() + 1

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._progress.stop()

    def show(self, workflows: Collection[WorkflowView]) -> None:
        """The sums over all of them. A map's total grows as each of them reaches it."""
        lines, waits = [], Counter(each.waiting_for for each in workflows if each.waiting_for)
        for name, task in self._tasks.items():
            steps = [each.steps[name] for each in workflows]
            done = sum(step.counts.completed + step.counts.failed for step in steps)
            total, text = sum(step.counts.total for step in steps), _words(steps)
            if waits and any(step.status is StepStatus.IN_PROGRESS for step in steps):
                text += harmless(f", waiting for {waits.most_common(1)[0][0]}")
            self._progress.update(task, completed=done, total=total or 1, description=text)
            lines.append(f"{name}: {text}")
        if not self._console.is_terminal and time.monotonic() >= self._next_line:
            self._next_line = time.monotonic() + _LINE_SECONDS
            note("; ".join(lines))


def _words(steps: list[StepView]) -> str:
    completed, failed, total = (
        sum(getattr(step.counts, name) for step in steps) for name in ("completed", "failed", "total")
    )
    if not total:
        return Counter(step.status.value for step in steps).most_common(1)[0][0] if steps else "queued"
    return f"{completed:,} of {total:,}" + f", {failed:,} failed" * bool(failed)
