"""The cost of a call, by the model that was called rather than the name it answered with."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import TYPE_CHECKING

from llmjobs.config import Provider
from llmjobs.costs.price_lists import Listed, host_of, listed, own_prices, regional_factor
from llmjobs.outcome import Outcome
from llmjobs.tally import Reported, to_nanos

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice

# A way is how a call ran: "live", "provider_batch", a background window ("2h", "8h"), or a service tier ("flex").
LIVE = "live"
PROVIDER_BATCH = "provider_batch"
_WINDOWS = {"2h": Decimal("0.7"), "8h": Decimal("0.6")}
_STANDARD_TIERS = {LIVE, "background", "default", "auto", "standard", "standard_only", "on_demand", "soonest"}
_HALF = Decimal("0.5")
# Of the price of tokens, where genai-prices has no variant for a way and would give the standard price without a word.
_USUAL_SHARES = {PROVIDER_BATCH: _HALF, "flex": _HALF, "priority": Decimal(2), "fast": Decimal(2), **_WINDOWS}
# The hosts that document another share, and those that document the usual one for all their models.
_OTHER_SHARES = {("groq", "flex"): Decimal(1), ("x-ai", PROVIDER_BATCH): Decimal(1)}
_HALF_PRICE_HOSTS = {None, "openai", "azure", "anthropic", "google", "aws", "mistral", "groq"}
_TOKENS = ("input_tokens", "output_tokens")
# Wrong if billed as plain tokens, or not at all.
_OWN_PRICE_NEEDED = {
    "web_searches": "web_searches_kcount",
    "storage_searches": "storage_searches_kcount",
    "cache_write_1h_tokens": "cache_write_1h_mtok",
    "output_audio_tokens": "output_audio_mtok",
}


@dataclass(frozen=True)
class Cost:
    nanos: int
    # How much more a live call would have cost.
    saved: int
    is_exact: bool


def priced(outcome: Outcome, provider: Provider, model: str, way: str = LIVE) -> Outcome:
    """The outcome with its cost. A cost that may be wrong is not counted as `priced`, which marks its sums."""
    cost = _cost_of_reply(outcome.reported, provider, model, way) if outcome.reported and outcome.tally.calls else None
    if cost is None:
        return outcome.but(reported=None)
    tally = outcome.tally.but(priced=int(cost.is_exact), nanos=cost.nanos, saved=cost.saved)
    return outcome.but(tally=tally, reported=None)


def cost_of(units: Mapping[str, int], provider: Provider, model: str, way: str = LIVE) -> Cost | None:
    """None if the model has no price."""
    own, entry = own_prices(provider, model), listed(provider, model)
    if (prices := own or (entry.prices() if entry else None)) is None:
        return None
    is_exact = all(getattr(prices, price) is not None for unit, price in _OWN_PRICE_NEEDED.items() if unit in units)
    if own:
        is_exact &= own.cache_write_mtok is not None or "cache_write_tokens" not in units
    elif entry:
        is_exact &= not entry.is_guess
    try:
        tokens, fees = _dollars(prices, units)
    except ValueError:
        # The parts that the provider reported do not add up.
        units, is_exact = {unit: units.get(unit, 0) for unit in _TOKENS}, False
        tokens, fees = _dollars(prices, units)
    if not own:
        factor, is_known = regional_factor(provider, model)
        # Whether a region's uplift covers fees too is not published.
        tokens, is_exact = tokens * factor, is_exact and is_known and (factor == 1 or not fees)
    share, is_known = _share(way, host_of(provider), entry, units)
    nanos = to_nanos(tokens * share + fees)
    return Cost(nanos, max(0, to_nanos(tokens + fees) - nanos), is_exact and is_known)


def _cost_of_reply(reported: Reported, provider: Provider, model: str, way: str) -> Cost | None:
    # The results of a batch or a window do not say that they were. For other calls, the tier served is what is billed.
    if reported.tier and way != PROVIDER_BATCH and way not in _WINDOWS:
        way = PROVIDER_BATCH if reported.tier == "batch" else reported.tier
    cost = cost_of(reported.units, provider, model, way) if reported.units else None
    if reported.is_free:
        return Cost(0, 0, is_exact=True)
    # Gateways report 0 for a model whose price they do not know.
    has_figure = reported.dollars or host_of(provider) == "openrouter"
    if reported.dollars is not None and has_figure and not own_prices(provider, model):
        return Cost(to_nanos(reported.dollars), cost.saved if cost else 0, is_exact=True)
    return cost and Cost(cost.nanos, cost.saved, cost.is_exact and not reported.has_other_fees)


def _dollars(prices: "ModelPrice", units: Mapping[str, int]) -> tuple[Decimal, Decimal]:
    """For tokens, and for fees such as searches, which no discount covers."""
    from genai_prices import Usage

    given, written = prices.input_mtok, prices.output_mtok
    has_only_tokens = units.keys() <= set(_TOKENS) and "requests_kcount" not in vars(prices)
    if has_only_tokens and isinstance(given, Decimal) and isinstance(written, Decimal):
        # Most calls are this plain, and the general way takes a twentieth of a job's CPU time.
        return (given * units.get("input_tokens", 0) + written * units.get("output_tokens", 0)) / 10**6, Decimal(0)
    price = prices.calc_price(Usage(**dict.fromkeys(_TOKENS, 0) | dict(units)))
    tokens = price["input_price"] + price["output_price"]
    return tokens, price["total_price"] - tokens


def _share(way: str, host: str | None, entry: Listed | None, units: Mapping[str, int]) -> tuple[Decimal, bool]:
    """What tokens cost in this way, as a share of their standard price, and whether that is known or a guess."""
    if way in _STANDARD_TIERS:
        return Decimal(1), True
    if entry:
        context = {"processing": "batch"} if way == PROVIDER_BATCH else {"service_tier": way, "speed": way}
        standard, variant = entry.prices(), entry.prices(**context)
        tokens = {unit: count for unit, count in units.items() if unit.endswith("_tokens")}
        if vars(variant) != vars(standard) and (whole := _dollars(standard, tokens)[0]):
            return _dollars(variant, tokens)[0] / whole, True
    if (host, way) == ("google", "flex") and units.get("cache_read_tokens"):
        return _HALF, False  # Its batches do not halve the cache's price on every model, and flex may not either.
    if host and (host, way) in _OTHER_SHARES:
        return _OTHER_SHARES[host, way], True
    share = _USUAL_SHARES.get(way, Decimal(1))
    return share, way in _WINDOWS or (share == _HALF and host in _HALF_PRICE_HOSTS)
