"""The API again, at the streaming address. It is a web server, to which the Lambda Web Adapter hands each request."""

import os

from llmjobs import limits
from llmjobs.api.app import all_routes, respond_in_parts
from llmjobs.api.asgi import SERVER_SETTINGS, WebApp
from llmjobs.aws import layout
from llmjobs.handlers.invocation import Event, entry_point
from llmjobs.service import Service
from llmjobs.traces.spans import sending_spans


def work(service: Service, event: Event, return_by: float) -> Event:
    with sending_spans(service):
        respond_in_parts(service, event, return_by, event["connection"])
    return {}


app = WebApp(entry_point(work, lambda service: all_routes()))

if __name__ == "__main__":
    import uvicorn

    uvicorn.run(
        app,
        host="127.0.0.1",
        port=int(os.environ[layout.PORT_VARIABLE]),
        **SERVER_SETTINGS,
        # Its lines could quote a request.
        log_level="critical",
        date_header=False,
        # The adapter keeps its connection while Lambda has the process frozen.
        timeout_keep_alive=limits.DAY,
    )
