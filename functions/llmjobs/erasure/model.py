"""The erasure's row. It holds ids and counts only, and stays as a record that the work was done."""

import math
from typing import ClassVar

from llmjobs import limits
from llmjobs.aws.records import Key
from llmjobs.ids import new_id
from llmjobs.mover import Scheduled

# By then a request, or the reading of a document, that began before the deletion has made its writes, and the indexes
# show them.
SETTLE_SECONDS = 150
# So that the row stays small.
MOST_NAMED = 1000
_KEPT_SECONDS = 365 * limits.DAY


class Erasure(Scheduled):
    """Goes through its parts in passes, until a pass that began after it had settled finds nothing."""

    kind: ClassVar[str] = "erasure"
    format: ClassVar[int] = 3
    leads_others: ClassVar[bool] = True

    id: str
    created_at: float
    # The kind and the id of the row that was deleted.
    subject: str
    subject_id: str
    # How the ids of the subject's jobs begin.
    job_prefix: str = "job_"

    # The present pass: where it stands, and what it has found.
    pass_started_at: float
    part: str | None = None
    after: str | None = None
    found_any: bool = False
    unfinished: list[str] = []

    erased: dict[str, int] = {}
    # The parts that the last whole pass could not finish.
    waiting_for: list[str] = []
    # What stays at providers, as PROVIDER/ID.
    not_deleted: list[str] = []
    ended_at: float | None = None

    @property
    def key(self) -> Key:
        return erasure_key(self.id)

    @property
    def is_open(self) -> bool:
        return self.ended_at is None

    @property
    def gone_at(self) -> float | None:
        return self.ended_at + _KEPT_SECONDS if self.ended_at else None

    def gives_up_at(self, failing_since: float) -> float:
        return math.inf

    @property
    def settles_at(self) -> float:
        return self.created_at + SETTLE_SECONDS

    @property
    def has_settled(self) -> bool:
        return self.pass_started_at >= self.settles_at


def new_erasure(tenant: str, subject: str, subject_id: str, now: float) -> Erasure:
    return Erasure(
        id=new_id("erasure", now),
        tenant=tenant,
        subject=subject,
        subject_id=subject_id,
        created_at=now,
        pass_started_at=now,
        next_at=now,
    )


def erasure_key(erasure_id: str) -> Key:
    return Key(erasure_id, Erasure.kind)
