"""Who may touch what."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from aws_cdk import Stack
from aws_cdk import aws_iam as iam

from llmjobs import held
from llmjobs.aws import kms, layout
from llmjobs.aws.layout import DEAD_JOBS, DEAD_WEBHOOKS, JOBS, LONG_JOBS, SOLO_JOBS, SPANS, WEBHOOKS
from llmjobs.config import COLLECTOR_SECRET
from llmjobs.upkeep.scaler import SCALED_QUEUES
from llmjobs_infra import bedrock
from llmjobs_infra.function import Handler

if TYPE_CHECKING:
    from llmjobs_infra.construct import LlmJobs

READ_ROWS = ["GetItem", "BatchGetItem", "Query"]
WRITE_ROWS = ["PutItem", "UpdateItem", "BatchWriteItem"]
# PutObject covers making a multipart upload, and each SQS action covers its batch form.
WRITE_OBJECTS = ["PutObject", "DeleteObject", "AbortMultipartUpload"]
CONSUME = ["ReceiveMessage", "DeleteMessage", "ChangeMessageVisibility", "GetQueueAttributes"]
_ENCRYPTED_SERVICES = ("dynamodb", "s3", "sqs", "secretsmanager")


def grant_all(service: "LlmJobs") -> None:
    _storage(service)
    _user_buckets(service)
    _queues(service)
    _scaling(service)
    for worker in service.workers:
        _providers(service, worker)
    bedrock.grant_calls(service)
    _traces(service)
    _keys(service)
    _stored_provider_keys(service)
    if bus := service.surroundings.event_bus:
        service.webhook.allow("events", ["PutEvents"], [bus])
    service.sweeper.allow("sns", ["Publish"], [service.alarms.topic.topic_arn])


def _storage(service: "LlmJobs") -> None:
    table, bucket = service.storage.table.table_arn, service.storage.bucket
    indexes = [f"{table}/index/{index.name}" for index in layout.INDEXES]
    objects = [bucket.arn_for_objects(f"{prefix}*") for prefix in service.storage.prefixes]

    for handler in (service.api, service.waiter, *service.workers, service.sweeper):
        handler.allow("dynamodb", READ_ROWS + WRITE_ROWS, [table])
        handler.allow("dynamodb", ["Query"], indexes)
        # Without this, S3 answers 403 for a missing object instead of 404.
        handler.allow("s3", ["ListBucket"], [bucket.bucket_arn])
    # An answer that is small enough for an event is in a row, so this function needs nothing from the bucket.
    service.webhook.allow("dynamodb", ["GetItem", "Query", "PutItem"], [table])

    for handler in (service.api, service.waiter, *service.workers):
        handler.allow("s3", ["GetObject", *WRITE_OBJECTS], objects)
    service.sweeper.allow("s3", ["GetObject", "DeleteObject"], objects)
    # A batch writes a large result file over many moves.
    for worker in service.workers:
        worker.allow("s3", ["ListMultipartUploadParts"], [bucket.arn_for_objects("files/*")])
    service.sweeper.allow("s3", ["AbortMultipartUpload"], [bucket.arn_for_objects("files/*")])
    # An answer recovered from an earlier run is written again, so that it lasts as long as its job.
    service.sweeper.allow("s3", ["PutObject"], [bucket.arn_for_objects("jobs/*")])


def _user_buckets(service: "LlmJobs") -> None:
    """The api checks a run's source and output, and workers read and write them. Nothing there is ever deleted."""
    entries, partition = service.config.buckets, Stack.of(service).partition
    through_s3 = {"StringLike": {"kms:ViaService": "s3.*.amazonaws.com"}}
    uses = [
        (entries, ["GetObject"], "Decrypt"),
        ([each for each in entries if each.write], ["PutObject", "AbortMultipartUpload"], "GenerateDataKey"),
    ]
    for handler in (service.api, service.waiter, *service.workers):
        for bucket in sorted({each.bucket for each in entries}):
            folders = {"StringLike": {"s3:prefix": [f"{each.folder}*" for each in entries if each.bucket == bucket]}}
            handler.allow("s3", ["ListBucket"], [f"arn:{partition}:s3:::{bucket}"], folders)
        for some, on_objects, on_keys in uses:
            if some:
                handler.allow("s3", on_objects, [f"arn:{partition}:s3:::{each.bucket}/{each.folder}*" for each in some])
            if keys := sorted({each.kms_key for each in some if each.kms_key}):
                handler.allow("kms", [on_keys], keys, through_s3)


