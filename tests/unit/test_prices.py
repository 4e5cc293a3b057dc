from datetime import UTC, datetime

import pytest
from genai_prices import Usage
from genai_prices.data_snapshot import get_snapshot

from llmjobs.config import Provider
from llmjobs.costs.prices import _dollars, cost_of, priced
from llmjobs.outcome import Outcome, Verdict
from llmjobs.protocols.usage import usage_in
from llmjobs.tally import Tally

OPENAI = Provider(base_url="https://api.openai.com/v1")
ANTHROPIC = Provider(base_url="https://api.anthropic.com/v1")
AZURE = Provider(base_url="https://acme.openai.azure.com/openai/v1", price_list="azure")
GEMINI = Provider(base_url="https://generativelanguage.googleapis.com/v1beta/openai")
OPENROUTER = Provider(base_url="https://openrouter.ai/api/v1")
GATEWAY = Provider(base_url="http://127.0.0.1:4000/v1")
OWN = Provider(base_url="http://127.0.0.1:4000/v1", models={"m": {"prices": {"input": 2, "output": 100}}})


def chat(tier=None, **usage):
    return {"service_tier": tier, "usage": {"prompt_tokens": 100_000, "completion_tokens": 1000} | usage}


def message(**usage):
    return {"type": "message", "content": [{}], "usage": {"input_tokens": 100_000, "output_tokens": 1000} | usage}


def figures(body, provider=OPENAI, model="gpt-5.4", way="live"):
    reported = usage_in(body)
    outcome = Outcome(verdict=Verdict.COMPLETED, tally=reported.tally, reported=reported)
    return priced(outcome, provider, model, way).tally.figures()


def exact_cost(*call, **named):
    found = figures(*call, **named)
    assert not found["incomplete"]
    return found["cost_usd"]


@pytest.mark.parametrize(
    ("tier", "way", "cost"),
    [
        ("default", "live", 0.265),
        ("flex", "live", 0.1325),
        ("priority", "live", 0.53),
        (None, "flex", 0.1325),
        ("default", "flex", 0.265),
        ("default", "provider_batch", 0.1325),
        ("default", "2h", 0.1855),
        ("default", "8h", 0.159),
    ],
)
def test_a_call_is_priced_by_the_way_it_ran_and_the_tier_that_served_it(tier, way, cost):
    found = figures(chat(tier), way=way)

    assert (found["cost_usd"], found["incomplete"]) == (cost, False)
    assert found["saved_usd"] == pytest.approx(max(0, 0.265 - cost))


@pytest.mark.parametrize(
    ("provider", "model", "way"),
    [
        (AZURE, "gpt-5.4", "provider_batch"),
        (AZURE, "o4-mini", "provider_batch"),
        (GEMINI, "gemini-2.5-flash", "flex"),
        (OWN, "m", "provider_batch"),
        (OWN, "m", "flex"),
    ],
)
def test_the_discount_holds_where_the_price_list_has_no_variant(provider, model, way):
    assert exact_cost(chat(), provider, model, way) == pytest.approx(exact_cost(chat(), provider, model) / 2)


def test_groqs_flex_is_no_cheaper():
    groq = Provider(base_url="https://api.groq.com/openai/v1")

    assert figures(chat("flex"), groq, "llama-3.3-70b-versatile")["saved_usd"] == 0


def test_cache_writes_have_their_own_price():
    written = chat(prompt_tokens_details={"cache_write_tokens": 99_000}, completion_tokens=100)

    assert exact_cost(written, model="gpt-5.6-sol") == 0.62675


