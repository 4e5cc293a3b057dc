"""One handler of `llmjobs.handlers`, with its role and its own log group."""

from collections.abc import Mapping, Sequence

from aws_cdk import Acknowledgment, Aws, CfnCondition, Duration, Fn, RemovalPolicy, Validations
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from llmjobs.aws import layout
from llmjobs.aws.layout import QueueSpec
from llmjobs_infra import web_adapter
from llmjobs_infra.bundle import LAMBDA
from llmjobs_infra.outputs import pascal
from llmjobs_infra.surroundings import Network, Surroundings

_NETWORK_INTERFACES = [
    "CreateNetworkInterface",
    "DescribeNetworkInterfaces",
    "DescribeSubnets",
    "DeleteNetworkInterface",
    "AssignPrivateIpAddresses",
    "UnassignPrivateIpAddresses",
]


def log_group(scope: Construct, retention_days: int, name: str | None = None) -> logs.LogGroup:
    group = logs.LogGroup(scope, "Logs", log_group_name=name, removal_policy=RemovalPolicy.DESTROY)
    # The CDK takes only named periods; the settings allow just the numbers that CloudWatch does.
    resource = group.node.default_child
    assert isinstance(resource, logs.CfnLogGroup)
    resource.retention_in_days = retention_days
    return group


class Handler(Construct):
    def __init__(
        self,
        scope: Construct,
        name: str,
        *,
        code: lambda_.Code,
        environment: Mapping[str, str],
        memory_mb: int,
        timeout_seconds: int,
        log_retention_days: int,
        surroundings: Surroundings,
        role: iam.Role | None = None,
    ) -> None:
        """`role` is that of another function, for one that does the same work."""
        super().__init__(scope, pascal(name))
        self.name = name
        self.logs = log_group(self, log_retention_days)
        self.role = role or iam.Role(self, "Role", assumed_by=iam.ServicePrincipal("lambda.amazonaws.com"))
        if not role and (boundary := surroundings.permissions_boundary):
            policy = iam.ManagedPolicy.from_managed_policy_arn(self, "Boundary", boundary)
            iam.PermissionsBoundary.of(self.role).apply(policy)
        self.allow("logs", ["CreateLogStream", "PutLogEvents"], [self.logs.log_group_arn])
        is_quiet = name in layout.QUIET_FUNCTIONS
        self.function = lambda_.Function(
            self,
            "Function",
            description=f"llmjobs {name}",
            code=code,
            handler=f"llmjobs.handlers.{name}.handler",
            runtime=lambda_.Runtime(f"python{LAMBDA.python}", lambda_.RuntimeFamily.PYTHON, supports_inline_code=True),
            architecture=lambda_.Architecture.ARM_64,
            memory_size=memory_mb,
            timeout=Duration.seconds(timeout_seconds),
            environment={**environment, **layout.RUNTIME_VARIABLES},
            role=self.role,
            log_group=self.logs,
            # Only the JSON format has levels. Our lines are JSON already, so it leaves them unwrapped, as metrics need.
            logging_format=lambda_.LoggingFormat.JSON if is_quiet else lambda_.LoggingFormat.TEXT,
            system_log_level_v2=lambda_.SystemLogLevel.WARN if is_quiet else None,
            application_log_level_v2=lambda_.ApplicationLogLevel.INFO if is_quiet else None,
            tracing=lambda_.Tracing.ACTIVE if surroundings.tracing else None,
        )
        resource = self.function.node.default_child
        assert isinstance(resource, lambda_.CfnFunction)
        self._resource = resource
        if surroundings.network:
            self._join(surroundings.network)

    def allow(
        self,
        service: str,
        actions: Sequence[str],
        resources: Sequence[str],
        conditions: Mapping[str, object] | None = None,
    ) -> None:
        names = [f"{service}:{action}" for action in actions]
        self.role.add_to_policy(iam.PolicyStatement(actions=names, resources=resources, conditions=conditions))

    def allow_loops(self, where: CfnCondition) -> None:
        """Lambda would otherwise drop a message near its 16th hop. A job's expiry bounds the loop instead."""
        self._resource.add_property_override("RecursiveLoop", Fn.condition_if(where.logical_id, "Allow", Aws.NO_VALUE))

    def serve_through(self, layer: str, where: CfnCondition) -> None:
        """Run as a web server behind the Lambda Web Adapter, whose layer this is."""
        self._resource.handler = web_adapter.SCRIPT_NAME
        self._resource.add_property_override("Layers", Fn.condition_if(where.logical_id, [layer], Aws.NO_VALUE))
        for variable, value in web_adapter.VARIABLES.items():
            self.function.add_environment(variable, value)

    def lengthen(self, timeout_seconds: int, where: CfnCondition) -> None:
        usual = self._resource.timeout
        self._resource.add_property_override("Timeout", Fn.condition_if(where.logical_id, timeout_seconds, usual))
        reason = "Lambda allows 1,800 s in commercial regions. The CDK's rule is older than that."
        Validations.of(self._resource).acknowledge(Acknowledgment(id="CloudFormation-Validate::E3717", reason=reason))

    def _join(self, network: Network) -> None:
        self._resource.vpc_config = lambda_.CfnFunction.VpcConfigProperty(
            subnet_ids=list(network.subnets), security_group_ids=list(network.security_groups)
        )
        # Lambda needs these to attach the function. Only the function's own calls carry that key, so they are left out.
        self.allow("ec2", _NETWORK_INTERFACES, ["*"], {"Null": {"lambda:SourceFunctionArn": "true"}})

    def consume(self, queue: sqs.IQueue, spec: QueueSpec, *, concurrency: int) -> lambda_.EventSourceMapping:
        return lambda_.EventSourceMapping(
            self,
            pascal(spec.name),
            target=self.function,
            event_source_arn=queue.queue_arn,
            batch_size=spec.batch_size,
            max_concurrency=concurrency,
            report_batch_item_failures=True,
        )

    def run_every_minute(self) -> None:
        # The next run is the retry. Without these, runs would pile up behind an outage or a full quota.
        self.function.configure_async_invoke(retry_attempts=0, max_event_age=Duration.minutes(1))
        events.Rule(
            self,
            "Schedule",
            schedule=events.Schedule.rate(Duration.minutes(1)),
            targets=[targets.LambdaFunction(self.function)],
        )
