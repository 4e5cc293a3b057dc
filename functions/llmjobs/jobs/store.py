"""Applying a transition: one conditional write, with its events, and then the messages that make it prompt."""

from collections.abc import Callable, Sequence

from llmjobs.aws.records import Record
from llmjobs.errors import NotFound
from llmjobs.jobs.events import deliveries_for
from llmjobs.jobs.model import Job, job_key
from llmjobs.jobs.schemas import Status
from llmjobs.outcome import RATE_LIMITED
from llmjobs.service import Service
from llmjobs.telemetry import log, tolerated
from llmjobs.tenants.keys import ApiKey
from llmjobs.webhooks.deliveries import Delivery, prompt_delivery


def load_job(service: Service, job_id: str) -> Job | None:
    """The row, even if it is a tombstone or past its retention."""
    return service.table.get(Job, job_key(job_id))


def find_job(service: Service, caller: ApiKey, job_id: str) -> Job:
    job = load_job(service, job_id)
    if not job or not caller.may_see(job.tenant) or not job.is_visible(service.clock.now()):
        raise NotFound(f"There is no job {job_id}. It may have been deleted, or passed its retention.", param="job_id")
    return job


def apply(service: Service, job: Job, transition: Callable[[Job], Job], *, also: Sequence[Record] = ()) -> Job:
    """Returns the job as it now stands. `also` is written in the same transaction, if the transition applies."""
    deliveries: list[Delivery] = []

    def companions(before: Job, after: Job) -> list[Record]:
        deliveries[:] = deliveries_for(service, before, after)
        return [*deliveries, *also]

    before, after = service.table.change(job, transition, companions)
    if after is not before:
        _log_transition(before, after)
        if after.status is Status.QUEUED and after.seq != before.seq:
            prompt(service, after)
        for delivery in deliveries:
            prompt_delivery(service, delivery)
    return after


def prompt(service: Service, job: Job) -> None:
    """If this send fails, the sweeper makes it."""
    with tolerated("send job", job=job.id):
        service.queue(job.queue).send(job.outgoing(service.clock.now()))


def _log_transition(before: Job, after: Job) -> None:
    if (before.status, before.seq, before.deleted_at) == (after.status, after.seq, after.deleted_at):
        return
    metrics: dict[str, float] = {}
    fields: dict[str, object] = {"waiting_for": after.waiting_for} if after.waiting_for else {}
    if after.started_at and not before.started_at:
        metrics["QueueSeconds"] = round(after.started_at - after.run_started_at, 3)
    if before.status is Status.IN_PROGRESS and (attempt := after.attempt(before.attempts_made)) and attempt.ended_at:
        outcome = attempt.outcome
        fields |= {"provider": attempt.provider, "outcome": outcome.verdict, "status_code": outcome.status_code}
        if outcome.code == RATE_LIMITED:
            metrics["RateLimited"] = 1
        if outcome.tally.calls:
            metrics["RunSeconds"] = max(0, round(attempt.ended_at - attempt.started_at, 3))
        if outcome.tally.metered:
            metrics |= {"InputTokens": outcome.tally.input, "OutputTokens": outcome.tally.output}
    if after.status.is_final and not before.status.is_final:
        metrics[f"Jobs{after.status.title()}"] = 1
        if after.status is Status.COMPLETED:
            metrics["JobsFailed"] = 0  # Makes that metric's average the failure rate, which an alarm watches.
    if after.error:
        fields["code"] = after.error.code
    event = "job.deleted" if after.deleted_at else f"job.{after.status}"
    log(event, metrics, job=after.id, tenant=after.tenant, run=after.run, **fields)
