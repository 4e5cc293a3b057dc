"""Whose prices apply to a model at a provider."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING

from llmjobs.config import Prices, Provider

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

# A closed model costs much the same wherever it is sold. Open weights cost whatever their host asks, or nothing.
_CLOSED_MODELS = {
    "openai": r"(ft:)?gpt-(?!oss)|chatgpt-|o\d|codex-|computer-use|text-embedding-(3|ada)",
    "anthropic": r"claude-",
    "google": r"gemini-",
    "x-ai": r"grok-",
    "mistral": r"(mistral|magistral)-medium|(mistral|codestral)-embed",
    "cohere": r"embed-v",
    "voyageai": r"voyage-",
    "perplexity": r"sonar",
}
# Addresses that keep a call in one region, for which the lists have no prices of their own.
_REGIONAL = {
    "openai": r"https://[a-z]+\.api\.openai\.com(/|$)",
    "x-ai": r"https://[a-z\d-]+\.api\.x\.ai(/|$)",
    "mistral": r"https://api\.[a-z]+\.mistral\.ai(/|$)",
    "google": r"https://([a-z\d-]+-aiplatform|aiplatform\.[a-z]+\.rep)\.googleapis\.com(/|$)",
}
# OpenAI adds a tenth for the models that came out from 5 March 2026 on, of which GPT-5.4 was the first.
_OPENAI_BEFORE_UPLIFT = r"(ft:)?(gpt-([34]|5(\.[0-3])?(?![.\d]))|o[134]|codex-mini|text-embedding-(3|ada))"
_OPENAI_WITH_UPLIFT = r"gpt-[5-9]"
_UPLIFT = Decimal("1.1")
# Bedrock's list holds in these. Elsewhere, only Claude outside GovCloud is known to cost the same.
_BEDROCK_AS_LISTED = ("us-east-1", "us-east-2", "us-west-2")
_BEDROCK_REGION = r"https://bedrock-[a-z-]+\.([a-z\d-]+)\."


@dataclass(frozen=True)
class Listed:
    """A model in one of genai-prices' lists."""

    model: "ModelInfo"
    # The host is known and has no price for this model, so the maker's only stands in for it.
    is_guess: bool = False

    def prices(self, **context: str) -> "ModelPrice":
        return self.model.get_prices(datetime.now(UTC), context)


def own_prices(provider: Provider, model: str) -> "ModelPrice | None":
    """Those that the configuration sets."""
    own = provider.models[model].prices if model in provider.models else None
    return _as_model_price(own) if own else None


def listed(provider: Provider, model: str) -> Listed | None:
    return _listed(_named_list(provider), provider.base_url, model)


def host_of(provider: Provider) -> str | None:
    """The id of the price list of whoever sends the bill, if that is known."""
    return _host(_named_list(provider), provider.base_url)


def regional_factor(provider: Provider, model: str) -> tuple[Decimal, bool]:
    """What the provider's address multiplies a listed price by, and whether that is known or a guess."""
    if host_of(provider) == "azure":
        # Its list is for global deployments, and neither an address nor a reply tells those from the dearer ones.
        return Decimal(1), provider.price_list is not None
    if region := provider.bedrock_region or "".join(re.findall(_BEDROCK_REGION, provider.base_url or "")):
        return Decimal(1), region in _BEDROCK_AS_LISTED or ("claude" in model and not region.startswith("us-gov"))
    host = _regional_host(provider.base_url)
    if host is None or (host == "openai" and re.match(_OPENAI_BEFORE_UPLIFT, model)):
        return Decimal(1), True
    return _UPLIFT, host == "openai" and bool(re.match(_OPENAI_WITH_UPLIFT, model))


def has_price(provider: Provider, model: str) -> bool:
    return bool(model in provider.models and provider.models[model].prices) or listed(provider, model) is not None


def _named_list(provider: Provider) -> str | None:
    return provider.price_list or ("aws" if provider.bedrock_region or provider.protocol == "converse" else None)


def _regional_host(url: str | None) -> str | None:
    return next((host for host, pattern in _REGIONAL.items() if re.match(pattern, url or "", re.IGNORECASE)), None)


def _as_model_price(own: Prices) -> "ModelPrice":
    from genai_prices.types import ModelPrice

    named = {"input": own.input, "output": own.output, "cache_read": own.cached_input, "cache_write": own.cache_write}
    return ModelPrice(**{f"{name}_mtok": Decimal(str(price)) for name, price in named.items() if price is not None})


@lru_cache(maxsize=100)
def _host(named: str | None, url: str | None) -> str | None:
    from genai_prices.data_snapshot import get_snapshot  # Slow to import, and the api function seldom needs it.

    named = named or _regional_host(url)
    try:
        return get_snapshot().find_provider(None, named, None if named else url).id
    except LookupError:
        return None


@lru_cache(maxsize=1000)
def _listed(named: str | None, url: str | None, model: str) -> Listed | None:
    host = _host(named, url)
    if host and (found := _find(host, model)):
        return Listed(found)
    if named and not host:
        return None
    # Gateways put the maker's name first, as in openai/gpt-4o.
    name = model.lower().rpartition("/")[2]
    for maker, pattern in _CLOSED_MODELS.items():
        if re.match(pattern, name) and (found := _find(maker, name)):
            return Listed(found, is_guess=host not in (None, maker))
    return None


def _find(list_id: str, model: str) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    snapshot = get_snapshot()
    found = snapshot.find_provider(None, list_id, None).find_model(model, all_providers=snapshot.providers)
    # Some entries have no price for tokens. Only those that are named so are known to be free.
    has_prices = found and (found.get_prices(datetime.now(UTC)).input_mtok is not None or model.endswith(":free"))
    return found if has_prices else None
