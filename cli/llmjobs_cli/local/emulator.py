"""ministack in a process of its own.

Its own start-up and shutdown are skipped: they would write secrets to disk, run scripts found in /etc and remove
Docker containers.
"""

import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from llmjobs_cli.local import loopback, persistence
from llmjobs_cli.local.child import Ready, when_host_is_gone
from llmjobs_cli.local.fair_queues import make_fair
from llmjobs_cli.local.journal import Journal
from llmjobs_cli.local.long_polls import PromptLongPolls


def only_with_key(app: ASGIApp, access_key: str) -> ASGIApp:
    """ministack serves anyone and invites every origin, so any web page could otherwise read the provider keys."""
    key = access_key.encode()

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        known = key in dict(scope["headers"]).get(b"authorization", b"") or key in scope["query_string"]
        await (app if known else PlainTextResponse("Forbidden", 403))(scope, receive, send)

    return guarded


def committing(app: ASGIApp, journal: Journal) -> ASGIApp:
    """No reply leaves before the writes that it tells of are in the journal."""

    async def committed(scope: Scope, receive: Receive, send: Send) -> None:
        async def commit_and_send(message: Message) -> None:
            _or_exit(journal.commit)
            await send(message)

        await app(scope, receive, commit_and_send)

    return committed


def run(ready: Ready, listener: int) -> None:
    journal = persistence.attach(Path(os.environ["STATE_DIR"]))
    make_fair(import_module("ministack.services.sqs"))
    app = PromptLongPolls(committing(import_module("ministack.app").app, journal))
    server = loopback.server_for(only_with_key(app, os.environ["AWS_ACCESS_KEY_ID"]))
    stopped = threading.Event()

    def stop(*_: object) -> None:
        app.closing = server.should_exit = True

    def maintain() -> None:
        while not stopped.wait(1):
            _or_exit(journal.maintain)

    when_host_is_gone(stop)
    signal.signal(signal.SIGTERM, stop)
    upkeep = threading.Thread(target=maintain, daemon=True)
    upkeep.start()
    ready()
    server.run([socket.socket(fileno=listener)])
    stopped.set()
    upkeep.join()
    journal.commit()
    journal.compact()


def _or_exit(write: Callable[[], None]) -> None:
    """Once a write has failed, as on a full disk, memory holds what the disk does not, and must not be served."""
    try:
        write()
    except OSError as error:
        try:
            print(f"The journal cannot be written: {error.strerror}.", file=sys.stderr, flush=True)
        finally:
            os._exit(1)
