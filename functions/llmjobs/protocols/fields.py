"""The fields that a member's payload may have.

Tenants share the provider's account, and each provider has its own ways to name what is stored there. No list of those
could be complete, so each format lists the fields that are known to name nothing, and the rest are refused.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

Fields = Mapping[str, frozenset[str]]
# The caller's own data, where any name may turn up.
ANYTHING = "*"
TOP = "payload"


def table(**children: str) -> dict[str, frozenset[str]]:
    """For each field that holds an object or a list of them, the names that those objects may have."""
    return {parent: frozenset(names.split()) for parent, names in children.items()}


def unknown_fields(value: Any, fields: Fields, added: Collection[str], parent: str = TOP) -> Iterator[str]:
    """The path of each. A name in `added` may be anywhere, and hold anything."""
    known = fields.get(parent, frozenset())
    if ANYTHING in known:
        return
    if isinstance(value, list):
        for index, member in enumerate(value):
            if isinstance(member, dict | list):
                yield from (f"{index}.{path}" for path in unknown_fields(member, fields, added, parent))
        return
    for name, member in value.items():
        # SDKs write out fields that are not set, as nulls.
        if member is None or name in added:
            continue
        if name not in known:
            yield name[:64]
        elif isinstance(member, dict | list):
            # Where a name means two things, the table tells them apart as `parent__name`.
            place = f"{parent}__{name}" if f"{parent}__{name}" in fields else name
            yield from (f"{name}.{path}" for path in unknown_fields(member, fields, added, place))
