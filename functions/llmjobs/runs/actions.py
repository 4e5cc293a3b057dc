"""What a client, or a schedule, can do to a run."""

from dataclasses import dataclass
from functools import partial

from llmjobs import jsontext, limits
from llmjobs.aws.references import pointers
from llmjobs.aws.table import Stale
from llmjobs.errors import CapReached, Conflict, InvalidField, RequestError
from llmjobs.guard import check_at_submit
from llmjobs.idempotency import Receipt, blank_receipt, filled, once
from llmjobs.ids import new_id
from llmjobs.jobs.children.store import change_parent, load_parent, log_state
from llmjobs.jobs.schemas import Status
from llmjobs.jobs.submit.staging import note_staging
from llmjobs.jobs.submit.tenant_limits import check_budget
from llmjobs.mover import send_moves
from llmjobs.providers.registry import Providers
from llmjobs.runs import sources
from llmjobs.runs.model import MANIFEST, Destination, Run, Stage, run_key
from llmjobs.runs.reading import columns_of, save_source
from llmjobs.runs.recipes import Recipe, WorkflowRecipe, recipe_for, save_recipe
from llmjobs.runs.records import Records
from llmjobs.runs.schemas import InputFormat, RunRequest
from llmjobs.runs.writing import output_bucket
from llmjobs.service import Service
from llmjobs.tally import to_nanos
from llmjobs.tenants.store import retention_seconds, settings_of
from llmjobs.traces.context import callers_trace

# Finding the table in a larger workbook could outlast the request, so a worker does it.
_CHECKED_WORKBOOK_BYTES = 5 * limits.MB


def submit(
    service: Service, tenant_name: str, request: RunRequest, idempotency_key: str | None, *, by_admin: bool = False
) -> Run:
    def make(receipt: Receipt | None) -> Run:
        run_id = new_id(Run.kind, service.clock.now())
        return _create(service, tenant_name, request, run_id, by_admin=by_admin, receipt=receipt)

    receipt = blank_receipt(f"{tenant_name}/runs", idempotency_key, request.model_dump(exclude_defaults=True))
    return once(service.table, receipt, make=make, find=partial(load_parent, service.table, Run))


def start(
    service: Service,
    tenant_name: str,
    request: RunRequest,
    run_id: str,
    *,
    by_admin: bool,
    schedule_id: str | None = None,
) -> Run:
    """Under a given id. If there is a run with that id, or was, this returns it."""
    if run := service.table.get(Run, run_key(run_id)):
        return run
    try:
        return _create(service, tenant_name, request, run_id, by_admin=by_admin, schedule_id=schedule_id)
    except Stale as stale:
        if not stale.found:
            raise
        return Run.from_item(stale.found)


def check(
    service: Service, tenant_name: str, request: RunRequest, *, by_admin: bool, kind: InputFormat | None = None
) -> Recipe:
    """All that needs no look at the source. Without the `kind` of its records, one that fits the request is taken."""
    sources.check_input(service, tenant_name, request.input, by_admin=by_admin)
    if request.output:
        output_bucket(service, request.output.s3, tenant_name, by_admin=by_admin)
    if request.webhook_url:
        check_at_submit(service, request.webhook_url, "webhook_url")
    if len(jsontext.dump(request.metadata)) > limits.METADATA_BYTES:
        raise InvalidField("metadata", f"may hold {limits.METADATA_BYTES:,} bytes at most")
    if request.request and request.request.priority:
        raise InvalidField("request.priority", "is the run's own. Give it beside request")
    if kind := kind or request.input.format or ("documents" if request.input.documents else None):
        recipe = recipe_for(kind, request.request, request.workflow)
    else:
        try:
            recipe = recipe_for("documents", request.request, request.workflow)
        except RequestError:
            recipe = recipe_for("csv", request.request, request.workflow)
    cap = None if request.max_cost_usd is None else to_nanos(request.max_cost_usd)
    recipe.check(service, settings_of(service, tenant_name), by_admin=by_admin, cap=cap)
    return recipe


@dataclass(frozen=True)
class Prepared:
    source: sources.Source
    recipe: Recipe
    records: Records


def prepare(service: Service, tenant_name: str, request: RunRequest, *, by_admin: bool) -> Prepared:
    source = sources.pin(service, tenant_name, request.input, request.sample, by_admin=by_admin)
    recipe = check(service, tenant_name, request, by_admin=by_admin, kind=source.format)
    recipe.pin(service.shared(Providers), tenant_name)
    return Prepared(source, recipe, Records(service, tenant_name, source, recipe, by_admin=by_admin))


