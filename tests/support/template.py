"""The synthesized template, without the cost of a bundle. It is kept on disk until the stack's source changes."""

import hashlib
import json
from functools import cache
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from llmjobs.config import Config
from llmjobs_infra.settings import DEFAULT_PROVIDERS

PROJECT = Path(__file__).parents[2]
DEFAULT_CONFIG = Config(providers=DEFAULT_PROVIDERS)


def build_stack(config, outdir):
    # Loading the CDK takes seconds and starts Node, which a cached template does not need.
    from aws_cdk import App, aws_lambda

    from llmjobs_infra.stack import JobService

    app = App(outdir=str(outdir), context=json.loads((PROJECT / "cdk.json").read_text())["context"])
    return app, JobService(app, config=config, code=aws_lambda.Code.from_inline("# The bundle is tested apart."))


def template(config=DEFAULT_CONFIG):
    """The CloudFormation template as a dict of the caller's own."""
    return json.loads(template_file(config).read_text())


def resources(kind, config=DEFAULT_CONFIG):
    """Logical id to Properties, for each resource of a type such as "AWS::SQS::Queue"."""
    found = template(config)["Resources"].items()
    return {name: resource.get("Properties", {}) for name, resource in found if resource["Type"] == kind}


def template_file(config=DEFAULT_CONFIG):
    key = hashlib.sha256(_sources() + config.model_dump_json().encode()).hexdigest()[:32]
    cached = PROJECT / "build" / "templates" / f"{key}.json"
    if not cached.exists():
        cached.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=cached.parent) as outdir:
            app, stack = build_stack(config, outdir)
            app.synth()
            Path(outdir, stack.template_file).replace(cached)
    return cached


@cache
def _sources():
    package = PROJECT / "functions" / "llmjobs"
    files = [Path(__file__), PROJECT / "cdk.json", *sorted((PROJECT / "infra").rglob("*.py"))]
    files += [
        package / name for name in ("__init__.py", "vendors.py", "limits.py", "aws/layout.py", "upkeep/scaler.py")
    ]
    files += sorted((package / "config").glob("*.py"))
    return b"".join(file.read_bytes() for file in files) + version("aws-cdk-lib").encode()
