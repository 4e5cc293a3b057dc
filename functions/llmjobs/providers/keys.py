"""Provider keys: those of the settings file in Secrets Manager, and those that were put at run time in the table."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from secrets import token_hex
from typing import ClassVar
from urllib.parse import urlsplit

from botocore.exceptions import BotoCoreError, ClientError

from llmjobs import limits
from llmjobs.aws.kms import SealedKey, unseal
from llmjobs.aws.layout import secret_name
from llmjobs.aws.records import Key, Record
from llmjobs.aws.table import Contended, Stale, Table
from llmjobs.cache import Cache
from llmjobs.config import COLLECTOR_SECRET
from llmjobs.ids import digest
from llmjobs.outcome import CannotCall, Verdict
from llmjobs.service import Service

KEY_MISSING = "provider_key_missing"
KEY_UNREADABLE = "provider_key_unreadable"
# How long it is remembered that a key is missing.
_MISSING_SECONDS = 2
_BOUND = "llmjobs-"


class KeyBinding(Record):
    """Where a key was first used, for a version of a secret whose id names no address. It never changes."""

    kind: ClassVar[str] = "key_binding"
    format: ClassVar[int] = 3

    provider: str
    version: str
    # How the version's id would begin if it named that address.
    prefix: str

    @property
    def key(self) -> Key:
        return binding_key(self.provider, self.version)


def binding_key(provider: str, version: str) -> Key:
    return Key(f"secret#{provider}", f"{KeyBinding.kind}#{version}")


def _bindings(service: Service) -> Cache[str]:
    return Cache(service.clock, math.inf)


def _recent_keys(service: Service) -> Cache[str]:
    # Powertools' reader gives no version, lets fifty threads that miss together all ask, and forgets an empty secret.
    return Cache(service.clock, 5 * limits.MINUTE)


def _decrypted(service: Service) -> Cache[str]:
    # A ciphertext always gives the same key, so this only bounds how long a disabled KMS key goes unnoticed.
    return Cache(service.clock, 6 * limits.HOUR)


class KeySource(ABC):
    """Where an account's key comes from."""

    @property
    def sealed(self) -> SealedKey | None:
        """For a key that was put at run time."""
        return None

    @abstractmethod
    def read(self, *, since: float = 0) -> str | None:
        """None for an account that takes no key. One read before `since` is read again. Raises CannotCall."""

    def is_missing(self) -> bool:
        try:
            self.read()
        except CannotCall as error:
            # After any other error it is unknown, and the attempt will say why.
            return error.outcome.code == KEY_MISSING
        return False


class NoKey(KeySource):
    def read(self, *, since: float = 0) -> None:
        return None


class MissingKey(KeySource):
    def __init__(self, advice: str) -> None:
        self._advice = advice

    def read(self, *, since: float = 0) -> str:
        raise CannotCall(Verdict.BUSY, KEY_MISSING, self._advice)


class StoredKey(KeySource):
    def __init__(self, service: Service, sealed: SealedKey, context: dict[str, str]) -> None:
        self._service, self._sealed, self._context = service, sealed, context

    @property
    def sealed(self) -> SealedKey:
        return self._sealed

    def read(self, *, since: float = 0) -> str:
        return self._service.shared(_decrypted).get((self._sealed.ciphertext, *self._context.values()), self._decrypt)

    def _decrypt(self) -> str:
        try:
            return unseal(self._service.client("kms"), self._sealed, self._context)
        except (BotoCoreError, ClientError) as error:
            message = f"The key of provider {self._context['provider']} could not be decrypted: {_cause(error)}."
            raise CannotCall(Verdict.BUSY, KEY_UNREADABLE, message) from None


class Replaceable(KeySource):
    """A key that gives way to the one that has taken its place, once it is missing or is read again after a refusal.

    `successor` gives that one, as it is since some time.
    """

    def __init__(self, key: KeySource, successor: Callable[[float], KeySource | None]) -> None:
        self.current, self._successor = key, successor

    @property
    def sealed(self) -> SealedKey | None:
        return self.current.sealed

    def read(self, *, since: float = 0) -> str | None:
        if since and (key := self._move_on(since)):
            return key
        try:
            return self.current.read(since=since)
        except CannotCall as error:
            if error.outcome.code == KEY_MISSING and (key := self._move_on(since)):
                return key
            raise

    def _move_on(self, since: float) -> str | None:
        with suppress(CannotCall):
            if (successor := self._successor(since)) and (key := successor.read(since=since)):
                self.current = successor
                return key
        return None


