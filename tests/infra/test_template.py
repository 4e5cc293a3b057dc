import json
import re

import pytest

from llmjobs import limits
from llmjobs.api.app import all_routes
from llmjobs.aws import layout
from llmjobs.config import Config
from llmjobs.jobs.schemas import Status
from llmjobs.jobs.state.bodies import ROW_BYTES
from tests.infra.roles import HANDLERS, functions, grants, statement_of
from tests.support.template import PROJECT, resources, template

TUNED = Config.model_validate(
    {
        "default_provider": "main",
        "providers": {
            "main": {"base_url": "https://llm.example/v1", "api_key_env": "MAIN_KEY"},
            "open": {"base_url": "https://open.example/v1"},
            "aws": {"bedrock_region": "eu-west-1"},
            "converse": {"bedrock_region": "eu-west-1", "protocol": "converse", "batch_api": True},
        },
        "retired_providers": {
            "old": {"base_url": "https://old.example/v1", "api_key_env": "OLD_KEY"},
            "old-aws": {"bedrock_region": "eu-north-1"},
        },
        "jobs": {"retention_days": 90},
        "workers": {"memory_mb": 2048, "resting_concurrency": 5},
        "stack": {
            "name": "other",
            "alarm_email": "ops@example.com",
            "log_retention_days": 7,
            "burst": 9,
            "api_memory_mb": 1024,
            "sweeper_memory_mb": 1769,
        },
    }
)


def only(kind, *config):
    [found] = resources(kind, *config).values()
    return found


def holders(action, *config):
    return [handler for handler in HANDLERS if action in grants(handler, *config)]


@pytest.mark.parametrize("config", [(), (TUNED,)])
def test_no_update_replaces_or_deletes_the_table_or_the_bucket(config):
    # A change to any of these makes CloudFormation start an empty table or bucket.
    table, bucket = (template(*config)["Resources"][name] for name in ("StorageTableB43FDCE7", "StorageBucket5CB7C8EA"))

    assert table["Properties"]["KeySchema"] == [
        {"AttributeName": "pk", "KeyType": "HASH"},
        {"AttributeName": "sk", "KeyType": "RANGE"},
    ]
    assert {"AttributeName": "pk", "AttributeType": "S"} in table["Properties"]["AttributeDefinitions"]
    assert {"AttributeName": "sk", "AttributeType": "S"} in table["Properties"]["AttributeDefinitions"]
    assert not {"TableName", "LocalSecondaryIndexes"} & set(table["Properties"])
    assert "BucketName" not in bucket["Properties"]
    assert {each["UpdateReplacePolicy"] for each in (table, bucket)} == {"Retain"}
    # Only the rollback of a first deploy takes the bucket along. It would fail if it tried the protected table.
    assert (table["DeletionPolicy"], bucket["DeletionPolicy"]) == ("Retain", "RetainExceptOnCreate")
    assert table["Properties"]["DeletionProtectionEnabled"] is True


def test_the_table_is_on_demand_expiring_and_recoverable():
    table = only("AWS::DynamoDB::Table")

    assert table["BillingMode"] == "PAY_PER_REQUEST"
    assert table["TimeToLiveSpecification"] == {"AttributeName": layout.TTL_ATTRIBUTE, "Enabled": True}
    assert table["PointInTimeRecoverySpecification"] == {"PointInTimeRecoveryEnabled": True}


def test_objects_outlive_the_longest_retention_that_a_job_can_have_been_promised():
    rules = only("AWS::S3::Bucket", TUNED)["LifecycleConfiguration"]["Rules"]

    days = {rule["Prefix"]: rule["ExpirationInDays"] for rule in rules if "Prefix" in rule}
    assert days == {"jobs/": 380, "batches/": 380, "workflows/": 380, "runs/": 380, "uploads/": 2, "files/": 366}
    assert any("AbortIncompleteMultipartUpload" in rule and "Prefix" not in rule for rule in rules)


def test_every_event_source_hides_messages_for_longer_than_its_function_runs():
    queues, lambdas = resources("AWS::SQS::Queue"), resources("AWS::Lambda::Function")
    wiring = []
    for mapping in resources("AWS::Lambda::EventSourceMapping").values():
        queue, function = queues[mapping["EventSourceArn"]["Fn::GetAtt"][0]], lambdas[mapping["FunctionName"]["Ref"]]
        dead_letters = queues[queue["RedrivePolicy"]["deadLetterTargetArn"]["Fn::GetAtt"][0]]

        assert queue["VisibilityTimeout"] > evaluate(function["Timeout"], {"AWS::Partition": "aws"})
        assert dead_letters["MessageRetentionPeriod"] > queue["MessageRetentionPeriod"]
        assert mapping["FunctionResponseTypes"] == ["ReportBatchItemFailures"]
        assert "MaximumBatchingWindowInSeconds" not in mapping
        name = function["Handler"].split(".")[2]
        wiring.append((name, mapping["BatchSize"], mapping["ScalingConfig"]["MaximumConcurrency"]))

    assert sorted(wiring) == [("long_worker", 10, 6), ("webhook", 10, 20), ("worker", 1, 2), ("worker", 10, 6)]
    assert functions()["worker"]["Timeout"] > limits.TIMEOUT_SECONDS


