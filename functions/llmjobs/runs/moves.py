"""What a worker does with a run's message: one short move, which ends by sending the next message."""

from collections.abc import Callable

from llmjobs import limits
from llmjobs.errors import RequestError
from llmjobs.jobs.children.store import finish_move, give_up_parent, unless_overtaken
from llmjobs.jobs.children.tracking import Children
from llmjobs.jobs.worker.byte_budget import ByteBudget
from llmjobs.runs.calls import count_calls, feed_calls
from llmjobs.runs.ending import end_run, ended
from llmjobs.runs.keeping import renew_rows
from llmjobs.runs.matching import match_rows, reuse_answers
from llmjobs.runs.model import CANCELLED, Run, Stage
from llmjobs.runs.pieces import read_index
from llmjobs.runs.reading import read_source
from llmjobs.runs.views import run_view
from llmjobs.runs.workflows import feed_workflows, stop_workflows
from llmjobs.runs.writing import write_parts
from llmjobs.service import Service
from llmjobs.setbacks import INTERNAL_ERROR
from llmjobs.workflows.model import fault


def _feed(service: Service, run: Run) -> None:
    (feed_workflows if run.has_workflows else feed_calls)(service, run)


def _close(service: Service, run: Run) -> None:
    if run.renewal:
        renew_rows(service, run)
    elif run.output:
        write_parts(service, run)
    else:
        end_run(service, run, run.stopped_by)


# Each with about the most that it holds at once.
_MOVES: dict[Stage, tuple[Callable[[Service, Run], None], int]] = {
    Stage.READING: (read_source, 32 * limits.MB),
    Stage.MATCHING: (match_rows, 32 * limits.MB),
    Stage.REUSING: (reuse_answers, 16 * limits.MB),
    Stage.FEEDING: (_feed, 12 * limits.MB),
    Stage.WRITING: (_close, 32 * limits.MB),
}


def make_move(service: Service, run: Run) -> None:
    """Raises Stale if another writer came between."""
    now, (move, size) = service.clock.now(), _MOVES[run.stage]
    if run.stage not in (Stage.FEEDING, Stage.WRITING) and (stop := run.reason_to_stop(now)):
        end_run(service, run, stop)
        return
    with service.shared(ByteBudget).hold(size) as fits, unless_overtaken(service.table, run):
        if not fits:
            finish_move(service, run, now + 1)
            return
        try:
            move(service, run)
        except RequestError as error:
            # Something is wrong with the user's source or bucket, and another try would find the same.
            if run.stage not in (Stage.READING, Stage.WRITING):
                raise
            end_run(service, run, fault(error.code, error.message))


def give_up(service: Service, run: Run, cause: str) -> bool:
    """It gets no parts. Its children keep their answers, for its list of results and for a retry."""
    why = CANCELLED if run.cancelling_at else fault(INTERNAL_ERROR, cause)

    def count(row: Run, jobs: Children) -> Run:
        if row.open_workflows:
            return stop_workflows(service, row)
        return count_calls(read_index(service, row), row, jobs) if jobs.ended or jobs.missing else row

    return give_up_parent(service, run, count, lambda row: ended(row, why), run_view)
