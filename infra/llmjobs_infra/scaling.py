"""The queue-depth alarm and the schedule that drive the scaler."""

from collections.abc import Mapping

from aws_cdk import Duration, Stack
from aws_cdk import aws_cloudwatch as cloudwatch
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_sqs as sqs
from aws_cdk.aws_cloudwatch_actions import LambdaAction
from constructs import Construct

from llmjobs.aws.layout import QueueSpec
from llmjobs.upkeep import scaler as policy
from llmjobs_infra.function import Handler


class Scaling(Construct):
    def __init__(
        self,
        scope: Construct,
        name: str,
        *,
        scaler: Handler,
        jobs: sqs.IQueue,
        mappings: Mapping[QueueSpec, lambda_.EventSourceMapping],
    ) -> None:
        super().__init__(scope, name)
        self.alarm_name = f"{Stack.of(self).stack_name}-queue-depth"
        cloudwatch.Alarm(
            self,
            "QueueDepth",
            alarm_name=self.alarm_name,
            alarm_description="Jobs are waiting, so the scaler adds workers. See docs/runbook.md#queue-depth",
            metric=jobs.metric_approximate_number_of_messages_visible(period=Duration.minutes(1), statistic="Maximum"),
            threshold=policy.BACKLOG_MESSAGES,
            evaluation_periods=1,
            treat_missing_data=cloudwatch.TreatMissingData.NOT_BREACHING,
        ).add_alarm_action(LambdaAction(scaler.function))
        for queue in policy.SCALED_QUEUES:
            scaler.function.add_environment(policy.mapping_variable(queue), mappings[queue].event_source_mapping_id)
        scaler.run_every_minute()
