"""What a company's account brings to the service. Every part is optional, and named by its ARN or id."""

from collections.abc import Sequence
from dataclasses import dataclass

from aws_cdk import Stack
from constructs import Construct

from llmjobs.config import Stack as StackSettings


@dataclass(frozen=True)
class Network:
    subnets: Sequence[str]
    security_groups: Sequence[str]


@dataclass(frozen=True)
class Surroundings:
    kms_key: str | None
    network: Network | None
    event_bus: str | None
    permissions_boundary: str | None
    tracing: bool


def from_settings(scope: Construct, settings: StackSettings) -> Surroundings:
    def arn(given: str | None, service: str, resource: str, region: str | None = None) -> str | None:
        if given is None or given.startswith("arn:"):
            return given
        return Stack.of(scope).format_arn(service=service, region=region, resource=resource, resource_name=given)

    return Surroundings(
        kms_key=settings.kms_key,
        network=Network(settings.vpc.subnets, settings.vpc.security_groups) if settings.vpc else None,
        event_bus=arn(settings.event_bus, "events", "event-bus"),
        permissions_boundary=arn(settings.permissions_boundary, "iam", "policy", region=""),
        tracing=settings.tracing,
    )
