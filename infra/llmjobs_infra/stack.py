"""The stack that `llmjobs deploy` makes."""

from aws_cdk import DefaultStackSynthesizer, Stack
from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from llmjobs.config import Config
from llmjobs_infra.construct import WHOLE_STACK, LlmJobs


class JobService(Stack):
    def __init__(self, scope: Construct, *, config: Config, code: lambda_.Code | None = None) -> None:
        super().__init__(
            scope,
            config.stack.name,
            description="llmjobs: durable jobs for LLM calls",
            synthesizer=DefaultStackSynthesizer(qualifier=config.stack.bootstrap_qualifier),
        )
        LlmJobs(self, WHOLE_STACK, settings=config, code=code)
