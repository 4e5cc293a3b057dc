"""The estimated cost of a call, by the model that was called rather than the name it answered with."""

from decimal import Decimal

from genai_prices import Usage, calc_price

from llmjobs.config import Provider
from llmjobs.tally import NANOS_PER_DOLLAR, Tally


def priced(tally: Tally, provider: Provider, model: str) -> Tally:
    dollars = _dollars(tally, provider, model) if tally.metered else None
    return tally if dollars is None else tally.but(priced=1, nanos=round(dollars * NANOS_PER_DOLLAR))


def _dollars(tally: Tally, provider: Provider, model: str) -> Decimal | float | None:
    if model in provider.models and (own := provider.models[model].prices):
        cached = own.input if own.cached_input is None else own.cached_input
        return ((tally.input - tally.cached) * own.input + tally.cached * cached + tally.output * own.output) / 10**6
    usage = Usage(input_tokens=tally.input, cache_read_tokens=tally.cached or None, output_tokens=tally.output)
    price_list = provider.price_list or ("aws" if provider.bedrock_region else None)
    # A gateway's address says nothing, so the model's name is the last resort.
    for url in [None] if price_list else [provider.base_url, None]:
        try:
            return calc_price(usage, model, provider_id=price_list, provider_api_url=url).total_price  # type: ignore[call-overload, no-any-return]
        except (LookupError, ValueError):
            continue
    return None
