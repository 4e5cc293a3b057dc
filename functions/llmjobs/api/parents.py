"""What the routes of batches, workflows and runs have in common."""

from collections.abc import Callable, Iterable
from typing import Annotated

from pydantic import Field

from llmjobs.api.router import ApiCall
from llmjobs.aws.references import ByReference
from llmjobs.costs.ledger import Ledger
from llmjobs.ids import run_id_in
from llmjobs.jobs.children.parents import P, Parent
from llmjobs.jobs.waiting.spending import cap_fund
from llmjobs.service import Service
from llmjobs.shapes import Item, Page, PageQuery, Reference, TenantName, page_of
from llmjobs.tally import NANOS_PER_DOLLAR


class ParentQuery(PageQuery):
    reference: Reference | None = None
    tenant: Annotated[TenantName | None, Field(description="For admins, who otherwise see every tenant.")] = None


def parent_page(
    call: ApiCall,
    query: ParentQuery,
    kind: type[P],
    view: Callable[[P], Item],
    status: str | None,
    statuses: Iterable[str],
) -> Page[Item]:
    """A page of the parents with one `status`, or else with any of the kind's `statuses`."""
    owner, now = call.scope(query.tenant), call.service.clock.now()
    states = [status] if status else [] if owner else list(statuses)
    index = ByReference(call.service.table, kind, owner, states, reference=query.reference)
    parents, has_more = index.page(query.after, query.limit, lambda parent: parent.is_visible(now))
    return page_of([view(parent) for parent in parents], has_more=has_more)


def reserved_usd(service: Service, parent: Parent) -> float | None:
    """What its running calls hold of its cap. It costs a read, so lists leave it out."""
    if parent.cap is None or not parent.is_open:
        return None
    fund = cap_fund(run_id_in(parent.id) or parent.id, parent.cap)
    return service.shared(Ledger).balance(fund, fresh=True).held / NANOS_PER_DOLLAR
