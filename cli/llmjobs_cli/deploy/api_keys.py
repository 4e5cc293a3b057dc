"""API keys made with AWS credentials, as the first one must be."""

from llmjobs.audit.trail import AWS_CREDENTIALS, audited
from llmjobs.service import Service
from llmjobs.tenants.keys import NewKey, Role, create_key


def create_with_credentials(
    service: Service, tenant: str, role: Role, name: str | None = None, expires_in_seconds: int | None = None
) -> NewKey:
    with audited(service, AWS_CREDENTIALS, "POST /v1/keys", owner=tenant) as effect:
        made = create_key(service, tenant=tenant, role=role, name=name, expires_in_seconds=expires_in_seconds)
        effect.subject = made.id
    return made
