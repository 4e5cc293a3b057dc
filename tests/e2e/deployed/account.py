"""An emulated AWS account, and the real `llmjobs` and `cdk` commands pointed at it."""

import json
import os
import socket
import ssl
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import pytest
from botocore import xform_name

from llmjobs_cli import deployment
from tests.e2e.deployed.outside import PATIENCE, Outside
from tests.support.template import PROJECT

STACK = "llmjobs"
PROVIDER_KEY = "sk-provider-marker"
SETTINGS = """
[providers.main]
base_url = "{url}/v1"
api_key_env = "MAIN_PROVIDER_KEY"

[webhooks]
allow_networks = ["127.0.0.0/8"]
"""


class Account:
    def __init__(self, folder, url, outside):
        self.folder, self.url, self.outside = folder, url, outside
        self.config = folder / "llmjobs.toml"
        self.config.write_text(SETTINGS.format(url=outside.url))
        self._trust = ssl.create_default_context(cafile=os.environ.get("AWS_CA_BUNDLE"))
        self.http = httpx2.Client(verify=self._trust, trust_env=False, timeout=PATIENCE)
        self._refusals_forgotten = 0

    def client(self, service):
        return deployment.aws_session().client(service)

    def llmjobs(self, *arguments, stdin="", cwd=PROJECT, **variables):
        command = [Path(sys.executable).with_name("llmjobs"), *arguments]
        return subprocess.run(
            command, cwd=cwd, env=os.environ | variables, input=stdin, capture_output=True, text=True, timeout=600
        )

    def deploy(self, config=None, **variables):
        options = ["--context", "bundle_for=host", "--output", self.folder / "cdk.out"]
        return self.llmjobs("deploy", "--config", config or self.config, "--", *options, **variables)

    def deploy_first(self, **options):
        self.first_deploy = self.deploy(MAIN_PROVIDER_KEY=PROVIDER_KEY, **options)
        assert self.first_deploy.returncode == 0, self.first_deploy.stderr
        exports = dict(line.removeprefix("export ").split("=") for line in self.first_deploy.stdout.splitlines())
        self.outputs = deployment.stack_outputs(STACK)
        # The printed URL has the API's id in its host name, which need not resolve here.
        api_id = urlsplit(exports["LLMJOBS_URL"]).hostname.partition(".")[0]
        self.http.base_url = f"{self.url}/_aws/execute-api/{api_id}/$default"
        self.http.headers["authorization"] = f"Bearer {exports['LLMJOBS_API_KEY']}"

    def call(self, method, path, body=None):
        reply = self.http.request(method, path, json=body)
        assert reply.is_success, reply.text
        return reply.json()

    def download(self, link):
        return httpx2.get(link, verify=self._trust, trust_env=False).raise_for_status().text

    def submit(self, prompt, **fields):
        return self.call("POST", "/v1/jobs", {"model": "any", "prompt": prompt, **fields})["id"]

    def ended(self, job_id):
        for _ in range(PATIENCE // 10):
            job = self.call("GET", f"/v1/jobs/{job_id}?wait=10")
            if job["ended_at"]:
                return job
            assert not self.refusals()
        raise AssertionError(f"the job never ended: {job}")

    def decisions(self):
        """Each IAM decision on a call by one of the functions."""
        names = {name: xform_name(key.removesuffix("Function")) for key, name in self.outputs.items()}
        rows = map(json.loads, (self.folder / "decisions.jsonl").read_text().splitlines())
        return [row | {"caller": names[row["caller"]]} for row in rows if row["caller"] in names]

    def refusals(self):
        return set(self._refused()[self._refusals_forgotten :])

    def forget_refusals(self):
        self._refusals_forgotten = len(self._refused())

    def _refused(self):
        return [(row["caller"], row["action"]) for row in self.decisions() if not row["allowed"]]


@contextmanager
def emulated_account(folder, *, enforce_iam=False):
    if not (PROJECT / "node_modules" / ".bin" / "cdk").exists():
        pytest.fail("The CDK is not installed. Run `make test`, or `npm ci`.", pytrace=False)
    (folder / "decisions.jsonl").touch()
    with pytest.MonkeyPatch.context() as patch, socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        # The stack's own policies refuse plain HTTP, once they are enforced.
        tls = _certificate(folder) if enforce_iam else []
        url = f"{'https' if tls else 'http'}://127.0.0.1:{port}"
        for name in list(os.environ):
            if name.startswith(("AWS_", "CDK_", "OPENAI_", "LLMJOBS_")):
                patch.delenv(name)
        for name, value in _client_variables(folder, url, tls).items():
            patch.setenv(name, value)
        settings = {"GATEWAY_PORT": str(port), "MINISTACK_HOST": "127.0.0.1", "LAMBDA_EXECUTOR": "local"}
        if tls:
            settings |= {"AUTH": "true", "USE_SSL": "1", "MINISTACK_SSL_CERT": tls[0], "MINISTACK_SSL_KEY": tls[1]}
        script = Path(__file__).with_name("emulator.py")
        with (folder / "emulator.log").open("w") as log:
            emulator = subprocess.Popen(
                [sys.executable, script, str(listener.fileno()), folder / "decisions.jsonl", *tls],
                env=os.environ | settings | {"TMPDIR": str(folder)},
                pass_fds=[listener.fileno()],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        outside = Outside(PROVIDER_KEY)
        try:
            yield Account(folder, url, outside)
        finally:
            emulator.stdin.close()
            emulator.wait()
            outside.release.set()
            outside.shutdown()
            outside.server_close()


def _client_variables(folder, url, tls):
    direct = ",".join(filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1"]))
    return {
        "AWS_ENDPOINT_URL": url,
        "AWS_ENDPOINT_URL_S3": url,
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_REGION": "us-east-1",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "CDK_DISABLE_CLI_TELEMETRY": "true",
        "CDK_DISABLE_VERSION_CHECK": "true",
        "CDK_HOME": str(folder / "cdk-home"),
        "no_proxy": direct,
        "NO_PROXY": direct,
    } | ({"AWS_CA_BUNDLE": tls[0], "NODE_EXTRA_CA_CERTS": tls[0]} if tls else {})


def _certificate(folder):
    files = [str(folder / "certificate.pem"), str(folder / "key.pem")]
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "1", "-subj", "/CN=emulator"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-out", files[0], "-keyout", files[1]]
    subprocess.run(command, check=True, capture_output=True)
    return files
