"""The smallest request that shows whether a model answers."""

from llmjobs.protocols.interface import Json
from llmjobs.protocols.registry import format_of

PROMPT = "Say OK."
_SETTINGS: dict[str, list[Json]] = {
    # Reasoning models refuse the older name, and some servers know no other.
    "/v1/chat/completions": [{"max_tokens": 1}, {"max_completion_tokens": 1}],
    # It takes no lower cap.
    "/v1/responses": [{"max_output_tokens": 16, "store": False}],
    "/v1/messages": [{"max_tokens": 1}],
}


def probe_payloads(endpoint: str, model: str) -> list[Json]:
    """Each is for a provider that rejects the one before it."""
    return [format_of(endpoint).payload_for(model, PROMPT) | settings for settings in _SETTINGS.get(endpoint, [{}])]
