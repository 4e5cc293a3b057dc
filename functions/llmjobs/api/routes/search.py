"""/v1/search"""

from typing import Annotated

from pydantic import Field

from llmjobs.api.router import ApiCall, Router
from llmjobs.search.schemas import SearchResult
from llmjobs.search.searching import search
from llmjobs.shapes import Query

router = Router()


class SearchQuery(Query):
    q: Annotated[str, Field(min_length=1, max_length=1000)]


@router.get("/v1/search")
def find_anything(call: ApiCall, query: SearchQuery) -> SearchResult:
    """What has this id, this shortened id or this reference. An admin also finds tenants, providers and routes by name.

    A shortened id is compared with the newest 20,000 of its kind. `GET /v1/jobs` finds a `custom_id`.
    """
    return search(call.service, call.caller, query.q)
