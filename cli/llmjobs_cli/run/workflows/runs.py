"""A run of workflows: start those that have no outcome yet, wait for them, and write their answers out."""

import json
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from time import monotonic, sleep

from llmjobs.jobs.schemas import JobError, Status
from llmjobs.workflows.schemas import WorkflowView
from llmjobs_cli.client import ApiError, Client
from llmjobs_cli.client.transport import given
from llmjobs_cli.errors import CommandError
from llmjobs_cli.run.journal import CAP_REACHED, Journal, WorkflowEntry
from llmjobs_cli.run.rows import Row, Summary
from llmjobs_cli.run.sheets import write_rows
from llmjobs_cli.run.workflows.definition import Body
from llmjobs_cli.run.workflows.progress import StepBars
from llmjobs_cli.run.workflows.results import HEADINGS, Outcome, rows_of, steps_to_write
from llmjobs_cli.run.workflows.tasks import Task, Tasks
from llmjobs_cli.terminal import note

# A retry can raise a cap, but not remove it.
_NO_CAP = 10**9
_MOST_OPEN = 1000
_LOOKS_AT_ONCE = 25
_CAP_REACHED = "cost_cap_reached: the run has cost ${spent:,.4f}, and --max-cost is ${cap:g}. Raise it to go on."


class WorkflowRun:
    """`options` go into each request. `max_cost` is for all together, so under it they run one at a time."""

    def __init__(
        self,
        client: Client,
        journal: Journal,
        tasks: Tasks,
        options: Body,
        *,
        max_cost: float | None = None,
        steps: Sequence[str] = (),
    ) -> None:
        self._client, self._journal, self._tasks, self._options = client, journal, tasks, options
        self._max_cost, self._steps = max_cost, steps_to_write(tasks.steps, steps)
        # By key: each workflow as it was last seen, without its answers; and those that have not been collected.
        self._seen: dict[str, WorkflowView] = {}
        self._open: dict[str, str] = {}
        # Why the run ended with workflows left to run, if it did.
        self.stopped: str | None = None

    @property
    def unfinished(self) -> list[str]:
        return list(self._open.values())

    def to(self, out: Path, *, retry_failed: bool = False, fresh: bool = False) -> Summary:
        entries = self._begin(fresh)
        for task in self._tasks.all:
            if outcome := self._outcome(task):
                self._seen[task.key] = _without_answers(outcome.workflow)
            elif entry := entries.get(task.key):
                self._resume(entry)
        to_run = [task for task in self._tasks.all if task.key not in self._open and self._is_due(task, retry_failed)]
        if self._open:
            note(f"Picking up {', '.join(self.unfinished[:3])}{' and others' * (len(self._open) > 3)}.")
        if kept := len(self._tasks.all) - len(to_run) - len(self._open):
            note(f"Workflows kept from before: {kept:,}. To run: {len(to_run):,}.")
        self._follow(deque(to_run), self._upload([task for task in to_run if task.key not in self._seen]))
        write_rows(out, self.rows, HEADINGS)
        if not self.stopped:
            self._journal.note_end()
        return self._summary()

    def rows(self) -> Iterator[Row]:
        for task in self._tasks.all:
            if outcome := self._outcome(task):
                yield from rows_of(task.name, outcome, self._steps)
            else:
                status, why = ("not_run", self.stopped) if self.stopped else ("failed", "The service no longer had it.")
                yield Row(task.name, None, status, error=why, cells=(task.name, "", ""))
        for item in self._tasks.faulty:
            yield Row(item.name, None, "failed", error=item.fault, cells=(item.name, "", ""))

    def _begin(self, fresh: bool) -> dict[str, WorkflowEntry]:
        """Stops what is no longer wanted, and returns the rest."""
        service = f"{self._client.url} (tenant {self._client.keys.own().tenant})"
        earlier, entries = self._journal.facts(), self._journal.workflows()
        if earlier.get("service", service) != service and not fresh and not self._knows_any(entries):
            raise CommandError(
                f"This --out belongs to a run on {earlier['service']}, which this service does not know. "
                "Go back to that one, choose another --out, or start over with --fresh."
            )
        fresh = fresh and not self._journal.is_starting_over()
        if earlier.get("workflow") not in (None, self._tasks.settings["workflow"]) and not fresh:
            note("The workflow changed since the last run.")
        wanted = set() if fresh else {task.key for task in self._tasks.all}
        for entry in [each for each in entries.values() if each.key not in wanted and not each.has_outcome]:
            if entry.workflow_id and self._get(entry.workflow_id):
                note(f"Cancelling {entry.workflow_id}, which is no longer wanted.")
                self._client.workflows.cancel(entry.workflow_id)
            self._journal.forget_workflow(entry.key)
        if fresh:
            self._journal.start_over()
        self._journal.note_facts({"service": service, **self._tasks.settings})
        return self._journal.workflows()

    def _knows_any(self, entries: dict[str, WorkflowEntry]) -> bool:
        ids = [entry.workflow_id for entry in entries.values() if entry.workflow_id]
        return not ids or self._get(ids[-1]) is not None

    def _is_due(self, task: Task, retry_failed: bool) -> bool:
        if (workflow := self._seen.get(task.key)) is None:
            return True
        was_capped = workflow.error is not None and workflow.error.code == CAP_REACHED
        has_room = (workflow.usage.cost_usd or 0) < (self._cap(0, None) or _NO_CAP)
        return workflow.status is not Status.COMPLETED and (has_room if was_capped else retry_failed)

    def _cap(self, spent: float, left: float | None) -> float | None:
        """For one workflow: its own cap from the file, or what is left of the run's if that is less."""
        caps = (self._tasks.body.get("max_cost_usd"), left and round(spent + left, 9))
        return min(filter(None, caps), default=None)

    def _resume(self, entry: WorkflowEntry) -> None:
        """If an earlier command got as far as making the workflow, its idempotency key gives that same one."""
        try:
            self._open[entry.key] = entry.workflow_id or self._submit(entry)
        except ApiError as error:
            if not _is_refusal(error):
                raise

    def _upload(self, tasks: Sequence[Task]) -> dict[str, Body]:
        return dict(self._tasks.inputs(tasks, self._client, self._journal)) if tasks else {}

    def _follow(self, to_run: deque[Task], inputs: dict[str, Body]) -> None:
        started = monotonic()
        with StepBars(self._tasks.steps) as bars:
            while self._open or (to_run and not self.stopped):
                most = 1 if self._max_cost else _MOST_OPEN
                while to_run and len(self._open) < most and not self.stopped and self._start(to_run[0], inputs):
                    to_run.popleft()
                has_ended = [self._look(key) for key in list(self._open)[:_LOOKS_AT_ONCE]]
                bars.show(self._seen.values())
                if not any(has_ended) and (self._open or not self.stopped):
                    sleep(min(2, max(0.25, (monotonic() - started) / 20)))
        if self._max_cost and any(self._is_due(task, False) for task in self._tasks.all):
            self.stopped = self.stopped or _CAP_REACHED.format(spent=self._spent(), cap=self._max_cost)

    def _start(self, task: Task, inputs: dict[str, Body]) -> bool:
        """Whether it has been started. If not, and the run has not stopped, it is worth trying again."""
        left = round(self._max_cost - self._spent(), 9) if self._max_cost else None
        if left is not None and left <= 0:
            self.stopped = _CAP_REACHED.format(spent=self._spent(), cap=self._max_cost)
            return False
        try:
            if not ((earlier := self._seen.get(task.key)) and self._retry(task, earlier, left)):
                files = (inputs if task.key in inputs else self._upload([task]))[task.key]
                body = self._tasks.body | self._options | given(max_cost_usd=self._cap(0, left))
                body["input"] = body.get("input", {}) | files
                self._open[task.key] = self._submit(self._journal.note_workflow(task.key, json.dumps(body)))
        except ApiError as error:
            if error.code not in ("monthly_budget_usd", "max_unfinished_jobs"):
                raise
            self.stopped = error.message if error.code == "monthly_budget_usd" else None
            return False
        return True

    def _submit(self, entry: WorkflowEntry) -> str:
        try:
            workflow = self._client.workflows.submit(idempotency_key=entry.token, **json.loads(entry.request))
        except ApiError as error:
            if _is_refusal(error):
                self._journal.forget_workflow(entry.key)
            raise
        self._journal.note_workflow_id(entry.key, workflow.id)
        self._seen[entry.key] = _without_answers(workflow)
        return workflow.id

    def _retry(self, task: Task, earlier: WorkflowView, left: float | None) -> bool:
        """False if it is too old for that, and must be run anew."""
        cap = self._cap(earlier.usage.cost_usd or 0, left) or (earlier.max_cost_usd and _NO_CAP)
        try:
            self._client.workflows.retry(earlier.id, max_cost_usd=cap)
        except ApiError as error:
            if error.status != 404 and error.code != "not_retryable":
                raise
            # Someone, such as an interrupted command, may have retried it already.
            if (now := self._get(earlier.id)) is None or now.status in (Status.FAILED, Status.CANCELLED):
                return False
        self._journal.note_workflow_outcome(task.key, None)
        self._open[task.key] = earlier.id
        return True

    def _look(self, key: str) -> bool:
        """Whether it has ended. If not, it goes to the end of the line."""
        workflow = self._get(self._open[key])
        if workflow is None:
            self._journal.forget_workflow(key)
            self._seen.pop(key, None)
        else:
            self._seen[key] = _without_answers(workflow)
            if not workflow.status.is_final:
                self._open[key] = self._open.pop(key)
                return False
            self._journal.note_workflow_outcome(key, Outcome.fetch(self._client, self._seen[key]).model_dump_json())
        del self._open[key]
        return True

    def _get(self, workflow_id: str) -> WorkflowView | None:
        try:
            return self._client.workflows.get(workflow_id)
        except ApiError as error:
            if (error.status, error.code) != (404, "not_found"):
                raise
            return None

    def _outcome(self, task: Task) -> Outcome | None:
        text = self._journal.workflow_outcome(task.key)
        return Outcome.model_validate_json(text) if text else None

    def _spent(self) -> float:
        return sum(workflow.usage.cost_usd or 0 for workflow in self._seen.values())

    def _summary(self) -> Summary:
        """The rows that were written, and the figures of all steps."""
        rows = Summary.of(self.rows())
        whole = Summary.of(Row("", None, "completed", usage=workflow.usage) for workflow in self._seen.values())
        return replace(whole, completed=rows.completed, failed=rows.failed, skipped=rows.skipped, why_skipped="")

    @property
    def errors(self) -> dict[str, JobError]:
        """By name, why workflows failed, which the rows of another step may not show."""
        seen = ((task, self._seen.get(task.key)) for task in self._tasks.all)
        return {task.name: each.error for task, each in seen if each and each.error}


def _is_refusal(error: ApiError) -> bool:
    """Only these show that no workflow was made."""
    return error.code is not None and error.status in (400, 403, 413, 429)


def _without_answers(workflow: WorkflowView) -> WorkflowView:
    blank = {"output_text": None, "output_json": None}
    steps = {name: step.model_copy(update=blank) for name, step in workflow.steps.items()}
    return workflow.model_copy(update={"steps": steps})
