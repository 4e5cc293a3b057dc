"""Which models to offer a tenant."""

from llmjobs.config import Config
from llmjobs.tenants.store import Tenant


def usable_models(config: Config, tenant: Tenant) -> dict[str, str]:
    """Each name, with the provider that it leads to first. A default provider takes other names too."""
    pairs = {(target.provider, target.model) for targets in config.routes.values() for target in targets}
    pairs |= {(name, model) for name, provider in config.providers.items() for model in provider.models}
    # A bare name goes to the default provider, so another provider's model can be reached only through a route.
    known = [model for name, model in pairs if any(target.provider == name for target in config.targets(model))]
    names = [*config.routes, *sorted(known)] if tenant.allowed_models is None else tenant.allowed_models
    return {name: targets[0].provider for name in names if (targets := config.targets(name, tenant.id))}
