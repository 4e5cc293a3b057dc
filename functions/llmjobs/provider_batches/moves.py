"""What a worker does with the message of a pool or a provider batch: one move, which ends by sending the next."""

from collections.abc import Callable

from llmjobs import limits
from llmjobs.aws.indexes import parked_keys
from llmjobs.aws.records import Key
from llmjobs.ids import new_id
from llmjobs.jobs.waiting.pools import Pool
from llmjobs.jobs.worker.byte_budget import ByteBudget
from llmjobs.mover import send_moves
from llmjobs.provider_batches.closing import close
from llmjobs.provider_batches.collecting import LAG_SECONDS, collect, send_back_the_hurried, waits_for_money
from llmjobs.provider_batches.importing import import_results
from llmjobs.provider_batches.model import ProviderBatch, Stage
from llmjobs.provider_batches.polling import poll
from llmjobs.provider_batches.store import save
from llmjobs.provider_batches.submitting import submit
from llmjobs.provider_batches.turns import gives_way
from llmjobs.providers.account import ProviderAccount
from llmjobs.providers.registry import Providers
from llmjobs.service import Service

_MOVES: dict[Stage, Callable[[Service, ProviderBatch], None]] = {
    Stage.COLLECTING: collect,
    Stage.SUBMITTING: submit,
    Stage.POLLING: poll,
    Stage.IMPORTING: import_results,
    Stage.CLOSING: close,
}
# About the most requests, or results, that a move holds at once.
_MOVE_BYTES = {Stage.SUBMITTING: 16 * limits.MB, Stage.IMPORTING: 16 * limits.MB}
_LONGEST_REST = 5 * limits.MINUTE


def move_batch(service: Service, batch: ProviderBatch) -> None:
    now = service.clock.now()
    if batch.tries and not batch.sent_to:
        batch = _traced(service, batch)
    with service.shared(ByteBudget).hold(_MOVE_BYTES.get(batch.stage, 0)) as fits:
        if fits:
            _MOVES[batch.stage](service, batch)
        else:
            save(service, batch, now + 1)


def _traced(service: Service, batch: ProviderBatch) -> ProviderBatch:
    def has_it(account: ProviderAccount) -> bool:
        if not (account.settings.batch_api and batch.remote and batch.remote.id):
            return False
        state = account.batches.poll(batch.remote.id)
        # A server that counts its ids up may have another batch under the same one.
        return batch.file_id is None or batch.file_id in state.files

    return batch.but(sent_to=service.shared(Providers).trace(batch.tenant, batch.provider, batch.model, has_it))


def move_pool(service: Service, pool: Pool) -> None:
    """Starts a provider batch for the jobs that have gathered. One collects at a time, so none competes for a job."""
    now = service.clock.now()
    gathered_at = now + service.config.batches.gather_seconds
    last = service.table.get(ProviderBatch, Key(pool.latest, ProviderBatch.kind)) if pool.latest else None
    started: list[ProviderBatch] = []
    if last and last.stage is Stage.COLLECTING:
        pool = pool.then(now + 2)
    elif not (first := parked_keys(service.table, pool.cause.id, 1)):
        pool = pool.then(gathered_at).but(is_gathering=not pool.is_deserted(now))
    elif (lacks_money := waits_for_money(service, pool, first[0])) or now < pool.not_before or gives_way(service, pool):
        pool = pool.but(lacked_money=lacks_money)
        until = pool.not_before if now < pool.not_before else gathered_at
        pool = pool.then(now if send_back_the_hurried(service, pool) else min(until, now + _LONGEST_REST))
    elif pool.lacked_money:
        # The answers that gave the money back tell what to reserve next, once the index shows them.
        pool = pool.but(lacked_money=False).then(now + LAG_SECONDS)
    else:
        where = pool.model_dump(include={"tenant", "provider", "model", "endpoint", "cap"})
        started = [ProviderBatch(**where, id=new_id("pb", now), created_at=now, next_at=now, room=pool.most_lines)]
        pool = pool.but(latest=started[0].id).then(gathered_at)
    send_moves(service, [service.table.commit(pool, *started), *started])
