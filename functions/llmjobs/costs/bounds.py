"""What a call may cost, before it is made."""

from llmjobs.config import Provider
from llmjobs.costs.price_lists import listed, own_prices
from llmjobs.costs.prices import LIVE, cost_of
from llmjobs.protocols.prompts import TOKENS_PER_PICTURE, PromptSize

# What is assumed of an answer that nobody saw, or that has yet to be asked for.
USUAL_ANSWER_TOKENS = 500
# The longest answer that today's hosted models give to a request that sets no cap.
_LONGEST_ANSWER = 128_000
# Other makers' tokenizers may need this many times the tokens that were counted, and a provider adds its own preamble.
_TOKENIZER_MARGIN = 2
_PREAMBLE_TOKENS = 200
_MOST_PER_PICTURE = 4000
# This model bills a picture as 33 times the tokens that its siblings do.
_MOST_PER_PICTURE_ON_4O_MINI = 50_000
_FETCHED_TOKENS = 200_000
_SEARCHES = 20


def most_cost(size: PromptSize, provider: Provider, model: str, way: str = LIVE) -> int | None:
    """In nanodollars. None if the model has no price."""
    entry = listed(provider, model)
    prices = own_prices(provider, model) or (entry.prices() if entry else None)
    if prices is None:
        return None
    per_picture = _MOST_PER_PICTURE_ON_4O_MINI if "4o-mini" in model else _MOST_PER_PICTURE
    given = size.tokens * _TOKENIZER_MARGIN + _PREAMBLE_TOKENS + size.pictures * per_picture
    answer = _LONGEST_ANSWER if size.answer_cap is None else size.answer_cap
    if size.answer_cap is None and entry and entry.model.context_window:
        answer = min(answer, entry.model.context_window)
    units = {"input_tokens": given + _FETCHED_TOKENS * size.can_grow, "output_tokens": answer * size.answers}
    if size.can_grow:
        units["web_searches"] = _SEARCHES
    if prices.cache_write_mtok is not None:
        units["cache_write_tokens"] = units["input_tokens"]
    # A provider may serve a call at the standard tier although it asked for a cheaper one.
    ways = {LIVE, size.tier or LIVE} if way in (LIVE, "flex") else {way}
    return max(cost.nanos for each in ways if (cost := cost_of(units, provider, model, each)))


def likely_cost(size: PromptSize, provider: Provider, model: str, way: str, answer: int = USUAL_ANSWER_TOKENS) -> int:
    """For a call that did not tell its usage, with `answer` tokens unless its cap is lower. 0 if there is no price."""
    answer = answer if size.answer_cap is None else min(answer, size.answer_cap * size.answers)
    units = {"input_tokens": size.tokens + size.pictures * TOKENS_PER_PICTURE, "output_tokens": answer}
    cost = cost_of(units, provider, model, size.priced_as(way))
    return cost.nanos if cost else 0
