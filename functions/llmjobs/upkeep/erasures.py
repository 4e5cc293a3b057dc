"""What an erasure goes through, in order. Each kind of row or object that holds a tenant's data has an entry here."""

import json
from functools import partial

from llmjobs.aws.indexes import IndexQuery
from llmjobs.aws.records import ERASING
from llmjobs.batches.model import Batch, batch_key
from llmjobs.costs.budgets import event_source
from llmjobs.erasure import erasers, remote_work
from llmjobs.erasure.model import Erasure
from llmjobs.erasure.moves import make_move
from llmjobs.erasure.parts import Fate, Part, delete_row, indexed, listed, partitions
from llmjobs.files.store import File
from llmjobs.files.uploads import Upload
from llmjobs.idempotency import Receipt
from llmjobs.jobs.reuse.model import Entry
from llmjobs.jobs.state.model import job_key
from llmjobs.jobs.submit.staging import OldBatchInput, OldDefinition, Staged
from llmjobs.mover import Kind, scheduled_move
from llmjobs.overview.activity import activity_partition
from llmjobs.overview.periods import STEPS
from llmjobs.runs.model import Run, file_prefix, run_key, workflow_prefix
from llmjobs.schedules.model import Schedule
from llmjobs.service import Service
from llmjobs.tags.seen import Seen
from llmjobs.tags.usage import TagUsage
from llmjobs.tenants.keys import ApiKey
from llmjobs.tenants.store import Tenant
from llmjobs.upkeep.dead_letters import DeadLetter
from llmjobs.webhooks.deliveries import Delivery
from llmjobs.webhooks.endpoints import endpoint_key
from llmjobs.workflows.model import Workflow, workflow_key


def _erase_dead_letter(service: Service, erasure: Erasure, letter: DeadLetter) -> Fate:
    """A letter is the tenant's if the row that it names is, or whatever that row belonged to."""
    if message := letter.message:
        source = message.key.partition
        owners = (key_of(source) for key_of in (job_key, batch_key, workflow_key, run_key))
        rows = service.table.get_items([message.key, *owners]).values()
        if any("doc" in row and json.loads(row["doc"]["S"]).get("tenant") == erasure.tenant for row in rows):
            return delete_row(service, erasure, letter)
    return Fate.PASSED


_OF_A_TENANT = [
    listed("keys", ApiKey, erasers.erase_key, ["any"]),
    listed("schedules", Schedule, erasers.erase_partition, ["any"]),
    partitions("webhook_endpoints", lambda tenant: [endpoint_key(tenant, "").partition]),
    listed("batches", Batch, erasers.erase_parent),
    listed("runs", Run, erasers.erase_parent),
    listed("workflows", Workflow, erasers.erase_parent),
    *erasers.JOBS,
    listed("jobs", Staged, erasers.erase_staged),
    *remote_work.AWAITED,
    remote_work.ENDED_BATCHES,
    Part("provider_keys", erasers.erase_own_accounts),
    listed("batches", Batch, erasers.erase_parent, [ERASING]),
    listed("batches", OldBatchInput, erasers.erase_staged),
    listed("workflows", Workflow, erasers.erase_parent, [ERASING]),
    listed("workflows", OldDefinition, erasers.erase_staged),
    listed("runs", Run, erasers.erase_parent, [ERASING]),
    # The others went with their jobs and batches, which these can outlive.
    listed("events", Delivery, states=["retrying", "undelivered"]),
    partitions("events", lambda tenant: [event_source(tenant)]),
    listed("uploads", Upload, erasers.erase_upload),
    listed("files", File, erasers.erase_file),
    listed("files", File, erasers.erase_file, [ERASING]),
    listed("reuse_keys", Entry, erasers.erase_partition),
    listed("idempotency_keys", Receipt),
    indexed("dead_letters", lambda service, _: IndexQuery(service.table, DeadLetter, "all"), _erase_dead_letter),
    listed("tags", TagUsage),
    listed("tags", Seen),
    partitions("activity", lambda tenant: [activity_partition(tenant, step) for step in STEPS]),
]
# By the kind of the row that was deleted.
PARTS = {
    Tenant.kind: _OF_A_TENANT,
    Batch.kind: [*erasers.JOBS, *remote_work.AWAITED, erasers.deleted_parent("batches", Batch), *erasers.RESULT_FILES],
    Workflow.kind: [*erasers.JOBS, *remote_work.AWAITED, erasers.deleted_parent("workflows", Workflow)],
    Run.kind: [
        *erasers.of_a_run("workflows", Workflow, workflow_prefix, erasers.erase_parent),
        *erasers.JOBS,
        *remote_work.AWAITED,
        erasers.deleted_parent("runs", Run),
        *erasers.of_a_run("files", File, file_prefix, erasers.erase_file),
    ],
}

KIND = Kind(Erasure, move=scheduled_move(Erasure, partial(make_move, PARTS)))