def test_claudes_input_is_the_sum_of_its_parts():
    body = message(
        input_tokens=1000,
        cache_read_input_tokens=10_000,
        cache_creation_input_tokens=30_000,
        cache_creation={"ephemeral_5m_input_tokens": 10_000, "ephemeral_1h_input_tokens": 20_000},
        server_tool_use={"web_search_requests": 2},
    )
    tokens = (1000 * 3 + 10_000 * 0.3 + 10_000 * 3.75 + 20_000 * 6 + 1000 * 15) / 10**6

    live = figures(body, ANTHROPIC, "claude-sonnet-4-5")

    assert (live["input_tokens"], live["cached_tokens"]) == (41_000, 10_000)
    assert live["cost_usd"] == pytest.approx(tokens + 0.02)
    assert exact_cost(body, ANTHROPIC, "claude-sonnet-4-5", "provider_batch") == pytest.approx(tokens / 2 + 0.02)


def test_claudes_refusal_before_any_output_is_free():
    assert exact_cost(message() | {"stop_reason": "refusal", "content": []}, ANTHROPIC, "claude-sonnet-4-5") == 0


@pytest.mark.parametrize("place", ["prompt_cache_hit_tokens", "cached_tokens", "cache_read_input_tokens"])
def test_cache_reads_are_found_where_each_provider_puts_them(place):
    assert exact_cost(chat(**{place: 80_000})) == 0.085


def test_thinking_that_is_only_in_the_total_is_billed():
    assert figures(chat(total_tokens=103_000))["output_tokens"] == 3000


@pytest.mark.parametrize(
    "usage",
    [
        {"cost": 0.42},
        {"cost": 0.02, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.4}},
        {"cost": {"total_cost": 0.42}},
        {"cost_in_usd_ticks": 4_200_000_000},
    ],
)
def test_the_providers_own_figure_is_taken(usage):
    assert exact_cost(chat(**usage), OPENROUTER, "someone/new-model") == 0.42


def test_a_gateways_figure_of_nothing_is_not_believed():
    assert figures(chat(cost=0), GATEWAY, "new-model")["cost_usd"] is None
    assert exact_cost(chat(cost=0), OPENROUTER, "new-model") == 0


@pytest.mark.parametrize("model", ["deepseek-r1:8b", "gpt-oss-20b", "mistral-7b", "gemma-3", "qwen3-claude-distill"])
def test_open_weights_on_an_unknown_host_have_no_price(model):
    found = figures(chat(), GATEWAY, model)

    assert (found["cost_usd"], found["saved_usd"], found["incomplete"]) == (None, None, True)


def test_a_closed_model_on_an_unknown_host_has_its_makers_price():
    embedded = {"usage": {"prompt_tokens": 1_000_000, "total_tokens": 1_000_000}}

    assert exact_cost(embedded, GATEWAY, "text-embedding-3-small") == 0.02
    assert exact_cost(chat(), GATEWAY, "openai/gpt-5.4") == 0.265


def test_hosted_searches_are_billed():
    body = {"output": [{"type": "web_search_call"}] * 3, "usage": {"input_tokens": 100_000, "output_tokens": 1000}}

    assert exact_cost(body) == 0.295


@pytest.mark.parametrize(
    ("body", "provider", "model"),
    [
        (chat("scale"), OPENAI, "gpt-5.4"),
        (chat("priority"), OWN, "m"),
        (chat(prompt_tokens_details={"cache_write_tokens": 5}), OWN, "m"),
        (chat() | {"output": [{"type": "code_interpreter_call"}]}, OPENAI, "gpt-5.4"),
        (chat(), Provider(base_url="https://api.groq.com/openai/v1"), "gpt-5.4"),
    ],
)
def test_a_figure_that_may_be_wrong_is_marked(body, provider, model):
    found = figures(body, provider, model)

    assert found["incomplete"]
    assert found["cost_usd"] > 0.2


@pytest.mark.parametrize("count", [None, "12", -1, 0, True, float("nan"), float("inf"), 10**30, [1]])
def test_a_senseless_count_is_unknown(count):
    found = figures(chat(prompt_tokens=count))

    assert (found["input_tokens"], found["cost_usd"], found["incomplete"]) == (None, None, True)


def test_a_tally_keeps_and_adds_the_numbers_of_a_newer_deployment():
    newer = Tally.model_validate([1] * 12)

    assert (newer + newer + Tally(jobs=1)).numbers() == [3] + [2] * 11
    assert newer - newer == Tally()


