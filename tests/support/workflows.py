"""Workflows, and a provider that answers each step of a review."""

import json

from tests.support.servers import chat

JSON = {"response_format": {"type": "json_object"}}


def ask(prompt, **fields):
    return {"model": "m", "prompt": prompt} | fields


def ask_for_json(prompt, **fields):
    return {"payload": {"model": "m", "messages": [{"role": "user", "content": prompt}]} | JSON} | fields


REVIEW = {
    "list": ask_for_json("List {{ input.contract }}"),
    "rate": ask_for_json("Rate {{ item }}", for_each="steps.list.json.clauses"),
    "report": ask("Report {{ steps.rate.items[].json.risk }}", **{"if": "steps.rate.items[?json.risk > `2`]"}),
}


def prompt_of(request):
    content = request.json["messages"][0]["content"]
    return content if isinstance(content, str) else " ".join(part["text"] for part in content)


def lawyer(request):
    """The clauses are the contract's words, and a clause's risk is its length."""
    verb, *words = prompt_of(request).split()
    if verb == "List":
        return chat(json.dumps({"clauses": words}))
    return chat(json.dumps({"risk": len(words[0])}) if verb == "Rate" else f"About {prompt_of(request)}")


def prompts(world):
    return [prompt_of(request) for request in world.provider.requests]


def statuses(workflow):
    return {name: step["status"] for name, step in workflow["steps"].items()}


class Workflows:
    def __init__(self, world, client=None):
        self.world, self.client = world, client or world.api

    def post(self, steps, **fields):
        return self.client.post("/v1/workflows", json={"steps": steps} | fields)

    def start(self, steps, **fields):
        reply = self.post(steps, **fields)
        assert reply.status_code == 202, reply.text
        return reply.json()["id"]

    def get(self, workflow_id, rest=""):
        return self.client.get(f"/v1/workflows/{workflow_id}{rest}").raise_for_status().json()

    def finish(self, steps, **fields):
        workflow_id = self.start(steps, **fields)
        self.world.settle()
        return self.get(workflow_id)

    def retry(self, workflow, **body):
        self.client.post(f"/v1/workflows/{workflow['id']}/retry", json=body).raise_for_status()
        self.world.settle()
        return self.get(workflow["id"])

    def items(self, workflow, step):
        return self.get(workflow["id"], f"/steps/{step}?limit=1000")["items"]

    def upload(self, name, content):
        form = {"files": {"file": (name, content)}, "data": {"purpose": "user_data"}}
        return self.client.post("/v1/files", **form).raise_for_status().json()["id"]
