"""Deleting a tenant, batch or workflow. The write that hides it also makes its erasure."""

from llmjobs.aws.records import Key
from llmjobs.aws.table import Stale, Table
from llmjobs.erasure.model import Erasure, erasure_key, new_erasure
from llmjobs.erasure.schemas import ErasureView
from llmjobs.errors import Conflict, NotFound
from llmjobs.jobs.children.parents import Parent
from llmjobs.jobs.children.spans import trace_parent
from llmjobs.jobs.selection import line_prefix
from llmjobs.mover import advance, send_moves
from llmjobs.service import Service
from llmjobs.shapes import whole_seconds
from llmjobs.telemetry import log
from llmjobs.tenants.keys import ApiKey
from llmjobs.tenants.store import Tenant, find_tenant, remember_tenant


def delete_tenant(service: Service, caller: ApiKey, name: str) -> Erasure:
    """While its erasure runs, asking again returns that one."""
    if name == caller.tenant:
        message = f"This key belongs to {name}, and would stop working. Use an admin key of another tenant."
        raise Conflict(message, param="tenant_id", code="own_tenant")
    while (tenant := find_tenant(service.table, name)) and not tenant.erased_at:
        if tenant.erasure_id:
            return find_erasure(service.table, caller, tenant.erasure_id)
        erasure = new_erasure(name, Tenant.kind, name, service.clock.now())
        try:
            remember_tenant(service, service.table.commit(tenant.deleted(erasure.id), erasure))
        except Stale:
            continue
        send_moves(service, [erasure])
        log("erasure.started", id=erasure.id, tenant=name)
        return erasure
    raise NotFound(f"There is no tenant {name}.", param="tenant_id")


def delete_parent(service: Service, caller: ApiKey, kind: type[Parent], parent_id: str) -> Erasure:
    """While its erasure runs, asking again returns that one."""
    parent, now = service.table.get(kind, Key(parent_id, kind.kind)), service.clock.now()
    missing = NotFound(f"There is no {kind.kind} {parent_id}.", param=f"{kind.kind}_id")
    if not parent or not caller.may_see(parent.tenant):
        raise missing
    erasure = new_erasure(parent.tenant, kind.kind, parent.id, now).but(job_prefix=line_prefix(parent.id))
    before, parent = advance(service, parent, lambda row: row.deleted(erasure.id, now), lambda *_: [erasure])
    trace_parent(service, before, parent)
    if parent.erasure_id == erasure.id:
        log("erasure.started", id=erasure.id, tenant=parent.tenant, subject=parent.id)
        return erasure
    earlier = service.table.get(Erasure, erasure_key(parent.erasure_id or ""))
    if not earlier or not earlier.is_open:
        raise missing
    return earlier


def find_erasure(table: Table, caller: ApiKey, erasure_id: str) -> Erasure:
    erasure = table.get(Erasure, erasure_key(erasure_id))
    # A member of a later tenant of the same name has nothing to do with the erasure of the earlier one.
    if not erasure or not (caller.is_admin or (erasure.subject != Tenant.kind and caller.may_see(erasure.tenant))):
        raise NotFound(f"There is no erasure {erasure_id}.", param="erasure_id")
    return erasure


def erasure_view(erasure: Erasure) -> ErasureView:
    return ErasureView(
        id=erasure.id,
        tenant=erasure.tenant,
        subject=erasure.subject,
        subject_id=erasure.subject_id,
        status="in_progress" if erasure.is_open else "completed",
        erased=erasure.erased,
        waiting_for=erasure.waiting_for,
        not_deleted=erasure.not_deleted,
        created_at=int(erasure.created_at),
        completed_at=whole_seconds(erasure.ended_at),
    )
