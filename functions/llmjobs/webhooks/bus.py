"""Final events for an EventBridge bus. The bus is one more receiver, so its deliveries are stored and tried again."""

BUS_VARIABLE = "LLMJOBS_EVENT_BUS"
