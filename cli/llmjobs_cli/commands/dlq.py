"""`llmjobs dlq`"""

from typing import TYPE_CHECKING, Annotated

from typer import Argument

from llmjobs_cli.commands.options import AsJson, Limit, connect, group
from llmjobs_cli.terminal import moment, say_records

if TYPE_CHECKING:
    from llmjobs.upkeep.schemas import DeadLetterView

app = group("Messages that SQS gave up on. Needs an admin key.")


@app.command("list")
def list_letters(limit: Limit = 20, as_json: AsJson = False) -> None:
    """List dead letters, newest first, with what the sweeper did about each."""
    with connect() as client:
        say_records(client.dead_letters.list(limit=limit or None), as_json, _row)


@app.command()
def retry(ids: Annotated[list[str], Argument(help="Dead letters' ids.")], as_json: AsJson = False) -> None:
    """Run dead letters again. One whose work has ended or gone becomes obsolete."""
    with connect() as client:
        say_records(map(client.dead_letters.retry, ids), as_json, _row)


def _row(letter: "DeadLetterView") -> dict[str, object]:
    times = {"created": moment(letter.created_at), "retried": moment(letter.retried_at)}
    return {"id": letter.id, "queue": letter.queue, "source": letter.source_id, "action": letter.action, **times}
