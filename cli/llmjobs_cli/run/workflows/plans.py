"""`--workflow`: one for each row or document, or one for a whole folder."""

import copy
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from llmjobs import jsontext
from llmjobs.runs.answers import shapes_of_steps
from llmjobs.runs.columns import Columns
from llmjobs.runs.schemas import RunResult
from llmjobs.tables.grid import Row
from llmjobs.workflows.expressions import BadExpression
from llmjobs.workflows.graph import Step
from llmjobs_cli.client import Client
from llmjobs_cli.errors import CommandError
from llmjobs_cli.run.earlier import workflow_keys
from llmjobs_cli.run.items import Body, Item, Source, fingerprint
from llmjobs_cli.run.journal import Journal
from llmjobs_cli.run.options import Options
from llmjobs_cli.run.plans import Plan, source_of
from llmjobs_cli.run.sources import Kind, in_s3, kind_of
from llmjobs_cli.run.workflows.definition import body_of, calls_in, checked_steps
from llmjobs_cli.run.workflows.results import HEADINGS, Outcome, rows_of, shape_like, steps_to_write

_OF_EACH_WORKFLOW = ("input", "steps", "preset", "output")
_OF_THE_RUN = ("priority", "reference", "expires_in_seconds", "webhook_url", "metadata", "tags")


class WorkflowPlan(Plan):
    def __init__(self, options: Options, kind: Kind, source: Source | None, body: Body) -> None:
        self._body = body
        steps = _steps_of(body, options)
        self._steps = steps_to_write(steps, options.steps or [*filter(None, [body.get("output")])])
        workflow = {name: body[name] for name in _OF_EACH_WORKFLOW if name in body}
        # The service gives one answer for each row. With documents, the command can fetch any step's.
        self._by_step = kind == "documents" and options.out_file is not None
        if not self._by_step:
            if len(self._steps) > 1 or self._steps[0].request.type == "map":
                raise CommandError("Each row gets one answer. Name one step without a for_each, with --step.")
            workflow["output"] = self._steps[0].name
        shape = None if self._by_step else shapes_of_steps(steps, None)[self._steps[0].name]
        super().__init__(options, kind, source, {"workflow": workflow}, shape)

    @property
    def headings(self) -> Sequence[str]:
        return HEADINGS if self._by_step else super().headings

    def earlier_keys(self) -> Iterable[str]:
        body = self._timed(self._body)
        if isinstance(self.source, WholeFolder):
            return [fingerprint(*workflow_keys(self.source.sound, body))]
        return workflow_keys(self.source.items(), body) if self.source and self._by_step else ()

    def request(self, client: Client, journal: Journal, place: Body | None) -> Body:
        request = {name: self._body[name] for name in _OF_THE_RUN if name in self._body}
        request |= super().request(client, journal, place)
        if "tags" in self._body:
            request["tags"] = self._body["tags"] | request["tags"]
        workflow = request["workflow"] = self._timed(request["workflow"])
        if isinstance(self.source, WholeFolder):
            workflow["input"] = workflow["input"] | {"files": self.source.files}
            # A run's workflow must name its row.
            workflow["steps"] = {"_folder": {"value": "{{ input.row.name }}"}} | workflow["steps"]
        return request

    @property
    def own_cap(self) -> float | None:
        """A file's cap is for one workflow, and a run has one for all."""
        if not (cap := self._body.get("max_cost_usd")):
            return None
        if not self.source:
            raise CommandError(
                f"{self.options.workflow} has a max_cost_usd. For a source in S3, use --max-cost instead."
            )
        workflows = sum(not (item.fault or item.is_empty) for item in self.source.items())
        return float(min(10**9, cap * min(workflows, self.options.sample or workflows)))

    def _timed(self, workflow: Body) -> Body:
        workflow = copy.deepcopy(workflow)
        for step in calls_in(workflow) if self.options.call_timeout else ():
            step["timeout_seconds"] = self.options.call_timeout
        return workflow

    def _fetched(self, client: Client, result: RunResult) -> Body:
        if not (self._by_step and result.workflow_id):
            return super()._fetched(client, result)
        outcome = Outcome.fetch(client, client.workflows.get(result.workflow_id), [step.name for step in self._steps])
        return {"index": result.index, "input": result.input, "outcome": outcome.model_dump(mode="json")}

    def _answered(self, item: Item, result: Body) -> Iterator[Row]:
        if "outcome" in result:
            yield from rows_of(item.name, Outcome.model_validate(result["outcome"]), self._steps)
        else:
            yield from map(self._placed, super()._answered(item, result))

    def _kept(self, item: Item, key: str) -> Iterator[Row]:
        return rows_of(item.name, self._earlier.outcome(key), self._steps)

    def _unsent(self, item: Item) -> Row:
        return self._placed(super()._unsent(item))

    def _placed(self, row: Row) -> Row:
        return (
            replace(row, cells=(row.name, "", ""))
            if self._by_step
            else replace(row, shape=row.shape or shape_like(row.answer))
        )


