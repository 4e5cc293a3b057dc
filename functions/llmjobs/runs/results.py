"""What has come of each row, read from the run's children and from the answers that it holds."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from llmjobs import jsontext, limits
from llmjobs.aws.bucket import in_order
from llmjobs.jobs.children.parents import number_of
from llmjobs.jobs.reuse.holds import Holds
from llmjobs.jobs.reuse.model import Facts, Hold
from llmjobs.jobs.schemas import Status
from llmjobs.jobs.state.bodies import Bodies
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.views import public_error
from llmjobs.portions import in_portions
from llmjobs.protocols import format_of, read_answer
from llmjobs.runs.model import CANCELLED, Run, Stage, was_stopped
from llmjobs.runs.pieces import LEFT_OUT, SKIPPED, Row, read_index, rows_at
from llmjobs.runs.recipes import CallRecipe, read_recipe
from llmjobs.runs.schemas import ResultPage, RunResult, Unanswered
from llmjobs.runs.workflows import was_reused
from llmjobs.service import Service
from llmjobs.shapes import Usage
from llmjobs.tally import Tally
from llmjobs.workflows.model import Fault, Workflow, fault, workflow_key
from llmjobs.workflows.values import output_of

# As the API shows it. A million of them are written without a model for each.
Result = dict[str, Any]
_NO_USAGE = Usage.model_validate(Tally().figures())
_BLANK: Result = RunResult(index=0, input={}, status="queued", usage=_NO_USAGE).model_dump()
_GONE = fault("job_gone", "Its answer has been deleted, or has passed its retention.")
_REMEMBERED_BYTES = 8 * limits.MB
# About what a result takes in memory besides its answer.
_RESULT_BYTES = 1000
# What Lambda's 6 MB reply holds once it is base64, less room for the rest.
_PAGE_BYTES = 3500 * limits.KB
_OMITTED: Result = {"output_text": None, "output_json": None, "response": None, "output_omitted": True}
_AT_ONCE = 8
# No index holds the rows without an answer, so one request looks only so far for them.
_SEARCHED_ROWS = 5000
_SEARCHED_AT_ONCE = 200
_SEARCH_SECONDS = 10


class _Outcome(NamedTuple):
    """Of one answer: as the first of its rows shows it, and as the others do."""

    first: Result
    others: Result
    size: int = 0


class Results:
    """For a run whose rows have been matched."""

    def __init__(
        self, service: Service, run: Run, *, with_response: bool = False, largest: int = limits.ANSWER_BYTES
    ) -> None:
        self._service, self._run, self._with_response, self._largest = service, run, with_response, largest
        self._index, self.recipe = read_index(service, run), read_recipe(service.bucket, run)
        # By the first of their rows.
        self._outcomes: dict[int, _Outcome] = {}
        self._remembered_bytes = 0

    def places(self, first: int) -> Iterator[int]:
        links = self._index.links
        return (place for place in range(first, len(links)) if links[place] != LEFT_OUT)

    def at(self, places: Iterator[int], at_once: int) -> Iterator[tuple[Result, int]]:
        """Each with about the bytes of its cells and its answer."""
        index = self._index
        rows = rows_at(self._service.bucket, self._run, index, places)
        for some in in_portions(rows, at_once, bytes_of=lambda each: each[1].size):
            if self._remembered_bytes > _REMEMBERED_BYTES:
                self._outcomes, self._remembered_bytes = {}, 0
            known, wanted = self._outcomes, {index.first_of(place): row for place, row in some if not row.fault}
            found = self._find({first: row for first, row in wanted.items() if first not in known})

            def size_of(each: tuple[int, Row], found: dict[int, Job | Workflow | Hold] = found) -> int:
                return _answer_bytes(found.get(index.first_of(each[0])))

            for portion in in_portions(some, bytes_of=size_of):
                firsts = {index.first_of(place): row for place, row in portion if not row.fault}
                new = self._read({first: row for first, row in firsts.items() if first not in known}, found)
                if self._remembered_bytes <= _REMEMBERED_BYTES:
                    known |= new
                    self._remembered_bytes += sum(each.size + _RESULT_BYTES for each in new.values())
                for place, row in portion:
                    first = index.first_of(place)
                    outcome = _without_call(*row.fault) if row.fault else new.get(first) or known[first]
                    fields = outcome.first if place == first else outcome.others
                    yield fields | {"index": place, "input": row.input}, row.size + outcome.size

    def _find(self, rows: dict[int, Row]) -> dict[int, Job | Workflow | Hold]:
        """By the first of equal rows, what has its answer or will."""
        run, table, bought = self._run, self._service.table, self._index.bought
        children = {first: self._index.child_of(first) for first in rows}
        made = [number for number in children.values() if number is not None and number < run.reached]
        found: Sequence[Job | Workflow] = (
            table.get_many(Workflow, [workflow_key(run.workflow_id(number)) for number in made])
            if run.has_workflows
            else table.get_many(Job, [*map(run.job_key, made)])
        )
        keys = {first: key for first, row in rows.items() if children[first] is None and (key := row.key)}
        holds = self._service.shared(Holds).find(keys.values(), held_by=run.id)
        held = {first: holds[key] for first, key in keys.items() if key in holds and first < run.looked_up}
        return {**held, **{bought[number_of(each.id)]: each for each in found if not each.deleted_at}}

    def _read(self, rows: dict[int, Row], found: dict[int, Job | Workflow | Hold]) -> dict[int, _Outcome]:
        fitting = {first: each for first in rows if (each := found.get(first)) and _answer_bytes(each) <= self._largest}
        holds = {rows[first].key or "": each for first, each in fitting.items() if isinstance(each, Hold)}
        kept = self._service.shared(Holds).read(holds)
        bought = self._service.shared(Bodies).read_answers([each for each in fitting.values() if isinstance(each, Job)])

        def outcome(first: int, row: Row) -> _Outcome:
            match each := found.get(first):
                case Job():
                    return self._of_job(each, row, bought.get(each.id))
                case Hold():
                    content = answer.content if (answer := kept.get(row.key or "")) else None
                    return self._of_answer(row, each.facts, each.size, content, _reused(each.facts.price))
                case Workflow():
                    return self._of_workflow(each)
            return self._without_child(first)

        work = [partial(outcome, first, row) for first, row in rows.items()]
        outcomes = in_order(work, _AT_ONCE) if self._run.has_workflows else (each() for each in work)
        return dict(zip(rows, outcomes, strict=True))

    def _without_child(self, first: int) -> _Outcome:
        run, number = self._run, self._index.child_of(first)
        if first < run.looked_up and (number is None or number < run.reached):
            return _without_call(_GONE.code, _GONE.message)
        if run.is_open and run.stage is not Stage.WRITING:
            return _Outcome(_BLANK, _BLANK)
        why = run.stopped_by or run.error or _GONE
        return _without_call(why.code, why.message, stopped=why is not _GONE)

    def _of_job(self, job: Job, row: Row, content: bytes | None) -> _Outcome:
        own = {"job_id": job.id, "notes": job.notes, "usage": _shown(job.usage), "reused": bool(job.reused)}
        if job.status is Status.COMPLETED and (attempt := job.attempt(job.answer)):
            return self._of_answer(row, Facts.of(attempt), attempt.outcome.answer_bytes or 0, content, own)
        why = fault(job.error.code or "failed", public_error(job)) if job.error else None
        return _unanswered(job.status, why, own)

    def _of_answer(self, row: Row, facts: Facts, size: int, content: bytes | None, own: Result) -> _Outcome:
        fields = _BLANK | {"status": "completed", "model": facts.model, "finish_reason": facts.finish_reason} | own
        if size > self._largest:
            fields, size = fields | _OMITTED, 0
        elif content is None:
            return _without_call(_GONE.code, _GONE.message)
        else:
            assert isinstance(self.recipe, CallRecipe)
            (endpoint, payload), body = self.recipe.form_of(row), json.loads(content)
            answer = read_answer(endpoint, body, wants_json=format_of(endpoint).wanted_json(payload) is not None)
            value = answer.value if answer.vectors or answer.calls_tools else answer.json
            response = body if self._with_response else None
            fields |= {"output_text": answer.text, "output_json": value, "response": response}
        return _Outcome(fields, fields | _reused(facts.price), size)

    def _of_workflow(self, workflow: Workflow) -> _Outcome:
        usage, notes = workflow.usage, [note for step in workflow.steps for note in step.notes]
        own: Result = {"workflow_id": workflow.id, "notes": notes, "usage": _shown(usage)}
        if workflow.status is not Status.COMPLETED:
            return _unanswered(workflow.status, workflow.error, own)
        output = output_of(self._service, workflow, self._largest)
        step = workflow.step(workflow.output or "")
        if step and step.type == "call" and step.completed and not output.job:
            return _unanswered(Status.FAILED, _GONE, own)
        answered = output.job and output.job.attempt(output.job.answer)
        own |= {
            "status": "completed",
            "output_text": output.text,
            "output_json": output.json,
            "output_omitted": output.omitted,
            "finish_reason": output.finish_reason,
            "model": answered.model if answered else None,
            "reused": was_reused(workflow),
        }
        fields = _BLANK | own
        return _Outcome(fields, fields | _reused(usage.nanos + usage.saved), output.size)


def _answer_bytes(holder: Job | Workflow | Hold | None) -> int:
    match holder:
        case Job():
            return answer.size if holder.status is Status.COMPLETED and (answer := holder.answer_ref) else 0
        case Workflow():
            return sum(step.answer_bytes for step in holder.steps)
        case Hold():
            return holder.size
    return 0


def _shown(usage: Tally) -> dict[str, Any]:
    return Usage.model_validate(usage.figures()).model_dump()


def _reused(price: int) -> Result:
    return {"reused": True, "usage": _shown(Tally(reused=1, saved=price))}


def _without_call(code: str, message: str, *, stopped: bool = False) -> _Outcome:
    if code == SKIPPED:
        fields = _BLANK | {"status": SKIPPED, "notes": [message]}
        return _Outcome(fields, fields)
    status = Status.CANCELLED if code == CANCELLED.code else Status.FAILED
    return _unanswered(status, fault(code, message), {"stopped": stopped})


def _unanswered(status: Status, why: Fault | None, own: Result) -> _Outcome:
    why = why or (CANCELLED if status is Status.CANCELLED else None)
    error = {"code": why.code, "message": why.message} if why and status.is_final else None
    stopped = was_stopped(status, error["code"] if error else None)
    fields = _BLANK | {"stopped": stopped} | own | {"status": status.value, "error": error}
    return _Outcome(fields, fields | {"usage": _BLANK["usage"]})


def result_page(service: Service, run: Run, first: int, limit: int, *, with_response: bool) -> ResultPage:
    """There are none until the whole source has been read."""
    if run.stage in (Stage.READING, Stage.MATCHING):
        return ResultPage(data=[], has_more=False)
    results = Results(service, run, with_response=with_response, largest=limits.INLINE_ANSWER_BYTES)
    places, page, room = list(islice(results.places(first), limit + 1)), list[RunResult](), _PAGE_BYTES
    for result, _ in results.at(iter(places[:limit]), limit):
        if (size := len(jsontext.dump_repaired(result))) > room:
            if page:
                break
            result |= _OMITTED
        page.append(RunResult.model_validate(result))
        room -= size
    return ResultPage(data=page, has_more=len(page) < len(places), last_index=page[-1].index if page else None)


def unanswered_page(service: Service, run: Run, first: int, limit: int, only: Unanswered) -> ResultPage:
    """It reads no answer. It may be short, or empty, while more follow."""
    if run.stage in (Stage.READING, Stage.MATCHING):
        return ResultPage(data=[], has_more=False)
    results, until = Results(service, run, largest=0), service.clock.now() + _SEARCH_SECONDS
    page, room, last = list[RunResult](), _PAGE_BYTES, first - 1
    for result, _ in results.at(islice(results.places(first), _SEARCHED_ROWS), _SEARCHED_AT_ONCE):
        if _why_unanswered(result) == only:
            if (room := room - len(jsontext.dump_repaired(result))) < 0 and page:
                break
            page.append(RunResult.model_validate(result))
        last = result["index"]
        if len(page) == limit or service.clock.now() > until:
            break
    has_more = next(results.places(last + 1), None) is not None
    return ResultPage(data=page, has_more=has_more, last_index=last if last >= first else None)


def _why_unanswered(result: Result) -> Unanswered | None:
    if result["error"]:
        return "stopped" if result["stopped"] else "failed"
    return "skipped" if result["status"] == SKIPPED else None
