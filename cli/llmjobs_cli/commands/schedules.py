"""`llmjobs schedules`"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from llmjobs_cli.commands.options import AsJson, Limit, TagsOption, TenantOption, connect, group, with_tags
from llmjobs_cli.errors import CommandError
from llmjobs_cli.terminal import moment, note, say, say_records

if TYPE_CHECKING:
    from llmjobs.schedules.schemas import ScheduleView

app = group("Runs that start by themselves, at the times that a cron expression names.")

ScheduleId = Annotated[str, Argument(help="The schedule's id.")]
TimeZone = Annotated[str | None, Option(help="Such as Europe/Berlin. A new schedule's default is UTC.")]
_CRON = "Minute, hour, day, month and weekday, such as '30 2 * * *'."
_RUN = "The body of POST /v1/runs, in JSON or YAML. Its addresses in S3 may hold {{ date }}."


@app.command()
def create(
    file: Annotated[Path, Argument(help=_RUN)],
    cron: Annotated[str, Option(help=_CRON)],
    time_zone: TimeZone = None,
    tags: TagsOption = None,
    as_json: AsJson = False,
) -> None:
    """Make a schedule, and show when it first runs."""
    with connect() as client:
        schedule = client.schedules.create(cron, with_tags(_run_in(file), tags), time_zone=time_zone)
        say_records([schedule], as_json, _row)


@app.command("list")
def list_schedules(tenant: TenantOption = None, limit: Limit = 0, as_json: AsJson = False) -> None:
    """List schedules, newest first."""
    with connect() as client:
        say_records(client.schedules.list(tenant=tenant, limit=limit or None), as_json, _row)


@app.command()
def get(schedule_id: ScheduleId, as_json: AsJson = False) -> None:
    """Show a schedule, its run, and why its last turn made none."""
    with connect() as client:
        schedule = client.schedules.get(schedule_id)
    say_records([schedule], as_json, _row)
    if not as_json:
        if schedule.last_turn and (error := schedule.last_turn.error):
            say(f"\n{error.code}: {error.message}")
        say(f"\n{json.dumps(schedule.run, indent=2, ensure_ascii=False)}")


@app.command("set")
def change(
    schedule_id: ScheduleId,
    cron: Annotated[str | None, Option(help=_CRON)] = None,
    time_zone: TimeZone = None,
    run: Annotated[Path | None, Option(metavar="FILE", help=_RUN)] = None,
    tags: TagsOption = None,
    as_json: AsJson = False,
) -> None:
    """Change a schedule's times, replace its run, or set tags on that."""
    if cron is None and time_zone is None and run is None and not tags:
        raise CommandError("Give --cron, --time-zone, --run or --tag.")
    with connect() as client:
        request = _run_in(run) if run else client.schedules.get(schedule_id).run if tags else None
        changed = client.schedules.update(
            schedule_id, cron=cron, time_zone=time_zone, run=request and with_tags(request, tags)
        )
        say_records([changed], as_json, _row)


@app.command()
def pause(schedule_id: ScheduleId, as_json: AsJson = False) -> None:
    """Start no more runs. One that has started goes on."""
    with connect() as client:
        say_records([client.schedules.update(schedule_id, paused=True)], as_json, _row)


@app.command()
def resume(schedule_id: ScheduleId, as_json: AsJson = False) -> None:
    """Start runs again, from its next time on."""
    with connect() as client:
        say_records([client.schedules.update(schedule_id, paused=False)], as_json, _row)


@app.command()
def delete(schedule_id: ScheduleId) -> None:
    """Remove a schedule. Its runs stay."""
    with connect() as client:
        client.schedules.delete(schedule_id)
    note(f"Deleted {schedule_id}.")


def _run_in(file: Path) -> dict[str, Any]:
    from llmjobs_cli.run.workflows.definition import read_object

    return read_object(file)


def _row(schedule: "ScheduleView") -> dict[str, object]:
    turn = schedule.last_turn
    return {
        "id": schedule.id,
        "tenant": schedule.tenant,
        "cron": schedule.cron,
        "time_zone": schedule.time_zone,
        "source": schedule.source,
        "next": "paused" if schedule.paused else moment(schedule.next_run_at),
        "last": turn and f"{turn.status} {moment(turn.scheduled_for)}",
        "last_run": schedule.last_run_id,
    }
