"""Saving a provider batch's progress, and reading and releasing its members."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from llmjobs.aws.records import Key
from llmjobs.aws.table import Stale, Table
from llmjobs.errors import NotFound
from llmjobs.jobs.state.model import Job, job_key
from llmjobs.jobs.state.rounds import Attempt
from llmjobs.jobs.state.store import apply_to_all, settling
from llmjobs.jobs.state.ways import PULLED_BACK
from llmjobs.mover import advance
from llmjobs.outcome import Outcome
from llmjobs.provider_batches.model import Member, MemberPage, ProviderBatch, Stage, page_name
from llmjobs.providers.account import ProviderAccount
from llmjobs.providers.registry import Providers
from llmjobs.service import Service
from llmjobs.telemetry import log
from llmjobs.tenants.keys import ApiKey
from llmjobs.tenants.store import settings_of

# The most members that one move deals with.
MOVE_MEMBERS = 1000


def account_of(service: Service, batch: ProviderBatch) -> ProviderAccount:
    return service.shared(Providers).follow(batch.tenant, batch.provider, batch.sent_to)


def may_see(service: Service, caller: ApiKey, batch: ProviderBatch) -> bool:
    """One may outlast its tenant, and a later tenant of that name has nothing to do with it."""
    is_own = batch.tenant == caller.tenant and batch.created_at >= settings_of(service, batch.tenant).has_name_since
    return caller.is_admin or is_own


def find_provider_batch(service: Service, caller: ApiKey, batch_id: str) -> ProviderBatch:
    batch = service.table.get(ProviderBatch, Key(batch_id, ProviderBatch.kind))
    if not batch or not batch.listing or not may_see(service, caller, batch):
        raise NotFound(f"There is no provider batch {batch_id}. One is kept for a week.", param="provider_batch_id")
    return batch


def save(service: Service, batch: ProviderBatch, at: float) -> ProviderBatch:
    """Write `batch`, with its next move due at `at`. Raises Stale if a duplicate of this move came first."""

    def transition(row: ProviderBatch) -> ProviderBatch:
        return batch.but(revision=row.revision, due_at=row.due_at).then(at) if row.seq == batch.seq else row

    before, after = advance(service, batch, transition)
    if after is before:
        raise Stale(batch.key, None)
    log(f"provider_batch.{after.stage}", id=after.id, tenant=after.tenant, provider=after.provider, lines=after.lines)
    return after


def end(service: Service, batch: ProviderBatch, left: list[str]) -> None:
    """`left` names what could not be deleted at the provider."""
    now = service.clock.now()
    # The provider's words about a line may quote it.
    remote = batch.remote and batch.remote.but(message=None, invalid_lines={})
    left = sorted({*batch.left, *left})
    batch = batch.but(stage=Stage.ENDED, ended_at=now, remote=remote, left_out=[], left=left, doubt=None, sent_to=None)
    if left:
        for page in service.table.query(MemberPage, batch.id, "members#"):
            service.table.put(page.but(keep_until=batch.gone_at))
    else:
        service.table.empty_partition(keep=batch.key)
    save(service, batch, now)


def members_of(table: Table, batch: ProviderBatch, first: int = 0) -> Iterator[Member]:
    pages = table.query(MemberPage, batch.id, page_name(first), "members#")
    return (member for page in pages for member in page.members if member.position >= first)


def jobs_of(table: Table, members: Sequence[Member]) -> dict[str, Job]:
    return {job.id: job for job in table.get_many(Job, [job_key(member.job_id) for member in members])}


def is_wanted(job: Job | None, member: Member) -> bool:
    """Whether the job still waits for this line."""
    attempt = job and job.attempt(member.attempt)
    return bool(job and attempt and attempt.ended_at is None and not job.status.is_final)


def release(
    service: Service, batch: ProviderBatch, first: int, outcome_of: Callable[[Member, Attempt], Outcome]
) -> int:
    """Settle some of the members that have no result, from position `first` on. Returns the position after them."""
    members = {each.job_id: each for each in islice(members_of(service.table, batch, first), MOVE_MEMBERS)}

    def transition(job: Job) -> Job:
        member = members[job.id]
        attempt = job.attempt(member.attempt)
        if not (attempt and attempt.is_uncertain):
            return job
        return settling(service, member.attempt, outcome_of(member, attempt))(job)

    apply_to_all(service, list(jobs_of(service.table, list(members.values())).values()), transition)
    return min(batch.lines, first + MOVE_MEMBERS)


def pulled_back(member: Member, attempt: Attempt) -> Outcome:
    """Its real bill is still to come, so under a budget or cap it counts as the most that it can cost until then."""
    return PULLED_BACK.but(tally=PULLED_BACK.tally.but(nanos=attempt.hold.nanos)) if attempt.hold else PULLED_BACK
