"""What a run would cost: its source is read as the run would read it, for as long as one request allows."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from llmjobs import jsontext
from llmjobs.costs.bounds import USUAL_ANSWER_TOKENS
from llmjobs.errors import Conflict
from llmjobs.estimates.pricing import estimate
from llmjobs.estimates.reading import (
    DocumentSize,
    Measured,
    Request,
    measure_content,
    measure_document,
    measure_request,
    measure_upload,
)
from llmjobs.estimates.schemas import Costs, Estimate
from llmjobs.estimates.workflows import Rehearsal
from llmjobs.jobs.reuse.holds import Holds
from llmjobs.jobs.reuse.keys import fingerprint_of, key_for
from llmjobs.providers.registry import Providers
from llmjobs.runs.actions import Prepared, prepare
from llmjobs.runs.matching import NO_MARK, link_rows, mark_of
from llmjobs.runs.model import Position, Run, Stage
from llmjobs.runs.pieces import read_index, rows_at, within_reach
from llmjobs.runs.recipes import CallRecipe, Recipe, WorkflowRecipe, read_recipe
from llmjobs.runs.records import Read, filename_of
from llmjobs.runs.schemas import RunRequest
from llmjobs.runs.sources import Entry
from llmjobs.service import Service
from llmjobs.tenants.store import Tenant, settings_of

# From the start of the request. The gateway gives up after 30 s, and the answers have to be looked up too.
_READING_SECONDS = 12
_MOST_REQUESTS = 50_000
# The console asks for this estimate whenever a run is opened.
_STARTED_ROWS = 1000


def estimate_run(service: Service, tenant: Tenant, run: RunRequest, answer: int | None, *, by_admin: bool) -> Estimate:
    until, prepared = service.clock.now() + _READING_SECONDS, prepare(service, tenant.id, run, by_admin=by_admin)
    seen = _Seen(service, tenant.id, prepared.recipe, until, answer)
    seen.read(prepared.records.after(Position(), seen.measure_object))
    share, doubts = _share_read(prepared, seen)
    links = link_rows(b"".join(seen.marks), run.sample)
    firsts = [(seen.needs[mark], rows) for mark, rows in zip(seen.marks, links, strict=True) if rows > 0]
    keys = (key for needs, _ in firsts for each in needs if (key := seen.requests[each][0]))
    held = service.shared(Holds).find(keys) if run.reuse else {}
    counted, free_rows = set[bytes](), 0
    for needs, rows in firsts:
        if run.reuse:
            needs = list({each for each in needs if each not in counted and seen.requests[each][0] not in held})
        seen.count(needs)
        counted.update(needs)
        free_rows += rows - bool(needs)
    share = 1 if run.sample else share
    return _priced(service, tenant, seen, share, doubts).model_copy(update={"reused": round(free_rows / share)})


def estimate_started(service: Service, run: Run) -> Estimate:
    """From the run's own copy of the rows that it has to buy, so the answers that it has got since change nothing."""
    if run.stage not in (Stage.FEEDING, Stage.WRITING):
        raise Conflict(f"{run.id} has not found out which of its rows it must buy.", code="not_matched")
    index, until = read_index(service, run), service.clock.now() + _READING_SECONDS
    seen = _Seen(service, run.tenant, read_recipe(service.bucket, run), until, None)
    rows = rows_at(service.bucket, run, index, within_reach(index, index.bought[:_STARTED_ROWS]))
    seen.read(Read(row, mark_of(b"%d" % place), file=0) for place, row in rows)
    needs = [each for some in seen.needs.values() for each in some]
    seen.count(set(needs) if run.reuses else needs)
    share = len(seen.marks) / run.children if run.children else 1
    priced = _priced(service, settings_of(service, run.tenant), seen, share, [])
    assumptions = {
        f"The first {len(seen.marks):,} of the {run.children:,} rows to buy stand for them all.": share < 1,
        "No step reuses the answer of earlier work.": run.has_workflows and run.reuses,
    }
    stated = priced.assumptions + [text for text, holds in assumptions.items() if holds]
    reused = run.counts.total - run.counts.skipped - run.counts.refused - run.children
    return priced.model_copy(update={"assumptions": stated, "reused": reused})


def _priced(service: Service, tenant: Tenant, seen: "_Seen", share: float, doubts: list[str]) -> Estimate:
    """The requests that were counted are this `share` of all."""
    found = seen.measured
    found.lines, found.measured_bytes = round(found.requests.total() / share), found.requests.total()
    if found.lines:
        priced = estimate(service.shared(Providers), tenant, found, found.lines, seen.answer)
    else:
        nothing = dict.fromkeys(("requests", "input_tokens", "picture_tokens", "output_tokens", "saved_usd"), 0)
        priced = Estimate.model_validate(
            nothing | {"cost_usd": Costs(normal=0, economy=0), "incomplete": False, "assumptions": []}
        )
    assumptions = priced.assumptions
    if seen.rehearsal:
        assumptions, doubts = assumptions + seen.rehearsal.assumptions, doubts + seen.rehearsal.doubts
    changes = {"incomplete": priced.incomplete or bool(doubts), "assumptions": assumptions + doubts}
    return priced.model_copy(update=changes)


