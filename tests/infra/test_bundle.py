import os
import shutil
import subprocess
import sys
import tomllib
from zipfile import ZipFile

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from llmjobs.config import Config
from llmjobs_infra import bundle, web_adapter
from llmjobs_infra.bundle import HOST, LAMBDA, BundleError, Platform, build_bundle, check_native_files, platform_named
from tests.support.template import DEFAULT_CONFIG, PROJECT

ARM = b"\x7fELF" + bytes(14) + (183).to_bytes(2, "little")
INTEL = b"\x7fELF" + bytes(14) + (62).to_bytes(2, "little")


def pins():
    lines = (PROJECT / "requirements.txt").read_text().splitlines()
    return {each.name: next(iter(each.specifier)).version for each in map(Requirement, filter(is_pin, lines))}


def is_pin(line):
    return "==" in line


@pytest.fixture
def project(tmp_path):
    """A small checkout, with one native library, in a folder whose name a shell would split."""
    root = tmp_path / "my projects" / "llm jobs"
    (root / "functions" / "llmjobs").mkdir(parents=True)
    (root / "functions" / "llmjobs" / "__init__.py").write_text("")
    (root / "pyproject.toml").write_text('[project.optional-dependencies]\nfunctions = ["jiter"]\n')
    shutil.copy(PROJECT / "requirements.txt", root)
    return root


@pytest.mark.parametrize("platform", [LAMBDA, Platform("3.12", "x86_64")], ids=str)
def test_wheels_are_the_pinned_ones_for_the_target_whatever_the_host(project, platform):
    names = ZipFile(build_bundle(project, DEFAULT_CONFIG, platform, project).path).namelist()

    assert f"jiter/jiter.cpython-{platform.python.replace('.', '')}-{platform.cpu}-linux-gnu.so" in names
    assert f"jiter-{pins()['jiter']}.dist-info/METADATA" in names


def test_the_digest_follows_code_and_settings_and_nothing_else(project):
    def digest(root=project, config=DEFAULT_CONFIG):
        return build_bundle(root, config, HOST, root).digest

    moved = shutil.copytree(project, project.parent / "moved")
    first = digest()
    (project / "functions" / "llmjobs" / "__pycache__").mkdir()
    (project / "functions" / "llmjobs" / "__pycache__" / "stale.pyc").write_bytes(b"x")

    assert first == digest() == digest(moved)
    assert first != digest(config=Config())
    (project / "functions" / "llmjobs" / "__init__.py").write_text("CHANGED = True")
    assert first != digest()


def test_libraries_are_installed_once(project, monkeypatch):
    first = build_bundle(project, DEFAULT_CONFIG, HOST, project)
    monkeypatch.setattr(bundle, "_install", lambda *_: pytest.fail("installed again"))

    assert build_bundle(project, DEFAULT_CONFIG, HOST, project) == first


def test_without_the_targets_python_the_bundle_holds_source_only(project, monkeypatch):
    monkeypatch.setattr(bundle, "find_interpreter", lambda _: None)

    names = ZipFile(build_bundle(project, DEFAULT_CONFIG, LAMBDA, project).path).namelist()

    assert "llmjobs/__init__.py" in names
    assert not [name for name in names if name.endswith(".pyc")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("core.cpython-313-aarch64-linux-gnu.so", INTEL),
        ("core.cpython-311-aarch64-linux-gnu.so", ARM),
        ("core.cpython-313-aarch64-linux-musl.so", ARM),
        ("core.abi3.so", b"\xcf\xfa\xed\xfe"),
        ("libpdfium.so.1", INTEL),
        ("core.pyd", b"MZ"),
    ],
)
def test_a_native_file_for_another_runtime_is_refused_by_name(tmp_path, name, content):
    (tmp_path / "fine.abi3.so").write_bytes(ARM)
    check_native_files(tmp_path, LAMBDA)
    (tmp_path / name).write_bytes(content)

    with pytest.raises(BundleError, match=name):
        check_native_files(tmp_path, LAMBDA)


def test_a_bundle_for_this_machine_cannot_go_to_aws():
    assert platform_named("host", {"AWS_ENDPOINT_URL": "http://127.0.0.1:4566"}) == HOST
    with pytest.raises(BundleError, match="bundle_for"):
        platform_named("host", {})


def test_the_real_bundle_fits_lambda_and_holds_only_what_runs_there(tmp_path):
    entries = ZipFile(build_bundle(PROJECT, DEFAULT_CONFIG, LAMBDA, tmp_path).path).infolist()

    top = {entry.filename.partition("/")[0] for entry in entries}
    assert {"llmjobs", "llmjobs.json", "boto3", "openai", "uvicorn"} < top
    assert not {"llmjobs_cli", "llmjobs_infra", "ministack", "typer", "bin", "opentelemetry", "google"} & top
    assert sum(entry.file_size for entry in entries) < 250_000_000
    assert all(entry.external_attr >> 16 & 0o004 for entry in entries)
    assert [entry.filename for entry in entries if entry.external_attr >> 16 & 0o001] == [web_adapter.SCRIPT_NAME]


def test_every_module_imports_from_the_bundle_alone_and_from_bytecode(tmp_path):
    task, config = tmp_path / "task", Config(traces={"otlp_endpoint": "https://collector.example.com"})
    ZipFile(build_bundle(PROJECT, config, HOST, tmp_path).path).extractall(task)
    for source in (task / "llmjobs").rglob("*.py"):
        source.write_text("raise SystemExit('the source was read')")
    script = (
        "import importlib, pkgutil, llmjobs\n"
        "for each in pkgutil.walk_packages(llmjobs.__path__, 'llmjobs.'):\n"
        "    print(importlib.import_module(each.name).__name__)"
    )

    run = subprocess.run(
        [sys.executable, "-S", "-c", script],
        cwd=task,
        env={name: value for name, value in os.environ.items() if name != "PYTHONPATH"},
        capture_output=True,
        text=True,
    )

    assert run.returncode == 0, run.stderr
    assert "llmjobs.handlers.worker" in run.stdout.split()


def test_requirements_pin_all_that_the_make_targets_install():
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    extras = [project["optional-dependencies"][extra] for extra in ("functions", "traces", "local", "deploy", "test")]
    wanted = [Requirement(line) for group in (project["dependencies"], *extras) for line in group]
    pinned = pins() | {"llmjobs": project["version"]}

    stale = [
        str(each)
        for each in wanted
        if (name := canonicalize_name(each.name)) not in pinned or pinned[name] not in each.specifier
    ]
    assert not stale, "run `make requirements`"
    assert "://" not in (PROJECT / "requirements.txt").read_text()
