"""Each minute: see to whatever is due, count usage, and read the dead letters."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context

from llmjobs import limits, setbacks
from llmjobs.aws import layout
from llmjobs.aws.indexes import due_keys
from llmjobs.aws.records import DUE_SHARDS, SHARDS, Key, Record, parked_partition
from llmjobs.aws.table import Stale, Table
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.waiting.causes import all_causes
from llmjobs.jobs.waiting.waking import wake
from llmjobs.mover import Movable, send_again
from llmjobs.service import Service
from llmjobs.telemetry import log, tolerated
from llmjobs.upkeep.counting import count_usage
from llmjobs.upkeep.kinds import KINDS
from llmjobs.upkeep.pulse import oldest_job_seconds, take_pulse
from llmjobs.upkeep.rescue import read_dead_letters

# Reading a row again at each sweep is cheaper than moving it in the index, unless its duty is far off.
_POSTPONE_AFTER = 6 * limits.MINUTE
# A move that has failed has a message for its next try, which is given this long to come.
_MESSAGE_SECONDS = 10


def sweep(service: Service, stop_at: float) -> None:
    backlogged = set()
    with tolerated("read queue depth"):
        backlogged = {each for each in layout.QUEUES if each.dead_letters and service.queue(each).depth()["ready"]}
    with ThreadPoolExecutor(DUE_SHARDS + 1) as pool:
        work = [
            pool.submit(copy_context().run, _sweep_partition, service, backlogged, str(shard), shard, stop_at)
            for shard in range(DUE_SHARDS)
        ]
        work.append(pool.submit(copy_context().run, read_dead_letters, service, stop_at))
    for each in work:
        each.result()
    _sweep_parked(service, backlogged, stop_at)
    log("sweep.finished", {"Sweeps": 1, "OldestJobSeconds": oldest_job_seconds(service.table)})
    with tolerated("sample backlog"):
        take_pulse(service.table, stop_at)


def _sweep_parked(service: Service, backlogged: Collection[layout.QueueSpec], stop_at: float) -> None:
    """Reads no parked job but those that have expired, have usage to count or have lost their message."""
    if not (causes := all_causes(service.table)):
        return
    wake(service)

    def sweep_causes(shard: int) -> None:
        for cause in causes:
            if service.clock.now() < stop_at:
                _sweep_partition(service, backlogged, parked_partition(cause.id, shard), shard, stop_at)

    with ThreadPoolExecutor(SHARDS) as pool:
        work = [pool.submit(copy_context().run, sweep_causes, shard) for shard in range(SHARDS)]
    for each in work:
        each.result()


def _sweep_partition(
    service: Service, backlogged: Collection[layout.QueueSpec], partition: str, shard: int, stop_at: float
) -> None:
    for keys in due_keys(service.table, partition):
        records = _load(service.table, keys)
        uncounted = {record.key: record for record in records if isinstance(record, Job) and record.needs_counting}
        with tolerated("count usage"):
            count_usage(service, list(uncounted.values()), shard)
        # Counting changed these rows, and they may be overdue for more.
        again = [key for key, job in uncounted.items() if job.overdue_at and job.overdue_at <= service.clock.now()]
        for record in [each for each in records if each.key not in uncounted] + _load(service.table, again):
            if service.clock.now() >= stop_at:
                return
            # Stale means that the record has moved on by itself.
            with tolerated("sweep", id=record.key.partition), suppress(Stale):
                _try_to_tend(service, backlogged, record, stop_at)
        if service.clock.now() >= stop_at:
            return


def _load(table: Table, keys: list[Key]) -> list[Record]:
    records = []
    for key, item in table.get_items(keys).items():
        with tolerated("read due row", id=key.partition):
            records.append(KINDS[item["kind"]["S"]].record.from_item(item))
    return records


def _try_to_tend(service: Service, backlogged: Collection[layout.QueueSpec], record: Record, stop_at: float) -> None:
    now, seq = service.clock.now(), record.seq if isinstance(record, Movable) else 0
    try:
        if setbacks.is_hopeless(record, now):
            _give_up(service, record, stop_at)
        elif not setbacks.is_resting(record, seq, now - _MESSAGE_SECONDS if isinstance(record, Movable) else now):
            _tend(service, backlogged, record)
    except Exception as error:
        if setbacks.is_failure(error):
            setbacks.record(service.table, record, setbacks.after_failure(record, seq, now, error))
        raise


def _give_up(service: Service, record: Record, stop_at: float) -> None:
    give_up, row = KINDS[record.kind].give_up, record
    assert give_up
    assert record.setback
    while give_up(service, row, setbacks.cause_of(record.setback)):
        if service.clock.now() >= stop_at or not (stored := service.table.get(type(row), row.key)):
            return
        row = stored
    log("step.given_up", {"StuckSteps": 1}, id=record.key.partition, kind=record.kind)
    setbacks.clear(service.table, record)


def _tend(service: Service, backlogged: Collection[layout.QueueSpec], record: Record) -> None:
    duty, now = record.overdue_at, service.clock.now()
    if duty is None:
        return
    if duty <= now:
        if isinstance(late := KINDS[record.kind].tend(service, record), Movable):
            send_again(service, late, backlogged=late.queue in backlogged)
        elif record.setback:
            setbacks.clear(service.table, record)
    elif duty > now + _POSTPONE_AFTER and (not record.setback or _has_no_move_left(record)):
        service.table.commit(record.but(due_at=None, setback=None))


def _has_no_move_left(record: Record) -> bool:
    """Then its setback is that of a worker which died after the last move, before it could clear it."""
    return isinstance(record, Movable) and record.move_at is None
