"""`LlmJobs` in a team's own CDK app."""

import json
import os
import subprocess
import sys
import sysconfig
from zipfile import ZipFile

import pytest

from tests.support.template import DEFAULT_CONFIG, PROJECT

APP = """
from aws_cdk import App, CfnOutput, Stack, aws_ec2, aws_events, aws_kms

import llmjobs_infra
from llmjobs_infra import LlmJobs

app = App(outdir="out", context={"bundle_for": "host", "@aws-cdk/core:validateAgainstDefaultRules": True})
stack = Stack(app, "Shop")
jobs = LlmJobs(
    stack,
    "Jobs",
    settings="jobs.toml",
    vpc=aws_ec2.Vpc(stack, "Vpc"),
    kms_key=aws_kms.Key(stack, "Key"),
    event_bus=aws_events.EventBus(stack, "Bus"),
)
CfnOutput(stack, "Url", value=jobs.url)
app.synth()
print(llmjobs_infra.__file__)
"""


def run(*command, **options):
    ended = subprocess.run(command, capture_output=True, text=True, **options)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


def test_an_app_outside_the_checkout_synthesizes_from_the_built_wheel(tmp_path):
    run(sys.executable, "-m", "uv", "build", "--wheel", "--out-dir", tmp_path, PROJECT)
    [wheel] = tmp_path.glob("*.whl")
    ZipFile(wheel).extractall(tmp_path / "site")
    (tmp_path / "app.py").write_text(APP)
    (tmp_path / "jobs.toml").write_text('[providers.ours]\nbase_url = "https://llm.example/v1"\n')
    # To spare a minute, it finds the libraries that the checkout has packed already, if they are the same.
    (PROJECT / "build").mkdir(exist_ok=True)
    (tmp_path / "build").symlink_to(PROJECT / "build")
    # Without `site`, nothing leads to the checkout.
    path = os.pathsep.join([str(tmp_path / "site"), sysconfig.get_path("purelib")])

    shown = run(sys.executable, "-S", "app.py", cwd=tmp_path, env=os.environ | {"PYTHONPATH": path})

    made = json.loads((tmp_path / "out" / "Shop.template.json").read_text())
    [bundle] = map(ZipFile, (tmp_path / "out").glob("asset.*.zip"))
    functions = [each["Properties"] for each in made["Resources"].values() if each["Type"] == "AWS::Lambda::Function"]
    assert shown.startswith(str(tmp_path / "site"))
    assert {"llmjobs/handlers/api.py", "llmjobs/console/static/index.html", "boto3/__init__.py"} < set(
        bundle.namelist()
    )
    assert list(json.loads(bundle.read("llmjobs.json"))["providers"]) == ["ours"]
    assert {"Url", "LlmJobsUrl", "LlmJobsEventBus"} < set(made["Outputs"])
    assert {each["Environment"]["Variables"]["LLMJOBS_STACK"] for each in functions} == {"Shop"}
    assert all("PrivateSubnet" in json.dumps(each["VpcConfig"]) for each in functions)


def test_a_second_one_in_a_stack_and_a_public_subnet_are_refused():
    from aws_cdk import App, Stack, aws_ec2, aws_lambda

    from llmjobs_infra import LlmJobs

    stack, usual = Stack(App(), "Shop"), {"settings": DEFAULT_CONFIG, "code": aws_lambda.Code.from_inline("#")}
    vpc = aws_ec2.Vpc(stack, "Vpc")

    with pytest.raises(ValueError, match="private subnets"):
        LlmJobs(stack, "First", vpc=vpc, subnets=vpc.public_subnets, **usual)
    with pytest.raises(ValueError, match="one LlmJobs"):
        LlmJobs(stack, "Second", **usual)
