"""A deployed stack, as AWS credentials show it."""

from functools import cached_property
from typing import Any, Literal

from llmjobs.service import Service
from llmjobs_cli import deployment


class Stack:
    """Each part is fetched when a check first needs it, so a missing permission stops only those checks."""

    def __init__(self, name: str) -> None:
        self.name = name

    @cached_property
    def outputs(self) -> dict[str, str]:
        return deployment.stack_outputs(self.name)

    @cached_property
    def service(self) -> Service:
        return deployment.service_for_stack(self.name)

    def invoke(self, function: str) -> dict[str, Any]:
        return deployment.invoke(self.name, function)

    def client(self, name: Literal["lambda", "cloudwatch", "sns", "dynamodb", "events"]) -> Any:
        session: Any = deployment.aws_session()
        return session.client(name)
