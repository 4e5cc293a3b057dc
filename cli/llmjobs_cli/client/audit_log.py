"""`client.audit_log`, for admin keys."""

from collections.abc import Iterator

from llmjobs.audit.schemas import AuditEntryView
from llmjobs.shapes import Page
from llmjobs_cli.client.transport import Resource, given


class AuditLog(Resource):
    def list(
        self,
        *,
        tenant: str | None = None,
        concerns: str | None = None,
        created_after: int | None = None,
        created_before: int | None = None,
        limit: int | None = None,
    ) -> Iterator[AuditEntryView]:
        query = given(tenant=tenant, concerns=concerns, created_after=created_after, created_before=created_before)
        return self._transport.pages(Page[AuditEntryView], "/v1/audit_log", query, limit)
