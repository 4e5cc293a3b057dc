"""The checks, in the order in which they run."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import import_module

from llmjobs.jobs.schemas import AttemptView
from llmjobs_cli.doctor import api_checks, streaming, uploads
from llmjobs_cli.doctor.findings import Finding, NotChecked, finding_of
from llmjobs_cli.doctor.provider_keys import check_key, provider_names
from llmjobs_cli.doctor.real_job import run_job
from llmjobs_cli.doctor.subject import Subject

DEEP_PLAN = (
    "The deep checks take about 3 minutes, and up to 25 if they find problems. They send about 50 probe messages to "
    "the workers, which call no provider. They fill the queue for jobs that must run alone, so such a job may wait "
    "up to 5 minutes; other jobs do not. They raise that queue's cap from 2 to 3 and put it back, also after Ctrl-C."
)


def _on_stack(module: str, check: str, subject: Subject) -> str:
    """A check whose module needs AWS's libraries, and so is loaded only if there is a stack."""
    _ = subject.stack
    return str(getattr(import_module(f"llmjobs_cli.doctor.{module}"), check)(subject))


_USUAL: dict[str, Callable[[Subject], str]] = {
    "large upload": uploads.large_upload,
    "streaming": streaming.check_streaming,
    "providers": api_checks.provider_states,
    "sweeper": api_checks.sweeper,
    "dead letters": api_checks.dead_letters,
    "dead-letter queues": partial(_on_stack, "account_checks", "dead_letter_queues"),
    "account concurrency": partial(_on_stack, "account_checks", "concurrency"),
    "event sources": partial(_on_stack, "account_checks", "event_sources"),
    "table": partial(_on_stack, "account_checks", "table"),
    "event bus": partial(_on_stack, "account_checks", "event_bus"),
    "traces": partial(_on_stack, "account_checks", "traces"),
    "alarms": partial(_on_stack, "account_checks", "alarms"),
    "alarm subscribers": partial(_on_stack, "account_checks", "subscribers"),
}
_DEEP: dict[str, Callable[[Subject], str]] = {
    "wrong-length upload": uploads.wrong_length,
    "second upload": uploads.second_put,
    "batch sizes": partial(_on_stack, "delivery_checks", "batch_sizes"),
    # These two need an empty solo queue, in which a failure of the next two may leave a message.
    "waiting at the cap": partial(_on_stack, "cap_checks", "waiting_at_the_cap"),
    "cap change": partial(_on_stack, "cap_checks", "cap_change"),
    "visibility": partial(_on_stack, "delivery_checks", "visibility"),
    "long chain": partial(_on_stack, "delivery_checks", "long_chain"),
}


def examine(subject: Subject, models: Sequence[str], *, deep: bool) -> Iterator[Finding]:
    yield finding_of("stack", subject.find_stack)
    yield finding_of("api", subject.reach_api)
    attempts: list[AttemptView] = []
    for model in dict.fromkeys(models) or [""]:
        yield finding_of(f"job {model}".strip(), partial(run_job, subject, model, attempts))
    yield from _keys(subject, attempts)
    yield from _features(subject, attempts)
    for name, check in (_USUAL | _DEEP if deep else _USUAL).items():
        yield finding_of(name, partial(check, subject))
    if deep:
        yield finding_of("silent call", _silent_call)


def _keys(subject: Subject, attempts: Sequence[AttemptView]) -> Iterator[Finding]:
    names: list[str] = []

    def list_names() -> str:
        names.extend(provider_names(subject))
        return ""

    if (listing := finding_of("provider keys", list_names)).status != "ok":
        yield listing
    for name in names:
        yield finding_of(f"key of {name}", partial(check_key, subject, name, attempts))


def _features(subject: Subject, attempts: Sequence[AttemptView]) -> Iterator[Finding]:
    checks: dict[str, Callable[[], str]] = {}

    def list_checks() -> str:
        service = subject.stack.service
        from llmjobs_cli.doctor.provider_features import feature_checks  # A base install cannot load it.

        checks.update(feature_checks(service, attempts))
        return ""

    if (listing := finding_of("provider features", list_checks)).status != "ok":
        yield listing
    for name, check in checks.items():
        yield finding_of(name, check)


def _silent_call() -> str:
    raise NotChecked(
        "Cannot be tried from here: it needs a server on the internet that says nothing for over 350 s. "
        "docs/reference/doctor.md says how."
    )
