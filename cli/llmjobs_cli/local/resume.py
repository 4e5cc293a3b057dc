"""Takes back what the previous run's workers held. On AWS only time can show that a worker is gone; here we know."""

from llmjobs.aws import layout
from llmjobs.aws.indexes import IndexQuery
from llmjobs.aws.records import Key
from llmjobs.aws.table import Table
from llmjobs.jobs.state.model import UNFINISHED, Job
from llmjobs.jobs.worker.recovery import recover
from llmjobs.service import Service


def resume_interrupted_jobs(service: Service) -> None:
    unfinished = IndexQuery(service.table, Job, None, [UNFINISHED]).walk()
    interrupted = [job for job in unfinished if job.owner]
    if interrupted:
        _free_seats(service.table)
    for job in interrupted:
        recover(service, job)


def _free_seats(table: Table) -> None:
    """The calls that were cut off still count against `max_in_flight`."""
    pages = table.client.get_paginator("scan").paginate(
        TableName=table.name,
        FilterExpression=f"{layout.SORT_KEY} = :seats",
        ExpressionAttributeValues={":seats": {"S": "seats"}},
    )
    table.delete(Key.of(item) for page in pages for item in page["Items"])
