"""API keys. Only a key's hash is stored."""

import base64
import hmac
import math
import secrets
from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar, Literal, NamedTuple

from pydantic import Field

from llmjobs.aws.indexes import IndexQuery
from llmjobs.aws.records import Key, Listing, Record
from llmjobs.aws.table import Table
from llmjobs.cache import Cache
from llmjobs.errors import NotFound, Unauthenticated
from llmjobs.idempotency import REPEAT_SECONDS, Receipt, filled, once
from llmjobs.ids import digest, new_id
from llmjobs.service import Service
from llmjobs.shapes import whole_seconds
from llmjobs.tenants.schemas import CreatedKey, KeyRequest, KeyView
from llmjobs.tenants.store import ensure_tenant, settings_of

Role = Literal["member", "admin"]
REVOCATION_SECONDS = 30
# Positions begin with this, which sorts after every id.
_BY_TIME = "made"


class ApiKey(Record):
    kind: ClassVar[str] = "key"

    id: str
    tenant: str
    role: Role
    hash: str
    hint: str = ""
    name: str | None = None
    created_at: float = 0
    # Its place in lists, since an id says nothing of age. The keys of 0.2 and before have none.
    position: str = ""
    expires_at: int | None = None
    revoked_at: float | None = None
    # Its tenant was deleted. The row stays so that a key that is given at each start is not made again.
    erased: bool = False
    # While an admin key acts as a member of `tenant`, the tenant that the key belongs to.
    own_tenant: str | None = Field(default=None, exclude=True)

    @property
    def key(self) -> Key:
        return Key(self.id, self.kind)

    @property
    def listing(self) -> Listing | None:
        return None if self.erased else Listing(self.position or self.id, self.tenant, "any", by_owner=False)

    @property
    def is_admin(self) -> bool:
        return self.role == "admin"

    def may_see(self, tenant: str) -> bool:
        return self.is_admin or tenant == self.tenant


NOBODY = ApiKey.model_construct(id="", tenant="", role="member", hash="")


class NewKey(NamedTuple):
    id: str
    key: str


def _id_of(hashed: str) -> str:
    return f"key_{hashed[:24]}"


def _known_keys(service: Service) -> Cache[ApiKey | None]:
    return Cache(service.clock, REVOCATION_SECONDS)


def create_key(
    service: Service,
    *,
    tenant: str,
    role: Role,
    key: str | None = None,
    name: str | None = None,
    expires_in_seconds: int | None = None,
) -> NewKey:
    """Keys are 256 random bits, so a fast hash protects them as well as a slow one would."""
    ensure_tenant(service, tenant)
    key = key or f"llmj_{secrets.token_urlsafe(32)}"
    request = KeyRequest(role=role, name=name, expires_in_seconds=expires_in_seconds)
    record = service.table.put(_row_for(key, tenant, request, service.clock.now()))
    service.shared(_known_keys).put(record.id, record)
    return NewKey(record.id, key)


def create_key_once(service: Service, tenant: str, request: KeyRequest, receipt: Receipt, secret: str) -> NewKey:
    """A repeat must show the same key, which is not stored. So it is derived from a random salt and the caller's
    `secret`, and neither the table nor the caller alone can work it out. The salt goes with the receipt.
    """

    def derived(salt: str) -> str:
        mac = hmac.digest(secret.encode(), salt.encode(), "sha256")
        return f"llmj_{base64.urlsafe_b64encode(mac).decode().rstrip('=')}"

    def make(blank: Receipt | None) -> NewKey:
        ensure_tenant(service, tenant)
        salt, now = secrets.token_urlsafe(32), service.clock.now()
        record = _row_for(derived(salt), tenant, request, now)
        service.table.commit(record, *filled(blank and blank.but(salt=salt), record.id, now + REPEAT_SECONDS))
        return NewKey(record.id, derived(salt))

    def find(key_id: str) -> NewKey | None:
        found, kept = service.table.get(ApiKey, Key(key_id, ApiKey.kind)), service.table.get(Receipt, receipt.key)
        if found and not found.revoked_at and kept and kept.made_id == key_id:
            return NewKey(key_id, derived(kept.salt))
        return None

    return once(service.table, receipt, make=make, find=find)


def _row_for(key: str, tenant: str, request: KeyRequest, now: float) -> ApiKey:
    return ApiKey(
        id=_id_of(digest(key)),
        tenant=tenant,
        role=request.role,
        hash=digest(key),
        hint=key[-4:] if len(key) > 24 else "",
        name=request.name,
        created_at=now,
        position=new_id(_BY_TIME, now),
        expires_at=math.ceil(now + request.expires_in_seconds) if request.expires_in_seconds else None,
    )


def key_given(authorization: str | None, x_api_key: str | None) -> str:
    """Anthropic's clients send `x-api-key`. Beside it, a bearer token may be one left in their environment."""
    scheme, _, given = (f"Bearer {x_api_key}" if x_api_key else authorization or "").strip().partition(" ")
    if scheme.lower() != "bearer" or not given.strip():
        raise Unauthenticated("Send your key in the header `Authorization: Bearer KEY`.", code="missing_api_key")
    return given.strip()


def authenticate(service: Service, authorization: str | None, x_api_key: str | None = None) -> ApiKey:
    hashed = digest(key_given(authorization, x_api_key))
    found = recent_key(service, _id_of(hashed))
    if not found or found.revoked_at or not secrets.compare_digest(found.hash, hashed):
        raise Unauthenticated("This API key is unknown or has been revoked.")
    if found.expires_at and found.expires_at <= service.clock.now():
        raise Unauthenticated("This API key has expired. Ask an admin for a new one.", code="expired_api_key")
    if settings_of(service, found.tenant).erasure_id:
        raise Unauthenticated("This API key's tenant has been deleted.")
    return found


def recent_key(service: Service, key_id: str) -> ApiKey | None:
    """As it was at most REVOCATION_SECONDS ago."""
    return service.shared(_known_keys).get(key_id, lambda: service.table.get(ApiKey, Key(key_id, ApiKey.kind)))


def find_key(table: Table, key_id: str) -> ApiKey:
    if found := table.get(ApiKey, Key(key_id, ApiKey.kind)):
        return found
    raise NotFound(f"There is no key {key_id}.", param="key_id")


def key_view(key: ApiKey) -> KeyView:
    times = {"created_at": int(key.created_at), "revoked_at": whole_seconds(key.revoked_at)}
    return KeyView(**key.model_dump() | times)


def created_key(table: Table, made: NewKey) -> CreatedKey:
    return CreatedKey(**key_view(find_key(table, made.id)).model_dump(), key=made.key)


def keys_of(table: Table, tenant: str | None) -> IndexQuery[ApiKey]:
    return IndexQuery(table, ApiKey, tenant, ["any"])


def newest_first(table: Table, tenant: str | None, after: ApiKey | None) -> Iterator[ApiKey]:
    def age(key: ApiKey) -> tuple[float, str]:
        return -key.created_at, key.id

    index = keys_of(table, tenant)
    if after is None or after.position:
        yield from replace(index, first=_BY_TIME).walk(after.position if after else None)
        after = None
    older = sorted(replace(index, last=_BY_TIME).walk(), key=age)
    yield from (key for key in older if after is None or age(key) > age(after))


def revoke_key(service: Service, key_id: str) -> ApiKey:
    found = find_key(service.table, key_id)
    _, revoked = service.table.change(
        found, lambda key: key if key.revoked_at else key.but(revoked_at=service.clock.now())
    )
    service.shared(_known_keys).forget(key_id)
    return revoked
