"""Waiting for a run's batch, and stopping what the run should not wait or pay for."""

from collections.abc import Callable, Iterable

from llmjobs.batches.schemas import BatchStatus, BatchView
from llmjobs_cli.client import Client
from llmjobs_cli.run.progress import follow
from llmjobs_cli.terminal import note

# Waiting for these could take weeks. By the batch's `waiting_for`, what to tell the user.
_DEAD_ENDS = {"monthly_budget": "The tenant has spent its monthly_budget_usd."}


class BatchWatch:
    """`before_cancel` is called before any row is cancelled, so that a row that is still wanted runs again."""

    def __init__(self, client: Client, batch_id: str, before_cancel: Callable[[], None]) -> None:
        self._client, self._batch_id, self._before_cancel = client, batch_id, before_cancel
        # Why the run cannot go on, if it cannot.
        self.dead_end: str | None = None

    def until_end(self, unwanted_lines: Iterable[int] = ()) -> BatchView:
        unwanted = set(unwanted_lines)

        def look(batch: BatchView) -> None:
            if batch.status not in (BatchStatus.VALIDATING, BatchStatus.IN_PROGRESS):
                return
            if batch.waiting_for in _DEAD_ENDS and self._is_spent(batch.tenant):
                # No call is running, so this wastes none. Left to wait, the rows would expire and count as failed.
                self.dead_end = _DEAD_ENDS[batch.waiting_for]
                self.cancel()
            elif unwanted:
                unwanted.intersection_update(self._cancel_lines(unwanted))

        return follow(self._client, self._batch_id, look)

    def _is_spent(self, name: str) -> bool:
        """Rows also wait while other calls have only reserved the budget."""
        tenant = self._client.tenants.get(name)
        return tenant.monthly_budget_usd is not None and tenant.spent_this_month_usd >= tenant.monthly_budget_usd

    def cancel(self) -> None:
        self._before_cancel()
        self._client.batches.cancel(self._batch_id)

    def _cancel_lines(self, unwanted: set[int]) -> set[int]:
        """Returns those to try again. A line without a job yet can only be stopped along with its whole batch.

        That also cuts off the wanted calls that are running, so it is done only if it saves as many as it wastes.
        """
        reached = max(self._jobs(limit=1), default=0)
        queued, running = self._jobs("queued"), self._jobs("in_progress")
        later = {line for line in unwanted if line > reached}
        if later and len(later | (unwanted & queued.keys())) >= len(running.keys() - unwanted):
            note(f"Cancelling {self._batch_id}, since some of its rows are no longer wanted. Its answers are kept.")
            self.cancel()
            # The batch stops its jobs at its next step, which may be queued behind them.
            later = set()
        if jobs := [job for line, job in (queued | running).items() if line in unwanted]:
            note(f"Cancelling the jobs of rows that are no longer wanted: {len(jobs):,}.")
            self._before_cancel()
            for job in jobs:
                self._client.jobs.cancel(job)
        return later

    def _jobs(self, status: str | None = None, limit: int | None = None) -> dict[int, str]:
        """Ids by line, the last line first."""
        jobs = self._client.jobs.list(batch_id=self._batch_id, status=status, limit=limit)
        return {int(job.id.rpartition("_")[2]): job.id for job in jobs}
