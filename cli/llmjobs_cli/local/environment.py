"""The environment of the host's processes, in which every AWS call leads to the emulator."""

import os
import secrets
from collections.abc import Collection, Mapping
from pathlib import Path

from llmjobs import STACK_VARIABLE
from llmjobs.aws import layout
from llmjobs_cli.local.loopback import HOST

STACK = "llmjobs-local"
TABLE = BUCKET = STACK
REGION = "us-east-1"
ACCOUNT = "000000000000"
KMS_ALIAS = f"alias/{STACK}"
# Settings of the user's that a Lambda function would not see, and that could steer it elsewhere.
FOREIGN_PREFIXES = ("AWS_", "BOTO_", "OPENAI_", "OTEL_", "LLMJOBS_")


def queue_arn(queue: layout.QueueSpec) -> str:
    return f"arn:aws:sqs:{REGION}:{ACCOUNT}:{queue.name}"


def inherited(user: Mapping[str, str], key_variables: Collection[str]) -> dict[str, str]:
    """Proxies stay, since a provider may be behind one, but loopback never goes through them."""
    kept = {
        name: value
        for name, value in user.items()
        if not name.upper().startswith(FOREIGN_PREFIXES) and name not in key_variables
    }
    given = user.get("no_proxy") or user.get("NO_PROXY")
    direct = given if given == "*" else ",".join(filter(None, [given, HOST, "localhost"]))
    return kept | {"no_proxy": direct, "NO_PROXY": direct, "PYTHONUNBUFFERED": "1"}


def function_variables(emulator_url: str, config_file: Path) -> dict[str, str]:
    return {
        "AWS_ENDPOINT_URL": emulator_url,
        # No AWS account knows this key, and the emulator serves nobody who lacks it.
        "AWS_ACCESS_KEY_ID": f"LOCAL{secrets.token_hex(16).upper()}",
        "AWS_SECRET_ACCESS_KEY": "local",
        "AWS_REGION": REGION,
        "AWS_DEFAULT_REGION": REGION,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "BOTO_CONFIG": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        STACK_VARIABLE: STACK,
        layout.TABLE_VARIABLE: TABLE,
        layout.BUCKET_VARIABLE: BUCKET,
        layout.KMS_KEY_VARIABLE: KMS_ALIAS,
        layout.BATCH_ROLE_VARIABLE: f"arn:aws:iam::{ACCOUNT}:role/{STACK}",
        layout.CONFIG_VARIABLE: str(config_file),
        **layout.RUNTIME_VARIABLES,
    } | {queue.variable: f"{emulator_url}/{ACCOUNT}/{queue.name}" for queue in (*layout.QUEUES, layout.SPANS)}


def aws_cli_settings(variables: Mapping[str, str]) -> str:
    """A profile that leads to the emulator, whose port and key are new at each start."""
    settings = {
        "endpoint_url": variables["AWS_ENDPOINT_URL"],
        "aws_access_key_id": variables["AWS_ACCESS_KEY_ID"],
        "aws_secret_access_key": variables["AWS_SECRET_ACCESS_KEY"],
        "region": REGION,
    }
    return f"[profile {STACK}]\n" + "".join(f"{name} = {value}\n" for name, value in settings.items())


def emulator_variables(variables: Mapping[str, str], port: int, state: Path) -> dict[str, str]:
    """ministack obeys names as common as AUTH and USE_SSL, so it gets only what Python needs."""
    needed = ("AWS_", "PYTHON", "PATH", "LD_", "DYLD_", "LANG", "LC_", "TMPDIR")
    return {name: value for name, value in variables.items() if name.startswith(needed)} | {
        "MINISTACK_HOST": HOST,
        "GATEWAY_PORT": str(port),
        "PERSIST_STATE": "1",
        "STATE_DIR": str(state),
        "S3_PERSIST": "1",
        "S3_DATA_DIR": str(state / "s3"),
        "LOG_LEVEL": "WARNING",
    }
