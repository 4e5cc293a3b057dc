"""`llmjobs deploy`, `adopt`, `destroy` and `llmjobs secrets`"""

import os
import sys
from contextlib import suppress
from typing import Annotated

from typer import Argument, Option

from llmjobs_cli import extras
from llmjobs_cli.commands.dev import ConfigFile
from llmjobs_cli.commands.options import group
from llmjobs_cli.commands.provider_keys import read_key
from llmjobs_cli.errors import CommandError
from llmjobs_cli.terminal import note, say

secrets = group("Provider keys of a deployed stack, and its collector's headers.")


def deploy(
    config_file: ConfigFile = None,
    cdk_options: Annotated[list[str] | None, Argument(help="After `--`, options for the CDK.")] = None,
) -> None:
    """Create or update the stack in your AWS account. Run it in a checkout."""
    extras.require_cdk()

    from llmjobs.config import ConfigError
    from llmjobs_cli.deploy import steps

    if any(option.startswith("--profile") for option in cdk_options or []):
        raise CommandError("Set AWS_PROFILE instead of --profile, so that the keys go to the same account.")
    try:
        for line in steps.deploy(config_file, cdk_options or [], note):
            say(line)
    except ConfigError as error:
        raise CommandError(str(error)) from None


def adopt(config_file: ConfigFile = None) -> None:
    """Ready the table and bucket that stack.table and stack.bucket name. `deploy` does this by itself."""
    extras.require_aws()

    from llmjobs.config import ConfigError, load_config
    from llmjobs_cli.deploy import adoption
    from llmjobs_cli.deployment import aws_errors

    try:
        config = load_config(config_file, {})
    except ConfigError as error:
        raise CommandError(str(error)) from None
    if not (config.stack.table or config.stack.bucket):
        raise CommandError("The settings name nothing to adopt. Set stack.table, stack.bucket or both.")
    with aws_errors():
        adoption.adopt(config, note)


def destroy(
    stack: Annotated[str, Option(help="The stack's name.")],
    erase_data: Annotated[bool, Option("--erase-data", help="Also delete the table, bucket and KMS key.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Delete a stack. Its table and bucket, with every prompt and answer, stay unless you say otherwise."""
    extras.require_aws()

    from llmjobs_cli.deploy import teardown
    from llmjobs_cli.deployment import aws_errors, aws_session

    with aws_errors():
        storage = teardown.storage_of(stack)
        data = f"table {storage.table} and bucket {storage.bucket}"
        note(f"This deletes stack {stack} in {aws_session().region_name}: its API, functions, logs and secrets.")
        note(f"It also ERASES {data}." if erase_data else f"It keeps {data}, with every job, file and API key.")
        if not yes:
            note("Type the stack's name to go on:")
            if sys.stdin.readline().strip() != stack:
                raise CommandError("Nothing was deleted.")
        teardown.delete_stack(stack)
        if erase_data:
            teardown.erase_bucket(storage.bucket)
            teardown.erase_table(storage.table)
            if storage.kms_key:
                teardown.erase_kms_key(storage.kms_key)
                note(f"KMS deletes {storage.kms_key} in 30 days.")
            note("Deleted, with its data. DynamoDB keeps a system backup of the table for 35 days.")
        else:
            note("Deleted. To use its data again, deploy with these settings:")
            say(f'[stack]\ntable = "{storage.table}"\nbucket = "{storage.bucket}"')
            if storage.kms_key:
                say(f'other_kms_keys = ["{storage.kms_key}"]')


@secrets.command("set")
def set_secret(
    provider: Annotated[str, Argument(help="As named in llmjobs.toml, or traces.headers.")],
    stack: Annotated[str, Option(help="The stack's name.")] = "llmjobs",
    ask: Annotated[bool, Option("--ask", help="Ignore the variable: prompt, or read standard input.")] = False,
) -> None:
    """Store a key or headers, from the variable that api_key_env or headers_env names or else a hidden prompt."""
    extras.require_aws()

    from llmjobs.providers.registry import Providers
    from llmjobs_cli.deploy.provider_keys import checked_key, described, store_key
    from llmjobs_cli.deployment import aws_errors, deployed_config, service_for_stack

    known = deployed_config(stack).secrets
    if provider not in known:
        raise CommandError(f"Stack {stack} takes keys for: {', '.join(known) or 'none of its providers'}.")
    variable, address = known[provider]
    if not ask and os.environ.get(variable):
        source, text = variable, os.environ[variable]
    else:
        source, text = "the input", read_key(provider, None)
    with aws_errors():
        store_key(stack, provider, checked_key(provider, text, source), address)
    note(f"Stored the {described(provider)} from {source}, for {address} only.")
    override = None
    # Credentials that may rotate a secret need not be allowed to read the table.
    with suppress(CommandError), aws_errors():
        override = service_for_stack(stack).shared(Providers).catalog().providers.get(provider)
    if override and not override.settings.get("api_key_env"):
        note(f"It is not in use while {provider} is overridden. Rotate with `llmjobs providers put {provider} --key`.")
