"""A schedule's turn: start its run, or say in an event why not."""

from datetime import datetime
from itertools import takewhile
from zoneinfo import ZoneInfo

from llmjobs.errors import RequestError
from llmjobs.jobs.children.store import load_parent
from llmjobs.mover import Kind, advance, scheduled_move, send_moves
from llmjobs.runs import actions as runs
from llmjobs.runs.model import Run, run_key
from llmjobs.schedules.model import Schedule, ScheduleTurn
from llmjobs.schedules.times import times_after
from llmjobs.service import Service
from llmjobs.setbacks import INTERNAL_ERROR
from llmjobs.telemetry import log
from llmjobs.tenants.store import retention_seconds, settings_of
from llmjobs.webhooks.deliveries import Event, plan_deliveries


def wake(service: Service, schedule: Schedule) -> Schedule | None:
    """The sweeper leaves the turn to a worker, which may read users' buckets."""
    if schedule.is_awake:
        return schedule
    now = service.clock.now()
    advance(service, schedule, lambda row: row.but(is_awake=True).then(now) if row is schedule else row)
    return None


def take_turn(service: Service, schedule: Schedule) -> None:
    """Raises Stale if another writer came between."""
    at, now = schedule.turn_at, service.clock.now()
    assert at is not None
    run_id = schedule.run_id(at)
    # An earlier try may have started it, and then failed to say so.
    if not service.table.get(Run, run_key(run_id)):
        if schedule.paused or settings_of(service, schedule.tenant).erasure_id:
            service.table.commit(schedule.but(is_awake=False, turn_at=None))
            return
        if later := list(takewhile(lambda each: each <= now, times_after(schedule.cron, schedule.time_zone, at))):
            _note(service, schedule.but(turn_at=later[-1]).then(now), _missed(schedule, [at, *later[:-1]]))
            return
        if refusal := _start(service, schedule, at):
            _note(service, _asleep(schedule, at), refusal)
            return
    _note(service, _asleep(schedule, at).but(last_run_id=run_id), ScheduleTurn(at=at, status="started"))


def give_up(service: Service, schedule: Schedule, cause: str) -> None:
    """Only this turn, and not the schedule."""
    now = service.clock.now()
    at = schedule.turn_at or now
    _note(service, _asleep(schedule, at), ScheduleTurn(at=at, status="failed", code=INTERNAL_ERROR, message=cause))


def _start(service: Service, schedule: Schedule, at: float) -> ScheduleTurn | None:
    """What came of the turn, if that is not a run."""
    last = load_parent(service.table, Run, schedule.last_run_id) if schedule.last_run_id else None
    if last and last.is_open:
        return ScheduleTurn(
            at=at, status="skipped", code="last_run_open", message=f"Its last run, {last.id}, has not ended."
        )
    try:
        request, run_id = schedule.request(at), schedule.run_id(at)
        runs.start(service, schedule.tenant, request, run_id, by_admin=schedule.by_admin, schedule_id=schedule.id)
    except RequestError as error:
        return ScheduleTurn(at=at, status="failed", code=error.code, message=error.message[:2000])
    return None


def _missed(schedule: Schedule, times: list[float]) -> ScheduleTurn:
    since = datetime.fromtimestamp(times[0], ZoneInfo(schedule.time_zone))
    message = f"The service did not run for {len(times):,} of its times, from {since:%Y-%m-%d %H:%M} on."
    return ScheduleTurn(at=times[-1], status="skipped", code="missed", message=f"{message} Only the latest gets a run.")


def _asleep(schedule: Schedule, at: float) -> Schedule:
    turn_at = None if schedule.paused else next(times_after(schedule.cron, schedule.time_zone, at))
    return schedule.but(is_awake=False, turn_at=turn_at, seq=schedule.seq + 1, due_at=None)


def _note(service: Service, schedule: Schedule, turn: ScheduleTurn) -> None:
    """The row is written together with the event of a turn that made no run."""
    schedule, now, deliveries = schedule.after(turn), service.clock.now(), []
    if turn.status != "started":
        schedule = schedule.but(events=schedule.events + 1)
        event = Event(
            type=f"schedule.{turn.status}",
            source=schedule.id,
            sequence=schedule.events,
            tenant=schedule.tenant,
            keep_until=now + retention_seconds(service.config, settings_of(service, schedule.tenant)),
            data=lambda: schedule.view().model_dump(mode="json"),
        )
        deliveries = plan_deliveries(service, event, schedule.run.get("webhook_url"), since=now)
    send_moves(service, [service.table.commit(schedule, overwrite=deliveries), *deliveries])
    log(f"schedule.{turn.status}", id=schedule.id, tenant=schedule.tenant, code=turn.code)


KIND = Kind(Schedule, move=scheduled_move(Schedule, take_turn), tend=wake, give_up=give_up)
