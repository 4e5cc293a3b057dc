"""A new route or AWS operation fails here until a scenario reaches it, and so puts it under every fault."""

import ast

import botocore.session
from botocore import xform_name

from llmjobs.api.app import all_routes
from tests.faults.exploration import SCENARIOS, recording
from tests.faults.injection import SOURCE

# These answer from the bundle, and call nothing.
STATIC = ("/openapi.json", "/console")


def test_every_route_is_in_a_scenario():
    asked = {request for scenario in SCENARIOS for request in recording(scenario).requests}

    missing = [
        f"{route.method} {route.path}"
        for route in all_routes()
        if not route.path.startswith(STATIC)
        and not any(method == route.method and route.match(path) is not None for method, path in asked)
    ]

    assert missing == []


def test_every_aws_operation_in_the_source_is_in_a_scenario():
    sites = [site for scenario in SCENARIOS for site, _ in recording(scenario).calls]
    reached = {(step.partition(":")[0], xform_name(site.operation)) for site in sites for step in site.path}
    # A call that is handed to a thread pool as it is leaves no line of ours on its stack.
    reached_in_a_pool = {xform_name(site.operation) for site in sites if not site.path}

    used = set(_operations_in_the_source())

    assert ("aws/table.py", "transact_write_items") in used
    assert {(file, name) for file, name in used - reached if name not in reached_in_a_pool} == set()


def _operations_in_the_source():
    session = botocore.session.get_session()
    services = ("cloudwatch", "dynamodb", "events", "lambda", "s3", "secretsmanager", "sqs")
    names = {xform_name(name) for service in services for name in session.get_service_model(service).operation_names}
    for file in SOURCE.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Attribute) and node.attr in names and "_" in node.attr:
                yield file.relative_to(SOURCE).as_posix(), node.attr
