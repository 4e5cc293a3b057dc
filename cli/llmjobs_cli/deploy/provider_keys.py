"""Provider keys and a collector's headers go straight to Secrets Manager, never through a template."""

from collections.abc import Mapping
from typing import NamedTuple

from botocore.exceptions import ClientError

from llmjobs.aws.layout import secret_name
from llmjobs.config import COLLECTOR_SECRET, Config, SecretUse
from llmjobs.providers.keys import KeyBinding, binding_key, is_bound, is_for, new_version
from llmjobs.traces import headers
from llmjobs_cli import deployment
from llmjobs_cli.deployment import aws_session
from llmjobs_cli.errors import CommandError


class SecretValue(NamedTuple):
    key: str
    version: str


def described(name: str) -> str:
    return "headers of the collector" if name == COLLECTOR_SECRET else f"key of {name}"


def checked_key(name: str, text: str, source: str) -> str:
    key = text.strip()
    if name == COLLECTOR_SECRET:
        if not headers.parse_headers(key):
            raise CommandError(f"There are no headers in {source}: {headers.FORMAT}.")
    elif not key or not key.isascii() or not key.isprintable() or " " in key:
        raise CommandError(f"There is no key in {source}: a key is one word of ASCII characters.")
    return key


def stored_key(stack: str, provider: str) -> SecretValue | None:
    secrets = aws_session().client("secretsmanager")
    try:
        secret = secrets.get_secret_value(SecretId=secret_name(stack, provider))
    except secrets.exceptions.ResourceNotFoundException:
        # Also the answer for a secret that exists but has no value yet.
        return None
    return SecretValue(key, secret["VersionId"]) if (key := secret.get("SecretString")) else None


def store_key(stack: str, provider: str, key: str, address: str) -> None:
    aws_session().client("secretsmanager").put_secret_value(
        SecretId=secret_name(stack, provider), SecretString=key, ClientRequestToken=new_version(address)
    )


def _may_go_to(stack: str, provider: str, version: str, address: str) -> bool:
    if is_bound(version):
        return is_for(version, address)
    first_use = deployment.service_for_stack(stack).table.get(KeyBinding, binding_key(provider, version))
    return first_use is None or is_for(first_use.prefix, address)


def bind_keys(config: Config, deployed: Config) -> None:
    """Binds each key that is not yet bound to the address that it has now, before a deploy can change that."""
    for name, old in deployed.all_providers.items():
        stored = stored_key(config.stack.name, name) if old.api_key_env else None
        if stored and not is_bound(stored.version) and _may_go_to(config.stack.name, name, stored.version, old.address):
            try:
                store_key(config.stack.name, name, stored.key, old.address)
            except ClientError:
                # A deploy that moves no provider needs no right to write secrets.
                if config.all_providers.get(name, old).address != old.address:
                    raise


def usable_stored_keys(config: Config, deployed: Config | None) -> dict[str, str]:
    """A key stored for one address is not for another, so it counts only while that address stays."""
    before = deployed.secrets if deployed else {}
    return {
        name: stored.key
        for name, use in _needed(config).items()
        if name in before and before[name].address == use.address
        if (stored := stored_key(config.stack.name, name))
        if _may_go_to(config.stack.name, name, stored.version, use.address)
    }


def _needed(config: Config) -> dict[str, SecretUse]:
    return {name: use for name, use in config.secrets.items() if name not in config.retired_providers}


def keys_to_store(config: Config, stored: Mapping[str, str], environment: Mapping[str, str]) -> dict[str, str]:
    """A stored key wins over the shell's, which may be stale or someone's own."""
    needed = {name: use.variable for name, use in _needed(config).items() if name not in stored}
    for name, variable in needed.items():
        if not environment.get(variable):
            raise CommandError(f"Set {variable} to the {described(name)}. Nothing was deployed.")
    return {name: checked_key(name, environment[variable], variable) for name, variable in needed.items()}
