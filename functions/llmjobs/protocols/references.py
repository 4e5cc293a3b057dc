"""References to things stored at the provider. Tenants share its account, so one could name another's."""

from collections.abc import Iterator
from typing import Any

_AT_TOP = ("previous_response_id", "conversation", "cached_content")
_ANYWHERE = ("file_id", "file_ids", "vector_store_ids", "container", "container_id", "cached_content", "skill_id")
# The caller's own vocabulary, where any name may turn up.
_FREE_FORM = ("parameters", "schema", "input_schema", "metadata")


def stored_references(payload: dict[str, Any], *, trusted_items: int) -> Iterator[str]:
    """The path of each. The first `trusted_items` of the input are known to be the tenant's own."""
    if trusted_items:
        payload = payload | {"input": [None] * trusted_items + payload["input"][trusted_items:]}
    yield from (name for name in _AT_TOP if payload.get(name))
    if isinstance(payload.get("prompt"), dict):
        yield "prompt"
    yield from _nested(payload, "")


def _nested(value: Any, path: str) -> Iterator[str]:
    if isinstance(value, list):
        for index, member in enumerate(value):
            if isinstance(member, dict | list):
                yield from _nested(member, f"{path}{index}.")
    elif isinstance(value, dict):
        # An input item, an earlier audio reply or earlier reasoning, whose content only the provider has.
        is_bare = value.keys() <= {"id", "type"} or value.get("type") == "item_reference"
        is_reasoning = value.get("type") == "reasoning" and not (value.get("encrypted_content") or value.get("content"))
        if value.get("id") and (is_bare or is_reasoning) and path.startswith(("input.", "messages.")):
            yield f"{path}id"
        for name, member in value.items():
            if name in _ANYWHERE and member and isinstance(member, str | list):
                yield f"{path}{name}"
            elif name not in _FREE_FORM:
                yield from _nested(member, f"{path}{name[:64]}.")
