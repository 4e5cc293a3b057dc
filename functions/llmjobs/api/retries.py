"""Telling an SDK's retry from a new call.

The SDKs send no idempotency key, only the number of the try. So each call leaves a row under a hash of its key and
body, and a retry takes up one such row. A first try never does, which keeps two deliberate calls apart.

An ordinary call's row is written with its job. A create may be slow enough for its retry to overtake it, so its row is
written first, and the row's id serves as the idempotency key of all its tries.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar, TypeVar

from llmjobs import limits
from llmjobs.api.router import ApiCall
from llmjobs.aws.records import Key, Record
from llmjobs.aws.table import Stale
from llmjobs.errors import RequestError
from llmjobs.ids import digest, id_floor, new_id
from llmjobs.jobs.schemas import Status
from llmjobs.jobs.state.model import Job, job_key
from llmjobs.protocols.serving import client_marks, retries_so_far
from llmjobs.service import Service
from llmjobs.tags.shapes import TAGS_HEADER
from llmjobs.telemetry import tolerated

Made = TypeVar("Made")

_KEPT_SECONDS = 30 * limits.MINUTE
# The SDKs pause for 8 s at most between tries.
_REFUSAL_SECONDS = 20
_ENDED_SECONDS = limits.MINUTE
_CANDIDATES = 300
# The SDKs wait ten minutes for a reply that is lost.
_CREATE_SECONDS = 11 * limits.MINUTE


class Tried(Record):
    kind: ClassVar[str] = "tried"

    fingerprint: str
    id: str
    retries: int
    # An ordinary call's job, or None if it was refused. Its retry must not join another call with the same body.
    job_id: str | None = None
    # When a create was refused or failed, which makes it the likeliest to be repeated.
    failed_at: float = 0
    keep_until: float

    @property
    def key(self) -> Key:
        return Key(_partition(self.fingerprint), self.id)

    @property
    def gone_at(self) -> float:
        return self.keep_until


def _partition(fingerprint: str) -> str:
    return f"tries#{fingerprint}"


@dataclass(frozen=True)
class Try:
    service: Service
    fingerprint: str
    retries: int

    def row(self, job: Job | None) -> Tried:
        now = self.service.clock.now()
        return Tried(
            fingerprint=self.fingerprint,
            id=new_id("try", now),
            retries=self.retries,
            job_id=job.id if job else None,
            keep_until=now + (_KEPT_SECONDS if job else _REFUSAL_SECONDS),
        )

    def earlier_job(self) -> Job | None:
        for row, job in self._candidates() if self.retries else ():
            with suppress(Stale):
                self.service.table.commit(row.but(retries=self.retries, keep_until=row.keep_until if job else 0))
                return job
        return None

    def row_of_create(self) -> Tried:
        """The row of the create that this try repeats, or else a new row."""
        table, now = self.service.table, self.service.clock.now()

        def likelihood(row: Tried) -> tuple[bool, int, str]:
            return row.failed_at > now - _REFUSAL_SECONDS, row.retries, row.id

        for row in sorted(self._earlier_rows(), key=likelihood, reverse=True) if self.retries else ():
            with suppress(Stale):
                return table.commit(row.but(retries=self.retries, failed_at=0, keep_until=now + _CREATE_SECONDS))
        return self.new_row_of_create()

    def new_row_of_create(self) -> Tried:
        return self.service.table.put(self.row(None).but(keep_until=self.service.clock.now() + _CREATE_SECONDS))

    def _earlier_rows(self) -> list[Tried]:
        first = id_floor("try", self.service.clock.now() - _KEPT_SECONDS)
        recent = self.service.table.query(Tried, _partition(self.fingerprint), first, "try_")
        return [row for row in recent if row.retries < self.retries][-_CANDIDATES:]

    def _candidates(self) -> Iterator[tuple[Tried, Job | None]]:
        """The likeliest first: a refusal, the job that has run longest, and then the one that ended last."""
        table, now, rows = self.service.table, self.service.clock.now(), self._earlier_rows()
        yield from ((row, None) for row in rows if not row.job_id)
        by_job = {row.job_id: row for row in rows if row.job_id}
        jobs = [job for job in table.get_many(Job, [*map(job_key, by_job)]) if _can_be_joined(job, now)]
        jobs.sort(key=lambda job: (job.status.is_final, -(job.ended_at or 0)))
        yield from ((by_job[job.id], job) for job in jobs)


def try_of(call: ApiCall, request: object) -> Try | None:
    """None unless the caller is an SDK that has sent no idempotency key."""
    if (retries := retries_so_far(call.headers)) is None or call.header("idempotency-key") is not None:
        return None
    # One admin key may send the same body for many tenants.
    caller = [call.caller.id, call.caller.tenant] if call.caller.own_tenant else [call.caller.id]
    return Try(call.service, digest(*caller, json.dumps([client_marks(call.headers), request])), retries)


def create_once(
    call: ApiCall,
    create: Callable[[str | None], Made],
    *,
    is_cancelled: Callable[[Made], object],
    has_key: bool = False,
) -> Made:
    """`create` is given the caller's idempotency key, or one that an SDK's tries share. `has_key` is for the body's."""
    if has_key or (this_try := try_of(call, [call.path, call.event.body, call.header(TAGS_HEADER)])) is None:
        return create(call.header("idempotency-key"))
    row = this_try.row_of_create()
    try:
        # Whoever cancelled it had been told its id. So this try repeats another create, whose reply was lost.
        if is_cancelled(made := create(row.id)):
            row = this_try.new_row_of_create()
            return create(row.id)
        return made
    except Exception as error:
        with tolerated("note failed create"), suppress(Stale):
            is_repeated = not isinstance(error, RequestError) or error.status == 429 or error.status >= 500
            call.service.table.commit(
                row.but(failed_at=call.service.clock.now()) if is_repeated else row.but(keep_until=0)
            )
        raise


def _can_be_joined(job: Job, now: float) -> bool:
    if job.deleted_at or job.status is Status.CANCELLED or (job.error and job.error.code == "expired"):
        return False
    return job.ended_at is None or job.ended_at > now - _ENDED_SECONDS
