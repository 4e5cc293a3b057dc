"""Jobs that wait out an outage.

They are not parked, since one of them must come back to find out whether the provider has. But each also lies under
a cause that says how its targets stood. So a recovery, a pause or a changed route wakes it before its message does.
"""

from llmjobs.config import Target
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.state.phases import Ready
from llmjobs.jobs.waiting.causes import Cause, keep_cause, routes_subject
from llmjobs.outcome import UNAVAILABLE
from llmjobs.pacing.gates import Gates
from llmjobs.providers.registry import Providers
from llmjobs.service import Service
from llmjobs.tenants.store import settings_of

_UP, _DOWN = "up", "down"
# Jobs that always fail would otherwise be woken by each success of others, and call without a pause.
_MOST_WAKES = 5


def watching(service: Service, job: Job) -> Job:
    """The job under such a cause, if it waits for a target that is down. It is for the caller to write."""
    if not isinstance(job.phase, Ready) or job.waiting_for not in (UNAVAILABLE, "provider_paused") or job.parked_under:
        return job
    if job.round.times_woken >= _MOST_WAKES:
        return job
    providers = service.shared(Providers)
    states = {target: _state(service, job.tenant, target) for target in job.targets(providers)}
    # Where other jobs are answered, the fault is this one's, and it keeps to its backoff.
    if set(states.values()) <= {_UP}:
        return job
    subjects = sorted(f"{target.provider}@{job.tenant}@{state}@{target.model}" for target, state in states.items())
    cause = Cause(reason=UNAVAILABLE, subjects=[routes_subject(providers), *subjects], tenant=job.tenant)
    keep_cause(service, cause)
    return job.but(phase=job.phase.but(watches=cause.id))


def is_unchanged(service: Service, subject: str) -> bool:
    provider, tenant, state, model = subject.split("@", 3)
    return state == _state(service, tenant, Target(provider=provider, model=model))


def providers_down(service: Service, cause: Cause) -> set[str]:
    """Those that were down when jobs came under this cause, and still are."""
    down = (subject for subject in cause.subjects if subject.split("@")[2:3] == [_DOWN])
    return {subject.partition("@")[0] for subject in down if is_unchanged(service, subject)}


def _state(service: Service, tenant: str, target: Target) -> str:
    if (account := service.shared(Providers).find(tenant, target.provider)) is None:
        return "gone"
    gate, switch = service.shared(Gates).read(account, target.model)
    if switch.paused or settings_of(service, tenant).paused:
        return "paused"
    return _DOWN if gate.circuit.is_outage else _UP
