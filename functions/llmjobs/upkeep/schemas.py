"""Dead letters as clients see them."""

from typing import Annotated, Literal

from pydantic import Field

from llmjobs.shapes import DeadLetterAction, Output


class DeadLetterView(Output):
    id: str
    object: Literal["dead_letter"] = "dead_letter"
    queue: str
    source_id: Annotated[str | None, Field(description="The job or batch that the message was about.")]
    body: str
    action: Annotated[DeadLetterAction, Field(description="What the sweeper did with it.")]
    created_at: int
    retried_at: int | None
