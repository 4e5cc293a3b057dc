"""The options for a company's account, and adopted storage."""

import json
import re

import pytest

from llmjobs.config import Config, ConfigError, Traces, parse_config
from tests.infra.roles import HANDLERS, functions, grants, statement_of
from tests.infra.test_template import TUNED, holders, only
from tests.support.template import DEFAULT_CONFIG, resources, template

KEY = "arn:aws:kms:us-east-1:111122223333:key/0a1b2c3d-0000-4000-8000-000000000000"
EARLIER_KEY = KEY.replace("0a1b", "9f8e")
OPTIONS = {
    "kms_key": KEY,
    "other_kms_keys": [EARLIER_KEY],
    "vpc": {"subnets": ["subnet-0123abcd", "subnet-4567abcd"], "security_groups": ["sg-0123abcd"]},
    "domain": {"name": "llm.example.com", "certificate": "arn:aws:acm:us-east-1:111122223333:certificate/0a1b"},
    "tracing": True,
    "tags": {"team": "search"},
    "permissions_boundary": "developers",
    "event_bus": "orders",
    "bootstrap_qualifier": "corp",
}


def with_stack(**settings):
    tuned = TUNED.model_dump(exclude_defaults=True)
    return Config.model_validate(tuned | {"stack": tuned["stack"] | settings})


TRACES = Traces(otlp_endpoint="https://collector.example.com", headers_env="HEADERS")
COMPANY = with_stack(**OPTIONS).model_copy(update={"traces": TRACES})
ADOPTING = with_stack(table="restored", bucket="kept")


def test_every_option_is_off_by_default():
    text = json.dumps(template()["Resources"])

    assert not [
        word
        for word in (
            "ViaService",
            "KMSMaster",
            "KmsKeyId",
            "KmsMaster",
            "Vpc",
            "DomainName",
            "xray",
            "Tags",
            "Boundary",
            "PutEvents",
        )
        if word in text
    ]


def test_users_buckets_are_granted_by_prefix_and_only_some_for_writing():
    entries = [{"prefix": "s3://data/in/", "kms_key": KEY}, {"prefix": "s3://data/out/", "write": True}]
    config = Config.model_validate(TUNED.model_dump(exclude_defaults=True) | {"buckets": entries})

    for handler in HANDLERS:
        reach = {
            action: [folder for folder in ("data/in/*", "data/out/*") if folder in text]
            for action, text in grants(handler, config).items()
            if ":::data" in text
        }
        written = {name: ["data/out/*"] for name in ("s3:PutObject", "s3:AbortMultipartUpload")}
        allowed = written | {"s3:ListBucket": [], "s3:GetObject": ["data/in/*", "data/out/*"]}
        assert reach == (allowed if handler in ("api", "waiter", "worker", "long_worker") else {})
    assert KEY in grants("worker", config)["kms:Decrypt"]
    assert KEY not in grants("worker", config).get("kms:GenerateDataKey", "")
    assert '"s3:prefix": ["in/*", "out/*"]' in json.dumps(template(config))


def test_the_key_encrypts_all_that_holds_data_and_serves_no_other_use():
    encryption = only("AWS::S3::Bucket", COMPANY)["BucketEncryption"]["ServerSideEncryptionConfiguration"][0]

    assert encryption["ServerSideEncryptionByDefault"]["KMSMasterKeyID"] == KEY
    assert only("AWS::DynamoDB::Table", COMPANY)["SSESpecification"]["KMSMasterKeyId"] == KEY
    assert {secret["KmsKeyId"] for secret in resources("AWS::SecretsManager::Secret", COMPANY).values()} == {KEY}
    assert {queue["KmsMasterKeyId"] for queue in resources("AWS::SQS::Queue", COMPANY).values()} == {KEY}
    assert holders("kms:Decrypt", COMPANY) == HANDLERS
    assert statement_of("api", "kms:Decrypt", COMPANY)["Resource"] == [KEY, EARLIER_KEY]
    assert "kms:ViaService" in statement_of("api", "kms:Decrypt", COMPANY)["Condition"]["StringLike"]


def test_bedrocks_batch_role_uses_the_key_only_through_s3():
    policies = resources("AWS::IAM::Policy", COMPANY).values()
    its_own = [each["PolicyDocument"] for each in policies if "BatchRole" in json.dumps(each["Roles"])]

    [use] = [each for policy in its_own for each in policy["Statement"] if "kms:Decrypt" in each["Action"]]
    assert use["Condition"] == {"StringLike": {"kms:ViaService": ["s3.*.amazonaws.com"]}}


def test_only_the_api_can_store_a_provider_key_and_only_workers_can_read_one():
    [key] = (each for each in template()["Resources"].values() if each["Type"] == "AWS::KMS::Key")

    assert (holders("kms:Encrypt", DEFAULT_CONFIG), holders("kms:Decrypt", DEFAULT_CONFIG)) == (
        ["api"],
        ["worker", "long_worker"],
    )
    assert key["DeletionPolicy"].startswith("Retain")


