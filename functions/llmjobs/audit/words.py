"""What each audited action is called. `{}` stands for its subject, or for how many a bulk action reached."""

from llmjobs.audit.trail import AuditEntry

WORDS = {
    "POST /v1/tenants": "Created tenant {}",
    "POST /v1/tenants/{tenant_id}": "Changed tenant {}",
    "POST /v1/tenants/{tenant_id}/pause": "Paused tenant {}",
    "POST /v1/tenants/{tenant_id}/resume": "Resumed tenant {}",
    "DELETE /v1/tenants/{tenant_id}": "Deleted tenant {}",
    "PUT /v1/tenants/{tenant_id}/provider_keys/{provider}": "Set the tenant's own provider key {}",
    "DELETE /v1/tenants/{tenant_id}/provider_keys/{provider}": "Deleted the tenant's own provider key {}",
    "POST /v1/keys": "Created API key {}",
    "DELETE /v1/keys/{key_id}": "Revoked API key {}",
    "PUT /v1/providers/{provider}": "Saved provider {}",
    "DELETE /v1/providers/{provider}": "Deleted provider {}",
    "POST /v1/providers/{provider}/pause": "Paused provider {}",
    "POST /v1/providers/{provider}/resume": "Resumed provider {}",
    "POST /v1/providers/{provider}/tests": "Tested provider {}",
    "PUT /v1/routes/{route}": "Saved route {}",
    "DELETE /v1/routes/{route}": "Deleted route {}",
    "POST /v1/schedules": "Created schedule {}",
    "PATCH /v1/schedules/{schedule_id}": "Changed schedule {}",
    "DELETE /v1/schedules/{schedule_id}": "Deleted schedule {}",
    "POST /v1/webhook_endpoints": "Added webhook endpoint {}",
    "POST /v1/webhook_endpoints/{endpoint_id}": "Changed webhook endpoint {}",
    "DELETE /v1/webhook_endpoints/{endpoint_id}": "Removed webhook endpoint {}",
    "POST /v1/webhook_endpoints/{endpoint_id}/rotate_secret": "Rotated the secret of webhook endpoint {}",
    "POST /v1/webhook_secret/rotate": "Rotated the webhook secret",
    "POST /v1/dead_letters/{dead_letter_id}/retry": "Retried dead letter {}",
    "DELETE /v1/jobs/{job_id}": "Deleted job {}",
    "DELETE /v1/responses/{response_id}": "Deleted response {}",
    "DELETE /v1/batches/{batch_id}": "Deleted batch {}",
    "DELETE /v1/messages/batches/{message_batch_id}": "Deleted batch {}",
    "DELETE /v1/workflows/{workflow_id}": "Deleted workflow {}",
    "DELETE /v1/runs/{run_id}": "Deleted run {}",
    "DELETE /v1/files/{file_id}": "Deleted file {}",
    "POST /v1/bulk/cancel": "Cancelled jobs in bulk: {}",
    "POST /v1/bulk/retry": "Retried jobs in bulk: {}",
    "POST /v1/bulk/delete": "Deleted jobs in bulk: {}",
    "POST /v1/bulk/redeliver": "Redelivered events in bulk: {}",
    "POST /v1/bulk/dismiss": "Dismissed events in bulk: {}",
}


def in_words(entry: AuditEntry) -> str:
    """An entry that a later release wrote may have an action that this one does not know."""
    said = WORDS.get(entry.action, entry.action)
    return said.replace("{}", (entry.subject or "") if entry.count is None else str(entry.count)).rstrip(": ")
