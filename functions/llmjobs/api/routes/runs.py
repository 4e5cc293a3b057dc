"""/v1/runs"""

from functools import partial
from typing import Annotated

from pydantic import Field

from llmjobs import limits
from llmjobs.api.parents import parent_page, reserved_usd
from llmjobs.api.retries import create_once
from llmjobs.api.router import ApiCall, Router
from llmjobs.api.routes.jobs import SUBMIT_HEADERS, WaitQuery
from llmjobs.api.routes.workflows import WorkflowQuery
from llmjobs.estimates.schemas import Estimate
from llmjobs.jobs.children.store import ObjectMissing, await_parent, find_parent, no_such_parent
from llmjobs.jobs.schemas import Status
from llmjobs.runs import actions
from llmjobs.runs.model import Run
from llmjobs.runs.results import result_page, unanswered_page
from llmjobs.runs.schemas import ResultPage, RunRequest, RunRetry, RunView, Unanswered
from llmjobs.runs.views import run_view
from llmjobs.shapes import Page, Query
from llmjobs.telemetry import tolerated

router = Router()


class ResultQuery(Query):
    after: Annotated[int, Field(ge=-1, lt=10**9, description="A result's `index`.")] = -1
    limit: Annotated[int, Field(ge=1, le=limits.ITEM_PAGE_ITEMS)] = limits.PAGE_ITEMS
    response: Annotated[bool, Field(description="Whether each result has the provider's whole body too.")] = False
    only: Annotated[Unanswered | None, Field(description="A page may then be short, or empty, while more follow.")] = (
        None
    )


@router.post("/v1/runs", status=202, parameters=SUBMIT_HEADERS)
def submit_run(call: ApiCall, query: WaitQuery, body: RunRequest) -> RunView:
    """Apply one request, or one workflow, to each row or document of a source. No answer is paid for twice."""
    submit = partial(actions.submit, call.service, call.caller.tenant, body, by_admin=call.caller.is_admin)
    run = create_once(call, submit, is_cancelled=lambda made: made.cancelling_at)
    call.reply_headers["location"] = f"/v1/runs/{run.id}"
    # The run is accepted, so nothing that fails from here may turn the reply into an error.
    with tolerated("wait for run", id=run.id):
        run = _awaited(call, run, query)
    return run_view(run)


@router.get("/v1/runs")
def list_runs(call: ApiCall, query: WorkflowQuery) -> Page[RunView]:
    """Runs, newest first."""
    return parent_page(call, query, Run, run_view, query.status, Status)


@router.get("/v1/runs/{run_id}")
def get_run(call: ApiCall, run_id: str, query: WaitQuery) -> RunView:
    """A run, with its counts and usage so far. `wait` holds the reply until the run ends."""
    run = _awaited(call, _find(call, run_id), query)
    return run_view(run).model_copy(update={"reserved_usd": reserved_usd(call.service, run)})


def _awaited(call: ApiCall, run: Run, query: WaitQuery) -> Run:
    return await_parent(call.service.table, run, query.seconds(call)) if run.is_open else run


@router.get("/v1/runs/{run_id}/results")
def list_run_results(call: ApiCall, run_id: str, query: ResultQuery) -> ResultPage:
    """A result for each record as it stands, in input order. There are none until the whole source has been read."""
    run = _find(call, run_id)
    try:
        if query.only:
            return unanswered_page(call.service, run, query.after + 1, query.limit, query.only)
        return result_page(call.service, run, query.after + 1, query.limit, with_response=query.response)
    except ObjectMissing:
        raise no_such_parent(Run, run_id) from None


@router.get("/v1/runs/{run_id}/estimate")
def get_run_estimate(call: ApiCall, run_id: str) -> Estimate:
    """What the rows that a run could not reuse should cost in all, at today's prices. No provider is called."""
    # Kept out of the cold starts of the other routes.
    from llmjobs.estimates.runs import estimate_started

    try:
        return estimate_started(call.service, _find(call, run_id))
    except ObjectMissing:
        raise no_such_parent(Run, run_id) from None


@router.post("/v1/runs/{run_id}/cancel")
def cancel_run(call: ApiCall, run_id: str) -> RunView:
    """Stop a run. Finished answers are kept, and it ends once its running calls have."""
    return run_view(actions.cancel(call.service, _find(call, run_id)))


@router.post("/v1/runs/{run_id}/retry")
def retry_run(call: ApiCall, run_id: str, body: RunRetry) -> RunView:
    """Run again only the rows that did not complete. The output is written anew, with every row."""
    return run_view(actions.retry(call.service, _find(call, run_id), body.max_cost_usd, only_capped=body.only_capped))


def _find(call: ApiCall, run_id: str) -> Run:
    return find_parent(call.service.table, call.caller, Run, run_id)
