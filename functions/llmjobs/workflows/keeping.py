"""Renewing the jobs of a workflow that ends after its deadline, and the rows by which it is found."""

from collections.abc import Iterator
from itertools import islice

from llmjobs.aws.references import pointers
from llmjobs.aws.table import Table
from llmjobs.idempotency import prolonged
from llmjobs.jobs.children.keeping import renew, renewal_for
from llmjobs.jobs.reuse.holds import Holds
from llmjobs.jobs.state.model import Job
from llmjobs.workflows.model import Renewal, Workflow

_MOVE_JOBS = 600


def renew_jobs(table: Table, holds: Holds, workflow: Workflow) -> Workflow:
    """For a workflow whose steps have all ended. It may end if it then has no `renewal`."""
    if (renewal := workflow.renewal) is None:
        if (until := renewal_for(workflow, table.clock.now())) is None:
            return workflow
        renewal = Renewal(until=until)
    numbers = list(islice(_numbers_from(workflow, renewal.number), _MOVE_JOBS + 1))
    renew(table, holds, table.get_many(Job, [workflow.job_key(each) for each in numbers[:_MOVE_JOBS]]), renewal.until)
    if len(numbers) > _MOVE_JOBS:
        return workflow.but(renewal=renewal.but(number=numbers[-1]))
    found_by = pointers(workflow, workflow.reference, renewal.until)
    receipts = prolonged(table, workflow.key_hash, workflow.id, renewal.until)
    return table.commit(workflow.but(renewal=None, renewed_until=renewal.until), *receipts, overwrite=found_by)


def _numbers_from(workflow: Workflow, first: int) -> Iterator[int]:
    return (number for step in workflow.steps for number in step.numbers[: step.reached] if number >= first)
