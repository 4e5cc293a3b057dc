"""The audit trail as clients see it."""

from typing import Annotated, Literal

from pydantic import Field

from llmjobs.shapes import Output


class AuditEntryView(Output):
    id: str
    object: Literal["audit_entry"] = "audit_entry"
    created_at: int
    key_id: Annotated[str, Field(description="The key that acted, or `aws` for a command that used AWS credentials.")]
    tenant: Annotated[str, Field(description="That key's tenant.")]
    acted_for: Annotated[str | None, Field(description="The tenant that an admin key named in its header.")] = None
    action: Annotated[str, Field(description="The method and the route, such as `DELETE /v1/keys/{key_id}`.")]
    summary: Annotated[str, Field(description="What was done, in words.")] = ""
    subject: Annotated[str | None, Field(description="The id of what was made, changed or erased.")]
    done_to: Annotated[list[str], Field(description="The tenants that it changed, or whose things it did.")] = []
    erasure_id: Annotated[str | None, Field(description="The erasure that it began.")] = None
    fields: Annotated[list[str], Field(description="The names of the fields that the request set.")]
    count: Annotated[int | None, Field(description="How many things a bulk action reached.")]
    confirmed: Annotated[bool, Field(description="If false, the request broke off and may or may not have acted.")]
    request_id: str | None
