"""From a request to a job that is ready to be written, or to the reason why it cannot be one."""

from dataclasses import dataclass
from typing import Any

from llmjobs import jsontext, limits
from llmjobs.config import Target
from llmjobs.documents.checks import check_attached
from llmjobs.errors import Forbidden, InvalidField
from llmjobs.jobs.bodies import ROW_BYTES
from llmjobs.jobs.conversation import with_earlier_turns
from llmjobs.jobs.model import Job, Size, Spec
from llmjobs.jobs.schemas import JobRequest
from llmjobs.protocols.payloads import estimate_tokens, expected_answer_bytes, wanted_json
from llmjobs.protocols.references import stored_references
from llmjobs.service import Service
from llmjobs.shapes import Input, ModelName, validate
from llmjobs.tenants.store import Tenant, retention_seconds


@dataclass(frozen=True)
class Draft:
    job: Job
    payload: bytes

    def with_spec(self, spec: Spec) -> "Draft":
        return Draft(self.job.but(spec=spec), self.payload)


class _NamedModel(Input):
    model: ModelName


class _Envelope(Input):
    payload: _NamedModel


def draft_job(service: Service, tenant: Tenant, request: JobRequest, job_id: str) -> Draft:
    if request.payload_file_id:
        from llmjobs.files.actions import read_payload  # Kept out of the api function's cold start.

        if request.payload is not None:
            raise InvalidField("payload_file_id", "cannot be given beside payload")
        request = request.model_copy(update={"payload": read_payload(service, tenant.id, request.payload_file_id)})
    given = _payload_of(request)
    payload, copied = (
        with_earlier_turns(service, tenant.id, given) if request.endpoint == "/v1/responses" else (given, 0)
    )
    attached = check_attached(service, tenant.id, payload)
    models = list(dict.fromkeys([payload["model"], *request.fallback_models]))
    targets = [target for model in models for target in _targets_for(service, tenant, model, model == models[0])]
    if not all(service.config.providers[target.provider].allow_stored_references for target in targets):
        for path in stored_references(payload, trusted_items=copied):
            if path in attached.paths:
                continue
            reason = "is nothing of this tenant's here, and all tenants share what is stored at the provider"
            raise InvalidField(f"payload.{path}", f"{reason}; see allow_stored_references", code="stored_reference")
    if wanted := wanted_json(request.endpoint, payload):
        from llmjobs.providers.json_schema import fault_in_schema  # Slow to import, and few requests need it.

        if fault := fault_in_schema(wanted.schema) if isinstance(wanted.schema, dict) else "it is not an object":
            raise InvalidField(f"payload.{wanted.param}", f"is not a usable JSON schema: {fault}")
    if len(jsontext.dump(request.metadata)) > limits.METADATA_BYTES:
        raise InvalidField("metadata", f"may hold {limits.METADATA_BYTES:,} bytes at most")
    stream = request.stream or payload.get("stream") is True
    if stream and request.endpoint == "/v1/embeddings":
        raise InvalidField("stream", "embeddings cannot be streamed")
    if request.streaming_webhook and not stream:
        raise InvalidField("streaming_webhook", "needs stream to be true")
    content, tokens, now = jsontext.dump(payload), estimate_tokens(payload), service.clock.now()
    job = Job(
        id=job_id,
        tenant=tenant.id,
        created_at=now,
        # Due at once, so that the usage of a job that ends soon is counted without moving it in the index.
        due_at=now,
        spec=Spec(
            endpoint=request.endpoint,
            models=models,
            routes=[model for model in models if model in service.config.routes],
            priority=request.priority or tenant.default_priority,
            previous_response_id=given["previous_response_id"] if copied else None,
            stream=stream,
            streaming_webhook=request.streaming_webhook,
            wants_json=wanted is not None,
            webhook_url=_webhook_url_of(request),
            metadata=request.metadata,
            timeout_seconds=request.timeout_seconds,
            max_attempts=request.max_attempts,
            expires_in_seconds=request.expires_in_seconds,
            retention_seconds=retention_seconds(service, tenant),
        ),
        size=Size(
            request_bytes=len(content),
            expected_answer_bytes=expected_answer_bytes(request.endpoint, payload),
            tokens=tokens.likely,
            least_tokens=tokens.least,
            has_documents=bool(attached.paths),
        ),
        has_objects=len(content) > ROW_BYTES or attached.has_inline,
    )
    return Draft(job, content)


def _payload_of(request: JobRequest) -> dict[str, Any]:
    if request.payload is None:
        if request.model is None and request.prompt is None:
            raise InvalidField("payload", "is required, unless model and prompt are given")
        if request.model is None or request.prompt is None:
            raise InvalidField("model" if request.model is None else "prompt", "is required when there is no payload")
        if request.endpoint == "/v1/chat/completions":
            return {"model": request.model, "messages": [{"role": "user", "content": request.prompt}]}
        return {"model": request.model, "input": request.prompt}
    if request.model is not None or request.prompt is not None:
        raise InvalidField("prompt" if request.model is None else "model", "cannot be given beside payload")
    payload = request.payload
    validate(_Envelope, {"payload": {"model": payload["model"]} if "model" in payload else {}})
    messages = payload.get("messages")
    if request.endpoint == "/v1/chat/completions" and not (messages and isinstance(messages, list)):
        raise InvalidField("payload.messages", "must be a list of messages; for another kind of call, set endpoint")
    if request.endpoint != "/v1/chat/completions" and not (payload.get("input") or payload.get("prompt")):
        raise InvalidField("payload.input", f"is required for {request.endpoint}")
    return payload


def _targets_for(service: Service, tenant: Tenant, model: str, is_first: bool) -> list[Target]:
    param = "payload.model" if is_first else "fallback_models"
    if tenant.allowed_models is not None and model not in tenant.allowed_models:
        allowed = ", ".join(tenant.allowed_models) or "none"
        raise Forbidden(
            f"{param}: this tenant may not use {model}. Allowed: {allowed}.", param=param, code="model_not_allowed"
        )
    if not (targets := service.config.targets(model)):
        routes = ", ".join(service.config.routes) or "none"
        raise InvalidField(
            param, f"is no route, and there is no default_provider. Routes: {routes}", code="model_not_found"
        )
    return targets


def _webhook_url_of(request: JobRequest) -> str | None:
    if request.webhook_url and request.callback_url and request.webhook_url != request.callback_url:
        raise InvalidField("callback_url", "is another name for webhook_url; give only one")
    return request.webhook_url or request.callback_url