def _create(
    service: Service,
    tenant_name: str,
    request: RunRequest,
    run_id: str,
    *,
    by_admin: bool,
    receipt: Receipt | None = None,
    schedule_id: str | None = None,
) -> Run:
    tenant, prepared = settings_of(service, tenant_name), prepare(service, tenant_name, request, by_admin=by_admin)
    source, recipe, now = prepared.source, prepared.recipe, service.clock.now()
    is_slow = source.format == "xlsx" and source.entries[0].size > _CHECKED_WORKBOOK_BYTES
    layout = None if is_slow else prepared.records.check_first()
    has_workflows, over_budget = isinstance(recipe, WorkflowRecipe), False
    try:
        check_budget(service, tenant)
    except CapReached:
        # What a workflow can reuse is known only as it runs.
        if has_workflows or not request.reuse:
            raise
        over_budget = True
    priority = request.priority or tenant.default_priority
    # A run of requests looks its rows up in bulk, and each live job looks again, as another run may be buying the same.
    jobs_look = request.reuse and (has_workflows or priority != "economy")
    run = Run(
        **request.model_dump(
            include={"sample", "metadata", "tags", "reference", "webhook_url", "max_cost_usd", "expires_in_seconds"}
        ),
        id=run_id,
        tenant=tenant_name,
        trace=callers_trace(),
        created_at=now,
        by_member=not by_admin,
        priority=priority,
        source=source.name,
        columns=columns_of(layout) if layout else [],
        notes=source.notes,
        model=recipe.model,
        has_workflows=has_workflows,
        has_documents=source.format == "documents",
        pinned=recipe.pinned,
        key_hash=receipt.key_hash if receipt else None,
        reuses=request.reuse,
        over_budget=over_budget,
        reuse="on" if jobs_look else "fresh",
        output=_destination(service, tenant_name, request, run_id, by_admin=by_admin),
        schedule_id=schedule_id,
        retention_seconds=retention_seconds(service.config, tenant),
        expires_at=now + request.expires_in_seconds,
        progress_at=now,
        next_at=now,
    )
    note_staging(service.table, run, run.folder)
    save_source(service.bucket, run, source)
    save_recipe(service.bucket, run, recipe)
    found_by = pointers(run, run.reference, run.jobs_kept_until)
    run = service.table.commit(run, *filled(receipt, run.id, run.jobs_kept_until), overwrite=found_by)
    log_state(run)
    send_moves(service, [run])
    return run


def _destination(
    service: Service, tenant: str, request: RunRequest, run_id: str, *, by_admin: bool
) -> Destination | None:
    if request.output is None:
        return None
    bucket = output_bucket(service, f"{request.output.s3.removesuffix('/')}/{run_id}/", tenant, by_admin=by_admin)
    bucket.check_writable(bucket.key + MANIFEST)
    return Destination(s3=bucket.url(), format=request.output.format)


def cancel(service: Service, run: Run) -> Run:
    """One that has nothing left to run is returned as it is."""
    now = service.clock.now()

    def transition(row: Run) -> Run:
        can_stop = row.is_open and not row.cancelling_at and (row.stage is not Stage.WRITING or row.setback)
        return row.but(cancelling_at=now).then(now) if can_stop else row

    return change_parent(service, run, transition)


def retry(service: Service, run: Run, max_cost_usd: float | None, *, only_capped: bool = False) -> Run:
    """Run only the rows that did not complete, and write the output again."""
    now, last_end, number = service.clock.now(), run.jobs_kept_until - 2 * limits.HOUR, run.round
    if run.retry_refusal:
        raise Conflict(run.retry_refusal, code="not_retryable")
    if now >= last_end:
        raise Conflict(f"{run.id} is too near the end of its retention. Start a new run.", code="not_retryable")
    if run.counts.failed > run.counts.refused:
        run.check_cap(max_cost_usd)
        check_budget(service, settings_of(service, run.tenant))

    def transition(row: Run) -> Run:
        if row.round != number or row.deleted_at:
            return row
        return row.in_next_round(max_cost_usd, min(now + row.expires_in_seconds, last_end), now).but(
            status=Status.IN_PROGRESS,
            stage=Stage.FEEDING if row.stage is Stage.WRITING else row.stage,
            error=None,
            stopped_by=None,
            renewal=None,
            # Its rows were looked up long ago, and another run may have bought them since.
            reuse="on" if row.reuses and row.looked_up else row.reuse,
            counts=row.counts.but(failed=row.counts.refused, stopped=0),
            cursor=0,
            only_capped=only_capped,
            over_budget=False,
            ran_out=False,
            output=row.output and row.output.from_the_start(),
        )

    return change_parent(service, run, transition)
