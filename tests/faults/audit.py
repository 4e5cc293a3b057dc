"""The one audit that ends every fault run and the soak. It reads the rows themselves, tombstones included."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from llmjobs.aws import layout
from llmjobs.aws.records import Key
from llmjobs.batches.model import Batch
from llmjobs.jobs.schemas import Status
from llmjobs.jobs.state.attempt_log import UNCERTAIN
from llmjobs.jobs.state.bodies import Body, object_key
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.state.story import waits_of
from llmjobs.outcome import Verdict
from llmjobs.runs.ending import SAVINGS_SHARD
from llmjobs.runs.model import Run
from llmjobs.tally import Tally, to_nanos
from llmjobs.tenants.store import Tenant
from llmjobs.tenants.usage import DailyUsage, month_of
from llmjobs.webhooks.deliveries import Delivery
from llmjobs.webhooks.endpoints import OWN_URL, WebhookEndpoint
from llmjobs.workflows.model import Workflow
from tests.faults.reuse_audit import reuse_is_exact
from tests.faults.tag_audit import tags_add_up
from tests.faults.workflow_audit import workflows_ended


@dataclass(frozen=True)
class Evidence:
    now: float
    items: list[dict]
    objects: set[str]
    # The ids that got a 202.
    accepted: set[str]
    # By job and run, each different way in which it was seen to end.
    endings: dict[tuple[str, int], list]
    # What the provider saw: by job where that is known, and in all.
    calls: Counter[str]
    all_calls: int
    # The events that the receiver answered with 2xx.
    acknowledged: list[dict]
    # Whether an attempt may have been lost, as a worker died or storage was down for long.
    had_losses: bool
    # How many of `all_calls` are known to have been probes.
    probes: int = 0

    def rows(self, kind):
        return [kind.from_item(item) for item in self.items if item.get("kind", {}).get("S") == kind.kind]


def audit(evidence):
    """What is wrong, a sentence each."""
    jobs = {job.id: job for job in evidence.rows(Job)}
    return [finding for check in _CHECKS for finding in check(evidence, jobs)]


def _ended_once(evidence, jobs):
    yield from (f"{job_id} was accepted and has no row" for job_id in evidence.accepted - jobs.keys())
    yield from (f"{job.id} never ended: it is {job.status}" for job in jobs.values() if not job.status.is_final)
    for (job_id, run), ways in evidence.endings.items():
        if len(ways) > 1:
            yield f"{job_id} ended more than once in run {run}: {ways}"


def _batches_ended(evidence, jobs):
    events = {(each.source, each.sequence) for each in evidence.rows(Delivery)}
    for batch in (each for each in evidence.rows(Batch) if not each.deleted_at):
        completed = sum(job.batch_id == batch.id and job.status is Status.COMPLETED for job in jobs.values())
        if not batch.status.is_final:
            yield f"{batch.id} never ended: it is {batch.status}"
        elif not batch.faults and (batch.counts.completed, batch.counts.failed) != (completed, batch.total - completed):
            yield f"the counts of {batch.id} are not those of its {batch.total} lines: {batch.counts}"
        elif batch.webhook_url and (batch.id, batch.round) not in events:
            yield f"{batch.id} has no final event"


def _runs_ended(evidence, jobs):
    events, workflows = (
        {(each.source, each.sequence): each.type for each in evidence.rows(Delivery)},
        evidence.rows(Workflow),
    )
    for run in evidence.rows(Run):
        own = [job for job in jobs.values() if job.run_id == run.id]
        children = [each for each in workflows if each.run_id == run.id] or own
        completed = sum(each.status is Status.COMPLETED for each in children)
        if run.deleted_at:
            has_objects = any(key.startswith(run.folder) for key in evidence.objects)
            if has_objects or not all(each.deleted_at for each in (*own, *children)):
                yield f"{run.id} was deleted and is not erased"
        elif run.is_open:
            yield f"{run.id} never ended: it is {run.status}"
        elif run.webhook_url and events.get((run.id, run.round)) != f"run.{run.status}":
            yield f"{run.id} has no fitting final event"
        elif len(children) != run.reached or not 0 <= run.counts.completed - run.counts.reused <= completed:
            yield f"the counts of {run.id} are not those of its {len(children)} children: {run.counts}"
        elif run.status is Status.COMPLETED and run.reached != run.children:
            yield f"{run.id} completed before every row had its turn"


def _bought_once(evidence, jobs):
    stored = defaultdict(dict)
    for body in evidence.rows(Body):
        is_whole = body.text is not None or object_key(body.job_id, body.name) in evidence.objects
        if is_whole and body.outcome and body.outcome.verdict is Verdict.COMPLETED:
            stored[body.job_id][int(body.name.rpartition("-")[2])] = body.keep_until
    shown = {job.id: sum(attempt.calls for attempt in job.attempts) for job in jobs.values()}
    for job in jobs.values():
        for number, kept_until in stored[job.id].items():
            if (made := job.attempt(number)) and made.outcome.verdict is Verdict.INVALID:
                continue  # It was stored before its check, and failed that.
            if any(later.number > number and later.started_at < kept_until for later in job.attempts):
                yield f"{job.id} was bought again after attempt {number} had stored its answer"
        if job.status is Status.COMPLETED and job.is_visible(evidence.now) and job.answer not in stored[job.id]:
            yield f"{job.id} is completed without a finished answer"
        if evidence.calls[job.id] > shown[job.id]:
            yield f"{job.id} made {evidence.calls[job.id]} calls, and its attempts show {shown[job.id]}"
        if not evidence.had_losses and any(each.outcome.verdict is Verdict.LOST for each in job.attempts):
            yield f"{job.id} lost an attempt although no worker died"
    attempts = [attempt for job in jobs.values() for attempt in job.attempts]
    # A worker may die between a probe and its record.
    unrecorded = min(evidence.probes, 2 * sum(each.outcome.verdict in UNCERTAIN for each in attempts))
    all_shown = sum(shown.values()) + sum(each.outcome.probes for each in attempts)
    if evidence.all_calls > all_shown + unrecorded:
        yield f"the provider saw {evidence.all_calls} calls, and all attempts show {all_shown}"


def _not_cut_by_us(evidence, jobs):
    for job in jobs.values():
        limited = [each for each in job.attempts if each.limit]
        if limited and (job.spec.stream or job.spec.ordinary or job.spec.max_attempts == 1):
            yield f"{job.id} got a limit of ours, and must not be called twice"
        for attempt in limited:
            is_cut = attempt.outcome.finish_reason == "length" or attempt.outcome.tally.output == attempt.limit
            if is_cut and job.answer == attempt.number:
                yield f"{job.id} has an answer that our own limit cut"


def _time_adds_up(evidence, jobs):
    for job in (each for each in jobs.values() if each.ended_ms and not each.open_remote_attempt):
        told = sum(each.duration_ms or 0 for each in (*waits_of(job), *job.attempts))
        # A provider may go on with a call after the job's end.
        life = max([job.ended_ms, *(each.ended_ms for each in job.attempts if each.remote)]) - job.created_ms
        if told != life:
            yield f"{job.id} lived for {life} ms, and its waits and attempts tell of {told}"


def _events_arrived(evidence, jobs):
    arrived = {event["id"] for event in evidence.acknowledged}
    deliveries = evidence.rows(Delivery)
    listed = {Key.of(item) for item in evidence.items if "#undelivered#" in item.get("by_state", {}).get("S", "")}
    receivers = {OWN_URL, *(each.id for each in evidence.rows(WebhookEndpoint))}
    for delivery in deliveries:
        if delivery.dismissed and delivery.endpoint not in receivers:
            continue
        if not (delivery.status == "delivered" and delivery.event_id in arrived) and delivery.key not in listed:
            yield f"{delivery.type} of {delivery.source} neither arrived nor is listed as undelivered"
    planned = {(each.source, each.sequence): each.type for each in deliveries if each.endpoint == OWN_URL}
    for job in jobs.values():
        for run in range(1, job.round.number + 1) if job.spec.webhook_url else ():
            kind = planned.get((job.id, 2 * run))
            if kind is None or (run == job.round.number and kind != f"job.{job.status}"):
                yield f"{job.id} has no fitting final event for run {run}"
    ids = defaultdict(set)
    for event in evidence.acknowledged:
        ids[
            event["data"].get("id") or event["data"]["tenant"], event["type"].partition(".")[0], event.get("sequence")
        ].add(event["id"])
    yield from (f"one event of {name[0]} came under several ids" for name, found in ids.items() if len(found) > 1)


def _usage_adds_up(evidence, jobs):
    of_jobs, totals = defaultdict(Tally), defaultdict(Tally)
    for job in jobs.values():
        of_jobs[job.tenant] += job.usage
        tallies = (each.outcome.tally for each in (*job.attempts, job.reused) if each)
        if job.status.is_final and job.usage != sum(tallies, Tally(jobs=1)):
            yield f"the usage of {job.id} is not the sum over its attempts"
    for row in evidence.rows(DailyUsage):
        if row.shard != SAVINGS_SHARD:
            totals[row.tenant] += row.tally
    for tenant in {*of_jobs, *totals}:
        if totals[tenant] != of_jobs[tenant]:
            yield f"the usage totals of {tenant} are {totals[tenant]}, and its jobs add up to {of_jobs[tenant]}"


def _places_given_back(evidence, jobs):
    if in_use := sum(int(item["in_use"]["N"]) for item in evidence.items if Key.of(item).sort == "places"):
        yield f"{in_use} places under a max_unfinished_jobs are still counted"


def _caps_held(evidence, jobs):
    used, held = Counter(), Counter()
    for item in evidence.items:
        if Key.of(item).sort == "ledger":
            account = Key.of(item).partition.rpartition("#")[0]
            used[account] += int(item["used"]["N"])
            held[account] += int(item["held"]["N"])
    yield from (f"{account} still has {nanos} reserved" for account, nanos in held.items() if nanos)
    # By account: its limit, what it should have booked, what was spent in all, and the dearest call.
    limit, booked, spent, dearest = {}, Counter(), Counter(), Counter()
    budgets = {tenant.id: tenant.monthly_budget_usd for tenant in evidence.rows(Tenant)}
    for row in evidence.rows(DailyUsage):
        account = f"budget#{row.tenant}#{row.day[:7]}"
        booked[account] += row.booked
        spent[account] += row.booked
        if budgets.get(row.tenant) is not None:
            limit[account] = to_nanos(budgets[row.tenant])
    own_workflows = (each for each in evidence.rows(Workflow) if not each.run_id)
    for batch in (*evidence.rows(Batch), *own_workflows, *evidence.rows(Run)):
        if batch.cap is not None:
            limit[f"cap#{batch.id}"], booked[f"cap#{batch.id}"] = to_nanos(batch.max_cost_usd), -batch.spent_uncapped
    for job in jobs.values():
        capped = [f"cap#{job.cap_owner}"] if job.spec.cap is not None or f"cap#{job.cap_owner}" in limit else []
        for account in capped:
            limit.setdefault(account, job.spec.cap)
            booked[account] += job.usage.nanos
            spent[account] += job.usage.nanos
        for attempt in job.attempts:
            for account in (*capped, f"budget#{job.tenant}#{month_of(attempt.started_at)}"):
                dearest[account] = max(dearest[account], attempt.outcome.tally.nanos)
    for account in {*used, *booked}:
        if used[account] != booked[account]:
            yield f"the ledger has {used[account]} for {account}, and its calls cost {booked[account]}"
        if account in limit and spent[account] > limit[account] + dearest[account]:
            yield f"{account} spent {spent[account]}, over a call more than its limit of {limit[account]}"


def _deleted_means_erased(evidence, jobs):
    rows = Counter(Key.of(item).partition for item in evidence.items)
    with_objects = {key.split("/")[1] for key in evidence.objects if key.startswith("jobs/")}
    for job in jobs.values():
        has_words = job.spec.metadata or job.spec.webhook_url or job.spec.tags
        if job.deleted_at and (rows[job.id] > 1 or job.id in with_objects or has_words):
            yield f"{job.id} was deleted and is not erased"


def _nothing_is_due(evidence, jobs):
    for item in evidence.items:
        if layout.DUE.sort_key in item and float(item[layout.DUE.sort_key]["N"]) <= evidence.now:
            yield f"{Key.of(item)} is still due"


_CHECKS = (
    _ended_once,
    _batches_ended,
    workflows_ended,
    _runs_ended,
    _bought_once,
    _not_cut_by_us,
    _time_adds_up,
    reuse_is_exact,
    _events_arrived,
    _usage_adds_up,
    tags_add_up,
    _caps_held,
    _places_given_back,
    _deleted_means_erased,
    _nothing_is_due,
)
