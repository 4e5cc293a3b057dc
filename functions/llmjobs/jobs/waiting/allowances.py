"""How much each call reserves, and the limit on its answer that holds it to that.

A call reserves the longest answer that its model can write. Where the money would then let too few run at once, it
reserves a shorter one, and the provider is told to stop there. An answer that is cut is paid for and of no use, so
a limit is well above the answers that like jobs have got, and generous until there are some.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from llmjobs import limits
from llmjobs.aws.indexes import IndexQuery
from llmjobs.aws.table import Table
from llmjobs.cache import Cache
from llmjobs.config import Provider, Target
from llmjobs.costs.bounds import PREAMBLE_TOKENS, Bound, bound_of
from llmjobs.costs.prices import PROVIDER_BATCH
from llmjobs.ids import id_floor
from llmjobs.jobs.schemas import Status
from llmjobs.jobs.selection import line_prefix
from llmjobs.jobs.state.model import Job
from llmjobs.outcome import LIMIT_REACHED, LIMIT_REFUSED
from llmjobs.service import Service

_SAMPLE = 50
# The ids of a batch's lines, or of one step's jobs, differ only in this many last digits.
_INDEX_DIGITS = 5
# Jobs without a parent are taken to be alike if they came this close together.
_WAVE_SECONDS = 10 * limits.MINUTE
# While no answer is known, a provider batch takes about this many lines, to learn from.
_FIRST_LINES = 16
# Responses refuses a lower limit.
_LOWEST_LIMIT = 16
# A live call's limit buys only speed, so it takes less of a risk, and needs more answers to go by.
_LOWEST_LIVE_LIMIT = 1024
_ANSWERS_FOR_A_LIVE_LIMIT = 10
_PRECEDENT_SECONDS = 10
# From a limit that proved too low, or too high, to the next.
_FACTOR = 4


class Allowance(NamedTuple):
    nanos: int
    # In tokens. None if the request goes as its caller wrote it.
    limit: int | None = None


@dataclass(frozen=True)
class Precedent:
    """What the calls of like jobs have shown."""

    # The tokens of their answers, shortest first.
    answers: Sequence[int] = ()
    # The most that the provider can have added to their prompts.
    preamble: int = PREAMBLE_TOKENS
    mean_cost: int = 0


def likeness(job: Job) -> tuple[object, ...]:
    """Equal for jobs that can be expected to get answers of similar length."""
    # In a run of workflows, the jobs of the same step are alike, whichever workflow they are in.
    step = job.id.rpartition("_")[2][:-_INDEX_DIGITS] if job.run_id and job.workflow_id else None
    return job.parent and _stem(job), step, job.spec.wants_json, job.size.has_tools, job.size.thinking


def _stem(job: Job) -> str:
    """The start of the id, which the job shares with the jobs that are like it."""
    return line_prefix(job.run_id) if job.run_id else job.id[:-_INDEX_DIGITS]


def precedent_for(table: Table, jobs: Sequence[Job], target: Target) -> Precedent:
    """For jobs that are alike. It comes from an index, so it may miss the latest answers."""
    job = jobs[0]
    if job.parent:
        first, last = _stem(job), _stem(job) + "~"
    else:
        first, last = (id_floor("job", job.created_at + seconds) for seconds in (-_WAVE_SECONDS, _WAVE_SECONDS))
    query = IndexQuery(table, Job, job.tenant, [Status.COMPLETED], first, last)
    calls = [
        (each.size.prompt.tokens, attempt.outcome.tally)
        for each in table.get_many(Job, list(islice(query.keys(None, _SAMPLE), _SAMPLE)))
        if likeness(each) == likeness(job) and (attempt := each.attempt(each.answer))
        if attempt.target == target and attempt.outcome.tally.metered
    ]
    answers = [tally.output for _, tally in calls]
    if len(answers) < _SAMPLE:
        # The sample has every finished answer, so it would be too short without the answers that were cut.
        answers += [_FACTOR * limit for each in jobs for limit in _limits_of(each, target, LIMIT_REACHED)]
    if not calls:
        return Precedent(sorted(answers))
    # No tokenizer needs less than half of the tokens that were counted.
    added = max(tally.input - counted // 2 for counted, tally in calls)
    mean_cost = sum(tally.nanos for _, tally in calls) // len(calls)
    return Precedent(sorted(answers), min(PREAMBLE_TOKENS, max(0, added)), mean_cost)


def may_limit_live(job: Job, target: Target, bound: Bound) -> bool:
    """A job that has been cut, or whose limit was refused, gets all that the model can write."""
    has_had_trouble = was_cut(job, target) or _limits_of(job, target, LIMIT_REFUSED)
    return _takes_limit(job, bound) and bound.answer > _LOWEST_LIVE_LIMIT and not has_had_trouble


def for_live_call(service: Service, job: Job, target: Target, bound: Bound) -> Allowance:
    key = (job.tenant, target, likeness(job))
    answers = service.shared(_precedents).get(key, lambda: precedent_for(service.table, [job], target)).answers
    if len(answers) < _ANSWERS_FOR_A_LIVE_LIMIT:
        return Allowance(bound.most)
    return _up_to(bound, max(_LOWEST_LIVE_LIMIT, _FACTOR * answers[-1]) + bound.thinking)


def _precedents(service: Service) -> Cache[Precedent]:
    return Cache(service.clock, _PRECEDENT_SECONDS)


def for_line(job: Job, provider: Provider, target: Target, precedent: Precedent, *, share: int, left: int) -> Allowance:
    """A line of a provider batch gets its `share` of the money that is `left`, or more if that would be too little."""
    bound = bound_of(job.size.prompt, provider, target.model, PROVIDER_BATCH, precedent.preamble)
    reached, refused = _limits_of(job, target, LIMIT_REACHED), _limits_of(job, target, LIMIT_REFUSED)
    if bound.most <= share or not _takes_limit(job, bound) or len(reached) > 1:
        return Allowance(bound.most)
    ample = bound.longest // _FACTOR + bound.thinking
    if reached:
        least = most = max(_FACTOR * reached[0], bound.tokens_for(share))
    elif answers := precedent.answers:
        # Half as much again as nine in ten answers took, and more while there are few to go by.
        usual = round(answers[len(answers) * 9 // 10] * (1.5 + 1 / len(answers)))
        least = max(_LOWEST_LIMIT, usual, bound.thinking + 1)
        most = max(ample, _FACTOR * least)
    else:
        least = min(ample, max(bound.longest // _FACTOR**2 + bound.thinking, bound.tokens_for(left // _FIRST_LINES)))
        most = ample
    limit = max(least, min(most, bound.tokens_for(share)))
    if refused:
        # The model may write less than was assumed, or the server may take no limit at all.
        limit = min(limit, min(refused) // _FACTOR)
        if limit < max(_LOWEST_LIVE_LIMIT + bound.thinking, least if reached or precedent.answers else 0):
            return Allowance(bound.most)
    return _up_to(bound, limit)


def was_cut(job: Job, target: Target) -> bool:
    return bool(_limits_of(job, target, LIMIT_REACHED))


def _takes_limit(job: Job, bound: Bound) -> bool:
    """Not if a second call would be seen, is ruled out, or could repeat what a hosted tool has done."""
    spec, size = job.spec, job.size
    may_call_again = not (spec.stream or spec.ordinary or size.can_grow) and spec.max_attempts > 1
    return bound.takes_limit and may_call_again and size.answers == 1


def _limits_of(job: Job, target: Target, code: str) -> list[int]:
    return [each.limit for each in job.attempts if each.limit and each.target == target and each.outcome.code == code]


def _up_to(bound: Bound, limit: int) -> Allowance:
    return Allowance(bound.cost_with(limit), limit) if limit < bound.answer else Allowance(bound.most)
