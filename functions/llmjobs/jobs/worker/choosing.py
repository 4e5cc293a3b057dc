"""Whether a ready job may go on, and to which of its targets and in which way, given how they stand."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from llmjobs import limits
from llmjobs.config import Target
from llmjobs.costs.budgets import MONTHLY_BUDGET, reason_to_hold
from llmjobs.jobs.state import bodies, transitions
from llmjobs.jobs.state.bodies import Bodies
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.state.store import apply
from llmjobs.jobs.state.ways import (
    BACKGROUND,
    BATCH_REFUSED,
    LIVE,
    PROVIDER_BATCH,
    choose_way,
    has_a_choice,
    via_of,
    why_full_price,
)
from llmjobs.jobs.submit.targets import MODEL_NOT_PRICED, no_price
from llmjobs.jobs.waiting import spending
from llmjobs.jobs.waiting.causes import routes_subject
from llmjobs.jobs.waiting.parking import hold_back, park
from llmjobs.jobs.waiting.pools import POOLING, open_pool
from llmjobs.jobs.waiting.waking import key_subject
from llmjobs.jobs.worker.background import longest_background_call
from llmjobs.jobs.worker.refused_keys import RefusedKeys
from llmjobs.jsontext import load_request
from llmjobs.limits import HOUR
from llmjobs.outcome import KEY_REFUSED
from llmjobs.pacing.admission import Admission, PlannedCall, Wait, patience
from llmjobs.pacing.gates import Gates
from llmjobs.providers.keys import KEY_MISSING
from llmjobs.providers.registry import Providers
from llmjobs.service import Service
from llmjobs.tenants.store import Tenant

# Longer than any worker of an earlier deployment lives on.
_DEPLOY_SECONDS = 30 * limits.MINUTE


def screen(service: Service, tenant: Tenant, job: Job) -> list[Target] | Wait | None:
    """The targets that it may call, or how long it must wait. None if it has been parked or ended."""
    now, providers = service.clock.now(), service.shared(Providers)
    routes = routes_subject(providers)

    def wait_for_providers(reason: str, subjects: Iterable[str]) -> Wait | None:
        if providers.catch_up():
            return Wait(reason, now)
        park(service, job, reason, [routes, *subjects])
        return None

    targets = [target for target in job.targets(providers) if not job.round.on(target).given_up]
    if reason := reason_to_hold(service, tenant, own_key=tenant.has_key_for(targets)):
        park(service, job, reason, [spending.budget_subject(tenant) if reason == MONTHLY_BUDGET else tenant.id])
        return None
    if hold_back(service, tenant, job, *targets):
        return None
    targets = spending.within_budget(service, tenant, targets)
    if not targets or not all(map(providers.route_for, job.spec.routes)):
        if providers.catch_up():
            return Wait("unknown_route", now)
        if (waited := now - job.round_started_at) < _DEPLOY_SECONDS:
            return Wait("unknown_route", now + patience(waited, limits.MINUTE))
        message = "The job's model or route is no longer in the configuration."
        apply(service, job, partial(transitions.fail, seq=job.seq, code="model_not_found", message=message, now=now))
        return None
    # The budget may have been set after the job was accepted. Release 0.1 accepted jobs with no price under one.
    if job.size.prompt_tokens is not None:
        message = f"{no_price(targets[0])}."
        if not (targets := [target for target in targets if spending.can_reserve(service, tenant, job, target)]):
            apply(service, job, partial(transitions.fail, seq=job.seq, code=MODEL_NOT_PRICED, message=message, now=now))
            return None
    if all(_is_paused(service, job, target) for target in targets):
        return wait_for_providers("provider_paused", (target.provider for target in targets))
    if not (
        keyed := [target for target in targets if not providers.resolve(job.tenant, target.provider).key.is_missing()]
    ):
        return wait_for_providers(KEY_MISSING, (key_subject(target.provider, job.tenant) for target in targets))
    holds = partial(service.shared(RefusedKeys).holds, job)
    taken = [target for target in keyed if not holds(providers.resolve(job.tenant, target.provider), target.model)]
    # A caller that waits is better served by the provider's refusal.
    if taken or job.spec.ordinary:
        return taken or keyed
    return wait_for_providers(KEY_REFUSED, (key_subject(target.provider, job.tenant) for target in targets))


class WayChoice(NamedTuple):
    way: str
    targets: Sequence[Target]
    # Why an economy job gets no discount.
    note: str | None = None


def choose(
    service: Service, job: Job, stored: bodies.Body | None, call: PlannedCall, targets: Sequence[Target]
) -> WayChoice:
    """The way of the first target that is not shut, and the targets that the job would call in that way."""
    if not has_a_choice(job):
        return WayChoice(LIVE, targets)
    payload, now = load_request(service.shared(Bodies).read_request(job.id, stored) or b"null"), service.clock.now()
    unpaused = [target for target in targets if not _is_paused(service, job, target)]
    if not (unpaused and payload):
        return WayChoice(LIVE, targets)
    account = partial(service.shared(Providers).resolve, job.tenant)
    ways = {each: choose_way(job, each, account(each.provider).settings, payload, now) for each in unpaused}

    def is_open(target: Target) -> bool:
        if ways[target] == PROVIDER_BATCH:
            return True
        return not service.shared(Admission).closed(call_by_way(job, call, ways[target]), target, may_probe=True)

    first = next(filter(is_open, unpaused), unpaused[0])
    way, note = ways[first], None
    if job.spec.priority == "economy" and way in (LIVE, BACKGROUND):
        note = why_full_price(job, first, account(first.provider).settings, payload)
    return WayChoice(way, [target for target in unpaused if ways[target] == way], note)


def _is_paused(service: Service, job: Job, target: Target) -> bool:
    account = service.shared(Providers).resolve(job.tenant, target.provider)
    return service.shared(Gates).read(account, target.model)[1].paused


def call_by_way(job: Job, call: PlannedCall, way: str) -> PlannedCall:
    if via_of(way) == "background":
        call = replace(call, longest_call=longest_background_call(job, way) + HOUR)
    return call if way in (LIVE, BACKGROUND) else replace(call, tier=way)


def join_pool(service: Service, job: Job, target: Target) -> None:
    pool, now = open_pool(service, job, target), service.clock.now()
    if pool.unsupported_until > now:
        note = pool.fault or BATCH_REFUSED.message or ""
        apply(service, job, partial(transitions.rule_out, seq=job.seq, target=target, way=PROVIDER_BATCH, note=note))
    else:
        now = service.clock.now()
        apply(service, job, partial(transitions.park, seq=job.seq, reason=POOLING, cause=pool.cause.id, now=now))
