import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

from llmjobs import STACK_VARIABLE, telemetry


def test_a_line_has_its_fields_and_metrics_at_the_top(capsys, monkeypatch):
    monkeypatch.setenv(STACK_VARIABLE, "staging")

    telemetry.log("job.completed", {"JobsCompleted": 1, "RunSeconds": 2.5}, job="job_1", name="100%s")

    line = json.loads(capsys.readouterr().out)
    [directive] = line["_aws"]["CloudWatchMetrics"]
    assert (line["event"], line["job"], line["name"], line["level"]) == ("job.completed", "job_1", "100%s", "INFO")
    assert (line["Stack"], line["JobsCompleted"], line["RunSeconds"]) == ("staging", 1, 2.5)
    assert directive == {
        "Namespace": "llmjobs",
        "Dimensions": [["Stack"]],
        "Metrics": [{"Name": "JobsCompleted", "Unit": "Count"}, {"Name": "RunSeconds", "Unit": "Seconds"}],
    }


def test_threads_that_log_at_once_keep_their_own_request_and_metrics(capsys):
    def work(number):
        telemetry.request_id.set(str(number))
        for _ in range(20):
            telemetry.log("step", {f"Metric{number}": number})

    with ThreadPoolExecutor(50) as pool:
        list(pool.map(lambda number: copy_context().run(work, number), range(50)))

    lines = [json.loads(each) for each in capsys.readouterr().out.splitlines()]
    assert len(lines) == 1000
    for line in lines:
        [metric] = line["_aws"]["CloudWatchMetrics"][0]["Metrics"]
        assert (metric["Name"], line[metric["Name"]]) == (f"Metric{line['request_id']}", int(line["request_id"]))


def test_an_accounts_own_powertools_variables_change_no_metric():
    variables = {"POWERTOOLS_SERVICE_NAME": "theirs", "POWERTOOLS_LOG_LEVEL": "ERROR"}
    script = "import logging; logging.basicConfig(); from llmjobs.telemetry import log; log('sweep', {'Sweeps': 1})"

    run = subprocess.run([sys.executable, "-c", script], env=os.environ | variables, capture_output=True, text=True)

    assert json.loads(run.stdout)["_aws"]["CloudWatchMetrics"][0]["Dimensions"] == [["Stack"]]
    assert run.stderr == ""


def test_libraries_log_no_addresses_when_lambda_sets_the_level_to_info():
    script = (
        "import logging; logging.basicConfig(level='INFO'); import llmjobs.handlers;"
        "library = logging.getLogger('httpx2'); library.info('POST /hook?token=1'); library.warning('!')"
    )

    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)

    assert run.stderr == "WARNING:httpx2:!\n"
