"""`llmjobs audit`"""

from itertools import islice
from typing import TYPE_CHECKING, Annotated

from typer import Option

from llmjobs_cli.commands.options import AsJson, Limit, Since, Until, connect
from llmjobs_cli.terminal import moment, say_records

if TYPE_CHECKING:
    from llmjobs.audit.schemas import AuditEntryView


def audit(
    key: Annotated[str | None, Option(metavar="ID", help="Only what this key did.")] = None,
    tenant: Annotated[str | None, Option(help="Only what this tenant did, or was done to it.")] = None,
    subject: Annotated[str | None, Option(metavar="ID", help="Only what was done to this thing.")] = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = 20,
    as_json: AsJson = False,
) -> None:
    """Show which key changed or erased what, newest first. Needs an admin key."""
    with connect() as client:
        entries = client.audit_log.list(concerns=tenant, created_after=since, created_before=until)
        chosen = (each for each in entries if key in (None, each.key_id) and _is_about(each, subject))
        say_records(islice(chosen, limit or None), as_json, _row)


def _is_about(entry: "AuditEntryView", subject: str | None) -> bool:
    """A tenant's key for a provider is named TENANT/PROVIDER, and is found by either."""
    return subject in (None, entry.subject, *(entry.subject or "").split("/"))


def _row(entry: "AuditEntryView") -> dict[str, object]:
    return {
        "time": moment(entry.created_at),
        "key": entry.key_id,
        "tenant": f"{entry.tenant} for {entry.acted_for}" if entry.acted_for else entry.tenant,
        "action": entry.summary + ("" if entry.confirmed else " (unconfirmed)"),
        "done_to": ", ".join(entry.done_to),
        "fields": ", ".join(entry.fields),
    }
