import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx2
import pytest
from standardwebhooks import Webhook

from tests.support.dev_server import clean_environment

EXAMPLES = Path(__file__).parents[2] / "examples" / "webhook-receivers"
SECRET, OTHER_SECRET = "whsec_" + "A" * 32, "whsec_" + "B" * 32
TEXT = "naïve 契約 🙂"


def deliver(url, event_id, *, secrets=(SECRET,), age=timedelta(0), tamper="", **fields):
    event = {"id": event_id, "type": "job.completed", "data": {"id": f"job_of_{event_id}", "output_text": TEXT}}
    body, moment = json.dumps(event | fields), datetime.now(UTC) - age
    headers = {
        "webhook-id": event_id,
        "webhook-timestamp": str(int(moment.timestamp())),
        "webhook-signature": " ".join(Webhook(secret).sign(event_id, moment, body) for secret in secrets),
    }
    return httpx2.post(url, content=body + tamper, headers=headers, trust_env=False).status_code


@pytest.mark.parametrize(
    ("program", "file"), [(sys.executable, "receiver.py"), ("node", "receiver.mjs")], ids=["py", "js"]
)
def test_a_receiver_handles_each_signed_event_once_and_nothing_else(tmp_path, program, file):
    variables = clean_environment(LLMJOBS_WEBHOOK_SECRET=SECRET, PORT="0")
    with subprocess.Popen([program, EXAMPLES / file], cwd=tmp_path, env=variables, stdout=subprocess.PIPE) as receiver:
        try:
            url = receiver.stdout.readline().decode().split()[-1]
            statuses = [
                deliver(url, "evt_1"),
                deliver(url, "evt_1"),
                deliver(url, "evt_2", secrets=[OTHER_SECRET, SECRET]),
                deliver(url, "evt_3", secrets=[OTHER_SECRET]),
                deliver(url, "evt_4", tamper=" "),
                deliver(url, "evt_5", age=timedelta(minutes=6)),
                deliver(url, "evt_6", type="budget.reached", data={"tenant": "acme"}),
            ]
        finally:
            receiver.terminate()
        handled = [json.loads(line) for line in receiver.stdout]

    assert statuses == [204, 204, 204, 400, 400, 400, 204]
    assert handled.pop() == {"type": "budget.reached", "data": {"tenant": "acme"}}
    assert handled == [{"type": "job.completed", "job": f"job_of_evt_{n}", "text": TEXT} for n in (1, 2)]
