"""How many more children a batch or workflow may start, and when it should look again.

All running batches and maps share one window, which is smaller than the workers' slots, so a single job always finds
one free.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import NamedTuple, Self

from llmjobs.config import Config, usual_window
from llmjobs.costs.budgets import MONTHLY_BUDGET, reason_to_hold
from llmjobs.jobs.children.parents import Parent
from llmjobs.jobs.children.shares import Demand, claim_place
from llmjobs.jobs.schemas import Status
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.submit.tenant_limits import unfinished_jobs
from llmjobs.jobs.waiting.spending import COST_CAP
from llmjobs.limits import MINUTE
from llmjobs.outcome import RATE_LIMITED
from llmjobs.service import Service
from llmjobs.tenants.store import settings_of

CAPACITY = "capacity"
# Lines that wait for these show that the batch is ahead of what the provider, the workers or its money allow.
_PACED = (RATE_LIMITED, "max_in_flight", MONTHLY_BUDGET, COST_CAP, CAPACITY)
_FIRST_LINES = 20
_GROWN_WINDOW = 600
_DOUBLING_SECONDS = 5 * MINUTE


@dataclass(frozen=True)
class Flow:
    """How the children that the workers have in hand stand."""

    open: int
    # Since the previous move.
    ended: int
    running: int
    # Running, or about to. The others wait as delayed messages, which hold no slot.
    busy: int
    paced: int
    usual_wait: str | None
    # The seconds that the ended ones took, at the median.
    usual_life: float = 0

    @classmethod
    def of(cls, unfinished: Sequence[Job], ended: Sequence[Job]) -> Self:
        waits = Counter(job.waiting_for for job in unfinished if job.waiting_for)
        return cls(
            open=len(unfinished),
            ended=len(ended),
            running=sum(job.status is Status.IN_PROGRESS for job in unfinished),
            busy=len(unfinished) - waits.total(),
            paced=sum(waits[reason] for reason in _PACED),
            usual_wait=waits.most_common(1)[0][0] if waits else None,
            usual_life=median([(job.ended_at or 0) - job.round_started_at for job in ended] or [0]),
        )

    @property
    def appetite(self) -> int:
        """Doubles while lines start at once. Once they have to wait, keeps only a few moves' worth in line."""
        if self.paced:
            return max(_FIRST_LINES, 4 * self.ended) - self.paced
        return max(_FIRST_LINES, 2 * (self.running + self.ended)) - self.busy

    def pause(self, since_progress: float) -> float:
        """About the time in which a third of the lines end, or ever longer while none does. A move reads them all."""
        if not self.ended:
            return min(30, max(0.25, since_progress / 8))
        # Quick lines end in waves, so how many ended since the last move says little about the next.
        return min(1, max(0.25, self.usual_life / 3))


class Room(NamedTuple):
    lines: int
    limited_by: str
    has_place: bool


def room_for(service: Service, parent: Parent, flow: Flow, left: int) -> Room:
    """For a parent with `left` children still to start. Its place in the window grows or shrinks to fit."""
    tenant = settings_of(service, parent.tenant)
    hold = reason_to_hold(service, tenant, own_key=bool(tenant.provider_keys)) if left else None
    bounds = [(0, hold)] if hold else [(left, CAPACITY), (flow.appetite, flow.usual_wait or CAPACITY)]
    if left and not hold and (cap := tenant.max_unfinished_jobs):
        # A quarter of the cap is left to the tenant's single jobs.
        unfinished = max(flow.open, unfinished_jobs(service, tenant))
        bounds.append((max(1, cap * 3 // 4) - unfinished, "max_unfinished_jobs"))
    more, limited_by = min(bounds)
    if more <= 0 and not (flow.busy or parent.has_place or parent.cancelling_at):
        return Room(0, limited_by, has_place=False)
    demand = Demand(flow.open, flow.busy, max(0, more), has_more=bool(left) and not hold)
    grant = claim_place(service.table, parent, demand, partial(window_after, service.config))
    return Room(grant.lines, CAPACITY if grant.lines < more else limited_by, grant.has_place)


def window_after(config: Config, seconds: float) -> int:
    """Unless it is set, the window starts within the resting workers' slots, and grows as the scaler adds more."""
    workers = config.workers
    first = usual_window(workers.resting_concurrency * workers.slots)
    last = max(first, min(_GROWN_WINDOW, usual_window(workers.peak_concurrency * workers.slots)))
    return config.batches.window or min(last, int(first * 2 ** min(10, seconds / _DOUBLING_SECONDS)))
