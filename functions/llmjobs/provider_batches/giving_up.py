"""Ending a pool or a provider batch whose moves keep failing. Its jobs go on without it, in time for their deadline."""

from llmjobs.jobs.state.rounds import Attempt
from llmjobs.jobs.state.ways import way_refused
from llmjobs.jobs.waiting.pools import Pool, shut_pool
from llmjobs.jobs.waiting.waking import wake
from llmjobs.outcome import Outcome
from llmjobs.provider_batches.model import Member, ProviderBatch, Stage
from llmjobs.provider_batches.store import end, pulled_back, release, save
from llmjobs.service import Service


def give_up_pool(service: Service, pool: Pool, cause: str) -> None:
    shut_pool(service.table, pool.key, _note(cause))
    wake(service, pool.key.partition)


def give_up_provider_batch(service: Service, batch: ProviderBatch, cause: str) -> bool:
    """It gives up as little as it can: the members, then the results, and at last our files at the provider."""
    now, note = service.clock.now(), _note(cause)

    def outcome_of(member: Member, attempt: Attempt) -> Outcome:
        if not (batch.may_have_results or batch.is_lost):
            return way_refused(note)
        return pulled_back(member, attempt).but(message=note)

    if batch.stage is not Stage.CLOSING and not batch.may_have_results:
        # The next batch would fail in the same way.
        shut_pool(service.table, batch.pool_key, note)
        wake(service, batch.pool_key.partition)
    batch = batch.but(fault=cause, given_up=release(service, batch, batch.given_up, outcome_of))
    if batch.given_up < batch.lines:
        service.table.commit(batch)
        return True
    if batch.stage is Stage.CLOSING:
        end(service, batch.but(setback=None), batch.at_provider)
        return False
    if not batch.may_have_results or now >= batch.abandon_at:
        batch = batch.but(stage=Stage.CLOSING, is_lost=batch.may_have_results)
    save(service, batch.but(setback=None), now)
    return False


def _note(cause: str) -> str:
    return f"It could not run in a provider batch. {cause}"
