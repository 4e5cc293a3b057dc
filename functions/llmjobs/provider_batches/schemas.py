"""Provider batches as clients see them."""

from typing import Literal

from pydantic import Field

from llmjobs.shapes import Output


class ProviderErrorView(Output):
    during: str = Field(description="submit, find, poll, results, line, cancel or clean_up.")
    status_code: int | None
    message: str | None = Field(description="The provider's words. Those about a line go when its job does.")
    at: int


class ProviderBatchView(Output):
    id: str
    object: Literal["provider_batch"] = "provider_batch"
    tenant: str
    provider: str
    model: str
    endpoint: str
    stage: Literal["collecting", "submitting", "polling", "importing", "closing", "ended"]
    provider_batch_id: str | None = Field(description="Its id at the provider.")
    lines: int
    imported: int = Field(description="The lines for which the provider had a result.")
    answered_at_provider: int = Field(0, description="By the provider's own count. Some give it only at the end.")
    progress_at: int | None = Field(None, description="When that count was last seen to grow.")
    fault: str | None = Field(default=None, description="Why the service gave it up, if it did.")
    refusal: str | None = Field(
        description="quota, too_large, too_small, unsupported or invalid_lines, if it was refused as a whole."
    )
    errors: list[ProviderErrorView] = Field([], description="What went wrong at the provider: the latest of each kind.")
    not_deleted: list[str] = Field([], description="The ids of what could not be deleted at the provider.")
    created_at: int
    pull_back_at: int | None = Field(description="When it is cancelled, so that the rest can run live in time.")
    cancelled_at: int | None
    ended_at: int | None
