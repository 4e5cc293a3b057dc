"""The first stage: claim the jobs that have gathered in the pool, soonest deadline first."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from llmjobs import limits
from llmjobs.aws.increments import NoRoom
from llmjobs.aws.indexes import parked_keys
from llmjobs.aws.records import Key
from llmjobs.aws.table import Stale, Table
from llmjobs.config import RateLimits
from llmjobs.costs.budgets import is_budget_fund, reason_to_hold
from llmjobs.jobs.state import transitions
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.state.store import JOBS_PER_TRANSACTION, apply_to_all, commit_together
from llmjobs.jobs.state.ways import BATCH_SECONDS, PROVIDER_BATCH
from llmjobs.jobs.waiting import spending
from llmjobs.jobs.waiting.allowances import Allowance, precedent_for
from llmjobs.jobs.waiting.pools import BATCHES_FOR_A_CAP, Pool, cap_of, note_held_back, open_pool, pool_cause
from llmjobs.pacing.gates import Gates
from llmjobs.protocols.batch_format import LINE_OVERHEAD_BYTES, MOST_INPUTS
from llmjobs.provider_batches.allotting import Allotment, allot, cap_balance
from llmjobs.provider_batches.deadlines import deadlines_for, seconds_per_call
from llmjobs.provider_batches.model import Member, MemberPage, ProviderBatch, Stage
from llmjobs.provider_batches.store import MOVE_MEMBERS, account_of, members_of, save
from llmjobs.providers.registry import Providers
from llmjobs.service import Service
from llmjobs.tenants.store import Tenant, settings_of

# Half of the smallest limit that a provider has, since translating a request can make it larger.
_MOST_BYTES = 50 * limits.MB
# A job that came late may expire this much before the first member. The deadlines have room for that.
_EARLIER_SECONDS = 2 * limits.MINUTE
# The time that an index takes to catch up. A batch pauses this long for more of a parent's jobs, up to the limit below.
LAG_SECONDS = 10
_FILLING_SECONDS = 5 * limits.MINUTE
_CAP_NOTE = "Too little of max_cost_usd was left for another provider batch."


def collect(service: Service, batch: ProviderBatch) -> None:
    now, tenant = service.clock.now(), settings_of(service, batch.tenant)
    pool, cause = service.table.get(Pool, batch.pool_key), pool_cause(batch.pool_key).id
    jobs, pooled = _next_jobs(service.table, batch, cause)
    can_go = pool and _can_go(service, tenant, batch, pool)
    leaving = [job for job in jobs if not (can_go and _may_join(service, tenant, batch, job))]
    leaving_ids = {job.id for job in leaving}
    staying = [job for job in jobs if job.id not in leaving_ids]
    _send_back(service, cause, leaving)
    if pool and staying and not batch.lines and _is_past_helping(service, pool, staying, pooled):
        apply_to_all(service, staying, partial(_to_live_calls, pool=pool, now=now))
        leaving, staying = jobs, []
    if staying and not batch.lines:
        batch = _with_deadlines(service, tenant, batch, staying[0], pooled)
    joining = _those_that_fit(batch, staying, pool.most_tokens if pool else None)
    by_cap = defaultdict[str | None, list[Job]](list)
    for job in joining:
        by_cap[cap_of(job)].append(job)
    is_full, has_more = len(joining) < len(staying), len(jobs) < pooled
    try:
        for group in by_cap.values():
            allotted = allot(service, tenant, group, batch.target, pooled=pooled, taken=batch.lines)
            lines = allotted.lines
            while lines:
                batch, count = _claim(service, tenant, batch, lines[:JOBS_PER_TRANSACTION])
                lines = lines[count:]
            is_full |= _hold_back(service, batch, group, allotted)
    except (NoRoom, Stale):
        is_full, has_more = False, True
    batch = batch.but(room=batch.room - len(leaving) - (not joining))
    # Its parent is still making jobs, or the index has yet to show them all.
    is_filling = now < batch.created_at + _FILLING_SECONDS and any(
        job.spec.siblings > batch.lines > 0 and job.round_started_at > now - LAG_SECONDS for job in joining
    )
    if is_full or batch.room <= 0 or not (has_more or is_filling):
        save(service, batch.but(stage=Stage.SUBMITTING if batch.lines else Stage.CLOSING), now)
    else:
        save(service, batch, now if has_more else now + LAG_SECONDS)


def _next_jobs(table: Table, batch: ProviderBatch, cause: str) -> tuple[list[Job], int]:
    """A move's jobs, and how many the pool has with them. For a while the index also shows those that have left."""
    members = {member.job_id for member in members_of(table, batch)} if batch.lines else set()
    keys = [key for key in parked_keys(table, cause, batch.room + batch.lines) if key.partition not in members]
    jobs, most = list[Job](), min(batch.room, MOVE_MEMBERS)
    while keys and len(jobs) < most:
        some, keys = keys[: most - len(jobs)], keys[most - len(jobs) :]
        jobs += [job for job in table.get_many(Job, some) if job.parked_under == cause]
    return jobs, len(jobs) + len(keys)


