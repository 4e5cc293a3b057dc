"""A deployed stack, reached with the user's own AWS credentials."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import boto3
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

from llmjobs import STACK_VARIABLE
from llmjobs.aws import layout
from llmjobs.config import Config
from llmjobs.service import Service
from llmjobs_cli.errors import CommandError
from llmjobs_infra import outputs

if TYPE_CHECKING:
    from mypy_boto3_cloudformation.type_defs import StackTypeDef


@contextmanager
def aws_errors() -> Iterator[None]:
    """Report what AWS refused without a traceback."""
    try:
        yield
    except NoCredentialsError:
        raise CommandError("No AWS credentials were found. Set AWS_PROFILE, or run `aws configure`.") from None
    except (BotoCoreError, ClientError) as error:
        raise CommandError(f"AWS: {error}") from None


def aws_session() -> boto3.Session:
    """AWS_REGION comes first, as it does for the CDK."""
    session = boto3.Session(region_name=os.environ.get("AWS_REGION") or None)
    if not session.region_name:
        raise CommandError("No AWS region is set. Set AWS_REGION, for example to us-east-1.")
    return session


def find_stack(name: str) -> "StackTypeDef | None":
    try:
        return aws_session().client("cloudformation").describe_stacks(StackName=name)["Stacks"][0]
    except ClientError as error:
        if "does not exist" in str(error):
            return None
        raise


def find_outputs(name: str) -> dict[str, str]:
    """Empty when the stack does not exist, or was never created successfully."""
    if not (stack := find_stack(name)):
        return {}
    found = {output["OutputKey"]: output["OutputValue"] for output in stack.get("Outputs", [])}
    if outputs.PREFIX + outputs.function("worker") in found:
        return {
            key.removeprefix(outputs.PREFIX): value for key, value in found.items() if key.startswith(outputs.PREFIX)
        }
    return found


@aws_errors()
def stack_outputs(name: str) -> dict[str, str]:
    """The keys are in `llmjobs_infra.outputs`."""
    found = find_outputs(name)
    if outputs.function("worker") not in found:
        raise CommandError(
            f"There is no deployed llmjobs stack named {name} in {aws_session().region_name}. "
            "Check the name, AWS_REGION and AWS_PROFILE."
        )
    return found


@aws_errors()
def deployed_config(name: str) -> Config:
    stack_outputs(name)
    template: Any = aws_session().client("cloudformation").get_template(StackName=name)["TemplateBody"]
    return Config.model_validate_json(template["Metadata"][outputs.CONFIG_METADATA])


@aws_errors()
def service_for_stack(name: str) -> Service:
    """Use it within `aws_errors()`."""
    found = stack_outputs(name)
    environment = {
        "AWS_REGION": aws_session().region_name,
        STACK_VARIABLE: name,
        layout.TABLE_VARIABLE: found[outputs.TABLE],
        layout.BUCKET_VARIABLE: found[outputs.BUCKET],
        layout.BATCH_ROLE_VARIABLE: found.get(outputs.BATCH_ROLE, ""),
        # A stack that has not been upgraded yet may lack a queue.
        **{spec.variable: found[outputs.queue(spec)] for spec in layout.QUEUES if outputs.queue(spec) in found},
    }
    return Service(environment, deployed_config(name))


@aws_errors()
def invoke(stack: str, function: str) -> dict[str, Any]:
    """Run the sweeper, the scaler or the tracer now, and return its answer."""
    name = stack_outputs(stack)[outputs.function(function)]
    reply = aws_session().client("lambda").invoke(FunctionName=name, Payload=b"{}")
    answer: dict[str, Any] = json.load(reply["Payload"])
    if "FunctionError" in reply:
        raise CommandError(f"The {function} failed with {answer.get('errorMessage')}. See the logs of {name}.")
    return answer
