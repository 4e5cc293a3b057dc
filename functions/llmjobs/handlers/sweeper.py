from llmjobs.handlers.invocation import Event, entry_point
from llmjobs.service import Service
from llmjobs.traces.spans import sending_spans
from llmjobs.upkeep.sweeper import sweep


def work(service: Service, event: Event, return_by: float) -> Event:
    with sending_spans(service):
        sweep(service, stop_at=return_by - 10)
    return {}


handler = entry_point(work)
