"""The last stage: write the results into the two files, in input order and a bounded amount at each move.

A large file is a multipart upload that stays open between moves. S3 takes no part under 5 MB but the last, so what is
too short for one waits in an object for the next move.
"""

from collections.abc import Iterator
from functools import partial
from typing import Literal

from llmjobs import limits
from llmjobs.aws.bucket import PART_BYTES, Bucket, in_order
from llmjobs.aws.table import Table
from llmjobs.batches.message_batches import message_result
from llmjobs.batches.model import Batch, Counts, PartialFile, Stage, Writing
from llmjobs.batches.results import CANCELLATIONS, EXPIRED, failure, success
from llmjobs.batches.schemas import LineResult
from llmjobs.batches.source import read_stretch
from llmjobs.batches.views import batch_view
from llmjobs.files.store import File, derived_file_id, publish, reserve
from llmjobs.jobs.children.keeping import renew, renewal_for
from llmjobs.jobs.children.store import ObjectMissing, end_parent, finish_move
from llmjobs.jobs.reuse.holds import Holds
from llmjobs.jobs.state.bodies import Bodies
from llmjobs.jobs.state.model import Job
from llmjobs.service import Service
from llmjobs.tally import Tally
from llmjobs.telemetry import tolerated

Side = Literal["output", "error"]
Entry = tuple[int, str, Job | None]
_JSON_LINES = "application/jsonl"
_ROWS_PER_READ = 100
_READS_AT_ONCE = 8
_MOVE_BYTES = 16 * limits.MB