@pytest.mark.parametrize(
    ("category", "is_billed"),
    [("bio", True), ("frontier_llm", True), ("reasoning_extraction", True), ("cyber", False), (None, False)],
)
def test_claude_bills_a_refusal_only_in_some_categories(category, is_billed):
    refusal = message() | {"content": [], "stop_reason": "refusal", "stop_details": {"category": category}}

    assert exact_cost(refusal, ANTHROPIC, "claude-opus-5-5") == is_billed * exact_cost(
        message(), ANTHROPIC, "claude-opus-5-5"
    )


@pytest.mark.parametrize(
    ("model", "factor"), [("gpt-5.4", 1.1), ("gpt-6-luna", 1.1), ("gpt-5.2", 1), ("gpt-5-mini", 1), ("gpt-4o", 1)]
)
@pytest.mark.parametrize("way", ["live", "provider_batch"])
def test_openais_regional_addresses_add_a_tenth_for_newer_models(model, factor, way):
    in_europe = Provider(base_url="https://eu.api.openai.com/v1")

    assert exact_cost(chat(), in_europe, model, way) == pytest.approx(factor * exact_cost(chat(), OPENAI, model, way))


def test_azures_price_is_marked_until_the_settings_say_that_its_list_applies():
    found = figures(chat(), Provider(base_url=AZURE.base_url), "gpt-5.4")

    assert (found["cost_usd"], found["incomplete"]) == (exact_cost(chat(), AZURE, "gpt-5.4"), True)


@pytest.mark.parametrize(
    ("region", "model", "is_marked"),
    [
        ("us-west-2", "us.amazon.nova-pro-v1:0", False),
        ("eu-west-1", "eu.amazon.nova-pro-v1:0", True),
        ("eu-west-1", "eu.anthropic.claude-haiku-4-5-20251001-v1:0", False),
        ("us-gov-west-1", "us-gov.anthropic.claude-haiku-4-5-20251001-v1:0", True),
    ],
)
def test_bedrocks_price_is_marked_in_a_region_where_its_list_may_not_hold(region, model, is_marked):
    signed = Provider(bedrock_region=region, protocol="converse")

    for provider in (signed, Provider(base_url=signed.base_url)):
        assert cost_of({"input_tokens": 1000}, provider, model).is_exact is not is_marked


def test_geminis_flex_is_marked_where_the_list_has_no_price_for_its_cached_tokens():
    body = chat("flex", prompt_tokens_details={"cached_tokens": 50_000})

    assert figures(body, GEMINI, "gemini-2.5-flash")["incomplete"]


def test_another_regional_address_is_marked_and_own_prices_stand():
    vertex = Provider(base_url="https://europe-west4-aiplatform.googleapis.com/v1/projects/a/endpoints/openapi")
    own = OWN.model_copy(update={"base_url": "https://eu.api.openai.com/v1"})

    assert figures(chat(), vertex, "gemini-2.5-flash")["incomplete"]
    assert exact_cost(chat(), own, "m") == exact_cost(chat(), OWN, "m")


@pytest.mark.parametrize(
    "body",
    [
        {"data": [], "usage": {"total_tokens": 50}},
        {"data": [], "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 50}},
        {"output": [], "usage": {"prompt_tokens": 0, "completion_tokens": 0, "input_tokens": 50, "output_tokens": 0}},
    ],
)
def test_the_input_is_counted_where_the_usual_field_is_absent_or_zero(body):
    tally = usage_in(body).tally

    assert (tally.input, tally.output) == (50, 0)


def test_plain_tokens_cost_what_the_price_lists_own_arithmetic_says_for_every_model():
    units, now = {"input_tokens": 312_457, "output_tokens": 901}, datetime.now(UTC)
    lists = get_snapshot().providers
    for prices in (model.get_prices(now) for host in lists for model in host.models):
        assert sum(_dollars(prices, units)) == prices.calc_price(Usage(**units))["total_price"], prices
