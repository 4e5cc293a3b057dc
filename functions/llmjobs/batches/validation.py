"""The first stage: check every line, a stretch to a move, before any is paid for."""

import hashlib
from collections.abc import Iterator
from itertools import islice

from llmjobs import jsontext, limits
from llmjobs.aws.bucket import Bucket
from llmjobs.batches.lines import UnreadableFile, repeated_id
from llmjobs.batches.model import Batch, Cursor, Stage
from llmjobs.batches.schemas import LineFault
from llmjobs.batches.source import draft_line, lines_from, past, read_stretch, save_stretch
from llmjobs.batches.views import batch_view
from llmjobs.errors import RequestError
from llmjobs.jobs.children.store import end_parent, finish_move
from llmjobs.service import Service
from llmjobs.telemetry import tolerated
from llmjobs.tenants.store import settings_of

# A stretch depends on the file alone, so a move that is repeated writes the same one.
STRETCH_LINES = 1000
_STRETCH_BYTES = 4 * limits.MB
_FAULTS_KEPT = 100


def validate_stretch(service: Service, batch: Batch) -> None:
    tenant, cursor = settings_of(service, batch.tenant), batch.cursor
    faults, models, custom_ids, has_more = list(batch.faults), list(batch.models), [], False
    for line in lines_from(service.bucket, batch, _STRETCH_BYTES):
        cursor = past(cursor, line)
        try:
            if cursor.requests > limits.BATCH_REQUESTS:
                message = f"A batch holds {limits.BATCH_REQUESTS:,} requests at most. Split the file."
                raise UnreadableFile(message, code="too_many_requests")
            request = line.request()
            custom_ids.append((line.number, request.custom_id))
            if not batch.of_messages:
                draft_line(service, tenant, batch, batch.job_id(line.number), request)
            models = list(dict.fromkeys([*models, request.body["model"]]))[:2]
        except RequestError as error:
            faults.append(_fault(line.number, error))
            if isinstance(error, UnreadableFile) or len(faults) >= _FAULTS_KEPT:
                break
        is_full = cursor.requests - batch.cursor.requests >= STRETCH_LINES
        if is_full or cursor.offset - batch.cursor.offset >= _STRETCH_BYTES:
            has_more = cursor.offset < batch.input_bytes
            break
    save_stretch(service.bucket, batch, batch.stretches, custom_ids)
    stretches, now = batch.stretches + 1, service.clock.now()
    if has_more:
        finish_move(
            service, batch, now, lambda row: row.but(stretches=stretches, models=models, cursor=cursor, faults=faults)
        )
        return
    faults += islice(_repeated_ids(service.bucket, batch, stretches), _FAULTS_KEPT)
    if not cursor.requests:
        faults.append(_fault(None, RequestError("The file holds no requests.", code="empty_file")))
    if faults:
        _refuse(service, batch, sorted(faults, key=lambda fault: fault.line or 0)[:_FAULTS_KEPT])
        return

    def start_feeding(row: Batch) -> Batch:
        found = row.but(stretches=stretches, models=models, total=cursor.requests)
        return found.but(stage=Stage.FEEDING, cursor=Cursor(), in_progress_at=now, progress_at=now)

    finish_move(service, batch, now, start_feeding)


def _repeated_ids(bucket: Bucket, batch: Batch, stretches: int) -> Iterator[LineFault]:
    first_lines: dict[bytes, int] = {}
    for index in range(stretches):
        for number, custom_id in read_stretch(bucket, batch, index):
            first = first_lines.setdefault(hashlib.sha256(custom_id.encode()).digest(), number)
            if first != number:
                yield _fault(number, repeated_id(custom_id, first))


def _refuse(service: Service, batch: Batch, faults: list[LineFault]) -> None:
    end_parent(service, batch, lambda row: row.but(stage=Stage.ENDED, faults=faults), batch_view)
    # The sweeper erases whatever this misses.
    with tolerated("erase batch", batch=batch.id):
        service.bucket.erase(batch.folder)


def _fault(line: int | None, error: RequestError) -> LineFault:
    param = error.param and jsontext.repair(error.param[:100])
    return LineFault(code=error.code, line=line, message=jsontext.repair(error.message[:400]), param=param)
