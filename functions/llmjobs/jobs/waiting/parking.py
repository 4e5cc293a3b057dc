"""Jobs that wait for a cause to end, such as a pause, at no cost for as long as it lasts.

A parked job has no message. In the `due` index it lies under its cause, in order of expiry, so the sweeper and the
waking read only the jobs that they act on.
"""

from collections.abc import Sequence
from functools import partial

from llmjobs.config import Target
from llmjobs.costs.ledger import Ledger
from llmjobs.jobs.state import transitions
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.state.store import apply
from llmjobs.jobs.waiting import spending
from llmjobs.jobs.waiting.causes import Cause, keep_cause
from llmjobs.jobs.waiting.spending import CAP_MESSAGE, COST_CAP, COST_CAP_REACHED
from llmjobs.jobs.waiting.waking import wake
from llmjobs.service import Service
from llmjobs.tenants.store import Tenant


def park(service: Service, job: Job, reason: str, subjects: Sequence[str]) -> Job:
    cause = Cause(reason=reason, subjects=sorted(set(subjects)), tenant=job.tenant)
    keep_cause(service, cause)
    now = service.clock.now()
    return apply(service, job, partial(transitions.park, seq=job.seq, reason=reason, cause=cause.id, now=now))


def hold_back(service: Service, tenant: Tenant, job: Job, *targets: Target) -> bool:
    """Park or end a job that has no room under its tenant's budget or its parent's cap. Returns whether it had none."""
    ledger = service.shared(Ledger)
    fund = next(filter(ledger.is_full, spending.funds_of(service, tenant, job, *targets)), None)
    if fund is None:
        return False
    reason, subject = spending.cause_of(tenant, job, fund)
    if reason == COST_CAP and ledger.balance(fund).spent >= fund.limit:
        end = partial(
            transitions.fail, seq=job.seq, code=COST_CAP_REACHED, message=CAP_MESSAGE, now=service.clock.now()
        )
        apply(service, job, end)
        return True
    # A cap that is full and not spent had calls in flight, even if another thread has just noted their end.
    was_held = reason == COST_CAP or ledger.balance(fund).held
    park(service, job, reason, [subject])
    # The last of the calls that it waits for may have ended meanwhile, and found nobody to wake.
    if was_held and ((now := ledger.balance(fund, fresh=True)).used < fund.limit or not now.held):
        wake(service, subject)
    return True