def test_just_the_functions_that_feed_their_own_queue_may_recurse():
    lambdas = resources("AWS::Lambda::Function")
    looping = set()
    for mapping in resources("AWS::Lambda::EventSourceMapping").values():
        name = lambdas[mapping["FunctionName"]["Ref"]]["Handler"].split(".")[2]
        if json.dumps(mapping["EventSourceArn"]) in grants(name)["sqs:SendMessage"]:
            looping.add(name)

    assert looping == {name for name, each in functions().items() if "RecursiveLoop" in each}
    assert looping == {"worker", "long_worker", "webhook"}


@pytest.mark.parametrize(
    ("partition", "region", "allowed"),
    [
        ("aws", "eu-west-1", True),
        ("aws", "mx-central-1", False),
        ("aws", "ap-southeast-6", False),
        ("aws-us-gov", "us-gov-west-1", False),
    ],
)
def test_loops_are_allowed_only_where_lambda_knows_the_setting(partition, region, allowed):
    known = {"AWS::Partition": partition, "AWS::Region": region, "AWS::NoValue": None}

    assert evaluate(functions()["worker"]["RecursiveLoop"], known) == ("Allow" if allowed else None)


@pytest.mark.parametrize(("partition", "timeout", "call"), [("aws", 1800, 1500), ("aws-us-gov", 900, 660)])
def test_long_calls_are_offered_only_where_a_function_may_run_for_half_an_hour(partition, timeout, call):
    known, variables = {"AWS::Partition": partition}, functions()["api"]["Environment"]["Variables"]

    assert evaluate(functions()["long_worker"]["Timeout"], known) == timeout
    assert evaluate(variables[layout.LONGEST_CALL_VARIABLE], known) == str(call)


def evaluate(node, known):
    if not isinstance(node, dict):
        return node
    [(function, arguments)] = node.items()
    if function == "Ref":
        return known[arguments]
    first, *rest = values = [evaluate(each, known) for each in arguments]
    if function == "Fn::If":
        return rest[not evaluate(template()["Conditions"][first], known)]
    return {"Fn::And": all(values), "Fn::Or": any(values), "Fn::Not": not first, "Fn::Equals": [first] == rest}[
        function
    ]


@pytest.mark.parametrize("name", HANDLERS)
def test_a_function_deploys_to_a_new_account_and_logs_unwrapped_lines(name):
    function = functions()[name]

    assert (PROJECT / "functions" / "llmjobs" / "handlers" / f"{name}.py").exists()
    assert (function["Runtime"], function["Architectures"]) == ("python3.13", ["arm64"])
    assert function["MemorySize"] <= 512
    assert not {"ReservedConcurrentExecutions", "VpcConfig", "TracingConfig"} & set(function)
    logging = {key: value for key, value in function["LoggingConfig"].items() if key != "LogGroup"}
    # Above INFO, Lambda would drop our lines and their metrics.
    quiet = {"LogFormat": "JSON", "SystemLogLevel": "WARN", "ApplicationLogLevel": "INFO"}
    assert logging == (quiet if name in ("api", "waiter") else {"LogFormat": "Text"})
    assert {queue.variable for queue in layout.QUEUES} < set(function["Environment"]["Variables"])


def test_a_keyed_provider_gets_an_empty_secret_that_only_the_worker_reads():
    secrets = list(resources("AWS::SecretsManager::Secret", TUNED).values())

    assert secrets == [{"Name": "other/providers/main"}, {"Name": "other/providers/old"}]
    assert holders("secretsmanager:GetSecretValue", TUNED) == ["worker", "long_worker"]


def test_no_route_exists_before_the_gateway_may_call_its_function():
    made, routes = template(TUNED)["Resources"], resources("AWS::ApiGatewayV2::Route", TUNED)

    assert len(routes) > 1
    for name, route in routes.items():
        [permission] = [made[each] for each in made[name].get("DependsOn", ())]
        assert permission["Type"] == "AWS::Lambda::Permission"
        assert permission["Properties"]["SourceArn"]["Fn::Join"][1][-1] == "/*/*" + route["RouteKey"].partition(" ")[2]


@pytest.mark.parametrize("action", ["GetInference", "CancelInference"])
def test_a_background_call_on_bedrock_can_be_followed(action):
    assert holders(f"bedrock-mantle:{action}", TUNED) == ["worker", "long_worker"]


