import random
from functools import partial
from importlib import import_module

from aws_lambda_powertools.utilities.data_classes import SQSEvent

from llmjobs import event_loop
from llmjobs.aws import layout
from llmjobs.aws.consumer import Consumer, Handler, Refill
from llmjobs.handlers.invocation import Event, entry_point
from llmjobs.jobs.state.model import LEASE_MARGIN
from llmjobs.jobs.waiting.waking import KEY_CHECK
from llmjobs.jobs.worker.byte_budget import ByteBudget
from llmjobs.jobs.worker.provider_tests import take_test
from llmjobs.jobs.worker.refused_keys import take_check
from llmjobs.pacing.provider_tests import ProviderTest
from llmjobs.providers.registry import Providers
from llmjobs.service import Service
from llmjobs.traces.spans import sending_spans
from llmjobs.upkeep.kinds import KINDS
from llmjobs.upkeep.probe import Probe, take_probe

# A random span, so that workers do not all drain together. The longest call still fits after it.
_REFILL_SECONDS = (120, 225)
LAST_CALL_SECONDS = layout.WORKER_TIMEOUT - _REFILL_SECONDS[1]
LAST_LONG_CALL_SECONDS = layout.LONG_WORKER_TIMEOUT - _REFILL_SECONDS[1]
# Hiding a message for the usual lease saves most jobs a request to change it.
_USUAL_LEASE = 300 + LEASE_MARGIN


def work(service: Service, event: Event, return_by: float) -> Event:
    records = list(SQSEvent(event).records)
    sources = (each for each in layout.JOB_QUEUES if any(map(service.queue(each).is_source_of, records)))
    spec, settings, refill = next(sources, layout.JOBS), service.config.workers, None
    if settings.refill and spec is not layout.SOLO_JOBS:
        last_call = LAST_LONG_CALL_SECONDS if spec is layout.LONG_JOBS else LAST_CALL_SECONDS
        until = min(service.clock.now() + random.uniform(*_REFILL_SECONDS), return_by - last_call)
        refill = Refill(settings.slots, until, _USUAL_LEASE, service.shared(ByteBudget).has_room)
    handlers: dict[str, Handler] = {
        name: partial(kind.move, service, return_by) for name, kind in KINDS.items() if kind.move
    }
    queue = service.queue(spec)
    handlers[Probe.kind] = partial(take_probe, service.table, queue, [record.message_id for record in records])
    handlers[KEY_CHECK] = partial(take_check, service)
    handlers[ProviderTest.kind] = partial(take_test, service)
    consumer = Consumer(queue, service.clock, handlers, refill)
    with sending_spans(service):
        return consumer.run(event, spec.visibility_seconds)


def warm_up(service: Service) -> None:
    """The first call and the first answer would load all this, and stall a whole burst whose starts are booked."""
    event_loop.warm_up()
    service.client("secretsmanager")
    if service.shared(Providers).uses_bedrock:
        import_module("llmjobs.providers.bedrock")
    import_module("genai_prices.data")


handler = entry_point(work, warm_up)
