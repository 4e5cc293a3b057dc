"""What a worker does with a batch's message: one short move, which ends by sending the next message."""

from collections.abc import Callable

from llmjobs import limits
from llmjobs.batches.feeding import count_lines, feed
from llmjobs.batches.model import Batch, Stage, Writing
from llmjobs.batches.schemas import LineFault
from llmjobs.batches.validation import validate_stretch
from llmjobs.batches.views import batch_view
from llmjobs.batches.writing import move_bytes, write_results
from llmjobs.jobs.children.store import finish_move, give_up_parent, unless_overtaken
from llmjobs.jobs.worker.byte_budget import ByteBudget
from llmjobs.service import Service
from llmjobs.setbacks import INTERNAL_ERROR

_MOVES: dict[Stage, Callable[[Service, Batch], None]] = {
    Stage.VALIDATING: validate_stretch,
    Stage.FEEDING: feed,
    Stage.WRITING: write_results,
}
# About the most input that a move holds at once.
_MOVE_BYTES = 8 * limits.MB


def make_move(service: Service, batch: Batch) -> None:
    # Writing holds its lines twice over while it sends them.
    size = 2 * move_bytes(batch) if batch.stage is Stage.WRITING else _MOVE_BYTES
    with service.shared(ByteBudget).hold(size) as fits, unless_overtaken(service.table, batch):
        if fits:
            _MOVES[batch.stage](service, batch)
        else:
            finish_move(service, batch, service.clock.now() + 1)


def give_up(service: Service, batch: Batch, cause: str) -> bool:
    """It gets no files. Its jobs keep their answers, for its list of results and for a retry."""

    def end(row: Batch) -> Batch:
        fault = LineFault(code=INTERNAL_ERROR, line=None, message=cause, param=None)
        counts = row.counts.but(failed=row.total - row.counts.completed)
        return row.but(stage=Stage.ENDED, faults=[*row.faults, fault], counts=counts, writing=Writing())

    for upload in batch.uploads:
        service.bucket.abort_upload(upload)
    return give_up_parent(service, batch, count_lines, end, batch_view)
