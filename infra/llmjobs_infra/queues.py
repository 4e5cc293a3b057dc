"""The queues that `layout` describes."""

from collections.abc import Sequence

from aws_cdk import Duration
from aws_cdk import aws_kms as kms
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from llmjobs.aws import layout
from llmjobs.aws.layout import QueueSpec
from llmjobs_infra.outputs import pascal


class Queues(Construct):
    def __init__(self, scope: Construct, name: str, *, specs: Sequence[QueueSpec], key: kms.IKey | None) -> None:
        super().__init__(scope, name)
        self.by_spec: dict[QueueSpec, sqs.Queue] = {}
        for spec in specs:
            redrive = None
            if spec.dead_letters:
                redrive = sqs.DeadLetterQueue(
                    queue=self.by_spec[spec.dead_letters], max_receive_count=layout.MAX_RECEIVES
                )
            self.by_spec[spec] = sqs.Queue(
                self,
                pascal(spec.name),
                visibility_timeout=Duration.seconds(spec.visibility_seconds),
                retention_period=Duration.seconds(spec.retention_seconds),
                dead_letter_queue=redrive,
                encryption=sqs.QueueEncryption.KMS if key else sqs.QueueEncryption.SQS_MANAGED,
                encryption_master_key=key,
                enforce_ssl=True,
            )

    def arns(self, *specs: QueueSpec) -> list[str]:
        return [self.by_spec[spec].queue_arn for spec in specs]
