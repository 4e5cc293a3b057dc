"""Checking JSON against a caller's schema. Run as a module, it checks `[schema, value]` from standard input."""

import json
import sys
from typing import Any, NoReturn

import jsonschema_rs

_BY_NAME = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_VALUES = ("enum", "const", "default", "examples")
_BAR_NULL = ("type", "enum", "const", "$ref", "allOf", "anyOf", "oneOf", "not", "if", "then", "else")


def _refuse_to_fetch(uri: str) -> NoReturn:
    raise ValueError("a $ref must point inside the schema")


def _with_nulls(schema: Any) -> Any:
    """OpenAPI's `"nullable": true`, which providers honour, in JSON Schema's own words."""
    if isinstance(schema, list):
        return list(map(_with_nulls, schema))
    if not isinstance(schema, dict):
        return schema
    schema = dict(schema)
    for name, member in schema.items():
        if name in _BY_NAME and isinstance(member, dict):
            schema[name] = {key: _with_nulls(each) for key, each in member.items()}
        elif name not in _VALUES:
            schema[name] = _with_nulls(member)
    if schema.get("nullable") is not True:
        return schema
    # The rest stays in place, where references may point.
    barring = {name: schema.pop(name) for name in _BAR_NULL if name in schema}
    return schema | {"anyOf": [{"type": "null"}, barring]}


def _validator(schema: Any) -> "jsonschema_rs.Validator":
    return jsonschema_rs.validator_for(_with_nulls(schema), retriever=_refuse_to_fetch, validate_formats=False)


def _located(error: jsonschema_rs.ValidationError) -> str:
    return f"at /{'/'.join(map(str, error.instance_path))[:200]}: {error.message[-300:]}"


def fault_in_schema(schema: Any) -> str | None:
    try:
        _validator(schema)
    except jsonschema_rs.ValidationError as error:
        return _located(error) if error.instance_path else error.message[:300]
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        return str(error).partition("\n")[0][:300]
    return None


def mismatch(schema: Any, value: Any) -> str:
    """Where and how `value` first breaks the schema; empty if it fits."""
    try:
        _validator(schema).validate(value)
    except jsonschema_rs.ValidationError as error:
        return _located(error)
    return ""


if __name__ == "__main__":
    sys.stdout.buffer.write(mismatch(*json.loads(sys.stdin.buffer.read())).encode())
