"""/v1/usage"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date, timedelta
from typing import Annotated, NamedTuple

from pydantic import Field

from llmjobs.api.router import ApiCall, Router
from llmjobs.errors import InvalidField
from llmjobs.shapes import Page, Query, TenantName, page_of
from llmjobs.tags.seen import names_between
from llmjobs.tags.shapes import TagName
from llmjobs.tags.usage import usage_by_tag
from llmjobs.tally import Tally
from llmjobs.tenants.schemas import TOO_MANY_ROWS, UsageRow, UsedTag
from llmjobs.tenants.store import Tenant, all_tenants, find_tenant
from llmjobs.tenants.usage import day_of, usage_between

router = Router()
_DAYS = 366
_ROWS = 10_000
# What Lambda's reply has left for the rows' tags.
_TAG_BYTES = 40 * _ROWS


class PeriodQuery(Query):
    tenant: TenantName | None = None
    start: Annotated[date | None, Field(description="The first day, in UTC. By default 30 days before `end`.")] = None
    end: Annotated[date | None, Field(description="The last day. By default today.")] = None

    def days(self, call: ApiCall) -> tuple[str, str]:
        end = self.end or date.fromisoformat(day_of(call.service.clock.now()))
        start = self.start or end - min(timedelta(30), end - date.min)
        if not 0 <= (end - start).days < _DAYS:
            raise InvalidField("start", f"must be on or before end, and less than {_DAYS} days before it")
        return start.isoformat(), end.isoformat()

    def tenants(self, call: ApiCall) -> list[Tenant]:
        table, scope = call.service.table, call.scope(self.tenant)
        return [find_tenant(table, scope) or Tenant(id=scope)] if scope else all_tenants(table)


class UsageQuery(PeriodQuery):
    by_provider: Annotated[bool, Field(description="Give each provider of a model a row of its own.")] = False
    by_tag: Annotated[TagName | None, Field(description="Give each value of this tag a row of its own.")] = None


class _Group(NamedTuple):
    """What is missing is empty, so that groups can be sorted."""

    day: str
    tenant: str
    tenant_erased_at: int
    model: str
    provider: str
    tag: str


@router.get("/v1/usage")
def list_usage(call: ApiCall, query: UsageQuery) -> Page[UsageRow]:
    """Jobs, tokens and estimated cost by day, tenant and model. The sums trail the jobs by about a minute."""
    totals, tag_bytes = defaultdict[_Group, Tally](Tally), 0
    for group, tally in _parts(call, query):
        tag_bytes += 0 if group in totals else len(group.tag.encode())
        totals[group] += tally
        if len(totals) > _ROWS or tag_bytes > _TAG_BYTES:
            reason = f"gives more than {len(totals) - 1:,} rows; ask for fewer days, or one tenant"
            raise InvalidField("start", reason, code=TOO_MANY_ROWS)
    return page_of([_row(group, tally) for group, tally in sorted(totals.items())])


@router.get("/v1/usage/tags")
def list_used_tags(call: ApiCall, query: PeriodQuery) -> Page[UsedTag]:
    """The names that `by_tag` can take: those that were used in the months of these days."""
    table, days = call.service.table, query.days(call)
    months = (month for tenant in query.tenants(call) for month in names_between(table, tenant.id, *days))
    return page_of([UsedTag(name=name) for name in sorted({name for month in months for name in month.texts})])


def _parts(call: ApiCall, query: UsageQuery) -> Iterator[tuple[_Group, Tally]]:
    table, days = call.service.table, query.days(call)
    for tenant in query.tenants(call):
        for generation, erased_at in enumerate([*tenant.earlier, 0]):
            if erased_at and not call.caller.is_admin:
                continue
            # An earlier tenant's tags were erased with it.
            if query.by_tag and not erased_at:
                parts = usage_by_tag(table, tenant, query.by_tag, *days)
            else:
                parts = ((row, None, row.tally) for row in usage_between(table, tenant.id, generation, *days))
            for row, tag, tally in parts:
                provider = (query.by_provider and row.provider) or ""
                yield _Group(row.day, tenant.id, int(erased_at), row.model, provider, tag or ""), tally


def _row(group: _Group, tally: Tally) -> UsageRow:
    names = {name: value or None for name, value in group._asdict().items()} | {"model": group.model}
    return UsageRow.model_validate(tally.figures() | names | {"jobs": tally.jobs, "calls": tally.calls})