class _Seen:
    """The requests that rows come to, and their sizes."""

    def __init__(self, service: Service, tenant: str, recipe: Recipe, until: float, answer: int | None) -> None:
        self._service, self._tenant, self._until, self._recipe = service, tenant, until, recipe
        self.answer = USUAL_ANSWER_TOKENS if answer is None else answer
        self.measured, self._unread, self._fingerprints = Measured(), set[str](), dict[str, str]()
        # One for each row; and by each that differs, the marks of the requests that it needs.
        self.marks, self.needs = list[bytes](), dict[bytes, list[bytes]]()
        # By its mark, each request's key in the reuse index, and its size.
        self.requests: dict[bytes, tuple[str | None, Request]] = {}
        # The last row that was read, if there was no time for all.
        self.stopped_at: Read | None = None
        steps = recipe.steps if isinstance(recipe, WorkflowRecipe) else None
        self.rehearsal = Rehearsal(steps, self.answer, self._tokens_of) if steps else None

    def read(self, reads: Iterable[Read]) -> None:
        for read in reads:
            self.marks.append(read.mark)
            if read.mark != NO_MARK and read.mark not in self.needs:
                self.needs[read.mark] = list(self._requests_of(read))
            if self._service.clock.now() > self._until or max(len(self.requests), len(self.needs)) >= _MOST_REQUESTS:
                self.stopped_at = read
                break
        self.measured.unread_documents = len(self._unread)

    def count(self, needs: Iterable[bytes]) -> None:
        self.measured.requests.update(self.requests[each][1] for each in needs)

    @property
    def _seconds(self) -> float:
        return max(2, self._until - self._service.clock.now())

    def _requests_of(self, read: Read) -> Iterator[bytes]:
        recipe, record = self._recipe, self._recipe.record_of(read.row)
        if isinstance(recipe, CallRecipe):
            request = recipe.request_for(record)
            self._measure(read.mark, read.row.key, request["endpoint"], request["payload"])
            yield read.mark
            return
        assert isinstance(recipe, WorkflowRecipe)
        assert self.rehearsal
        for endpoint, payload, is_exact in self.rehearsal.calls(recipe.input_for(record)):
            if (mark := mark_of(jsontext.dump_repaired([endpoint, payload]))) not in self.requests:
                key = key_for(self._service, self._tenant, endpoint, payload, self._fingerprints) if is_exact else None
                self._measure(mark, key, endpoint, payload)
            yield mark
            if self._service.clock.now() > self._until:
                return

    def _measure(self, mark: bytes, key: str | None, endpoint: str, payload: dict[str, Any]) -> None:
        size, features, parts = measure_request(endpoint, payload)
        names = tuple(part.file_id or f"{len(self.requests)} {part.path}" for part in parts)
        for name, part in zip(names, parts, strict=True):
            self._measure_once(name, partial(measure_document, self._service, self._tenant, part))
        self.requests[mark] = key, Request(payload["model"], endpoint, size, features, names)

    def measure_object(self, place: int, entry: Entry, content: bytes) -> str:
        """Nothing is stored, so the id is made up."""
        file_id = f"file_{place:028x}"
        self._fingerprints[file_id] = fingerprint_of(filename_of(entry), hashlib.sha256(content).hexdigest())
        self._measure_once(file_id, partial(measure_content, content, entry.name))
        return file_id

    def _tokens_of(self, file_id: str) -> float | None:
        self._measure_once(file_id, partial(measure_upload, self._service, self._tenant, file_id))
        return size.tokens if (size := self.measured.documents.get(file_id)) else None

    def _measure_once(self, name: str, measure: Callable[[float], DocumentSize | None]) -> None:
        if name in self.measured.documents or name in self._unread:
            return
        if size := measure(self._seconds):
            self.measured.documents[name] = size
        else:
            self._unread.add(name)


def _share_read(prepared: Prepared, seen: _Seen) -> tuple[float, list[str]]:
    """Of the source, as far as that can be told; and what the user should know of it."""
    if (last := seen.stopped_at) is None:
        return 1, []
    source, stem = prepared.source, f"There was time to read {len(seen.marks):,} rows."
    if source.format == "documents":
        share = last.file / len(source.entries)
    elif last.cursor and source.format not in ("parquet", "xlsx"):
        sizes = [entry.size for entry in source.entries]
        share = (sum(sizes[: last.file]) + last.cursor.offset) / sum(sizes)
    else:
        return 1, [f"{stem} The others are left out."]
    return share, [f"{stem} The others are taken to be like them, and to repeat none of them."]
