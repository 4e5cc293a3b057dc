"""A tenant's caps on new work."""

from llmjobs.costs.budgets import is_over_budget
from llmjobs.errors import CapReached
from llmjobs.jobs.census import take_place
from llmjobs.service import Service
from llmjobs.tenants.store import Tenant


def check_budget(service: Service, tenant: Tenant) -> None:
    if is_over_budget(service, tenant):
        message = f"Tenant {tenant.id} has spent its monthly_budget_usd of {tenant.monthly_budget_usd:g}."
        raise CapReached(message, param="monthly_budget_usd", code="monthly_budget_usd")


def check_caps(service: Service, tenant: Tenant) -> None:
    check_budget(service, tenant)
    if (cap := tenant.max_unfinished_jobs) and not take_place(service, tenant.id, cap):
        message = f"Tenant {tenant.id} is at its max_unfinished_jobs of {cap}. Wait for some to end."
        raise CapReached(message, param="max_unfinished_jobs", code="max_unfinished_jobs")
