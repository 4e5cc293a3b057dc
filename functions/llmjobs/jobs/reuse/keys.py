"""The key of an answer: a hash of who answered, which is its origin, and one of what a tenant asked."""

import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from llmjobs import limits
from llmjobs.cache import Cache
from llmjobs.config import Provider, Target
from llmjobs.documents.parts import file_parts
from llmjobs.errors import NotFound
from llmjobs.files.store import File, find_file, sha256_of
from llmjobs.ids import digest
from llmjobs.protocols.references import has_own_search, reaches_outside
from llmjobs.providers.registry import Providers
from llmjobs.service import Service


def key_for(
    service: Service,
    tenant: str,
    endpoint: str,
    payload: dict[str, Any],
    known: Mapping[str, str] | None = None,
    pinned: Mapping[str, Target] | None = None,
) -> str | None:
    """For the payload's first target, or the one that its model is pinned to. None if no answer may be reused."""
    providers, target = service.shared(Providers), (pinned or {}).get(payload["model"])
    if not (target and providers.find(tenant, target.provider)):
        target = next(iter(providers.targets(tenant, payload["model"])), None)
    return key_at(providers, tenant, target, question_of(service, tenant, endpoint, payload, known))


def key_at(providers: Providers, tenant: str, target: Target | None, question: str | None) -> str | None:
    if target is None:
        return None
    return key_of(origin_of(providers.resolve(tenant, target.provider).settings, target.model), question)


def key_of(origin: str | None, question: str | None) -> str | None:
    return f"{origin}-{question}" if origin and question else None


def split_key(key: str) -> tuple[str, str]:
    """Its origin and its question."""
    origin, _, question = key.partition("-")
    return origin, question


def origin_of(provider: Provider, model: str) -> str | None:
    """None for a model whose answers come from the web of the day."""
    if has_own_search(model):
        return None
    # A stand-in has a new port at each start, which a real server may have at another. Its path names the provider,
    # and a local model has another price list than the simulator.
    address = (
        f"stand-in {urlsplit(provider.address).path} {provider.price_list}" if provider.stand_in else provider.address
    )
    # A gateway's headers can choose who answers.
    return digest(address, provider.protocol, json.dumps(provider.headers, sort_keys=True), model)[:16]


def question_of(
    service: Service, tenant: str, endpoint: str, payload: dict[str, Any], known: Mapping[str, str] | None = None
) -> str | None:
    """An uploaded file counts by its name and content. `known` has a text that stands for those, by the file's id."""
    uploaded = [part for part in file_parts(payload) if part.file_id]
    if reaches_outside(endpoint, payload, own_files={part.path for part in uploaded}):
        return None
    try:
        contents = {
            each: (known or {}).get(each) or _fingerprint(service, find_file(service.table, tenant, each))
            for each in {part.file_id for part in uploaded if part.file_id}
        }
    except NotFound:
        return None  # The job fails, and says why.
    asked = _canonical(payload | {"model": None}, contents)
    return digest(tenant, endpoint, json.dumps(asked, sort_keys=True))[:40]


def _canonical(value: Any, contents: Mapping[str, str], name: str = "") -> Any:
    if isinstance(value, dict):
        members = {each: _canonical(member, contents, each) for each, member in value.items()}
        # The order of fields means nothing, but for a schema's properties, which a model answers in that order.
        return {"in order": list(members.items())} if name == "properties" else members
    if isinstance(value, list):
        return [_canonical(each, contents) for each in value]
    return contents.get(value, value) if name == "file_id" and isinstance(value, str) else value


def fingerprint_of(filename: str, sha256: str) -> str:
    """The model is told a file's name, so that counts too."""
    return f"{filename} {sha256}"


def _fingerprints(service: Service) -> Cache[str]:
    return Cache(service.clock, limits.HOUR)


def _fingerprint(service: Service, file: File) -> str:
    def read() -> str:
        return fingerprint_of(file.filename, sha256_of(service.bucket, file))

    return service.shared(_fingerprints).get(file.id, read)
