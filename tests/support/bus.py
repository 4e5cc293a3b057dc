"""An EventBridge bus for the world: it keeps what it is sent, or refuses it."""

import json

from llmjobs.aws.layout import BUS_VARIABLE
from tests.faults.injection import reply

ARN = "arn:aws:events:us-east-1:123456789012:event-bus/orders"


class Bus:
    def __init__(self, world):
        world.aws.environment[BUS_VARIABLE] = ARN
        self.entries = []
        # Replies to give before any event is taken.
        self.refusals = []

    @property
    def events(self):
        return [json.loads(entry["Detail"]) for entry in self.entries]

    def answer(self, call, perform):
        if call.operation != "PutEvents":
            return perform()
        if self.refusals:
            return self.refusals.pop(0)
        self.entries += json.loads(call.request.body)["Entries"]
        return reply(200, {"FailedEntryCount": 0, "Entries": [{"EventId": "1"}]})
