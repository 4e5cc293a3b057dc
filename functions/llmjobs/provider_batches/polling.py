"""The third stage: wait for the provider, and cancel the batch if time runs short or no member is wanted."""

import math
from itertools import islice

from llmjobs import limits
from llmjobs.aws.table import Table
from llmjobs.jobs.worker.refused_keys import RefusedKeys
from llmjobs.protocols.refusals import RemoteError, Trouble
from llmjobs.provider_batches.model import During, ProviderBatch, Stage
from llmjobs.provider_batches.store import account_of, is_wanted, jobs_of, members_of, pulled_back, release, save
from llmjobs.providers.doubts import doubted
from llmjobs.service import Service
from llmjobs.telemetry import log

FIRST_POLL = 5
_LONGEST_GAP = 5 * limits.MINUTE
_MOST_READ = 500


def poll(service: Service, batch: ProviderBatch) -> None:
    assert batch.remote
    api, now, remote_id = account_of(service, batch).batches, service.clock.now(), batch.remote.id
    answered = batch.remote.answered
    try:
        remote = api.poll(remote_id)
    except RemoteError as error:
        batch = with_error(service, batch, "poll", error)
        if error.trouble is Trouble.GONE:
            ask_again(service, batch, "poll", if_so=batch.but(stage=Stage.CLOSING, is_lost=True))
            return
    else:
        batch = batch.but(progress_at=now) if remote.answered > answered else batch
        batch = batch.but(remote=remote, doubt=None if batch.doubt and batch.doubt.about == "poll" else batch.doubt)
        if remote.ended:
            save(service, batch.but(stage=Stage.IMPORTING), now)
            return
    if batch.cancelled_at is None:
        batch = batch.but(first_wanted=first_wanted(service.table, batch))
        cancel_at = min(batch.pull_back_at, (batch.remote and batch.remote.cancel_by) or math.inf)
        # Providers cancel only whole batches.
        if now >= cancel_at or batch.first_wanted == batch.lines:
            try:
                api.cancel(remote_id)
                batch = batch.but(cancelled_at=now)
            except RemoteError as error:
                batch = with_error(service, batch, "cancel", error)
    wait_for_provider(service, batch)


def with_error(service: Service, batch: ProviderBatch, during: During, error: RemoteError) -> ProviderBatch:
    """Logs hold no provider's words, so those go on the row."""
    said = error.outcome
    log(
        f"provider_batch.{during}_failed", id=batch.id, provider=batch.provider, code=said.code, status=said.status_code
    )
    service.shared(RefusedKeys).note_remote_error(account_of(service, batch), said)
    return batch.with_error(during, said, service.clock.now())


def ask_again(service: Service, batch: ProviderBatch, about: During, *, if_so: ProviderBatch) -> None:
    """For bad news. Once it has come often enough to be believed, the batch goes on as `if_so`."""
    now = service.clock.now()
    if (doubt := doubted(batch.doubt, about, now)).is_settled(now):
        save(service, if_so.but(doubt=None), now)
    else:
        wait_for_provider(service, batch.but(doubt=doubt), doubt.gap)


def wait_for_provider(service: Service, batch: ProviderBatch, gap: float | None = None) -> None:
    """Have the same move made again later.

    A line that is sent again before its batch has ended may be billed twice, so members wait for that end unless they
    would miss their deadline. Even then the batch is followed, for the answers that it has and for their cost.
    """
    now = service.clock.now()
    if now >= batch.abandon_at:
        save(service, batch.but(stage=Stage.CLOSING, is_lost=True), now)
    elif now >= batch.give_up_at and batch.given_up < batch.lines:
        save(service, batch.but(given_up=release(service, batch, batch.given_up, pulled_back)), now)
    else:
        gap = gap or min(_LONGEST_GAP, max(FIRST_POLL, (now - (batch.cancelled_at or batch.created_at)) / 4))
        moments = (now + gap, batch.pull_back_at, batch.give_up_at)
        save(service, batch, min(moment for moment in moments if moment > now))


def first_wanted(table: Table, batch: ProviderBatch) -> int:
    """The position of the first member that is still wanted. It has seldom changed, so one job is read first."""
    members, position, count = members_of(table, batch, batch.first_wanted), batch.first_wanted, 1
    while some := list(islice(members, count)):
        jobs = jobs_of(table, some)
        for member in some:
            if is_wanted(jobs.get(member.job_id), member):
                return member.position
        position, count = some[-1].position + 1, _MOST_READ
    return position
