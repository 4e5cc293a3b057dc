"""Why a value was refused, in plain words."""

import re

from pydantic import GetPydanticSchema
from pydantic_core import ErrorDetails, core_schema

_REASONS = {"extra_forbidden": "is not a known field", "missing": "is required"}
_REWORDINGS = {
    r"^Value error, | after validation": "",
    r"^\w+ should": "must",
    r"less than or equal to": "at most",
    r"greater than or equal to": "at least",
}


def worded(rule: str) -> GetPydanticSchema:
    """Put after a pattern, which tells its reader little. `rule` is then the reason for any fault in the value."""
    return GetPydanticSchema(
        lambda kind, schema_of: core_schema.custom_error_schema(schema_of(kind), "rule", custom_error_message=rule)
    )


def reason_for(fault: ErrorDetails) -> str:
    """What follows the field's name."""
    reason = _REASONS.get(fault["type"], fault["msg"])
    for theirs, ours in _REWORDINGS.items():
        reason = re.sub(theirs, ours, reason)
    return reason
