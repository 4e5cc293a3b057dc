"""A response is a job under another id and in OpenAI's words."""

from typing import Literal

from llmjobs.jobs.model import Job
from llmjobs.jobs.schemas import Status
from llmjobs.protocols.openai.response_object import is_incomplete

ResponseStatus = Literal["queued", "in_progress", "completed", "incomplete", "failed", "cancelled"]


def response_id_of(job_id: str) -> str:
    return "resp_" + job_id.removeprefix("job_")


def job_id_of(response_id: str) -> str:
    return "job_" + response_id.removeprefix("resp_").removeprefix("job_")


def status_of(job: Job) -> ResponseStatus:
    if answered := job.attempt(job.answer):
        if is_incomplete(answered.outcome.finish_reason):
            return "incomplete"
        # A refusal fails a job, but to OpenAI it is a completed response with a refusal part.
        if answered.outcome.repeatable:
            return "completed"
    if job.status is Status.QUEUED and job.run.started_at:
        return "in_progress"  # Between attempts. A response never goes back to queued.
    return job.status.value
