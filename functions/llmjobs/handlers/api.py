from llmjobs.api.app import respond
from llmjobs.handlers.invocation import Event, entry_point
from llmjobs.service import Service
from llmjobs.traces.spans import sending_spans


def work(service: Service, event: Event, return_by: float) -> Event:
    with sending_spans(service):
        return respond(service, event, return_by)


handler = entry_point(work)
