"""Where economy jobs gather for a provider batch. They are parked there, and so cost nothing while they wait."""

from collections.abc import Callable
from contextlib import suppress
from typing import ClassVar

from llmjobs import limits
from llmjobs.aws.records import Key
from llmjobs.aws.table import Stale, Table
from llmjobs.cache import Cache
from llmjobs.config import Target
from llmjobs.ids import digest
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.waiting.causes import Cause, keep_cause
from llmjobs.mover import Scheduled, advance
from llmjobs.service import Service

POOLING = "provider_batch_pool"
# Small batches end sooner, and fit more accounts' queues.
MOST_LINES = 10_000
# A process that has opened a pool parks jobs there for this long without looking again. The pool stays open for longer.
_TRUST_SECONDS = 20
_LINGER_SECONDS = 60
LONGEST_QUOTA_WAIT = 15 * limits.MINUTE
_UNSUPPORTED_SECONDS = limits.HOUR
# Each provider batch spends only part of what it reserves, so a cap that is too small would be neared for ever.
BATCHES_FOR_A_CAP = 5


class Pool(Scheduled):
    kind: ClassVar[str] = "pool"
    format: ClassVar[int] = 3
    leads_others: ClassVar[bool] = True

    provider: str
    model: str
    endpoint: str
    # Jobs that their cap has held back wait in a pool of their own, so that they hold up no others.
    cap: str | None = None
    # The ids of the last provider batches that left some of them behind.
    left_behind_by: list[str] = []
    lacked_money: bool = False
    is_gathering: bool = False
    joined_at: float = 0
    # The id of the provider batch that it started last.
    latest: str | None = None

    # What the provider's refusals have shown.
    most_lines: int = MOST_LINES
    most_tokens: int | None = None
    refusals: int = 0
    not_before: float = 0
    unsupported_until: float = 0
    # The note for the jobs that are turned away, if that is our own fault.
    fault: str | None = None

    @property
    def target(self) -> Target:
        return Target(provider=self.provider, model=self.model)

    @property
    def key(self) -> Key:
        return pool_key(self.tenant, self.target, self.endpoint, self.cap)

    @property
    def is_open(self) -> bool:
        return self.is_gathering

    @property
    def gone_at(self) -> float:
        return self.next_at + limits.DAY

    @property
    def cause(self) -> Cause:
        return pool_cause(self.key).but(tenant=self.tenant)

    def is_deserted(self, now: float) -> bool:
        return now > self.joined_at + _LINGER_SECONDS


def pool_key(tenant: str, target: Target, endpoint: str, cap: str | None = None) -> Key:
    return Key(f"pool#{digest(tenant, target.key, endpoint, *([cap] if cap else []))[:32]}", Pool.kind)


def cap_of(job: Job) -> str | None:
    """Names its cap. A retry under a higher one starts afresh."""
    return None if job.spec.cap is None else f"{job.cap_owner}#{job.spec.cap}"


def pool_cause(key: Key) -> Cause:
    """It holds while the pool gathers, so a job that was parked just as the pool closed is woken."""
    return Cause(reason=POOLING, subjects=[key.partition])


def is_gathering(service: Service, partition: str) -> bool:
    pool = service.table.get(Pool, Key(partition, Pool.kind))
    return bool(pool and pool.is_gathering)


def _opened(service: Service) -> Cache[Pool]:
    return Cache(service.clock, _TRUST_SECONDS)


def _set_apart(service: Service) -> Cache[bool]:
    return Cache(service.clock, _TRUST_SECONDS)


def open_pool(service: Service, job: Job, target: Target, *, apart: bool = False) -> Pool:
    """The pool for this job, with a move to come. Call it before the job is parked there.

    That is its cap's own pool if there is one, or if it is to wait `apart`.
    """
    now, endpoint = service.clock.now(), job.spec.endpoint
    blank = Pool(tenant=job.tenant, provider=target.provider, model=target.model, endpoint=endpoint, next_at=now)
    own, known = blank.but(cap=cap_of(job)), service.shared(_set_apart)
    if apart:
        known.put(own.key, True)
    if own.cap and known.get(own.key, lambda: service.table.get(Pool, own.key) is not None):
        blank = own

    def joined(pool: Pool) -> Pool:
        if pool.is_gathering:
            return pool.but(joined_at=now) if now > pool.joined_at + _TRUST_SECONDS else pool
        return pool.but(joined_at=now, is_gathering=True).then(now + service.config.batches.gather_seconds)

    def open_it() -> Pool:
        keep_cause(service, blank.cause)
        return advance(service, service.table.get(Pool, blank.key) or blank, joined)[1]

    return service.shared(_opened).get(blank.key, open_it)


def note_refusal(table: Table, key: Key, *, is_full: bool, lines: int, tokens: int, most_tokens: int | None) -> None:
    """A full queue means smaller batches, after a wait that starts at a minute. Any other refusal means none."""
    now = table.clock.now()

    def refused(pool: Pool) -> Pool:
        if not is_full:
            return pool.but(unsupported_until=now + _UNSUPPORTED_SECONDS, fault=None)
        # Where the provider has told its queue's size, a batch that was larger only needs cutting to that.
        fits_once_cut = most_tokens is not None and tokens > most_tokens and lines > 1
        return pool.but(
            most_lines=pool.most_lines if fits_once_cut else min(pool.most_lines, max(1, lines // 2)),
            most_tokens=most_tokens or pool.most_tokens,
            refusals=pool.refusals + (now >= pool.not_before),
            not_before=max(pool.not_before, now + min(LONGEST_QUOTA_WAIT, limits.MINUTE * 2 ** min(4, pool.refusals))),
        )

    _change(table, key, refused)


def shut_pool(table: Table, key: Key, note: str) -> None:
    """The jobs in it are woken as for any cause that has ended, and for a while all that come take another way."""
    until = table.clock.now() + _UNSUPPORTED_SECONDS
    _change(table, key, lambda pool: pool.but(is_gathering=False, unsupported_until=until, fault=note, setback=None))


def note_acceptance(table: Table, key: Key, *, lines: int) -> None:
    def accepted(pool: Pool) -> Pool:
        if pool.most_lines == MOST_LINES and not pool.refusals:
            return pool
        return pool.but(most_lines=min(MOST_LINES, max(pool.most_lines, lines * 3 // 2 + 1)), refusals=0, not_before=0)

    _change(table, key, accepted)


def note_held_back(table: Table, key: Key, batch_id: str) -> None:
    def counted(pool: Pool) -> Pool:
        return (
            pool
            if batch_id in pool.left_behind_by
            else pool.but(left_behind_by=[*pool.left_behind_by, batch_id][-BATCHES_FOR_A_CAP:])
        )

    _change(table, key, counted)


def _change(table: Table, key: Key, change: Callable[[Pool], Pool]) -> None:
    if pool := table.get(Pool, key):
        with suppress(Stale):
            table.change(pool, change)
