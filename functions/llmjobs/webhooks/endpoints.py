"""Where a tenant's events go, and the secrets that sign them."""

import base64
import secrets
from typing import ClassVar

from llmjobs import limits
from llmjobs.aws.records import Key, Record, Stored
from llmjobs.aws.table import Contended, Stale, Table
from llmjobs.cache import Cache
from llmjobs.errors import CapReached
from llmjobs.service import Service

# Stands for whichever `webhook_url` a job names.
OWN_URL = "url"
OVERLAP_SECONDS = limits.DAY
_OLD_SECRETS_KEPT = 4


class OldSecret(Stored):
    secret: str
    until: float


class WebhookEndpoint(Record):
    kind: ClassVar[str] = "endpoint"

    id: str
    tenant: str
    created_at: float
    secret: str
    old_secrets: list[OldSecret] = []
    was_rotated: bool = False
    name: str = ""
    url: str = ""
    event_types: list[str] = []

    @property
    def key(self) -> Key:
        return endpoint_key(self.tenant, self.id)

    def secrets_at(self, now: float) -> list[str]:
        return [self.secret, *(old.secret for old in self.old_secrets if old.until > now)]

    def rotated(self, secret: str, now: float, *, overlap: bool) -> "WebhookEndpoint":
        if secret == self.secret:
            return self
        old = [OldSecret(secret=self.secret, until=now + OVERLAP_SECONDS), *self.old_secrets] if overlap else []
        kept = [each for each in old if each.until > now][:_OLD_SECRETS_KEPT]
        return self.but(secret=secret, old_secrets=kept, was_rotated=True)


class Additions(Record):
    """Written along with each new endpoint of a tenant, so that two cannot both take the last place."""

    kind: ClassVar[str] = "endpoint_additions"

    tenant: str
    at: float = 0

    @property
    def key(self) -> Key:
        return endpoint_key(self.tenant, "additions")

    @property
    def gone_at(self) -> float:
        return self.at + limits.HOUR


def endpoint_key(tenant: str, endpoint_id: str) -> Key:
    return Key(f"endpoints#{tenant}", endpoint_id)


def new_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


def _recent_endpoints(service: Service) -> Cache[dict[str, WebhookEndpoint]]:
    return Cache(service.clock, 2)


def endpoints_of(service: Service, tenant: str, *, since: float = 0) -> dict[str, WebhookEndpoint]:
    """By id, as they were at most two seconds ago, and no earlier than `since`."""

    def load() -> dict[str, WebhookEndpoint]:
        return {
            each.id: each for each in service.table.query(WebhookEndpoint, endpoint_key(tenant, "").partition, "a", "z")
        }

    return service.shared(_recent_endpoints).get(tenant, load, since=since)


def add_endpoint(table: Table, endpoint: WebhookEndpoint, *also: Record) -> WebhookEndpoint:
    # Each try that loses means that another endpoint was made.
    for _ in range(limits.WEBHOOK_ENDPOINTS + 1):
        blank, now = Additions(tenant=endpoint.tenant), table.clock.now()
        additions = table.get(Additions, blank.key) or blank
        present = table.query(WebhookEndpoint, blank.key.partition, "a", "z")
        if sum(each.id != OWN_URL for each in present) >= limits.WEBHOOK_ENDPOINTS:
            message = f"A tenant may have {limits.WEBHOOK_ENDPOINTS} webhook endpoints."
            raise CapReached(message, code="webhook_endpoints")
        try:
            return table.commit(endpoint, *also, additions.but(at=now))
        except Stale as stale:
            if stale.key != additions.key:
                raise
    raise Contended


def own_url_endpoint(table: Table, tenant: str) -> WebhookEndpoint:
    """Holds the tenant's secret for `webhook_url` deliveries, and is made when first needed."""
    if found := table.get(WebhookEndpoint, endpoint_key(tenant, OWN_URL)):
        return found
    new = WebhookEndpoint(id=OWN_URL, tenant=tenant, created_at=table.clock.now(), secret=new_secret())
    return table.change(new, lambda endpoint: endpoint if endpoint.revision else endpoint.but())[1]


def rotate(table: Table, endpoint: WebhookEndpoint, *, overlap: bool) -> WebhookEndpoint:
    secret, now = new_secret(), table.clock.now()
    return table.change(endpoint, lambda endpoint: endpoint.rotated(secret, now, overlap=overlap))[1]
