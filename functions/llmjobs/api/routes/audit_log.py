"""/v1/audit_log"""

from typing import Annotated

from pydantic import Field

from llmjobs.api.router import ApiCall, Router
from llmjobs.audit.schemas import AuditEntryView
from llmjobs.audit.trail import ALL, AuditEntry
from llmjobs.audit.words import in_words
from llmjobs.aws.indexes import IndexQuery
from llmjobs.ids import id_floor
from llmjobs.shapes import Page, PageQuery, TenantName, Timestamp, searched_page

router = Router()


class AuditQuery(PageQuery):
    tenant: Annotated[TenantName | None, Field(description="Only what this tenant's keys did.")] = None
    concerns: Annotated[TenantName | None, Field(description="Only what this tenant did, or was done to it.")] = None
    created_after: Timestamp | None = None
    created_before: Timestamp | None = None


@router.get("/v1/audit_log", access="admin")
def list_audit_log(call: ApiCall, query: AuditQuery) -> Page[AuditEntryView]:
    """Changes to tenants, keys, endpoints and providers, bulk actions and erasures, newest first.

    With `concerns`, a page reads 3,000 entries at most, so it may be short and yet have more after its `last_id`.
    """
    first = id_floor("aud", query.created_after or 0)
    last = "~" if query.created_before is None else id_floor("aud", query.created_before)
    index = IndexQuery(call.service.table, AuditEntry, query.tenant, [ALL], first, last)
    entries, goes_on_from = index.search(
        query.after, query.limit, lambda each: query.concerns in (None, each.tenant, each.acted_for, *each.done_to)
    )
    return searched_page([_view(each) for each in entries], goes_on_from)


def _view(entry: AuditEntry) -> AuditEntryView:
    shown = {"created_at": int(entry.created_at), "summary": in_words(entry), "done_to": entry.done_to}
    return AuditEntryView(**entry.model_dump() | shown)