def test_a_retired_provider_keeps_its_secret_and_its_grant():
    allowed = grants("worker", TUNED)

    assert all(
        name in allowed["secretsmanager:GetSecretValue"] for name in resources("AWS::SecretsManager::Secret", TUNED)
    )
    assert ":bedrock-mantle:eu-north-1:" in allowed["bedrock-mantle:CreateInference"]


def test_bedrocks_batch_role_is_made_only_when_asked_for_and_reaches_only_its_folder():
    assert not re.search("bedrock|BatchRole|PassRole", json.dumps(template()["Resources"]))
    [role], [policy] = (
        [each for name, each in resources(f"AWS::IAM::{kind}", TUNED).items() if name.startswith("BatchRole")]
        for kind in ("Role", "Policy")
    )

    [trust] = role["AssumeRolePolicyDocument"]["Statement"]
    assert (trust["Principal"], len(trust["Condition"])) == ({"Service": "bedrock.amazonaws.com"}, 2)
    assert re.findall(r'"/[\w/]+\*"', json.dumps(policy)) == ['"/batches/bedrock/*"']
    for action in ("InvokeModelWithResponseStream", "CreateModelInvocationJob", "StopModelInvocationJob"):
        assert holders(f"bedrock:{action}", TUNED) == holders("iam:PassRole", TUNED) == ["worker", "long_worker"]
    assert "BatchRole" in grants("worker", TUNED)["iam:PassRole"]
    assert layout.BATCH_ROLE_VARIABLE in functions(TUNED)["worker"]["Environment"]["Variables"]


def test_bedrock_is_allowed_only_when_configured_and_only_in_its_region():
    assert holders("bedrock-mantle:CreateInference") == []
    assert holders("bedrock-mantle:CreateInference", TUNED) == ["worker", "long_worker"]
    assert ":bedrock-mantle:eu-west-1:" in grants("worker", TUNED)["bedrock-mantle:CreateInference"]
    assert (
        holders("bedrock-mantle:GetProject", TUNED)
        == holders("aws-marketplace:Subscribe", TUNED)
        == ["worker", "long_worker"]
    )
    assert statement_of("worker", "aws-marketplace:Subscribe", TUNED)["Condition"] == {
        "StringEquals": {"aws:CalledViaLast": ["bedrock-mantle.amazonaws.com", "bedrock.amazonaws.com"]}
    }


def test_no_role_may_scan_or_holds_a_wildcard_action():
    for handler in HANDLERS:
        allowed = grants(handler, TUNED)

        assert not [action for action in allowed if "*" in action or action == "dynamodb:Scan"]
        assert {action for action, on in allowed.items() if '"*"' in on} <= {
            "lambda:GetAccountSettings",
            "bedrock:ListModelInvocationJobs",
            "aws-marketplace:Subscribe",
            "aws-marketplace:ViewSubscriptions",
        }
    assert not any("ManagedPolicyArns" in role for role in resources("AWS::IAM::Role").values())


def test_the_function_that_calls_users_urls_cannot_erase_anything_or_start_a_job():
    allowed = grants("webhook")

    assert not {"dynamodb:DeleteItem", "dynamodb:BatchWriteItem"} & set(allowed)
    assert not any(action.startswith("s3:") for action in allowed)
    assert limits.EVENT_ANSWER_BYTES <= ROW_BYTES, "an event's answer must be readable without the bucket"
    assert "Jobs" not in allowed["sqs:SendMessage"]


def test_settings_reach_the_resources():
    assert [functions(TUNED)[name]["MemorySize"] for name in ("worker", "api", "sweeper")] == [2048, 1024, 1769]
    assert {group["RetentionInDays"] for group in resources("AWS::Logs::LogGroup", TUNED).values()} == {7}
    assert only("AWS::ApiGatewayV2::Stage", TUNED)["DefaultRouteSettings"] == {
        "ThrottlingBurstLimit": 9,
        "ThrottlingRateLimit": 500,
    }
    assert only("AWS::SNS::Subscription", TUNED)["Endpoint"] == "ops@example.com"
    assert not resources("AWS::SNS::Subscription")


def test_requests_that_mostly_wait_go_to_the_small_function_and_all_others_to_the_api():
    integrations = resources("AWS::ApiGatewayV2::Integration")
    waits = {
        route["RouteKey"]: "Waiter" in json.dumps(integrations[route["Target"]["Fn::Join"][1][1]["Ref"]])
        for route in resources("AWS::ApiGatewayV2::Route").values()
    }

    assert waits.pop("$default") is False
    assert all(waits.values())
    assert {"POST /v1/chat/completions", "GET /v1/calls/{job_id}"} < waits.keys()
    assert waits.keys() < {f"{route.method} {route.path}" for route in all_routes()}
    assert {each["PayloadFormatVersion"] for each in integrations.values()} == {"2.0"}
    assert functions()["waiter"]["MemorySize"] == 256


