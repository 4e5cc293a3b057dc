"""The second stage: count the lines that have ended, and start more."""

from collections.abc import Iterator

from llmjobs.batches.lines import Line
from llmjobs.batches.model import Batch, Stage
from llmjobs.batches.source import draft_line, lines_from, past
from llmjobs.errors import RequestError
from llmjobs.jobs.children.feeding import Feeder
from llmjobs.jobs.children.items import Passed, RefusedItem
from llmjobs.jobs.children.tracking import Children
from llmjobs.jobs.schemas import Status
from llmjobs.jobs.submit.drafts import Draft
from llmjobs.limits import MB
from llmjobs.service import Service
from llmjobs.tally import Tally
from llmjobs.tenants.store import settings_of

# A retry may pass over many long lines, and make no job.
_MOVE_BYTES = 4 * MB


def feed(service: Service, batch: Batch) -> None:
    """Raises Stale if another writer came between."""
    now, feeder = service.clock.now(), Feeder(service, batch)
    batch, cursor = count_lines(feeder.parent, feeder.children), batch.cursor
    left = 0 if batch.is_stopping(now) else batch.total - cursor.requests
    batch, room = feeder.claim_room(batch, left)
    if not (left or batch.near or batch.away):
        feeder.finish(batch.but(stage=Stage.WRITING, finalizing_at=now), 0, has_moved=True)
        return
    batch = feeder.release(batch, _Lines(service, batch), room)
    has_moved, has_more = batch.cursor != cursor, bool(left) and batch.cursor.requests < batch.total
    feeder.finish(batch, feeder.pause(has_moved=has_moved, has_more=has_more), has_moved=has_moved)


def count_lines(batch: Batch, lines: Children) -> Batch:
    ended = lines.ended
    completed = sum(job.status is Status.COMPLETED for job in ended)
    counts = batch.counts.but(
        completed=batch.counts.completed + completed,
        failed=batch.counts.failed + len(ended) + len(lines.missing) - completed,
        cancelled=batch.counts.cancelled + sum(job.status is Status.CANCELLED for job in ended),
        usage=Tally.total([batch.counts.usage, *(job.usage for job in ended)]),
    )
    pull_back_at = min(filter(None, (job.pull_back_at for job in lines.sample)), default=None)
    return batch.but(counts=counts, pull_back_at=pull_back_at)


class _Lines:
    """The batch's `Source`."""

    def __init__(self, service: Service, batch: Batch) -> None:
        self._service, self._batch = service, batch
        self.total, self.left, self.deadline = batch.total, batch.total - batch.cursor.requests, batch.expires_at

    def items(self, likely: int) -> Iterator[Line]:
        batch = self._batch
        for line in lines_from(self._service.bucket, batch, likely * batch.input_bytes // batch.total):
            yield line
            if line.end - batch.cursor.offset >= _MOVE_BYTES:
                return

    def was_reached(self, line: Line) -> bool:
        return line.number <= self._batch.reached

    def draft(self, line: Line, job_id: str) -> Draft | RefusedItem:
        batch, request = self._batch, line.request()
        try:
            draft = draft_line(self._service, settings_of(self._service, batch.tenant), batch, job_id, request)
        except RequestError as error:
            return RefusedItem(error, batch.endpoint, request.body["model"], request.custom_id)
        return draft.with_spec(draft.job.spec.but(custom_id=request.custom_id))

    def moved(self, batch: Batch, line: Line, passed: Passed) -> Batch:
        if passed.job and passed.before:
            batch = batch.but(counts=batch.counts.but(usage=batch.counts.usage - passed.before.usage))
        return batch.but(cursor=past(batch.cursor, line), reached=max(batch.reached, line.number))
