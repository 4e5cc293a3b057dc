"""The simulator in this process, with the official SDKs pointed at it."""

import json

import anthropic
import openai
from starlette.testclient import TestClient

from llmjobs_cli.simulator.app import simulator_app
from llmjobs_cli.simulator.behaviour import parse_settings
from llmjobs_cli.simulator.provider import SimulatedProvider

MESSAGES = [{"role": "user", "content": "Name three rivers."}]


class Simulator:
    def __init__(self):
        self.now = 1_800_000_000.0
        self.http = TestClient(simulator_app(SimulatedProvider({}, lambda: self.now)), "http://127.0.0.1")
        # Strict, so that a reply which does not fit the SDK's own types raises.
        options = {"api_key": "none", "http_client": self.http, "max_retries": 0, "_strict_response_validation": True}
        self.sdk = openai.OpenAI(base_url="http://127.0.0.1/v1", **options)
        self.claude = anthropic.Anthropic(base_url="http://127.0.0.1", **options)

    def tell(self, *words):
        self.http.patch("/control", json=parse_settings(words)).raise_for_status()

    def chat(self, provider="a", **fields):
        return self.http.post(f"/{provider}/v1/chat/completions", json={"model": "m", "messages": MESSAGES} | fields)

    def statuses(self, calls, **fields):
        return [self.chat(**fields).status_code for _ in range(calls)]

    @property
    def counts(self):
        return self.http.get("/control").json()["counts"]

    @property
    def held(self):
        return self.http.get("/control").json()["held"]


def events_of(reply):
    return [json.loads(line[6:]) for line in reply.text.splitlines() if line.startswith("data: {")]
