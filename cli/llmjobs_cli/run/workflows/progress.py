"""Progress by step, on standard error: a bar for each in a terminal, and a line now and then anywhere else."""

from collections import Counter
from collections.abc import Collection, Iterable

from llmjobs.tables.cells import harmless
from llmjobs.workflows.schemas import StepStatus, StepView, WorkflowView
from llmjobs_cli.run.progress import Display


class StepBars(Display):
    def __init__(self, steps: Iterable[str]) -> None:
        super().__init__()
        self._tasks = {name: self._progress.add_task("", total=None, label=name) for name in steps}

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
        self._instead_of_bars("; ".join(lines))


def _words(steps: list[StepView]) -> str:
    completed, failed, cancelled, total = (
        sum(getattr(step.counts, name) for step in steps) for name in ("completed", "failed", "cancelled", "total")
    )
    if not total:
        return Counter(step.status.value for step in steps).most_common(1)[0][0] if steps else "queued"
    rest = {"failed": failed - cancelled, "cancelled": cancelled}
    return f"{completed:,} of {total:,}" + "".join(f", {count:,} {word}" for word, count in rest.items() if count)
