"""An entry holds ids and the names of fields, never a value. So it has no prompt or secret, and can outlast erasure."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

from llmjobs import limits
from llmjobs.aws.records import Key, Listing, Record
from llmjobs.errors import RequestError
from llmjobs.ids import new_id
from llmjobs.service import Service
from llmjobs.telemetry import request_id, tolerated
from llmjobs.tenants.keys import ApiKey

RETENTION_DAYS = 400
# Every entry is in this one state, since only a state lists rows across tenants.
ALL = "any"
# Stands for a command that wrote to the table with AWS credentials.
AWS_CREDENTIALS = ApiKey.model_construct(id="aws", tenant="default", role="admin", hash="")


class AuditEntry(Record):
    kind: ClassVar[str] = "audit"

    id: str
    created_at: float
    key_id: str
    # The key's tenant.
    tenant: str
    acted_for: str | None = None
    action: str
    subject: str | None = None
    # The owners of what it changed.
    tenants: list[str] = []
    erasure_id: str | None = None
    fields: list[str] = []
    count: int | None = None
    confirmed: bool = False
    request_id: str | None = None

    @property
    def key(self) -> Key:
        return Key(self.id, self.kind)

    @property
    def gone_at(self) -> float:
        return self.created_at + RETENTION_DAYS * limits.DAY

    @property
    def done_to(self) -> list[str]:
        """The tenants that it changed, or whose things it did."""
        if self.subject and "/v1/tenants" in self.action:
            return [self.subject.partition("/")[0]]
        return self.tenants

    @property
    def listing(self) -> Listing:
        return Listing(self.id, self.tenant, ALL, by_owner=False)


@dataclass
class Effect:
    """What is known only afterwards: the id of a new thing, or what a bulk action reached."""

    subject: str | None = None
    count: int | None = None
    tenants: Collection[str] = ()
    erasure_id: str | None = None


@contextmanager
def audited(
    service: Service,
    caller: ApiKey,
    action: str,
    subject: str | None = None,
    fields: list[str] | None = None,
    owner: str | None = None,
) -> Iterator[Effect]:
    """The entry is written before the change, so that no crash can leave a change without one."""
    now = service.clock.now()
    entry = AuditEntry(
        id=new_id("aud", now),
        created_at=now,
        key_id=caller.id,
        tenant=caller.own_tenant or caller.tenant,
        acted_for=caller.tenant if caller.own_tenant else None,
        action=action,
        subject=subject,
        tenants=[owner] if owner else [],
        fields=fields or [],
        request_id=request_id.get(),
    )
    service.table.put(entry)
    effect = Effect(subject)
    try:
        yield effect
    except RequestError:
        # It was refused. But a bulk action may have got part of the way.
        if not action.startswith("POST /v1/bulk/"):
            with tolerated("drop audit entry"):
                service.table.delete([entry.key])
        raise
    with tolerated("confirm audit entry"):
        known = entry.but(subject=effect.subject, count=effect.count, erasure_id=effect.erasure_id, confirmed=True)
        service.table.put(known.but(tenants=sorted({*entry.tenants, *effect.tenants})))
