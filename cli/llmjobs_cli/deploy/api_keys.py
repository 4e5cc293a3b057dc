"""API keys made with AWS credentials, as the first one must be."""

from llmjobs.audit.trail import AWS_CREDENTIALS, audited
from llmjobs.service import Service
from llmjobs.tenants.keys import Role, create_key


def create_with_credentials(service: Service, tenant: str, role: Role, name: str | None = None) -> str:
    with audited(service, AWS_CREDENTIALS, "POST /v1/keys") as effect:
        effect.subject, key = create_key(service, tenant=tenant, role=role, name=name)
    return key
