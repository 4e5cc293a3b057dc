"""The workflows that a folder stands for: one for each document, or one for all of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from llmjobs_cli.client import Client
from llmjobs_cli.errors import CommandError
from llmjobs_cli.run.documents import READABLE, TO_CONVERT, Folder
from llmjobs_cli.run.inputs import Input, fingerprint
from llmjobs_cli.run.journal import Journal
from llmjobs_cli.run.schema import json_schema_format
from llmjobs_cli.run.workflows.definition import LONG_DOCUMENT, Body, calls_in, checked_steps, read_workflow


@dataclass(frozen=True)
class Task:
    name: str
    # Changes with anything that could change an answer.
    key: str
    documents: Sequence[Input]


class Tasks:
    """A workflow that names `input.file` runs for each document. One that names `input.files` runs once."""

    def __init__(self, source: Path, body: Body, origin: Path | str, leave_out: Sequence[Path] = ()) -> None:
        if not source.exists():
            raise CommandError(f"There is no file or folder {source}.")
        if not source.is_dir() and source.suffix.lower() not in READABLE + TO_CONVERT:
            raise CommandError(f"--workflow takes a folder or a document. These kinds are read: {' '.join(READABLE)}")
        self.body = {name: value for name, value in body.items() if name != "idempotency_key"}
        self._is_preset = bool(body.get("preset"))
        self.steps = checked_steps(self._with_files([{}]) if self._is_preset else self.body, origin)
        named = {name for step in self.steps.values() for name in step.inputs} & {"file", "files"}
        if len(named) != 1:
            raise CommandError(
                f"{origin} must name either input.file, to run for each document, or input.files, to run once for all."
            )
        self._is_one = named == {"files"} and not self._is_preset
        self.settings = {"workflow": fingerprint(*map(body.get, ("steps", "preset", "input")))}
        self._folder = Folder(source, self.settings, leave_out=leave_out)
        self.faulty = [item for item in self._folder.items if item.fault]
        sound = [item for item in self._folder.items if not item.fault]
        self.all = [Task(item.name, item.key, [item]) for item in sound]
        if self._is_one and sound:
            self.all = [Task(source.resolve().name, fingerprint(*(item.key for item in sound)), sound)]

    def inputs(self, tasks: Sequence[Task], client: Client, journal: Journal) -> Iterator[tuple[str, Body]]:
        """Uploads their documents. By each one's key, the documents as its input names them."""
        documents = [item for task in tasks for item in task.documents]
        ids = dict(
            zip((item.key for item in documents), self._folder.file_ids(documents, client, journal), strict=True)
        )
        for task in tasks:
            files = [{"file_id": ids[item.key], "name": item.name} for item in task.documents]
            yield task.key, {"files": files} if self._is_one or self._is_preset else {"file": files[0]}

    def _with_files(self, files: list[Body]) -> Body:
        return self.body | {"input": self.body.get("input", {}) | {"files": files}}


def body_of(
    workflow: str, *, prompt: str | None, schema: tuple[str, str] | None, model: str | None, call_timeout: int | None
) -> Body:
    """`workflow` is a preset's name or a file's. `schema` is its text and its file's name."""
    if workflow == LONG_DOCUMENT:
        if not (prompt and model):
            raise CommandError(f"--workflow {LONG_DOCUMENT} needs --model, and --prompt or --prompt-file.")
        body: Body = {"preset": LONG_DOCUMENT, "input": {"model": model}}
    elif not Path(workflow).exists():
        raise CommandError(f"There is no file {workflow}. The only ready-made workflow is {LONG_DOCUMENT}.")
    else:
        body = read_workflow(Path(workflow), model)
    given = {} if prompt is None else {"prompt": prompt}
    if schema:
        if not body.get("preset"):
            raise CommandError(f"--schema is for {LONG_DOCUMENT}. A step's schema goes in its payload.")
        given["schema"] = json_schema_format(*schema)["json_schema"]["schema"]
    if call_timeout:
        if body.get("preset"):
            raise CommandError(f"--call-timeout cannot be set for {LONG_DOCUMENT}. Lower its max_tokens instead.")
        for step in calls_in(body):
            step["timeout_seconds"] = call_timeout
    steps = checked_steps(body, workflow).values() if prompt is not None and not body.get("preset") else ()
    if steps and not any("prompt" in step.inputs for step in steps):
        raise CommandError(f"--prompt would go unused, as {workflow} does not name input.prompt.")
    return body | {"input": body.get("input", {}) | given}
