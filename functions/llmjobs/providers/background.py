"""Following a background response. It is created as any live call is, with the body from `in_background`."""

from llmjobs import jsontext
from llmjobs.protocols.batch_format import HttpCall
from llmjobs.protocols.openai.background import ENDED, RUNNING, pending_id, response_path, status_in
from llmjobs.protocols.refusals import RemoteError, unknown_status
from llmjobs.providers.connection import TOO_LARGE, Connection, parsed, unreadable
from llmjobs.providers.replies import Reply


def pending(reply: Reply) -> str | None:
    """The id to poll, if this reply to a create says that the answer is yet to come."""
    try:
        return pending_id(parsed(bytes(reply.content))) if reply.status in (200, 202) and not reply.broke else None
    except RemoteError:
        return None


class BackgroundApi:
    """Every method raises RemoteError: GONE if the provider says that it has no such response."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def get(self, response_id: str) -> Reply | None:
        """How it ended, as a live call would have got it, or None while it runs."""
        return self._ending(HttpCall("GET", response_path(response_id)))

    def cancel(self, response_id: str) -> Reply | None:
        """The same as `get` gives afterwards. That is the answer, if the cancel came too late."""
        try:
            return self._ending(HttpCall("POST", f"{response_path(response_id)}/cancel"))
        except RemoteError as error:
            if error.outcome.status_code not in (400, 409):
                raise
        return self.get(response_id)

    def _ending(self, call: HttpCall) -> Reply | None:
        try:
            content = self._connection.read(call)
        except RemoteError as error:
            if error.outcome.code == TOO_LARGE:
                return Reply(status=200, broke="too_large")
            raise
        response = parsed(content)
        if not (status := status_in(response)):
            raise unreadable()
        if status in RUNNING:
            return None
        if status not in ENDED:
            raise unknown_status(response["status"])
        if status != response["status"]:
            content = jsontext.dump_repaired(response | {"status": status})
        return Reply(status=200, content=bytearray(content))
