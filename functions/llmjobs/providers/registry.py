"""Which providers and routes there are, and whose key a call uses. No other package reads them from the settings."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from llmjobs.aws.kms import SealedKey, context_for
from llmjobs.cache import Cache
from llmjobs.config import Provider, Target
from llmjobs.protocols.refusals import RemoteError
from llmjobs.providers.account import ProviderAccount, SentTo
from llmjobs.providers.catalog import NOWHERE, Catalog
from llmjobs.providers.keys import FormerKey, KeySource, MissingKey, NoKey, Replaceable, Secret, StoredKey
from llmjobs.service import Service
from llmjobs.tenants.store import Tenant, settings_of

CATALOG_SECONDS = 20
_RECENT_SECONDS = 2


class Providers:
    def __init__(self, service: Service) -> None:
        self._service, self._config = service, service.config
        self._latest = Catalog(service.config)
        self._recent = Cache[Catalog](service.clock, CATALOG_SECONDS)
        # For each provider that this process has known, the last catalog that had it.
        self._last_in: dict[str, Catalog] = {}

    def catalog(self, *, since: float = 0) -> Catalog:
        """As it was at most CATALOG_SECONDS ago, and not before `since`."""
        return self._recent.get(Catalog, self._read, since=since)

    def present_catalog(self) -> Catalog:
        """For a list or a change, which must not miss what another process has just written."""
        return self.catalog(since=math.inf)

    def _read(self) -> Catalog:
        self._latest = self._latest.as_of_now(self._service.table)
        self._last_in |= dict.fromkeys(self._latest.config.providers, self._latest)
        return self._latest

    def catch_up(self) -> bool:
        """For when something seems to be lacking. Returns whether there has been a change that was not yet seen."""
        return self._latest is not self.catalog(since=self._service.clock.now() - _RECENT_SECONDS)

    def names(self, tenant: str | None = None) -> list[str]:
        """For a tenant, only those that it may use."""
        return [name for name, each in self.catalog().config.providers.items() if not tenant or each.serves(tenant)]

    def present_names(self) -> list[str]:
        return list(self.present_catalog().config.providers)

    def present_routes(self) -> list[str]:
        return list(self.present_catalog().config.routes)

    @property
    def uses_bedrock(self) -> bool:
        """It makes no request, since only the file can give a provider the worker's role."""
        return any(each.bedrock_region for each in self._config.providers.values())

    def find(self, tenant: str | None, name: str, *, since: float = 0) -> ProviderAccount | None:
        """The account that a tenant's calls to this provider use. With no tenant, the operator's."""
        catalog = self.catalog(since=since)
        return self._account(catalog, tenant, name, since) if name in catalog.config.providers else None

    def resolve(self, tenant: str | None, name: str) -> ProviderAccount:
        """Like `find`, for a provider that `names` or `targets` has just given, even if it has been deleted since."""
        return self.find(tenant, name) or self._account(self._last_in[name], tenant, name)

    def _account(self, catalog: Catalog, tenant: str | None, name: str, since: float = 0) -> ProviderAccount:
        settings, stored = catalog.config.providers[name], catalog.providers.get(name)
        row = settings_of(self._service, tenant, since=since) if tenant else None
        owner = row if row and name in row.provider_keys else None
        key: KeySource
        if owner and (problem := own_key_problem(owner.provider_keys[name], name, settings)):
            key = MissingKey(problem)
        elif owner:
            key = self._stored_key(owner, name, settings, owner.provider_keys[name])
        elif stored and (problem := catalog.provider_problem(name)):
            key = MissingKey(problem)
        elif stored and stored.api_key and stored.api_key.address == settings.key_address:
            key = self._stored_key(None, name, settings, stored.api_key)
        else:
            key = Secret(self._service, name, settings.address) if settings.api_key_env else NoKey()
        key, is_guarded = self._replaceable(key, owner, name, settings), catalog.is_guarded(name, settings)
        return ProviderAccount(self._service, name, settings, key, owner=owner, is_guarded=is_guarded)

    def _stored_key(self, owner: Tenant | None, name: str, settings: Provider, sealed: SealedKey) -> KeySource:
        return StoredKey(self._service, sealed, context_for(owner.id if owner else None, name, settings.key_address))

    def _replaceable(self, key: KeySource, owner: Tenant | None, name: str, settings: Provider) -> Replaceable:
        return Replaceable(key, partial(self._successor, owner.id if owner else None, name, settings))

    def _successor(self, tenant: str | None, name: str, settings: Provider, since: float) -> KeySource | None:
        """The key that the same owner now has for the same address."""
        now = self.find(tenant, name, since=since)
        return now.key.current if now and now.tenant == tenant and now.settings.reaches(settings) else None

    def follow(self, tenant: str, name: str, sent_to: SentTo | None) -> ProviderAccount:
        """The account that has some remote work, even if its provider or its key has since been changed or removed.

        If no key for it is left, its requests fail as with any missing key, so the work is waited for.
        """
        if sent_to is None:
            if current := self.find(tenant, name):
                return current
            sent_to = SentTo.of(self._config.retired_providers.get(name) or NOWHERE)
        owner = settings_of(self._service, tenant) if sent_to.own_key else None
        settings, current = sent_to.provider, self.find(tenant if owner else None, name)
        if current and not (current.is_own == sent_to.own_key and current.settings.reaches(settings)):
            current = None
        # A new key may be of another account at the provider, so the work keeps its own until that is refused.
        if sent_to.key:
            key = self._stored_key(owner, name, settings, sent_to.key)
        elif current and (owner or current.settings.api_key_env or not settings.api_key_env):
            return current
        elif owner:
            key = MissingKey("The tenant no longer has a key for the provider that this went to.")
        else:
            key = self._former_key(name, settings, sent_to.key_fingerprint)
        return ProviderAccount(
            self._service,
            name,
            current.settings if current else settings,
            self._replaceable(key, owner, name, settings),
            owner=owner,
            is_guarded=sent_to.is_guarded,
            is_retired=current is None,
        )

    def _former_key(self, name: str, settings: Provider, wanted: str | None) -> KeySource:
        if not settings.api_key_env:
            return NoKey()
        known = self._config.all_providers
        there = [other for other, each in known.items() if each.api_key_env and each.address == settings.address]
        there.sort(key=lambda other: other != name)
        secrets = [Secret(self._service, other, settings.address) for other in there]
        return FormerKey(secrets, Secret(self._service, name, None) if wanted and name not in there else None, wanted)

    def trace(self, tenant: str, name: str, model: str, has_it: Callable[[ProviderAccount], bool]) -> SentTo | None:
        """For a row that remembers no address, as those of release 0.2 do not. All their work is the operator's.

        If its provider's name is unknown it may have been renamed, so each is asked whether it has the work.
        """
        if (current := self.find(None, name)) and current.settings.stand_in:
            return None
        if settings := self._config.all_providers.get(name):
            return self.follow(tenant, name, SentTo.of(settings)).sent_to(model)
        for account in (self.resolve(None, other) for other in self.names()):
            with suppress(RemoteError):
                if has_it(account):
                    return account.sent_to(model)
        return None

    def routes(self) -> list[str]:
        """Without the patterns, which are no model's name."""
        return [name for name in self.catalog().config.routes if "*" not in name]

    def is_in_settings(self, model: str) -> bool:
        """As they were last read, so it makes no request."""
        config = self._latest.config
        return (
            model in config.routes
            or any(model == target.model for targets in config.routes.values() for target in targets)
            or any(model in provider.models for provider in config.providers.values())
        )

    def last_settings(self, name: str) -> Provider:
        return self._latest.config.providers.get(name, NOWHERE)

    def route_for(self, model: str) -> str | None:
        return self.catalog().config.route_for(model)

    def targets(self, tenant: str | None, model: str) -> list[Target]:
        """Where a model name leads, in order of preference. For a tenant, only the providers that it may use."""
        return self.catalog().config.targets(model, tenant)


def own_key_problem(key: SealedKey, name: str, settings: Provider | None) -> str | None:
    """Why a tenant's key cannot be used. Its jobs then do without that provider, and never get the operator's key."""
    if settings is None:
        return f"There is no longer a provider {name}."
    if key.address != settings.key_address or settings.bedrock_region:
        return f"Provider {name} has another address than when the tenant's key was given. Put the key again."
    return None
