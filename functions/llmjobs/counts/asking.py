"""A count for a caller who waits. The api has no keys and little time, so it leaves what needs either to a worker."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar

from llmjobs import limits
from llmjobs.aws.records import Key
from llmjobs.config import Target
from llmjobs.errors import RequestError
from llmjobs.ids import new_id
from llmjobs.jobs.actions import poll
from llmjobs.jobs.schemas import JobRequest
from llmjobs.jobs.state import bodies
from llmjobs.jobs.submit.drafts import Draft, draft_job
from llmjobs.jobs.submit.staging import note_scratch
from llmjobs.jsontext import load_request
from llmjobs.mover import Scheduled, send_moves
from llmjobs.outcome import CannotCall
from llmjobs.protocols import MESSAGES
from llmjobs.protocols.prompts import tokens_at_most
from llmjobs.providers.registry import Providers
from llmjobs.service import Service
from llmjobs.telemetry import tolerated
from llmjobs.tenants.store import settings_of

_KEPT_SECONDS = 10 * limits.MINUTE
_PATIENCE = 2 * limits.MINUTE


class NotCounted(RequestError):
    status = 503
    type = "server_error"
    default_code = "not_counted"


class TokenCount(Scheduled):
    """Its request is in the bucket, where a job's would be."""

    kind: ClassVar[str] = "token_count"

    id: str
    created_at: float
    target: Target
    has_documents: bool
    tokens: int | None = None
    is_estimate: bool = True
    # Why there is no count: a document's fault, or with no code ours.
    fault: str | None = None
    code: str | None = None

    @property
    def key(self) -> Key:
        return Key(self.id, self.kind)

    @property
    def request_key(self) -> str:
        return bodies.object_key(self.id, "request")

    @property
    def is_open(self) -> bool:
        return self.tokens is None and self.fault is None

    def gives_up_at(self, failing_since: float) -> float:
        return failing_since + _PATIENCE

    @property
    def gone_at(self) -> float:
        return self.created_at + _KEPT_SECONDS


def count_tokens(
    service: Service, tenant: str, payload: dict[str, Any], *, by_admin: bool, may_wait: Callable[[], float]
) -> tuple[int, bool]:
    """The count, and whether it is an estimate. `may_wait` gives the seconds for which a worker may be waited for."""
    now, request = service.clock.now(), JobRequest(endpoint=MESSAGES, payload=payload)
    draft = draft_job(service, settings_of(service, tenant), request, new_id("count", now), by_admin=by_admin)
    target, can_count = _first_target(service, draft)
    has_documents = draft.job.has_documents
    count = TokenCount(
        id=draft.job.id, tenant=tenant, created_at=now, next_at=now, target=target, has_documents=has_documents
    )
    if (can_count or has_documents) and (seconds := may_wait()):
        count = _from_a_worker(service, count, draft.payload, seconds)
    if count.tokens is not None:
        return count.tokens, count.is_estimate
    if count.code and count.fault:
        raise RequestError(count.fault, code=count.code)
    if has_documents:
        raise NotCounted(count.fault or "Its documents could not be read in time. Try again.")
    return tokens_at_most(MESSAGES, payload), True


def _first_target(service: Service, draft: Draft) -> tuple[Target, bool]:
    """Where a call would go first, and whether that provider counts tokens. The draft has at least one."""
    providers, payload = service.shared(Providers), load_request(draft.payload)
    for target in draft.job.targets(providers):
        account = providers.resolve(draft.job.tenant, target.provider)
        with suppress(CannotCall):
            account.request(MESSAGES, payload, target.model)
            return target, account.protocol.counting is not None
    raise NotCounted("Its providers have just been changed. Try again.")


def _from_a_worker(service: Service, count: TokenCount, payload: bytes, seconds: float) -> TokenCount:
    table, folder = service.table, bodies.folder_of(count.id)
    note_scratch(table, count.tenant, count.id, folder)
    service.bucket.put(count.request_key, payload)
    send_moves(service, [table.commit(count)])
    count = poll(service.clock, seconds, count, lambda: table.get(TokenCount, count.key) or count, _has_ended)
    # The sweeper erases whatever this misses.
    with tolerated("erase count", id=count.id):
        table.delete([count.key])
        service.bucket.erase(folder)
    return count


def _has_ended(count: TokenCount) -> bool:
    return not count.is_open
