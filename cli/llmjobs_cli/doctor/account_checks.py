"""Checks that read the AWS account. They change nothing in it."""

from botocore.exceptions import ClientError

from llmjobs.aws import layout
from llmjobs.config import COLLECTOR_SECRET
from llmjobs.upkeep.scaler import SOLO_CONCURRENCY, Load, ceilings
from llmjobs_cli.doctor.findings import Problem, watch
from llmjobs_cli.doctor.stack import Stack
from llmjobs_cli.doctor.subject import Subject
from llmjobs_infra import outputs


def unreserved_quota(stack: Stack) -> int:
    return int(stack.client("lambda").get_account_settings()["AccountLimit"]["UnreservedConcurrentExecutions"])


def solo_cap_command(stack: Stack) -> str:
    mapping, cap = stack.outputs[outputs.mapping(layout.SOLO_JOBS)], f"MaximumConcurrency={SOLO_CONCURRENCY}"
    return f"Run `aws lambda update-event-source-mapping --uuid {mapping} --scaling-config {cap}`."


def concurrency(subject: Subject) -> str:
    quota, config = unreserved_quota(subject.stack), subject.stack.service.config
    settings = config.workers
    room = ceilings(config, quota, {layout.JOBS: Load(waiting=settings.peak_concurrency * settings.slots)}).workers
    if room < settings.peak_concurrency:
        raise Problem(
            f"Lambda's unreserved concurrency of {quota} leaves room for {room} workers, and "
            f"workers.peak_concurrency is {settings.peak_concurrency}.",
            f"In Service Quotas, raise Lambda's Concurrent executions. If {room * settings.slots} calls at once are "
            f"enough, set workers.peak_concurrency and resting_concurrency to at most {room} instead.",
        )
    return f"Lambda's unreserved concurrency of {quota} has room for all {room} workers."


def event_sources(subject: Subject) -> str:
    stack, troubles, caps = subject.stack, {}, []
    for queue in layout.LIVE_QUEUES:
        if not (uuid := stack.outputs.get(outputs.mapping(queue))):
            continue  # The stack is of an earlier release.
        mapping = stack.client("lambda").get_event_source_mapping(UUID=uuid)
        cap = mapping.get("ScalingConfig", {}).get("MaximumConcurrency")
        caps.append(f"{queue.name} {cap}")
        if mapping["State"] not in ("Enabled", "Enabling", "Updating"):
            enable = f"Run `aws lambda update-event-source-mapping --uuid {uuid} --enabled`."
            troubles[f"The event source of {queue.name} is {mapping['State'].lower()}."] = enable
        # The scaler looks after the others.
        if queue is layout.SOLO_JOBS and cap != SOLO_CONCURRENCY:
            troubles[f"The cap of {queue.name} is {cap}, not {SOLO_CONCURRENCY}."] = solo_cap_command(stack)
    if troubles:
        raise Problem(" ".join(troubles), " ".join(troubles.values()))
    return f"Enabled, with caps of {', '.join(caps)}."


def table(subject: Subject) -> str:
    """A restored table comes without these, and an adopted one is out of CloudFormation's sight."""
    dynamodb, name = subject.stack.client("dynamodb"), subject.stack.outputs[outputs.TABLE]
    described = dynamodb.describe_table(TableName=name)["Table"]
    expiry = dynamodb.describe_time_to_live(TableName=name)["TimeToLiveDescription"]["TimeToLiveStatus"]
    backups = dynamodb.describe_continuous_backups(TableName=name)["ContinuousBackupsDescription"]
    indexes = {each["IndexName"] for each in described.get("GlobalSecondaryIndexes", [])}
    present = {
        "deletion protection": described.get("DeletionProtectionEnabled"),
        "expiry": expiry.startswith("ENABL"),
        "backups": backups["PointInTimeRecoveryDescription"]["PointInTimeRecoveryStatus"] == "ENABLED",
        **{f"index {each.name}": each.name in indexes for each in layout.INDEXES},
    }
    if lacking := [what for what, has in present.items() if not has]:
        adopted = subject.stack.service.config.stack.table
        fix = (
            "Run `llmjobs adopt`." if adopted else "Deploy this version, or else turn that on in the DynamoDB console."
        )
        raise Problem(f"Table {name} lacks {', '.join(lacking)}.", fix)
    return "It has deletion protection, expiry, backups and its indexes."


