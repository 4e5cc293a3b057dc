"""Where a tenant's request for a model may go, or why it may not."""

from collections.abc import Iterable

from llmjobs.config import Config, Target
from llmjobs.errors import Forbidden, InvalidField
from llmjobs.jobs.spending import is_priced
from llmjobs.tenants.store import Tenant

MODEL_NOT_PRICED = "model_not_priced"


def permitted_targets(config: Config, tenant: Tenant, model: str, param: str) -> list[Target]:
    if targets := config.targets(model, tenant.id):
        return targets
    if config.targets(model):
        message = f"{param}: every provider of {model} is kept for other tenants by its `tenants` setting."
        raise Forbidden(message, param=param, code="model_not_allowed")
    routes = ", ".join(route for route in config.routes if config.targets(route, tenant.id)) or "none"
    raise InvalidField(
        param, f"is no route, and there is no default_provider. Routes: {routes}", code="model_not_found"
    )


def check_priced(config: Config, targets: Iterable[Target], param: str) -> None:
    for target in targets:
        if not is_priced(config, target):
            raise InvalidField(param, no_price(target), code=MODEL_NOT_PRICED)


def no_price(target: Target) -> str:
    return (
        f"{target.key} has no known price, so no budget or max_cost_usd could hold. In llmjobs.toml, set "
        f'prices = {{ input = ..., output = ... }} under [providers.{target.provider}.models."{target.model}"]'
    )
