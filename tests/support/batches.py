"""Batch files, and the unmodified OpenAI SDK with every batch reply validated strictly against its model."""

import json
from contextlib import contextmanager
from unittest import mock

import httpx2
import openai
from openai.types import Batch

from llmjobs.aws import layout
from tests.support.servers import chat
from tests.support.world import API_URL

CHAT = "/v1/chat/completions"


def line(custom_id, prompt=None, model="m", **body):
    messages = [{"role": "user", "content": prompt or custom_id}]
    request = {"custom_id": custom_id, "method": "POST", "url": CHAT, "body": {"model": model, "messages": messages}}
    request["body"] |= body
    return json.dumps(request).encode() + b"\n"


def lines(count, **fields):
    return b"".join(line(f"r{number}", **fields) for number in range(count))


def prompt_of(request):
    return request.json["messages"][0]["content"]


def echo(request):
    return chat(f"About {prompt_of(request)}")


def parsed(content):
    return [json.loads(each) for each in content.decode().splitlines()]


@contextmanager
def small_moves(move_bytes=1, part_bytes=100):
    """Result files are written a line or so to a move, as multipart uploads."""
    with (
        mock.patch.multiple("llmjobs.batches.writing", _MOVE_BYTES=move_bytes, PART_BYTES=part_bytes),
        mock.patch("moto.s3.models.S3_UPLOAD_PART_MIN_SIZE", part_bytes),
    ):
        yield


class Batches:
    def __init__(self, world, key=None):
        self.world = world
        http = httpx2.Client(transport=world.transport, follow_redirects=True, event_hooks={"response": [_validate]})
        self.sdk = openai.OpenAI(base_url=f"{API_URL}/v1", api_key=key or world.admin_key, http_client=http)

    def upload(self, content, purpose="batch"):
        return self.sdk.files.create(file=("input.jsonl", content), purpose=purpose).id

    def start(self, content, **fields):
        fields = {"endpoint": CHAT, "completion_window": "24h"} | fields
        return self.sdk.batches.create(input_file_id=self.upload(content), **fields)

    def finish(self, content, **fields):
        batch = self.start(content, **fields)
        self.world.settle()
        return self.get(batch)

    def run_until_calls(self, count):
        """A message at a time, which needs workers that do not refill."""
        while len(self.world.provider.requests) < count:
            assert self.world.deliver(layout.JOBS, 1)

    def get(self, batch):
        return self.sdk.batches.retrieve(batch.id)

    def retry(self, batch):
        return self.sdk.post(f"/batches/{batch.id}/retry", cast_to=Batch)

    def read(self, file_id):
        return parsed(self.sdk.files.content(file_id).content) if file_id else []

    def outcomes(self, batch):
        """The answers and the error codes, each by custom_id in the order of its file."""
        batch = self.get(batch)
        output, errors = self.read(batch.output_file_id), self.read(batch.error_file_id)
        counts = batch.request_counts
        assert (len(output), len(errors)) == (counts.completed, counts.failed)
        assert len({each["custom_id"] for each in output + errors}) == len(output + errors) == counts.total
        answers = {each["custom_id"]: each["response"]["body"]["choices"][0]["message"]["content"] for each in output}
        return answers, {each["custom_id"]: each["error"]["code"] for each in errors}


def _validate(reply):
    if reply.status_code == 200 and reply.url.path.startswith("/v1/batches") and "results" not in reply.url.path:
        body = json.loads(reply.read())
        for batch in body.get("data", [body]):
            Batch.model_validate_json(json.dumps(batch), strict=True)
