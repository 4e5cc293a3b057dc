"""Servers that only this computer can reach."""

import socket
from typing import TYPE_CHECKING

from llmjobs_cli.errors import CommandError

if TYPE_CHECKING:
    import uvicorn
    from starlette.types import ASGIApp

HOST = "127.0.0.1"
BACKLOG = 2048


def listen(port: int = 0) -> socket.socket:
    """Connections wait in the socket's backlog until a server takes it, so nobody has to poll for a start."""
    try:
        listener = socket.create_server((HOST, port), backlog=BACKLOG)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise CommandError(f"Cannot listen on {HOST}:{port}: {reason}. Choose another --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    return f"http://{HOST}:{listener.getsockname()[1]}"


def server_for(app: "ASGIApp") -> "uvicorn.Server":
    import uvicorn

    from llmjobs.api.asgi import SERVER_SETTINGS

    config = uvicorn.Config(
        app,
        **SERVER_SETTINGS,
        log_level="warning",
        backlog=BACKLOG,
        timeout_keep_alive=3600,
        timeout_graceful_shutdown=1,
        # The gateway refuses long headers itself, with its own reply.
        h11_max_incomplete_event_size=1024 * 1024,
    )
    return uvicorn.Server(config)
