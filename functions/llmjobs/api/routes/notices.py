"""/v1/notices"""

from typing import Annotated

from pydantic import Field

from llmjobs.api.router import ApiCall, Router
from llmjobs.overview.notices import Notice, notices_for
from llmjobs.shapes import Page, Query, TenantName, page_of

router = Router()


class NoticeQuery(Query):
    tenant: Annotated[TenantName | None, Field(description="For admins, who otherwise see every tenant.")] = None


@router.get("/v1/notices")
def list_notices(call: ApiCall, query: NoticeQuery) -> Page[Notice]:
    """What holds calls up: a pause, a spent budget, a refused key or an outage."""
    return page_of(notices_for(call.service, call.scope(query.tenant)))
