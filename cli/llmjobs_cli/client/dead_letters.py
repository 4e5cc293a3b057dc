"""`client.dead_letters`, for admin keys."""

from collections.abc import Iterator

from llmjobs.shapes import Page
from llmjobs.upkeep.schemas import DeadLetterView
from llmjobs_cli.client.transport import Resource, segment


class DeadLetters(Resource):
    def retry(self, letter_id: str) -> DeadLetterView:
        return self._transport.call(DeadLetterView, "POST", f"/v1/dead_letters/{segment(letter_id)}/retry")

    def list(self, *, limit: int | None = None) -> Iterator[DeadLetterView]:
        return self._transport.pages(Page[DeadLetterView], "/v1/dead_letters", {}, limit)
