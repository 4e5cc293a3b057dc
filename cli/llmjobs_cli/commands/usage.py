"""`llmjobs usage`"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from typer import Option

from llmjobs_cli.commands.options import AsJson, TenantOption, connect
from llmjobs_cli.errors import CommandError
from llmjobs_cli.terminal import note, say_csv, say_json, say_table

if TYPE_CHECKING:
    from llmjobs.tenants.schemas import UsageRow

SUMS = ("jobs", "calls", "input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens", "cost_usd")
# They come last, since programs may read the columns by their places.
LATER_SUMS = ("saved_usd", "own_key_cost_usd")


class Grouping(StrEnum):
    DAY = "day"
    TENANT = "tenant"
    MODEL = "model"
    PROVIDER = "provider"


def usage(
    by: Annotated[
        list[Grouping] | None, Option(help="Add up by this. Repeatable; by default day, tenant and model.")
    ] = None,
    by_tag: Annotated[
        str | None, Option(metavar="NAME", help="Add up by the values of this tag: alone, or within each --by.")
    ] = None,
    list_tags: Annotated[bool, Option("--list-tags", help="Only show the names that --by-tag can take.")] = False,
    tenant: TenantOption = None,
    start: Annotated[datetime | None, Option(formats=["%Y-%m-%d"], help="By default 30 days before the end.")] = None,
    end: Annotated[
        datetime | None, Option(formats=["%Y-%m-%d"], help="The last day, in UTC. By default today.")
    ] = None,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV for a spreadsheet.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show jobs, tokens and estimated cost. `incomplete` marks sums that lack a cost, or hold an estimate."""
    from llmjobs_cli.client.transport import given

    if as_csv and as_json:
        raise CommandError("Choose --csv or --json, not both.")
    usual = () if by_tag else (Grouping.DAY, Grouping.TENANT, Grouping.MODEL)
    names = [each.value for each in dict.fromkeys(by or usual)] + ["tag"] * bool(by_tag)
    period = given(tenant=tenant, start=start and start.date(), end=end and end.date())
    with connect() as client:
        if list_tags:
            _show(["name"], [[name] for name in client.usage.tags(**period)], as_csv=as_csv, as_json=as_json)
            return
        rows = client.usage.list(**period, by_provider=Grouping.PROVIDER in names, by_tag=by_tag)
        if by_tag and rows and not any(row.tag for row in rows):
            used = ", ".join(client.usage.tags(**period)) or "none"
            note(f"No work of these days has the tag {by_tag}. Tags in use: {used}.")
    if tenant and "tenant" not in names and any(row.tenant_erased_at for row in rows):
        names.append("tenant")
    _show([*names, *SUMS, "incomplete", *LATER_SUMS], _totals(rows, names), as_csv=as_csv, as_json=as_json)


def _show(headings: Sequence[str], rows: list[list[object]], *, as_csv: bool, as_json: bool) -> None:
    if as_json:
        for row in rows:
            say_json(dict(zip(headings, row, strict=True)))
    else:
        (say_csv if as_csv else say_table)(headings, rows)


def _totals(rows: "Sequence[UsageRow]", names: Sequence[str]) -> list[list[object]]:
    groups: defaultdict[tuple[str | None, ...], list[UsageRow]] = defaultdict(list)
    for row in rows:
        groups[tuple(_tenant_of(row) if name == "tenant" else getattr(row, name) for name in names)].append(row)
    return [
        [
            *key,
            *(_sum(members, name) for name in SUMS),
            any(row.incomplete for row in members),
            *(_sum(members, name) for name in LATER_SUMS),
        ]
        for key, members in sorted(groups.items(), key=lambda group: [name or "" for name in group[0]])
    ]


def _tenant_of(row: "UsageRow") -> str:
    """An earlier tenant of the same name has a bill of its own."""
    if row.tenant_erased_at is None:
        return row.tenant
    return f"{row.tenant} (erased {datetime.fromtimestamp(row.tenant_erased_at, UTC):%Y-%m-%d})"


def _sum(rows: "Sequence[UsageRow]", name: str) -> float | None:
    """What is unknown stays unknown, rather than becoming 0."""
    known: list[float] = [value for row in rows if (value := getattr(row, name)) is not None]
    return round(sum(known), 9) if known else None
