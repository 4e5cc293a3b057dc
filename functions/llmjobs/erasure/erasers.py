"""How each kind of row is erased.

Something may be about to write beside a job, batch, file or upload when it is deleted. So each leaves a tombstone that
is listed as ERASING, through which a later pass erases once more.
"""

from collections.abc import Callable, Sequence
from functools import partial

from llmjobs import limits
from llmjobs.aws.indexes import IndexQuery
from llmjobs.aws.records import ERASING, Key, Record
from llmjobs.aws.table import R
from llmjobs.batches.model import Batch, batch_key
from llmjobs.erasure.model import Erasure
from llmjobs.erasure.parts import Eraser, Fate, Part, Slice, delete_row, indexed
from llmjobs.files.store import ID_PREFIX, File, delete_file
from llmjobs.files.uploads import Upload
from llmjobs.ids import id_floor
from llmjobs.jobs import actions
from llmjobs.jobs.children.parents import Parent
from llmjobs.jobs.children.spans import trace_parent
from llmjobs.jobs.children.store import erase_remains
from llmjobs.jobs.state.model import UNFINISHED, Job
from llmjobs.jobs.submit.staging import Staged, tend_staged
from llmjobs.jobs.upkeep import tend_job
from llmjobs.service import Service
from llmjobs.tenants.keys import ApiKey
from llmjobs.tenants.store import Tenant, find_tenant

# S3 checks a link when a request begins, so one that began just in time is given this long to end.
_SLOW_UPLOAD_SECONDS = 5 * limits.MINUTE


def _jobs(states: Sequence[str], erase: Eraser[Job]) -> Part:
    def query(service: Service, erasure: Erasure) -> IndexQuery[Job]:
        return IndexQuery(service.table, Job, erasure.tenant, states, erasure.job_prefix, erasure.job_prefix + "~")

    return indexed("jobs", query, erase)


def _delete_job(service: Service, erasure: Erasure, job: Job) -> Fate:
    if job.deleted_at:
        return Fate.PASSED
    actions.delete(service, job)
    return Fate.ERASED


def _finish_job(service: Service, erasure: Erasure, job: Job) -> Fate:
    """Waits for a worker that may still store an answer, and for the sweeper to move the usage into the totals."""
    if job.needs_counting or (job.erase_at or 0) > service.clock.now():
        return Fate.UNFINISHED
    tend_job(service, job)
    return Fate.PASSED


# The unfinished go first, since they may still spend money.
JOBS = (_jobs([UNFINISHED], _delete_job), _jobs([], _delete_job), _jobs([ERASING], _finish_job))


def erase_staged(service: Service, erasure: Erasure, staged: Staged) -> Fate:
    if erasure.has_settled:
        tend_staged(service, staged)
    return Fate.PASSED


def erase_parent(service: Service, erasure: Erasure, parent: Parent) -> Fate:
    before, parent = service.table.change(parent, lambda row: row.deleted(erasure.id, service.clock.now()))
    trace_parent(service, before, parent)
    erase_remains(service, parent)
    return Fate.PASSED if before.deleted_at else Fate.ERASED


def deleted_parent(name: str, kind: type[Parent]) -> Part:
    """The batch, workflow or run that is the erasure's subject."""

    def erase(service: Service, erasure: Erasure, after: str | None) -> Slice:
        if parent := service.table.get(kind, Key(erasure.subject_id, kind.kind)):
            erase_remains(service, parent)
        return Slice()

    return Part(name, erase)


def erase_file(service: Service, erasure: Erasure, file: File) -> Fate:
    if file.state == "deleted":
        service.bucket.erase(file.folder)
        return Fate.PASSED
    delete_file(service, file)
    return Fate.ERASED


def _result_files(state: str) -> Part:
    """Those of every round of a batch, although its row names only the last round's."""

    def query(service: Service, erasure: Erasure) -> IndexQuery[File]:
        batch = service.table.get(Batch, batch_key(erasure.subject_id))
        first = id_floor(ID_PREFIX, batch.created_at - limits.MINUTE if batch else 0)
        return IndexQuery(service.table, File, erasure.tenant, [state], first)

    def erase(service: Service, erasure: Erasure, file: File) -> Fate:
        is_its_own = file.purpose == "batch_output" and file.filename.startswith(f"{erasure.subject_id}_")
        return erase_file(service, erasure, file) if is_its_own or file.state == "deleted" else Fate.PASSED

    return indexed("files", query, erase)


RESULT_FILES = (_result_files("batch_output"), _result_files(ERASING))


def of_a_run(name: str, kind: type[R], prefix_of: Callable[[str], str], erase: Eraser[R]) -> list[Part]:
    """The workflows or the files that the subject has made, and then their tombstones."""

    def query(states: Sequence[str], service: Service, erasure: Erasure) -> IndexQuery[R]:
        first = prefix_of(erasure.subject_id)
        return IndexQuery(service.table, kind, erasure.tenant, states, first, first + "~")

    return [indexed(name, partial(query, states), erase) for states in ([], [ERASING])]


def erase_upload(service: Service, erasure: Erasure, upload: Upload) -> Fate:
    def close(row: Upload) -> Upload:
        state = "cancelled" if row.state == "pending" else row.state
        return row.but(state=state, filename="") if row.filename or state != row.state else row

    before, upload = service.table.change(upload, close)
    service.bucket.erase(upload.folder)
    if upload is not before:
        return Fate.ERASED
    # A link cannot be taken back.
    return Fate.UNFINISHED if service.clock.now() < upload.link_until + _SLOW_UPLOAD_SECONDS else Fate.PASSED


def erase_own_accounts(service: Service, erasure: Erasure, after: str | None) -> Slice:
    """The keys themselves went with the tenant's settings. This is what was learned about each."""
    tenant = find_tenant(service.table, erasure.tenant) or Tenant(id=erasure.tenant)
    partitions = [f"provider#{tenant.account_id(provider)}" for provider in tenant.had_keys]
    service.table.delete(keys := [key for partition in partitions for key in service.table.keys_in(partition)])
    return Slice(len(keys))


def erase_partition(service: Service, erasure: Erasure, row: Record) -> Fate:
    """The row goes last, since the others are found through it."""
    service.table.empty_partition(keep=row.key)
    return delete_row(service, erasure, row)


def erase_key(service: Service, erasure: Erasure, key: ApiKey) -> Fate:
    service.table.commit(key.but(revoked_at=key.revoked_at or erasure.created_at, name=None, hint="", erased=True))
    return Fate.ERASED
