"""What the commands that talk to a service share."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, BadParameter, Option, Typer

if TYPE_CHECKING:
    from llmjobs_cli.client import Client

JobId = Annotated[str, Argument(help="The job's id.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON, one object a line.")]
TenantOption = Annotated[str | None, Option("--tenant", help="Another tenant than the key's own; needs an admin key.")]
BatchOption = Annotated[str | None, Option("--batch", metavar="ID", help="Only the jobs of this batch's lines.")]
PriorityOption = Annotated[
    Literal["urgent", "normal", "economy"] | None,
    Option("--priority", help="Urgent goes first; economy may take hours and cost less. By default, the tenant's."),
]
ReferenceOption = Annotated[str | None, Option("--reference", help="Your own id, to find it by later.")]
ReuseOption = Annotated[
    bool | None, Option("--reuse", help="Take the answers that were paid for already, and keep new ones for reuse.")
]
TagsOption = Annotated[
    list[str] | None, Option("--tag", metavar="NAME=VALUE", help="To group usage by later. Repeatable.")
]
WithReference = Annotated[str | None, Option("--reference", help="Only those that were given this id of yours.")]
Limit = Annotated[int, Option(min=0, help="Show at most this many; 0 shows all.")]
WithStatus = Annotated[Literal["queued", "in_progress", "completed", "failed", "cancelled"] | None, Option()]

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


def group(description: str) -> Typer:
    return Typer(help=description, no_args_is_help=True)


def connect() -> "Client":
    from llmjobs_cli.client import Client

    return Client()


def tags_in(pairs: list[str] | None) -> dict[str, str] | None:
    from llmjobs.tags.shapes import tags_of

    try:
        return tags_of(pairs) if pairs else None
    except ValueError as error:
        raise BadParameter(str(error), param_hint="--tag") from None


def with_tags(body: dict[str, Any], pairs: list[str] | None) -> dict[str, Any]:
    """A request from a file, with those of `--tag` added. The service refuses any that are no object."""
    own, tags = body.get("tags", {}), tags_in(pairs)
    return body | {"tags": own | tags} if tags and isinstance(own, dict) else body


def span_seconds(text: str) -> int:
    """Read a length of time such as 90m."""
    if not (text[:-1].isdecimal() and text[-1] in _UNIT_SECONDS):
        raise BadParameter("use a number and a unit, such as 90s, 30m, 12h or 7d")
    return int(text[:-1]) * _UNIT_SECONDS[text[-1]]


def unix_time(text: str) -> int:
    """Read an age such as 90m, Unix seconds, or an ISO 8601 time, which is UTC unless it says otherwise."""
    if text[:-1].isdecimal() and text[-1] in _UNIT_SECONDS:
        return max(0, int(datetime.now(UTC).timestamp()) - span_seconds(text))
    # Fewer digits are more likely a date without its dashes.
    if text.isdecimal() and len(text) > 8:
        return int(text)
    try:
        given = datetime.fromisoformat(text)
    except ValueError:
        raise BadParameter("use an age (30m, 2h, 7d), a time (2026-05-01T09:30) or Unix seconds") from None
    return int(given.replace(tzinfo=given.tzinfo or UTC).timestamp())


Since = Annotated[
    int | None, Option(parser=unix_time, metavar="TIME", help="Created since: an age (2h, 7d) or a time in UTC.")
]
Until = Annotated[int | None, Option(parser=unix_time, metavar="TIME", help="Created before: an age or a time.")]
