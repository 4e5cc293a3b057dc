"""Which limits a job spends under, and what it reserves of them. The ledger moves with the job's row, in `store`."""

from collections.abc import Sequence
from dataclasses import replace

from llmjobs.config import Target
from llmjobs.costs.bounds import bound_of, likely_cost
from llmjobs.costs.budgets import MONTHLY_BUDGET, budget_fund, is_budget_fund, is_over_budget
from llmjobs.costs.ledger import Fund, Ledger, how_many_fit
from llmjobs.costs.price_lists import has_price
from llmjobs.costs.prices import LIVE, PROVIDER_BATCH
from llmjobs.ids import digest
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.state.rounds import Reservation
from llmjobs.jobs.state.ways import BATCH_SECONDS
from llmjobs.jobs.waiting import allowances
from llmjobs.jobs.waiting.allowances import Allowance
from llmjobs.providers.registry import Providers
from llmjobs.service import Service
from llmjobs.tenants.store import Tenant

# What a job waits for while other jobs of its parent have reserved what is left, and how it ends once that is spent.
COST_CAP = "cost_cap"
COST_CAP_REACHED = "cost_cap_reached"
CAP_MESSAGE = "max_cost_usd was spent before this could start. Retry with a higher one."
# Live calls keep their whole answers while the money that is left would let this many run at once.
_AMPLE_CALLS = 200


def cap_fund(parent: str, cap: int) -> Fund:
    return Fund(f"cap#{parent}", cap)


def funds_of(service: Service, tenant: Tenant, job: Job, *targets: Target) -> list[Fund]:
    """A budget counts only what the operator's keys pay, so it is left out if one of `targets` has the tenant's own."""
    cap = cap_fund(job.cap_owner, job.spec.cap) if job.cap_owner and job.spec.cap is not None else None
    budget = None if tenant.has_key_for(targets) else budget_fund(service, tenant)
    return [fund for fund in (cap, budget) if fund]


def cause_of(tenant: Tenant, job: Job, fund: Fund) -> tuple[str, str]:
    """The reason and the subject under which a job waits for room in a fund."""
    return (MONTHLY_BUDGET, budget_subject(tenant)) if is_budget_fund(fund.id) else (COST_CAP, job.cap_owner)


def budget_subject(tenant: Tenant) -> str:
    """It changes with the providers that the tenant has keys for, so that a new key wakes the jobs that wait."""
    return f"{tenant.id}@{digest(*sorted(tenant.provider_keys))[:8]}" if tenant.provider_keys else tenant.id


def within_budget(service: Service, tenant: Tenant, targets: Sequence[Target]) -> list[Target]:
    """While the budget has no room, only those with the tenant's own key, if there are any."""
    own = [target for target in targets if tenant.has_key_for([target])]
    budget = budget_fund(service, tenant) if 0 < len(own) < len(targets) else None
    return own if budget and (is_over_budget(service, tenant) or service.shared(Ledger).is_full(budget)) else [*targets]


def is_priced(providers: Providers, tenant: str, target: Target) -> bool:
    return has_price(providers.resolve(tenant, target.provider).settings, target.model)


def can_reserve(service: Service, tenant: Tenant, job: Job, target: Target) -> bool:
    """A call that no budget or cap counts needs no price."""
    return not funds_of(service, tenant, job, target) or is_priced(service.shared(Providers), tenant.id, target)


def live_allowance(service: Service, tenant: Tenant, job: Job, target: Target, way: str) -> Allowance:
    if not (funds := funds_of(service, tenant, job, target)):
        return Allowance(0)

    def is_short(fund: Fund, nanos: int) -> bool:
        balance = service.shared(Ledger).balance(fund)
        # A call that has no rival for the money holds nobody back.
        return bool(balance.held or job.seq) and nanos * _AMPLE_CALLS > fund.limit - balance.spent

    provider = service.shared(Providers).resolve(tenant.id, target.provider).settings
    bound = bound_of(job.size.prompt, provider, target.model, way)
    if allowances.may_limit_live(job, target, bound) and any(is_short(each, bound.most) for each in funds):
        return allowances.for_live_call(service, job, target, bound)
    return Allowance(bound.most)


def reserve(
    service: Service, tenant: Tenant, calls: Sequence[tuple[Job, Allowance]], target: Target, way: str = LIVE
) -> list[Reservation]:
    """What to open attempts with, for as many of the first `calls` as fit. They must share their parent's cap, if any.

    Nothing is written, so a reservation that is not used needs no undoing. The write that opens the attempts raises
    NoRoom if others came first: call `refresh` and ask again. It may hold 50 jobs. See `can_reserve` first.
    """
    provider, plain = service.shared(Providers).resolve(tenant.id, target.provider).settings, []
    for job, (_, limit) in calls:
        size = replace(job.size.prompt, answer_cap=limit) if limit else job.size.prompt
        if_lost = likely_cost(size, provider, target.model, way)
        plain.append(Reservation(way, if_lost=if_lost, limit=limit, own_key=tenant.has_key_for([target])))
    if not calls or not (funds := funds_of(service, tenant, calls[0][0], target)):
        return plain
    holds = service.shared(Ledger).plan(funds, [allowance.nanos for _, allowance in calls])
    return [each._replace(hold=hold) for each, hold in zip(plain, holds, strict=False)]


def refresh(service: Service, tenant: Tenant, job: Job, target: Target, *, older_than: float = 0) -> None:
    for fund in funds_of(service, tenant, job, target):
        service.shared(Ledger).catch_up(fund, older_than)


def how_many_to_wake(service: Service, tenant: Tenant, fund: Fund, jobs: Sequence[Job]) -> int:
    """How many of the jobs that wait for room in a fund fit. Under a spent cap all are woken, to end."""
    balance = service.shared(Ledger).balance(fund, fresh=True)
    if balance.spent >= fund.limit and not is_budget_fund(fund.id):
        return len(jobs)
    least = service.shared(Ledger).least_reservation(fund.id)
    return how_many_fit((_needed_to_wake(service, tenant, job, least) for job in jobs), fund.limit - balance.used)


def _needed_to_wake(service: Service, tenant: Tenant, job: Job, least: int) -> int:
    providers = service.shared(Providers)
    if not (target := next((each for each in job.targets(providers) if is_priced(providers, job.tenant, each)), None)):
        return least
    # One that is bound for a pool needs nothing yet: the money is shared out among all that have gathered there.
    has_batches = job.spec.priority == "economy" and providers.resolve(job.tenant, target.provider).settings.batch_api
    has_time = job.expires_at - service.clock.now() >= BATCH_SECONDS
    if has_batches and has_time and PROVIDER_BATCH not in job.round.on(target).refused_ways:
        return 0
    return max(least, live_allowance(service, tenant, job, target, LIVE).nanos)
