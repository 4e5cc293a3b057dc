"""`llmjobs get | list | cancel | retry | delete`"""

import json
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from llmjobs_cli.commands.job_story import show_story, time_taken
from llmjobs_cli.commands.options import (
    AsJson,
    BatchOption,
    JobId,
    Limit,
    Since,
    TenantOption,
    Until,
    WithReference,
    WithStatus,
    connect,
)
from llmjobs_cli.commands.waiting import waiting_for
from llmjobs_cli.errors import ExitCode
from llmjobs_cli.terminal import moment, note, say, say_json, say_records

if TYPE_CHECKING:
    from llmjobs.jobs.schemas import JobView
    from llmjobs_cli.client import Client

Wait = Annotated[bool, Option("--wait", "-w", help="Wait for the job to end, and print its answer.")]
Stream = Annotated[bool, Option("--stream", help="Print the answer as it comes.")]
Timeout = Annotated[float | None, Option(min=0, help="Wait, but for this many seconds at most.")]
RESET_NOTICE = "\n[llmjobs: that attempt failed; discard the text above]"


def get(
    job_id: JobId, wait: Wait = False, stream: Stream = False, timeout: Timeout = None, as_json: AsJson = False
) -> None:
    """Show a job, its waits and attempts, and its answer."""
    with connect() as client:
        if wait or stream or timeout is not None:
            follow(client, job_id, stream=stream, timeout=timeout, as_json=as_json)
        else:
            show_job(client.jobs.get(job_id), as_json)


def list_jobs(
    status: WithStatus = None,
    model: Annotated[str | None, Option(help="Only jobs that asked for this model or route.")] = None,
    error_code: Annotated[str | None, Option(help="Only jobs that failed with this code.")] = None,
    custom_id: Annotated[str | None, Option(help="Only the lines of batches that have this custom_id.")] = None,
    batch: BatchOption = None,
    reference: WithReference = None,
    tenant: TenantOption = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = 20,
    as_json: AsJson = False,
) -> None:
    """List jobs, newest first."""
    with connect() as client:
        jobs = client.jobs.list(
            status=status,
            model=model,
            error_code=error_code,
            custom_id=custom_id,
            batch_id=batch,
            reference=reference,
            tenant=tenant,
            created_after=since,
            created_before=until,
            limit=limit or None,
        )
        say_records(jobs, as_json, _row)
    if batch and status in ("failed", "cancelled"):
        note(f"A line that never started is no job. To see those too: llmjobs batches results {batch}")


def cancel(job_id: JobId, as_json: AsJson = False) -> None:
    """Cancel a job. One that has ended stays as it is."""
    with connect() as client:
        say_records([client.jobs.cancel(job_id)], as_json, _row)


def retry(job_id: JobId, wait: Wait = False, as_json: AsJson = False) -> None:
    """Run a failed or cancelled job again."""
    with connect() as client:
        job = client.jobs.retry(job_id)
        if wait:
            follow(client, job_id, stream=False, timeout=None, as_json=as_json)
        else:
            say_records([job], as_json, _row)


def delete(job_id: JobId, as_json: AsJson = False) -> None:
    """Erase a job with its request and answers."""
    with connect() as client:
        say_records([client.jobs.delete(job_id)], as_json, lambda gone: {"id": gone.id, "deleted": gone.deleted})


def follow(client: "Client", job_id: str, *, stream: bool, timeout: float | None, as_json: bool) -> None:
    """Print only the answer, so that it can be piped, and exit with an error unless the job completes."""
    with waiting_for(job_id):
        streamed = stream and _show_stream(client, job_id, timeout, as_json)
        job = client.jobs.wait(job_id, timeout=timeout)
    if as_json:
        say_json(job)
    elif streamed:
        say()
    elif job.status == "completed":
        say(_answer(job))
    if job.status != "completed":
        note(f"{job.id} {job.status}" + (f": {job.error.code}: {job.error.message}" if job.error else ""))
        raise Exit(ExitCode.JOB_NOT_COMPLETED)
    if job.finish_reason in ("length", "content_filter"):
        note(f"The provider cut the answer short ({job.finish_reason}).")


def _show_stream(client: "Client", job_id: str, timeout: float | None, as_json: bool) -> bool:
    """Returns whether any text stands."""
    has_text = False
    for piece in client.jobs.stream(job_id, timeout=timeout):
        has_text = bool(piece.text)
        if as_json:
            say_json({"object": "text", **piece._asdict()})
            continue
        if piece.reset:
            say(RESET_NOTICE)
        say(piece.text, end="")
    return has_text


def show_job(job: "JobView", as_json: bool) -> None:
    if as_json:
        return say_json(job)
    usage = job.usage
    facts = {
        "id": job.id,
        "status": job.status,
        "waiting": job.waiting and f"{job.waiting.reason}, until {moment(job.waiting.until)}",
        "error": job.error and f"{job.error.code}: {job.error.message}",
        "model": job.model,
        "created": moment(job.created_at),
        "ended": moment(job.ended_at),
        "took": time_taken(job),
        "finish": job.finish_reason,
        "tokens": usage.input_tokens and f"{usage.input_tokens} in, {usage.output_tokens} out",
        "cost": None if usage.cost_usd is None else f"${usage.cost_usd:.6f}" + " (incomplete)" * usage.incomplete,
        "webhook": job.webhook and f"{job.webhook.status}, {job.webhook.url}",
        "tags": ", ".join(f"{name}={value}" for name, value in job.tags.items()),
        "metadata": job.metadata and json.dumps(job.metadata, ensure_ascii=False),
        "notes": " ".join(job.notes),
    }
    for name, value in facts.items():
        if value:
            say(f"{name:10} {' '.join(str(value).split())}")
    show_story(job)
    if job.result is not None:
        say(f"\n{_answer(job)}")
    return None


def _answer(job: "JobView") -> str:
    """Embeddings and tool calls have no text."""
    return job.output_text or json.dumps(job.result)


def _row(job: "JobView") -> dict[str, object]:
    cause = job.error.code if job.error else job.waiting and job.waiting.reason
    return {
        "id": job.id,
        "status": job.status,
        "tenant": job.tenant,
        "model": job.model,
        "created": moment(job.created_at),
        "cause": cause,
    }
