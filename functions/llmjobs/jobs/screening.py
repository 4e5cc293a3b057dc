"""Whether a ready job may go on to pacing, and with which of its targets."""

from functools import partial

from llmjobs import limits
from llmjobs.config import Target
from llmjobs.costs.budgets import reason_to_hold
from llmjobs.jobs import spending, transitions
from llmjobs.jobs.model import Job
from llmjobs.jobs.parking import hold_back, park
from llmjobs.jobs.store import apply
from llmjobs.jobs.targets import MODEL_NOT_PRICED, no_price
from llmjobs.pacing.admission import Wait, patience
from llmjobs.pacing.gates import Gates
from llmjobs.providers.keys import KEY_MISSING, lacks_key
from llmjobs.service import Service
from llmjobs.tenants.store import Tenant

# Longer than any worker of an earlier deployment lives on.
_DEPLOY_SECONDS = 30 * limits.MINUTE


def screen(service: Service, tenant: Tenant, job: Job) -> list[Target] | Wait | None:
    """The targets that it may call, or how long it must wait. None if it has been parked or ended."""
    now = service.clock.now()
    if reason := reason_to_hold(service, tenant):
        park(service, job, reason, [tenant.id])
        return None
    if hold_back(service, tenant, job):
        return None
    targets = [target for target in job.targets(service.config) if not job.run.on(target).given_up]
    if not targets or any(route not in service.config.routes for route in job.spec.routes):
        if (waited := now - job.run_started_at) < _DEPLOY_SECONDS:
            return Wait("unknown_route", now + patience(waited, limits.MINUTE))
        message = "The job's model or route is no longer in the configuration."
        apply(service, job, partial(transitions.fail, seq=job.seq, code="model_not_found", message=message, now=now))
        return None
    # The budget may have been set after the job was accepted. Release 0.1 accepted jobs with no price under one.
    if job.size.prompt_tokens is not None and spending.accounts_of(service, tenant, job):
        message = f"{no_price(targets[0])}."
        if not (targets := [target for target in targets if spending.is_priced(service.config, target)]):
            apply(service, job, partial(transitions.fail, seq=job.seq, code=MODEL_NOT_PRICED, message=message, now=now))
            return None
    if all(service.shared(Gates).read(target)[1].paused for target in targets):
        park(service, job, "provider_paused", [target.provider for target in targets])
        return None
    if not (keyed := [target for target in targets if not lacks_key(service, target.provider)]):
        park(service, job, KEY_MISSING, [target.provider for target in targets])
        return None
    return keyed
