"""What a search gives."""

from typing import Literal

from pydantic import Field

from llmjobs.shapes import Output


class Found(Output):
    id: str
    object: str = Field(description="Its kind, such as `job`, `key` or `tenant`.")
    by: str = Field(description="What matched: `id`, `short_id`, `reference`, `provider_batch_id` or `name`.")
    tenant: str | None = None
    status: str | None = None
    label: str | None = Field(None, description="Its model, or the name that it was given.")
    created_at: int | None = None


class SearchResult(Output):
    object: Literal["search_result"] = "search_result"
    data: list[Found]
    more_with_reference: list[str] = Field(description="The kinds that have more with this reference than are shown.")
    stopped_short: bool = Field(description="Only the newest ids were compared with the text, so it may be older.")
