"""A step's items, as the source of its jobs."""

from collections.abc import Iterator
from typing import NamedTuple

from llmjobs.errors import RequestError
from llmjobs.jobs.children.items import Passed, RefusedItem
from llmjobs.jobs.schemas import JobRequest, Status
from llmjobs.jobs.submit.drafts import Draft, draft_job
from llmjobs.protocols import CHAT
from llmjobs.service import Service
from llmjobs.shapes import validate
from llmjobs.tenants.store import settings_of
from llmjobs.workflows.model import StepState, Workflow, index_of
from llmjobs.workflows.objects import Requests
from llmjobs.workflows.transitions import GONE, with_failure


class StepItem(NamedTuple):
    number: int


class StepItems:
    """A `Source`."""

    def __init__(self, service: Service, workflow: Workflow, step: StepState) -> None:
        assert step.plan
        self._service, self._workflow, self._step = service, workflow, step
        self._requests = Requests(service, step.plan)
        has_a_share = step.deadline is None or service.clock.now() < step.deadline
        self._may_be_economy = step.is_economy and has_a_share
        self.total, self.left = step.total * workflow.peers, step.total - step.cursor
        self.deadline = step.deadline if step.deadline and has_a_share else workflow.expires_at

    def items(self, likely: int) -> Iterator[StepItem]:
        return map(StepItem, self._step.numbers[self._step.cursor :])

    def was_reached(self, item: StepItem) -> bool:
        return index_of(item.number) < self._step.reached

    def draft(self, item: StepItem, job_id: str) -> Draft | RefusedItem:
        service, workflow, step, index = self._service, self._workflow, self._step, index_of(item.number)
        request, custom_id = self._requests[index], step.name if step.type == "call" else f"{step.name}[{index}]"
        priority = request.get("priority") or workflow.priority
        notes = []
        if priority == "economy" and not self._may_be_economy:
            priority, notes = "normal", ["It ran at the full price, since its step's share of the deadline was over."]
        try:
            tenant = settings_of(service, workflow.tenant)
            asked = validate(JobRequest, request | {"priority": priority})
            draft = draft_job(service, tenant, asked, job_id, by_admin=not workflow.by_member, cap=workflow.cap)
        except RequestError as error:
            payload = request.get("payload")
            model = payload["model"] if isinstance(payload, dict) else request["model"]
            return RefusedItem(error, request.get("endpoint", CHAT), model, custom_id)
        spec = draft.job.spec.but(custom_id=custom_id, fails_if_cut=not step.allow_cut)
        return Draft(draft.job.with_notes(notes), draft.payload).with_spec(spec)

    def moved(self, workflow: Workflow, item: StepItem, passed: Passed) -> Workflow:
        step, cursor, before = workflow.step_of(item.number), index_of(item.number) + 1, passed.before
        if passed.job:
            step = step.but(open=step.open + 1, usage=step.usage - before.usage if before else step.usage)
        elif before is None or before.status is not Status.COMPLETED:
            step = with_failure(step, item.number, GONE)
        return workflow.with_step(step.but(cursor=cursor, reached=max(step.reached, cursor)))