def test_nothing_changes_its_key_before_the_roles_may_use_it():
    made = template(COMPANY)["Resources"]
    granting = {
        name for name, each in resources("AWS::IAM::Policy", COMPANY).items() if "kms:ViaService" in json.dumps(each)
    }
    encrypted = [each for name, each in made.items() if KEY in json.dumps(each) and name not in granting]

    assert {each["Type"].split("::")[1] for each in encrypted} == {"DynamoDB", "S3", "SQS", "SecretsManager"}
    assert all(granting <= set(each.get("DependsOn", ())) for each in encrypted)


@pytest.mark.parametrize("name", HANDLERS)
def test_each_function_joins_the_vpc_and_is_traced_after_it_has_the_grants_for_both(name):
    function = functions(COMPANY)[name]
    [resource] = [each for each in template(COMPANY)["Resources"].values() if each.get("Properties") == function]

    assert function["VpcConfig"]["SubnetIds"] == OPTIONS["vpc"]["subnets"]
    assert function["TracingConfig"] == {"Mode": "Active"}
    assert {"ec2:CreateNetworkInterface", "xray:PutTraceSegments"} < set(grants(name, COMPANY))
    assert set(resource["DependsOn"]) & set(resources("AWS::IAM::Policy", COMPANY))


def test_every_role_has_the_boundary_and_all_that_is_billed_has_the_tags():
    for role in resources("AWS::IAM::Role", COMPANY).values():
        assert ":policy/developers" in json.dumps(role["PermissionsBoundary"])
    for kind in (
        "DynamoDB::Table",
        "S3::Bucket",
        "SQS::Queue",
        "Lambda::Function",
        "Logs::LogGroup",
        "SecretsManager::Secret",
    ):
        assert all(
            {"Key": "team", "Value": "search"} in each["Tags"] for each in resources(f"AWS::{kind}", COMPANY).values()
        )
    assert only("AWS::ApiGatewayV2::Api", COMPANY)["Tags"] == {"team": "search"}


def test_the_domain_leads_to_the_api_and_the_stack_says_where_to_point_it():
    [api] = resources("AWS::ApiGatewayV2::Api", COMPANY)

    assert only("AWS::ApiGatewayV2::DomainName", COMPANY)["DomainName"] == "llm.example.com"
    assert only("AWS::ApiGatewayV2::ApiMapping", COMPANY)["ApiId"] == {"Ref": api}
    assert "DomainTarget" in template(COMPANY)["Outputs"]


def test_only_the_sender_of_events_may_write_to_the_bus():
    assert holders("events:PutEvents", COMPANY) == ["webhook"]
    assert ":event-bus/orders" in grants("webhook", COMPANY)["events:PutEvents"]


def test_the_stack_asks_for_the_named_bootstrap():
    assert template(COMPANY)["Parameters"]["BootstrapVersion"]["Default"] == "/cdk-bootstrap/corp/version"


def test_adopted_storage_is_used_and_neither_made_nor_deleted():
    variables = functions(ADOPTING)["worker"]["Environment"]["Variables"]

    assert (variables["LLMJOBS_TABLE"], variables["LLMJOBS_BUCKET"]) == ("restored", "kept")
    assert resources("AWS::DynamoDB::Table", ADOPTING) == resources("AWS::S3::Bucket", ADOPTING) == {}
    assert "table/restored/index/due" in grants("sweeper", ADOPTING)["dynamodb:Query"]
    assert resources("AWS::S3::BucketPolicy", ADOPTING).keys() == resources("AWS::S3::BucketPolicy").keys()
    assert "aws:SecureTransport" in json.dumps(only("AWS::S3::BucketPolicy", ADOPTING))


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"kms_key": "alias/llmjobs"}, "stack.kms_key"),
        ({"vpc": {"subnets": ["subnet-0123abcd"]}}, "stack.vpc.security_groups"),
        ({"domain": OPTIONS["domain"] | {"name": "https://llm.example.com"}}, "stack.domain.name"),
        ({"event_bus": "*"}, "stack.event_bus"),
    ],
)
def test_an_option_that_could_not_deploy_is_refused_by_name(settings, named):
    with pytest.raises(ConfigError, match=named):
        parse_config({"stack": settings}, "llmjobs.toml")


def test_only_the_tracer_reads_the_collectors_headers_and_it_reads_no_job_or_provider_key():
    readers = {name: grants(name, COMPANY).get("secretsmanager:GetSecretValue", "") for name in [*HANDLERS, "tracer"]}
    tracer = grants("tracer", COMPANY)

    assert [name for name, secrets in readers.items() if "tracesheaders" in secrets] == ["tracer"]
    assert readers["tracer"].count("ProviderKeys") == 1
    assert not [action for action in tracer if action.startswith(("dynamodb:", "s3:", "sqs:Send"))]
    assert "StorageKey" not in json.dumps(tracer)
    senders = [name for name in HANDLERS if "QueuesSpans" in grants(name, COMPANY).get("sqs:SendMessage", "")]
    assert senders == ["api", "waiter", "worker", "long_worker", "sweeper"]
    assert not re.search("Spans|Tracer", json.dumps(template()))
