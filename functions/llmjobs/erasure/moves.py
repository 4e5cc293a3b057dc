"""One move of an erasure: as many parts as have little to erase, or one slice of a part that has much."""

from collections.abc import Mapping, Sequence

from llmjobs import limits
from llmjobs.erasure.model import MOST_NAMED, Erasure
from llmjobs.erasure.parts import Part, Slice
from llmjobs.mover import send_moves
from llmjobs.service import Service
from llmjobs.telemetry import log
from llmjobs.tenants.store import Tenant, find_tenant

_SHORTEST_PAUSE = 15
_LONGEST_PAUSE = 5 * limits.MINUTE


def make_move(parts_by_subject: Mapping[str, Sequence[Part]], service: Service, erasure: Erasure) -> None:
    """Raises Stale if a duplicate came between."""
    parts = {f"{number}:{part.name}": part for number, part in enumerate(parts_by_subject[erasure.subject])}
    places = list(parts)
    if erasure.part not in parts:
        # A new pass, or a deployment has changed the parts under this one.
        started_at = max(service.clock.now(), erasure.next_at)
        erasure = erasure.but(pass_started_at=started_at, part=places[0], after=None, found_any=False, unfinished=[])
    for place in places[places.index(erasure.part or places[0]) :]:
        done = parts[place].erase_slice(service, erasure, erasure.after)
        erasure = _with_slice(erasure, parts[place].name, done).but(part=place)
        if done.after:
            send_moves(service, [service.table.commit(erasure.then(service.clock.now()))])
            return
    _end_pass(service, erasure.but(part=None, waiting_for=erasure.unfinished))


def _with_slice(erasure: Erasure, name: str, done: Slice) -> Erasure:
    if done.erased:
        erased = erasure.erased | {name: erasure.erased.get(name, 0) + done.erased}
        erasure = erasure.but(erased=erased, found_any=True)
    if done.not_deleted:
        erasure = erasure.but(not_deleted=[*erasure.not_deleted, *done.not_deleted][:MOST_NAMED], found_any=True)
    if done.unfinished and name not in erasure.unfinished:
        erasure = erasure.but(unfinished=[*erasure.unfinished, name])
    return erasure.but(after=done.after)


def _end_pass(service: Service, erasure: Erasure) -> None:
    now = service.clock.now()
    if erasure.found_any or erasure.unfinished or not erasure.has_settled:
        pause = min(_LONGEST_PAUSE, max(_SHORTEST_PAUSE, (now - erasure.created_at) / 4))
        next_at = now + pause if erasure.has_settled else max(now, erasure.settles_at)
        send_moves(service, [service.table.commit(erasure.then(next_at + 0.001))])
        return
    tenant = find_tenant(service.table, erasure.tenant) if erasure.subject == Tenant.kind else None
    freed = [tenant.but(erased_at=now)] if tenant and tenant.erasure_id == erasure.id else []
    service.table.commit(erasure.but(ended_at=now), *freed)
    log("erasure.completed", id=erasure.id, tenant=erasure.tenant)
