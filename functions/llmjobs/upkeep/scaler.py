"""Moves the ceilings on concurrent invocations. Below a ceiling, Lambda adds and removes invocations by itself.

Under steady load Lambda runs as many invocations as the ceiling allows, however empty, so the ceiling is the bill.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import astuple, dataclass
from typing import TYPE_CHECKING

from llmjobs import held
from llmjobs.aws import layout
from llmjobs.config import Config

if TYPE_CHECKING:
    from mypy_boto3_lambda import LambdaClient

    from llmjobs.service import Service

# In the order of the first fields of `Ceilings`.
SCALED_QUEUES = (layout.JOBS, layout.LONG_JOBS, layout.WEBHOOKS)
# The queue-depth alarm calls the scaler at this many, ahead of its schedule.
BACKLOG_MESSAGES = 10
# The lowest ceiling that Lambda accepts.
LEAST_CONCURRENCY = 2
SOLO_CONCURRENCY = TRACER_CONCURRENCY = LEAST_CONCURRENCY
WEBHOOK_CONCURRENCY = 20
# What one sender allows one receiver.
_WEBHOOK_SLOTS = 50
# Slots for each message: room to grow, and to make up for invocations that are ending.
_HEADROOM = 2
# A ceiling within this factor of the need is left alone, and stray messages cannot lift it further.
_SLACK = 1.25
# A busy queue always shows a few messages on their way. Up to this share of the running ones, they are no backlog.
_STRAY_SHARE = 1 / 50


@dataclass(frozen=True)
class Load:
    """One queue now: the ceiling of its event source, and its messages."""

    ceiling: int = 0
    running: int = 0
    waiting: int = 0


@dataclass(frozen=True)
class Ceilings:
    workers: int
    long_workers: int
    webhooks: int
    # Requests that may wait for an answer.
    held: int


def mapping_variable(queue: layout.QueueSpec) -> str:
    return f"LLMJOBS_{queue.name.upper()}_MAPPING"


def next_ceiling(load: Load, slots: int, resting: int, peak: int) -> int:
    need = max(resting, math.ceil(_HEADROOM * (load.running + load.waiting) / slots))
    tolerated = math.floor(need * _SLACK)
    if load.waiting > load.running * _STRAY_SHARE:
        # Slots may be free and yet of no use: an invocation that is seeing out long calls takes no more. There are
        # no more such invocations than calls, and doubling soon gets past them.
        wanted = max(load.ceiling, min(2 * load.ceiling, load.running + math.ceil(load.waiting / min(slots, 10))))
    elif load.ceiling > tolerated:
        # By halves, in case the next burst is near.
        wanted = (load.ceiling + need) // 2
    else:
        wanted = min(tolerated, load.ceiling + bool(load.waiting))
    return min(peak, max(need, wanted))


def ceilings(config: Config, quota: int, loads: Mapping[layout.QueueSpec, Load]) -> Ceilings:
    """`quota` is the account's unreserved concurrency."""
    settings, (jobs, long_jobs, events) = config.workers, (loads.get(queue, Load()) for queue in SCALED_QUEUES)
    slots, most_senders = settings.slots if settings.refill else 1, config.webhooks.peak_concurrency
    workers, long_workers = (
        next_ceiling(load, slots, settings.resting_concurrency, settings.peak_concurrency) for load in (jobs, long_jobs)
    )
    webhooks = next_ceiling(events, _WEBHOOK_SLOTS if settings.refill else 1, WEBHOOK_CONCURRENCY, most_senders)
    # Workers hold their invocations for minutes, so on a new account's quota of 10 they could shut the API out.
    webhooks, long_workers = (_clamp(quota // 10, LEAST_CONCURRENCY, wanted) for wanted in (webhooks, long_workers))
    others = webhooks + SOLO_CONCURRENCY + min(long_workers, long_jobs.running + long_jobs.waiting)
    others += TRACER_CONCURRENCY if config.traces else 0
    for_api = _clamp(quota // 5, 2, 100)
    workers = _clamp(quota - for_api - others - held.seats_for(quota), LEAST_CONCURRENCY, workers)
    return Ceilings(
        workers, long_workers, webhooks, _clamp(quota - for_api - others - workers, 1, held.seats_for(quota))
    )


def _clamp(value: int, least: int, most: int) -> int:
    return max(least, min(value, most))


def reconcile(service: "Service", environment: Mapping[str, str]) -> Ceilings:
    """Reads the queues themselves, so a late, repeated or lost alarm does no harm."""
    lambdas: LambdaClient = service.client("lambda")
    loads = {}
    for queue in SCALED_QUEUES:
        mapping = lambdas.get_event_source_mapping(UUID=environment[mapping_variable(queue)])
        ceiling, depth = mapping.get("ScalingConfig", {}).get("MaximumConcurrency", 0), service.queue(queue).depth()
        loads[queue] = Load(ceiling, depth["running"], depth["ready"])
    quota = lambdas.get_account_settings()["AccountLimit"]["UnreservedConcurrentExecutions"]
    wanted = ceilings(service.config, quota, loads)
    for queue, ceiling in zip(SCALED_QUEUES, astuple(wanted), strict=False):
        if ceiling != loads[queue].ceiling:
            # Either error means that another change is under way. The next invocation tries again.
            with suppress(lambdas.exceptions.ResourceInUseException, lambdas.exceptions.ResourceConflictException):
                lambdas.update_event_source_mapping(
                    UUID=environment[mapping_variable(queue)], ScalingConfig={"MaximumConcurrency": ceiling}
                )
    held.set_bound(service.table, wanted.held)
    return wanted
