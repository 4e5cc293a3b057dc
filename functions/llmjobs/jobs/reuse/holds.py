"""Finding the answers that something holds, and becoming a holder.

Nothing is ever released. A look-up asks the holder's own row, so a deletion or the end of a retention counts at once,
and the copy is erased with the rest of its holder.
"""

import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import chain

from llmjobs import limits
from llmjobs.aws.bucket import in_order
from llmjobs.aws.records import Item, Key, Stored, is_too_new
from llmjobs.aws.table import ROWS_PER_TRANSACTION, Contended, Stale
from llmjobs.jobs.children.parents import Parent
from llmjobs.jobs.reuse.model import Entry, Facts, Hold, HoldRow, Kept, end_of_day, entry_key, hold_key, reusable_key
from llmjobs.jobs.schemas import Status
from llmjobs.jobs.selection import line_prefix
from llmjobs.jobs.state.bodies import Bodies, Body, answer_name
from llmjobs.jobs.state.model import Job, job_key
from llmjobs.jobs.state.rounds import Attempt
from llmjobs.portions import in_portions
from llmjobs.service import Service

_AT_ONCE = 8
_TRIES = 12
_PER_TRANSACTION = ROWS_PER_TRANSACTION // 2
# Reading past so much of a pack is quicker than another request.
_GAP_BYTES = 256 * limits.KB
_SPAN_BYTES = 4 * limits.MB


class _Life(Stored):
    """As much of a batch, workflow or run as says whether it still exists."""

    retention_seconds: int
    ended_at: float | None = None
    deleted_at: float | None = None

    @classmethod
    def of(cls, item: Item | None) -> "_Life | None":
        life = cls.model_validate(json.loads(item["doc"]["S"])) if item else None
        return None if life is None or life.deleted_at else life


