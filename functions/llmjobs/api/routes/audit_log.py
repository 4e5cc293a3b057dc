"""/v1/audit_log"""

from typing import Annotated

from pydantic import Field

from llmjobs.api.router import Call, Router
from llmjobs.audit.schemas import AuditEntryView
from llmjobs.audit.trail import ALL, AuditEntry
from llmjobs.aws.indexes import IndexQuery
from llmjobs.ids import id_floor
from llmjobs.shapes import Page, PageQuery, TenantName, Timestamp, page_of

router = Router()


class AuditQuery(PageQuery):
    tenant: Annotated[TenantName | None, Field(description="Only what this tenant's keys did.")] = None
    created_after: Timestamp | None = None
    created_before: Timestamp | None = None


@router.get("/v1/audit_log", access="admin")
def list_audit_log(call: Call, query: AuditQuery) -> Page[AuditEntryView]:
    """Changes to tenants, keys, endpoints and providers, bulk actions and erasures, newest first."""
    first = id_floor("aud", query.created_after or 0)
    last = "~" if query.created_before is None else id_floor("aud", query.created_before)
    index = IndexQuery(call.service.table, AuditEntry, query.tenant, [ALL], first, last)
    entries, has_more = index.page(query.after, query.limit)
    views = [AuditEntryView(**each.model_dump() | {"created_at": int(each.created_at)}) for each in entries]
    return page_of(views, has_more=has_more)
