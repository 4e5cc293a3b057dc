"""A tenant whose mark is in everything that it can store, and a search for that mark."""

import json

from llmjobs.aws import layout
from tests.support.batches import CHAT, line
from tests.support.servers import Parts, Reply, chat, error

# Enough to send a body to the bucket.
LARGE = " word" * 4000


def made(client, path, body=None, **options):
    return client.post(path, json=body, **options).raise_for_status().json()["id"]


def start_batch(world, client, mark):
    content = line(f"{mark}-small") + line(f"{mark}-large", mark + LARGE) + line(f"{mark}-bad")
    file_id = made(client, "/v1/files", files={"file": (mark, content)}, data={"purpose": "batch"})
    request = {"input_file_id": file_id, "endpoint": CHAT, "metadata": {"note": mark}, "webhook_url": world.hook}
    return made(client, "/v1/batches", request, headers={"idempotency-key": mark})


def fill(world, tenant, mark):
    """Returns the tenant's client."""
    client = world.member(tenant)
    made(world.api, "/v1/keys", {"tenant": tenant, "name": mark})
    made(world.api, f"/v1/tenants/{tenant}", {"allowed_models": ["m", mark]})
    made(client, "/v1/webhook_endpoints", {"name": mark, "url": world.hook, "event_types": ["job.failed"]})
    world.receiver.default = Reply(mark.encode(), 410)
    world.provider.default = lambda request: error(400, mark) if b"-bad" in request.body else chat(mark + LARGE)

    form = {"files": {"file": (f"{mark}.txt", mark.encode())}, "data": {"purpose": "user_data"}}
    client.get(f"/v1/files/{made(client, '/v1/files', **form)}/text").raise_for_status()
    upload_id = made(client, "/v1/uploads", {"filename": mark, "purpose": "batch", "bytes": 100})
    made(client, f"/v1/uploads/{upload_id}/parts", files={"data": ("part", mark.encode())})

    job = {"client": client, "metadata": {"note": mark}, "webhook_url": f"{world.hook}?{mark}"}
    world.provider.play(_stream(world, tenant, mark))
    world.finish(mark, stream=True, **job)
    world.submit(f"{mark}-bad", idempotency_key=mark, **job)
    world.submit(mark + LARGE, **job)
    [message, *_] = world.aws.messages(layout.JOBS)
    world.service().queue(layout.DEAD_JOBS).send_text(message.body)
    start_batch(world, client, mark)
    steps = {"each": {"for_each": "input.all", "model": "m", "prompt": "{{ item }}"}}
    made(client, "/v1/workflows", {"steps": steps, "input": {"all": [mark]}, "metadata": {"note": mark}})
    world.settle()
    world.sweep()
    return client


def _stream(world, tenant, mark):
    def event(delta, finish_reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return b"data: %s\n\n" % json.dumps({"id": "c", "model": "m", "choices": [choice]}).encode()

    def until_stored():
        while not any(place.startswith("chunk") for place in _in_rows(world, mark)):
            world.clock.advance(0.05)

    return Parts([event({"content": mark}), until_stored, event({}, "stop"), b"data: [DONE]\n\n"])


def traces(world, mark):
    """What holds the mark, by place: rows, objects, and messages on any queue."""
    found = _in_rows(world, mark)
    for key in world.aws.objects():
        if mark in key or mark.encode() in world.service().bucket.get(key):
            found[key.replace("/", " ")] = world.service().bucket.get(key)
    for queue in layout.QUEUES:
        found |= {f"message {each.id}": each.body for each in world.aws.messages(queue) if mark in each.body}
    return found


def _in_rows(world, mark):
    return {
        " ".join(item.get(name, {"S": ""})["S"] for name in ("kind", "pk", "sk")): item.get("doc")
        for item in world.aws.items()
        if mark in str(item)
    }


def kinds_of(world, tenant):
    """The kinds of row that are the tenant's own."""
    docs = ((item["kind"]["S"], json.loads(item["doc"]["S"])) for item in world.aws.items() if "doc" in item)
    return {kind for kind, doc in docs if tenant in (doc.get("tenant"), doc.get("id"))}


def erased(world, erasure_id):
    """Let time pass until the erasure has completed, and no longer, so that the sweeper cannot make up for it."""
    for _ in range(60):
        if (erasure := world.api.get(f"/v1/erasures/{erasure_id}").json())["status"] == "completed":
            return erasure
        world.run(60)
    raise AssertionError(f"it never completed: {erasure}")
