"""Refusals in the shapes that providers' documentation, SDKs and users' reports show."""

import pytest

from llmjobs.protocols.failures import judge_failure


def nested(message="No.", **fields):
    return {"error": {"message": message, **fields}}


def relayed(status, raw):
    return nested("Provider returned error", code=status, metadata={"raw": raw, "provider_name": "Upstream"})


def judged(status, body, headers=None):
    return judge_failure(status, headers or {}, body, endpoint="/v1/chat/completions", now=0)


XAI_CREDIT = {"error": "Team t has either used all available credits or reached its monthly spending limit."}
GEMINI_QUOTA = "You exceeded your current quota.\n* Quota exceeded for metric: g/generate_content_{}, model: m"
REFUSALS = {
    ("unusable", "insufficient_quota"): {
        "xai 429": (429, XAI_CREDIT),
        "xai 403": (403, XAI_CREDIT),
        "z.ai": (429, nested("Insufficient balance or no resource package.", code="1113")),
        "gemini prepaid": (429, [nested("Your prepayment credits are depleted.", code=429)]),
        "gemini cap": (429, [nested("Your project has exceeded its monthly spending cap.", code=429)]),
        "gemini paid model": (429, [nested(GEMINI_QUOTA.format("free_tier_requests, limit: 0"), code=429)]),
        "mistral plan": (429, {"object": "error", "type": "rate_limited"}, {"x-ratelimit-limit-req-minute": "0"}),
        "groq": (400, nested(code="blocked_api_access")),
        "in a stream": (200, XAI_CREDIT),
    },
    ("busy", "rate_limit"): {
        "gemini": (429, [nested(GEMINI_QUOTA.format("free_tier_requests, limit: 20"), code=429)]),
        "mistral": (429, {"object": "error", "type": "rate_limited"}, {"x-ratelimit-limit-req-minute": "60"}),
        "bedrock": (429, {"message": "Too many tokens, please wait before trying again."}),
        "the balance of a gateway's supplier": (429, relayed(429, "Insufficient balance")),
        "402 for now": (402, nested("Insufficient balance for calls in flight."), {"retry-after": "2"}),
        "azure in a stream": (200, nested(type="too_many_requests")),
        "azure in a failed response": (200, nested(code="no_capacity")),
    },
    ("unusable", "model_not_found"): {
        "openai project": (403, nested(code="model_not_found")),
        "azure": (400, nested("Unknown model: m", code="unknown_model")),
        "mistral": (400, {"object": "error", "message": "Invalid model: m", "type": "invalid_model", "code": "1500"}),
        "deepseek": (400, nested("The supported API model names are a or b, but you passed m.")),
        "deepseek, older": (400, nested("Model Not Exist")),
        "xai": (400, {"code": "invalid-argument", "error": "Model not found: m"}),
        "z.ai": (400, nested("Unknown Model, please check the model code.", code="1211")),
        "together": (400, nested(code="model_not_available")),
        "in a stream": (200, nested(code="model_not_found")),
    },
    ("unusable", "endpoint_not_supported"): {
        "bedrock path": (400, nested("model `m` isn't supported on this route", code="validation_error")),
        "bedrock api": (400, nested("The model 'm' does not support the '/v1/chat/completions' API")),
    },
    ("unusable", "context_length_exceeded"): {
        "xai": (400, {"error": "This model's maximum prompt length is 8 but the request contains 9 tokens."}),
        "groq": (400, nested("Please reduce the length of the messages or completion.")),
        "z.ai": (400, nested("Prompt too long", code="1261")),
        "z.ai, other words": (400, nested("Prompt exceeds max length")),
        "together": (400, nested("Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4097.")),
        "together 403": (403, nested("The input (9 tokens) is longer than the model's context length (8 tokens).")),
        "openrouter's supplier": (400, relayed(400, '{"message": "prompt is too long: 9 tokens > 8 maximum"}')),
        "openrouter's type": (200, nested(code=400, metadata={"error_type": "context_length_exceeded"})),
        "in a stream": (200, nested("Your input exceeds the context window of this model.")),
    },
    ("unusable", "exceeds_token_limit"): {
        "groq": (413, nested("Request too large for model `m` on tokens per minute", code="rate_limit_exceeded")),
    },
    ("unusable", "provider_rejected"): {
        "openrouter moderation": (403, nested("Flagged.", code=403, metadata={"reasons": ["violence"]})),
    },
    ("rejected", "provider_rejected"): {
        "azure filter": (400, nested(code="content_filter")),
        "filter in a stream": (200, nested(code="content_filter")),
        "policy in a failed response": (200, nested(code="bio_policy")),
        "residency in a failed response": (200, nested(code="data_residency_mismatch")),
    },
    ("transient", "provider_error"): {
        "a 500 whatever it says": (500, nested("Model not found on this replica.")),
        "unknown in a stream": (200, nested("Internal error during token generation")),
    },
}


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        pytest.param(reply, expected, id=f"{expected[1]}: {name}")
        for expected, replies in REFUSALS.items()
        for name, reply in replies.items()
    ],
)
def test_a_refusal_is_classed_by_its_cause(reply, expected):
    outcome = judged(*reply)

    assert (outcome.verdict, outcome.code) == expected


def test_a_gateways_message_includes_its_suppliers():
    assert judged(400, relayed(400, "One image at most.")).message == "Provider returned error: One image at most."
