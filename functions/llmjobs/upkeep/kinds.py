"""Every kind of row that has messages or needs the sweeper. Nothing else tells one kind from another."""

from typing import Any

from llmjobs.batches import moves as batch_moves
from llmjobs.batches.model import Batch
from llmjobs.costs import budgets
from llmjobs.counts import moves as count_moves
from llmjobs.documents import file_text
from llmjobs.files.store import File, erase_when_due
from llmjobs.files.uploads import Upload, sweep_upload
from llmjobs.jobs.children.store import tend_parent
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.submit import recount, staging
from llmjobs.jobs.upkeep import give_up_job, rescue_job, run_job_again, tend_job
from llmjobs.jobs.waiting import waking
from llmjobs.jobs.waiting.pools import Pool
from llmjobs.jobs.worker.background import BackgroundCall, give_up_call
from llmjobs.jobs.worker.polling import move_call
from llmjobs.jobs.worker.runner import run_job
from llmjobs.mover import Kind, scheduled_move
from llmjobs.provider_batches.giving_up import give_up_pool, give_up_provider_batch
from llmjobs.provider_batches.model import ProviderBatch
from llmjobs.provider_batches.moves import move_batch, move_pool
from llmjobs.runs import moves as run_moves
from llmjobs.runs.model import Run
from llmjobs.schedules import moves as schedule_moves
from llmjobs.upkeep import erasures
from llmjobs.webhooks.deliveries import Delivery, give_up_delivery, redeliver_if_missed, tend_delivery
from llmjobs.workflows import moves as workflow_moves
from llmjobs.workflows.model import Workflow

_KINDS: list[Kind[Any]] = [
    Kind(Job, move=run_job, tend=tend_job, give_up=give_up_job, rescue=rescue_job, run_again=run_job_again),
    waking.KIND,
    *staging.KINDS,
    recount.KIND,
    Kind(BackgroundCall, move=scheduled_move(BackgroundCall, move_call), give_up=give_up_call),
    Kind(Pool, move=scheduled_move(Pool, move_pool), give_up=give_up_pool),
    Kind(ProviderBatch, move=scheduled_move(ProviderBatch, move_batch), give_up=give_up_provider_batch),
    *budgets.KINDS,
    Kind(Batch, move=scheduled_move(Batch, batch_moves.make_move), tend=tend_parent, give_up=batch_moves.give_up),
    Kind(
        Workflow,
        move=scheduled_move(Workflow, workflow_moves.make_move),
        tend=tend_parent,
        give_up=workflow_moves.give_up,
    ),
    Kind(Run, move=scheduled_move(Run, run_moves.make_move), tend=tend_parent, give_up=run_moves.give_up),
    schedule_moves.KIND,
    # Its moves are made by the webhook function, which does without the workers' libraries.
    Kind(Delivery, tend=tend_delivery, give_up=give_up_delivery, run_again=redeliver_if_missed),
    Kind(File, tend=erase_when_due),
    file_text.KIND,
    count_moves.KIND,
    Kind(Upload, tend=sweep_upload),
    erasures.KIND,
]
KINDS = {kind.record.kind: kind for kind in _KINDS}
