"""Providers as clients see them."""

from typing import Literal

from llmjobs.shapes import Output


class ModelState(Output):
    model: str
    state: Literal["ok", "rate_limited", "circuit_open"]
    since: int | None
    held_tenants: list[str] | None = None
    learned_requests_per_minute: int | None
    learned_tokens_per_minute: int | None


class ProviderView(Output):
    id: str
    object: Literal["provider"] = "provider"
    state: Literal["ok", "rate_limited", "circuit_open", "paused"]
    requests_per_minute: int | None
    tokens_per_minute: int | None
    max_in_flight: int | None
    models: list[ModelState]
