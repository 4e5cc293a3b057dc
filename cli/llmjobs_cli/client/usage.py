"""`client.usage`"""

import builtins
from datetime import UTC, date, datetime, timedelta
from functools import partial

from llmjobs.shapes import Page
from llmjobs.tenants.schemas import TOO_MANY_ROWS, UsageRow, UsedTag
from llmjobs_cli.client.transport import Resource, given
from llmjobs_cli.errors import ApiError


class Usage(Resource):
    def list(
        self,
        *,
        tenant: str | None = None,
        start: date | None = None,
        end: date | None = None,
        by_provider: bool = False,
        by_tag: str | None = None,
    ) -> list[UsageRow]:
        """A row for each day (UTC), tenant and model, and perhaps provider and tag; by default for the last 30 days.

        More rows than one reply holds are fetched in parts.
        """
        query = given(tenant=tenant, start=start, end=end, by_provider="true" if by_provider else None, by_tag=by_tag)
        try:
            return self._transport.call(Page[UsageRow], "GET", "/v1/usage", query=query).data
        except ApiError as error:
            end = end or datetime.now(UTC).date()
            start = start or end - timedelta(30)
            if error.code != TOO_MANY_ROWS or start >= end:
                raise
        middle, part = (
            start + (end - start) // 2,
            partial(self.list, tenant=tenant, by_provider=by_provider, by_tag=by_tag),
        )
        return part(start=start, end=middle) + part(start=middle + timedelta(1), end=end)

    def tags(
        self, *, tenant: str | None = None, start: date | None = None, end: date | None = None
    ) -> builtins.list[str]:
        """The names of the tags that were used in the months of these days."""
        query = given(tenant=tenant, start=start, end=end)
        return [tag.name for tag in self._transport.call(Page[UsedTag], "GET", "/v1/usage/tags", query=query).data]
