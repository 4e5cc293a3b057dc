"""Finding things by the caller's own id.

A pointer row puts its thing into the existing indexes a second time, under a hash of the reference. It lies in the
thing's own partition, so whatever erases that erases it too.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from llmjobs.aws.indexes import IndexQuery
from llmjobs.aws.records import Key, Listing, Record
from llmjobs.aws.table import R
from llmjobs.ids import digest


class Pointer(Record):
    kind: ClassVar[str] = "reference"

    id: str
    tenant: str
    hash: str
    keep_until: float

    @property
    def key(self) -> Key:
        return Key(self.id, self.kind)

    @property
    def listing(self) -> Listing:
        return Listing(self.id, self.tenant, self.hash, by_owner=False)

    @property
    def gone_at(self) -> float:
        return self.keep_until


def pointers(record: Record, reference: str | None, keep_until: float) -> list[Pointer]:
    """What to write along with a listed record, and again whenever it is to be kept for longer."""
    if reference is None or (listing := record.listing) is None:
        return []
    hashed = _hash(record.kind, reference)
    return [Pointer(id=record.key.partition, tenant=listing.owner, hash=hashed, keep_until=keep_until)]


@dataclass(frozen=True)
class ByReference(IndexQuery[R]):
    """Narrowed to `reference`, if there is one. The kind's rows must have its name as their sort key."""

    reference: str | None = None

    def keys(self, after: str | None, step: int) -> Iterator[Key]:
        if self.reference is None:
            return super().keys(after, step)
        hashed = _hash(self.kind.kind, self.reference)
        index = IndexQuery(self.table, Pointer, self.owner, [hashed], self.first, self.last, self.oldest_first)
        return (Key(key.partition, self.kind.kind) for key in index.keys(after, step))


def _hash(kind: str, reference: str) -> str:
    return digest(kind, reference)[:32]
