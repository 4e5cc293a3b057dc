"""From a request to a job that is ready to be written, or to the reason why it cannot be one."""

from dataclasses import dataclass
from typing import Any

from llmjobs import jsontext, limits
from llmjobs.config import Target
from llmjobs.documents.checks import check_attached
from llmjobs.errors import InvalidField
from llmjobs.jobs.schemas import JobRequest
from llmjobs.jobs.state.bodies import ROW_BYTES
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.state.spec import Size, Spec
from llmjobs.jobs.submit.conversation import with_earlier_turns
from llmjobs.jobs.submit.targets import check_fields, check_models, check_priced, check_references, permitted_targets
from llmjobs.jobs.submit.time_limits import time_limits
from llmjobs.outcome import CannotCall
from llmjobs.protocols import can_stand_in, format_of
from llmjobs.protocols.format import Format
from llmjobs.protocols.interface import Untranslatable
from llmjobs.protocols.openai.background import asks_for_background
from llmjobs.protocols.prompts import Measured
from llmjobs.providers.registry import Providers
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


def draft_job(
    service: Service,
    tenant: Tenant,
    request: JobRequest,
    job_id: str,
    *,
    by_admin: bool = False,
    cap: int | None = None,
    in_background: bool = False,
) -> Draft:
    """`cap` is the nanodollars that the jobs of its parent may spend."""
    if request.payload_file_id:
        from llmjobs.files.actions import read_payload  # Kept out of the api function's cold start.

        if request.payload is not None:
            raise InvalidField("payload_file_id", "cannot be given beside payload")
        request = request.model_copy(update={"payload": read_payload(service, tenant.id, request.payload_file_id)})
    given = _payload_of(request)
    payload, copied = with_earlier_turns(service, tenant.id, request.endpoint, given)
    shape, attached = format_of(request.endpoint), check_attached(service, tenant.id, payload)
    models = list(dict.fromkeys([payload["model"], *request.fallback_models]))
    providers = service.shared(Providers)
    check_models(providers, tenant, models, payload)
    targets = _targets_for(providers, tenant, request.endpoint, models)
    if cap is not None or tenant.monthly_budget_usd is not None:
        counted = [target for target in targets if cap is not None or not tenant.has_key_for([target])]
        check_priced(providers, tenant, counted, "payload.model")
    settings = {target.provider: providers.resolve(tenant.id, target.provider).settings for target in targets}
    check_references(settings.values(), payload, own_files=attached.paths, copied_items=copied)
    if not by_admin:
        check_fields(tenant, settings, request.endpoint, payload, copied_items=copied)
    _check_schemas(shape, payload)
    _check_that_a_target_takes_it(providers, tenant, request.endpoint, payload, targets)
    if len(jsontext.dump(request.metadata)) > limits.METADATA_BYTES:
        raise InvalidField("metadata", f"may hold {limits.METADATA_BYTES:,} bytes at most")
    stream = request.stream or payload.get("stream") is True
    if stream and shape.assembler is None:
        raise InvalidField("stream", f"{request.endpoint} cannot be streamed")
    if request.streaming_webhook and not stream:
        raise InvalidField("streaming_webhook", "needs stream to be true")
    priority = request.priority or tenant.default_priority
    times = time_limits(
        request,
        payload,
        list(settings.values()),
        service.longest_live_call,
        is_economy=priority == "economy",
        # A background call's text comes only at its end.
        prefers_background=not stream and (in_background or priority == "economy" or asks_for_background(payload)),
    )
    content, measured, now = jsontext.dump(payload), Measured(request.endpoint, payload), service.clock.now()
    prompt = measured.prompt
    job = Job(
        id=job_id,
        tenant=tenant.id,
        created_at=now,
        # Due at once, so that the usage of a job that ends soon is counted without moving it in the index.
        due_at=now,
        spec=Spec(
            endpoint=request.endpoint,
            models=models,
            routes=[model for model in models if providers.route_for(model)],
            priority=priority,
            reuse="on" if request.reuse else "off",
            previous_response_id=given["previous_response_id"] if copied else None,
            stream=stream,
            streaming_webhook=request.streaming_webhook,
            wants_json=shape.wanted_json(payload) is not None,
            webhook_url=_webhook_url_of(request),
            metadata=request.metadata,
            reference=request.reference,
            tags=request.tags,
            timeout_seconds=times.timeout_seconds,
            background_seconds=times.background_seconds,
            needs_background=times.needs_background,
            repeats_timeouts="max_attempts" in request.model_fields_set,
            max_attempts=request.max_attempts,
            expires_in_seconds=request.expires_in_seconds,
            retention_seconds=retention_seconds(service.config, tenant),
            cap=cap,
        ),
        size=Size(
            request_bytes=len(content),
            expected_answer_bytes=shape.expected_answer_bytes(payload),
            inputs=shape.inputs(payload),
            tokens=measured.charged_tokens,
            least_tokens=measured.least_tokens,
            has_documents=bool(attached.paths),
            prompt_tokens=prompt.tokens,
            pictures=prompt.pictures,
            answer_cap=prompt.answer_cap,
            answers=prompt.answers,
            can_grow=prompt.can_grow,
            tier=prompt.tier,
            thinking=prompt.thinking,
            has_tools=bool(shape.tools(payload)),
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
        return format_of(request.endpoint).payload_for(request.model, request.prompt)
    if request.model is not None or request.prompt is not None:
        raise InvalidField("prompt" if request.model is None else "model", "cannot be given beside payload")
    payload = request.payload
    validate(_Envelope, {"payload": {"model": payload["model"]} if "model" in payload else {}})
    format_of(request.endpoint).check_payload(payload)
    return payload


def _targets_for(providers: Providers, tenant: Tenant, endpoint: str, models: list[str]) -> list[Target]:
    targets: list[Target] = []
    for model in models:
        param = "fallback_models" if targets else "payload.model"
        named = permitted_targets(providers, tenant, model, param)
        first = (targets or named)[0].model
        if not (fitting := [target for target in named if can_stand_in(endpoint, first, target.model)]):
            reason = f"{model} is another model than {first}, and its vectors could not be compared with that one's"
            raise InvalidField(param, reason, code="incompatible_fallback")
        targets += fitting
    return targets


def _check_schemas(shape: Format, payload: dict[str, Any]) -> None:
    schemas = [shape.wanted_json(payload), *(tool.parameters for tool in shape.tools(payload) if tool.strict)]
    for each in filter(None, schemas):
        from llmjobs.providers.json_schema import fault_in_schema  # Slow to import, and few requests need it.

        if fault := fault_in_schema(each.schema) if isinstance(each.schema, dict) else "it is not an object":
            raise InvalidField(f"payload.{each.param}", f"is not a usable JSON schema: {fault}")


def _check_that_a_target_takes_it(
    providers: Providers, tenant: Tenant, endpoint: str, payload: dict[str, Any], targets: list[Target]
) -> None:
    """A target whose protocol cannot say the payload is passed over when the job runs, but one must be left."""
    refusals = []
    for target in targets:
        try:
            providers.resolve(tenant.id, target.provider).request(endpoint, payload, target.model)
        except CannotCall as refusal:
            refusals.append(refusal)
        else:
            return
    first = refusals[0]
    if isinstance(first, Untranslatable):
        raise InvalidField(f"payload.{first.param}", first.reason, code=first.outcome.code)
    reason = f"is not served by provider {targets[0].provider}. {first.outcome.message}"
    raise InvalidField("endpoint", reason, code=first.outcome.code)


def _webhook_url_of(request: JobRequest) -> str | None:
    if request.webhook_url and request.callback_url and request.webhook_url != request.callback_url:
        raise InvalidField("callback_url", "is another name for webhook_url; give only one")
    return request.webhook_url or request.callback_url
