"""The kinds of thing that have an id, and who may see each."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from llmjobs.aws.records import Key, Record
from llmjobs.batches.model import Batch
from llmjobs.batches.schemas import BatchStatus
from llmjobs.erasure.actions import find_erasure
from llmjobs.errors import NotFound
from llmjobs.files.store import find_file
from llmjobs.jobs.children.parents import Parent
from llmjobs.jobs.children.store import find_parent
from llmjobs.jobs.schemas import Status
from llmjobs.jobs.state.model import STATES, Job
from llmjobs.jobs.state.store import find_job
from llmjobs.provider_batches.model import ENDED, LEFT, OPEN, ProviderBatch
from llmjobs.provider_batches.store import find_provider_batch
from llmjobs.runs.model import Run
from llmjobs.schedules.actions import find_schedule
from llmjobs.schedules.model import ALL, Schedule
from llmjobs.search.schemas import Found
from llmjobs.service import Service
from llmjobs.tenants.keys import ApiKey, find_key
from llmjobs.tenants.store import all_tenants
from llmjobs.upkeep.dead_letters import DeadLetter
from llmjobs.webhooks.endpoints import WebhookEndpoint, endpoint_key
from llmjobs.workflows.model import Workflow

_ID = re.compile(r"([a-z]+)_[0-9a-f]{20}[0-9a-f_]{0,60}")


class Thing(NamedTuple):
    # It raises NotFound, or gives None, for what the caller may not see.
    find: Callable[[Service, ApiKey, str], Any]
    # Its status and its label.
    describe: Callable[[Any], tuple[str | None, str | None]]
    # For the kinds whose ids are shown shortened: the row, and every state that it is listed under.
    listed: tuple[type[Record], Sequence[str]] | None = None
    has_reference: bool = False
    for_admins: bool = False


def _parent(kind: type[Parent], states: Sequence[str]) -> Thing:
    return Thing(
        lambda service, caller, name: find_parent(service.table, caller, kind, name),
        lambda parent: (parent.state, None),
        (kind, states),
        has_reference=True,
    )


def _find_endpoint(service: Service, caller: ApiKey, endpoint_id: str) -> WebhookEndpoint | None:
    names = [each.id for each in all_tenants(service.table)] if caller.is_admin else [caller.tenant]
    return next(
        iter(service.table.get_many(WebhookEndpoint, [endpoint_key(name, endpoint_id) for name in names])), None
    )


# By the prefix of their ids.
THINGS = {
    "job": Thing(
        lambda service, caller, name: find_job(service.table, caller, name),
        lambda job: (job.status, job.spec.models[0]),
        (Job, STATES),
        has_reference=True,
    ),
    "batch": _parent(Batch, list(BatchStatus)),
    "wf": _parent(Workflow, list(Status)),
    "run": _parent(Run, list(Status)),
    "sched": Thing(
        lambda service, caller, name: find_schedule(service.table, caller, name),
        lambda schedule: ("paused" if schedule.paused else "active", schedule.cron),
        (Schedule, [ALL]),
    ),
    "pb": Thing(
        find_provider_batch,
        lambda batch: ("running" if batch.is_open else "ended", batch.target.key),
        (ProviderBatch, [OPEN, ENDED, LEFT]),
    ),
    "file": Thing(
        lambda service, caller, name: find_file(service.table, None if caller.is_admin else caller.tenant, name),
        lambda file: (None, file.filename),
    ),
    "we": Thing(_find_endpoint, lambda endpoint: (None, endpoint.name)),
    "erasure": Thing(
        lambda service, caller, name: find_erasure(service.table, caller, name),
        lambda erasure: (None, erasure.subject_id),
    ),
    "key": Thing(
        lambda service, caller, name: find_key(service.table, name),
        lambda key: ("revoked" if key.revoked_at else None, key.name),
        for_admins=True,
    ),
    "dl": Thing(
        lambda service, caller, name: service.table.get(DeadLetter, Key(name, DeadLetter.kind)),
        lambda letter: (letter.action, letter.queue),
        for_admins=True,
    ),
}


def by_id(service: Service, caller: ApiKey, text: str, by: str = "id") -> Found | None:
    """What is not the caller's to see is not found, just as what never was."""
    whole = re.sub("^resp_", "job_", text)
    if (
        (match := _ID.fullmatch(whole))
        and (thing := THINGS.get(match[1]))
        and (caller.is_admin or not thing.for_admins)
    ):
        with suppress(NotFound):
            if record := thing.find(service, caller, whole):
                status, label = thing.describe(record)
                about = {"tenant": getattr(record, "tenant", None), "created_at": int(record.created_at)}
                return Found(id=whole, object=record.kind, by=by, status=status, label=label, **about)
    return None
