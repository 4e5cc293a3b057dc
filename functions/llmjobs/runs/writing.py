"""The last stage: write the results to the user's bucket, a part at a time, and then the manifest."""

from llmjobs import jsontext, limits
from llmjobs.jobs.children.store import finish_move
from llmjobs.runs.ending import end_run, ended
from llmjobs.runs.model import MANIFEST, Destination, Run
from llmjobs.runs.reading import read_layout
from llmjobs.runs.results import Result, Results
from llmjobs.runs.views import run_view
from llmjobs.service import Service
from llmjobs.tables import writing
from llmjobs.tables.buckets import UserBucket, user_bucket

_PART_ROWS = 10_000
# Of cells and answers.
_PART_BYTES = 8 * limits.MB
_MOVE_PARTS = 5
_ROWS_AT_ONCE = 1000


def output_bucket(service: Service, url: str, tenant: str, *, by_admin: bool) -> UserBucket:
    return user_bucket(service, url, "output.s3", tenant=tenant, by_admin=by_admin, write=True)


def write_parts(service: Service, run: Run) -> None:
    """Every child has ended, so a repeated move writes the same rows under the same name."""
    assert run.output
    output, results, layout = run.output, Results(service, run), read_layout(service.bucket, run)
    bucket = output_bucket(service, output.s3, run.tenant, by_admin=not run.by_member)
    shape = results.recipe.shape(layout)

    def write(number: int, rows: list[Result]) -> None:
        content = writing.part(output.format, rows, layout, shape)
        bucket.put(bucket.key + _part_name(output, number), content, writing.CONTENT_TYPES[output.format])

    part, size, written = list[Result](), 0, list(output.parts)
    for result, result_bytes in results.at(results.places(output.row), _ROWS_AT_ONCE):
        if len(part) == _PART_ROWS or size >= _PART_BYTES:
            write(len(written), part)
            part, size, written = [], 0, [*written, len(part)]
            if len(written) == len(output.parts) + _MOVE_PARTS:
                _pause(service, run, output.but(row=result["index"], parts=written))
                return
        part.append(result)
        size += result_bytes
    write(len(written), part)
    written.append(len(part))
    # The service may not delete there, and whoever reads the whole folder must not find an earlier round's rows.
    for number in range(len(written), output.most_parts):
        write(number, [])
    run = run.but(output=output.but(parts=written, is_complete=True))
    bucket.put(bucket.key + MANIFEST, _manifest(ended(run, run.stopped_by)), "application/json")
    end_run(service, run, run.stopped_by)


def _pause(service: Service, run: Run, output: Destination) -> None:
    finish_move(service, run, service.clock.now(), lambda row: row.but(output=output))


def _part_name(output: Destination, number: int) -> str:
    return f"part-{number:05d}.{output.format}"


def _manifest(run: Run) -> bytes:
    assert run.output
    shown = run_view(run).model_dump(
        mode="json", include={"id", "status", "round", "source", "counts", "usage", "error"}
    )
    parts = [{"name": _part_name(run.output, number), "rows": rows} for number, rows in enumerate(run.output.parts)]
    return jsontext.dump(shown | {"format": run.output.format, "parts": parts})