def _hold_back(service: Service, batch: ProviderBatch, group: list[Job], allotted: Allotment) -> bool:
    """Deal with the jobs that the money does not cover. Returns whether they stay at the head of this pool."""
    taken, cause = {job.id for job, _ in allotted.lines}, pool_cause(batch.pool_key).id
    others = [job for job in group if job.id not in taken]
    if allotted.short is None:
        return False
    if allotted.is_spent:
        _send_back(service, cause, others)  # The workers park or end them.
        return False
    if is_budget_fund(allotted.short.id):
        return True
    own = open_pool(service, others[0], batch.target, apart=True)
    if batch.lines:
        note_held_back(service.table, own.key, batch.id)
    if not batch.cap:
        apply_to_all(
            service, others, partial(transitions.repark, cause=cause, to=own.cause.id, now=service.clock.now())
        )
    return bool(batch.cap)


def _is_past_helping(service: Service, pool: Pool, jobs: list[Job], pooled: int) -> bool:
    """Whether a cap has had its provider batches, and would be spent before its jobs are done however many it got."""
    if len(pool.left_behind_by) < BATCHES_FOR_A_CAP:
        return False
    room, _ = cap_balance(service, jobs[0])
    cost = precedent_for(service.table, jobs, pool.target).mean_cost
    return room > 0 and (not cost or room < cost * pooled)


def _to_live_calls(job: Job, *, pool: Pool, now: float) -> Job:
    if (ready := transitions.unpark(job, cause=pool.cause.id, now=now)) is job:
        return job
    return transitions.rule_out(ready, seq=ready.seq, target=pool.target, way=PROVIDER_BATCH, note=_CAP_NOTE)


def waits_for_money(service: Service, pool: Pool, first: Key) -> bool:
    """Whether earlier calls have reserved so much that a new provider batch would get few members, or none."""
    tenant, providers = settings_of(service, pool.tenant), service.shared(Providers)
    if (tenant.monthly_budget_usd is None and not pool.cap) or not providers.find(pool.tenant, pool.provider):
        return False
    if (job := service.table.get(Job, first)) is None:
        return False
    if pool.cap:
        room, held = cap_balance(service, job)
        if held > max(0, room):
            return True
    _, short, is_spent = allot(service, tenant, [job], pool.target)
    return bool(short and not is_spent and (pool.cap or is_budget_fund(short.id)))


def send_back_the_hurried(service: Service, pool: Pool) -> int:
    """While a pool waits for room, its jobs' deadlines draw nearer."""
    by = service.clock.now() + BATCH_SECONDS
    jobs = service.table.get_many(Job, parked_keys(service.table, pool.cause.id, MOVE_MEMBERS, by=by))
    return _send_back(service, pool.cause.id, [job for job in jobs if job.expires_at < by])


def _send_back(service: Service, cause: str, jobs: Sequence[Job]) -> int:
    jobs = [job for job in jobs if job.parked_under == cause]
    return len(apply_to_all(service, jobs, partial(transitions.unpark, cause=cause, now=service.clock.now())))


def _can_go(service: Service, tenant: Tenant, batch: ProviderBatch, pool: Pool) -> bool:
    account = service.shared(Providers).find(batch.tenant, batch.provider)
    if not (account and account.settings.batch_api) or pool.unsupported_until > service.clock.now():
        return False
    if account.is_own != (own_key := tenant.has_key_for([batch.target])) or (batch.lines and own_key != batch.own_key):
        return False
    return not (
        reason_to_hold(service, tenant, own_key=own_key) or service.shared(Gates).read(account, batch.model)[1].paused
    )


