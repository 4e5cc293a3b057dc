"""Makes in the emulator what the stack makes on AWS. The emulator fills it with what earlier runs left."""

import json
import os
from typing import Any

from llmjobs.aws import layout
from llmjobs.ids import digest
from llmjobs.providers.keys import new_version
from llmjobs.providers.registry import Providers
from llmjobs.service import Service
from llmjobs.tenants.keys import create_key, keys_of
from llmjobs.traces.spans import sending_spans
from llmjobs_cli.local.child import Ready
from llmjobs_cli.local.environment import BUCKET, KMS_ALIAS, STACK, TABLE, queue_arn
from llmjobs_cli.local.resume import resume_interrupted_jobs


def prepare(ready: Ready, api_key: str, provider_keys: dict[str, str]) -> None:
    service = Service.from_environment(os.environ)
    dynamodb = service.client("dynamodb")
    dynamodb.create_table(TableName=TABLE, **_table_settings())
    expiry = {"AttributeName": layout.TTL_ATTRIBUTE, "Enabled": True}
    dynamodb.update_time_to_live(TableName=TABLE, TimeToLiveSpecification=expiry)
    kept = {each["Name"] for each in service.client("s3").list_buckets()["Buckets"]}
    for name in {BUCKET, *(each.bucket for each in service.config.buckets)} - kept:
        service.client("s3").create_bucket(Bucket=name)
    # A queue for dead letters comes before those that name it.
    for queue in sorted(layout.queues_of(service.config), key=lambda queue: bool(queue.dead_letters)):
        service.client("sqs").create_queue(QueueName=queue.name, Attributes=_queue_settings(queue))
    kms = service.client("kms")
    keys = kms.list_keys()["Keys"] or [kms.create_key()["KeyMetadata"]]
    kms.create_alias(AliasName=KMS_ALIAS, TargetKeyId=keys[0]["KeyId"])
    for provider, key in provider_keys.items():
        service.client("secretsmanager").create_secret(
            Name=layout.secret_name(STACK, provider),
            SecretString=key,
            ClientRequestToken=new_version(service.config.secrets[provider].address),
        )
    is_revoked = any(key.revoked_at and key.hash == digest(api_key) for key in keys_of(service.table, None).walk())
    if not is_revoked:
        create_key(service, tenant="default", role="admin", key=api_key)
    with sending_spans(service):
        resume_interrupted_jobs(service)
    ready(json.dumps({"key_is_revoked": is_revoked, "problems": service.shared(Providers).catalog().problems()}))


def _table_settings() -> dict[str, Any]:
    types = {layout.PARTITION_KEY: "S", layout.SORT_KEY: "S"}
    for index in layout.INDEXES:
        types |= {index.name: "S", index.sort_key: index.sort_type}
    return {
        "BillingMode": "PAY_PER_REQUEST",
        "KeySchema": layout.key_schema(layout.PARTITION_KEY, layout.SORT_KEY),
        "AttributeDefinitions": [{"AttributeName": name, "AttributeType": kind} for name, kind in types.items()],
        "GlobalSecondaryIndexes": [
            {
                "IndexName": index.name,
                "KeySchema": layout.key_schema(index.name, index.sort_key),
                "Projection": {"ProjectionType": "KEYS_ONLY"},
            }
            for index in layout.INDEXES
        ],
    }


def _queue_settings(queue: layout.QueueSpec) -> dict[str, str]:
    settings = {
        "VisibilityTimeout": str(queue.visibility_seconds),
        "MessageRetentionPeriod": str(queue.retention_seconds),
    }
    if queue.dead_letters:
        redrive = {"deadLetterTargetArn": queue_arn(queue.dead_letters), "maxReceiveCount": layout.MAX_RECEIVES}
        settings["RedrivePolicy"] = json.dumps(redrive)
    return settings
