"""Putting and deleting providers, routes and tenants' own keys at run time."""

import re
from collections.abc import Callable
from contextlib import suppress

from llmjobs import jsontext, limits
from llmjobs.aws.kms import SealedKey, context_for, seal
from llmjobs.aws.table import Contended, Stale
from llmjobs.config import PROVIDER_NAME, PROVIDER_NAME_RULE, Provider, RouteTarget
from llmjobs.errors import Conflict, Forbidden, InvalidField, NotFound, TooLarge
from llmjobs.guard import check_at_submit
from llmjobs.providers.catalog import Catalog, Entry, StoredProvider, StoredRoute
from llmjobs.providers.registry import Providers
from llmjobs.providers.schemas import ProviderRequest
from llmjobs.service import Service
from llmjobs.shapes import check_no_twin
from llmjobs.tenants.store import Tenant, change_tenant

# Every function holds all stored providers and routes, and each job reads its tenant's keys.
MOST_PROVIDERS, MOST_ROUTES, MOST_OWN_KEYS = 200, 1000, 20
_SETTINGS_BYTES = 32 * limits.KB
_TRIES = 12


def put_provider(service: Service, name: str, request: ProviderRequest) -> None:
    if not re.fullmatch(PROVIDER_NAME, name):
        raise InvalidField("provider", PROVIDER_NAME_RULE)
    given = request.model_dump(mode="json", exclude_unset=True, exclude={"api_key"})
    if len(jsontext.dump(given)) > _SETTINGS_BYTES:
        raise TooLarge(f"A provider's settings may have {_SETTINGS_BYTES:,} bytes at most.")
    in_file, catalog = service.config.providers.get(name), Catalog(service.config)
    if setting := catalog.foreign_setting(name, request):
        reason = "may only repeat what the settings file has for this provider at this address; give api_key instead"
        raise InvalidField(setting, reason, code="not_in_file")
    if request.api_key and request.bedrock_region:
        raise InvalidField("api_key", "cannot be given beside bedrock_region, which signs with the worker's role")
    if catalog.is_guarded(name, request):
        check_at_submit(service, request.address, "base_url", "base_url_refused")
    elif in_file and in_file.stand_in:
        given["stand_in"] = True
    settings = Provider.model_validate(given)
    new_key = _sealed(service, None, name, settings, request.api_key) if request.api_key else None

    def entry(catalog: Catalog) -> StoredProvider:
        check_no_twin("provider", name, catalog.config.providers)
        _check_room("providers", name not in catalog.providers, len(catalog.providers), MOST_PROVIDERS)
        key, variable = (new_key, None) if new_key else _present_key(catalog, name, settings)
        fields = given | {"api_key_env": variable}
        return StoredProvider(name=name, changed_at=service.clock.now(), settings=fields, api_key=key)

    _write(service, entry)


def _present_key(catalog: Catalog, name: str, settings: Provider) -> tuple[SealedKey | None, str | None]:
    """The stored key, or the variable of the file's secret, that a provider keeps when it is put with no key."""
    before, stored = catalog.config.providers.get(name), catalog.providers.get(name)
    key = stored.api_key if stored else None
    if settings.api_key_env or settings.bedrock_region or not (before and (key or before.api_key_env)):
        return None, settings.api_key_env
    if key and key.address == settings.key_address:
        return key, None
    if not key and before.address == settings.address and not catalog.foreign_setting(name, before):
        return None, before.api_key_env
    reason = f"is required, since {name} has no key for this base_url, and a key goes only where it was given for"
    raise InvalidField("api_key", reason, code="key_required")


def delete_provider(service: Service, name: str) -> None:
    def entry(catalog: Catalog) -> StoredProvider:
        in_file = name in catalog.file.providers
        _check_stored("provider", name, name in catalog.providers, in_file)
        using = [route for route, targets in catalog.config.routes.items() if name in {t.provider for t in targets}]
        if using and not in_file:
            message = f"Deleting {name} would break these routes: {', '.join(sorted(using))}. Change them first."
            raise Conflict(message, param="provider", code="provider_in_use")
        return StoredProvider(name=name, changed_at=service.clock.now(), is_deleted=True)

    _write(service, entry)


