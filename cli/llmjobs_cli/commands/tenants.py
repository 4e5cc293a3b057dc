"""`llmjobs tenants`"""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from llmjobs_cli.commands import erasures
from llmjobs_cli.commands.options import AsJson, connect, group
from llmjobs_cli.errors import CommandError
from llmjobs_cli.terminal import say_records

if TYPE_CHECKING:
    from llmjobs.tenants.schemas import TenantView

app = group("Tenants and their limits. Changes need an admin key.")

Name = Annotated[str, Argument(help="The tenant's name.")]
SETTINGS = Argument(
    metavar="NAME=VALUE...",
    help="allowed_models=A,B, max_unfinished_jobs=N, max_in_flight=N, requests_per_minute=N, "
    "tokens_per_minute=N, monthly_budget_usd=N, retention_days=N, default_priority=urgent|normal|economy. "
    "The value `none` removes a limit.",
)


@app.command()
def create(name: Name, settings: Annotated[list[str] | None, SETTINGS] = None, as_json: AsJson = False) -> None:
    """Make a tenant."""
    with connect() as client:
        say_records([client.tenants.create(name, **_parsed(settings or []))], as_json, _row)


@app.command("list")
def list_tenants(as_json: AsJson = False) -> None:
    """List tenants, with their limits and this month's spend."""
    with connect() as client:
        say_records(client.tenants.list(), as_json, _row)


@app.command("set")
def change(name: Name, settings: Annotated[list[str], SETTINGS], as_json: AsJson = False) -> None:
    """Change some of a tenant's limits."""
    with connect() as client:
        say_records([client.tenants.update(name, **_parsed(settings))], as_json, _row)


@app.command()
def pause(name: Name, as_json: AsJson = False) -> None:
    """Start no more of a tenant's calls. Its jobs are still accepted, and wait."""
    with connect() as client:
        say_records([client.tenants.pause(name)], as_json, _row)


@app.command()
def resume(name: Name, as_json: AsJson = False) -> None:
    """Let a tenant's calls start again."""
    with connect() as client:
        say_records([client.tenants.resume(name)], as_json, _row)


@app.command()
def delete(name: Name, yes: erasures.Yes = False, wait: erasures.Wait = False, as_json: AsJson = False) -> None:
    """Stop a tenant's keys and work, and erase all that it has stored. Its usage totals stay."""
    with connect() as client:
        if not yes and not client.tenants.get(name).erasure_id:
            warning = f"This stops the keys and work of {name}, and erases its jobs, batches, files and webhooks."
            erasures.ask_first(warning, answer=name)
        erasures.show_erasure(client, client.tenants.delete(name), wait=wait, as_json=as_json)


def _parsed(words: list[str]) -> dict[str, Any]:
    from pydantic import ValidationError

    from llmjobs.tenants.schemas import TenantSettings
    from llmjobs.wording import reason_for

    settings: dict[str, object] = {}
    for word in words:
        name, _, text = word.partition("=")
        name = name.replace("-", "_")
        if not text or name not in TenantSettings.model_fields:
            raise CommandError(f"{word}: write NAME=VALUE, with one of {', '.join(TenantSettings.model_fields)}.")
        value = [each.strip() for each in text.split(",")] if name == "allowed_models" else text
        if name == "allowed_models" and (joined := next((each for each in value if " " in each), None)):
            raise CommandError(f'{name}: "{joined}" looks like several names. Put a comma between them.')
        settings[name] = None if text.lower() == "none" else value
    try:
        return TenantSettings.model_validate(settings, strict=False).model_dump(exclude_unset=True)
    except ValidationError as error:
        fault = error.errors()[0]
        raise CommandError(f"{fault['loc'][0]}: {reason_for(fault)}") from None


def _row(tenant: "TenantView") -> dict[str, object]:
    return {
        "name": tenant.id,
        "paused": "being erased" if tenant.erasure_id else tenant.paused,
        "spent_usd": f"{tenant.spent_this_month_usd:.2f}",
        "budget_usd": tenant.monthly_budget_usd,
        "max_unfinished": tenant.max_unfinished_jobs,
        "max_in_flight": tenant.max_in_flight,
        "requests_per_minute": tenant.requests_per_minute,
        "tokens_per_minute": tenant.tokens_per_minute,
        "retention_days": tenant.retention_days,
        "priority": tenant.default_priority,
        "models": "any" if tenant.allowed_models is None else ",".join(tenant.allowed_models),
    }
