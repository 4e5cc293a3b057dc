"""Reading a job's documents before it is claimed, so that neither the wait nor the work eats into its lease.

It also tells the job's size: only now can pacing and the worker's byte budget allow for what is attached.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

from llmjobs.documents.attaching import readings
from llmjobs.documents.reader import NotReadYet
from llmjobs.documents.reading import Mode
from llmjobs.jobs.schemas import Status
from llmjobs.jobs.state import transitions
from llmjobs.jobs.state.bodies import Bodies
from llmjobs.jobs.state.model import Job
from llmjobs.jobs.state.store import apply
from llmjobs.jsontext import load_request
from llmjobs.outcome import CannotCall
from llmjobs.pacing.admission import Wait, patience
from llmjobs.protocols.endpoints import EMBEDDINGS
from llmjobs.protocols.prompts import TOKENS_PER_PICTURE, Measured
from llmjobs.providers.registry import Providers
from llmjobs.service import Service

_MOST_NOTES = 10
_READING = "reading_documents"
_WAIT_SECONDS = 10


@dataclass
class _Load:
    size: int = 0
    tokens: int = 0
    least_tokens: int = 0
    prompt_tokens: int = 0
    pictures: int = 0
    text_tokens: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def read_documents(service: Service, job: Job) -> Job:
    """The job as it then stands: ready to be claimed, waiting for a turn under a new message, or failed."""
    payload = load_request(service.shared(Bodies).read_request(job.id) or b"{}")
    providers = service.shared(Providers)
    modes = {providers.resolve(job.tenant, target.provider).settings.documents for target in job.targets(providers)}
    loads, faults = [], []
    try:
        for mode in sorted(modes):
            try:
                loads.append(_measure(service, job, payload, mode))
            except CannotCall as refusal:
                faults.append(refusal.outcome)
    except NotReadYet:
        wait = Wait(_READING, service.clock.now() + patience(0, 2))
        transition = partial(transitions.defer, seq=job.seq, wait=wait, now=service.clock.now())
    else:
        if faults and not loads:
            code, message, now = faults[0].code or "", faults[0].message or "", service.clock.now()
            transition = partial(transitions.fail, seq=job.seq, code=code, message=message, now=now)
        else:
            transition = partial(
                _with_loads, loads=loads or [_Load(tokens=job.size.tokens, least_tokens=job.size.least_tokens)]
            )
    job = apply(service, job, transition)
    if job.deleted_at:
        service.shared(Bodies).erase_all_but_the_row(job.id)  # It went while its text was being saved.
    return job


def read_again(job: Job, *, owner: str, now: float) -> Job:
    """Undo a claim that found a reading missing, as after a change to a provider's `documents`."""
    withdrawn = transitions.withdraw(job, owner=owner, wait=Wait(_READING, now), now=now)
    return job if withdrawn is job else withdrawn.but(size=job.size.but(document_bytes=None))


def _measure(service: Service, job: Job, payload: dict[str, Any], mode: Mode) -> _Load:
    own = Measured(job.spec.endpoint, payload)
    prompt = own.prompt
    load = _Load(
        tokens=own.charged_tokens, least_tokens=own.least_tokens, prompt_tokens=prompt.tokens, pictures=prompt.pictures
    )
    for document, reading in readings(service, job, payload, mode, service.clock.now() + _WAIT_SECONDS):
        load.notes += document.notes(reading)
        if reading.text is None:
            load.size += document.size * 4 // 3
            # As a guess, this paces the job but never refuses it, so `least_tokens` leaves it out.
            load.tokens += reading.pages * TOKENS_PER_PICTURE
            load.pictures += reading.pages
        else:
            text = Measured(EMBEDDINGS, {"input": reading.text})
            least = text.least_tokens
            load.prompt_tokens += text.prompt.tokens
            load.size += len(reading.text.encode())
            load.tokens += text.charged_tokens
            load.least_tokens += least
            load.text_tokens[mode] = load.text_tokens.get(mode, 0) + least
    return load


def _with_loads(job: Job, loads: list[_Load]) -> Job:
    """There is a load for each form in which a provider of this job takes documents."""
    if job.status is not Status.QUEUED or job.size.document_bytes is not None:
        return job
    notes = list(dict.fromkeys(note for load in loads for note in load.notes))
    size = job.size.but(
        document_bytes=max(load.size for load in loads),
        tokens=max(load.tokens for load in loads),
        least_tokens=min(load.least_tokens for load in loads),
        prompt_tokens=job.size.prompt_tokens and max(job.size.prompt_tokens, *(load.prompt_tokens for load in loads)),
        pictures=max(load.pictures for load in loads),
        text_tokens={mode: tokens for load in loads for mode, tokens in load.text_tokens.items()},
    )
    return job.but(
        size=size,
        notes=[*notes[:_MOST_NOTES], *(["More documents have such notes."] if notes[_MOST_NOTES:] else [])],
    )
