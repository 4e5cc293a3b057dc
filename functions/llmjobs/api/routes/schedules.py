"""/v1/schedules"""

from functools import partial

from llmjobs.api.retries import create_once
from llmjobs.api.router import ApiCall, Router
from llmjobs.api.routes.jobs import SUBMIT_HEADERS
from llmjobs.aws.indexes import IndexQuery
from llmjobs.schedules import actions
from llmjobs.schedules.model import ALL, Schedule
from llmjobs.schedules.schemas import ScheduleChange, ScheduleRequest, ScheduleView
from llmjobs.shapes import Deleted, Page, PageQuery, TenantName, page_of

router = Router()


class ScheduleQuery(PageQuery):
    tenant: TenantName | None = None


@router.post("/v1/schedules", parameters=SUBMIT_HEADERS)
def create_schedule(call: ApiCall, body: ScheduleRequest) -> ScheduleView:
    """Start a run at each time that `cron` names."""
    create = partial(actions.create, call.service, call.caller, body)
    return create_once(call, create, is_cancelled=lambda made: False).view(whole=True)


@router.get("/v1/schedules")
def list_schedules(call: ApiCall, query: ScheduleQuery) -> Page[ScheduleView]:
    """Schedules, newest first, without their `run`."""
    index = IndexQuery(call.service.table, Schedule, call.scope(query.tenant), [ALL])
    schedules, has_more = index.page(query.after, query.limit)
    return page_of([schedule.view() for schedule in schedules], has_more=has_more)


@router.get("/v1/schedules/{schedule_id}")
def get_schedule(call: ApiCall, schedule_id: str) -> ScheduleView:
    """A schedule, with its next time and what happened at its last."""
    return _find(call, schedule_id).view(whole=True)


@router.patch("/v1/schedules/{schedule_id}")
def update_schedule(call: ApiCall, schedule_id: str, body: ScheduleChange) -> ScheduleView:
    """Change, pause or resume a schedule. A run that it has started goes on."""
    return actions.change(call.service, call.caller, _find(call, schedule_id), body).view(whole=True)


@router.delete("/v1/schedules/{schedule_id}")
def delete_schedule(call: ApiCall, schedule_id: str) -> Deleted:
    """Remove a schedule, with its events. Its runs stay."""
    actions.delete(call.service.table, _find(call, schedule_id))
    return Deleted(id=schedule_id, object="schedule.deleted")


def _find(call: ApiCall, schedule_id: str) -> Schedule:
    return actions.find_schedule(call.service.table, call.caller, schedule_id)