def put_route(service: Service, name: str, targets: list[RouteTarget]) -> None:
    def entry(catalog: Catalog) -> StoredRoute:
        check_no_twin("route", name, catalog.config.routes)
        _check_room("routes", name not in catalog.routes, len(catalog.routes), MOST_ROUTES)
        for index, target in enumerate(targets):
            if target.provider not in catalog.config.providers:
                reason = f"there is no provider {target.provider:.40}, which route {name} would need"
                raise InvalidField(f"targets.{index}.provider", reason, code="provider_not_found")
        return StoredRoute(name=name, changed_at=service.clock.now(), targets=targets)

    _write(service, entry)


def delete_route(service: Service, name: str) -> None:
    def entry(catalog: Catalog) -> StoredRoute:
        _check_stored("route", name, name in catalog.routes, name in catalog.file.routes)
        return StoredRoute(name=name, changed_at=service.clock.now(), is_deleted=True)

    _write(service, entry)


def _write(service: Service, entry: Callable[[Catalog], Entry]) -> None:
    """`entry` checks the change against the catalog, and is asked again if another change comes between."""
    providers = service.shared(Providers)
    for _ in range(_TRIES):
        catalog = providers.present_catalog()
        with suppress(Stale):
            service.table.commit(catalog.head, overwrite=[entry(catalog)])
            providers.present_catalog()
            return
    raise Contended


def put_own_key(service: Service, tenant: str, name: str, key: str, *, by_admin: bool) -> Tenant:
    catalog = service.shared(Providers).present_catalog()
    settings, stored = catalog.config.providers.get(name), catalog.providers.get(name)
    if settings is None or not settings.serves(tenant):
        raise NotFound(f"There is no provider {name} for tenant {tenant}.", param="provider")
    if settings.bedrock_region:
        raise InvalidField("provider", f"{name} signs with the worker's role, and takes no key")
    sealed = _sealed(service, tenant, name, settings, key)

    is_hosted = settings.vendor not in (None, "loopback")
    checks_keys = is_hosted or settings.api_key_env or (stored and stored.api_key) or settings.stand_in
    has_prices = settings.price_list or any(each.prices for each in settings.models.values())
    has_limits = any(
        each.requests_per_minute or each.tokens_per_minute or each.max_in_flight
        for each in (settings, *settings.models.values())
    )

    def with_key(row: Tenant) -> Tenant:
        # A server of the operator's that takes any key would otherwise let a member out of its bill and its limits.
        is_bound = has_limits or has_prices or row.monthly_budget_usd is not None
        if is_bound and not (by_admin or checks_keys or name in row.provider_keys):
            raise Forbidden(f"Provider {name} may take any key, so an admin must put this tenant's first one.")
        _check_room("provider keys", name not in row.provider_keys, len(row.provider_keys), MOST_OWN_KEYS)
        return row.but(provider_keys=row.provider_keys | {name: sealed}, had_keys=sorted({*row.had_keys, name}))

    return change_tenant(service, tenant, with_key)


def delete_own_key(service: Service, tenant: str, name: str) -> None:
    def without_key(row: Tenant) -> Tenant:
        if name not in row.provider_keys:
            raise NotFound(f"Tenant {tenant} has no key for {name}.", param="provider")
        return row.but(provider_keys={other: key for other, key in row.provider_keys.items() if other != name})

    change_tenant(service, tenant, without_key)


def _sealed(service: Service, tenant: str | None, name: str, settings: Provider, key: str) -> SealedKey:
    context = context_for(tenant, name, settings.key_address)
    return seal(service.client("kms"), service.kms_key, key, context, service.clock.now())


def _check_room(things: str, is_new: bool, count: int, most: int) -> None:
    if is_new and count >= most:
        raise Conflict(f"There may be {most:,} stored {things} at most. Delete one first.", code="too_many")


def _check_stored(kind: str, name: str, is_stored: bool, in_file: bool) -> None:
    if not is_stored and in_file:
        message = f"The {kind} {name} comes from the settings file. Remove it there, and deploy."
        raise Conflict(message, param=kind, code="defined_in_file")
    if not is_stored:
        raise NotFound(f"There is no {kind} {name}.", param=kind)
