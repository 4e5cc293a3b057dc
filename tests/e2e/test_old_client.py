"""The client of release 0.2 refuses values that it does not know, and must still read what this version answers."""

import json
import os
import subprocess
import sys

from tests.e2e.deployed.release import unpack_release
from tests.support.batches import Batches, lines
from tests.support.workflows import Workflows, ask

READ = """
import json, sys, httpx2, llmjobs_cli
assert llmjobs_cli.__file__.startswith(sys.argv[1])
replies, workflow, batch, job = json.load(sys.stdin)
transport = httpx2.MockTransport(lambda request: httpx2.Response(200, json=replies[request.url.path]))
client = llmjobs_cli.Client("http://127.0.0.1:8", "key", http=httpx2.Client(transport=transport))
print(json.dumps([
    client.workflows.get(workflow).steps["result"].output_json,
    [item.output_json for item in client.workflows.items(workflow, "result")],
    [each.status for each in client.workflows.list()],
    client.batches.get(batch).usage.cost_usd,
    client.jobs.get(job).output_text,
    [len(each.attempts) for each in client.jobs.list()],
]))
"""


def test_the_released_client_reads_values_and_reused_answers(world, tmp_path):
    steps = {"say": ask("r0"), "result": {"value": {"said": "{{ steps.say.text }}"}}}
    workflow = Workflows(world).finish(steps, output="result", reuse=True)["id"]
    batch, job = Batches(world).finish(lines(1), extra_body={"reuse": True}).id, world.finish("r0", reuse=True)["id"]
    paths = [
        "workflows",
        f"workflows/{workflow}",
        f"workflows/{workflow}/steps/result",
        f"batches/{batch}",
        f"jobs/{job}",
        "jobs",
    ]
    replies = {f"/v1/{path}": world.api.get(f"/v1/{path}").json() for path in paths}

    read = subprocess.run(
        [sys.executable, "-c", READ, tmp_path],
        input=json.dumps([replies, workflow, batch, job]).encode(),
        env=os.environ | unpack_release(tmp_path, "db087c8"),
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        check=True,
    )

    said = {"said": "An answer."}
    *others, attempts = json.loads(read.stdout)
    assert (others, sorted(attempts)) == ([said, [said], ["completed"], 0, "An answer."], [0, 0, 1])
    assert len(world.provider.requests) == 1
