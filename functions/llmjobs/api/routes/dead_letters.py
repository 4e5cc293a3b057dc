"""/v1/dead_letters"""

from llmjobs.api.router import ApiCall, Router
from llmjobs.aws.indexes import IndexQuery
from llmjobs.aws.records import Key
from llmjobs.errors import NotFound
from llmjobs.shapes import Page, PageQuery, page_of, whole_seconds
from llmjobs.upkeep.dead_letters import DeadLetter
from llmjobs.upkeep.schemas import DeadLetterView

router = Router()


@router.get("/v1/dead_letters", access="admin")
def list_dead_letters(call: ApiCall, query: PageQuery) -> Page[DeadLetterView]:
    """The messages that SQS gave up on in the last 14 days, newest first."""
    letters, has_more = IndexQuery(call.service.table, DeadLetter, "all").page(query.after, query.limit)
    return page_of([_view(letter) for letter in letters], has_more=has_more)


@router.post("/v1/dead_letters/{dead_letter_id}/retry", access="admin")
def retry_dead_letter(call: ApiCall, dead_letter_id: str) -> DeadLetterView:
    """Run a dead letter again: retry its job if that failed, or else send the message.

    If its work has ended or gone meanwhile, nothing runs, and its `action` becomes `obsolete`.
    """
    from llmjobs.upkeep.rescue import run_again  # It loads the workers' libraries.

    letter = call.service.table.get(DeadLetter, Key(dead_letter_id, DeadLetter.kind))
    if letter is None:
        raise NotFound(f"There is no dead letter {dead_letter_id}.", param="dead_letter_id")
    return _view(run_again(call.service, letter))


def _view(letter: DeadLetter) -> DeadLetterView:
    return DeadLetterView(
        id=letter.id,
        queue=letter.queue,
        source_id=letter.message.key.partition if letter.message else None,
        body=letter.body,
        action=letter.action,
        created_at=int(letter.created_at),
        retried_at=whole_seconds(letter.retried_at),
    )
