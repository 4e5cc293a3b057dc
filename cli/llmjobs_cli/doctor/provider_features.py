"""Whether a provider has what its settings claim. No request here names a model or a prompt, so none is billed."""

from collections.abc import Callable, Sequence
from functools import partial

from llmjobs.config import Provider
from llmjobs.jobs.schemas import AttemptView
from llmjobs.outcome import Outcome, Verdict
from llmjobs.protocols.batch_format import HttpCall
from llmjobs.protocols.openai.background import response_path
from llmjobs.protocols.refusals import RemoteError, Trouble
from llmjobs.protocols.tiers import tier_trouble
from llmjobs.providers.keys import KEY_MISSING, KEY_UNREADABLE
from llmjobs.providers.registry import Providers
from llmjobs.service import Service
from llmjobs_cli.doctor import bedrock
from llmjobs_cli.doctor.findings import NotChecked, Prevented, Problem

_PATHS = {
    "converse": ("/model/llmjobs-doctor/converse",),
    "openai": ("/chat/completions", "/responses", "/embeddings"),
    "anthropic": ("/messages",),
    "gemini": ("/models/none:generateContent",),
}
_NO_SUCH_RESPONSE = "resp_llmjobsdoctor"


def feature_checks(service: Service, attempts: Sequence[AttemptView]) -> dict[str, Callable[[], str]]:
    checks: dict[str, Callable[[], str]] = {}
    for name, provider in service.shared(Providers).present_catalog().config.providers.items():
        checks[f"protocol of {name}"] = partial(check_protocol, service, name, attempts)
        if provider.protocol == "converse":
            checks[f"models of {name}"] = partial(bedrock.check_models, service, name)
        if provider.protocol == "converse" and provider.batch_api:
            checks[f"batch role of {name}"] = partial(bedrock.check_batch_role, service, name)
        if provider.batch_api:
            checks[f"batches of {name}"] = partial(check_batches, service, name)
        if provider.background:
            checks[f"background of {name}"] = partial(check_background, service, name)
    return checks


def check_protocol(service: Service, name: str, attempts: Sequence[AttemptView]) -> str:
    provider = _settings(service, name)
    if any(each.provider == name and each.outcome == Verdict.COMPLETED for each in attempts):
        return f'The job\'s call was answered in protocol "{provider.protocol}".'
    for path in _PATHS[provider.protocol]:
        refusal = _ask(service, name, HttpCall("POST", path, body={}))
        if refusal and _is_missing(refusal):
            continue
        if refusal and refusal.status_code not in (400, 404, 422):
            raise _unclear(provider, refusal)
        return f"It serves {path}."
    raise Problem(
        f"{provider.base_url} does not serve {_PATHS[provider.protocol][0]}.",
        f"Check base_url, which usually ends in /v1, and protocol {_where(service, name)}.",
    )


def check_batches(service: Service, name: str) -> str:
    account = service.shared(Providers).resolve(None, name)
    try:
        account.batches.check()
    except RemoteError as error:
        fix = f"Set batch_api = false {_where(service, name)}."
        if error.outcome.status_code in (401, 403) and _settings(service, name).bedrock_region:
            raise NotChecked("Your own AWS credentials may not list Bedrock's batches.") from None
        if error.outcome.status_code in (401, 403) and account.key.read() is None:
            raise NotChecked("It wants a key, and you have given it none of your own.") from None
        if error.outcome.status_code in (401, 403):
            raise Problem("The key may not list batches or files.", f"{fix} Or store a key that may.") from None
        if _is_missing(error.outcome) or error.outcome.code == "unreadable_reply":
            raise Problem("It has no batch API in its protocol.", fix) from None
        raise _unclear(_settings(service, name), error.outcome) from None
    return "It lists its batches."


def check_background(service: Service, name: str) -> str:
    provider, fix = _settings(service, name), f"Set background = false {_where(service, name)}."
    refusal = _ask(service, name, HttpCall("POST", "/responses", body={"background": True}))
    if refusal and (_is_missing(refusal) or tier_trouble(refusal) is Trouble.UNSUPPORTED):
        raise Problem("It has no background responses.", fix)
    refusal = _ask(service, name, HttpCall("GET", response_path(_NO_SUCH_RESPONSE)))
    # A server that merely lacks the route may quote the whole path.
    said = (refusal and refusal.message) or ""
    if _NO_SUCH_RESPONSE in said.replace(response_path(_NO_SUCH_RESPONSE), ""):
        return "It does not refuse `background`, and looks responses up by id."
    if refusal and _is_missing(refusal):
        raise Problem("It cannot be asked for a response by id.", fix)
    raise _unclear(provider, refusal)


def _settings(service: Service, name: str) -> Provider:
    return service.shared(Providers).resolve(None, name).settings


def _where(service: Service, name: str) -> str:
    is_stored = name in service.shared(Providers).catalog().providers
    return f"with `llmjobs providers put {name}`" if is_stored else f"in [providers.{name}]"


def _ask(service: Service, name: str, call: HttpCall) -> Outcome | None:
    """The provider's refusal, if it refuses."""
    if _settings(service, name).bedrock_region:
        raise NotChecked("Only the worker's role can call it. Name one of its models with --model.")
    try:
        service.shared(Providers).resolve(None, name).connection.read(call)
    except RemoteError as error:
        return error.outcome
    return None


def _is_missing(refusal: Outcome) -> bool:
    words = (refusal.message or "").lower()
    return refusal.status_code in (404, 405, 501) and "model" not in words and "deployment" not in words


def _unclear(provider: Provider, refusal: Outcome | None) -> NotChecked:
    """The provider's own words are left out, because some quote the key."""
    if refusal and refusal.code == KEY_MISSING:
        return NotChecked("No key is stored.")
    if refusal and refusal.code == KEY_UNREADABLE:
        return Prevented(refusal.message)
    if refusal and refusal.status_code is None:
        return Prevented(f"{provider.base_url} did not answer this computer.")
    return NotChecked(f"The provider's answer (HTTP {refusal.status_code if refusal else 200}) does not show it.")
