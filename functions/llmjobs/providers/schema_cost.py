"""A bound on the work of checking a value against a schema, which references can make exponential."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from llmjobs import jsontext

# These change where a reference leads, or check a value again for each level of the schema.
_UNBOUNDED = re.compile(rb'"(\$id|\$dynamicRef|\$recursiveRef|unevaluatedProperties|unevaluatedItems)":|draft-0[34]')
# Only these need a regular expression to backtrack.
_BACKTRACKS = re.compile(r"\(\?<?[=!]|\\[1-9k]")
_STEPS_PER_BACKTRACKING = 200
_CHARS_PER_STEP = 1000


def steps_to_check(schema: Any, value: Any, most: int) -> int | None:
    """Counts the pairs of subschema and part of the value, taking every branch. None if they may pass `most`."""
    if not isinstance(schema, dict):
        return 1
    if _UNBOUNDED.search(jsontext.dump({name: each for name, each in schema.items() if name != "$id"})):
        return None
    steps, pending = 0, [(schema, value)]
    while pending:
        node, part = pending.pop()
        if not isinstance(node, dict):
            continue
        if isinstance(reference := node.get("$ref"), str):
            if (target := _resolve(schema, reference)) is None:
                return None
            pending.append((target, part))
        steps += _own_steps(node, part)
        for pair in _applied(node, part):
            pending.append(pair)
            if (steps := steps + 1) > most:
                return None
        if steps > most:
            return None
    return steps


def _resolve(schema: Any, reference: str) -> Any:
    if reference != "#" and not reference.startswith("#/"):
        return None
    for step in unquote(reference).split("/")[1:]:
        name = step.replace("~1", "/").replace("~0", "~")
        schema = jsontext.dig(schema, int(name) if isinstance(schema, list) and name.isdecimal() else name)
    return schema


def _own_steps(node: dict[str, Any], part: Any) -> int:
    listed = sum(len(each) for name in ("enum", "required") if isinstance(each := node.get(name), list))
    steps = 1 + listed // 20 + (len(part) // _CHARS_PER_STEP if isinstance(part, str | list | dict) else 0)
    if isinstance(part, str) and _BACKTRACKS.search(str(node.get("pattern"))):
        steps += _STEPS_PER_BACKTRACKING
    if isinstance(part, list) and node.get("uniqueItems"):
        steps += len(part)
    return steps


def _applied(node: dict[str, Any], part: Any) -> Iterator[tuple[Any, Any]]:
    for name in ("allOf", "anyOf", "oneOf"):
        yield from ((each, part) for each in jsontext.objects(node.get(name)))
    yield from ((node[name], part) for name in ("not", "if", "then", "else") if name in node)
    if isinstance(part, dict):
        for name in ("dependentSchemas", "dependencies"):
            yield from ((each, part) for each in _mapping(node, name).values())
        properties, patterns = _mapping(node, "properties"), _mapping(node, "patternProperties")
        for key, member in part.items():
            yield properties.get(key, node.get("additionalProperties")), member
            for pattern, each in patterns.items():
                yield from (({"pattern": pattern}, key), (each, member))
            if "propertyNames" in node:
                yield node["propertyNames"], key
    elif isinstance(part, list):
        for name in ("items", "prefixItems", "additionalItems", "contains"):
            if isinstance(each := node.get(name), list):
                yield from zip(each, part, strict=False)
            elif each:
                yield from ((each, member) for member in part)


def _mapping(node: dict[str, Any], name: str) -> dict[str, Any]:
    found = node.get(name)
    return found if isinstance(found, dict) else {}
