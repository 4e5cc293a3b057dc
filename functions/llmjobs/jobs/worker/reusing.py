"""Ending a job with an answer that something holds, in the place of its first attempt."""

from functools import partial

from llmjobs import limits
from llmjobs.jobs.reuse.holds import Holds
from llmjobs.jobs.reuse.keys import key_at, question_of
from llmjobs.jobs.reuse.model import Kept
from llmjobs.jobs.state import transitions
from llmjobs.jobs.state.bodies import ROW_BYTES, Bodies, Body
from llmjobs.jobs.state.model import Job, job_key
from llmjobs.jobs.state.store import apply
from llmjobs.jsontext import load_request
from llmjobs.pacing.admission import Wait, patience
from llmjobs.providers.registry import Providers
from llmjobs.service import Service
from llmjobs.tenants.store import settings_of

EQUAL_JOB = "equal_job"
_LONGEST_WAIT = 5 * limits.MINUTE
_NOT_REUSABLE = "Its answer cannot be reused, since the request names a link, a hosted tool or something stored."


def with_question(service: Service, job: Job, payload: bytes) -> Job:
    question = question_of(service, job.tenant, job.spec.endpoint, load_request(payload))
    return job.but(question=question or "").with_notes([] if question else [_NOT_REUSABLE])


def first_key(service: Service, job: Job) -> str | None:
    """The key to look up, if the job may reuse an answer."""
    providers = service.shared(Providers)
    if job.spec.reuse != "on" or job.attempts or settings_of(service, job.tenant).paused:
        return None
    return key_at(providers, job.tenant, next(iter(job.targets(providers)), None), job.question)


def is_answered(service: Service, job: Job, payload: bytes) -> bool:
    """Whether a new job has an answer to reuse."""
    key = first_key(service, with_question(service, job, payload))
    return bool(key and service.shared(Holds).find([key]))


def other_buyer(service: Service, job: Job, key: str) -> str | None:
    """Of the equal jobs in runs, only the first buys."""
    buyer = service.shared(Holds).buyer_for(job, key) if job.run_id else job.id
    return None if buyer == job.id else buyer


def try_to_reuse(service: Service, job: Job, request: Body | None) -> Job:
    """For a job that is ready. It looks again after each wait, as a job like it may have been answered since."""
    holds, asked = service.shared(Holds), job
    if job.question is None and (payload := service.shared(Bodies).read_request(job.id, request)):
        asked = with_question(service, job, payload)
    key, is_awaited = first_key(service, asked), False
    kept = holds.read(holds.find([key])).get(key) if key else None
    if key and not kept and (buyer_id := other_buyer(service, job, key)):
        buyer = service.table.get(Job, job_key(buyer_id))
        if not (is_awaited := bool(buyer and not buyer.status.is_final)):
            # It may have completed just now. If it failed, all go on at once, or each would wait for the next to fail.
            kept = holds.read(holds.find([key])).get(key)
    if kept:
        return _reuse(service, job, asked.question, kept)

    def note_question(row: Job) -> Job:
        is_noted = row.question == asked.question or row.status.is_final
        return row if is_noted else row.but(question=asked.question).with_notes(asked.notes)

    if not is_awaited:
        return apply(service, job, note_question)
    seq, now = job.seq, service.clock.now()
    pause = min(patience(now - job.round_started_at, _LONGEST_WAIT), max(1, (job.expires_at - now) / 2))
    wait = Wait(EQUAL_JOB, now + pause)
    return apply(service, job, lambda row: transitions.defer(note_question(row), seq=seq, wait=wait, now=now))


def _reuse(service: Service, job: Job, question: str | None, kept: Kept) -> Job:
    seq, bodies, attempt = job.seq, service.shared(Bodies), kept.as_attempt(job.attempts_made + 1)
    is_large = len(kept.content) > ROW_BYTES
    if is_large:
        # Before there is an object, so that it is erased on time even if the job never completes.
        job = apply(service, job, lambda row: row.but(has_objects=True) if row.is_ready(seq) else row)
        if not job.is_ready(seq):
            return job
    service.shared(Holds).keep_for_job(job.but(question=question), attempt)
    copy = bodies.stage_answer(job, attempt.number, kept.content).but(outcome=attempt.outcome)
    reuse = partial(transitions.reuse, seq=seq, question=question, bought=attempt, now=service.clock.now())
    job = apply(service, job, reuse, also=[copy])
    if is_large and job.deleted_at:
        bodies.erase_objects(job.id)
    return job
