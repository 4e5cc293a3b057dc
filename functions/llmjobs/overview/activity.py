"""What became of jobs, and what they cost, summed by minute and by hour."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import ClassVar

from llmjobs.aws.records import Key, Stored
from llmjobs.jobs.state.model import Job, RoundEnding
from llmjobs.overview.periods import STEPS, Period, start_of
from llmjobs.tally import Tally

# No tenant can have this name.
EVERYONE = "*"
OTHER_CODES = "other"
_CODES_KEPT = 20
# Waits are counted in bins, each a fifth wider than the last, so a percentile is within 10% of the truth.
_SHORTEST_WAIT = 0.01
_BIN_RATIO = 1.2


class Figures(Stored):
    endings: dict[str, int] = {}
    failures: dict[str, int] = {}
    waits: dict[int, int] = {}
    tally: Tally = Tally()

    @classmethod
    def of(cls, ending: RoundEnding) -> "Figures":
        wait_bin = round(math.log(max(1, ending.waited / _SHORTEST_WAIT), _BIN_RATIO))
        return cls(endings={ending.status: 1}, failures={ending.code: 1} if ending.code else {}, waits={wait_bin: 1})

    @classmethod
    def total(cls, parts: Sequence["Figures"]) -> "Figures":
        endings, failures, waits = Counter[str](), Counter[str](), Counter[int]()
        for part in parts:
            endings.update(part.endings)
            waits.update(part.waits)
            for code, count in part.failures.items():
                failures[code if code in failures or len(failures) < _CODES_KEPT else OTHER_CODES] += count
        tally = Tally.total(part.tally for part in parts)
        return parts[0].but(endings=dict(endings), failures=dict(failures), waits=dict(waits), tally=tally)

    def __add__(self, other: "Figures") -> "Figures":
        return Figures.total([self, other])

    def wait_percentile(self, percent: int) -> float | None:
        left = sum(self.waits.values()) * percent
        for wait_bin, count in sorted(self.waits.items()):
            if (left := left - count * 100) <= 0:
                return round(_SHORTEST_WAIT * _BIN_RATIO**wait_bin, 3)
        return None


class Activity(Period):
    kind: ClassVar[str] = "activity"

    tenant: str
    # Each shard of the sweeper has its own row, so their transactions never collide.
    shard: int
    figures: Figures = Figures()

    @property
    def key(self) -> Key:
        return Key(activity_partition(self.tenant, self.step), f"{self.start}#{self.shard}")

    def __add__(self, other: "Activity") -> "Activity":
        return self.but(figures=self.figures + other.figures)


def activity_partition(tenant: str, step: int) -> str:
    return f"activity#{tenant}#{step}"


def uncounted_activity(jobs: Iterable[Job], shard: int) -> Iterator[Activity]:
    """What these jobs have yet to add, to their tenants' rows and to everyone's."""
    by_minute = defaultdict[tuple[str, int], list[Figures]](list)
    for job in jobs:
        for moment, figures in _news_of(job):
            by_minute[job.tenant, start_of(moment, min(STEPS))].append(figures)
    for (tenant, minute), parts in by_minute.items():
        figures = Figures.total(parts)
        for whose, step in product((tenant, EVERYONE), STEPS):
            yield Activity(tenant=whose, step=step, start=start_of(minute, step), shard=shard, figures=figures)


def _news_of(job: Job) -> Iterator[tuple[float, Figures]]:
    yield from ((ending.at, Figures.of(ending)) for ending in job.uncounted_endings)
    if last_call_at := max((attempt.ended_at or 0 for attempt in job.attempts), default=0):
        yield from ((last_call_at, Figures(tally=charge.tally.but(jobs=0))) for charge in job.uncounted)
