"""The names and values that a tenant's usage tells apart in a month: the first that come, up to a limit.

The lists only grow, so a value has one place all month, and a late correction meets the cost that it corrects.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar

from llmjobs import limits
from llmjobs.aws.records import Key, Listing, Record
from llmjobs.aws.table import Table


class Seen(Record):
    kind: ClassVar[str] = "seen_tags"
    format: ClassVar[int] = 3

    tenant: str
    month: str
    # The tag whose values it lists. Without one, it lists the names.
    name: str | None = None
    texts: list[str] = []

    @property
    def key(self) -> Key:
        return Key(_partition(self.tenant), f"values#{self.month}#{self.name}" if self.name else f"names#{self.month}")

    @property
    def listing(self) -> Listing:
        return Listing(self.key.sort, self.tenant)

    @property
    def limit(self) -> int:
        return limits.TAG_VALUES if self.name else limits.TAG_NAMES

    def adding(self, texts: Iterable[str]) -> "Seen":
        longer = list(dict.fromkeys([*self.texts, *texts]))[: self.limit]
        return self.but(texts=longer) if len(longer) > len(self.texts) else self


def _partition(tenant: str) -> str:
    return f"tags#{tenant}"


def names_between(table: Table, tenant: str, first_day: str, last_day: str) -> Iterator[Seen]:
    """A list for each month that has tags."""
    return table.query(Seen, _partition(tenant), f"names#{first_day[:7]}", f"names#{last_day[:7]}")


def admit(table: Table, tenant: str, month: str, tags: Sequence[tuple[str, str]]) -> dict[str, set[str]]:
    """Returns the values that have a place, for those of the names that have one. Repeating it changes nothing."""
    blanks = {name: Seen(tenant=tenant, month=month, name=name) for name in (None, *(name for name, _ in tags))}
    stored = {row.name: row for row in table.get_many(Seen, [row.key for row in blanks.values()])}

    def extended(name: str | None, texts: list[str]) -> set[str]:
        return set(table.change(stored.get(name, blanks[name]), lambda row: row.adding(texts))[1].texts)

    names = extended(None, [name for name, _ in tags])
    return {name: extended(name, [value for each, value in tags if each == name]) for name in blanks if name in names}