def test_the_scaler_may_touch_only_the_row_of_the_bound():
    assert statement_of("scaler", "dynamodb:PutItem")["Condition"] == {
        "ForAllValues:StringEquals": {"dynamodb:LeadingKeys": ["held"]}
    }


def test_the_access_log_deploys_when_the_accounts_log_policy_is_full():
    destination = only("AWS::ApiGatewayV2::Stage")["AccessLogSettings"]["DestinationArn"]
    group = resources("AWS::Logs::LogGroup")[destination["Fn::GetAtt"][0]]
    [api] = resources("AWS::ApiGatewayV2::Api")

    assert group.get("LogGroupName") == {"Fn::Join": ["", ["/aws/vendedlogs/llmjobs/", {"Ref": api}]]}


def test_the_sweeper_and_the_scaler_run_every_minute_and_queue_depth_calls_the_scaler():
    lambdas = resources("AWS::Lambda::Function")

    def handler_of(arn):
        return lambdas[arn["Fn::GetAtt"][0]]["Handler"].split(".")[2]

    rules = resources("AWS::Events::Rule").values()
    assert {handler_of(rule["Targets"][0]["Arn"]): rule["ScheduleExpression"] for rule in rules} == {
        "sweeper": "rate(1 minute)",
        "scaler": "rate(1 minute)",
    }
    [depth] = [
        each for each in resources("AWS::CloudWatch::Alarm").values() if each["AlarmName"] == "llmjobs-queue-depth"
    ]
    assert (depth["MetricName"], depth["Threshold"]) == ("ApproximateNumberOfMessagesVisible", 10)
    assert [handler_of(action) for action in depth["AlarmActions"]] == ["scaler"]


def test_every_alarm_is_named_for_its_stack_and_has_a_runbook_entry():
    entries = re.findall(r"^## (\S+)$", (PROJECT / "docs" / "runbook.md").read_text(), re.MULTILINE)
    alarms = resources("AWS::CloudWatch::Alarm", TUNED).values()

    assert all(alarm["AlarmName"].startswith("other-") and alarm["AlarmActions"] for alarm in alarms)
    assert {alarm["AlarmDescription"].partition("docs/runbook.md#")[2] for alarm in alarms} == set(entries)


def test_throttles_the_gateways_errors_and_old_deliveries_raise_alarms():
    alarms = {each["AlarmName"]: json.dumps(each) for each in resources("AWS::CloudWatch::Alarm").values()}

    assert all('"Throttles"' in alarms[f"llmjobs-{name}-throttles"] for name in HANDLERS)
    assert all("ThrottleEvents" in alarms[f"llmjobs-table-{part}-throttles"] for part in ("read", "write", "due"))
    assert '"5xx"' in alarms["llmjobs-gateway-errors"]
    assert re.search(r"QueuesWebhooks.*ApproximateAgeOfOldestMessage", alarms["llmjobs-old-delivery"])


def test_only_the_sweepers_silence_is_alarming():
    alarms = resources("AWS::CloudWatch::Alarm").values()

    assert [each["MetricName"] for each in alarms if each["TreatMissingData"] != "notBreaching"] == ["Sweeps"]


def test_cloudwatch_may_publish_to_the_alarm_topic():
    statements = only("AWS::SNS::TopicPolicy")["PolicyDocument"]["Statement"]

    allowed = [each["Principal"] for each in statements if each["Effect"] == "Allow"]
    assert allowed == [{"Service": "cloudwatch.amazonaws.com"}]


@pytest.mark.parametrize(
    ("action", "call"),
    [
        ("UpdateItem", r'update_item\(|"Update":'),
        ("DeleteItem", r'delete_item\(|"Delete":'),
        ("ConditionCheckItem", r'"ConditionCheck":'),
        ("Scan", r'\.scan\(|"scan"'),
    ],
)
def test_a_table_action_is_granted_just_when_the_code_uses_it(action, call):
    source = "".join(file.read_text() for file in (PROJECT / "functions").rglob("*.py"))

    assert bool(holders(f"dynamodb:{action}")) == bool(re.search(call, source))


def test_every_metric_that_is_watched_is_one_that_the_functions_write():
    dashboard = json.dumps(only("AWS::CloudWatch::Dashboard")).replace("\\", "")
    watched = set(re.findall(r'"llmjobs","(\w+)","Stack"', dashboard))
    watched |= {
        a["MetricName"] for a in resources("AWS::CloudWatch::Alarm").values() if a.get("Namespace") == "llmjobs"
    }
    source = "".join(file.read_text() for file in (PROJECT / "functions").rglob("*.py"))
    named_for_a_status = {f"Jobs{status.title()}" for status in Status if status.is_final}

    assert len(watched) == 17
    assert {name for name in watched if f'"{name}"' not in source} <= named_for_a_status
