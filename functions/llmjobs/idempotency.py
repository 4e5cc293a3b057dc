"""Idempotency keys: the same key and body give the same thing back, for as long as that thing is kept."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar, TypeVar

from llmjobs import limits
from llmjobs.aws.records import Key, Listing, Record
from llmjobs.aws.table import Stale, Table
from llmjobs.errors import Conflict, InvalidField, Unavailable
from llmjobs.ids import digest

Made = TypeVar("Made")
# For an operator's actions. It is short, since the repeat of some of them shows a secret.
REPEAT_SECONDS = limits.HOUR


class Receipt(Record):
    kind: ClassVar[str] = "receipt"

    key_hash: str
    body_hash: str
    # Of a body that names a payload file, with the file's content in the place of its id.
    content_hash: str = ""
    tenant: str | None = None
    made_id: str = ""
    # Of an action that makes nothing, once it has been done.
    reply: str = ""
    # Of a new API key. See `create_key_once`.
    salt: str = ""
    keep_until: float = 0

    @property
    def key(self) -> Key:
        return _receipt_key(self.key_hash)

    @property
    def gone_at(self) -> float:
        return self.keep_until

    @property
    def listing(self) -> Listing | None:
        return Listing(self.key_hash, self.tenant) if self.tenant else None


def _receipt_key(key_hash: str) -> Key:
    return Key(f"receipt#{key_hash}", Receipt.kind)


def blank_receipt(scope: str, key: str | None, body: Any) -> Receipt | None:
    """`scope` is the tenant's name, with a slash and a word after it for anything but a job."""
    if key is None:
        return None
    if not 0 < len(key.strip()) <= limits.IDEMPOTENCY_KEY_CHARS:
        raise InvalidField("Idempotency-Key", f"must have 1 to {limits.IDEMPOTENCY_KEY_CHARS} characters")
    return Receipt(key_hash=digest(scope, key), body_hash=hash_of(body), tenant=scope.partition("/")[0])


def hash_of(body: Any) -> str:
    return digest(json.dumps(body, sort_keys=True))


def filled(receipt: Receipt | None, made_id: str, keep_until: float) -> list[Receipt]:
    """`keep_until` is the latest that the thing may be kept. A receipt that outlives it does no harm."""
    return [receipt.but(made_id=made_id, keep_until=keep_until)] if receipt else []


def prolonged(table: Table, key_hash: str | None, made_id: str, keep_until: float) -> list[Receipt]:
    """What to write along with a thing that is to be kept for longer."""
    receipt = table.get(Receipt, _receipt_key(key_hash)) if key_hash else None
    return filled(receipt, made_id, keep_until) if receipt and receipt.made_id == made_id else []


def once(
    table: Table,
    receipt: Receipt | None,
    *,
    make: Callable[[Receipt | None], Made],
    find: Callable[[str], Made | None],
    content_hash: Callable[[], str] = lambda: "",
) -> Made:
    """`make` must write the receipt, `filled`, in the same transaction as what it makes."""
    if receipt is None:
        return make(None)
    while True:
        if earlier := table.get(Receipt, receipt.key):
            if made := find(earlier.made_id):
                is_same = earlier.body_hash == receipt.body_hash
                if not (is_same or (earlier.content_hash and earlier.content_hash == content_hash())):
                    message = f"This idempotency key made {earlier.made_id} from a different body. Send a new key."
                    raise Conflict(message, param="idempotency_key", code="idempotency_key_reused")
                return made
            # What the key made has been deleted or has expired, so the key is free again.
            receipt = receipt.but(revision=earlier.revision)
        try:
            return make(receipt)
        except Stale as stale:
            if stale.key != receipt.key:
                raise
            receipt = receipt.but(revision="")


def claim(table: Table, receipt: Receipt, *, wait_until: float, hold_until: float) -> Receipt:
    """The receipt of an earlier try, with its reply, or else this one, for the caller to put again with its own.

    A try that is still at work is waited for, since two would each report only their part.
    """
    while table.clock.now() < wait_until:
        if (earlier := table.get(Receipt, receipt.key)) is None:
            with suppress(Stale):
                return table.commit(receipt.but(keep_until=hold_until))
        elif earlier.reply:
            return earlier
        table.clock.sleep(0.5)
    raise Unavailable("An earlier try of this request may still be at work. Try again.")
