"""Alarms that call for an operator. Each has an entry in docs/runbook.md."""

from collections.abc import Sequence

from aws_cdk import Duration, Stack
from aws_cdk import aws_apigateway as rest
from aws_cdk import aws_apigatewayv2 as http
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_iam as iam
from aws_cdk import aws_sns as sns
from aws_cdk import aws_sqs as sqs
from aws_cdk.aws_cloudwatch_actions import SnsAction
from aws_cdk.aws_sns_subscriptions import EmailSubscription
from constructs import Construct

from llmjobs import limits
from llmjobs.aws import layout
from llmjobs_infra.function import Handler


def service_metric(scope: Construct, name: str, statistic: str = "Sum", minutes: int = 5) -> cloudwatch.Metric:
    """A metric that the functions write into their logs."""
    return cloudwatch.Metric(
        namespace="llmjobs",
        metric_name=name,
        dimensions_map={"Stack": Stack.of(scope).stack_name},
        statistic=statistic,
        period=Duration.minutes(minutes),
    )


def _table_metric(name: str, **dimensions: str) -> cloudwatch.Metric:
    return cloudwatch.Metric(namespace="AWS/DynamoDB", metric_name=name, dimensions_map=dimensions, statistic="Sum")


class Alarms(Construct):
    def __init__(
        self,
        scope: Construct,
        name: str,
        *,
        handlers: Sequence[Handler],
        api: http.HttpApi,
        streaming_api: rest.RestApi | None,
        table_name: str,
        webhooks: sqs.IQueue,
        email: str | None,
    ) -> None:
        super().__init__(scope, name)
        self.by_name: dict[str, cloudwatch.Alarm] = {}
        self.topic = sns.Topic(self, "Topic", enforce_ssl=True)
        # Requiring TLS replaces the topic's default policy, which is what let alarms publish.
        self.topic.add_to_resource_policy(
            iam.PolicyStatement(
                principals=[iam.ServicePrincipal("cloudwatch.amazonaws.com")],
                actions=["sns:Publish"],
                resources=[self.topic.topic_arn],
                conditions={"StringEquals": {"aws:SourceAccount": Stack.of(self).account}},
            )
        )
        if email:
            self.topic.add_subscription(EmailSubscription(email))

        self._add("dead-letters", "A message reached a dead-letter queue.", service_metric(self, "DeadLetters"), 1)
        oldest = service_metric(self, "OldestJobSeconds", "Maximum")
        self._add("old-backlog", "A job has been unfinished for an hour.", oldest, limits.HOUR)
        # A completed job counts 0 and a failed one 1, so the average is the share that failed.
        failed_share = service_metric(self, "JobsFailed", "Average", minutes=15)
        self._add("failure-rate", "A fifth of the jobs that ended in 15 minutes failed.", failed_share, 0.2)
        self._add("errors", "A function met an error that it did not expect.", service_metric(self, "Errors"), 1)
        # A move that keeps failing is tried every 15 minutes at least.
        stuck = service_metric(self, "StuckSteps", minutes=30)
        self._add("stuck-work", "Some work has failed three times in a row.", stuck, 1)
        refused = service_metric(self, "KeysRefused")
        self._add("refused-key", "A provider refuses one of the operator's keys.", refused, 1)
        for handler in handlers:
            crashes = handler.function.metric_errors(period=Duration.minutes(5))
            meaning = f"The {handler.name} function crashed, timed out or ran out of memory."
            self._add(f"{handler.name}-crashes", meaning, crashes, 1, entry="crashes")
            meaning = f"Lambda refused 5 invocations of the {handler.name} function in 5 minutes."
            self._add(f"{handler.name}-throttles", meaning, handler.function.metric_throttles(), 5, entry="throttles")
        throttles = {
            "read": _table_metric("ReadThrottleEvents", TableName=table_name),
            "write": _table_metric("WriteThrottleEvents", TableName=table_name),
            # An index that cannot keep up holds back the table's writes, and is counted apart.
            **{
                index.name: _table_metric(
                    "WriteThrottleEvents", TableName=table_name, GlobalSecondaryIndexName=index.name
                )
                for index in layout.INDEXES
            },
        }
        for part, metric in throttles.items():
            meaning = "DynamoDB throttled 25 reads or writes in 5 minutes."
            self._add(f"table-{part}-throttles", meaning, metric, 25, entry="table-throttles")
        refusals = api.metric_server_error(statistic="Sum", period=Duration.minutes(5))
        self._add("gateway-errors", "The gateway answered 5 requests with a 5xx in 5 minutes.", refusals, 5)
        if streaming_api:
            refusals = streaming_api.metric_server_error(statistic="Sum", period=Duration.minutes(5))
            meaning = "The streaming address answered 5 requests with a 5xx in 5 minutes."
            self._add("streaming-errors", meaning, refusals, 5, entry="gateway-errors")
        # A message's age may include its delay, which is 15 minutes at most.
        waited = webhooks.metric_approximate_age_of_oldest_message(period=Duration.minutes(5))
        self._add("old-delivery", "An event has waited 20 minutes for a sender.", waited, 20 * limits.MINUTE)
        sweeps = service_metric(self, "Sweeps", minutes=10)
        self._add("silent-sweeper", "No sweep has finished in 10 minutes.", sweeps, 1, when_below=True)

    def _add(
        self,
        name: str,
        meaning: str,
        metric: cloudwatch.Metric,
        threshold: float,
        *,
        entry: str | None = None,
        when_below: bool = False,
    ) -> None:
        compare, missing = cloudwatch.ComparisonOperator, cloudwatch.TreatMissingData
        alarm_name = f"{Stack.of(self).stack_name}-{name}"
        alarm = self.by_name[alarm_name] = cloudwatch.Alarm(
            self,
            name,
            alarm_name=alarm_name,
            alarm_description=f"{meaning} See docs/runbook.md#{entry or name}",
            metric=metric,
            threshold=threshold,
            evaluation_periods=1,
            comparison_operator=compare.LESS_THAN_THRESHOLD
            if when_below
            else compare.GREATER_THAN_OR_EQUAL_TO_THRESHOLD,
            treat_missing_data=missing.BREACHING if when_below else missing.NOT_BREACHING,
        )
        alarm.add_alarm_action(SnsAction(self.topic))