class Holds:
    def __init__(self, service: Service) -> None:
        self._table, self._bucket, self._bodies = service.table, service.bucket, service.shared(Bodies)

    def find(self, keys: Iterable[str], *, held_by: str | None = None) -> dict[str, Hold]:
        """By key, the hold of the newest answer. `held_by` is the id of a run that asks only for its own."""
        if held_by:
            rows = self._table.get_many(HoldRow, [hold_key(key, held_by) for key in keys])
            return {row.answer: row.hold for row in rows}
        entries = self._table.get_many(Entry, [entry_key(key) for key in dict.fromkeys(keys)])
        holders = self._holders(hold for entry in entries for hold in entry.leading)
        found = {entry.answer: _best(entry.leading, holders) for entry in entries}
        now = self._table.clock.now()
        unsure = [entry.answer for entry in entries if not found[entry.answer] and entry.others_until > now]
        found |= zip(unsure, in_order((partial(self._search, key) for key in unsure), _AT_ONCE), strict=True)
        return {key: hold for key, hold in found.items() if hold}

    def _search(self, key: str) -> Hold | None:
        """Among all its holds. Those whose holders have gone are dropped, so that none is passed over twice."""
        for rows in in_portions(self._table.query(HoldRow, *hold_key(key, "")), 100):
            holders = self._holders(row.hold for row in rows)
            self._table.delete(row.key for row in rows if row.hold.holder not in holders)
            if best := _best([row.hold for row in rows], holders):
                return best
        return None

    def _holders(self, holds: Iterable[Hold]) -> dict[str, bool]:
        """By the id of each that still exists, whether its answer stands. A job's does once it has completed."""
        now, holders, jobs = self._table.clock.now(), dict[str, bool](), list[Job]()
        for key, item in self._table.get_items(hold.holder_key for hold in holds).items():
            if is_too_new(item):
                holders[key.partition] = False
            elif key.sort == Job.kind:
                jobs.append(Job.from_item(item))
            elif (life := _Life.of(item)) and now < (life.ended_at or now) + life.retention_seconds:
                holders[key.partition] = True
        # A parent is deleted at once, and its jobs only as its erasure reaches them.
        parents = self._table.get_items(key for job in jobs for key in job.parent_keys)
        deleted = {key for key, item in parents.items() if not _Life.of(item)}
        visible = [job for job in jobs if job.is_visible(now) and deleted.isdisjoint(job.parent_keys)]
        return holders | {job.id: job.status is Status.COMPLETED for job in visible}

    def read(self, holds: Mapping[str, Hold]) -> dict[str, Kept]:
        """By key, without those whose holders have been erased since they were found."""
        rows = {key: Key(hold.holder, answer_name(hold.number)) for key, hold in holds.items() if not hold.pack}
        bodies = {body.key: body for body in self._table.get_many(Body, list(rows.values()))}
        own = [partial(self._bodies.content_of, bodies.get(row)) for row in rows.values()]
        in_bucket = len(own) > 1 and any(body.text is None for body in bodies.values())
        contents = dict(zip(rows, in_order(own, _AT_ONCE) if in_bucket else (each() for each in own), strict=True))
        reads = (partial(self._read_span, span) for span in _spans(holds))
        contents |= chain.from_iterable(in_order(reads, _AT_ONCE))
        return {key: Kept(key, holds[key].facts, content) for key, content in contents.items() if content}

    def _read_span(self, span: list[tuple[str, Hold]]) -> list[tuple[str, bytes | None]]:
        first, last = span[0][1], span[-1][1]
        content = self._bucket.get(first.pack or "", range(first.offset, last.offset + last.size)) or b""
        starts = [hold.offset - first.offset for _, hold in span]
        return [(key, content[start : start + hold.size]) for (key, hold), start in zip(span, starts, strict=True)]

    def keep(self, run: Parent, answers: Iterable[Kept], *, until: float) -> None:
        """Copy answers into the run's folder, and have it hold them. `until` is the latest that it can be kept."""
        if not (by_key := {each.key: each for each in answers}):
            return
        content = b"".join(each.content for each in by_key.values())
        # Named by its content, so that a repeated move cannot change what an earlier one's holds point at.
        pack = f"{run.folder}answers/{hashlib.sha256(content).hexdigest()[:20]}"
        self._bucket.put(pack, content)
        holds, offset, until = {}, 0, end_of_day(until)
        for key, (_, facts, answer) in by_key.items():
            holds[key] = Hold(
                holder=run.id, kind=run.kind, facts=facts, size=len(answer), until=until, pack=pack, offset=offset
            )
            offset += len(answer)
        self._add(run.tenant, holds)

    def prolong(self, run: Parent, keys: Iterable[str], *, until: float) -> None:
        """Those of these keys that the run holds."""
        holds = self.find(keys, held_by=run.id)
        self._add(run.tenant, {key: hold.but(until=end_of_day(until)) for key, hold in holds.items()})

    def buyer_for(self, job: Job, key: str) -> str:
        """The id of the job that has set out to buy this answer. If there is none to wait for, the job now is."""
        for _ in range(_TRIES):
            entry = self._table.get(Entry, entry_key(key)) or Entry(answer=key, tenant=job.tenant)
            if entry.buyer and self._may_wait_for(job, entry.buyer):
                return entry.buyer
            with suppress(Stale):
                self._table.commit(entry.but(buyer=job.id, buyer_until=math.ceil(job.expires_at)))
                return job.id
        raise Contended

    def _may_wait_for(self, job: Job, buyer_id: str) -> bool:
        """Another run's job is waited for only if this one would be answered no sooner.

        In economy it would fill its run's window for hours, and so cost the run's other rows their discount.
        """
        if buyer_id.startswith(line_prefix(job.run_id or job.id)):
            return True
        buyer = None if job.spec.priority == "economy" else self._table.get(Job, job_key(buyer_id))
        if buyer is None or buyer.deleted_at or buyer.status in (Status.FAILED, Status.CANCELLED):
            return False
        return (buyer.spec.priority, buyer.spec.models) == (job.spec.priority, job.spec.models)

    def keep_for_job(self, job: Job, attempt: Attempt | None) -> None:
        """Call it before the write that completes the job, so that no crash can come between."""
        if attempt and not job.deleted_at and (key := reusable_key(attempt, job.question)):
            # After an outage, it may complete long past its deadline.
            ends_by = job.ended_at or self._table.clock.now() + limits.HOUR
            hold = Hold(
                holder=job.id,
                facts=Facts.of(attempt),
                size=attempt.outcome.answer_bytes or 0,
                until=end_of_day(max(job.keep_until, ends_by + job.spec.retention_seconds)),
                number=attempt.number,
            )
            self._add(job.tenant, {key: hold})

    def _add(self, tenant: str, holds: Mapping[str, Hold]) -> None:
        for rows in in_portions((HoldRow(answer=key, hold=hold) for key, hold in holds.items()), _PER_TRANSACTION):
            for _ in range(_TRIES):
                with suppress(Stale):
                    self._write(tenant, rows)
                    break
            else:
                raise Contended

    def _write(self, tenant: str, rows: list[HoldRow]) -> None:
        stored = {each.answer: each for each in self._table.get_many(Entry, [entry_key(row.answer) for row in rows])}
        holders = self._holders(hold for entry in stored.values() for hold in entry.leading)
        entries = []
        for row in rows:
            entry = stored.get(row.answer) or Entry(answer=row.answer, tenant=tenant)
            others = [each for each in entry.leading if each.holder in holders and each.holder != row.hold.holder]
            entries.append(entry.led_by([*others, row.hold]))
        if len(rows) == 1 and entries == list(stored.values()):
            self._table.put(rows[0])  # Many jobs may have one prompt, and need not contend for its entry.
        else:
            self._table.commit_all(entries, overwrite=rows)


def _best(holds: Collection[Hold], holders: Mapping[str, bool]) -> Hold | None:
    return max((hold for hold in holds if holders.get(hold.holder)), key=lambda hold: hold.rank, default=None)


def _spans(holds: Mapping[str, Hold]) -> Iterator[list[tuple[str, Hold]]]:
    """Those that lie near each other in a pack, in their order there."""
    by_pack = defaultdict[str, list[tuple[str, Hold]]](list)
    for key, hold in sorted(holds.items(), key=lambda each: each[1].offset):
        if hold.pack:
            by_pack[hold.pack].append((key, hold))
    for in_pack in by_pack.values():
        span = in_pack[:1]
        for key, hold in in_pack[1:]:
            first, last = span[0][1], span[-1][1]
            if hold.offset - last.offset - last.size > _GAP_BYTES or hold.offset - first.offset > _SPAN_BYTES:
                yield span
                span = []
            span.append((key, hold))
        yield span
