"""The second stage: send the members' requests to the provider, exactly once.

Providers take no idempotency key. So the intent is written before each request, and a move that finds an intent
with no result looks for what it made before it tries again.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

from llmjobs import limits
from llmjobs.documents.reader import NotReadYet
from llmjobs.jobs.state.bodies import Bodies
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.state.store import JobStore, apply
from llmjobs.jobs.state.ways import NOT_RUN, PROVIDER_BATCH, way_refused
from llmjobs.jobs.worker.prepare import Preparer
from llmjobs.jobs.worker.refused_keys import RefusedKeys
from llmjobs.outcome import CannotCall
from llmjobs.pacing.standing import Use
from llmjobs.protocols.batch_format import BatchState, Submission
from llmjobs.protocols.refusals import RemoteError, Trouble
from llmjobs.provider_batches.model import ProviderBatch, Stage
from llmjobs.provider_batches.polling import FIRST_POLL, ask_again, first_wanted, wait_for_provider, with_error
from llmjobs.provider_batches.store import account_of, is_wanted, jobs_of, members_of, save
from llmjobs.providers.account import ProviderAccount
from llmjobs.providers.batches import BatchApi
from llmjobs.service import Service
from llmjobs.tenants.store import settings_of

# Longer than an upload may take. If this process dies, the next move comes then.
_LEASE_SECONDS = 6 * limits.MINUTE
_ROWS_PER_READ = 100
# A batch lies on the function's disk while it is sent.
_uploads = threading.Semaphore(3)


class _NothingToSend(Exception):
    pass


def submit(service: Service, batch: ProviderBatch) -> None:
    account, now = account_of(service, batch), service.clock.now()
    api, is_too_late = account.batches, _has_changed_hands(service, batch, account) or now >= batch.pull_back_at
    if batch.create_sent_at is not None:
        _find(service, api, batch)
    elif is_too_late or (batch.file_id and first_wanted(service.table, batch) == batch.lines):
        save(service, batch.but(stage=Stage.CLOSING, cancelled_at=now), now)
    elif batch.upload_sent_at is not None and not batch.file_id:
        _delete_lost_upload(service, api, batch)
    elif not _uploads.acquire(blocking=False):
        save(service, batch, now + FIRST_POLL)
    else:
        try:
            _send(service, api, batch.but(sent_to=account.sent_to(batch.model)))
        finally:
            _uploads.release()


def _has_changed_hands(service: Service, batch: ProviderBatch, account: ProviderAccount) -> bool:
    """Whether the tenant's calls no longer go to the account that the members were claimed for."""
    has_key = settings_of(service, batch.tenant).has_key_for([batch.target])
    return account.is_retired or not (batch.own_key == has_key == account.is_own)


def _find(service: Service, api: BatchApi, batch: ProviderBatch) -> None:
    """No provider says how soon a new batch shows in its list."""
    try:
        if found := api.find(batch.submission):
            save(service, batch.but(stage=Stage.POLLING, remote=BatchState(id=found), doubt=None), service.clock.now())
            return
    except RemoteError as error:
        batch = with_error(service, batch, "find", error)
        if error.trouble is not Trouble.GONE:
            wait_for_provider(service, batch)
            return
    ask_again(service, batch, "find", if_so=batch.but(create_sent_at=None))


def _delete_lost_upload(service: Service, api: BatchApi, batch: ProviderBatch) -> None:
    left = api.clean_up(batch.submission)
    for error in left.values():
        batch = with_error(service, batch, "clean_up", error)
    if any(error.trouble.may_pass for error in left.values()):
        wait_for_provider(service, batch)
    else:
        save(service, batch.but(upload_sent_at=None, left=[*batch.left, *left]), service.clock.now())


def _send(service: Service, api: BatchApi, batch: ProviderBatch) -> None:
    """A file that has gone up is used again."""
    clock = service.clock

    def note_left_out(positions: list[int]) -> None:
        nonlocal batch
        batch = batch.but(left_out=positions)

    def keep(sent: Submission) -> None:
        nonlocal batch
        batch = batch.but(upload_sent_at=sent.upload_sent_at, file_id=sent.file_id, create_sent_at=sent.create_sent_at)
        batch = save(service, batch, clock.now() + _LEASE_SECONDS)

    if not batch.file_id:
        batch = save(service, batch.but(tries=batch.tries + 1), clock.now() + _LEASE_SECONDS)
    try:
        remote = BatchState(id=api.submit(batch.submission, _lines(service, batch, note_left_out), keep))
    except _NothingToSend:
        save(service, batch.but(stage=Stage.CLOSING), clock.now())
    except RemoteError as error:
        _after_failure(service, with_error(service, batch, "submit", error), error)
    else:
        save(service, batch.but(stage=Stage.POLLING, remote=remote, doubt=None), clock.now() + FIRST_POLL)
        account, use = account_of(service, batch), Use(endpoint=batch.endpoint, model=batch.model)
        with suppress(CannotCall):
            service.shared(RefusedKeys).note_success(account, account.key.read(), use, clock.now())


def _after_failure(service: Service, batch: ProviderBatch, error: RemoteError) -> None:
    if error.trouble is Trouble.UNKNOWN:
        wait_for_provider(service, batch)
        return
    # The request made nothing, so nothing need be looked for.
    batch = batch.but(create_sent_at=None, upload_sent_at=batch.upload_sent_at if batch.file_id else None)

    def refused(trouble: Trouble) -> ProviderBatch:
        state = BatchState(id="", ended=True, refusal=trouble, message=error.outcome.message)
        return batch.but(stage=Stage.CLOSING, remote=state)

    if error.trouble is Trouble.TRANSIENT:
        wait_for_provider(service, batch)
    elif error.trouble is Trouble.REFUSED:
        ask_again(service, batch, "submit", if_so=refused(Trouble.UNSUPPORTED))
    else:
        save(service, refused(error.trouble), service.clock.now())


def _lines(service: Service, batch: ProviderBatch, at_end: Callable[[list[int]], None]) -> Iterator[tuple[str, bytes]]:
    preparer, members, left_out = service.shared(Preparer.of), members_of(service.table, batch), []
    while some := list(islice(members, _ROWS_PER_READ)):
        jobs = jobs_of(service.table, some)
        requests = service.shared(Bodies).request_rows(list(jobs))
        for member in some:
            job, outcome = jobs.get(member.job_id), NOT_RUN
            if job and is_wanted(job, member):
                try:
                    request = preparer.prepare(
                        job, account_of(service, batch), batch.model, requests.get(job.id), PROVIDER_BATCH
                    )
                    apply(service, job, partial(Job.with_notes, notes=request.notes))
                    yield str(member.position), request.wire.body
                    continue
                except CannotCall as refusal:
                    outcome = refusal.outcome
                except NotReadYet:
                    outcome = way_refused("Its documents had to be read again, so it left its provider batch.")
            left_out.append(member.position)
            if job:
                service.shared(JobStore).record_outcome(job, member.attempt, outcome)
    if len(left_out) == batch.lines:
        raise _NothingToSend
    at_end(left_out)