def _queues(service: "LlmJobs") -> None:
    arns = service.queues.arns
    for handler in (service.api, service.waiter, *service.workers, service.sweeper):
        handler.allow("sqs", ["SendMessage"], arns(*layout.LIVE_QUEUES))
    service.sweeper.allow("sqs", ["GetQueueAttributes"], arns(*layout.LIVE_QUEUES))
    service.worker.allow("sqs", CONSUME, arns(JOBS, SOLO_JOBS))
    service.long_worker.allow("sqs", CONSUME, arns(LONG_JOBS))
    service.webhook.allow("sqs", ["SendMessage", *CONSUME], arns(WEBHOOKS))
    service.sweeper.allow("sqs", ["ReceiveMessage", "DeleteMessage"], arns(DEAD_JOBS, DEAD_WEBHOOKS))


def _scaling(service: "LlmJobs") -> None:
    mappings = [service.mappings[spec].event_source_mapping_arn for spec in SCALED_QUEUES]
    service.scaler.allow("lambda", ["GetEventSourceMapping", "UpdateEventSourceMapping"], mappings)
    service.scaler.allow("lambda", ["GetAccountSettings"], ["*"])
    only_the_bound = {"ForAllValues:StringEquals": {"dynamodb:LeadingKeys": [held.BOUND.partition]}}
    service.scaler.allow("dynamodb", ["GetItem", "PutItem"], [service.storage.table.table_arn], only_the_bound)
    service.scaler.allow("sqs", ["GetQueueAttributes"], service.queues.arns(*SCALED_QUEUES))


def _providers(service: "LlmJobs", worker: Handler) -> None:
    if keys := [secret.attr_id for name, secret in service.secrets.items() if name != COLLECTOR_SECRET]:
        worker.allow("secretsmanager", ["GetSecretValue"], keys)


def _traces(service: "LlmJobs") -> None:
    """Whatever can end work queues its spans. The tracer alone has the collector's headers, and sees no job."""
    if service.tracer is None:
        return
    for handler in (service.api, service.waiter, *service.workers, service.sweeper):
        handler.allow("sqs", ["SendMessage"], service.queues.arns(SPANS))
    service.tracer.allow("sqs", CONSUME, service.queues.arns(SPANS))
    if headers := service.secrets.get(COLLECTOR_SECRET):
        service.tracer.allow("secretsmanager", ["GetSecretValue"], [headers.attr_id])


def _stored_provider_keys(service: "LlmJobs") -> None:
    """The api faces the internet, so it can store a key and never read one."""
    key = service.storage.key.key_arn
    for_them = {"StringEquals": {f"kms:EncryptionContext:{name}": value for name, value in kms.PURPOSE.items()}}
    service.api.allow("kms", ["Encrypt"], [key])
    for worker in service.workers:
        worker.allow("kms", ["Decrypt"], [key])
        # The provider keys in an adopted table were encrypted with the key of an earlier stack.
        if earlier := service.config.stack.other_kms_keys:
            worker.allow("kms", ["Decrypt"], earlier, for_them)


def _keys(service: "LlmJobs") -> None:
    """A role's own policy names the table and the queues, so an update would reach it after their key has changed."""
    if not (keys := [*filter(None, [service.surroundings.kms_key]), *service.config.stack.other_kms_keys]):
        return

    def allow(name: str, roles: Sequence[iam.IRole], through: Sequence[str]) -> None:
        via = {"StringLike": {"kms:ViaService": [f"{each}.*.amazonaws.com" for each in through]}}
        use = iam.PolicyStatement(actions=["kms:Decrypt", "kms:GenerateDataKey"], resources=keys, conditions=via)
        policy = iam.Policy(service, name, roles=roles, statements=[use])
        for encrypted in (service.storage, service.queues, *service.secrets.values()):
            encrypted.node.add_dependency(policy)

    allow("KeyUse", list(dict.fromkeys(handler.role for handler in service.handlers)), _ENCRYPTED_SERVICES)
    if service.batch_role:
        allow("BatchKeyUse", [service.batch_role], ["s3"])
