"""What a job asks for, and how large it is."""

from typing import Any, Literal

from llmjobs import limits
from llmjobs.aws.records import Stored
from llmjobs.config import Target
from llmjobs.protocols import CHAT, Endpoint
from llmjobs.protocols.prompts import PromptSize
from llmjobs.shapes import Priority

# "on" looks for an answer and holds its own. "fresh" only holds.
ReuseMode = Literal["off", "on", "fresh"]


class Spec(Stored):
    """What the caller asked for."""

    endpoint: Endpoint = CHAT
    # The model, and then its fallbacks.
    models: list[str]
    # The models that were routes at submit. A worker from an older deployment may not know them yet.
    routes: list[str] = []
    priority: Priority = "normal"
    reuse: ReuseMode = "off"
    stream: bool = False
    streaming_webhook: bool = False
    wants_json: bool = False
    # Another step will read its answer, and would not see that it had been cut off at the token limit.
    fails_if_cut: bool = False
    webhook_url: str | None = None
    metadata: dict[str, Any] = {}
    reference: str | None = None
    tags: dict[str, str] = {}
    # Its name within its parent.
    custom_id: str | None = None
    # Made through /v1/responses, so it has response events too.
    is_response: bool = False
    # Its caller is waiting, as at a provider, so it is always a live call.
    ordinary: bool = False
    previous_response_id: str | None = None
    timeout_seconds: int = 300
    # For a job that may run in a provider's background mode: its time-out there, and whether no live call is as long.
    background_seconds: int | None = None
    needs_background: bool = False
    max_attempts: int = 6
    # The caller chose `max_attempts`, so it holds for calls that time out too.
    repeats_timeouts: bool = False
    # For an economy job, how many jobs its parent has.
    siblings: int = 0
    expires_in_seconds: int = limits.DAY
    retention_seconds: int = 30 * limits.DAY
    # The nanodollars that it and the other jobs of its parent may spend.
    cap: int | None = None
    # The kind of its parent, if that waits to be told of its end.
    wakes: str | None = None
    # For embeddings, where its model led when its parent first used that. It calls no other model.
    pinned: Target | None = None


class Size(Stored):
    """What the call takes of a worker's memory and of a provider's token limit."""

    request_bytes: int
    expected_answer_bytes: int = 0
    # The texts of an embeddings request.
    inputs: int = 1
    tokens: int
    # Low enough that a job is never refused on a mere overestimate.
    least_tokens: int
    has_documents: bool = False
    # What its documents add to the request. None until a worker has read them and added their tokens.
    document_bytes: int | None = None
    # The least that their text adds to the prompt, for each form in which its providers take documents.
    text_tokens: dict[str, int] = {}
    # What its cost depends on, as in PromptSize.
    prompt_tokens: int | None = None
    pictures: int = 0
    answer_cap: int | None = None
    answers: int = 1
    can_grow: bool = False
    tier: str | None = None
    thinking: int | str | None = None
    has_tools: bool = False

    @property
    def prompt(self) -> PromptSize:
        text = self.tokens if self.prompt_tokens is None else self.prompt_tokens
        return PromptSize(text, self.pictures, self.answer_cap, self.answers, self.can_grow, self.tier, self.thinking)

    @property
    def has_unread_documents(self) -> bool:
        return self.has_documents and self.document_bytes is None
