"""Jobs that wait for a cause to end, such as a pause, at no cost for as long as it lasts.

A parked job has no message. In the `due` index it lies under its cause, in order of expiry, so the sweeper and the
waking read only the jobs that they act on.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar

from llmjobs import limits
from llmjobs.aws.consumer import Ticket
from llmjobs.aws.indexes import parked_keys
from llmjobs.aws.layout import JOBS
from llmjobs.aws.queues import Message, Outgoing
from llmjobs.aws.records import Key, Record
from llmjobs.cache import Cache
from llmjobs.ids import digest
from llmjobs.jobs import transitions
from llmjobs.jobs.model import Job
from llmjobs.jobs.store import apply, apply_to_all
from llmjobs.pacing.gates import is_paused
from llmjobs.service import Service
from llmjobs.stepper import Kind
from llmjobs.telemetry import log, tolerated
from llmjobs.tenants.store import Tenant, find_tenant
from llmjobs.tenants.usage import is_over_budget

_PARTITION = "causes"
_EVERYTHING = "*"
# A cause's row is written this often while jobs are being parked, and outlives the longest wait of any of them.
_RENEW_SECONDS = limits.HOUR
_KEPT_SECONDS = limits.EXPIRY_SECONDS + limits.DAY
# Waking starts small and doubles, since a raised budget may have room for only a few of the jobs.
_FIRST_WAKE = 20
_LARGEST_WAKE = 500
# A worker may park a job on settings that it read just before they changed, so a change is looked at several times.
_LOOKS_AFTER_A_CHANGE = 6


class Cause(Record):
    kind: ClassVar[str] = "cause"

    reason: str
    # The tenant, or the providers, that it is about. It ends when it no longer holds for one of them.
    subjects: list[str]
    renewed_at: float = 0

    @property
    def id(self) -> str:
        return f"{self.reason}#{digest(*self.subjects)[:16]}"

    @property
    def key(self) -> Key:
        return Key(_PARTITION, self.id)

    @property
    def gone_at(self) -> float:
        return self.renewed_at + _KEPT_SECONDS


def _tenant(service: Service, name: str) -> Tenant:
    return find_tenant(service, name) or Tenant(id=name)


# By reason, whether it still holds for a subject.
HOLDS: dict[str, Callable[[Service, str], bool]] = {
    "tenant_paused": lambda service, name: _tenant(service, name).paused,
    "monthly_budget": lambda service, name: is_over_budget(service, _tenant(service, name)),
    "provider_paused": lambda service, name: name in service.config.providers and is_paused(service, name),
}


def _renewed(service: Service) -> Cache[Cause]:
    return Cache(service.clock, _RENEW_SECONDS)


def park(service: Service, job: Job, reason: str, subjects: Sequence[str]) -> Job:
    cause = Cause(reason=reason, subjects=sorted(set(subjects)), renewed_at=service.clock.now())
    # The cause first: the sweeper finds parked jobs only through it.
    service.shared(_renewed).get(cause.id, lambda: service.table.put(cause))
    return apply(service, job, partial(transitions.park, seq=job.seq, reason=reason, cause=cause.id))


def all_causes(service: Service) -> list[Cause]:
    return list(service.table.query(Cause, _PARTITION, "a", "z"))


def wake(service: Service, subject: str = _EVERYTHING) -> None:
    """Have a worker look at the causes about a tenant or provider. If this send fails, the sweeper has it look."""
    with tolerated("send wake"):
        _send(service, subject, 0)


def _send(service: Service, subject: str, look: int) -> None:
    message = Message(kind=Cause.kind, key=Key(_PARTITION, subject), seq=look)
    service.queue(JOBS).send(Outgoing(message, lane=_PARTITION, delay=min(1, look)))


def _look(service: Service, return_by: float, message: Message, ticket: Ticket) -> None:
    """Needs no state of its own: each job is woken by a conditional write, so looking twice does no harm."""
    subject, look, woken = message.key.sort, message.seq, 0
    for cause in all_causes(service):
        if subject in (_EVERYTHING, *cause.subjects) and cause.reason in HOLDS:
            with tolerated("wake jobs", id=cause.id):
                woken += _wake_some(service, cause, min(_LARGEST_WAKE, _FIRST_WAKE * 2 ** min(10, look)))
    if woken or (subject != _EVERYTHING and look < _LOOKS_AFTER_A_CHANGE):
        _send(service, subject, look + 1)


def _wake_some(service: Service, cause: Cause, most: int) -> int:
    if all(HOLDS[cause.reason](service, subject) for subject in cause.subjects):
        return 0
    jobs = service.table.get_many(Job, parked_keys(service.table, cause.id, most))
    if jobs := [job for job in jobs if job.parked_under == cause.id]:
        apply_to_all(service, jobs, partial(transitions.unpark, cause=cause.id, now=service.clock.now()))
        log("jobs.woken", reason=cause.reason, jobs=len(jobs))
    return len(jobs)


KIND = Kind(Cause, step=_look)
