"""A worker's count: the provider's own if it gives one, and otherwise an estimate with the documents read."""

from typing import Any

from llmjobs import jsontext
from llmjobs.counts.asking import TokenCount
from llmjobs.documents.attaching import Attachments, readings
from llmjobs.documents.reader import NotReadYet
from llmjobs.mover import Kind, advance, scheduled_move
from llmjobs.outcome import CannotCall
from llmjobs.pacing.gates import is_paused
from llmjobs.protocols import CHAT, MESSAGES
from llmjobs.protocols.failures import parsed_or_text
from llmjobs.protocols.interface import WireRequest
from llmjobs.protocols.prompts import tokens_at_most
from llmjobs.protocols.usage import LARGEST_COUNT
from llmjobs.providers.account import ProviderAccount
from llmjobs.providers.registry import Providers
from llmjobs.service import Service
from llmjobs.tenants.store import settings_of

_TURN_SECONDS = 5
_CALL_SECONDS = 8


def _count(service: Service, count: TokenCount) -> None:
    stored = service.bucket.get(count.request_key)
    account = service.shared(Providers).find(count.tenant, count.target.provider)
    if stored is None or account is None:
        advance(service, count, lambda row: row.but(fault="Its request or its provider is gone. Try again."))
        return
    payload, start_by = jsontext.load_request(stored), service.clock.now() + _TURN_SECONDS
    try:
        read = [each for _, each in readings(service, count, payload, account.settings.documents, start_by)]
    except NotReadYet:
        advance(service, count, lambda row: row.then(service.clock.now() + 1))
        return
    except CannotCall as refusal:
        outcome = refusal.outcome
        advance(service, count, lambda row: row.but(fault=outcome.message, code=outcome.code))
        return
    texts, pages = [each.text for each in read if each.text], sum(each.pages for each in read if each.text is None)
    estimate = tokens_at_most(MESSAGES, payload, texts, pages)
    exact = _ask(service, count, account, payload)
    advance(service, count, lambda row: row.but(tokens=exact or estimate, is_estimate=not exact))


def _ask(service: Service, count: TokenCount, account: ProviderAccount, payload: dict[str, Any]) -> int | None:
    """None unless the provider answers in time. Counting is free, and has limits of its own, so it is not paced."""
    if (counting := account.protocol.counting) is None:
        return None
    if settings_of(service, count.tenant).paused or is_paused(service.table, account.name):
        return None
    try:
        attachments = Attachments(service, count, payload, account.settings.documents)
        request = counting.request(account.request(MESSAGES, payload, count.target.model))
        body = attachments.filled_in(jsontext.dump_request(request.body))
        wire = WireRequest(CHAT, count.target.model, request.path, request.headers, body)
        reply, call = account.send(wire, account.key.read())
    except (CannotCall, NotReadYet):
        return None
    deadline = service.clock.now() + _CALL_SECONDS
    while not call.done() and service.clock.now() < deadline:
        service.clock.wait([call], deadline - service.clock.now())
    has_answered = call.done() and reply.status == 200
    call.cancel()
    tokens = counting.tokens_in(parsed_or_text(reply.content)) if has_answered else None
    reply.close()
    return tokens if type(tokens) is int and 0 < tokens < LARGEST_COUNT else None


def _give_up(service: Service, count: TokenCount, cause: str) -> None:
    service.table.commit(count.but(fault=cause))


KIND = Kind(TokenCount, move=scheduled_move(TokenCount, _count), give_up=_give_up)
