import ast
import subprocess
import sys
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]


def imports(folder):
    """Each module's name parts, with those of a thing that it imports, at the top or inside a function."""
    for file in (PROJECT / folder).rglob("*.py"):
        module = file.relative_to(PROJECT / folder).with_suffix("").parts
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                stem = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((module, tuple(f"{stem}{alias.name}".split("."))) for alias in node.names)


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [("functions", {"llmjobs_cli", "llmjobs_infra", "tests"}), ("infra", {"llmjobs_cli", "tests"}), ("cli", {"tests"})],
)
def test_packages_import_in_one_direction(folder, forbidden):
    assert [(module, name) for module, name in imports(folder) if name[0] in forbidden] == []


def test_packages_form_no_cycle():
    uses = defaultdict(set)
    for module, name in imports("functions"):
        if name[0] == "llmjobs" and name[1] != module[1]:
            uses[module[1]].add(name[1])

    order = list(TopologicalSorter(uses).static_order())

    assert order[-1] == "handlers"
    assert [package for package, used in uses.items() if "api" in used] == ["handlers"]


def test_the_api_starts_without_the_workers_libraries():
    script = "import sys, llmjobs.handlers.api; print(*sys.modules)"

    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()

    assert "botocore" in loaded
    assert {"openai", "httpx2", "genai_prices", "pypdfium2", "jsonschema_rs", "arro3", "openpyxl"}.isdisjoint(loaded)


def test_only_the_tracer_loads_opentelemetry():
    modules = "llmjobs.handlers.worker, llmjobs.handlers.streamer, llmjobs.handlers.sweeper, llmjobs_cli.client"
    script = f"import sys, {modules}; print(*sys.modules)"

    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()

    assert "llmjobs.traces.spans" in loaded
    assert {"opentelemetry", "google.protobuf"}.isdisjoint(loaded)


def test_llmjobs_run_needs_none_of_the_services_libraries():
    script = "import sys, llmjobs_cli.run.command, llmjobs_cli.run.workflows.plans; print(*sys.modules)"

    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()

    assert {"botocore", "aws_lambda_powertools", "openai", "genai_prices", "pypdfium2", "arro3"}.isdisjoint(loaded)
