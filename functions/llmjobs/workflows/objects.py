"""What a workflow keeps in the bucket: its definition, and each step's plan. None is changed once it is written."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from llmjobs import jsontext, limits
from llmjobs.aws.bucket import Bucket, in_order
from llmjobs.ids import new_token
from llmjobs.jobs.children.store import ObjectMissing
from llmjobs.service import Service
from llmjobs.workflows import graph
from llmjobs.workflows.model import Plan, Workflow
from llmjobs.workflows.rendering import Rendered
from llmjobs.workflows.schemas import StepRequest
from llmjobs.workflows.templates import Template

_CHUNK_ITEMS = 500
_CHUNK_BYTES = 512 * limits.KB
_AT_ONCE = 8


@dataclass(frozen=True)
class Definition:
    input: dict[str, Any]
    steps: dict[str, graph.Step]


def dump_definition(given: dict[str, Any], steps: Mapping[str, StepRequest]) -> bytes:
    requests = {name: step.model_dump(by_alias=True, exclude_unset=True) for name, step in steps.items()}
    return jsontext.dump({"input": given, "steps": requests})


def definition_key(workflow: Workflow) -> str:
    return f"{workflow.folder}definition.json"


def read_definition(bucket: Bucket, workflow: Workflow) -> Definition:
    stored = _read(bucket, definition_key(workflow))
    requests = {name: StepRequest.model_validate(step) for name, step in stored["steps"].items()}
    return Definition(stored["input"], graph.in_order(requests, check_answers=False))


def save_plan(bucket: Bucket, workflow: Workflow, step: graph.Step, rendered: Rendered) -> Plan:
    """Under a new name, so that a duplicate of this move cannot write over the plan that the row comes to name."""
    items, kind = [jsontext.dump(item) for item in rendered.items], step.request.type
    item_bytes = sum(map(len, items))
    largest = max(1, item_bytes, sum(len(text) for texts in rendered.own for text in texts.values()))
    chunk = max(1, min(_CHUNK_ITEMS, _CHUNK_BYTES * len(items) // largest))
    folder = f"{workflow.folder}steps/{step.name}/{new_token()}/"

    def write(start: int) -> None:
        if kind != "call":
            bucket.put(f"{folder}items-{start}.json", b"[%s]" % b",".join(items[start : start + chunk]))
        if step.request.calls_model:
            calls = {"request": step.request.call, "shared": rendered.shared, "own": rendered.own[start:][:chunk]}
            bucket.put(f"{folder}calls-{start}.json", jsontext.dump(calls))

    list(in_order((partial(write, start) for start in range(0, len(items), chunk)), _AT_ONCE))
    return Plan(folder=folder, total=len(items), chunk=chunk, item_bytes=item_bytes)


def read_items(bucket: Bucket, plan: Plan, first: int, last: int) -> Iterator[Any]:
    """Those from `first` up to, but not including, `last`."""
    starts = range(first - first % plan.chunk, last if first < last else 0, plan.chunk)
    chunks = in_order((partial(_read, bucket, f"{plan.folder}items-{start}.json") for start in starts), _AT_ONCE)
    for start, items in zip(starts, chunks, strict=True):
        yield from items[max(0, first - start) : last - start]


class Requests:
    """A step's job requests by index, with the templates filled. Best read in order."""

    def __init__(self, service: Service, plan: Plan) -> None:
        self._service, self._plan, self._start = service, plan, -1

    def __getitem__(self, index: int) -> dict[str, Any]:
        if (start := index - index % self._plan.chunk) != self._start:
            self._calls = _read(self._service.bucket, f"{self._plan.folder}calls-{start}.json")
            self._start, self._template = start, Template(self._calls["request"])
        return self._template.fill(self._calls["shared"] | self._calls["own"][index - start])


def _read(bucket: Bucket, key: str) -> Any:
    if (content := bucket.get(key)) is None:
        raise ObjectMissing
    return json.loads(content)
