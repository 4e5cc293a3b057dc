"""The zip file that every function runs from, built without Docker on any host."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import llmjobs
from llmjobs.config import Config
from llmjobs_infra import web_adapter

CONFIG_FILE = "llmjobs.json"
# The wheel holds pyproject.toml and requirements.txt here.
_PACKAGED = Path(__file__).with_name("project")
_ELF_MACHINES = {"aarch64": 183, "x86_64": 62}


class BundleError(Exception):
    """The functions' code could not be packed."""


@dataclass(frozen=True)
class Platform:
    python: str
    # None stands for this machine, whatever its system.
    cpu: str | None


LAMBDA = Platform("3.13", "aarch64")
HOST = Platform(sysconfig.get_python_version(), None)


@dataclass(frozen=True)
class Bundle:
    path: Path
    # Of the inputs, so that unchanged code is not deployed again.
    digest: str


def platform_named(name: str, environment: Mapping[str, str]) -> Platform:
    if name == "lambda":
        return LAMBDA
    if name == "host" and environment.get("AWS_ENDPOINT_URL"):
        return HOST
    raise BundleError('bundle_for: must be "lambda", or "host" when AWS_ENDPOINT_URL names an emulator')


def checkout() -> Path | None:
    """The checkout that this code runs from, unless it was installed from a wheel."""
    return None if _PACKAGED.is_dir() else Path(__file__).parents[2]


def build_bundle(project: Path | None, config: Config, platform: Platform, folder: Path) -> Bundle:
    """Write the bundle into `folder`: the cached libraries, then the `llmjobs` package and the settings.

    They come from the checkout `project`, or else from the installed package.
    """
    package = project / "functions" / "llmjobs" if project else Path(llmjobs.__file__).parent
    compiler = find_interpreter(platform)
    extras = ["functions", "traces"] if config.traces else ["functions"]
    cache = (project or Path.cwd()) / "build" / "libraries"
    libraries = _libraries(project or _PACKAGED, extras, cache, platform, compiler)
    with TemporaryDirectory() as scratch:
        tree = Path(scratch)
        shutil.copytree(package, tree / "llmjobs", ignore=shutil.ignore_patterns("__pycache__", ".*"))
        (tree / CONFIG_FILE).write_text(config.model_dump_json(), "utf-8")
        (tree / web_adapter.SCRIPT_NAME).write_bytes(web_adapter.SCRIPT.encode())
        digest = _digest(libraries.name, *((name, file.read_bytes()) for name, file in _files(tree)))
        path = shutil.copyfile(libraries, folder / "bundle.zip")
        _pack(tree, path, compiler)
    return Bundle(path, digest)


def find_interpreter(platform: Platform) -> str | None:
    """An installed Python of the target's version. Lambda cannot cache bytecode, so shipping it speeds every start."""
    if platform.python == HOST.python:
        return sys.executable
    # PYENV_VERSION wakes a pyenv shim whose version is installed but not selected.
    found = subprocess.run(
        [sys.executable, "-m", "uv", "python", "find", "--no-python-downloads", "--no-project", platform.python],
        env={**os.environ, "PYENV_VERSION": platform.python},
        capture_output=True,
        text=True,
    )
    return found.stdout.strip() if found.returncode == 0 else None


def check_native_files(tree: Path, platform: Platform) -> None:
    if platform.cpu is None:
        return
    for name, file in _files(tree):
        if not re.search(r"\.(so(\.\d+)*|pyd|dll|dylib)$", name):
            continue
        with file.open("rb") as binary:
            header = binary.read(20)
        right_cpu = header[:4] == b"\x7fELF" and int.from_bytes(header[18:], "little") == _ELF_MACHINES[platform.cpu]
        tag = f".cpython-{platform.python.replace('.', '')}-{platform.cpu}-linux-gnu."
        if not right_cpu or (".cpython-" in file.name and tag not in file.name):
            raise BundleError(f"{name} was not built for Python {platform.python} on {platform.cpu} Linux")


def _libraries(project: Path, extras: list[str], cache: Path, platform: Platform, compiler: str | None) -> Path:
    """A zip of these extras at the versions in requirements.txt."""
    known = tomllib.loads((project / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
    wanted = [line for extra in extras for line in known[extra]]
    pins = [line for line in (project / "requirements.txt").read_text("utf-8").splitlines() if "==" in line]
    system = platform.cpu or sysconfig.get_platform()
    key = _digest(wanted, pins, platform.python, system, bool(compiler), Path(__file__).read_bytes())
    cached = cache / f"{key}.zip"
    if cached.exists():
        return cached
    cached.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=cached.parent) as scratch:
        tree, archive = Path(scratch, "tree"), Path(scratch, "libraries.zip")
        _install(wanted, pins, platform, tree)
        check_native_files(tree, platform)
        _pack(tree, archive, compiler)
        archive.replace(cached)
    return cached


def _install(wanted: list[str], pins: list[str], platform: Platform, tree: Path) -> None:
    command = [sys.executable, "-m", "uv", "pip", "install", "--python", sys.executable, "--target", str(tree)]
    command += ["--only-binary", ":all:", "--constraints", "-", "--link-mode", "copy"]
    if platform.cpu:
        # Amazon Linux 2023 has glibc 2.34. uv takes every older manylinux tag too.
        command += ["--python-version", platform.python, "--python-platform", f"{platform.cpu}-manylinux_2_34"]
    installed = subprocess.run([*command, *wanted], input="\n".join(pins), capture_output=True, text=True)
    if installed.returncode:
        raise BundleError(f"The functions' libraries could not be installed:\n{installed.stderr}")
    # Commands are of no use in Lambda, and hold this machine's paths.
    shutil.rmtree(tree / "bin", ignore_errors=True)


def _pack(tree: Path, archive: Path, compiler: str | None) -> None:
    if compiler:
        command = [compiler, "-I", "-m", "compileall", "-q", "-f", "-j", "0", "--invalidation-mode", "unchecked-hash"]
        compiled = subprocess.run(
            [*command, "-s", str(tree), "-p", "/var/task", str(tree)],
            capture_output=True,
            text=True,
        )
        if compiled.returncode:
            raise BundleError(f"The functions' code does not compile:\n{compiled.stdout}{compiled.stderr}")
    with ZipFile(archive, "a") as zipped:
        for name, file in _files(tree):
            entry = ZipInfo(name)
            # Lambda runs as another user, so the host's umask must not show.
            mode = 0o100755 if name == web_adapter.SCRIPT_NAME else 0o100644
            entry.create_system, entry.external_attr = 3, mode << 16
            zipped.writestr(entry, file.read_bytes(), ZIP_DEFLATED)


def _files(tree: Path) -> list[tuple[str, Path]]:
    return sorted((file.relative_to(tree).as_posix(), file) for file in tree.rglob("*") if file.is_file())


def _digest(*inputs: object) -> str:
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:32]
