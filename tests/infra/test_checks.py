"""cfn-lint and cdk-nag, on a stack with every optional part."""

import cfnlint.api
import pytest
from cdk_nag import AwsSolutionsChecks

from tests.infra.test_company_account import ADOPTING, COMPANY
from tests.support.template import build_stack, template_file

OBJECTS = "IAM5[Resource::<StorageBucket5CB7C8EA.Arn>/{}/*]"
BEDROCK = "IAM5[Resource::arn:<AWS::Partition>:bedrock-mantle:eu-west-1:<AWS::AccountId>:project/*]"
CONVERSE = "IAM5[Resource::arn:<AWS::Partition>:bedrock:eu-west-1:<AWS::AccountId>:{}/*]"
MODELS = (
    "inference-profile",
    "application-inference-profile",
    "provisioned-model",
    "custom-model-deployment",
    "project",
)
CALLERS = ["Worker", "LongWorker", "BatchRole"]
STORERS = ["Api", "Waiter", "Worker", "LongWorker", "Sweeper"]
ALL = [*STORERS, "Webhook", "Scaler", "Tracer"]

# Rule: (the top-level constructs that may break it, why).
SUPPRESSED = {
    "S1": (["Storage"], "Access logs would need a second retained bucket; only the stack's roles can reach this one."),
    OBJECTS.format("jobs"): (STORERS, "Object keys hold job ids, which are made at run time."),
    OBJECTS.format("batches"): (STORERS, "Object keys hold batch ids, which are made at run time."),
    OBJECTS.format("workflows"): (STORERS, "Object keys hold workflow ids, which are made at run time."),
    OBJECTS.format("runs"): (STORERS, "Object keys hold run ids, which are made at run time."),
    OBJECTS.format("uploads"): (STORERS, "Object keys hold upload ids, which are made at run time."),
    OBJECTS.format("files"): (STORERS, "Object keys hold file ids, which are made at run time."),
    BEDROCK: (["Worker", "LongWorker"], "A header may choose the project. The account and region are fixed."),
    BEDROCK.replace("eu-west-1", "eu-north-1"): (["Worker", "LongWorker"], "The same, for a retired provider."),
    OBJECTS.format("batches/bedrock"): (["BatchRole"], "Each provider batch has a folder of its own."),
    "IAM5[Resource::arn:<AWS::Partition>:bedrock:*::foundation-model/*]": (CALLERS, "A profile may call any region."),
    **{CONVERSE.format(kind): (CALLERS, "Jobs name their models.") for kind in MODELS},
    CONVERSE.format("model-invocation-job"): (["Worker", "LongWorker"], "Bedrock makes a job's id."),
    "IAM5[Resource::*]": (ALL, "X-Ray, network interfaces, the quota and Marketplace have no resource to name."),
    "L1": ([*ALL, "Streamer"], "The runtime is pinned to match the bundle, and is supported until 2029."),
    "APIG4": (["Gateway", "Streaming"], "The functions check a key or a link's token on every route that has data."),
    "COG4": (["Streaming"], "Callers have API keys, not a Cognito user pool."),
    "APIG1": (["Streaming"], "A REST API's logs need a role that the whole account shares. The function logs."),
    "APIG6": (["Streaming"], "The same role is needed for execution logs."),
    "APIG2": (["Streaming"], "The function checks each request."),
    "APIG3": (["Streaming"], "The HTTP API serves the same routes, and cannot have a web ACL."),
    "SQS3": (["Queues"], "Spans that the collector does not take within an hour are meant to be dropped."),
    "KMS5": (["Storage"], "Rotation would triple its price, and would not encrypt stored keys anew."),
    "SMG4": (["ProviderKeys"], "The provider issues the key, so AWS cannot rotate it. `llmjobs secrets set` does."),
}


@pytest.mark.parametrize("config", [COMPANY, ADOPTING], ids=["every option", "adopted storage"])
def test_cfn_lint_finds_nothing(config):
    # W3005 is a redundant DependsOn, which the CDK adds between each function and its role.
    found = cfnlint.api.lint(template_file(config).read_text())

    assert [str(each) for each in found if each.rule.id != "W3005"] == []


def test_cdk_nag_finds_only_what_is_suppressed_with_a_reason(tmp_path):
    app, stack = build_stack(COMPANY, tmp_path)

    found = {
        violation.rule_name.removeprefix("AwsSolutions-"): {
            resource.construct_path.split("/")[2] for resource in violation.violating_resources
        }
        for violation in AwsSolutionsChecks(app).validate_scope(stack).violations
    }

    assert found == {rule: set(constructs) for rule, (constructs, _) in SUPPRESSED.items()}
