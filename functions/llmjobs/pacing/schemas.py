"""Providers as clients see them."""

from typing import Literal

from llmjobs.shapes import Output

Health = Literal["ok", "rate_limited", "failing", "circuit_open"]


class ModelState(Output):
    model: str
    tier: str | None = None
    state: Health
    since: int | None
    held_tenants: list[str] | None = None
    learned_requests_per_minute: int | None
    learned_tokens_per_minute: int | None


class ProviderView(Output):
    id: str
    object: Literal["provider"] = "provider"
    state: Literal["ok", "rate_limited", "failing", "circuit_open", "paused"]
    since: int | None = None
    requests_per_minute: int | None
    tokens_per_minute: int | None
    max_in_flight: int | None
    models: list[ModelState]
