"""A job's list of attempts, and the usage that follows from it. Pure, like the transitions that use it."""

from collections.abc import Iterator

from llmjobs.config import Target
from llmjobs.costs.budgets import is_budget_fund
from llmjobs.costs.ledger import Movement
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.state.rounds import Attempt, Reservation
from llmjobs.jobs.state.story import note_dropped
from llmjobs.outcome import UNCERTAIN, Outcome, Verdict
from llmjobs.tally import UNKNOWN_CALL, Tally
from llmjobs.tenants.usage import Charge, day_of

_ATTEMPTS_KEPT = 50


def open_attempt(job: Job, target: Target, start_at: float, reservation: Reservation) -> Job:
    attempt = Attempt(
        number=job.attempts_made + 1,
        provider=target.provider,
        model=target.model,
        started_at=start_at,
        **reservation._asdict(),
    )
    for dropped in job.attempts[: 1 - _ATTEMPTS_KEPT]:
        job = note_dropped(job, dropped)
    return job.but(
        round=job.round.but(started_at=job.round.started_at or start_at),
        attempts=[*job.attempts[1 - _ATTEMPTS_KEPT :], attempt],
        attempts_made=attempt.number,
    )


def close_attempt(job: Job, attempt: Attempt, outcome: Outcome, now: float) -> Job:
    message = None if job.deleted_at else outcome.message and outcome.message[:300]
    tally = outcome.tally
    # Any cost that it has beside a priced call is that of a probe, not an estimate.
    if tally.calls > max(tally.metered, tally.priced) and (tally.priced or not tally.nanos):
        tally = tally.but(nanos=tally.nanos + (attempt.if_lost or attempt.outcome.tally.nanos))
    if attempt.own_key:
        tally = tally.but(own_key=tally.nanos)
    request_id = outcome.request_id or attempt.outcome.request_id
    closed = attempt.but(
        outcome=outcome.but(message=message, provider_error={}, tally=tally, request_id=request_id),
        ended_at=attempt.ended_at or now,
        hold=attempt.hold if outcome.verdict in UNCERTAIN else None,
        if_lost=0,
    )
    attempts = [closed if each.number == attempt.number else each for each in job.attempts]
    job = job.but(attempts=_fold_busy(job, attempts) if outcome.verdict is Verdict.BUSY else attempts)
    return _recharge(job, attempt, tally)


def note_unknown_cost(job: Job, attempt: Attempt) -> Job:
    """For an attempt that stays open at a provider after its job has ended. Closing it corrects the usage."""
    noted = attempt.but(outcome=attempt.outcome.but(tally=UNKNOWN_CALL))
    job = job.but(attempts=[noted if each is attempt else each for each in job.attempts])
    return _recharge(job, attempt, UNKNOWN_CALL)


def _recharge(job: Job, attempt: Attempt, tally: Tally) -> Job:
    """Count `tally` in place of what the attempt had. It goes to the day that the call began, however late it is."""
    charge = Charge(
        day=day_of(attempt.started_at),
        provider=attempt.provider,
        model=attempt.model,
        booked=attempt.hold is not None and any(map(is_budget_fund, attempt.hold.rows)),
        tally=tally - attempt.outcome.tally,
    )
    return _charge(job, charge)


def raise_estimate(job: Job, *, number: int, nanos: int) -> Job:
    """For a call that was cut off, and of which its worker saw more than had been assumed."""
    attempt = job.attempt(number)
    if not attempt or attempt.outcome.verdict not in UNCERTAIN:
        return job
    if attempt.ended_at is None:
        return job.but(attempts=[each.but(if_lost=nanos) if each is attempt else each for each in job.attempts])
    outcome = attempt.outcome.but(tally=attempt.outcome.tally.but(nanos=nanos))
    return close_attempt(job, attempt, outcome, attempt.ended_at) if nanos > attempt.outcome.tally.nanos else job


def _fold_busy(job: Job, attempts: list[Attempt]) -> list[Attempt]:
    """Hours of refusals take one entry for each target, which keeps the row small."""
    *earlier, last = attempts
    for index in reversed(range(len(earlier))):
        before = earlier[index]
        if not (before.outcome.verdict is last.outcome.verdict is Verdict.BUSY):
            break
        if (before.target, before.way, before.own_key) == (last.target, last.way, last.own_key):
            tally, probes = before.outcome.tally + last.outcome.tally, before.outcome.probes + last.outcome.probes
            outcome = last.outcome.but(tally=tally, probes=probes)
            took = None if job.waits is None else (before.duration_ms or 0) + (last.duration_ms or 0)
            folded = last.but(calls=before.calls + 1, folded_ms=took, started_at=before.started_at, outcome=outcome)
            return [*earlier[:index], *earlier[index + 1 :], folded]
    return attempts


def count_job(job: Job, now: float) -> Job:
    """Under the target of its last attempt."""
    last = job.attempts[-1] if job.attempts else job.reused
    provider, model = (last.provider, last.model) if last else (None, job.spec.models[0])
    day = day_of(now)
    booked = any(
        each.booked for each in job.uncounted if (each.day, each.provider, each.model) == (day, provider, model)
    )
    return _charge(job, Charge(day=day, provider=provider, model=model, booked=booked, tally=Tally(jobs=1)))


def note_reuse(job: Job, bought: Attempt, now: float) -> Job:
    charge = Charge(day=day_of(now), provider=bought.provider, model=bought.model, tally=bought.outcome.tally)
    return _charge(job.but(reused=bought, attempts_made=bought.number), charge)


def _charge(job: Job, charge: Charge) -> Job:
    if charge.tally == Tally():
        return job
    others = [each for each in job.uncounted if each.but(tally=charge.tally) != charge]
    pending = sum((each.tally for each in job.uncounted if each not in others), charge.tally)
    return job.but(usage=job.usage + charge.tally, uncounted=[*others, charge.but(tally=pending)])


def movements(before: Job, after: Job) -> Iterator[Movement]:
    """What a change to a job means for the ledger."""
    for number in {each.number for each in (*before.attempts, *after.attempts) if each.hold}:
        was, now = before.attempt(number), after.attempt(number)
        # A closed attempt leaves the list only to keep it short, and its cost stands.
        if now is None and was and was.ended_at is not None:
            continue
        hold = next(each.hold for each in (was, now) if each and each.hold)
        (used_before, held_before), (used, held) = _booked(was), _booked(now)
        if was and now and now.calls > was.calls:
            # It has taken over the cost of the refusals that were folded into it.
            used -= sum(
                each.outcome.tally.nanos
                for each in before.attempts
                if not after.attempt(each.number) and each.target == now.target
            )
        if was is None or (used, held) != (used_before, held_before):
            yield Movement(hold, used - used_before, held - held_before, opens=was is None)


def _booked(attempt: Attempt | None) -> tuple[int, int]:
    """What it uses, and how much of that is only reserved."""
    if attempt and attempt.hold and attempt.ended_at is None:
        return attempt.hold.nanos, attempt.hold.nanos
    return attempt.outcome.tally.nanos if attempt else 0, 0
