"""The cold starts of the api and the worker from the real bundle, beside that of a bare boto3 handler."""

import json
import os
import platform
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from zipfile import ZipFile

from llmjobs.config import Config
from llmjobs_infra.bundle import LAMBDA, Platform, build_bundle, find_interpreter
from tests.benchmarks.metered import api_event, start_emulator
from tests.benchmarks.report import at_most, show
from tests.benchmarks.surroundings import question
from tests.benchmarks.systems import PROJECT

_ROUNDS = 15
# The least that a submit could do: one write and one message.
_BARE = """
import os
import boto3

dynamodb, sqs = boto3.client("dynamodb"), boto3.client("sqs")

def handler(event, context):
    dynamodb.put_item(TableName=os.environ["LLMJOBS_TABLE"], Item={"pk": {"S": "bare"}, "sk": {"S": event["body"]}})
    sqs.send_message(QueueUrl=os.environ["LLMJOBS_JOBS_QUEUE"], MessageBody="bare")
    return {"statusCode": 202}
"""
# What it would take to log, count and read its event as the api does.
_WITH_POWERTOOLS = """
from aws_lambda_powertools import Logger, Metrics
from aws_lambda_powertools.utilities.data_classes import APIGatewayProxyEventV2
from bare import handler
"""
_RUNTIME = """
import importlib, json, sys, time, types
started = time.perf_counter()
context = types.SimpleNamespace(aws_request_id="cold", get_remaining_time_in_millis=lambda: 29_000)
reply = importlib.import_module(sys.argv[1]).handler(json.loads(sys.argv[2]), context)
assert reply["statusCode"] == 202, reply
print(time.perf_counter() - started)
"""
_WORKER = "import time, llmjobs.handlers.worker; print(time.time())"


def cold_start(_):
    """From the first import to the reply to a first submit, in the real bundle. The median of 15 starts."""
    ours, bare, with_powertools, worker = start_seconds()
    times = "; ".join(f"{each * 1000:.0f} ms" for each in (ours, bare, with_powertools))
    show("llmjobs; a bare boto3 handler; that with Powertools", times)
    show("over the bare handler", f"{ours / bare:.2f}")
    at_most("over the one with Powertools", ours / with_powertools, 1.6)
    show("a worker, from the start of Python until it can work", f"{worker * 1000:.0f} ms")


@cache
def start_seconds():
    """Of the api, of the two handlers that it is compared with, and of the worker."""
    target = Platform(LAMBDA.python, platform.machine())
    if not (python := find_interpreter(target)):
        sys.exit(f"The cold start is measured on Python {target.python}, which is not installed.")
    config = Config(providers={"unused": {"base_url": "http://127.0.0.1:9/v1"}})
    event = json.dumps(api_event("POST", "/v1/jobs", {"payload": question("cold")}))
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(TemporaryDirectory()))
        with ZipFile(build_bundle(PROJECT, config, target, folder).path) as bundle:
            bundle.extractall(folder / "task")
        (folder / "task" / "bare.py").write_text(_BARE)
        (folder / "task" / "with_powertools.py").write_text(_WITH_POWERTOOLS)
        variables = start_emulator(cleanup, folder, config) | {"PYTHONPATH": os.fspath(folder / "task")}

        def printed(*program):
            command = [python, "-S", "-P", "-B", "-c", *program]
            ended = subprocess.run(command, env=variables, stdout=subprocess.PIPE, check=True, timeout=60)
            return float(ended.stdout.splitlines()[-1])

        def one_round():
            submits = [printed(_RUNTIME, each, event) for each in ("llmjobs.handlers.api", "bare", "with_powertools")]
            started = time.time()
            return [*submits, printed(_WORKER) - started]

        return [*map(median, zip(*(one_round() for _ in range(_ROUNDS)), strict=True))]
