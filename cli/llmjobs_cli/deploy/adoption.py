"""Readying a retained or restored table and bucket. CloudFormation does not manage one that the settings name."""

import time
from collections.abc import Callable
from typing import Any

from botocore.exceptions import ClientError

from llmjobs.aws import layout
from llmjobs.config import Config
from llmjobs_cli.deployment import aws_session
from llmjobs_cli.errors import CommandError
from llmjobs_infra.lifecycle import OBJECT_DAYS, UNFINISHED_UPLOAD_DAYS

Say = Callable[[str], None]


def adopt(config: Config, say: Say) -> None:
    """Both are checked before either is changed, since expiry would eat into data that is not ours."""
    table, bucket = config.stack.table, config.stack.bucket
    if table:
        _check_table(table)
    if bucket:
        _check_bucket(bucket)
    if table:
        _ready_table(table, say)
        say(f"Table {table} has its indexes, expiry, backups and deletion protection.")
    if bucket:
        _ready_bucket(bucket)
        say(f"Bucket {bucket} has its lifecycle rules.")


def refuse_to_let_go(deployed: Config, config: Config) -> None:
    for setting in ("table", "bucket"):
        if (name := getattr(deployed.stack, setting)) and not getattr(config.stack, setting):
            raise CommandError(
                f"Stack {config.stack.name} keeps its data in the adopted {setting} {name}, and would start again with "
                f'an empty one. Put {setting} = "{name}" back under [stack]. Nothing was deployed.'
            )


def _key_schema(partition: str, sort: str) -> Any:
    return [{"AttributeName": partition, "KeyType": "HASH"}, {"AttributeName": sort, "KeyType": "RANGE"}]


def _check_table(name: str) -> None:
    dynamodb = aws_session().client("dynamodb")
    try:
        table = dynamodb.describe_table(TableName=name)["Table"]
    except dynamodb.exceptions.ResourceNotFoundException:
        raise CommandError(f"stack.table: there is no table {name} in {aws_session().region_name}.") from None
    if table["TableStatus"] == "CREATING":
        raise CommandError(f"stack.table: {name} is still being restored. Try again when it is active.")
    # A few rows are bare counters, so one record among them is enough.
    rows = dynamodb.scan(TableName=name, Limit=100, ProjectionExpression="revision, doc")["Items"]
    if table["KeySchema"] != _key_schema(layout.PARTITION_KEY, layout.SORT_KEY) or (
        rows and not any("revision" in row and "doc" in row for row in rows)
    ):
        raise CommandError(f"stack.table: {name} is not a table of llmjobs. It has other keys, or other rows.")


def _check_bucket(name: str) -> None:
    try:
        top = aws_session().client("s3").list_objects_v2(Bucket=name, Delimiter="/")
    except ClientError as error:
        raise CommandError(f"stack.bucket: {name} cannot be read: {error}") from None
    names = [each["Prefix"] for each in top.get("CommonPrefixes", [])] + [
        each["Key"] for each in top.get("Contents", [])
    ]
    if foreign := sorted(set(names) - set(OBJECT_DAYS)):
        raise CommandError(f"stack.bucket: {name} is not a bucket of llmjobs. It holds {foreign[0]}.")


def _ready_table(name: str, say: Say) -> None:
    """A restore brings back none of these but the indexes, and an upgrade may need one more of those."""
    dynamodb = aws_session().client("dynamodb")
    table = dynamodb.describe_table(TableName=name)["Table"]
    if not table.get("DeletionProtectionEnabled"):
        dynamodb.update_table(TableName=name, DeletionProtectionEnabled=True)
    present = {index["IndexName"] for index in table.get("GlobalSecondaryIndexes", [])}
    for index in layout.INDEXES:
        if index.name not in present:
            say(f"Building index {index.name} of {name}. A large table takes a while.")
            _wait_until_active(name)
            types: Any = [
                {"AttributeName": index.name, "AttributeType": "S"},
                {"AttributeName": index.sort_key, "AttributeType": index.sort_type},
            ]
            new: Any = {
                "IndexName": index.name,
                "KeySchema": _key_schema(index.name, index.sort_key),
                "Projection": {"ProjectionType": "KEYS_ONLY"},
            }
            dynamodb.update_table(
                TableName=name, AttributeDefinitions=types, GlobalSecondaryIndexUpdates=[{"Create": new}]
            )
    _wait_until_active(name)
    if dynamodb.describe_time_to_live(TableName=name)["TimeToLiveDescription"]["TimeToLiveStatus"] == "DISABLED":
        dynamodb.update_time_to_live(
            TableName=name, TimeToLiveSpecification={"AttributeName": layout.TTL_ATTRIBUTE, "Enabled": True}
        )
    dynamodb.update_continuous_backups(
        TableName=name, PointInTimeRecoverySpecification={"PointInTimeRecoveryEnabled": True}
    )


def _wait_until_active(name: str) -> None:
    dynamodb = aws_session().client("dynamodb")
    while True:
        table = dynamodb.describe_table(TableName=name)["Table"]
        states = {table["TableStatus"], *(index["IndexStatus"] for index in table.get("GlobalSecondaryIndexes", []))}
        if not states & {"CREATING", "UPDATING"}:
            return
        time.sleep(5)


def _ready_bucket(name: str) -> None:
    rules: Any = [
        {"Status": "Enabled", "Filter": {"Prefix": prefix}, "Expiration": {"Days": days}}
        for prefix, days in OBJECT_DAYS.items()
    ]
    unfinished = {"DaysAfterInitiation": UNFINISHED_UPLOAD_DAYS}
    rules.append({"Status": "Enabled", "Filter": {"Prefix": ""}, "AbortIncompleteMultipartUpload": unfinished})
    aws_session().client("s3").put_bucket_lifecycle_configuration(Bucket=name, LifecycleConfiguration={"Rules": rules})
