"""`llmjobs keys`"""

import sys
import time
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from llmjobs_cli import extras
from llmjobs_cli.commands.erasures import Yes, ask_first
from llmjobs_cli.commands.options import AsJson, TenantOption, connect, group, span_seconds
from llmjobs_cli.errors import CommandError
from llmjobs_cli.terminal import moment, note, say, say_json, say_records

if TYPE_CHECKING:
    from llmjobs.tenants.schemas import CreatedKey, KeyView
    from llmjobs_cli.client.keys import Keys

app = group("API keys. Needs an admin key, or --stack for the first one.")

Role = Literal["member", "admin"]
_LAST_ADMIN = (
    "This is the last admin key. Another can then be made only with AWS credentials: llmjobs keys create --stack NAME."
)


@app.command()
def create(
    tenant: Annotated[str | None, Option(help="By default your own; with --stack, `default`.")] = None,
    role: Annotated[Role | None, Option(help="By default member; with --stack and no --tenant, admin.")] = None,
    name: Annotated[str | None, Option(help="A note on what the key is for.")] = None,
    expires_in: Annotated[
        int | None, Option(parser=span_seconds, metavar="TIME", help="Such as 12h or 90d. By default, never.")
    ] = None,
    stack: Annotated[str | None, Option(help="Use your AWS credentials and this stack, not an API key.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a key and print it. It cannot be shown again."""
    if stack:
        made = _create_in_stack(stack, tenant or "default", role or ("member" if tenant else "admin"), name, expires_in)
    else:
        with connect() as client:
            made = client.keys.create(tenant=tenant, role=role, name=name, expires_in_seconds=expires_in)
    if as_json:
        say_json(made)
    else:
        note(f"Made {made.id}: {made.role} of tenant {made.tenant}. The key cannot be shown again.")
        say(made.key)


@app.command("list")
def list_keys(tenant: TenantOption = None, as_json: AsJson = False) -> None:
    """List keys, newest first, expired and revoked ones included."""
    with connect() as client:
        say_records(client.keys.list(tenant=tenant), as_json, _row)


@app.command()
def revoke(
    key_id: Annotated[str, Argument(help="The id that `keys list` shows.")], yes: Yes = False, as_json: AsJson = False
) -> None:
    """Revoke a key. It stops working within 30 s."""
    with connect() as client:
        if _is_last_admin(client.keys, key_id):
            note(_LAST_ADMIN)
            if sys.stdin.isatty() and not yes:
                ask_first("This revokes it.")
        revoked = client.keys.revoke(key_id)
    say_records([revoked], as_json, _row)
    if revoked.schedules and not as_json:
        note(f"These schedules, which it made or changed, are not stopped: {', '.join(revoked.schedules)}")
        note("If the key leaked, check each with `llmjobs schedules get ID`, and pause or delete it.")


def _is_last_admin(keys: "Keys", key_id: str) -> bool:
    # Any other admin key leaves the caller's.
    if keys.own().id != key_id:
        return False
    admins = (key for key in keys.list() if key.role == "admin" and key.id != key_id and not key.revoked_at)
    return all(key.expires_at and key.expires_at <= time.time() for key in admins)


def _create_in_stack(stack: str, tenant: str, role: Role, name: str | None, expires_in: int | None) -> "CreatedKey":
    extras.require_aws()

    from llmjobs.errors import RequestError
    from llmjobs.shapes import validate
    from llmjobs.tenants.keys import created_key
    from llmjobs.tenants.schemas import KeyRequest
    from llmjobs_cli.deploy.api_keys import create_with_credentials
    from llmjobs_cli.deployment import aws_errors, service_for_stack

    try:
        validate(KeyRequest, {"tenant": tenant, "name": name, "expires_in_seconds": expires_in})
    except RequestError as error:
        raise CommandError(f"--{error.message.replace('expires_in_seconds', 'expires-in')}") from None
    with aws_errors():
        service = service_for_stack(stack)
        return created_key(service.table, create_with_credentials(service, tenant, role, name, expires_in))


def _row(key: "KeyView") -> dict[str, object]:
    times = {"created": moment(key.created_at), "expires": moment(key.expires_at), "revoked": moment(key.revoked_at)}
    return {"id": key.id, "tenant": key.tenant, "role": key.role, "name": key.name, "ends_in": key.hint, **times}
