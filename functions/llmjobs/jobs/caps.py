"""A tenant's caps on new work."""

from dataclasses import dataclass

from llmjobs.aws.indexes import IndexQuery
from llmjobs.cache import Cache
from llmjobs.costs.budgets import is_over_budget
from llmjobs.errors import CapReached
from llmjobs.jobs.model import UNFINISHED, Job
from llmjobs.service import Service
from llmjobs.tenants.store import Tenant


@dataclass
class _Count:
    jobs: int


def _recent_counts(service: Service) -> Cache[_Count]:
    return Cache(service.clock, 1)


def check_budget(service: Service, tenant: Tenant) -> None:
    if is_over_budget(service, tenant):
        message = f"Tenant {tenant.id} has spent its monthly_budget_usd of {tenant.monthly_budget_usd:g}."
        raise CapReached(message, param="monthly_budget_usd", code="monthly_budget_usd")


def check_caps(service: Service, tenant: Tenant) -> None:
    """Counts in the index rather than on a counter, which every job would have to write and could drift."""
    check_budget(service, tenant)
    if (cap := tenant.max_unfinished_jobs) is None:
        return
    index = IndexQuery(service.table, Job, tenant.id, [UNFINISHED])
    count = service.shared(_recent_counts).get((tenant.id, cap), lambda: _Count(index.count(cap)))
    if count.jobs >= cap:
        message = f"Tenant {tenant.id} is at its max_unfinished_jobs of {cap}. Wait for some to end."
        raise CapReached(message, param="max_unfinished_jobs", code="max_unfinished_jobs")
    count.jobs += 1