def _may_join(service: Service, tenant: Tenant, batch: ProviderBatch, job: Job) -> bool:
    providers = service.shared(Providers)
    if job.expires_at - service.clock.now() < BATCH_SECONDS or batch.target not in job.targets(providers):
        return False
    return spending.can_reserve(service, tenant, job, batch.target)


def _with_deadlines(service: Service, tenant: Tenant, batch: ProviderBatch, first: Job, pooled: int) -> ProviderBatch:
    account = account_of(service, batch)
    now, stated = service.clock.now(), list(account.limits(batch.model).values())
    learned = service.shared(Gates).read(account, batch.model)[0].shared_rate(now)
    seats = [tenant.max_in_flight, *(each.max_in_flight for each in stated)]
    stated.append(
        RateLimits(requests_per_minute=tenant.requests_per_minute, tokens_per_minute=tenant.tokens_per_minute)
    )
    spacing = seconds_per_call([*stated, *([learned] if learned else [])], seats, first.size.tokens)
    # Its siblings in other provider batches would be pulled back at the same time.
    calls = max(pooled, first.spec.siblings)
    times = deadlines_for(
        first.expires_at, calls=calls, spacing=spacing, longest_call=first.spec.timeout_seconds, now=now
    )
    return batch.but(deadline=first.expires_at, pull_back_at=times.pull_back_at, give_up_at=times.give_up_at)


def _those_that_fit(batch: ProviderBatch, jobs: Sequence[Job], most_tokens: int | None) -> Sequence[Job]:
    """A cancel stops the whole batch, so a job with much more time than the first waits for the next batch."""
    latest = batch.deadline + (batch.deadline - batch.created_at) / 4
    size, tokens, inputs = batch.size, batch.tokens, batch.inputs
    for index, job in enumerate(jobs):
        size, tokens, inputs = size + _size_of(job), tokens + job.size.prompt.tokens, inputs + job.size.inputs
        is_too_much = (
            size > _MOST_BYTES or inputs > MOST_INPUTS or (most_tokens is not None and tokens > most_tokens * 0.9)
        )
        if (is_too_much and index + batch.lines) or not batch.deadline - _EARLIER_SECONDS <= job.expires_at <= latest:
            return jobs[:index]
    return jobs


def _size_of(job: Job) -> int:
    return job.size.request_bytes + (job.size.document_bytes or 0) + LINE_OVERHEAD_BYTES


def _claim(
    service: Service, tenant: Tenant, batch: ProviderBatch, lines: list[tuple[Job, Allowance]]
) -> tuple[ProviderBatch, int]:
    """The jobs, the page that lists them and the batch are written together, so no member is ever unaccounted for."""
    now, pairs = service.clock.now(), list[tuple[Job, Job]]()
    reservations = spending.reserve(service, tenant, lines, batch.target, PROVIDER_BATCH)
    for (job, _), reservation in zip(lines, reservations, strict=False):
        sent = transitions.claim_for_batch(job, batch.id, batch.target, reservation, batch.pull_back_at, now)
        pairs.append((job, sent))
    if not pairs:
        raise NoRoom
    members = [Member(batch.lines + index, job.id, job.attempts_made) for index, (_, job) in enumerate(pairs)]
    ids = [*(batch.job_range or ()), *(member.job_id for member in members)]
    grown = batch.then(now).but(
        job_range=(min(ids), max(ids)),
        own_key=reservations[0].own_key,
        room=batch.room - len(pairs),
        lines=batch.lines + len(pairs),
        size=batch.size + sum(_size_of(job) for job, _ in pairs),
        tokens=batch.tokens + sum(job.size.prompt.tokens for job, _ in pairs),
        inputs=batch.inputs + sum(job.size.inputs for job, _ in pairs),
    )
    commit_together(service, pairs, grown, MemberPage(batch_id=batch.id, members=members))
    written = service.table.get(ProviderBatch, batch.key)
    assert written
    return grown.but(revision=written.revision if written.seq == grown.seq else grown.revision), len(pairs)