class WholeFolder(Source):
    """All the sound documents as one item, followed by those that cannot be sent."""

    def __init__(self, name: str, folder: Source) -> None:
        self._name, self._folder = jsontext.repair(name), folder
        self.sound = [item for item in folder.items() if not item.fault]
        self.files: list[Body] = []

    def items(self) -> Iterator[Item]:
        if self.sound:
            yield Item(self._name, fingerprint(*(item.content for item in self.sound)))
        yield from (item for item in self._folder.items() if item.fault)

    def upload(self, client: Client, journal: Journal, left_out: Collection[int]) -> Body:
        self.files = self._folder.upload(client, journal, self._folder.left_out(()))["documents"]
        return {"file_id": client.files.upload(jsontext.dump({"name": self._name}), filename="folder.jsonl").id}


def workflow_plans(options: Options, scratch: Path) -> list[Plan]:
    """One plan for each model."""
    assert options.workflow is not None
    bodies = [
        body_of(options.workflow, prompt=options.prompt, schema=options.schema, model=model)
        for model in options.each_model
    ]
    steps, columns = _steps_of(bodies[0], options), Columns()
    if options.call_timeout and bodies[0].get("preset"):
        raise CommandError("--call-timeout cannot be set for a ready-made workflow. Lower its max_tokens instead.")
    named = {name for step in steps.values() for name in step.inputs} & {"row", "file", "files"}
    if "row" in named:
        try:
            columns.add_from_workflow(steps)
        except BadExpression as fault:
            raise CommandError(f"{options.workflow}: {fault}") from None
    kind = kind_of(options.source, has_question=True, columns=["row"] * (named == {"row"}))
    if kind == "table" and named != {"row"}:
        raise CommandError(f"{options.workflow} must name a row's cells as input.row.NAME, and no input.file.")
    if kind == "documents" and (not named or named >= {"file", "files"}):
        raise CommandError(
            f"{options.workflow} must name either input.file, to run for each document, "
            "or input.files, to run once for all."
        )
    if kind == "documents" and len(bodies) > 1:
        raise CommandError("Models are compared on a workflow only if its source is a table.")
    is_one = named == {"files"} and not bodies[0].get("preset")
    if is_one and in_s3(options.source):
        raise CommandError(f"{options.workflow} names input.files. For a folder in S3 it must name input.file.")
    source = source_of(options, kind, columns.named, scratch)
    if is_one and source:
        source = WholeFolder(Path(options.source).resolve().name, source)
    return [WorkflowPlan(options, kind, source, body) for body in bodies]


def _steps_of(body: Body, options: Options) -> dict[str, Step]:
    given = body | {"input": body["input"] | {"files": [{}]}} if body.get("preset") else body
    return checked_steps(given, options.workflow or "")
