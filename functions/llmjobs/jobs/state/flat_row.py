"""A job's fields are grouped in code and flat in its row, which opens those of format 1.

DynamoDB bills each write by the KB, so what every job has is stored under a short name. Formats 1 and 2 have the
long ones.
"""

from collections.abc import Mapping, Sequence
from typing import Any, get_args

from pydantic_core import to_json

from llmjobs.clock import in_ms
from llmjobs.jobs.schemas import Status
from llmjobs.jobs.state.phases import Ended, Held, Parked, Phase, Ready, Remote
from llmjobs.jobs.state.rounds import Waited

_STORED_AS = {"number": "run", "targets": "standings"}
_PHASE_FIELDS = {name for phase in get_args(Phase) for name in phase.model_fields}
_SHORT = {
    "answer": "an",
    "answer_bytes": "ab",
    "answer_cap": "ac",
    "attempts": "as",
    "attempts_made": "am",
    "created_at": "ca",
    "ended_at": "ea",
    "expected_answer_bytes": "eb",
    "expires_in_seconds": "ex",
    "finish_reason": "fr",
    "least_tokens": "lt",
    "model": "m",
    "models": "ms",
    "number": "n",
    "outcome": "o",
    "provider": "p",
    "request_bytes": "rb",
    "request_id": "ri",
    "retention_seconds": "rs",
    "started_at": "sa",
    "status_code": "sc",
    "tally": "t",
    "tokens": "ts",
    "uncounted": "uc",
    "uncounted_endings": "ue",
    "usage": "u",
    "verdict": "v",
    "waited": "wd",
    "waits": "w",
    "webhook_url": "wu",
}
_LONG = {short: name for name, short in _SHORT.items()}
# The fields whose own fields are renamed too. The keys in any other, such as `metadata`, are not ours.
_NESTED = {"attempts", "reused", "outcome", "error", "uncounted", "uncounted_endings"}
_NESTED |= {_SHORT[name] for name in _NESTED & _SHORT.keys()}


def flatten(fields: dict[str, Any], status: Status) -> str:
    for group in ("spec", "size", "round", "phase"):
        fields |= {_STORED_AS.get(name, name): value for name, value in fields.pop(group, {}).items()}
    if status is not Status.QUEUED:
        fields["status"] = status
    if fields.get("parent", "").startswith("batch_"):
        fields["batch_id"] = fields.pop("parent")
    # An error is nearly always the last attempt's outcome, with a little more.
    if (error := fields.get("error")) and (last := _last_outcome(fields)) and last.keys() <= error.keys():
        fields["error_adds"] = {name: value for name, value in fields.pop("error").items() if last.get(name) != value}
    # Even when empty, since a row without them is one whose waits are unknown.
    if waits := fields.setdefault("waits", []):
        fields["waits"] = [_packed(Waited(*each), in_ms(fields["created_at"])) for each in waits]
    return to_json(_renamed(fields, _SHORT)).decode()


def group(document: dict[str, Any], groups: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """A field that belongs to no group stays on the job, whether or not this deployment knows it."""
    flat: dict[str, Any] = _renamed(document, _LONG)
    if "error_adds" in flat:
        flat["error"] = _last_outcome(flat) | flat.pop("error_adds")
    if waits := flat.setdefault("waits", None):
        flat["waits"] = [_unpacked(in_ms(flat["created_at"]), *each) for each in waits]
    grouped = {
        title: {name: flat.pop(stored) for name in names if (stored := _STORED_AS.get(name, name)) in flat}
        for title, names in groups.items()
    }
    of_phase = {name: flat.pop(name) for name in _PHASE_FIELDS.intersection(flat)}
    kind = _phase_of(of_phase)
    phase = kind.model_validate({name: value for name, value in of_phase.items() if name in kind.model_fields})
    if "batch_id" in flat:
        flat["parent"] = flat.pop("batch_id")
    return flat | grouped | {"phase": phase}


def _last_outcome(fields: Mapping[str, Any]) -> dict[str, Any]:
    return fields["attempts"][-1].get("outcome", {}) if fields.get("attempts") else {}


def _renamed(value: Any, names: Mapping[str, str]) -> Any:
    if isinstance(value, list):
        return [_renamed(each, names) for each in value]
    if not isinstance(value, dict):
        return value
    return {names.get(name, name): _renamed(each, names) if name in _NESTED else each for name, each in value.items()}


def _packed(wait: Waited, created_ms: int) -> list[str | int]:
    span = wait.ended_ms - wait.started_ms
    merged = [] if (wait.duration_ms, wait.times) == (span, 1) else [span, wait.times]
    return [wait.reason, wait.started_ms - created_ms, wait.duration_ms, *merged]


def _unpacked(created_ms: int, reason: str, after: int, duration: int, span: int = 0, times: int = 1) -> Waited:
    return Waited(reason, created_ms + after, created_ms + after + (span or duration), duration, times)


def _phase_of(fields: Mapping[str, Any]) -> type[Phase]:
    status = Status(fields.get("status", Status.QUEUED))
    if status.is_final:
        return Ended
    if status is Status.IN_PROGRESS:
        return Remote if "remote_kind" in fields else Held
    return Parked if "cause" in fields else Ready