def move_bytes(batch: Batch) -> int:
    """A move ends with the answer that takes it past this. It grows, since an upload has 10,000 parts at most."""
    return _MOVE_BYTES * (1 + batch.writing.output.parts // 1000)


def write_results(service: Service, batch: Batch) -> None:
    writing = batch.writing
    lines = read_stretch(service.bucket, batch, writing.stretch)[writing.lines :]
    entries = list(_next_entries(service.table, batch, lines))
    # A first round ends within moments of its window, which is not worth writing every job again for.
    if until := batch.round > 1 and batch.finalizing_at and renewal_for(batch, batch.finalizing_at):
        renew(service.table, service.shared(Holds), (job for _, _, job in entries if job), until)
    output, failures = _results(service, batch, entries)
    errors, counts = bytearray().join(map(_encoded, failures)), _counted(writing.counts, entries, failures)
    is_midway = len(entries) < len(lines)
    stretch, done = (writing.stretch, writing.lines + len(entries)) if is_midway else (writing.stretch + 1, 0)
    if stretch == batch.stretches:
        has_output = counts.completed or batch.of_messages
        output_id = _publish(service, batch, "output", writing.output, output) if has_output else None
        error_id = _publish(service, batch, "error", writing.error, errors) if counts.failed else None
        batch = batch.but(renewed_until=until or batch.renewed_until)
        _end(service, batch.but(counts=counts, output_file_id=output_id, error_file_id=error_id))
        return
    writing = Writing(
        stretch=stretch,
        lines=done,
        counts=counts,
        output=_append(service, batch, "output", writing.output, output),
        error=_append(service, batch, "error", writing.error, errors),
    )
    finish_move(service, batch, service.clock.now(), lambda row: row.but(writing=writing))


def _next_entries(table: Table, batch: Batch, lines: list[tuple[int, str]]) -> Iterator[Entry]:
    """They depend on the answers' sizes alone, so a move that is repeated writes the same lines."""
    room = move_bytes(batch)
    for start in range(0, len(lines), _ROWS_PER_READ):
        some = lines[start : start + _ROWS_PER_READ]
        keys = [batch.job_key(number) for number, _ in some if number <= batch.reached]
        jobs = {job.id: job for job in table.get_many(Job, keys)}
        for number, custom_id in some:
            job = jobs.get(batch.job_id(number))
            yield number, custom_id, job
            room -= answer.size if job and (answer := job.answer_ref) else 0
            if room <= 0:
                return


def _results(service: Service, batch: Batch, entries: list[Entry]) -> tuple[bytearray, list[LineResult]]:
    rows = service.shared(Bodies).answer_rows(job for _, _, job in entries if job)
    reads = [partial(service.shared(Bodies).content_of, rows.get(batch.job_id(number))) for number, _, _ in entries]
    in_bucket = any(row.text is None for row in rows.values())
    answers = in_order(reads, _READS_AT_ONCE) if in_bucket else (read() for read in reads)
    output, failures = bytearray(), []

    def encoded(result: LineResult, job: Job | None) -> bytes:
        return _on_one_line(message_result(result, job)) + b"\n" if batch.of_messages else _encoded(result)

    for (number, custom_id, job), answer in zip(entries, answers, strict=True):
        if job and answer:
            # The answer is one line of JSON already, and may be too large to be worth parsing.
            field = b'"message":' if batch.of_messages else b'"body":'
            before, _, after = encoded(success(job), job).partition(field + b"null")
            for piece in (before, field, _on_one_line(answer), after):
                output += piece
        else:
            failures.append(failure(batch, number, custom_id, job))
            output += encoded(failures[-1], job) if batch.of_messages else b""
    return output, failures


def _counted(counts: Counts, entries: list[Entry], failures: list[LineResult]) -> Counts:
    return Counts(
        completed=counts.completed + len(entries) - len(failures),
        failed=counts.failed + len(failures),
        expired=counts.expired + sum(each.error is not None and each.error.code == EXPIRED for each in failures),
        cancelled=counts.cancelled + sum(each.error in CANCELLATIONS for each in failures),
        usage=Tally.total([counts.usage, *(job.usage for _, _, job in entries if job)]),
    )


def _append(service: Service, batch: Batch, side: Side, file: PartialFile, content: bytearray) -> PartialFile:
    if not content:
        return file
    bucket, content = service.bucket, _after_rest(service.bucket, file, content)
    if len(content) >= PART_BYTES:
        if file.upload:
            bucket.put_part(file.upload, file.parts + 1, content)
            return file.but(parts=file.parts + 1, rest=None)
        # Its first part waits until the row names it, so that an erasure can find whatever it holds.
        file = file.but(upload=bucket.begin_upload(_file(service, batch, side).object_key, _JSON_LINES))
    rest = f"{_run_folder(batch)}{side}-after-{batch.writing.stretch}-{batch.writing.lines}.jsonl"
    bucket.put(rest, content, _JSON_LINES)
    return file.but(rest=rest)


def _after_rest(bucket: Bucket, file: PartialFile, content: bytearray) -> bytearray:
    if file.rest:
        if (rest := bucket.get(file.rest)) is None:
            raise ObjectMissing
        content[:0] = rest
    return content


def _publish(service: Service, batch: Batch, side: Side, written: PartialFile, last: bytearray) -> str:
    bucket, file, last = service.bucket, _file(service, batch, side), _after_rest(service.bucket, written, last)
    reserve(service.table, file)
    if written.upload is None:
        bucket.put(file.object_key, last, _JSON_LINES)
        return publish(service.table, file.but(bytes=len(last))).id
    # An earlier try of this move may have completed the upload.
    if (size := bucket.size(file.object_key)) is None:
        try:
            if last:
                bucket.put_part(written.upload, written.parts + 1, last)
            size = bucket.complete_upload(written.upload)
        except bucket.client.exceptions.NoSuchUpload:
            # So may a duplicate, just now.
            if (size := bucket.size(file.object_key)) is None:
                raise
    return publish(service.table, file.but(bytes=size)).id


def _end(service: Service, batch: Batch) -> None:
    end_parent(service, batch, lambda row: batch.but(stage=Stage.ENDED, writing=Writing()), batch_view)
    # The input stays only if a retry could need it. The sweeper erases whatever this misses.
    with tolerated("erase batch", batch=batch.id):
        service.bucket.erase(_run_folder(batch) if batch.counts.failed else batch.folder)


def _file(service: Service, batch: Batch, side: Side) -> File:
    assert batch.finalizing_at
    now = service.clock.now()
    return File(
        id=derived_file_id(batch.finalizing_at, batch.id, str(batch.round), side),
        tenant=batch.tenant,
        filename=f"{batch.id}_{side}.jsonl",
        bytes=0,
        purpose="batch_output",
        created_at=now,
        expires_at=now + batch.output_seconds,
    )


def _encoded(result: LineResult) -> bytes:
    return _on_one_line(result.model_dump_json().encode()) + b"\n"


def _on_one_line(content: bytes) -> bytes:
    """JSON may hold these three as they are, but Python's `splitlines`, among others, would break the line there."""
    for separator in "\x85\u2028\u2029":
        content = content.replace(separator.encode(), b"\\u%04x" % ord(separator))
    return content


def _run_folder(batch: Batch) -> str:
    return f"{batch.folder}run-{batch.round}/"
