"""From AWS credentials and a provider's key to a URL and a first API key."""

import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from botocore.exceptions import ClientError

from llmjobs.aws.table import Table
from llmjobs.clock import Clock
from llmjobs.config import Config, load_config
from llmjobs_cli import deployment
from llmjobs_cli.deploy import adoption, provider_keys, retiring, stored_settings, teardown
from llmjobs_cli.deploy.api_keys import create_with_credentials
from llmjobs_cli.deploy.bootstrap import DEFAULT_QUALIFIER, existing_qualifier
from llmjobs_cli.deploy.cdk import Cdk
from llmjobs_cli.errors import CommandError
from llmjobs_infra import outputs, web_adapter
from llmjobs_infra.settings import load_stack_config, unrecorded_provider

Say = Callable[[str], None]


@deployment.aws_errors()
def deploy(config_file: Path | None, cdk_options: Sequence[str], say: Say) -> list[str]:
    """Returns the lines that point a shell at the service."""
    cdk = Cdk([*(["--context", f"config={config_file.absolute()}"] if config_file else []), *cdk_options])
    _record_provider(config_file, say)
    config = load_stack_config(config_file, os.environ)
    name, session = config.stack.name, deployment.aws_session()
    account = session.client("sts").get_caller_identity()["Account"]
    deployed = deployment.deployed_config(name) if deployment.find_outputs(name) else None
    if deployed and not load_config(config_file, {}).providers:
        _refuse_to_replace_providers(deployed, config)
    if deployed:
        adoption.refuse_to_let_go(deployed, config)
    stored = provider_keys.usable_stored_keys(config, deployed)
    new_keys = provider_keys.keys_to_store(config, stored, os.environ)
    qualifier = existing_qualifier(config.stack.bootstrap_qualifier or cdk.named_qualifier)
    retired = retiring.providers_to_retire(deployment.service_for_stack(name), config, say) if deployed else {}
    adoption.adopt(config, say)
    _check_stored_settings(deployed, config, say)
    can_stream = _can_stream(config, say)
    if deployed:
        provider_keys.bind_keys(config, deployed)

    say(f"Deploying stack {name} to account {account} in {session.region_name}.")
    if qualifier is None:
        cdk.bootstrap(account)
    try:
        cdk.deploy(qualifier or DEFAULT_QUALIFIER, retired, can_stream=can_stream)
    except CommandError:
        if table := teardown.remove_table_of_failed_deploy(name):
            say(f"Removed {table}, the empty table that this deploy left behind.")
        raise

    for secret, key in new_keys.items():
        provider_keys.store_key(name, secret, key, config.secrets[secret].address)
        say(f"Stored the {provider_keys.described(secret)}.")
    for secret, key in stored.items():
        variable, kept = config.secrets[secret].variable, provider_keys.described(secret)
        if os.environ.get(variable, key).strip() != key:
            say(f"Kept the stored {kept}. To use {variable}: llmjobs secrets set {secret} --stack {name}")
    _fit_to_quota(config, say)

    found = deployment.stack_outputs(name)
    if config.stack.domain:
        say(f"To use {config.stack.domain.name}, point it at {found[outputs.DOMAIN_TARGET]} with a CNAME or an alias.")
    if streaming_url := found.get(outputs.STREAMING_URL):
        say(f"Address for SDKs, which streams: {streaming_url} (OpenAI's add /v1)")
    elif config.stack.streaming and can_stream:
        say(f"There is no streaming address in {session.region_name}, so an SDK's stream arrives all at once.")
    exports = {"LLMJOBS_URL": found[outputs.URL]}
    if deployed:
        say(f"Your API keys still work. For another: llmjobs keys create --stack {name}")
    else:
        exports["LLMJOBS_API_KEY"] = create_with_credentials(deployment.service_for_stack(name), "default", "admin").key
        say("Save this admin key of tenant default. It is shown only once.")
    return [f"export {variable}={shlex.quote(value)}" for variable, value in exports.items()]


def _record_provider(config_file: Path | None, say: Say) -> None:
    """An existing file is the user's to edit; loading it says what to add."""
    file = Path("llmjobs.toml")
    if not config_file and not file.exists() and (section := unrecorded_provider(None, os.environ)):
        file.write_text(section, "utf-8")
        say(f"Wrote OPENAI_BASE_URL to {file}, so that later deploys use the same provider. Keep that file.")


def _refuse_to_replace_providers(deployed: Config, default: Config) -> None:
    if deployed.providers != default.providers:
        raise CommandError(
            f"Stack {default.stack.name} has providers ({', '.join(deployed.providers)}) from a settings file, but "
            "none is named here. Restore llmjobs.toml, or pass --config. Nothing was deployed."
        )


def _check_stored_settings(deployed: Config | None, config: Config, say: Say) -> None:
    found = deployment.find_outputs(config.stack.name)
    if name := config.stack.table or found.get(outputs.TABLE):
        table = Table(deployment.aws_session().client("dynamodb"), name, Clock())
        stored_settings.check_kms_keys(table, [found.get(outputs.KMS_KEY, ""), *config.stack.other_kms_keys])
        stored_settings.check(table, deployed, config, say)


def _can_stream(config: Config, say: Say) -> bool:
    """A company's policy may forbid another account's layer, which would fail the whole deploy."""
    session = deployment.aws_session()
    is_wanted = config.stack.streaming and session.region_name in web_adapter.REGIONS
    # An address that is in use is never taken away on the word of credentials that may merely be narrow.
    if not is_wanted or outputs.STREAMING_URL in deployment.find_outputs(config.stack.name):
        return True
    layer = web_adapter.layer_arn(session.region_name)
    try:
        session.client("lambda").get_layer_version_by_arn(Arn=layer)
    except ClientError as error:
        code = error.response["Error"]["Code"]
        say(f"Leaving out the streaming address: lambda:GetLayerVersion on {layer} gave {code}.")
        return False
    return True


def _fit_to_quota(config: Config, say: Say) -> None:
    try:
        workers = deployment.invoke(config.stack.name, "scaler")["workers"]
    except CommandError as error:
        # The first key must still be shown, and the schedule tries again in a minute.
        say(str(error))
        return
    if workers < config.workers.resting_concurrency:
        say(f"This account's Lambda concurrency quota leaves room for {workers} workers. Service Quotas can raise it.")
