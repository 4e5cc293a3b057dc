"""`client.keys`. All but `own` need an admin key."""

from collections.abc import Iterator
from typing import Literal

from llmjobs.shapes import Page
from llmjobs.tenants.schemas import CreatedKey, KeyView, RevokedKey
from llmjobs_cli.client.transport import Resource, given, idempotency_header, segment


class Keys(Resource):
    def own(self) -> KeyView:
        return self._transport.call(KeyView, "GET", "/v1/me")

    def create(
        self,
        *,
        tenant: str | None = None,
        role: Literal["member", "admin"] | None = None,
        name: str | None = None,
        expires_in_seconds: int | None = None,
    ) -> CreatedKey:
        """By default a member of the caller's tenant. A new tenant's name makes that tenant."""
        body = given(tenant=tenant, role=role, name=name, expires_in_seconds=expires_in_seconds)
        headers = idempotency_header(None)
        return self._transport.call(CreatedKey, "POST", "/v1/keys", body=body, headers=headers, repeatable=True)

    def revoke(self, key_id: str) -> RevokedKey:
        return self._transport.call(RevokedKey, "DELETE", f"/v1/keys/{segment(key_id)}", repeatable=True)

    def list(self, *, tenant: str | None = None) -> Iterator[KeyView]:
        return self._transport.pages(Page[KeyView], "/v1/keys", given(tenant=tenant))
