"""Every format and protocol, by name."""

from importlib import import_module
from typing import Final, Literal

from llmjobs.config import Provider
from llmjobs.protocols.anthropic import messages
from llmjobs.protocols.interface import Format, Protocol
from llmjobs.protocols.openai import chat, embeddings, responses

Endpoint = Literal["/v1/chat/completions", "/v1/responses", "/v1/embeddings", "/v1/messages"]
CHAT: Final = "/v1/chat/completions"
RESPONSES: Final = "/v1/responses"
EMBEDDINGS: Final = "/v1/embeddings"
MESSAGES: Final = "/v1/messages"

FORMATS = {each.endpoint: each for each in (chat.FORMAT, responses.FORMAT, embeddings.FORMAT, messages.FORMAT)}


def format_of(endpoint: str) -> Format:
    return FORMATS[endpoint]


def protocol_of(provider: Provider) -> Protocol:
    """The names are those of `config.PROTOCOLS`, and each is a module beside this one."""
    protocol: Protocol = import_module(f"llmjobs.protocols.{provider.protocol}").PROTOCOL
    return protocol