def event_bus(subject: Subject) -> str:
    if not (bus := subject.stack.outputs.get(outputs.EVENT_BUS)):
        return "The stack has none."
    try:
        subject.stack.client("events").describe_event_bus(Name=bus)
    except ClientError as error:
        if error.response["Error"].get("Code") != "ResourceNotFoundException":
            raise
        fix = "Make the bus, or correct stack.event_bus and deploy."
        raise Problem(f"{bus} does not exist, and EventBridge drops its events without an error.", fix) from None
    return f"{bus} exists."


def traces(subject: Subject) -> str:
    """The tracer sends the span, so its network and its secret are tried too."""
    if not (settings := subject.stack.service.config.traces):
        return "The settings name no collector."
    sent = subject.stack.invoke("tracer")
    if sent["failure"]:
        fix = f"Check traces.otlp_endpoint. To replace its headers: `llmjobs secrets set {COLLECTOR_SECRET}`."
        raise Problem(sent["failure"], fix)
    return f"{settings.otlp_endpoint} took a span of trace {sent['trace_id']}."


def alarms(subject: Subject) -> str:
    names = subject.stack.outputs[outputs.ALARMS].split(",")
    found = subject.stack.client("cloudwatch").describe_alarms(AlarmNames=names, MaxRecords=100)["MetricAlarms"]
    by_name, troubles = {each["AlarmName"]: each for each in found}, {}
    for name in names:
        if (alarm := by_name.get(name)) is None:
            troubles[f"{name} is missing."] = f"Restore {name}: CloudFormation's drift detection shows what it was."
        elif alarm["StateValue"] == "ALARM":
            troubles[f"{name} is firing."] = alarm.get("AlarmDescription") or "See docs/runbook.md"
        elif not alarm["ActionsEnabled"]:
            troubles[f"{name} is muted."] = f"Run `aws cloudwatch enable-alarm-actions --alarm-names {name}`."
    if troubles:
        raise Problem(" ".join(troubles), "\n".join(troubles.values()))
    return f"None of the {len(names)} is firing."


def subscribers(subject: Subject) -> str:
    topic = subject.stack.outputs[outputs.ALARM_TOPIC]
    pages = subject.stack.client("sns").get_paginator("list_subscriptions_by_topic").paginate(TopicArn=topic)
    found = [each for page in pages for each in page["Subscriptions"]]
    if confirmed := [each for each in found if each["SubscriptionArn"].startswith("arn:")]:
        return (
            f"{len(confirmed)} of {len(found)} confirmed, by {', '.join(sorted({s['Protocol'] for s in confirmed}))}."
        )
    if any(each["SubscriptionArn"] == "PendingConfirmation" for each in found):
        raise Problem(
            "Alarms reach nobody: no subscription is confirmed.",
            "Follow the link in the mail from AWS Notifications. The SNS console can send it again.",
        )
    raise Problem(
        "Alarms reach nobody: their topic has no subscriber.",
        f"Set stack.alarm_email in llmjobs.toml and run `make deploy`, or subscribe to {topic}.",
    )


def dead_letter_queues(subject: Subject) -> str:
    """The API lists a dead letter only once the sweeper has read it."""
    queues = [subject.stack.service.queue(each) for each in (layout.DEAD_JOBS, layout.DEAD_WEBHOOKS)]

    def unread() -> int:
        return sum(sum(queue.depth().values()) for queue in queues)

    if unread():
        subject.note("The dead-letter queues hold messages. Waiting up to 75 s for the sweeper to read them.")
        if not watch(subject.clock, 75, lambda: not unread(), every=5):
            raise Problem(
                f"Messages that the sweeper has not read: {unread()}.",
                "Read the sweeper's log: docs/runbook.md#silent-sweeper",
            )
    return "Both are empty."
