"""Final events for an EventBridge bus. The bus is one more receiver, so its deliveries are stored and tried again."""

from botocore.exceptions import BotoCoreError, ClientError

from llmjobs.service import Service
from llmjobs.telemetry import log_error
from llmjobs.webhooks.deliveries import Delivery, Try, event_body

SOURCE = "llmjobs"


def publish(service: Service, delivery: Delivery, data: dict[str, object]) -> Try:
    started = service.clock.now()
    if not service.event_bus:
        return Try(at=started, seconds=0, error="The stack no longer has an event bus.", final=True)
    # A bus hears from every tenant, and perhaps from several stacks, so rules need both to choose by.
    origin = {"stack": service.stack, "tenant": delivery.tenant}
    detail = event_body(delivery.event_id, delivery.type, delivery.created_at, delivery.sequence, data, **origin)
    entry = {
        "EventBusName": service.event_bus,
        "Source": SOURCE,
        "DetailType": delivery.type,
        "Detail": detail.decode(),
    }
    try:
        # An entry can fail inside a reply of 200.
        refusal = service.client("events").put_events(Entries=[entry])["Entries"][0].get("ErrorCode")
    except (BotoCoreError, ClientError) as error:
        log_error("publish event", error, id=delivery.source)
        refusal = error.response["Error"].get("Code", "an error") if isinstance(error, ClientError) else "no reply"
    return Try(
        at=started,
        seconds=round(service.clock.now() - started, 3),
        status_code=None if refusal else 200,
        error=f"EventBridge did not take the event: {refusal}." if refusal else None,
    )
