"""Tags as callers give them."""

import re
from collections.abc import Iterable
from typing import Annotated
from urllib.parse import unquote

from pydantic import AfterValidator, Field

from llmjobs import limits
from llmjobs.errors import InvalidField

TAGS_HEADER = "x-llmjobs-tags"
# In the place of the values that are past a limit. No real value is in parentheses.
OTHER = "(other)"


def _name(name: str) -> str:
    if len(name) > limits.TAG_CHARS or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]*", name):
        raise ValueError(
            f"a tag's name has up to {limits.TAG_CHARS} letters, digits, dots, hyphens and underscores, "
            "and begins with a letter or a digit"
        )
    return name


def _value(name: str, value: str) -> str:
    if not 0 < len(value) <= limits.TAG_CHARS or re.search(r"[\x00-\x1f\x7f]", value):
        raise ValueError(f"the value of {name} must be one line of 1 to {limits.TAG_CHARS} characters")
    if value.startswith("(") and value.endswith(")"):
        raise ValueError(f"the value of {name} cannot be in parentheses, which usage keeps for rows such as {OTHER}")
    return value


def _checked(tags: dict[str, str]) -> dict[str, str]:
    if len(tags) > limits.TAGS:
        raise ValueError(f"there may be {limits.TAGS} tags at most, and there are {len(tags):,}")
    return {_name(name): _value(name, value.strip()) for name, value in tags.items()}


TagName = Annotated[str, AfterValidator(_name)]
Tags = Annotated[
    dict[str, str],
    AfterValidator(_checked),
    Field(description=f"Up to {limits.TAGS} names and values to group usage by. The header `{TAGS_HEADER}` adds some."),
]


def tags_of(pairs: Iterable[str]) -> dict[str, str]:
    """From texts of the form NAME=VALUE. Raises ValueError."""
    tags: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = map(str.strip, pair.partition("="))
        if not equals:
            raise ValueError("each tag must be written as NAME=VALUE")
        if tags.setdefault(_name(name), value) != value:
            raise ValueError(f"{name} is given twice, with different values")
    return _checked(tags)


def tags_in_header(header: str) -> dict[str, str]:
    """A comma in a value, or what is not ASCII, is escaped as in a URL."""
    try:
        if not header.isascii():
            raise ValueError("what is not ASCII must be escaped as in a URL")
        return tags_of(unquote(pair, errors="strict") for pair in header.split(",") if pair.strip())
    except UnicodeDecodeError:
        raise InvalidField(TAGS_HEADER, "has an escape that is not UTF-8. Write a percent sign as %25") from None
    except ValueError as error:
        raise InvalidField(TAGS_HEADER, str(error)) from None