class Secret(KeySource):
    """The operator's key, in the stack's secret for a provider. With an address, only a key that is for it."""

    def __init__(self, service: Service, provider: str, address: str | None) -> None:
        self._service, self._provider, self._address = service, provider, address

    def read(self, *, since: float = 0) -> str:
        service, provider, address = self._service, self._provider, self._address
        read = partial(_read, service, provider, address)
        recent = partial(service.shared(_recent_keys).get, (provider, address), read)
        if key := recent(since=since) or recent(since=service.clock.now() - _MISSING_SECONDS):
            return key
        name = secret_name(service.stack, provider)
        advice = f"The secret {name} holds no usable key for this address. Run `llmjobs secrets set {provider}`."
        raise CannotCall(Verdict.BUSY, KEY_MISSING, advice)


class FormerKey(KeySource):
    """The key for work at an address that its provider no longer has. A key for another address is never given.

    `secrets` are those that are for that address. `former` is the provider's own, if it is not among them.
    """

    def __init__(self, secrets: Sequence[Secret], former: Secret | None, wanted: str | None) -> None:
        self._secrets, self._former, self._wanted = secrets, former, wanted

    def read(self, *, since: float = 0) -> str:
        keys = []
        for secret in self._secrets:
            try:
                keys.append(secret.read(since=since))
            except CannotCall as error:
                # This may be the right one, and another account would say that it has no such work.
                if error.outcome.code != KEY_MISSING:
                    raise
            if keys and fingerprint(keys[-1]) == self._wanted:
                return keys[-1]
        with suppress(CannotCall):
            if self._former and fingerprint(key := self._former.read(since=since)) == self._wanted:
                return key
        if keys:
            return keys[0]
        advice = "The stack has no key for the provider that this went to. Put it back in the settings, and deploy."
        raise CannotCall(Verdict.BUSY, KEY_MISSING, advice)


def fingerprint(key: str) -> str:
    """Enough to know a key again, and of no use in its place."""
    return digest(key)[:12]


def new_version(address: str) -> str:
    """An id for a secret's version that binds its key to the address's origin. The value stays the bare key."""
    return _version_prefix(address) + token_hex(12)


def is_bound(version: str) -> bool:
    """A key that was stored by hand, or by release 0.2 or earlier, is not. Its first use makes a `KeyBinding`."""
    return version.startswith(_BOUND)


def is_for(version: str, address: str) -> bool:
    return not is_bound(version) or version.startswith(_version_prefix(address))


def _version_prefix(address: str) -> str:
    parts = urlsplit(address.lower())
    return f"{_BOUND}{digest(parts.scheme, parts.netloc)[:24]}-"


def _cause(error: Exception) -> str | None:
    return error.response["Error"].get("Code") if isinstance(error, ClientError) else type(error).__name__


def _read(service: Service, provider: str, address: str | None) -> str:
    """Empty if the secret holds nothing that could be sent there as a key."""
    try:
        secret = service.client("secretsmanager").get_secret_value(SecretId=secret_name(service.stack, provider))
    except (BotoCoreError, ClientError) as error:
        if (cause := _cause(error)) == "ResourceNotFoundException":
            return ""
        # As in an outage, the job goes to its next target or waits, since an operator may put this right.
        message = f"The key of provider {provider} could not be read from Secrets Manager: {cause}."
        raise CannotCall(Verdict.BUSY, KEY_UNREADABLE, message) from None
    key: str = secret.get("SecretString", "").strip()
    if not (key and key.isascii() and key.isprintable()):
        return ""
    return key if not address or _may_go_to(service, provider, secret["VersionId"], address) else ""


def _may_go_to(service: Service, provider: str, version: str, address: str) -> bool:
    # The tracer has no right to the table.
    if is_bound(version) or provider == COLLECTOR_SECRET:
        return is_for(version, address)
    wanted = KeyBinding(provider=provider, version=version, prefix=_version_prefix(address))
    try:
        return service.shared(_bindings).get(wanted.key, partial(_bind, service.table, wanted)) == wanted.prefix
    except (BotoCoreError, ClientError, Contended) as error:
        message = f"The address that the key of provider {provider} is for could not be read: {_cause(error)}."
        raise CannotCall(Verdict.BUSY, KEY_UNREADABLE, message) from None


def _bind(table: Table, wanted: KeyBinding) -> str:
    """The prefix of whichever binding came first."""
    while not (binding := table.get(KeyBinding, wanted.key)):
        with suppress(Stale):
            return table.commit(wanted).prefix
    return binding.prefix
