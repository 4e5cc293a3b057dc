"""Usage by tag. Beside each total lies a row for each name, which is written in the same transaction.

What has no such tag is not stored. It is the rest of the total, so the parts add up whatever wrote that.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, NamedTuple

from llmjobs.aws.records import Key, Listing, Record
from llmjobs.aws.table import Table
from llmjobs.ids import digest
from llmjobs.tags.seen import admit, names_between
from llmjobs.tags.shapes import OTHER
from llmjobs.tally import Tally
from llmjobs.tenants.store import Tenant
from llmjobs.tenants.usage import DailyUsage, usage_between


class TagUsage(Record):
    kind: ClassVar[str] = "tag_usage"
    format: ClassVar[int] = 3

    tenant: str
    # The names that are past the limit share OTHER.
    name: str
    # The sort key of the total that it divides.
    place: str
    values: dict[str, Tally] = {}
    # That total as it was written with this row, for a reader that came to it too early.
    total: Tally = Tally()
    tag_writes: int = 0

    @property
    def key(self) -> Key:
        return Key(_partition(self.tenant, self.name), self.place)

    @property
    def listing(self) -> Listing:
        return Listing(digest(self.name, self.place), self.tenant)


def _partition(tenant: str, name: str) -> str:
    return f"tags#{tenant}#{name}"


class Tagged(NamedTuple):
    """Some usage that has tags, and the total that already includes it."""

    total: DailyUsage
    tags: Mapping[str, str]
    tally: Tally


def rows_with_tags(table: Table, usage: Sequence[Tagged]) -> dict[Key, Record]:
    """What to write in one transaction. It has the totals of `usage` too."""
    by_month = defaultdict[tuple[str, str], list[Tagged]](list)
    for each in usage:
        by_month[each.total.tenant, each.total.day[:7]].append(each)
    additions: list[tuple[TagUsage, str, Tally]] = []
    rows: dict[Key, Record] = {}
    for (tenant, month), some in by_month.items():
        admitted = admit(table, tenant, month, [tag for each in some for tag in each.tags.items()])
        for total, tags, tally in some:
            writes = total.tag_writes + 1
            rows[total.key] = total.but(tag_writes=writes)
            for name, value in _as_counted(tags, admitted).items():
                row = TagUsage(tenant=tenant, name=name, place=total.key.sort, total=total.tally, tag_writes=writes)
                additions.append((row, value, tally))
    divided = {row.key: row for row in table.get_many(TagUsage, list({row.key: None for row, _, _ in additions}))}
    for new, value, tally in additions:
        row = divided.get(new.key, new)
        values = row.values | {value: row.values.get(value, Tally()) + tally}
        divided[new.key] = row.but(values=values, total=new.total, tag_writes=new.tag_writes)
    return rows | divided


def _as_counted(tags: Mapping[str, str], admitted: Mapping[str, set[str]]) -> dict[str, str]:
    return {
        name if name in admitted else OTHER: value if value in admitted.get(name, ()) else OTHER
        for name, value in tags.items()
    }


def usage_by_tag(
    table: Table, tenant: Tenant, name: str, first_day: str, last_day: str
) -> Iterator[tuple[DailyUsage, str | None, Tally]]:
    """Each total in parts, with the value of each. That of work without the tag is None."""
    totals = {row.key.sort: row for row in usage_between(table, tenant.id, tenant.generation, first_day, last_day)}
    for row in _rows_of(table, tenant.id, name, first_day, last_day):
        if total := totals.pop(row.place, None):
            whole = row.total if row.tag_writes > total.tag_writes else total.tally
            parts = [*row.values.items(), (None, whole - Tally.total(row.values.values()))]
            yield from ((total, value, tally) for value, tally in parts if any(tally.numbers()))
    yield from ((total, None, total.tally) for total in totals.values())


def _rows_of(table: Table, tenant: str, name: str, first_day: str, last_day: str) -> Iterator[TagUsage]:
    for names in names_between(table, tenant, first_day, last_day):
        if name in names.texts or len(names.texts) >= names.limit:
            partition = _partition(tenant, name if name in names.texts else OTHER)
            first, last = max(first_day, f"{names.month}-01"), min(last_day, f"{names.month}-31")
            yield from table.query(TagUsage, partition, first, last)
