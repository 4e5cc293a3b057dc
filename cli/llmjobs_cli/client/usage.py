"""`client.usage`"""

from datetime import date

from llmjobs.shapes import Page
from llmjobs.tenants.schemas import UsageRow
from llmjobs_cli.client.transport import Resource, given


class Usage(Resource):
    def list(
        self,
        *,
        tenant: str | None = None,
        start: date | None = None,
        end: date | None = None,
        by_provider: bool = False,
    ) -> list[UsageRow]:
        """A row for each day (UTC), tenant and model, and perhaps provider; by default for the last 30 days."""
        query = given(tenant=tenant, start=start, end=end, by_provider="true" if by_provider else None)
        return self._transport.call(Page[UsageRow], "GET", "/v1/usage", query=query).data
