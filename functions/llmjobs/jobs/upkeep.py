"""What the sweeper does for a job that is overdue, or whose message is a dead letter."""

from functools import partial

from llmjobs.aws.queues import Outgoing
from llmjobs.jobs import actions
from llmjobs.jobs.schemas import Status
from llmjobs.jobs.state import transitions
from llmjobs.jobs.state.bodies import Bodies
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.state.store import JobStore, apply
from llmjobs.jobs.worker.recovery import recover
from llmjobs.service import Service
from llmjobs.shapes import DeadLetterAction

_DIED_AND_DEAD_LETTERED = transitions.WORKER_DIED.but(
    code="dead_lettered", message="The worker stopped during the call, and the job's message was dead-lettered."
)


def tend_job(service: Service, job: Job) -> Job | None:
    if not job.status.is_final:
        recovered = recover(service, job)
        return recovered if recovered.is_ready(job.seq) else None
    if (attempt := job.open_remote_attempt) and not job.is_followed(service.clock.now()):
        service.shared(JobStore).record_outcome(job, attempt.number, transitions.WORKER_DIED)
        return None
    if job.deleted_at:
        service.shared(Bodies).erase_all_but_the_row(job.id)
    else:
        service.shared(Bodies).erase_objects(job.id)
    service.table.commit(job.but(erase_at=None, has_objects=False))
    return None


def give_up_job(service: Service, job: Job, cause: str) -> None:
    now = service.clock.now()
    apply(service, job, lambda row: row if row.is_held(now) else transitions.give_up(row, cause, now))


def rescue_job(service: Service, job: Job) -> DeadLetterAction:
    now, seq = service.clock.now(), job.seq
    if job.status.is_final:
        return "obsolete"
    if job.is_held(now):
        service.queue(job.queue).send(Outgoing(job.outgoing(now).message, job.lane, job.lease_until - now))
        return "sent_again"
    job = apply(service, recover(service, job, death=_DIED_AND_DEAD_LETTERED), partial(transitions.hop, seq=seq))
    return "job_failed" if job.status is Status.FAILED else "obsolete" if job.status.is_final else "sent_again"


def run_job_again(service: Service, job: Job) -> bool:
    if job.status is Status.FAILED and job.is_visible(service.clock.now()):
        job = actions.retry(service, job)
    else:
        job = apply(service, job, partial(transitions.hop, seq=job.seq))
    return not job.status.is_final
